"""Fits scikit-learn's ``MiniBatchKMeans`` to the same clusters with less work."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from sklearn.cluster import MiniBatchKMeans


class _SummedOnce(np.random.RandomState):
    """``RandomState``'s own draws, from weights that are summed once and must not then change.

    k-means asks for each small batch with a weight for every row, and ``choice`` checks and sums
    them all each time.
    """

    _weights: Any = None
    _sums: np.ndarray

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        if p is None or size is None or not replace or not isinstance(a, int):
            return super().choice(a, size, replace, p)
        if p is not self._weights:
            sums = np.cumsum(p, dtype=np.float64)
            self._weights, self._sums = p, sums / sums[-1]
        return self._sums.searchsorted(self.random_sample(size), side="right")


def fit_predict(clusterer: Any, X: Any) -> Any:
    """``clusterer.fit_predict(X)``, for any clusterer."""
    seed = clusterer.random_state if type(clusterer) is MiniBatchKMeans else None
    if not isinstance(seed, numbers.Integral):
        return clusterer.fit_predict(X)
    clusterer.random_state = _SummedOnce(int(seed))
    try:
        return clusterer.fit_predict(X)
    finally:
        clusterer.random_state = seed
