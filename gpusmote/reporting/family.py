"""Original rows followed by some new ones, under the sampler's own distance."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import Lineage, Table, as_table
from gpusmote.containers.frames import FrameTable
from gpusmote.devices import Array, Cpu
from gpusmote.executor import Executor
from gpusmote.measure import Measure
from gpusmote.neighbors import Query, Searcher
from gpusmote.reporting.trial import Trial
from gpusmote.samplers.estimators import host_array

_CHUNK_CELLS = 1 << 21


def on_host(table: Table, values: Any) -> Any:
    """Values of a table's device as float64 on the host. Sparse ones stay sparse."""
    return table.home.download(values).astype(np.float64, copy=False)


def dense(values: Any) -> np.ndarray:
    return values.toarray() if sparse.issparse(values) else values


def chunks(table: Table) -> list[np.ndarray]:
    """All row numbers, in pieces that are cheap to gather."""
    cells = table.n_rows * (table.row_bytes() // 8 if table.sparse else table.n_features)
    return np.array_split(np.arange(table.n_rows), min(table.n_rows, cells // _CHUNK_CELLS + 1))


class _Stacked:
    """As much of a table as a measure reads: the rows of one table, then those of another."""

    def __init__(self, first: Table, second: Table | None) -> None:
        self._first, self._second = first, second

    def __getattr__(self, name: str) -> Any:
        return getattr(self._first, name)

    def gather(self, rows: np.ndarray) -> Array:
        first, new = self._first, rows >= self._first.n_rows
        if self._second is None or not new.any():
            return first.gather(rows)
        parts = [self._second.gather(rows[new] - first.n_rows)]
        if not new.all():
            parts.insert(0, first.gather(rows[~new]))
        both = sparse.vstack(parts, "csr") if first.sparse else first.home.xp.concatenate(parts)
        if (new[1:] >= new[:-1]).all():
            return both
        return both[first.home.upload(new.argsort(kind="stable").argsort())]

    borrow = gather


class Family(Measure):
    """Rows from ``n_rows`` on are the trial's children, by class. Statistics are the originals'.

    ``seed``, ``neighbor`` and ``step`` have an entry for each child.
    """

    def __init__(self, trial: Trial) -> None:
        table, home = trial.data.table, trial.data.table.home
        self._trial, self.n_rows = trial, table.n_rows
        self._originals = Measure(table, trial.data.labels, trial.metric)
        self._lineage = self._children = None
        self.seed = self.neighbor = self.step = np.empty(0, np.int64)
        if trial.plan is not None and trial.children:
            rows = np.concatenate(list(trial.children.values()))
            executor = Executor(table, trial.plan)
            parents = executor.parents(rows)
            self.seed, self.neighbor, self.step = map(home.download, parents[:3])
            self._children = as_table(executor.take(rows, parents), Cpu(home.threads), "X")
            self._children.declare(table.categorical, "report")
            donors = None if trial.plan.donors is None else home.upload(trial.plan.donors)
            self._lineage = Lineage(lambda: parents, donors, trial.plan.cosine, home.xp)
        stacked: Any = _Stacked(table, self._children)
        super().__init__(stacked, trial.data.labels, trial.metric)

    @functools.cached_property
    def divisors(self) -> list[Array]:
        return self._originals.divisors

    @functools.cached_property
    def categories(self) -> tuple[Array, Any, Array | None]:
        codes, levels, profiles = self._originals.categories
        return self._with_children(codes), levels, profiles

    @functools.cached_property
    def codes(self) -> Array:
        return self._with_children(self._originals.codes)

    def _with_children(self, codes: Array) -> Array:
        if self._lineage is None:
            return codes
        xp, lineage = self.home.xp, self._lineage
        voted = [codes[lineage.donor_rows(j), j] for j in range(codes.shape[1])]
        return xp.concatenate([codes, xp.stack(voted, axis=1)])

    def raw(self, rows: np.ndarray) -> Any:
        """The number columns of some rows in their own units, on the host."""
        return on_host(self.table, self.table.gather(rows))

    def cells(self, row: int, positions: list[int]) -> list[Any]:
        """Some columns of one row, as the user's container has them."""
        table = self._trial.data.table
        if self._children is not None and row >= self.n_rows:
            table, row = self._children, row - self.n_rows
        if isinstance(table, FrameTable):
            return [table.cells(j, np.array([row]))[0] for j in positions]
        return list(host_array(table.take(np.array([row]))).ravel()[positions])

    def measurable(self) -> np.ndarray:
        """For each original and child, whether it has a place: finite, and with a direction."""

        def check(rows: np.ndarray) -> np.ndarray:
            values, xp = self.table.gather(rows), self.home.xp
            if self.table.sparse:
                good = np.isfinite((values * 0).sum(axis=1))
            else:
                good = xp.isfinite(values).all(axis=1)
            if self.metric.cosine:
                good &= (values != 0).sum(axis=1) > 0
            return self.home.download(good)

        parts = [*chunks(self._trial.data.table), self.n_rows + np.arange(len(self.seed))]
        with np.errstate(invalid="ignore"):
            return np.concatenate([check(rows) for rows in parts if len(rows)])

    def same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the rows of each pair are equal in every column."""
        same = (self.raw(first) != self.raw(second)).sum(axis=1) == 0
        if len(self.table.categorical):
            a, b = (self.codes[self.home.upload(rows)] for rows in (first, second))
            same &= self.home.download((a == b).all(axis=1))
        return same

    def lengths(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance between the rows of each pair."""
        rows, n, home = np.append(first, second), len(first), self.home
        space = self._whole_space(rows)
        ends = home.upload(np.arange(n)), home.upload(np.arange(n, 2 * n)[:, None])
        with np.errstate(over="ignore"):  # A space of extreme values is rescaled.
            return np.ldexp(np.sqrt(home.download(space.distances(*ends))[:, 0]), -space.exponent)

    def coordinates(self, rows: np.ndarray) -> Any:
        """Host coordinates of some rows, whose distances follow the sampler's."""
        space = self._whole_space(rows)
        if space.sparse:
            return space.features.values * space.scale
        return self.home.download(space.coordinates(slice(None))) * space.scale

    def nearest(self, rows: np.ndarray, pool: np.ndarray, k: int) -> np.ndarray:
        """The ``k`` nearest others in a pool of originals, for ascending rows of it or children."""
        members = np.append(pool, rows[rows >= self.n_rows])
        edges = np.unique([0, len(pool), len(members)])
        asked = members.searchsorted(rows)
        query = Query(asked, k + 1, edges, np.zeros(len(edges) - 1, np.int64))
        device = self._trial.data.finder.device
        found = Searcher("auto").nearest(self._whole_space(members), query, device)
        return self.home.download(self.home.others(found, asked, members))

    def _whole_space(self, rows: np.ndarray) -> Any:
        return self.space(rows, np.array([0, len(rows)]), None)
