"""What the condensing methods share: a store of rows, and the rows that it gets wrong.

A store starts with all of the smallest other class, and a few seeds of the class to condense. Only
rows of the latter are ever added. So each row has a fixed radius, set by its neighbours in the
other class, and wins its vote once enough stored rows of its own class lie within that radius. A
row that has won can never lose again, which is why rows can be judged in blocks.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from gpusmote.core.problem import Problem
from gpusmote.samplers.cleaning import Cleaner, smallest_class
from gpusmote.samplers.neighborhoods import Neighborhoods
from gpusmote.samplers.params import Rule, is_int

# Up to this many rows, measuring every pair costs less than another search.
_BLOCK_ROWS = 96


def _is_voter(value: Any) -> bool:
    if hasattr(value, "kneighbors"):
        return hasattr(value, "predict")
    return value is None or (is_int(value) and value > 0)


class Condenser(Cleaner):
    """A method whose rule, :meth:`added_rows`, says which rows of a class join its store."""

    parameter_rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": (_is_voter, "None, a positive int or a KNeighborsClassifier"),
        "n_seeds_S": (lambda n: is_int(n) and n > 0, "a positive int"),
    }

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        n_neighbors: Any = None,
        n_seeds_S: int = 1,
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
        self.random_state = random_state
        self.n_neighbors = n_neighbors
        self.n_seeds_S = n_seeds_S
        self.device = device
        self.engine = engine
        self.scale = scale
        self.metric = metric
        self.exclude = exclude
        self.missing = missing
        self.n_jobs = n_jobs
        self.progress = progress

    def added_rows(self, store: Store, seeds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Seed the store, and say which of ``rows``, the rest of the class, are kept."""
        raise NotImplementedError

    def condensed(self, problem: Problem, around: Neighborhoods) -> np.ndarray:
        """The rows that are kept, by class. Each condensed class starts with its seeds."""
        from sklearn.neighbors import KNeighborsClassifier

        target, given = problem.target, self.n_neighbors
        kept = [target.rows(code) for code in range(len(target.classes))]
        self.estimators_ = []
        for code in problem.requested:
            rows, others = kept[code], target.rows(smallest_class(target, but=code))
            seeds = self._seeds(problem, code)
            if hasattr(given, "predict"):
                self.estimators_.append(clone(given))
                store: Store = _ClassifierStore(problem, rows, others, self.estimators_[-1])
            else:
                self.estimators_.append(KNeighborsClassifier(given or 1))
                store = _SearchStore(around, rows, others, given or 1)
            added = self.added_rows(store, rows[seeds], np.delete(rows, seeds))
            kept[code] = np.append(rows[seeds], added)
        return np.concatenate(kept)

    def _seeds(self, problem: Problem, code: int) -> np.ndarray:
        """Distinct positions in a class."""
        n = int(problem.target.counts[code])
        if isinstance(self.random_state, np.random.RandomState):
            drawn = self.random_state.randint(0, n, self.n_seeds_S)
            return np.array(list(dict.fromkeys(drawn.tolist())))
        return problem.shuffled(code, n, min(n, self.n_seeds_S))


class Store(ABC):
    """Rows that vote on the ``members`` of one class. Row numbers are X's."""

    def __init__(self, members: np.ndarray, n_rows: int) -> None:
        self.members = members
        #: Storing row r of X also passes over the member at position r, if this is set.
        self.skips = False
        self._is_skipped = np.zeros(n_rows, bool)

    @abstractmethod
    def seed(self, rows: np.ndarray) -> None:
        """Store the first members."""

    def _note_stored(self, rows: np.ndarray) -> None:
        if self.skips:
            self._is_skipped[self.members[rows[rows < len(self.members)]]] = True

    @abstractmethod
    def misclassified(self, rows: np.ndarray) -> np.ndarray:
        """Those of some members, none of them stored, that the vote gives to the other class."""

    @abstractmethod
    def absorb(self, rows: np.ndarray) -> np.ndarray:
        """Store each of these misclassified rows that still is so in its turn, and return those."""


class _SearchStore(Store):
    """A vote of ``k`` neighbours. At equal distances the row's own class comes first."""

    def __init__(
        self, around: Neighborhoods, members: np.ndarray, others: np.ndarray, k: int
    ) -> None:
        super().__init__(members, len(around.codes))
        self._around = around
        # A tied vote goes to the lower class.
        wins_ties = around.codes[members[0]] < around.codes[others[0]]
        self._needed = (k + 1) // 2 if wins_ties else k // 2 + 1
        self._radius = np.zeros(len(around.codes))
        self._radius[members] = around.distances_to(members, others, k - self._needed + 1)[:, -1]
        #: For each row, the stored rows within its radius. Counting may stop at those needed.
        self._votes = np.zeros(len(around.codes), np.int64)

    def seed(self, rows: np.ndarray) -> None:
        self._note_stored(rows)
        self._count(np.setdiff1d(self.members, rows, assume_unique=True), np.sort(rows))

    def misclassified(self, rows: np.ndarray) -> np.ndarray:
        return rows[(self._votes[rows] < self._needed) & ~self._is_skipped[rows]]

    def absorb(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) <= _BLOCK_ROWS:
            return self._absorb_block(rows)
        first, rest = np.array_split(rows, [max(_BLOCK_ROWS, len(rows) // 4)])
        stored = self.absorb(first)
        self._count(rest, stored)
        return np.append(stored, self.absorb(self.misclassified(rest)))

    def _count(self, rows: np.ndarray, stored: np.ndarray) -> None:
        """Add the votes of newly stored rows."""
        distances = self._around.distances_to(rows, stored, min(self._needed, len(stored)))
        self._votes[rows] += (distances <= self._radius[rows, None]).sum(axis=1)

    def _absorb_block(self, rows: np.ndarray) -> np.ndarray:
        earlier = np.where(rows < rows[:, None], rows, -1)
        is_within = self._around.squared_distances(rows, earlier) <= self._radius[rows, None]
        votes, stored = self._votes[rows], []
        for i, row in enumerate(rows.tolist()):
            if votes[i] < self._needed and not self._is_skipped[row]:
                stored.append(i)
                self._note_stored(rows[i : i + 1])
                votes += is_within[:, i]
        return rows[stored]


class _ClassifierStore(Store):
    """The vote of the user's own classifier, on the host. It is fitted anew for each stored row."""

    def __init__(
        self, problem: Problem, members: np.ndarray, others: np.ndarray, classifier: Any
    ) -> None:
        super().__init__(members, problem.table.n_rows)
        self._stored, self._classifier = others, classifier
        self._codes = problem.target.codes
        self._values = problem.index.host_values(np.arange(len(self._codes)))

    def seed(self, rows: np.ndarray) -> None:
        self._note_stored(rows)
        self._stored = np.append(self._stored, rows)
        self._classifier.fit(self._values[self._stored], self._codes[self._stored])

    def misclassified(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows := rows[~self._is_skipped[rows]]):
            return rows
        return rows[self._classifier.predict(self._values[rows]) != self._codes[rows]]

    def absorb(self, rows: np.ndarray) -> np.ndarray:
        before = len(self._stored)
        for start in range(0, len(rows), _BLOCK_ROWS):
            block = rows[start : start + _BLOCK_ROWS]
            while len(block := self.misclassified(block)):
                self.seed(block[:1])
                block = block[1:]
        return self._stored[before:]
