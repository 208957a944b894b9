"""Runs SMOTENC or SMOTEN on rows whose categories a pipeline has already encoded."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.smoten import SMOTEN
from gpusmote.samplers.smotenc import SMOTENC


def find_encodings(X: Any, categories: list[np.ndarray]) -> list[np.ndarray]:
    """For each category that X encodes, the columns that do so.

    A column encodes a category if that category determines it, as with one-hot and ordinal
    columns, scaled or not.
    """
    free, encodings = np.ones(X.shape[1], bool), []
    for examples, codes in sorted(map(_levels, categories), key=lambda level: len(level[0])):
        columns = np.flatnonzero(free & ((X[examples[codes]] != X).sum(axis=0) == 0))
        if len(columns) and 2 * len(examples) <= len(codes):  # An id determines everything.
            free[columns] = False
            encodings.append(columns)
    return encodings


def _levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row that has each distinct value, and each row's index among those."""
    return np.unique(values, return_index=True, return_inverse=True)[1:]


def _row_levels(encoded: Any) -> tuple[np.ndarray, np.ndarray]:
    """The same for whole rows, which random weights turn into one number each."""
    weights = np.random.default_rng(0).random(encoded.shape[1])
    # Unlike a dense product, a sparse one rounds equal rows alike.
    return _levels(sparse.csr_array(encoded).sorted_indices() @ weights)


class EncodedSampler(BaseEstimator):
    """Resamples by the categories behind some groups of columns, so that each stays valid.

    Each group in ``encodings`` is swapped for its category's codes, and then swapped back.
    """

    def __init__(self, sampler: Any, encodings: list[np.ndarray]) -> None:
        self.sampler = sampler
        self.encodings = encodings

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        def side_by_side(parts: list[Any]) -> Any:
            if not sparse.issparse(X):
                return np.hstack(parts)
            return sparse.hstack([sparse.csr_array(part) for part in parts], "csr")

        encoded = np.concatenate([np.empty(0, np.int64), *self.encodings])
        numbers = np.delete(np.arange(X.shape[1]), encoded)
        levels = [_row_levels(X[:, columns]) for columns in self.encodings]
        coded = side_by_side([X[:, numbers], *(codes[:, None] for _, codes in levels)])
        out, y = self._coded_sampler(len(numbers)).fit_resample(coded, y)

        voted = out[:, len(numbers) :]
        voted = (voted.toarray() if sparse.issparse(voted) else voted).astype(np.int64)
        parts = [out[:, : len(numbers)]]
        for columns, (examples, _), codes in zip(self.encodings, levels, voted.T, strict=True):
            parts.append(X[:, columns][examples[codes]])
        return side_by_side(parts)[:, np.append(numbers, encoded).argsort()].astype(X.dtype), y

    def _coded_sampler(self, n_numbers: int) -> Any:
        """The member of SMOTE's family for that many number columns, followed by the codes."""
        positions = list(range(n_numbers, n_numbers + len(self.encodings)))
        made = SMOTE() if not positions else SMOTENC(positions) if n_numbers else SMOTEN()
        given = clone(self.sampler).get_params(deep=False)
        shared = given.keys() & made.get_params().keys() - {"categorical_features"}
        return made.set_params(**{name: given[name] for name in shared})
