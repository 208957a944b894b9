"""Original rows followed by some new ones, under the sampler's own distance."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import Lineage, RowSource, as_table
from gpusmote.containers.frames.table import FrameTable
from gpusmote.containers.sources import Stacked
from gpusmote.core.executor import Executor
from gpusmote.devices import Array, Cpu
from gpusmote.neighbors import Dispatcher, Query
from gpusmote.neighbors.distance.columns import Statistics
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.reporting.measure.trial import Trial, pick
from gpusmote.samplers.support.estimators import host_array

_CHUNK_CELLS, _FEW_ROWS = 1 << 21, 200


def host_rows(table: RowSource, rows: np.ndarray) -> Any:
    """The number columns of some rows, as float64 on the host. Sparse ones stay sparse."""
    return table.device.download(table.gather(rows)).astype(np.float64, copy=False)


def dense(values: Any) -> np.ndarray:
    return values.toarray() if sparse.issparse(values) else values


def shares_of_range(values: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
    """Values from 0 at the least finite one of ``ends`` to 1 at the greatest. Others become NaN."""
    ends = values if ends is None else ends
    ends = ends[np.isfinite(ends)]
    low, high = ends.min(initial=np.inf), ends.max(initial=-np.inf)
    values = np.where(np.isfinite(values), values, np.nan)
    if not low / 2 < high / 2:
        return values * 0 + 0.5
    return (values / 2 - low / 2) / (high / 2 - low / 2)  # Halves cannot overflow.


def _cells_per_row(table: RowSource) -> int:
    return max(1, table.row_bytes() // 8 if table.sparse else table.schema.width)


def rows_within(table: RowSource, rows: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` of some ascending rows, and fewer if the table is wide."""
    return pick(rows, min(most, max(_FEW_ROWS, 2 * _CHUNK_CELLS // _cells_per_row(table))))


def chunks(table: RowSource) -> list[np.ndarray]:
    """All row numbers, in pieces that are cheap to gather."""
    cells = table.n_rows * _cells_per_row(table)
    return np.array_split(np.arange(table.n_rows), min(table.n_rows, cells // _CHUNK_CELLS + 1))


class ResampledRows(Distance):
    """Rows from ``n_rows`` on are the trial's children, by class. Statistics are the originals'.

    ``seed``, ``neighbor`` and ``step`` have an entry for each child, and ``new_rows`` holds the
    children in the user's kind of container. For each column that is not interpolated, ``donors``
    has the original row that gives each child its value, on the table's device.
    """

    def __init__(self, trial: Trial) -> None:
        table, device = trial.problem.container, trial.problem.table.device
        self._trial, self.n_rows, schema = trial, table.n_rows, table.schema
        self._originals = Statistics(table, trial.metric, trial.problem.target.codes)
        self._children = self.new_rows = None
        self.donors: dict[int, Array] = {}
        self.seed = self.neighbor = self.step = np.empty(0, np.int64)
        if trial.plan is not None and trial.children:
            rows = np.concatenate(list(trial.children.values()))
            executor = Executor(table, trial.plan)
            parents = executor.parents(rows)
            self.seed, self.neighbor, self.step = map(device.download, parents[:3])
            self.new_rows = executor.take(rows, parents)
            self._children = as_table(self.new_rows, Cpu(device.threads), "X").with_schema(schema)
            donors = None if trial.plan.donors is None else device.upload(trial.plan.donors)
            lineage = Lineage(lambda: parents, donors, trial.plan.cosine, device.xp)
            self.donors = {p: lineage.donor_rows(j) for j, p in enumerate(schema.not_interpolated)}
        both = table if self._children is None else Stacked(table, self._children)
        categories = None
        if schema.categories:
            known = self._originals.categories
            categories = known._replace(codes=self._with_children(known.codes))
        target = trial.problem.target
        classes = None if target.overlaps else np.append(target.codes, target.codes[self.seed])
        super().__init__(both, Statistics(both, trial.metric, classes, table, categories))

    @functools.cached_property
    def codes(self) -> Array:
        """The measured category columns, as codes that are equal where the values are."""
        return self._with_children(self._originals.codes)

    def _with_children(self, codes: Array) -> Array:
        if self._children is None:
            return codes
        xp, categories = self._children.device.xp, self._children.schema.categories
        voted = [codes[self.donors[position], j] for j, position in enumerate(categories)]
        return xp.concatenate([codes, xp.stack(voted, axis=1)])

    def trios(self, children: np.ndarray) -> np.ndarray:
        """For each of some children: its seed, itself and its neighbour."""
        index = children - self.n_rows
        return np.stack([self.seed[index], children, self.neighbor[index]], axis=1)

    def raw(self, rows: np.ndarray) -> Any:
        """The number columns of some rows in their own units, on the host."""
        return host_rows(self.table, rows)

    def cells(self, row: int, positions: list[int]) -> list[Any]:
        """Some columns of one row, as the user's container has them."""
        table = self._trial.problem.container
        if self._children is not None and row >= self.n_rows:
            table, row = self._children, row - self.n_rows
        if isinstance(table, FrameTable):
            return [table.cells(j, np.array([row]))[0] for j in positions]
        return list(host_array(table.take(np.array([row]))).ravel()[positions])

    def measurable(self) -> tuple[np.ndarray, np.ndarray]:
        """For each original and child, whether the metric can place it, and can with no filling."""
        if len(self.table.schema.unmeasured) == self.table.n_features:
            return np.zeros(self.table.n_rows, bool), np.zeros(self.table.n_rows, bool)

        def has_none(values: Any, is_bad: Any) -> Array:
            if self.table.sparse:
                flags = is_bad(values.data), values.indices, values.indptr
                return sparse.csr_array(flags, values.shape).sum(axis=1) == 0
            return ~is_bad(values).any(axis=1)

        def check(rows: np.ndarray) -> np.ndarray:
            values, xp = self.table.gather(rows), self.device.xp
            good = has_none(values, xp.isinf)
            for columns in self.table.schema.angles if self.metric.cosine else ():
                good &= (abs(values[:, self.device.upload(columns)]) > 0).sum(axis=1) > 0
            return self.device.download(xp.stack([good, good & has_none(values, xp.isnan)]))

        parts = [*chunks(self._trial.problem.table), self.n_rows + np.arange(len(self.seed))]
        with np.errstate(invalid="ignore"):
            finite, complete = np.hstack([check(rows) for rows in parts if len(rows)])
        return finite if self.metric.missing == "keep" else complete, complete

    def differences(self, first: np.ndarray, second: np.ndarray) -> Any:
        """For each pair of rows, the number columns in which they differ. Two gaps do not."""
        pair = self.raw(first), self.raw(second)
        for values in pair:
            cells = values.data if self.table.sparse else values
            cells[np.isnan(cells)] = np.inf
        return pair[0] != pair[1]

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the rows of each pair are equal in every measured column."""
        same = ~self.differences(first, second).sum(axis=1).astype(bool)
        if self.table.schema.categories:
            a, b = (self.codes[self.device.upload(rows)] for rows in (first, second))
            same &= self.device.download((a == b).all(axis=1))
        return same

    def lengths(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance between the rows of each pair."""
        rows, n, device = np.append(first, second), len(first), self.device
        space = self._whole_space(rows)
        ends = device.upload(np.arange(n)), device.upload(np.arange(n, 2 * n)[:, None])
        with np.errstate(over="ignore"):  # A space of extreme values is rescaled.
            return np.ldexp(np.sqrt(device.download(space.distances(*ends))[:, 0]), -space.exponent)

    def coordinates(self, rows: np.ndarray) -> Any:
        """Host coordinates of some rows, whose distances follow the sampler's."""
        space = self._whole_space(rows)
        if space.sparse:
            return space.features.values * space.scale
        return self.device.download(space.coordinates(slice(None))) * space.scale

    def nearest(self, rows: np.ndarray, pool: np.ndarray, k: int) -> np.ndarray:
        """The ``k`` nearest others in a pool of originals, for ascending rows of it or children."""
        members = np.append(pool, rows[rows >= self.n_rows])
        edges = np.unique([0, len(pool), len(members)])
        asked = members.searchsorted(rows)
        query = Query(asked, k + 1, edges, np.zeros(len(edges) - 1, np.int64))
        device = self._trial.problem.index.device
        found = Dispatcher("auto").nearest(self._whole_space(members), query, device)
        return self.device.download(self.device.others(found, asked, members))

    def _whole_space(self, rows: np.ndarray) -> Any:
        return self.space(rows, np.array([0, len(rows)]), None)
