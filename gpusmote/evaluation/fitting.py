"""Fits a classifier on resampled rows, and gives it original rows to validate itself on."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.linear_model import LogisticRegressionCV, RidgeClassifierCV
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from gpusmote.containers import as_table
from gpusmote.core.plan import Provenance
from gpusmote.devices import Cpu
from gpusmote.evaluation import nested
from gpusmote.evaluation.splits import Split, labels_of, take
from gpusmote.samplers.base import OverSampler, UnderSampler
from gpusmote.samplers.estimators import host_array

Params = dict[str, Any]
_REMEDIES = {
    "cv": "Use a model with no folds of its own",
    "early_stopping": "Pass early_stopping=False",
    "n_iter_no_change": "Pass n_iter_no_change=None",
    "oob_score": "Pass oob_score=False",
}


@dataclass
class Rows:
    """X and y, and the arguments of ``fit`` that have a weight for each row."""

    X: Any
    y: Any
    weights: Params

    def __len__(self) -> int:
        return self.X.shape[0] if sparse.issparse(self.X) else len(self.X)

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(take(self.X, rows), take(self.y, rows), self._weights_of(rows))

    def resample(self, sampler: Any) -> Rows:
        """The sampler's output, in which each row has its seed's weight."""
        if self.weights and not hasattr(type(sampler), "provenance_"):
            raise TypeError(
                f"{type(sampler).__name__} does not say where its rows come from, so it cannot "
                "carry sample_weight. Use a gpusmote sampler."
            )
        X, y = sampler.fit_resample(self.X, self.y)
        return Rows(X, y, self._weights_of(sampler.provenance_.seed) if self.weights else {})

    def _weights_of(self, rows: np.ndarray) -> Params:
        return {name: take(weights, rows) for name, weights in self.weights.items()}


def fit_resampled(sampler: Any, model: Any, X: Any, y: Any, params: Params) -> None:
    """Fit the sampler, and then the model on its output. ``params`` are for the model's ``fit``."""
    _refuse_search(model)
    given = Rows(X, y, {})
    for name, value in params.items():
        if _last_name(name) == "sample_weight" and value is not None:
            given.weights[name] = _checked_weights(value, len(given), name)
    final = nested.final_step(model)
    has_validation_rows = any(_last_name(k) == "X_val" and v is not None for k, v in params.items())

    def stops_early(rows: Sized) -> bool:
        can_be_given = has_fit_parameter(final, "X_val") and not has_validation_rows
        return can_be_given and nested.holdout_parameter(final, rows) == "early_stopping"

    # The size of the output decides, but an over-sampler's is known to be no less than the input's.
    keeps_all_rows = isinstance(sampler, OverSampler)
    resampled = None if stops_early(given if keeps_all_rows else ()) else given.resample(sampler)
    if resampled is None or stops_early(resampled):
        _fit_with_holdout(sampler, model, given, params)
    elif keeps_all_rows and _takes_any_folds(final):
        _fit_on_original_folds(sampler, model, given, resampled, params)
    else:
        _warn_of_holdouts(sampler, model, resampled, final if has_validation_rows else None)
        model.fit(resampled.X, resampled.y, **params | resampled.weights)


def _last_name(parameter: str) -> str:
    return parameter.rpartition("__")[2]


def _checked_weights(given: Any, n_rows: int, name: str) -> Any:
    weights = np.full(n_rows, given) if np.isscalar(given) else given
    if (shape := as_table(weights, Cpu(), name).shape) != (n_rows,):
        raise ValueError(f"{name} has shape {shape}, but X has {n_rows:,} rows.")
    return weights


def _refuse_search(model: Any) -> None:
    if (search := nested.find_search(model)) is not None:
        name = type(search).__name__
        raise ValueError(
            f"{name} inside ResampledClassifier would split rows that are already resampled, and "
            f"test on the relatives of its training rows. Put it outside, as in {name}("
            "ResampledClassifier(sampler, classifier), ...), with each classifier that it takes "
            "wrapped in that way. In a grid, a name such as 'C' becomes 'estimator__C'."
        )


def _warn_of_holdouts(sampler: Any, model: Any, resampled: Rows, served: Any) -> None:
    """Warn of each part that holds out resampled rows. ``served`` has been given original ones."""
    if isinstance(sampler, UnderSampler):
        return
    for part in nested.parts(model):
        if part is not served and (name := nested.holdout_parameter(part, resampled)):
            warnings.warn(
                f"Because of its {name!r} parameter, {type(part).__name__} scores itself on some "
                "of the resampled rows, and cannot be given original ones instead. Those scores "
                f"are too good, since new rows resemble their parents. {_REMEDIES[name]}, and tune "
                "or score with a search around ResampledClassifier.",
                UserWarning,
                stacklevel=2,
            )


def _takes_any_folds(final: Any) -> bool:
    """Whether it tunes itself on a ``cv`` whose test rows need not cover all rows."""
    needs_leave_one_out = getattr(final, "store_cv_results", False)
    return isinstance(final, (LogisticRegressionCV, RidgeClassifierCV)) and not needs_leave_one_out


def _fit_on_original_folds(
    sampler: Any, model: Any, given: Rows, resampled: Rows, params: Params
) -> None:
    """Fit with folds that test on original rows, and train on no row that was made from those."""
    final, codes = nested.final_step(model), labels_of(given.y).codes
    _warn_of_holdouts(sampler, model, resampled, final)
    cv, parents = final.cv, sampler.provenance_
    groups = params.get("groups")
    splits = check_cv(cv, codes, classifier=True).split(codes, codes, groups)
    final.cv = [(_descendants(parents, train, len(codes)), test) for train, test in splits]
    others = {name: value for name, value in params.items() if name != "groups"}
    model.fit(resampled.X, resampled.y, **others | resampled.weights)
    final.cv = cv


def _descendants(parents: Provenance, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """The output rows that were made from these rows alone, with those rows themselves."""
    chosen = np.zeros(n_rows, bool)
    chosen[rows] = True
    return np.flatnonzero(chosen[parents.seed] & chosen[parents.neighbor])


def _fit_with_holdout(sampler: Any, model: Any, given: Rows, params: Params) -> None:
    final, labels = nested.final_step(model), labels_of(given.y)
    train, held = _holdout_split(final, labels.codes)
    resampled = _resample_part(sampler, given, train)
    # Unless the classes weigh as they do in training, the loss falls for as long as the model
    # drifts towards the large class, and so it does not stop.
    after = labels_of(resampled.y)
    sizes = dict(zip(map(labels.code_of, after.classes), after.counts, strict=True))
    growth = np.array([sizes.get(code, 0) for code in range(len(labels.classes))])
    balance = (growth / np.bincount(labels.codes[train]))[labels.codes[held]]
    _warn_of_holdouts(sampler, model, resampled, final)
    final.set_params(early_stopping=True)
    _fit_steps(model, resampled, params | resampled.weights, given.take(held), balance)


def _resample_part(sampler: Any, given: Rows, rows: np.ndarray) -> Rows:
    try:
        return given.take(rows).resample(sampler)
    except ValueError as error:
        error.add_note(f"{len(given) - len(rows):,} rows were held out first, for early stopping.")
        failure = error
    # If the fault is in the data, this raises it with the caller's own row numbers and counts.
    given.resample(clone(sampler))
    raise failure


def _holdout_split(final: Any, codes: np.ndarray) -> Split:
    """Hold out ``validation_fraction`` of each class, rounded down to spare small ones."""
    size, counts = final.validation_fraction, np.bincount(codes)
    is_count = isinstance(size, numbers.Integral)
    if not 0 < size < (len(codes) if is_count else 1):
        raise ValueError(
            f"validation_fraction must be a share or a count of the {len(codes):,} rows; "
            f"got {size!r}."
        )
    quotas = (counts * size // (len(codes) if is_count else 1)).astype(np.int64)
    largest = counts.argmax()
    quotas[largest] = max(1, quotas[largest])
    order = check_random_state(final.random_state).permutation(len(codes))
    is_held = np.zeros(len(codes), bool)
    for code, quota in enumerate(quotas):
        is_held[order[codes[order] == code][:quota]] = True
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _fit_steps(model: Any, train: Rows, params: Params, held: Rows, balance: np.ndarray) -> None:
    """Fit with ``held`` as the last step's validation rows, each weighted by its ``balance``."""
    if not isinstance(model, Pipeline):
        own = held.weights.get("sample_weight")
        weights = balance if own is None else balance * host_array(own)
        validation = {"X_val": held.X, "y_val": held.y, "sample_weight_val": weights}
        model.fit(train.X, train.y, **params | validation)
        return
    if len(model) > 1:
        head = model[:-1]
        X = head.fit_transform(train.X, train.y, **_for_head(model, params))
        try:
            X_held = head.transform(held.X)
        except ValueError as error:
            error.add_note(
                "These rows were held out for early stopping, so the pipeline has not seen them. "
                "Give an encoder handle_unknown, or pass early_stopping=False."
            )
            raise
        train, held = Rows(X, train.y, {}), Rows(X_held, held.y, held.weights)
        model.steps[:-1] = head.steps
    held = Rows(held.X, held.y, _for_last_step(model, held.weights))
    _fit_steps(model[-1], train, _for_last_step(model, params), held, balance)


def _for_head(pipeline: Pipeline, params: Params) -> Params:
    if get_config()["enable_metadata_routing"]:
        names = get_routing_for_object(pipeline[:-1]).consumes("fit_transform", params)
    else:
        names = [name for name in params if not name.startswith(pipeline.steps[-1][0] + "__")]
    return {name: params[name] for name in names}


def _for_last_step(pipeline: Pipeline, params: Params) -> Params:
    last = pipeline.steps[-1][0]
    if get_config()["enable_metadata_routing"]:
        return dict(process_routing(pipeline, "fit", **params)[last].fit)
    prefix = last + "__"
    return {k.removeprefix(prefix): value for k, value in params.items() if k.startswith(prefix)}
