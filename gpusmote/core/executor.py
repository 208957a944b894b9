"""Fills output rows from a plan. Any set of rows, in any order, gets the same values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.containers import Lineage, Table
from gpusmote.containers.chunks import Chunks
from gpusmote.core.generator import RowGenerator
from gpusmote.core.plan import Plan
from gpusmote.devices import Array, Block, Device, Parents, sparse
from gpusmote.devices.cpu import take_rows

_TILES_PER_TASK = 16
# An output of up to this many cells is quicker to make by rows and then transpose.
_FEW_CELLS = 1 << 18


class Executor:
    """The rows of one plan, in the table's kind of container. Use it inside the table's scope."""

    def __init__(self, table: Table, plan: Plan) -> None:
        self.table, self.plan = table, plan
        _check_gradient(table, plan)
        columns = [] if plan.copies else table.columns
        self._width = table.n_features if plan.copies else table.schema.width
        self._positions = [] if plan.copies else table.block_places
        spans_all = len(columns) == 1 and len(columns[0].positions) == self._width
        self._categorical = table.schema.not_interpolated if spans_all else ()
        if plan.noise is not None and not spans_all:  # Only the number columns have noise.
            self._positions = [table.schema.numeric_places.searchsorted(p) for p in self._positions]
        blocks, nulls = [c.block for c in columns], [c.missing for c in columns]
        self._generator = RowGenerator(table.device, plan, blocks, self._categorical, nulls)

    def parents(self, rows: range | np.ndarray) -> Parents:
        """The parents of some output rows, on the table's device."""
        return self._generator.parents(rows)

    def take(
        self, rows: range | np.ndarray, parents: Parents | None = None, factors: Array | None = None
    ) -> Any:
        """Some output rows, whose ``parents`` and cosine ``factors`` may be known already."""
        table, generator = self.table, self._generator
        known = self.parents(rows) if parents is None else parents
        if self.plan.copies:
            return table.take(known.seed)
        if table.sparse:
            outs = [self._sparse_rows(known)]
        else:
            outs = table.empty_blocks(len(rows))
            generator.fill(rows, known, outs, self._positions, factors)
        return table.assemble(outs, self._lineage(lambda: known))

    def slicer(self, rows: np.ndarray, parents: Parents) -> Callable[[slice], Any]:
        """:meth:`take` for any slice of these rows, with what they can share worked out once."""
        # On a GPU that saves a launch for each slice. On the host it would need large temporaries.
        factors = self._generator.cosine_factor(parents) if self.table.device.is_gpu else None

        def take(part: slice) -> Any:
            some = None if factors is None else factors[part]
            return self.take(rows[part], parents.part(part), some)

        return take

    def whole(self, device: Device) -> Any:
        """All output rows. Those of host data are made on ``device`` if their parents fit there."""
        table, generator, plan = self.table, self._generator, self.plan
        data_device, rows = table.device, range(len(plan))
        if plan.copies:
            return self.take(rows, self._all_parents())
        if table.sparse:
            new = self.parents(rows[plan.n_rows :])
            out = self._sparse_rows(new, after_originals=True)
            return table.assemble([out], self._lineage(self._all_parents))
        by_column = table.by_column and len(plan) * self._width > _FEW_CELLS
        outs = generator.empty(len(plan), "F") if by_column else table.empty_blocks(len(plan))
        if outs:
            self._copy_originals(outs)
            is_offered = device.is_gpu and not data_device.is_gpu
            is_made = is_offered and self._make_in_chunks(device, outs)
            if by_column and not is_made:
                self._make_in_chunks(data_device, outs)
            elif not is_made:
                self._make_in_place(outs)
        return table.assemble(outs, self._lineage(self._all_parents))

    def _sparse_rows(self, parents: Parents, after_originals: bool = False) -> Any:
        device, block = self.table.device, self._generator.blocks[0]
        return sparse.interpolate(
            device, block, parents, self.plan.cosine, after_originals, self._categorical
        )

    @property
    def _task_width(self) -> int:
        """The width that makes a device's tile hold the rows of one task."""
        return self._width // _TILES_PER_TASK + 1

    def _copy_originals(self, outs: list[Array]) -> None:
        def copy(part: slice) -> None:
            for block, out in zip(self._generator.blocks, outs, strict=True):
                if isinstance(block.data, Chunks):
                    block.data.copy_to(out, part)
                else:
                    out[part] = block.data[part]

        device = self.table.device
        device.map(copy, device.kernel_slices(self.plan.n_rows, 2 * self._task_width))

    def _make_in_place(self, outs: list[Array]) -> None:
        """Write the new rows straight into ``outs``, which hold the original rows already."""
        generator, device = self._generator, self.table.device
        # A strided input is read from its fresh copy, whose rows are contiguous.
        generator.blocks = [
            block if block.data.flags.c_contiguous else Block(out[: self.plan.n_rows], block.kind)
            for block, out in zip(generator.blocks, outs, strict=True)
        ]

        def make(part: slice) -> None:
            rows, some = range(part.start, part.stop), [out[part] for out in outs]
            generator.fill(rows, generator.parents(rows), some, self._positions)

        device.map(make, self._new_row_slices(device, self._task_width), "new rows")

    def _new_row_slices(self, device: Device, width: int) -> list[slice]:
        size, n = max(1, min(device.draw_rows, device.tile // width)), len(self.plan)
        return [slice(i, min(i + size, n)) for i in range(self.plan.n_rows, n, size)]

    def _all_parents(self) -> Parents:
        return self.parents(range(len(self.plan)))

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
                Block(device.upload(take_rows(b.data, used)), b.kind)
                for b in self._generator.blocks
            ]
            nulls = device.upload_all(
                None if marks is None else take_rows(marks, used) for marks in self._generator.nulls
            )
            generator = RowGenerator(device, plan, blocks, self._categorical, nulls)

            def make(part: slice) -> None:
                rows = range(part.start, part.stop)
                made = generator.empty(len(rows))
                generator.fill(rows, generator.parents(rows), made, self._positions)
                for chunk, out in zip(made, outs, strict=True):
                    if out.flags.c_contiguous:
                        device.download(chunk, out[part])
                    else:
                        out[part] = device.download(chunk)

            width = self._width + 4 if device.is_gpu else self._width // 4 + 1
            device.map(make, self._new_row_slices(device, width), "new rows")
        return True

    def _lineage(self, draw: Any) -> Lineage:
        return Lineage(draw, self._generator.donors, self.plan.cosine, self.table.device.xp)


def _check_gradient(table: Table, plan: Plan) -> None:
    if not table.differentiable:
        return
    if plan.noise is not None or len(table.schema.not_interpolated) == table.n_features:
        cause = "a vote on categories" if plan.noise is None else "the noise of shrinkage"
        raise ValueError(f"X requires grad, but {cause} cannot carry a gradient. Pass X.detach().")
