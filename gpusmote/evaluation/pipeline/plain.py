"""Copies a fitted model without gpusmote's classes, which only matter while it is fitted."""

from __future__ import annotations

import copy
from typing import Any

from sklearn.pipeline import Pipeline

from gpusmote.evaluation.pipeline.nested import is_passthrough, is_sklearns, without_samplers


def plain_copy(value: Any) -> Any:
    """A deep copy, with no samplers, and with scikit-learn's models in place of ours.

    Those models may lie anywhere inside scikit-learn's, such as in a calibration's list of folds.
    """
    if isinstance(value, Pipeline):
        steps = without_samplers(value).steps
        kept = [(name, step) for name, step in steps[:-1] if not is_passthrough(step)]
        return Pipeline(plain_copy([*kept, steps[-1]]))
    if hasattr(type(value), "to_sklearn"):
        # Beside its fitted copies, a model of scikit-learn's keeps the estimator that it was given.
        is_unfitted = "estimator" in vars(value) and "estimator_" not in vars(value)
        return plain_copy(value.estimator) if is_unfitted else value.to_sklearn()
    if type(value) in (list, tuple):
        return type(value)(map(plain_copy, value))
    if isinstance(value, dict):
        copied = copy.copy(value)
        copied.update({key: plain_copy(entry) for key, entry in value.items()})
        return copied
    if not (is_sklearns(value) and hasattr(value, "__dict__")):
        return copy.deepcopy(value)
    if "best_estimator_" in vars(value):  # A search predicts with that, and may list samplers.
        return plain_copy(value.best_estimator_)
    copied = copy.copy(value)
    vars(copied).update(plain_copy(vars(value)))
    return copied
