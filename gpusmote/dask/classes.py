"""The classes that get new rows, which are gathered on the workers a group at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers import Table, as_table
from gpusmote.containers.sources import Excerpt
from gpusmote.core.growing import class_rows, sample_rows
from gpusmote.core.problem import Counts
from gpusmote.core.targets.base import Target
from gpusmote.dask.cluster import Cluster
from gpusmote.dask.graph import later
from gpusmote.dask.partitions import store
from gpusmote.dask.rows import Collection
from gpusmote.devices import Cpu
from gpusmote.devices.threads import thread_count
from gpusmote.neighbors.distance.columns import CategoryCodes, Metric, Statistics
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.schema import Schema

_GROUP_BYTES = 32 << 20  # Small classes travel together up to this size, to keep the graph small.


class ClassGroup(NamedTuple):
    """Consecutive classes that get new rows, and that travel together."""

    codes: list[int]
    #: Their rows and the example rows of X, ascending.
    rows: np.ndarray

    def holds(self, rows: np.ndarray) -> bool:
        return are_among(rows, self.rows)


class Piece(NamedTuple):
    """How a worker measures some of the rows of X as one machine would among them all."""

    #: The ascending numbers of those rows, among all ``n_rows``.
    numbers: np.ndarray
    n_rows: int
    schema: Schema
    metric: Metric

    def table(self, held: Any, n_jobs: int = 1) -> Table:
        return as_table(held, Cpu(thread_count(n_jobs)), "X").with_schema(self.schema)

    def distance(
        self, held: Any, n_jobs: int = 1, categories: CategoryCodes | None = None
    ) -> Distance:
        """Rows go by their place in the piece, but count by their number in X."""
        table = self.table(held, n_jobs)
        sample = Excerpt(table, self.numbers, self.n_rows)
        known = Statistics(table, self.metric, None, sample, categories)
        return Distance(table, known, numbers=self.numbers)


class GrowingClasses:
    """The groups of one call, and the work that is done on each."""

    def __init__(
        self, distance: Distance, target: Target, requested: Counts, X: Collection, cluster: Cluster
    ) -> None:
        self.table, self.metric, self.target = distance.table, distance.metric, target
        self.X, self.graph, self.cluster = X, X.graph, cluster
        self.row_bytes = max(1, X.bytes // X.shape[0])
        self._requested = requested
        self._stored: list[Any] | None = None

    @functools.cached_property
    def groups(self) -> list[ClassGroup]:
        members: list[list[int]] = []
        room = 0
        for code in (code for code, count in self._requested.items() if count):
            size = int(self.target.counts[code]) * self.row_bytes
            if size > room:
                members.append([])
                room = _GROUP_BYTES
            members[-1].append(code)
            room -= size
        examples = self.X.example_rows
        return [ClassGroup(codes, class_rows(self.target, codes, examples)) for codes in members]

    def piece(self, number: int) -> Piece:
        """The rows that measuring a group takes: its own, and any sample of all classes."""
        table = self.table
        rows = np.union1d(self.groups[number].rows, sample_rows(self.metric, table, table.n_rows))
        return Piece(rows, table.n_rows, table.schema, self.metric)

    def held(self, number: int, piece: Piece) -> Any:
        """The container of a group's piece, or the task for it."""
        return self.X.take(piece.numbers) if self._stored is None else self._stored[number]

    def require_room(
        self, group: ClassGroup, rows: np.ndarray, each: int = 0, tasks: int = 0
    ) -> None:
        """Raise unless a worker can gather these rows, and give ``each`` bytes to its tasks."""
        target = self.target
        largest = max(group.codes, key=target.counts.__getitem__)
        what = f"{target.noun.title()} {target.name(largest)} ({target.counts[largest]:,} rows)"
        self.cluster.require(what, 2 * len(rows) * self.row_bytes, each, tasks)

    def on_each(self, function: Callable[..., Any], *lists: list[Any]) -> Sequence[Any]:
        """``function(piece, held, *entries)`` for each group, with its entry of each list.

        The pieces are then stored, so that the search need not read X for them again.
        """
        graph, pieces = self.graph, [self.piece(i) for i in range(len(self.groups))]
        if self._stored is None:
            for group, piece in zip(self.groups, pieces, strict=True):
                self.require_room(group, piece.numbers)
            held = [self.X.take(piece.numbers) for piece in pieces]
            is_kept = self.X.is_kept
            self._stored = held if is_kept else store(graph, self.cluster, [*map(graph.add, held)])
        each_group = zip(pieces, self._stored, *lists, strict=True)
        if self.X.is_kept:
            return [function(*arguments) for arguments in each_group]
        return graph.compute([later(function, *arguments) for arguments in each_group])


def are_among(rows: np.ndarray, ascending: np.ndarray) -> bool:
    return np.array_equal(ascending.take(ascending.searchsorted(rows), mode="clip"), rows)
