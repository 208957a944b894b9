"""Fits a model on resampled rows, and gives it original rows to validate itself on."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.linear_model import (
    ElasticNetCV,
    LassoCV,
    LogisticRegressionCV,
    RidgeClassifierCV,
    RidgeCV,
)
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from gpusmote.core import strategy
from gpusmote.core.traits import Traits
from gpusmote.core.warn import warn
from gpusmote.evaluation.compare.splits import codes_of_groups, labels_of
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.holdout import Holdout
from gpusmote.evaluation.pipeline.libraries import Validation, changed, validation_of
from gpusmote.evaluation.pipeline.rows import Params, Rows
from gpusmote.evaluation.pipeline.steps import Calls, Steps
from gpusmote.samplers.support.estimators import host_array

#: These tune themselves on a ``cv`` whose test rows need not cover all rows.
_TAKE_ANY_FOLDS = (ElasticNetCV, LassoCV, LogisticRegressionCV, RidgeClassifierCV, RidgeCV)


def requested_by(sampler: Any, params: Params) -> Params:
    """Those of the arguments that a sampler requests under metadata routing."""
    routing = [get_routing_for_object(step) for step in nested.samplers_of(sampler)]
    requests = {name: alias for one in routing for name, alias in one.fit.requests.items() if alias}
    keys = {name: name if alias is True else alias for name, alias in requests.items()}
    return {name: params[key] for name, key in keys.items() if key in params}


def fit_resampled(
    sampler: Any, model: Any, rows: Rows, params: Params, own: Params, groups: Any = None
) -> None:
    """Fit the sampler, if there is one, and then the model on its output.

    ``params`` are for the model's ``fit``, and ``own`` for each sampler that takes them. No split
    for validation divides one of the ``groups``.
    """
    samplers = nested.samplers_of(sampler)
    pipeline = Pipeline([(str(i), step) for i, step in enumerate([*samplers, model])])
    calls: list[Calls] = [
        {"fit_resample": own if nested.takes_groups(step) else {}} for step in samplers
    ]
    if not get_config()["enable_metadata_routing"]:
        # What names no step of the model's pipeline is for its last.
        prefix = nested.steps_to_final(model)
        params = {name if "__" in name else prefix + name: one for name, one in params.items()}
    steps = Steps(pipeline, [*calls, {"fit": params}])
    fit_pipeline(steps, rows.X, rows.y, "ResampledClassifier", groups)


def fit_pipeline(steps: Steps, X: Any, y: Any, owner: str, groups: Any = None) -> None:
    """Fit steps that end in a model. ``owner`` is the class that messages name."""
    model, samplers = steps[steps.last], [steps[index] for index in steps.samplers]
    if samplers:
        _refuse_search(model, owner)
    positions = range(min(steps.samplers, default=steps.last), steps.last)
    steps.check_arguments(X)
    given, final = steps.fit(Rows(X, y), range(positions.start)), nested.final_step(model)
    params, groups = steps.calls[-1]["fit"], steps.groups() if groups is None else groups
    # With no sampler and no groups, a model's own split is sound.
    needs_care = bool(samplers) or groups is not None

    def served(n_rows: int) -> Validation | None:
        """How the model validates, if on this many rows it should be given held-out ones."""
        found = validation_of(final, params, n_rows)
        return found if found and found.fit and (needs_care or not found.splits_itself) else None

    # The size of the output decides, but an over-sampler's is known to be no less than the input's.
    keeps_all_rows = all(map(_only_adds_rows, samplers))
    validation = served(len(given) if keeps_all_rows and needs_care else 0)
    if validation is None:
        resampled = steps.fit(given, positions)
        validation = served(len(resampled)) if samplers else None
    if validation is not None:
        holdout = Holdout(final, validation, given, codes_of_groups(groups, len(given)))
        resampled = holdout.resample(steps, positions)
        _warn_of_holdouts(steps, resampled, final, owner)
        with steps.timed(steps.last):
            holdout.fit_last(steps, positions, resampled)
    elif needs_care and keeps_all_rows and _takes_any_folds(final, samplers):
        _warn_of_holdouts(steps, resampled, final, owner)
        _fit_on_original_folds(steps, given, resampled, codes_of_groups(groups, len(given)))
    else:
        _warn_of_holdouts(steps, resampled, None, owner)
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
    traits = getattr(sampler, "traits", None)
    only_removes = isinstance(traits, Traits) and traits.sampling_type != strategy.OVER
    return not (only_removes or is_selection)


def _warn_of_holdouts(steps: Steps, resampled: Rows, served: Any, owner: str) -> None:
    """Warn of each part that holds out resampled rows. ``served`` has been given original ones."""
    first = next((index for index in steps.samplers if _adds_rows(steps[index])), steps.last)
    for index in range(first + 1, steps.last + 1):
        for part in nested.parts(steps[index]):
            found = _own_holdout(part, steps.calls[index].get("fit", {}), len(resampled))
            if found and part is not served:
                warn(
                    f"Because of its {found[0]!r} parameter, {type(part).__name__} scores itself "
                    "on some of the resampled rows, and cannot be given original ones instead. "
                    "Those scores are too good, since new rows resemble their parents. "
                    f"{found[1]}, and tune or score with a search around {owner}."
                )


def _own_holdout(model: Any, params: Params, n_rows: int) -> tuple[str, str] | None:
    """The parameter, if any, that makes a model hold out some of its rows, and the remedy."""
    if nested.cross_validates(model):
        if hasattr(model, "transform"):
            return "cv", "Put it before the sampler"
        return "cv", "Use a model with no folds of its own"
    if getattr(model, "oob_score", False):
        return "oob_score", "Pass oob_score=False"
    found = validation_of(model, params, n_rows)
    return (found.parameter, f"Pass {found.off}") if found else None


def _takes_any_folds(final: Any, samplers: list[Any]) -> bool:
    """Whether the model takes folds, and the parents of each row show which fold it belongs to."""
    needs_leave_one_out = any(
        getattr(final, name, False) for name in ("store_cv_results", "alpha_per_target")
    )
    # A new row's set of labels comes from all its seed's neighbours, not just from its parents.
    has_other_parents = any(sampler.traits.target == "multilabel" for sampler in samplers)
    return isinstance(final, _TAKE_ANY_FOLDS) and not (needs_leave_one_out or has_other_parents)


def _fit_on_original_folds(steps: Steps, given: Rows, resampled: Rows, groups: Any) -> None:
    """Fit with folds that test on original rows, and train on no row that was made from those."""
    model = steps[steps.last]
    final = nested.final_step(model)
    y = labels_of(given.y).codes if is_classifier(final) else host_array(given.y)
    cv = final.cv
    if groups is not None and (cv is None or isinstance(cv, numbers.Integral)):
        kind = StratifiedGroupKFold if is_classifier(final) else GroupKFold
        cv = kind(min(cv or 5, groups.max() + 1))
    parents = [sampler.provenance_ for sampler in resampled.history]
    folds = []
    for train, test in check_cv(cv, y, classifier=is_classifier(final)).split(y, y, groups):
        is_trained = np.zeros(len(y), bool)
        is_trained[train] = True
        for made in parents:
            is_trained = is_trained[made.seed] & is_trained[made.neighbor]
        folds.append((np.flatnonzero(is_trained), test))
    params = steps.arguments(steps.last, "fit", resampled)
    params.pop("groups", None)
    with steps.timed(steps.last), changed(final, cv=folds):
        model.fit(resampled.X, resampled.y, **params)
