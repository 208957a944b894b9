"""Tomek links (Tomek, 1976)."""

from __future__ import annotations

import numpy as np

from gpusmote.core.problem import Problem
from gpusmote.devices import Array
from gpusmote.neighbors.neighborhoods import Neighborhoods, first_two_tie
from gpusmote.samplers.cleaning import Cleaner, class_sizes
from gpusmote.samplers.params import (
    SearchParameters,
    with_parameters,
)

_FEW_ROWS = 400  # Up to here, one search of all rows costs less than two of some.


@with_parameters
class TomekLinks(Cleaner, SearchParameters):
    """Remove rows that are in a link: two rows of different classes, each the other's nearest.

    A row that has one of its own class just as near is in no link. Otherwise, all rows that tie for
    nearest count. A class that would lose every row is left as it was, with a warning. The output
    keeps the order of X.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows: "auto" or "not minority", "majority", "not majority",
        "all", or a list of labels.
    device, engine, scale, metric, exclude, missing, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    sampling_strategy_ : dict
        Its keys are the classes that may lose rows.
    provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    As in :class:`EditedNearestNeighbours`, the order of X does not change which rows are kept.

    Examples
    --------
    >>> TomekLinks().fit_resample([[0.0], [1.0], [5.0], [5.1]], [0, 0, 0, 1])
    ([[0.0], [1.0], [5.1]], [0, 0, 1])
    """

    def rejected_rows(self, problem: Problem) -> Array:
        n_queries = 2 * (problem.table.n_rows - int(problem.target.counts.max()))
        return linked_rows(problem, problem.neighborhoods(n_queries, 2))


def linked_rows(problem: Problem, around: Neighborhoods) -> Array:
    """The members that are in a link with another."""
    members, ends = around.members, _Ends(around)
    # Every link has an end outside the largest class, whose rows matter only as partners.
    largest = int(class_sizes(problem, members).argmax())
    is_first = (around.codes.take(members) != largest) | (len(members) <= _FEW_ROWS)
    ends.examine(members[is_first])
    ends.examine(ends.partners(around.marked(members[~is_first])))
    return ends.linked()


class _Ends:
    """The rows that could be an end of a link, since their nearest are all of other classes."""

    def __init__(self, around: Neighborhoods) -> None:
        xp, n = around.xp, len(around.codes)
        self._codes, self._around, self._xp = around.codes, around, xp
        #: For such a row, the squared distance to its nearest. It is NaN for any other.
        self._gap = xp.full(n, np.nan)
        #: For such a row, one of its nearest, and whether there are more.
        self._nearest, self._is_tied = xp.empty(n, np.int64), xp.zeros(n, bool)

    def examine(self, rows: Array) -> None:
        around, found = self._around, self._around.nearest(rows, 2)
        ends = around.disagree(rows, found[:, :1])
        rows, found = rows[ends], found[ends]
        distances = around.squared_distances(rows, found)
        self._gap[rows], self._nearest[rows] = distances[:, 0], found[:, 0]
        tied = rows[first_two_tie(distances)]
        if len(tied):
            is_end = around.gaps_to_alike(tied, around.members, self._codes) > self._gap[tied]
            self._gap[tied[~is_end]], self._is_tied[tied[is_end]] = np.nan, True

    def partners(self, is_wanted: Array) -> Array:
        """Those of the wanted rows that may be linked to an end found so far."""
        xp, around = self._xp, self._around
        is_partner = around.marked(self._nearest[~xp.isnan(self._gap)])
        tied = xp.flatnonzero(self._is_tied)
        if len(tied) and len(rest := xp.flatnonzero(is_wanted & ~is_partner)):
            is_partner[rest] = xp.isin(around.distances_to(rest, tied, 1)[:, 0], self._gap[tied])
        return xp.flatnonzero(is_partner & is_wanted)

    def linked(self) -> Array:
        """The ends that have another end of the same gap at just that distance."""
        xp, gap = self._xp, self._gap
        ends, is_linked = xp.flatnonzero(~xp.isnan(gap)), xp.zeros(len(gap), bool)
        is_linked[ends] = gap[self._nearest[ends]] == gap[ends]
        if len(in_doubt := xp.flatnonzero(self._is_tied & ~is_linked)):
            is_linked[in_doubt] = self._around.gaps_to_alike(in_doubt, ends, gap) == gap[in_doubt]
        return xp.flatnonzero(is_linked)
