"""The one way in which ``Pipeline``, ``ResampledClassifier`` and ``compare`` fit a model:

    drop rows of weight 0 -> set validation rows aside -> fit each step on the rest
    -> validate on the original rows that were set aside

That is what a careful user would do by hand. Validation rows have only the user's own weights.
Weighting them to the resampled class sizes stops a booster too soon, which costs ranking.
"""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cross_decomposition import PLSRegression
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.linear_model import (
    ElasticNetCV,
    LassoCV,
    LogisticRegressionCV,
    RidgeClassifierCV,
    RidgeCV,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.guards import (
    refuse_search,
    refuse_wrapped_booster,
    warn_of_holdouts,
)
from gpusmote.evaluation.pipeline.holdout import folds_of, holdouts, resampled_fold
from gpusmote.evaluation.pipeline.libraries import (
    Validation,
    auto_decided,
    changed,
    takes_held_rows,
    validation_of,
)
from gpusmote.evaluation.pipeline.routing import (
    INNER_GROUPS,
    KeepsGroups,
    is_routing,
    missing_groups,
)
from gpusmote.evaluation.pipeline.rows import (
    Params,
    Rows,
    check_carried,
    codes_of_groups,
    labels_of,
    params_of,
    take,
)
from gpusmote.evaluation.pipeline.steps import Steps
from gpusmote.samplers.base import OverSampler, UnderSampler
from gpusmote.samplers.cluster_centroids import ClusterCentroids
from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.support.estimators import host_array

#: These tune themselves on a ``cv`` whose test rows need not cover all rows.
_TAKE_ANY_FOLDS = (ElasticNetCV, LassoCV, LogisticRegressionCV, RidgeClassifierCV, RidgeCV)
#: Weights stand for repeated rows only up to this mean, so that a survey's cannot fill the memory.
_MOST_REPEATS = 100


def present_rows(steps: Steps, X: Any, y: Any) -> Rows:
    """Check the arguments that go with the rows, and leave out those that the model weighs as 0."""
    rows, weights = Rows(X, y), steps[-1].calls["fit"].get("sample_weight")
    if steps.own_groups is not None:
        codes_of_groups(steps.own_groups, len(rows))
    for step in steps[min(steps.samplers, default=len(steps)) + 1 :]:
        for params in step.calls.values():
            check_carried(params, X)
    # A pipeline that only transforms or clusters may have no way to answer for rows it never saw.
    if weights is None or not (steps.samplers or hasattr(steps[-1].model, "predict")):
        return rows
    is_present = _on_host(weights) != 0
    if is_present.all() or is_present.shape != (len(rows),):
        return rows
    if not is_present.any():
        raise ValueError("Every sample_weight is zero, so there are no rows to fit on.")
    return rows.where(is_present)


def fit_model(steps: Steps, X: Any, y: Any) -> None:
    """Fit steps that end in a model."""
    model, params, groups = steps[-1].model, steps[-1].calls["fit"], steps.groups
    if steps.samplers:
        refuse_search(model, is_in_pipeline=isinstance(steps.owners[0], Pipeline))
    refuse_wrapped_booster(model, params)
    rows = present_rows(steps, X, y)
    needs_groups = any(getattr(owner, "needs_groups", False) for owner in steps.owners)
    with auto_decided(list(nested.parts(model)) if steps.samplers else [model], rows):
        validation, has_folds = validation_of(model, params), _takes_original_folds(steps)
        if needs_groups and groups is None and (has_folds or takes_held_rows(model, params)):
            raise missing_groups()
        # With no sampler and no groups, a model's own split is sound.
        needs_care = bool(steps.samplers) or groups is not None
        is_served = validation and validation.fit and (needs_care or not validation.splits_itself)
        if not (is_served or (has_folds and needs_care)):
            _fit_plainly(steps, rows)
            return
        params.pop("groups", None)  # They were given for this split.
        groups = codes_of_groups(rows.carry({"groups": groups})["groups"], len(rows))
        if validation:
            _fit_with_holdout(steps, rows, validation, groups)
        else:
            _fit_with_folds(steps, rows, groups)


def _fit_with_folds(steps: Steps, rows: Rows, groups: Any) -> None:
    """Fit a model whose folds test on original rows, and train on no row made from those."""
    model = steps[-1].model
    folds = folds_of(model, rows, groups)
    if _learns_from_labels(steps):
        # The model's folds share one fit of the transformers, so only one can be kept from them.
        folds, start = folds[:1], _after_target_encoders(steps)
        resampled = steps.fit(rows, stop=start)
        steps.fit(resampled.where(np.isin(np.arange(len(rows)), folds[0][0])), start, -1)
        for position, step in enumerate(steps[start:-1], start):
            if position in steps.samplers:
                resampled = steps.fit(resampled, position, position + 1)
            resampled = dataclasses.replace(resampled, X=step.transform(resampled.X))
    else:
        resampled = steps.fit(rows, stop=-1)
    folds = [resampled_fold(fold, rows, resampled) for fold in folds]
    with steps[-1].timed(), changed(model, cv=folds):
        model.fit(resampled.X, resampled.y, **_arguments(steps, resampled))


def _after_target_encoders(steps: Steps) -> int:
    """The position after the last TargetEncoder, or 0.

    It guards itself, but only in ``fit_transform``, so the steps up to it are fitted on all rows.
    """
    for position in reversed(range(len(steps) - 1)):
        if any(isinstance(part, TargetEncoder) for part in nested.parts(steps[position].model)):
            return position + 1
    return 0


def _learns_from_labels(steps: Steps) -> bool:
    """Whether a transformer does, among those from which a fold can be kept."""
    start = _after_target_encoders(steps)
    if start > min(steps.samplers, default=start):
        return False  # A sampler comes first, so the encoder's rows are not those of the folds.
    parts = [part for step in steps[start:-1] for part in nested.parts(step.model)]
    # The tags of most selectors do not say that they need y.
    return any(
        isinstance(part, (SelectorMixin, PLSRegression)) or get_tags(part).target_tags.required
        for part in filter(nested.is_sklearns, parts)
        if not isinstance(part, VarianceThreshold)
    )


def _fit_with_holdout(steps: Steps, rows: Rows, validation: Validation, groups: Any) -> None:
    last = steps[-1]
    for is_held in holdouts(last.model, validation, rows, groups):
        held, resampled = rows.where(is_held), None
        try:
            resampled = steps.fit(rows.where(~is_held), stop=-1)
            held.X = steps.transform(held.X, stop=-1)
        except ValueError as error:
            error.add_note(
                f"{len(held):,} rows were held out for early stopping before any step was fitted. "
                f"If they have unknown categories, use handle_unknown. Or pass {validation.off}."
            )
            if resampled is None:
                raise
            failure = error  # The next draw may leave a rare category to the encoder.
            continue
        assert validation.fit is not None
        params, held_params = _arguments(steps, resampled), held.carry(last.calls["fit"])
        with last.timed():
            return validation.fit(last.model, resampled, params, held, held_params)
    raise failure


def _fit_plainly(steps: Steps, rows: Rows) -> None:
    model, given = steps[-1].model, steps[-1].calls["fit"]
    if steps.own_groups is not None and not is_routing():
        given |= dict.fromkeys(_names_for_groups(model), steps.own_groups)
    if not (has_fit_parameter(model, "groups") or _takes_any_argument(model)):
        given.pop("groups", None)
    rows = steps.fit(rows, stop=-1)
    warn_of_holdouts(model, given, rows.samplers)
    X, y, params = rows.X, rows.y, _arguments(steps, rows)
    if params.get("sample_weight") is not None and not _takes_weights(model):
        repeated = _repeats(model, params.pop("sample_weight"), len(rows))
        X, y, params = take(X, repeated), take(y, repeated), params_of(params, repeated, len(rows))
    with steps[-1].timed():
        model.fit(X, y, **params)


def _arguments(steps: Steps, resampled: Rows) -> Params:
    """What the model's ``fit`` gets beside its training rows."""
    params = steps.arguments(-1, "fit", resampled)
    if any(getattr(owner, "weighs_classes", False) for owner in steps.owners):
        labels, own = labels_of(resampled.y), params.get("sample_weight")
        balanced = (labels.counts.mean() / labels.counts)[labels.codes]
        params["sample_weight"] = balanced if own is None else balanced * _on_host(own)
    return params


def _on_host(weights: Any) -> Any:
    return np.asarray(weights) if np.isscalar(weights) else host_array(weights)


def _takes_original_folds(steps: Steps) -> bool:
    """Whether the model takes folds, and the parents of each row show which fold it belongs to."""
    model = steps[-1].model
    if not isinstance(model, _TAKE_ANY_FOLDS):
        return False
    if getattr(model, "store_cv_results", False) or getattr(model, "alpha_per_target", False):
        return False  # Those work only with leave-one-out.
    samplers = [steps[position].model for position in steps.samplers]
    # Where rows are only removed, the model's own folds do, unless a transformer has seen their y.
    kinds = (OverSampler, UnderSampler) if _learns_from_labels(steps) else (OverSampler,)
    # A centroid, or a new row's set of labels, comes from more rows than two parents.
    untraced = (ClusterCentroids, MLSMOTE)
    return all(isinstance(one, kinds) and not isinstance(one, untraced) for one in samplers)


def _names_for_groups(model: Any) -> list[str]:
    """The arguments under which a model takes groups, where no metadata routing says so."""
    names, splitter = [], get_routing_for_object(getattr(model, "cv", None))
    if has_fit_parameter(model, "groups") or splitter.consumes("split", ["groups"]):
        names.append("groups")
    inner = model
    while nested.grids_of(inner) or isinstance(inner, CalibratedClassifierCV):
        inner = inner.estimator
    if inner is not model and isinstance(inner, KeepsGroups):
        names.append(INNER_GROUPS)
    return names


def _takes_any_argument(model: Any) -> bool:
    parameters = inspect.signature(model.fit).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def _takes_weights(model: Any) -> bool:
    """Whether its ``fit`` takes ``sample_weight``, or passes it on to models that do."""
    # The strategies for many classes pass arguments on only under metadata routing.
    is_closed = type(model).__module__ == "sklearn.multiclass" and not is_routing()
    if has_fit_parameter(model, "sample_weight"):
        return True
    inner = nested.wrapped(model).values()
    return _takes_any_argument(model) and not is_closed and all(map(_takes_weights, inner))


def _repeats(model: Any, weights: Any, n_rows: int) -> np.ndarray:
    """Each row's number as often as its weight says, for a model that takes no weights."""
    counts = np.broadcast_to(_on_host(weights), n_rows)
    if (counts % 1).any() or not 0 <= counts.min() <= counts.mean() <= _MOST_REPEATS:
        raise TypeError(
            f"{type(model).__name__} takes no sample_weight. Leave it out, or give small whole "
            "numbers, which repeat the rows."
        )
    return np.repeat(np.arange(n_rows), counts.astype(np.int64))
