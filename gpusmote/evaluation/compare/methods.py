"""The methods that are compared: how each is fitted on a fold, and handed over as an estimator."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.compare.placement import as_ours, grids_of, with_sampler
from gpusmote.evaluation.compare.splits import labels_of
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.libraries import validation_of
from gpusmote.evaluation.pipeline.rows import Params, last_name, times_own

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


class Method(NamedTuple):
    """A classifier in place of the estimator's last step, and perhaps a sampler for it."""

    final: Any
    sampler: Any = None
    #: Whether the sampler runs before the estimator's transformers, and not on their output.
    first: bool = False
    #: Whether the classifier gets a ``sample_weight`` that balances the classes.
    weighs_rows: bool = False

    def model(self, estimator: Any, params: Params) -> Any:
        """An unfitted estimator that does all of this, and takes what ``estimator`` takes."""
        final = ClassWeighted(self.final) if self.weighs_rows else self.final
        model = with_final(estimator, final)
        is_served = not self.weighs_rows and takes_held_rows(self.final, params)
        if self.sampler is None and not is_served:
            return clone(model)
        return with_sampler(model, self.sampler, self.first)


def with_final(estimator: Any, final: Any) -> Any:
    """The estimator with another classifier at its end. Its pipelines become gpusmote's."""
    if not isinstance(estimator, Pipeline):
        return final
    *steps, (name, last) = estimator.steps
    return as_ours(estimator, [*steps, (name, with_final(last, final))])


def takes_held_rows(model: Any, params: Params) -> bool:
    """Whether a part of it validates on rows that it can be given, however many there are."""
    found = (validation_of(part, params, 0) for part in nested.parts(model))
    return any(validation and validation.fit for validation in found)


class ClassWeighted(ResampledClassifier):
    """A classifier that is fitted with the same total ``sample_weight`` on each class."""

    sampler = None

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def _arguments(self, y: Any, params: Params) -> Params:
        return balanced(labels_of(y).codes, params)


def balanced(codes: np.ndarray, params: Params) -> Params:
    """These arguments of ``fit``, with each row's weight divided by the size of its class."""
    counts = np.bincount(codes)
    return params | {"sample_weight": times_own((counts.mean() / counts)[codes], params)}


def class_weights(final: Any, params: Params) -> Method | None:
    """The method that weighs classes alike, or None if the classifier takes no weights."""
    takes_weights = has_fit_parameter(final, "sample_weight")
    # Held-out rows must weigh as the others do, which only sample_weight ensures.
    is_by_row = takes_weights and takes_held_rows(final, params)
    if "class_weight" in final.get_params(deep=False) and not is_by_row:
        return Method(clone(final).set_params(class_weight="balanced"))
    return Method(final, weighs_rows=True) if takes_weights else None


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
    for name, grids in grids_of(model).items():
        kept = [
            {key: grid[key] for key in grid if last_name(key) not in _WEIGHTS} for grid in grids
        ]
        if sum(map(len, kept)) < sum(map(len, grids)):
            changes[name] = kept
    return clone(model).set_params(**changes) if changes else model
