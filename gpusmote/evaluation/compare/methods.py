"""Builds the estimator of each method that is compared."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.compare import arguments
from gpusmote.evaluation.compare.encoders import before_encoder
from gpusmote.evaluation.compare.placement import with_final, with_sampler
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.libraries import takes_held_rows
from gpusmote.evaluation.pipeline.routing import KeepsGroups
from gpusmote.evaluation.pipeline.rows import Params, last_name

#: The parameters with which scikit-learn, the boosting libraries and skorch weigh classes.
_WEIGHTS = (
    "auto_class_weights",
    "class_weight",
    "class_weights",
    "criterion__pos_weight",
    "criterion__weight",
    "is_unbalance",
    "scale_pos_weight",
)


def placed(sampler: Any, estimator: Any, X: Any) -> tuple[Any, bool]:
    """The sampler set up for the estimator, and whether it runs before the transformers."""
    if (first := before_encoder(sampler, estimator, X)) is not None:
        return first, True
    takes_nan = arguments.takes_nan(nested.final_step(estimator))
    return arguments.keeping_missing(sampler) if takes_nan else sampler, False


class ClassWeighted(ResampledClassifier):
    """A classifier whose training rows get the same total ``sample_weight`` in each class."""

    sampler = None
    weighs_classes = True

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator


def weighted(final: Any) -> Any:
    """The classifier with the same weight on each class, or None if it takes no weights."""
    if "class_weight" in final.get_params(deep=False):
        return clone(final).set_params(class_weight="balanced")
    return ClassWeighted(final) if has_fit_parameter(final, "sample_weight") else None


def model_of(
    estimator: Any,
    params: Params,
    is_grouped: bool,
    final: Any,
    sampler: Any = None,
    first: bool = False,
) -> Any:
    """An unfitted copy of the estimator with this classifier at its end, and perhaps a sampler.

    It takes these ``params`` in ``fit``. If it is grouped, it makes no split without ``groups``.
    """
    model = clone(with_final(estimator, final))
    if sampler is not None or is_grouped or takes_held_rows(final, params):
        model = with_sampler(model, sampler, first)
    if is_grouped:
        model = model if isinstance(model, KeepsGroups) else ResampledClassifier(None, model)
        model.needs_groups = True
    return model


def scoring_classes(final: Any) -> Any:
    """A copy that gives a score for each class, where an SVM might give one for each pair."""
    names = [name for name in final.get_params() if last_name(name) == "decision_function_shape"]
    return clone(final).set_params(**dict.fromkeys(names, "ovr"))


def without_weights(model: Any) -> Any:
    """The model itself if it weighs no class, and else a copy that does not, even in a grid."""
    own = model.get_params(deep=False)
    cleared = {name: None for name in _WEIGHTS if own.get(name) is not None}
    if cleared and not isinstance(model, BaseEstimator):  # CatBoost takes None for a value.
        return type(model)(**{name: own[name] for name in own.keys() - cleared})
    changes: dict[str, Any] = cleared
    for name, part in nested.wrapped(model).items():
        if (unweighted := without_weights(part)) is not part:
            changes[name] = unweighted
    for name, grids in nested.grids_of(model).items():
        kept = [{key: one[key] for key in one if last_name(key) not in _WEIGHTS} for one in grids]
        if sum(map(len, kept)) < sum(map(len, grids)):
            changes[name] = kept
    return clone(model).set_params(**changes) if changes else model
