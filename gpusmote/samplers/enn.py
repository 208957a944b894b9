"""Edited nearest neighbours (Wilson, 1972)."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote import strategy
from gpusmote.base import UnderSampler
from gpusmote.data import Data
from gpusmote.samplers.common import neighbors_view


class EditedNearestNeighbours(UnderSampler):
    """Remove rows whose neighbours disagree with their class.

    The output is in order of class.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows: "auto" or "not minority", "majority", "not majority",
        "all", or a list of labels.
    n_neighbors : int or neighbours object, default=3
        How many neighbours, of any class, judge a row.
    kind_sel : {"all", "mode"}, default="all"
        Whether all of them must agree, or only their commonest class (in a tie, the lowest).

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    nn_ : estimator
        An unfitted neighbours object that describes the search.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [8.0], [9.0]], [0, 0, 0, 0, 1]
    >>> EditedNearestNeighbours(n_neighbors=1).fit_resample(X, y)
    ([[0.0], [1.0], [2.0], [9.0]], [0, 0, 0, 1])
    """

    _sampling_type = strategy.CLEAN
    n_neighbors: Any
    kind_sel: str
    nn_ = neighbors_view("n_neighbors")

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        n_neighbors: Any = 3,
        kind_sel: str = "all",
        device: str = "auto",
        engine: str = "auto",
        scale: str | None = None,
        metric: str = "euclidean",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self._store(locals())

    def _keep(self, data: Data, targets: dict[int, int]) -> np.ndarray:
        codes, rows = data.labels.codes, data.rows_of(targets)
        around = codes.take(data.nearest(rows, "n_neighbors", self.n_neighbors))
        keep = np.ones(len(codes), bool)
        keep[rows] = (around == codes[rows, None]).all(axis=1)
        if self.kind_sel == "mode":
            split = np.flatnonzero(~keep[rows])
            ballots = np.sort(around[split], axis=1)
            place, is_first = np.arange(around.shape[1]), ballots != np.roll(ballots, 1, axis=1)
            votes_so_far = place - np.maximum.accumulate(place * is_first, axis=1)
            winners = ballots[np.arange(len(split)), votes_so_far.argmax(axis=1)]
            keep[rows[split]] = winners == codes[rows[split]]
        kept = np.flatnonzero(keep)
        return kept[codes[kept].argsort(kind="stable")]
