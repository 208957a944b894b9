"""Fills output rows from a plan. Any set of rows, in any order, gets the same values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.containers import Lineage, Table
from gpusmote.containers.tensors import TensorTable
from gpusmote.devices import Array, Block, Device, Parents, sparse
from gpusmote.devices.cpu import interpolator, take_rows
from gpusmote.maker import Maker
from gpusmote.plan import Plan

_TILES_PER_TASK = 16
_FEW_CELLS = 1 << 18  # of an output that is quicker to make by rows and then transpose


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
        blend, most = interpolator(maker.blocks[0], parents), table.home.tile // table.n_features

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
        by_column = table.by_column and len(plan) * table.n_features > _FEW_CELLS
        outs = maker.empty(len(plan), "F") if by_column else self._empty(len(plan))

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
            elsewhere = [device] * (device.is_gpu and not home.is_gpu) + [home] * by_column
            if not any(self._make_in_chunks(place, outs) for place in elsewhere):
                # A strided input is read from its fresh copy, whose rows are contiguous.
                maker.blocks = [
                    block
                    if block.data.flags.c_contiguous
                    else Block(out[: plan.n_rows], block.kind)
                    for block, out in zip(maker.blocks, outs, strict=True)
                ]
                home.map(make, self._new_row_slices(home, width), "new rows")
        return table.assemble(outs, self._lineage(self._all_parents))

    def _empty(self, n: int) -> list[Array]:
        if isinstance(self.table, TensorTable):
            return [self.table.empty(n).reshape(n, self.table.n_features)]
        return self._maker.empty(n)

    def _new_row_slices(self, device: Device, width: int) -> list[slice]:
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

    def _make_in_chunks(self, device: Device, outs: list[Array]) -> bool:
        """Make new rows on ``device``, from their parents alone, and copy them to host arrays.

        Returns False, and does nothing, if a GPU has no room for the parents.
        """
        if len(self.plan) == self.plan.n_rows:
            return True
        used, plan = self.plan.compact()
        needed = len(used) * self.table.row_bytes() + 3 * plan.tables.neighbors.nbytes
        with device.scope():
            if device.is_gpu and 2 * needed > device.free_bytes(2 * needed):
                return False
            blocks = [
                Block(device.upload(take_rows(b.data, used)), b.kind) for b in self._maker.blocks
            ]
            maker = Maker(device, plan, blocks, self._categorical)

            def make(part: slice) -> None:
                rows = range(part.start, part.stop)
                made = maker.empty(len(rows))
                maker.fill(rows, maker.parents(rows), made, self._positions)
                for chunk, out in zip(made, outs, strict=True):
                    if out.flags.c_contiguous:
                        device.download(chunk, out[part])
                    else:
                        out[part] = device.download(chunk)

            width = self.table.n_features + 4 if device.is_gpu else self.table.n_features // 4 + 1
            device.map(make, self._new_row_slices(device, width), "new rows")
        return True

    def _lineage(self, draw: Any) -> Lineage:
        return Lineage(draw, self._maker.donors, self.plan.cosine, self.table.home.xp)


def _check_gradient(table: Table, plan: Plan) -> None:
    if not (isinstance(table, TensorTable) and table.differentiable):
        return
    if plan.noise is not None or len(table.categorical) == table.n_features:
        cause = "a vote on categories" if plan.noise is None else "the noise of shrinkage"
        raise ValueError(f"X requires grad, but {cause} cannot carry a gradient. Pass X.detach().")
