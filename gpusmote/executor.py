"""Fills output rows from a plan. Any set of rows, in any order, gets the same values."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.containers import Lineage, Table
from gpusmote.devices import Array, Block, Device, Lottery, Parents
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
        self, rows: range | np.ndarray, parents: Parents, outs: list[Array], positions: Any
    ) -> None:
        """Write the output ``rows``, whose ``parents`` are given, a tile at a time."""
        device, plan = self.device, self.plan
        width = sum(out.shape[1] * out.itemsize for out in outs) // 4
        parts = [slice(None)] if device.is_gpu else device.slices(len(rows), 2 * width)
        for part in parts:
            some = parents.part(part)
            factor = self._stretch(some) if plan.cosine else None
            shifts = None if plan.noise is None else plan.shifts(np.asarray(rows[part]))
            for block, out, columns in zip(self.blocks, outs, positions, strict=True):
                if factor is None and shifts is None:
                    device.interpolate(block, some, out[part])
                else:
                    shift = None if shifts is None else device.upload(shifts.take(columns, axis=1))
                    device.adjust(block, some, factor, shift, out[part])
                if self._categorical is not None:
                    device.adopt(block.data, self._categorical, self.donors, some.slot, out[part])

    def _stretch(self, parents: Parents) -> Array:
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
        columns = [] if plan.copies else table.columns
        self._positions = [c.positions for c in columns]
        spans_all = len(columns) == 1 and len(columns[0].positions) == table.n_features
        self._categorical = table.categorical if spans_all else ()
        self._maker = Maker(table.home, plan, [c.block for c in columns], self._categorical)

    def parents(self, rows: range | np.ndarray) -> Parents:
        """The parents of some output rows, on the table's device."""
        return self._maker.parents(rows)

    def take(self, rows: range | np.ndarray, parents: Parents | None = None) -> Any:
        """Some output rows, whose ``parents`` may have been drawn already."""
        table, maker = self.table, self._maker
        known = self.parents(rows) if parents is None else parents
        if self.plan.copies:
            return table.take(known.seed)
        if table.sparse:
            from gpusmote.devices import sparse

            outs = [sparse.interpolate(table.home, maker.blocks[0], known, self.plan.cosine)]
        else:
            outs = maker.empty(len(rows))
            maker.fill(rows, known, outs, self._positions)
        return table.assemble(outs, self._lineage(lambda: known))

    def whole(self, device: Device) -> Any:
        """All output rows. Those of host data are made on ``device`` if their parents fit there."""
        table, maker, plan = self.table, self._maker, self.plan
        home, rows = table.home, range(len(plan))
        if plan.copies or table.sparse:
            return self.take(rows, self._all_parents())
        outs = maker.empty(len(plan))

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
