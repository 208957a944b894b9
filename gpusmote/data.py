"""What a sampler's rule may look at."""

from __future__ import annotations

import functools
import numbers
from typing import Any

import numpy as np

from gpusmote import draws
from gpusmote.containers import Table
from gpusmote.finder import Finder, Request, neighbor_count
from gpusmote.labels import Labels
from gpusmote.limits import check_neighbor_lists


class TooFewRows(ValueError):
    """A class, or X, has too few rows for the neighbours that a parameter asks for."""

    def __init__(self, problem: str, advice: str, parameter: str, n_rows: int) -> None:
        super().__init__(problem, advice, parameter, n_rows)
        self.problem, self.advice, self.parameter, self.n_rows = problem, advice, parameter, n_rows

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}"


class Data:
    """One X and y, with a distance and a source of randomness. Row numbers are host arrays."""

    def __init__(self, finder: Finder, random_state: Any, shrink: bool) -> None:
        self.finder, self.random_state, self._shrink = finder, random_state, shrink
        self.table: Table = finder.measure.table
        self.labels: Labels = finder.measure.labels

    @functools.cached_property
    def key(self) -> int:
        """The key of all draws of this call."""
        return draws.key_from(self.random_state)

    @functools.cached_property
    def _class_keys(self) -> list[int]:
        return draws.words(draws.subkey(self.key, 1), np.arange(len(self.labels.classes))).tolist()

    @property
    def estimator_seed(self) -> int:
        """A ``random_state`` for scikit-learn's estimators."""
        given = self.random_state
        return int(given if isinstance(given, numbers.Integral) else self.key) % 2**32

    def shuffled(self, code: int, n: int, count: int | None = None) -> np.ndarray:
        """The first ``count`` of a random order of ``range(n)``, independent for each class."""
        return draws.permutation(self._class_keys[code], n, count)

    def drawn(self, code: int, n: int, count: int) -> np.ndarray:
        """``count`` numbers below ``n``, with replacement."""
        return draws.below(draws.words(self._class_keys[code], np.arange(count)), n)

    def rows_of(self, codes: Any) -> np.ndarray:
        """The rows of all these classes, ascending."""
        wanted = np.zeros(len(self.labels.classes), bool)
        wanted[list(codes)] = True
        return np.flatnonzero(wanted.take(self.labels.codes))

    def require_rows(self, codes: Any, parameter: str, neighbors: Any) -> None:
        """Raise unless each of these classes has enough rows for that many neighbours."""
        k, counts = neighbor_count(neighbors), self.labels.counts
        small = [code for code in codes if counts[code] <= k]
        if small and not self._shrink:
            sizes = self.labels.listed(small, sizes=True)
            fewest = int(counts[small].min())
            lower = f"Lower {parameter}, pass" if fewest > 1 else "Pass"
            raise TooFewRows(
                f"{parameter}={k} needs at least {k + 1} rows in each class that gets new rows, "
                f"but {sizes}.{self.labels.continuous_note()}",
                f"{lower} small_classes='shrink', or leave such classes out of sampling_strategy.",
                parameter,
                fewest,
            )

    def require_others(self, n_queries: int, parameter: str, k: int) -> None:
        """Raise unless X has ``k`` other rows for each query, and their lists would fit."""
        n = self.table.n_rows
        if n <= k and not self._shrink:
            problem = f"{parameter}={k} needs more than {k} rows, but X has {n}."
            raise TooFewRows(problem, "Lower it.", parameter, n)
        check_neighbor_lists(n_queries, min(k, n - 1))

    def nearest(self, rows: np.ndarray, parameter: str, neighbors: Any) -> np.ndarray:
        """The nearest others, of any class, of each of some ascending rows."""
        k, n = neighbor_count(neighbors), self.table.n_rows
        self.require_others(len(rows), parameter, k)
        if not len(rows):
            return np.empty((0, min(k, n - 1)), np.int64)
        return self.finder.nearest([Request(rows, np.arange(n), neighbors)])[0]

    def strangers(self, rows: np.ndarray, parameter: str, neighbors: Any) -> tuple[np.ndarray, int]:
        """How many of each row's k nearest are of another class, and that k."""
        codes, found = self.labels.codes, self.nearest(rows, parameter, neighbors)
        return (codes.take(found) != codes[rows, None]).sum(axis=1), found.shape[1]

    def mean_distance(self, rows: np.ndarray, most: int) -> float:
        """The mean distance between two of these rows, over a sample of at most ``most``."""
        from sklearn.metrics import pairwise_distances

        sample = self.finder.measure.metric.sample(len(rows), most)
        some = self.finder.host_values(rows[sample])
        # Dense "minkowski" is SciPy's loop: no BLAS, so the same bits for any number of threads.
        found = pairwise_distances(some, metric="euclidean" if self.table.sparse else "minkowski")
        return float(found.sum() / (found.size - len(found)))
