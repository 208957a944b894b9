"""Checks and reads the estimator, the data and the samplers that ``compare`` is given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.multiclass import type_of_target

from gpusmote.containers import as_table
from gpusmote.core.limits import check_shapes
from gpusmote.devices import Cpu
from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.rows import check_carried, labels_of
from gpusmote.samplers.base import Sampler
from gpusmote.samplers.params import check_params
from gpusmote.samplers.support.estimators import host_array

_SAMPLER_FOR = {"regression": "SMOTER", "multilabel": "MLSMOTE"}


def _does_not_apply(target: str, sign: str) -> str:
    return (
        f"compare() does not apply to {target} targets, and {sign}. Its methods and metrics need "
        f"one class a row. Give gpusmote.pipeline.make_pipeline({_SAMPLER_FOR[target]}(), model) "
        "and the plain model to scikit-learn's cross_validate instead."
    )


def check_estimator(estimator: Any) -> None:
    final = nested.final_step(estimator)
    if isinstance(final, type):
        raise TypeError(f"estimator is a class; pass an instance, such as {final.__name__}().")
    parts = nested.parts(estimator)
    if any(isinstance(part, ResampledClassifier) or nested.is_sampler(part) for part in parts):
        raise ValueError(
            "estimator already resamples, so nothing could be compared with no resampling. Pass "
            "the plain classifier or pipeline, and the sampler in samplers."
        )
    if hasattr(final, "__sklearn_tags__") and is_regressor(final):
        sign = f"{type(final).__name__} is a regressor where estimator must be a classifier"
        raise TypeError(_does_not_apply("regression", sign))
    scores = hasattr(final, "predict_proba") or hasattr(final, "decision_function")
    if not scores or not is_classifier(final):
        raise TypeError(
            "estimator must be a classifier with predict_proba or decision_function, or a Pipeline "
            f"that ends in one; got {final!r}."
        )


def check_data(X: Any, y: Any, params: Mapping[str, Any]) -> None:
    table, target = as_table(X, Cpu(), "X"), as_table(y, Cpu(), "y")
    if len(table.shape) != 1 or table.shape != target.shape[:1]:  # a pipeline may take documents
        check_shapes(table, target)
    try:
        labels_of(y)
    except (TypeError, ValueError):
        if (kind := _other_target(y)) is None:
            raise
        raise ValueError(_does_not_apply(kind, "y is one")) from None
    check_carried(dict(params), X)


def _other_target(y: Any) -> str | None:
    """What y is, if it does not hold classes."""
    try:
        kind = type_of_target(y if sparse.issparse(y) else host_array(y))
    except (TypeError, ValueError):
        return None
    return {"continuous": "regression", "multilabel": "multilabel"}.get(kind.partition("-")[0])


def named(samplers: Any) -> dict[str, Any]:
    """The samplers by class name, or by their parameters where two share it."""
    if isinstance(samplers, Mapping):
        found = {str(name): sampler for name, sampler in samplers.items()}
    else:
        listed = list(samplers) if isinstance(samplers, (list, tuple)) else [samplers]
        kinds, found = [type(sampler).__name__ for sampler in listed], {}
        for i, (kind, sampler) in enumerate(zip(kinds, listed, strict=True)):
            name = kind if kinds.count(kind) == 1 else " ".join(repr(sampler).split())
            found[f"{name} ({i + 1})" if name in found else name] = sampler
    for sampler in found.values():
        if isinstance(sampler, type) or not hasattr(sampler, "fit_resample"):
            raise TypeError(f"samplers must hold samplers, such as SMOTE(); got {sampler!r}.")
        for step in nested.samplers_of(sampler):
            if not isinstance(step, Sampler):
                continue
            if step.traits.target != "classes":
                sign = f"{type(step).__name__} is for those"
                raise ValueError(_does_not_apply(step.traits.target, sign))
            check_params(step)
    return found


def takes_nan(model: Any) -> bool:
    """Whether the classifier says that it takes NaN, or has steps of its own that may impute."""
    if isinstance(model, Pipeline):
        return True
    inner = nested.wrapped(model).values()
    if inner:
        return all(map(takes_nan, inner))
    return hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.allow_nan


def keeping_missing(sampler: Any) -> Any:
    """A copy with ``missing="keep"`` on each of our samplers in it that has that parameter."""
    sampler = clone(sampler, safe=False)
    for step in nested.samplers_of(sampler):
        if isinstance(step, Sampler) and "missing" in step.get_params(deep=False):
            step.set_params(missing="keep")
    return sampler
