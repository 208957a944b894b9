"""Holds out original rows before resampling, for a model that stops early and takes ``X_val``."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from gpusmote.evaluation.compare.splits import Split, labels_of
from gpusmote.evaluation.pipeline.rows import Rows, times_own
from gpusmote.evaluation.pipeline.steps import Steps, route
from gpusmote.samplers.support.estimators import host_array

#: A regression target is cut into up to this many ranges of equal size, which act as classes.
_RANGES = 20
#: A range has at least this many rows, so that its share to hold out is not rounded to none.
_ROWS_IN_RANGE = 100


class Holdout:
    """The ``validation_fraction`` of each class of the ``given`` rows, and the rest to train on."""

    def __init__(self, final: Any, given: Rows) -> None:
        self._given = given
        self._labels = None if is_regressor(final) else labels_of(given.y)
        if self._labels is None:
            n_ranges = max(1, min(_RANGES, len(given) // _ROWS_IN_RANGE))
            self._edges = np.quantile(host_array(given.y), np.arange(1, n_ranges) / n_ranges)
        self._codes = self._codes_of(given.y)
        self._train, self._held = _split(final, self._codes)

    def _codes_of(self, y: Any) -> np.ndarray:
        if self._labels is None:
            return self._edges.searchsorted(host_array(y).ravel())
        own = labels_of(y)
        codes = [self._labels.code_of(label) for label in own.classes]
        if None in codes:
            raise ValueError(
                "A sampler made labels that y does not have, so original rows cannot validate the "
                "model. Pass early_stopping=False."
            )
        return np.array(codes)[own.codes]

    def resample(self, steps: Steps, positions: range) -> Rows:
        """Fit these steps on the rows that are not held out."""
        try:
            return steps.fit(self._given.take(self._train), positions)
        except ValueError as error:
            error.add_note(
                f"{len(self._held):,} rows were held out first, for early stopping. To resample "
                "all rows, pass early_stopping=False."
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
        model, X_held = steps[steps.last], _transformed(steps, held.X, positions)
        while isinstance(model, Pipeline):
            steps = Steps(model, route(model, "fit", params))
            resampled = steps.fit(Rows(resampled.X, resampled.y), range(steps.last))
            params = steps.arguments(steps.last, "fit", resampled)
            held_params = route(model, "fit", held_params)[-1]["fit"]
            model, X_held = steps[steps.last], _transformed(steps, X_held, range(steps.last))

        weights = times_own(self._growth(resampled.y), held_params)
        validation = {"X_val": X_held, "y_val": held.y, "sample_weight_val": weights}
        model.fit(resampled.X, resampled.y, **params | validation)

    def _growth(self, y_resampled: Any) -> np.ndarray:
        """For each held-out row, the factor by which resampling changed the size of its class.

        Unless the classes weigh as they do in training, the loss falls for as long as the model
        drifts towards the large class, and so it does not stop.
        """
        n_classes, held = self._codes.max() + 1, self._codes[self._held]
        before = np.bincount(self._codes[self._train], minlength=n_classes)
        after = np.bincount(self._codes_of(y_resampled), minlength=n_classes)
        return after[held] / before[held]


def _transformed(steps: Steps, X_held: Any, positions: range) -> Any:
    try:
        return steps.transform(X_held, positions)
    except ValueError as error:
        error.add_note(
            "These rows were held out for early stopping, so the pipeline has not seen them. "
            "Give an encoder handle_unknown, or pass early_stopping=False."
        )
        raise


def _split(final: Any, codes: np.ndarray) -> Split:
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
