"""What a sampler's rule sees on the client. What it asks of X, the workers work out."""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.containers import Table, as_table
from gpusmote.containers.sources import ColumnsOnly
from gpusmote.core import copies
from gpusmote.core.plan import Plan
from gpusmote.core.problem import Problem, SamplerProtocol, Settings
from gpusmote.core.targets.base import Target
from gpusmote.dask.categories import Categories
from gpusmote.dask.classes import GrowingClasses, Piece
from gpusmote.dask.cluster import Cluster
from gpusmote.dask.rows import Collection
from gpusmote.dask.search import ClusterIndex
from gpusmote.devices import Cpu
from gpusmote.errors import rows_numbered
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.distance.statistics import evenly

_USUAL_ROWS = 100


@contextlib.contextmanager
def prepare_on_client(
    sampler: SamplerProtocol, X: Collection, y: Any, groups: Any, cluster: Cluster
) -> Iterator[ClusterProblem]:
    """``prepare`` for an X in partitions and a y in memory."""

    def index(distance: Distance, target: Target, settings: Settings) -> ClusterIndex:
        classes = GrowingClasses(distance, target, settings.requested, X, cluster)
        return ClusterIndex(distance, classes, settings, sampler.n_jobs)

    with sampler.prepare(_RemoteRows(X), y, groups=groups, index=index) as prepared:
        problem = ClusterProblem(**vars(prepared))
        yield problem
    # A cycle would keep the gathered classes until it was collected.
    problem.table.categories = None


class _RemoteRows(ColumnsOnly):
    """X, whose rows stay on the workers. It fetches the cells that a check or a message reads."""

    def __init__(self, X: Collection) -> None:
        super().__init__(as_table(X.examples, Cpu(), "X"), X.shape[0], Cpu())
        self._X = X
        self._fetched: tuple[np.ndarray, Table] | None = None
        #: Once these are read, they answer for their rows.
        self.categories: Categories | None = None

    def check_vectors(self, position: int) -> None:
        with contextlib.suppress(ValueError):
            return self._table.check_vectors(position)
        # The example rows show that there is a fault, but it takes more to show what is usual.
        rows = np.union1d(self._X.example_rows, evenly(self.n_rows, _USUAL_ROWS))
        with rows_numbered(rows):
            as_table(self._X.fetch(rows), Cpu(), "X").check_vectors(position)

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        if self.categories and self.categories.holds(position, rows):
            return self.categories.cells(position, rows)
        # A check reads the same rows of one column after another, which takes one pass over X.
        numbers = np.union1d(rows, self._X.example_rows)
        if self._fetched is None or not np.array_equal(self._fetched[0], numbers):
            self._fetched = numbers, as_table(self._X.fetch(numbers), Cpu(), "X")
        return self._fetched[1].cells(position, numbers.searchsorted(rows))


class ClusterProblem(Problem):
    """It can say nothing of the rows of a class that does not grow."""

    table: _RemoteRows
    index: ClusterIndex

    def category_codes(self, rows: np.ndarray) -> np.ndarray:
        categories = self.table.categories = self.index.categories
        if not categories.holds(self.table.schema.categories[0], rows):
            return super().category_codes(rows)  # This says that the rows are not in memory.
        return categories.codes(rows)

    def copy_steps(self, plan: Plan) -> np.ndarray:
        classes, tables = self.index.classes, plan.tables
        codes = np.repeat(plan.codes, tables.class_plans["n_slots"])
        slots = [np.isin(codes, group.codes) for group in classes.groups]
        pairs = [(tables.seeds[own], tables.neighbors[own]) for own in slots]
        return np.concatenate(classes.on_each(_copy_steps, pairs))

    def deviations(self, code: int) -> np.ndarray:
        if code not in self._deviations:
            return super().deviations(code)  # This says that the rows are not in memory.
        found = self._deviations[code]
        if isinstance(found, ValueError):
            raise found
        return found

    @functools.cached_property
    def _deviations(self) -> dict[int, np.ndarray | ValueError]:
        classes = self.index.classes
        rows = [{code: self.target.rows(code) for code in group.codes} for group in classes.groups]
        return dict(ChainMap(*classes.on_each(_deviations, rows)))


def _copy_steps(piece: Piece, held: Any, pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    table = piece.table(held)
    with table.scope():
        return copies.longest_steps(table, *map(piece.numbers.searchsorted, pairs))


def _deviations(
    piece: Piece, held: Any, rows: dict[int, np.ndarray]
) -> dict[int, np.ndarray | ValueError]:
    """By class. An error waits until its class is asked about, which that of one row never is."""
    distance = piece.distance(held)
    found: dict[int, np.ndarray | ValueError] = {}
    with distance.table.scope():
        for code, own in rows.items():
            try:
                found[code] = distance.deviations(piece.numbers.searchsorted(own))
            except ValueError as error:
                found[code] = error
    return found
