"""Fits a model on resampled rows, and gives it original rows to validate itself on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import (
    ElasticNetCV,
    LassoCV,
    LogisticRegressionCV,
    RidgeClassifierCV,
    RidgeCV,
)
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from gpusmote.core import strategy
from gpusmote.core.traits import Traits
from gpusmote.core.warn import warn
from gpusmote.evaluation.compare.splits import labels_of
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.holdout import Holdout
from gpusmote.evaluation.pipeline.rows import Params, Rows, last_name
from gpusmote.evaluation.pipeline.steps import Calls, Steps
from gpusmote.samplers.base import UnderSampler
from gpusmote.samplers.support.estimators import host_array

_REMEDIES = {
    "cv": "Use a model with no folds of its own",
    "early_stopping": "Pass early_stopping=False",
    "n_iter_no_change": "Pass n_iter_no_change=None",
    "oob_score": "Pass oob_score=False",
}
#: These tune themselves on a ``cv`` whose test rows need not cover all rows.
_TAKE_ANY_FOLDS = (ElasticNetCV, LassoCV, LogisticRegressionCV, RidgeClassifierCV, RidgeCV)


def fit_resampled(sampler: Any, model: Any, X: Any, y: Any, params: Params) -> None:
    """Fit the sampler, and then the model on its output. ``params`` are for the model's ``fit``."""
    samplers = nested.samplers_of(sampler)
    pipeline = Pipeline([(str(i), step) for i, step in enumerate([*samplers, model])])
    calls: list[Calls] = [{} for _ in samplers]
    fit_pipeline(Steps(pipeline, [*calls, {"fit": params}]), X, y, "ResampledClassifier")


def fit_pipeline(steps: Steps, X: Any, y: Any, owner: str) -> None:
    """Fit steps that end in a model. ``owner`` is the class that messages name."""
    model, samplers = steps[steps.last], [steps[index] for index in steps.samplers]
    if samplers:
        _refuse_search(model, owner)
    positions = range(min(steps.samplers, default=steps.last), steps.last)
    steps.check_arguments(X)
    given, final = steps.fit(Rows(X, y), range(positions.start)), nested.final_step(model)
    has_validation_rows = any(
        last_name(name) == "X_val" and value is not None
        for name, value in steps.calls[-1]["fit"].items()
    )

    def stops_early(rows: Sized) -> bool:
        if not samplers or has_validation_rows or not has_fit_parameter(final, "X_val"):
            return False
        return nested.holdout_parameter(final, rows) == "early_stopping"

    # The size of the output decides, but an over-sampler's is known to be no less than the input's.
    keeps_all_rows = all(map(_only_adds_rows, samplers))
    resampled = (
        None if stops_early(given if keeps_all_rows else ()) else steps.fit(given, positions)
    )
    if resampled is None or stops_early(resampled):
        holdout = Holdout(final, given)
        resampled = holdout.resample(steps, positions)
        _warn_of_holdouts(steps, resampled, final, owner)
        with steps.timed(steps.last), _changed(final, early_stopping=True):
            holdout.fit_last(steps, positions, resampled)
    elif samplers and keeps_all_rows and _takes_any_folds(final, samplers):
        _warn_of_holdouts(steps, resampled, final, owner)
        _fit_on_original_folds(steps, given, resampled)
    else:
        _warn_of_holdouts(steps, resampled, final if has_validation_rows else None, owner)
        with steps.timed(steps.last):
            model.fit(resampled.X, resampled.y, **steps.arguments(steps.last, "fit", resampled))


def fit_output(steps: Steps, X: Any, y: Any, stop: int) -> Rows:
    """Fit the steps before ``stop``, none of which is a model, and return their output."""
    steps.check_arguments(X)
    rows = steps.fit(Rows(X, y), range(stop))
    _warn_of_holdouts(steps, rows, None, "Pipeline")
    return rows


def _refuse_search(model: Any, owner: str) -> None:
    if (search := nested.find_search(model)) is None:
        return
    name = type(search).__name__
    if owner == "Pipeline":
        place, wrapped, prefix = "after a sampler", "Pipeline([..., ('model', model)])", "model"
    else:
        place, wrapped, prefix = f"inside {owner}", f"{owner}(sampler, classifier)", "estimator"
    raise ValueError(
        f"{name} {place} would split rows that are already resampled, and test on the relatives "
        f"of its training rows. Put it outside, as in {name}({wrapped}, ...), with each model that "
        f"it takes wrapped in that way. In a grid, a name such as 'C' becomes '{prefix}__C'."
    )


def _only_adds_rows(sampler: Any) -> bool:
    """Whether its output is known to start with all of its input."""
    traits = getattr(sampler, "traits", None)
    return isinstance(traits, Traits) and traits.sampling_type == strategy.OVER and not traits.steps


def _adds_rows(sampler: Any) -> bool:
    """Whether the output of a fitted sampler may hold new rows or copies."""
    kept = getattr(sampler, "sample_indices_", None)
    is_selection = kept is not None and np.bincount(kept).max(initial=0) <= 1
    return not (isinstance(sampler, UnderSampler) or is_selection)


def _warn_of_holdouts(steps: Steps, resampled: Rows, served: Any, owner: str) -> None:
    """Warn of each part that holds out resampled rows. ``served`` has been given original ones."""
    first = next((index for index in steps.samplers if _adds_rows(steps[index])), steps.last)
    for index in range(first + 1, steps.last + 1):
        for part in nested.parts(steps[index]):
            if part is not served and (name := nested.holdout_parameter(part, resampled)):
                warn(
                    f"Because of its {name!r} parameter, {type(part).__name__} scores itself on "
                    "some of the resampled rows, and cannot be given original ones instead. Those "
                    f"scores are too good, since new rows resemble their parents. {_REMEDIES[name]}"
                    f", and tune or score with a search around {owner}."
                )


def _takes_any_folds(final: Any, samplers: list[Any]) -> bool:
    """Whether the model takes folds, and the parents of each row show which fold it belongs to."""
    needs_leave_one_out = any(
        getattr(final, name, False) for name in ("store_cv_results", "alpha_per_target")
    )
    # A new row's set of labels comes from all its seed's neighbours, not just from its parents.
    has_other_parents = any(sampler.traits.target == "multilabel" for sampler in samplers)
    return isinstance(final, _TAKE_ANY_FOLDS) and not (needs_leave_one_out or has_other_parents)


def _fit_on_original_folds(steps: Steps, given: Rows, resampled: Rows) -> None:
    """Fit with folds that test on original rows, and train on no row that was made from those."""
    model = steps[steps.last]
    final = nested.final_step(model)
    y = labels_of(given.y).codes if is_classifier(final) else host_array(given.y)
    groups = steps.calls[-1]["fit"].get("groups")
    parents = [sampler.provenance_ for sampler in resampled.history]
    folds = []
    for train, test in check_cv(final.cv, y, classifier=is_classifier(final)).split(y, y, groups):
        is_trained = np.zeros(len(y), bool)
        is_trained[train] = True
        for made in parents:
            is_trained = is_trained[made.seed] & is_trained[made.neighbor]
        folds.append((np.flatnonzero(is_trained), test))
    params = steps.arguments(steps.last, "fit", resampled)
    params.pop("groups", None)
    with steps.timed(steps.last), _changed(final, cv=folds):
        model.fit(resampled.X, resampled.y, **params)


@contextlib.contextmanager
def _changed(model: Any, **params: Any) -> Iterator[None]:
    """Give the model other parameters for one fit. In a pipeline it is the user's own object."""
    before = {name: getattr(model, name) for name in params}
    model.set_params(**params)
    try:
        yield
    finally:
        model.set_params(**before)
