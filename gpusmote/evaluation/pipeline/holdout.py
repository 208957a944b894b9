"""Holds out original rows before resampling, for a model that validates itself as it trains."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from gpusmote.evaluation.compare.splits import Split, labels_of
from gpusmote.evaluation.pipeline.libraries import Validation
from gpusmote.evaluation.pipeline.rows import Rows, times_own
from gpusmote.evaluation.pipeline.steps import Steps, route
from gpusmote.samplers.support.estimators import host_array

#: A regression target is cut into up to this many ranges of equal size, which act as classes.
_RANGES = 20
#: A range has at least this many rows, so that its share to hold out is not rounded to none.
_ROWS_IN_RANGE = 100


class Holdout:
    """A share of each class of the ``given`` rows, in whole groups, and the rest to train on."""

    def __init__(
        self, final: Any, validation: Validation, given: Rows, groups: np.ndarray | None
    ) -> None:
        self._validation, self._given, self._labels = validation, given, None
        self._edges = np.empty(0)
        if is_regressor(final) and (values := host_array(given.y)).size == len(given):
            n_ranges = max(1, min(_RANGES, len(given) // _ROWS_IN_RANGE))
            self._edges = np.quantile(values, np.arange(1, n_ranges) / n_ranges)
        elif np.shape(given.y)[1:] in ((), (1,)):
            self._labels = labels_of(given.y)
        self._codes = self._codes_of(given)
        self._train, self._held = _split(validation, self._codes, groups)

    def _codes_of(self, rows: Rows) -> np.ndarray:
        """Each row's class or range. A target of several columns has one class for all rows."""
        if len(self._edges):
            return self._edges.searchsorted(host_array(rows.y).ravel())
        if self._labels is None:
            return np.zeros(len(rows), np.int64)
        own = labels_of(rows.y)
        codes = [self._labels.code_of(label) for label in own.classes]
        if None in codes:
            raise ValueError(
                "A sampler made labels that y does not have, so original rows cannot validate the "
                f"model. Pass {self._validation.off}."
            )
        return np.array(codes)[own.codes]

    def resample(self, steps: Steps, positions: range) -> Rows:
        """Fit these steps on the rows that are not held out."""
        try:
            return steps.fit(self._given.take(self._train), positions)
        except ValueError as error:
            error.add_note(
                f"{len(self._held):,} rows were held out first, to validate the model. To resample "
                f"all rows, pass {self._validation.off}."
            )
            failure = error
        # If the fault is in the data, this raises it with the caller's own row numbers and counts.
        steps.fit(self._given, positions)
        raise failure

    def fit_last(self, steps: Steps, positions: range, resampled: Rows) -> None:
        """Fit the last step, which validates on the held-out rows once they pass those steps."""
        held = self._given.take(self._held)
        held_params = steps.arguments(steps.last, "fit", held)
        params = steps.arguments(steps.last, "fit", resampled)
        model, X_held = steps[steps.last], self._transformed(steps, held.X, positions)
        while isinstance(model, Pipeline):
            steps = Steps(model, route(model, "fit", params))
            resampled = steps.fit(Rows(resampled.X, resampled.y), range(steps.last))
            params = steps.arguments(steps.last, "fit", resampled)
            held_params = route(model, "fit", held_params)[-1]["fit"]
            model, X_held = steps[steps.last], self._transformed(steps, X_held, range(steps.last))

        if not has_fit_parameter(model, "groups"):  # They were given for this split.
            params.pop("groups", None)
        weights = times_own(self._growth(resampled), held_params)
        assert self._validation.fit is not None
        self._validation.fit(model, resampled, params, Rows(X_held, held.y), weights)

    def _growth(self, resampled: Rows) -> np.ndarray:
        """For each held-out row, the factor by which resampling changed the size of its class.

        Unless the classes weigh as they do in training, the loss falls for as long as the model
        drifts towards the large class, and so it does not stop.
        """
        n_classes, held = self._codes.max() + 1, self._codes[self._held]
        before = np.bincount(self._codes[self._train], minlength=n_classes)
        after = np.bincount(self._codes_of(resampled), minlength=n_classes)
        return after[held] / before[held]

    def _transformed(self, steps: Steps, X_held: Any, positions: range) -> Any:
        try:
            return steps.transform(X_held, positions)
        except ValueError as error:
            error.add_note(
                "These rows were held out for early stopping, so the pipeline has not seen them. "
                f"Give an encoder handle_unknown, or pass {self._validation.off}."
            )
            raise


def _split(validation: Validation, codes: np.ndarray, groups: np.ndarray | None) -> Split:
    """Hold out the same share of each class, rounded down to spare small ones.

    A group counts as the rarest class that it has. With no groups, each row is one.
    """
    size, n_rows = validation.size, len(codes)
    is_count = isinstance(size, numbers.Integral)
    if not 0 < size < (n_rows if is_count else 1):
        raise ValueError(
            f"The model's validation fraction must be a share or a count of the {n_rows:,} rows; "
            f"got {size!r}."
        )
    groups = np.arange(n_rows) if groups is None else groups
    sizes, counts = np.bincount(groups), np.bincount(codes)
    classes = np.empty(len(sizes), np.int64)
    for code in np.argsort(-counts):
        classes[groups[codes == code]] = code
    order = check_random_state(validation.random_state).permutation(len(sizes))

    is_held, largest = np.zeros(len(sizes), bool), np.bincount(classes).argmax()
    for code in np.unique(classes):
        own = order[classes[order] == code]
        quota = sizes[own].sum() * size // (n_rows if is_count else 1)
        # A group goes if at least half of it is within the quota. One always stays to train on.
        count = np.count_nonzero(sizes[own].cumsum() - sizes[own] // 2 <= quota)
        is_held[own[: min(max(count, int(code == largest)), len(own) - 1)]] = True

    train, held = np.flatnonzero(~is_held[groups]), np.flatnonzero(is_held[groups])
    if not len(held) or not np.isin(codes[held], codes[train]).all():
        raise ValueError(
            "The classes have too few rows or groups to hold some out and validate the model on "
            f"them. Use finer groups, or pass {validation.off}."
        )
    return train, held
