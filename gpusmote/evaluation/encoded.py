"""Runs SMOTENC or SMOTEN on rows whose categories a pipeline has already encoded."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.smoten import SMOTEN
from gpusmote.samplers.smotenc import SMOTENC


def resample_encoded(sampler: Any, X: Any, y: np.ndarray, categories: list[np.ndarray]) -> Any:
    """Resample encoded rows by the categories behind them, so that each encoding stays valid.

    A column of X encodes a category if that category determines it, as with one-hot and ordinal
    columns, scaled or not. Such columns are swapped for the category's codes and then swapped back.
    """
    free, blocks = np.ones(X.shape[1], bool), []
    levels = [np.unique(codes, return_index=True, return_inverse=True)[1:] for codes in categories]
    for examples, codes in sorted(levels, key=lambda level: len(level[0])):
        columns = np.flatnonzero(free & ((X[examples[codes]] != X).sum(axis=0) == 0))
        if len(columns) and 2 * len(examples) <= len(y):  # an id determines everything
            free[columns] = False
            blocks.append((columns, X[examples][:, columns], codes[:, None]))

    def side_by_side(parts: list[Any]) -> Any:
        if not sparse.issparse(X):
            return np.hstack(parts)
        return sparse.hstack([sparse.csr_array(part) for part in parts], "csr")

    kind: Any = SMOTE if not blocks else SMOTENC if free.any() else SMOTEN
    numbers = np.flatnonzero(free)
    fitting = (
        kind(list(range(len(numbers), len(numbers) + len(blocks)))) if kind is SMOTENC else kind()
    )
    given = clone(sampler).get_params(deep=False)
    shared = given.keys() & fitting.get_params().keys() - {"categorical_features"}
    fitting.set_params(**{name: given[name] for name in shared})
    out, y = fitting.fit_resample(side_by_side([X[:, numbers], *(b[2] for b in blocks)]), y)
    voted = out[:, len(numbers) :]
    voted = (voted.toarray() if sparse.issparse(voted) else voted).astype(np.int64)
    parts = [out[:, : len(numbers)], *(block[1][voted[:, j]] for j, block in enumerate(blocks))]
    order = np.concatenate([numbers, *(block[0] for block in blocks)]).argsort()
    return side_by_side(parts)[:, order].astype(X.dtype), y
