"""Tomek links (Tomek, 1976)."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.core.problem import Problem
from gpusmote.neighbors.index import joined
from gpusmote.samplers.cleaning import Cleaner
from gpusmote.samplers.neighborhoods import Neighborhoods, first_two_tie, grouped

_FEW_ROWS = 400  # Up to here, one search of all rows costs less than two of some.


class TomekLinks(Cleaner):
    """Remove rows that are in a link: two rows of different classes, each the other's nearest.

    A row that has one of its own class just as near is in no link. Otherwise, all rows that tie for
    nearest count. A class that would lose every row is left as it was, with a warning. The output
    keeps the order of X.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows: "auto" or "not minority", "majority", "not majority",
        "all", or a list of labels.

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.

    Examples
    --------
    >>> TomekLinks().fit_resample([[0.0], [1.0], [5.0], [5.1]], [0, 0, 0, 1])
    ([[0.0], [1.0], [5.1]], [0, 0, 1])
    """

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        device: str = "auto",
        engine: str = "auto",
        scale: str | None = None,
        metric: str = "euclidean",
        exclude: Any = None,
        missing: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.device = device
        self.engine = engine
        self.scale = scale
        self.metric = metric
        self.exclude = exclude
        self.missing = missing
        self.n_jobs = n_jobs
        self.progress = progress

    def rejected_rows(self, problem: Problem) -> np.ndarray:
        return linked_rows(Neighborhoods(problem))


def linked_rows(around: Neighborhoods) -> np.ndarray:
    """The members that are in a link with another."""
    members, ends = around.members, _Ends(around)
    codes = around.codes[members]
    # Every link has an end outside the largest class, whose rows matter only as partners.
    is_first = (codes != np.bincount(codes).argmax()) | (len(codes) <= _FEW_ROWS)
    is_second = np.zeros(len(around.codes), bool)
    is_second[members[~is_first]] = True
    ends.examine(members[is_first])
    ends.examine(ends.partners(is_second))
    return ends.linked()


class _Ends:
    """The rows that could be an end of a link, since their nearest are all of other classes."""

    def __init__(self, around: Neighborhoods) -> None:
        self._codes, self._around = around.codes, around
        n = len(self._codes)
        #: For such a row, the squared distance to its nearest. It is NaN for any other.
        self._gap = np.full(n, np.nan)
        #: For such a row, one of its nearest, and whether there are more.
        self._nearest, self._is_tied = np.empty(n, np.int64), np.zeros(n, bool)

    def examine(self, rows: np.ndarray) -> None:
        codes, found = self._codes, self._around.nearest(rows, 2)
        is_end = codes.take(found[:, 0]) != codes[rows]
        rows, found = rows[is_end], found[is_end]
        distances = self._around.squared_distances(rows, found)
        self._gap[rows], self._nearest[rows] = distances[:, 0], found[:, 0]
        tied = rows[first_two_tie(distances)]
        if len(tied):
            is_end = self._around.own_class_gap(tied) > self._gap[tied]
            self._gap[tied[~is_end]], self._is_tied[tied[is_end]] = np.nan, True

    def partners(self, is_wanted: np.ndarray) -> np.ndarray:
        """Those of the wanted rows that may be linked to an end found so far."""
        is_partner = np.zeros(len(is_wanted), bool)
        is_partner[self._nearest[~np.isnan(self._gap)]] = True
        tied = np.flatnonzero(self._is_tied)
        if len(tied) and len(rest := np.flatnonzero(is_wanted & ~is_partner)):
            is_partner[rest] = np.isin(self._around.gaps([rest], [tied]), self._gap[tied])
        return np.flatnonzero(is_partner & is_wanted)

    def linked(self) -> np.ndarray:
        """The ends that have another end of the same gap at just that distance."""
        gap, ends = self._gap, np.flatnonzero(~np.isnan(self._gap))
        is_linked = np.zeros(len(gap), bool)
        is_linked[ends] = gap[self._nearest[ends]] == gap[ends]
        in_doubt = self._is_tied & ~is_linked
        if in_doubt.any():
            alike = ends[np.isin(gap[ends], gap[in_doubt])]
            pools = [alike[some] for some in grouped(gap[alike]) if len(some) > 1]
            asked = [pool[in_doubt[pool]] for pool in pools]
            rows = joined(asked)
            is_linked[rows] = self._around.gaps(asked, pools) == gap[rows]
        return np.flatnonzero(is_linked)
