"""Edited nearest neighbours in rounds, each of which sees only the rows that are left.

Removing rows never reorders the others. So a row keeps its verdict until one of its judges goes,
and only then is it searched again. One list of neighbours serves the growing k of ``AllKNN``.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpusmote.core.problem import Counts, Problem
from gpusmote.devices import Array
from gpusmote.neighbors.neighborhoods import Neighborhoods
from gpusmote.neighbors.request import is_neighbors_object, neighbor_count
from gpusmote.samplers.cleaning import Cleaner, by_class, class_sizes, smallest_class
from gpusmote.samplers.enn import EditedNearestNeighbours, editor_like, outvoted
from gpusmote.samplers.support.common import neighbors_view, own_queries


class RepeatedCleaner(Cleaner):
    """A method whose rule is :meth:`rounds` and :meth:`is_done`."""

    n_neighbors: Any
    kind_sel: str
    nn_ = neighbors_view("n_neighbors")

    @property
    def enn_(self) -> EditedNearestNeighbours:
        check_is_fitted(self, "sampling_strategy_")
        return editor_like(self)

    def rounds(self) -> Iterable[Any]:
        """The ``n_neighbors`` of each round."""
        raise NotImplementedError

    def is_done(self, n_removed: int, is_overtaken: bool) -> bool:
        """Whether to stop. A class ``is_overtaken`` once it is smaller than the minority was."""
        raise NotImplementedError

    def rows_to_keep(self, problem: Problem) -> Array:
        target, k = problem.target, neighbor_count(self.n_neighbors)
        problem.require_others(problem.table.n_rows, "n_neighbors", k)
        counts, requested = target.counts, problem.requested
        n_queries = own_queries(problem.count_of(requested), self.n_neighbors)
        around = problem.neighborhoods(n_queries, k + 1)
        lists, minority = _JudgeLists(around, k), smallest_class(target)
        self.n_iter_ = 0
        for neighbors in self.rounds():
            if self.n_iter_:
                requested = self._requested_now(problem, counts)
            self.n_iter_ += 1
            rows, judges = lists.changed(around.rows_of(requested), neighbors)
            rejected = outvoted(around, rows, judges, self.kind_sel)
            removed = self.removable(problem, rejected, requested, counts)
            lists.remove(removed)
            counts = counts - class_sizes(problem, removed)
            is_overtaken = np.delete(counts, minority).min() < target.counts[minority]
            if len(removed) < len(rejected) or self.is_done(len(removed), is_overtaken):
                break
        return by_class(problem, lists.left)

    def _requested_now(self, problem: Problem, counts: np.ndarray) -> Counts:
        """As in imbalanced-learn, a name such as "majority" refers to the rows that are left."""
        now = copy.copy(problem.target)
        now.counts = counts
        if callable(self.sampling_strategy):  # It gets the labels that are left, by class.
            now.codes = np.repeat(np.arange(len(counts)), counts)
        return self.requested_counts(now)


class _JudgeLists:
    """Each row's nearest others, for rounds of up to ``most`` neighbours."""

    def __init__(self, around: Neighborhoods, most: int) -> None:
        xp, n = around.xp, len(around.codes)
        self._around, self._xp = around, xp
        # An empty place in a list holds -1, which reads the last entry here.
        self._is_left = xp.arange(n + 1) < n
        self._lists = xp.full((n, most + 1), -1, np.int32)
        self._judges = xp.empty((n, 0), np.int32)

    @property
    def left(self) -> Array:
        """The rows that have not been removed, ascending."""
        return self._around.members

    def remove(self, rows: Array) -> None:
        self._is_left[rows] = False
        self._around = self._around.among(self._xp.flatnonzero(self._is_left))

    def changed(self, rows: Array, neighbors: Any) -> tuple[Array, Array]:
        """Those of the rows that are left and need a new verdict, and their nearest others."""
        k = min(neighbor_count(neighbors), len(self.left) - 1)
        if self._judges.shape[1] != k:
            self._judges = self._xp.full((len(self._lists), k), -1, np.int32)
        has_judges = self._is_left.take(self._judges.take(rows, axis=0)).all(axis=1)
        rows = rows[self._is_left[rows] & ~has_judges]
        if is_neighbors_object(neighbors):
            around = self._around.around(rows, neighbors)
        else:
            around = self._around.settled(rows, self._current(rows, k + 1), k)
        self._judges[rows] = around
        return rows, around

    def _current(self, rows: Array, length: int) -> Array:
        """The lists of these rows, whose first ``length`` entries are all left."""
        lists = self._lists
        stale = rows[~self._is_left.take(lists[rows, :length]).all(axis=1)]
        found = self._around.nearest(stale, lists.shape[1])
        lists[stale] = -1
        lists[stale, : found.shape[1]] = found
        return lists.take(rows, axis=0)
