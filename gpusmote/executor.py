"""Fills output rows from a plan. Any set of rows, in any order, gets the same values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.containers import Lineage, Table
from gpusmote.containers.tensors import TensorTable
from gpusmote.devices import Array, Block, Device, Lottery, Parents, numbers, sparse
from gpusmote.devices.cpu import take_rows
from gpusmote.plan import Plan

_TILES_PER_TASK = 16


class Maker:
    """Makes rows of some blocks on one device. ``categorical`` are columns within a lone block."""

    def __init__(self, device: Device, plan: Plan, blocks: list[Block], categorical: Any) -> None:
        self.device, self.plan, self.blocks = device, plan, blocks
        self.tables = Lottery(*device.upload_all(plan.tables))
        self.donors = None if plan.donors is None else device.upload(plan.donors)
        voted = self.donors is not None and len(categorical)
        self._categorical = device.upload(np.array(categorical, np.int64)) if voted else None

    def parents(self, rows: range | np.ndarray) -> Parents:
        return self.device.draw(
            self.tables, rows if isinstance(rows, range) else self.device.upload(rows)
        )

    def empty(self, n: int) -> list[Array]:
        return [self.device.xp.empty((n, b.data.shape[1]), b.data.dtype) for b in self.blocks]

    def fill(
        self,
        rows: range | np.ndarray,
        parents: Parents,
        outs: list[Array],
        positions: Any,
        factors: Array | None = None,
    ) -> None:
        """Write the output ``rows``, whose ``parents`` are given, a tile at a time.

        ``factors`` is the result of :meth:`stretch`, if that is known already.
        """
        device, plan = self.device, self.plan
        width = sum(out.shape[1] * out.itemsize for out in outs) // 4
        parts = [slice(None)] if device.is_gpu else device.slices(len(rows), 2 * width)
        for part in parts:
            some = parents.part(part)
            factor = self.stretch(some) if factors is None else factors[part]
            shifts = None if plan.noise is None else plan.shifts(np.asarray(rows[part]))
            for block, out, columns in zip(self.blocks, outs, positions, strict=True):
                if factor is None and shifts is None:
                    device.interpolate(block, some, out[part])
                else:
                    shift = None if shifts is None else device.upload(shifts.take(columns, axis=1))
                    device.adjust(block, some, factor, shift, out[part])
                if self._categorical is not None:
                    device.adopt(block.data, self._categorical, self.donors, some.slot, out[part])

    def stretch(self, parents: Parents) -> Array | None:
        """Under the cosine metric, what each blend is multiplied by."""
        if not self.plan.cosine or self.plan.copies:
            return None
        device, xp = self.device, self.device.xp
        if len(self.blocks) == 1:
            return device.stretch(self.blocks[0], parents)
        n, both = len(parents.seed), xp.concatenate([parents.seed, parents.neighbor])
        wide = [device.gather(block, both).astype(np.float64) for block in self.blocks]
        seed = xp.arange(n)
        local = parents._replace(seed=seed, neighbor=seed + n * (parents.seed != parents.neighbor))
        return device.stretch(Block(xp.concatenate(wide, axis=1), "float64"), local)


class Executor:
    """The rows of one plan, in the table's kind of container. Use it inside the table's scope."""

    def __init__(self, table: Table, plan: Plan) -> None:
        self.table, self.plan = table, plan
        _check_gradient(table, plan)
        columns = [] if plan.copies else table.columns
        self._positions = [c.positions for c in columns]
        spans_all = len(columns) == 1 and len(columns[0].positions) == table.n_features
        self._categorical = table.categorical if spans_all else ()
        self._maker = Maker(table.home, plan, [c.block for c in columns], self._categorical)

    def parents(self, rows: range | np.ndarray) -> Parents:
        """The parents of some output rows, on the table's device."""
        return self._maker.parents(rows)

    def take(
        self, rows: range | np.ndarray, parents: Parents | None = None, factors: Array | None = None
    ) -> Any:
        """Some output rows, whose ``parents`` and cosine ``factors`` may be known already."""
        table, maker = self.table, self._maker
        known = self.parents(rows) if parents is None else parents
        if self.plan.copies:
            return table.take(known.seed)
        if table.sparse:
            outs = [sparse.interpolate(table.home, maker.blocks[0], known, self.plan.cosine)]
        else:
            outs = self._empty(len(rows))
            maker.fill(rows, known, outs, self._positions, factors)
        return table.assemble(outs, self._lineage(lambda: known))

    def slicer(self, rows: np.ndarray, parents: Parents) -> Callable[[slice], Any]:
        """:meth:`take` for any slice of these rows, with what they can share worked out once."""
        table, plan, maker = self.table, self.plan, self._maker
        factors = maker.stretch(parents) if table.home.is_gpu else None

        def take(part: slice) -> Any:
            some = None if factors is None else factors[part]
            return self.take(rows[part], parents.part(part), some)

        plain = not (plan.cosine or table.sparse) and plan.noise is None and plan.donors is None
        if table.home.is_gpu or not plain or len(maker.blocks) != 1:
            return take
        blend, most = _blender(maker.blocks[0], parents), table.home.tile // table.n_features

        def take_few(part: slice) -> Any:
            if part.stop - part.start > most:
                return take(part)
            return table.assemble([blend(part)], self._lineage(lambda: parents.part(part)))

        return take_few

    def whole(self, device: Device) -> Any:
        """All output rows. Those of host data are made on ``device`` if their parents fit there."""
        table, maker, plan = self.table, self._maker, self.plan
        home, rows = table.home, range(len(plan))
        if plan.copies:
            return self.take(rows, self._all_parents())
        if table.sparse:
            new = self.parents(rows[plan.n_rows :])
            out = sparse.interpolate(home, maker.blocks[0], new, plan.cosine, after_originals=True)
            return table.assemble([out], self._lineage(self._all_parents))
        outs = self._empty(len(plan))

        def copy(part: slice) -> None:
            for block, out in zip(maker.blocks, outs, strict=True):
                out[part] = block.data[part]

        def make(part: slice) -> None:
            maker.fill(
                rows[part], maker.parents(rows[part]), [o[part] for o in outs], self._positions
            )

        if outs:
            width = table.n_features // _TILES_PER_TASK + 1
            home.map(
                copy,
                [slice(0, plan.n_rows)] if home.is_gpu else home.slices(plan.n_rows, 2 * width),
            )
            if home.is_gpu or not device.is_gpu or not self._make_abroad(device, outs):
                # A strided input is read from its fresh copy, whose rows are contiguous.
                maker.blocks = [
                    block
                    if block.data.flags.c_contiguous
                    else Block(out[: plan.n_rows], block.kind)
                    for block, out in zip(maker.blocks, outs, strict=True)
                ]
                home.map(make, self._new_rows(home, width), "new rows")
        return table.assemble(outs, self._lineage(self._all_parents))

    def _empty(self, n: int) -> list[Array]:
        if isinstance(self.table, TensorTable):
            return [self.table.empty(n).reshape(n, self.table.n_features)]
        return self._maker.empty(n)

    def _new_rows(self, device: Device, width: int) -> list[slice]:
        size, n = max(1, min(device.draw_rows, device.tile // width)), len(self.plan)
        return [slice(i, min(i + size, n)) for i in range(self.plan.n_rows, n, size)]

    def _all_parents(self) -> Parents:
        home, n = self.table.home, len(self.plan)
        if home.is_gpu or n <= home.draw_rows:
            return self.parents(range(n))
        out = Parents(*(np.empty(n, dtype) for dtype in (np.int64, np.int64, np.float64, np.int64)))

        def draw(start: int) -> None:
            part = slice(start, start + home.draw_rows)
            for column, drawn in zip(out, self.parents(range(n)[part]), strict=True):
                column[part] = drawn

        home.map(draw, range(0, n, home.draw_rows))
        return out

    def _make_abroad(self, device: Device, outs: list[Array]) -> bool:
        """Send only the parents to a GPU, and bring new rows back in chunks; False if too many."""
        used, plan = self.plan.compact()
        needed = len(used) * self.table.row_bytes() + 3 * plan.tables.neighbors.nbytes
        with device.scope():
            if 2 * needed > device.free_bytes():
                return False
            blocks = [Block(device.upload(b.data[used]), b.kind) for b in self._maker.blocks]
            maker = Maker(device, plan, blocks, self._categorical)

            def make(part: slice) -> None:
                rows = range(part.start, part.stop)
                made = maker.empty(len(rows))
                maker.fill(rows, maker.parents(rows), made, self._positions)
                for chunk, out in zip(made, outs, strict=True):
                    device.download(chunk, out[part])

            device.map(make, self._new_rows(device, self.table.n_features + 4), "new rows")
        return True

    def _lineage(self, draw: Any) -> Lineage:
        return Lineage(draw, self._maker.donors, self.plan.cosine, self.table.home.xp)


def _blender(block: Block, parents: Parents) -> Callable[[slice], np.ndarray]:
    """The host's ``interpolate`` for many small slices, whose cost is that of the NumPy calls."""
    (data, kind), seed = block, parents.seed
    moved = np.flatnonzero(seed != parents.neighbor)
    start, end, step = seed[moved], parents.neighbor[moved], parents.step[moved, None]
    step = step.astype(np.float32) if kind == "float32" else step

    def blend(part: slice) -> np.ndarray:
        out = take_rows(data, seed[part])
        new = slice(*moved.searchsorted((part.start, part.stop)).tolist())
        if new.start < new.stop:
            first, second = take_rows(data, start[new]), take_rows(data, end[new])
            child = np.empty_like(first)
            numbers.blend(first, second, step[new], kind, child)
            out[moved[new] - part.start] = child
        return out

    return blend


def _check_gradient(table: Table, plan: Plan) -> None:
    if not (isinstance(table, TensorTable) and table.differentiable):
        return
    if plan.noise is not None or len(table.categorical) == table.n_features:
        cause = "a vote on categories" if plan.noise is None else "the noise of shrinkage"
        raise ValueError(f"X requires grad, but {cause} cannot carry a gradient. Pass X.detach().")
