"""What the condensing methods share: a store of rows, and the rows that it gets wrong.

A store starts with all of the smallest other class, and a few seeds of the class to condense. Only
rows of the latter are ever added. So each row has a fixed radius, set by its neighbours in the
other class, and wins its vote once enough stored rows of its own class lie within that radius. A
row that has won can never lose again, which is why rows can be judged in blocks.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from sklearn.base import clone

from gpusmote.core.problem import Problem
from gpusmote.devices import Array
from gpusmote.neighbors.neighborhoods import Neighborhoods
from gpusmote.samplers.cleaning import Cleaner, smallest_class
from gpusmote.samplers.params import (
    POSITIVE_INT,
    RandomParameters,
    Rule,
    SearchParameters,
    is_int,
    parameter,
    with_parameters,
)

# On the CPU and on a GPU: up to this many rows, measuring every pair costs less than a search.
_BLOCK_ROWS = {False: 96, True: 768}


def _is_voter(value: Any) -> bool:
    if hasattr(value, "kneighbors"):
        return hasattr(value, "predict")
    return value is None or (is_int(value) and value > 0)


_VOTER: Rule = (_is_voter, "None, a positive int or a KNeighborsClassifier")


@with_parameters
class Condenser(Cleaner, SearchParameters, RandomParameters):
    """A method whose rule, :meth:`added_rows`, says which rows of a class join its store."""

    n_neighbors: Any = parameter(default=None, rule=_VOTER)
    n_seeds_S: int = parameter(default=1, rule=POSITIVE_INT)

    def added_rows(self, store: Store, seeds: Array, rows: Array) -> Array:
        """Seed the store, and say which of ``rows``, the rest of the class, are kept."""
        raise NotImplementedError

    def neighborhoods(self, problem: Problem) -> Neighborhoods:
        """Ready for each row to be searched among the smallest class and the rows stored."""
        n_queries, smallest = problem.count_of(problem.requested), int(problem.target.counts.min())
        return problem.neighborhoods(n_queries, 2, pool_size=2 * smallest)

    def condensed(self, problem: Problem, around: Neighborhoods) -> Array:
        """The rows that are kept, by class. Each condensed class starts with its seeds."""
        from sklearn.neighbors import KNeighborsClassifier

        target, given = problem.target, self.n_neighbors
        k = int(given) if is_int(given) else 1
        problem.require_others(problem.count_of(problem.requested), "n_neighbors", k)
        classes = [around.rows_of([code]) for code in range(len(target.classes))]
        kept, self.estimators_ = classes.copy(), []
        for code in problem.requested:
            rows, other = classes[code], smallest_class(target, but=code)
            seeds = rows.take(around.device.upload(self._seeds(problem, code)))
            if hasattr(given, "predict"):
                self.estimators_.append(clone(given))
                store: Store = _ClassifierStore(
                    around, rows, target.rows(other), problem, self.estimators_[-1]
                )
            else:
                self.estimators_.append(KNeighborsClassifier(k))
                # A tied vote goes to the lower class.
                store = _SearchStore(around, rows, classes[other], k, code < other)
            added = self.added_rows(store, seeds, rows[~around.marked(seeds).take(rows)])
            kept[code] = around.xp.concatenate([seeds, added])
        return around.xp.concatenate(kept)

    def _seeds(self, problem: Problem, code: int) -> np.ndarray:
        """Distinct positions in a class."""
        n = int(problem.target.counts[code])
        if isinstance(self.random_state, np.random.RandomState):
            drawn = self.random_state.randint(0, n, self.n_seeds_S)
            return np.array(list(dict.fromkeys(drawn.tolist())))
        return problem.shuffled(code, n, min(n, int(self.n_seeds_S)))


class Store(ABC):
    """Rows that vote on the ``members`` of one class. Row numbers are X's."""

    def __init__(self, around: Neighborhoods, members: Array) -> None:
        self.members, self._around, self._xp = members, around, around.xp
        #: Storing row r of X also passes over the member at position r, if this is set.
        self.skips = False
        self._is_skipped = self._xp.zeros(len(around.codes), bool)

    @abstractmethod
    def seed(self, rows: Array) -> None:
        """Store the first members."""

    def _note_stored(self, rows: Array) -> None:
        if self.skips:
            self._is_skipped[self.members[rows[rows < len(self.members)]]] = True

    @abstractmethod
    def misclassified(self, rows: Array) -> Array:
        """Those of some members, none of them stored, that the vote gives to the other class."""

    @abstractmethod
    def absorb(self, rows: Array) -> Array:
        """Store each of these misclassified rows that still is so in its turn, and return those."""


class _SearchStore(Store):
    """A vote of ``k`` neighbours. At equal distances the row's own class comes first."""

    def __init__(
        self, around: Neighborhoods, members: Array, others: Array, k: int, wins_ties: bool
    ) -> None:
        super().__init__(around, members)
        self._needed = (k + 1) // 2 if wins_ties else k // 2 + 1
        self._radius = self._xp.zeros(len(around.codes))
        self._radius[members] = around.distances_to(members, others, k - self._needed + 1)[:, -1]
        #: For each row, how many more stored rows it needs within its radius. It may be negative.
        self._lacking = self._xp.full(len(around.codes), self._needed, np.int32)

    def seed(self, rows: Array) -> None:
        self._note_stored(rows)
        rest = self.members[~self._around.marked(rows).take(self.members)]
        self._count(rest, self._xp.sort(rows))

    def misclassified(self, rows: Array) -> Array:
        return rows[(self._lacking[rows] > 0) & ~self._is_skipped[rows]]

    def absorb(self, rows: Array) -> Array:
        device = self._around.device
        block_rows = min(_BLOCK_ROWS[device.is_gpu], math.isqrt(device.tile))
        if len(rows) <= block_rows:
            return self._absorb_block(rows)
        cut = max(block_rows, len(rows) // 4)
        stored = self.absorb(rows[:cut])
        self._count(rows[cut:], stored)
        return self._xp.concatenate([stored, self.absorb(self.misclassified(rows[cut:]))])

    def _count(self, rows: Array, stored: Array) -> None:
        """Add the votes of newly stored rows."""
        distances = self._around.distances_to(rows, stored, min(self._needed, len(stored)))
        self._lacking[rows] -= (distances <= self._radius[rows, None]).sum(axis=1, dtype=np.int32)

    def _absorb_block(self, rows: Array) -> Array:
        xp, members = self._xp, self.members
        later = xp.where(rows > rows[:, None], rows, -1)
        votes = (self._around.squared_distances(rows, later) <= self._radius[rows]).astype(np.int32)
        if self.skips:  # To be passed over is to get all the votes that are needed.
            passed = xp.where(rows < len(members), members[xp.minimum(rows, len(members) - 1)], -1)
            votes += (passed[:, None] == rows) * np.int32(self._needed)
        lacking = self._lacking[rows]
        self._around.device.in_turn(lacking, votes)
        stored = rows[lacking > 0]
        self._note_stored(stored)
        return stored


class _ClassifierStore(Store):
    """The vote of the user's own classifier, on the host. It is fitted anew for each stored row."""

    def __init__(
        self,
        around: Neighborhoods,
        members: Array,
        others: np.ndarray,
        problem: Problem,
        classifier: Any,
    ) -> None:
        super().__init__(around, members)
        self._stored, self._classifier, self._device = others, classifier, around.device
        self._codes = problem.target.codes
        self._values = problem.host_values()

    def seed(self, rows: Array) -> None:
        self._note_stored(rows)
        self._stored = np.append(self._stored, self._device.download(rows))
        self._classifier.fit(self._values[self._stored], self._codes[self._stored])

    def misclassified(self, rows: Array) -> Array:
        if not len(rows := rows[~self._is_skipped[rows]]):
            return rows
        asked = self._device.download(rows)
        is_wrong = self._classifier.predict(self._values[asked]) != self._codes[asked]
        return rows[self._device.upload(is_wrong)]

    def absorb(self, rows: Array) -> Array:
        before, block_rows = len(self._stored), _BLOCK_ROWS[False]
        for start in range(0, len(rows), block_rows):
            block = rows[start : start + block_rows]
            while len(block := self.misclassified(block)):
                self.seed(block[:1])
                block = block[1:]
        return self._device.upload(self._stored[before:])
