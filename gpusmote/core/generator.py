"""Writes a plan's rows into bare arrays on one device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpusmote.containers.base import Columns, Table
from gpusmote.core.plan import Plan
from gpusmote.devices import Array, Block, Device, DrawTables, Parents
from gpusmote.schema import Schema


class RowGenerator:
    """Makes rows of some blocks on one device.

    ``columns`` are the table's, or a mirror's of it. A plan of copies needs none, and then the
    table's schema is not read, since a container may have to load its columns to give it.
    """

    def __init__(self, device: Device, plan: Plan, table: Table, columns: list[Columns]) -> None:
        self.device, self.plan = device, plan
        self.blocks = [some.block for some in columns]
        self.nulls = [some.missing if plan.keeps_gaps else None for some in columns]
        self._angles = _blocks_by_angle(columns, table.schema) if plan.cosine and columns else []
        self.tables = DrawTables(*map(device.upload, plan.tables))
        self.donors = device.upload(plan.donors)
        spans_all = len(columns) == 1 and len(columns[0].positions) == table.schema.width
        #: The columns of a lone block that are not interpolated.
        self.categorical = copied = table.schema.not_interpolated if spans_all else ()
        self._categorical = device.upload(np.array(copied, np.int64)) if copied else None
        #: Each block's columns of the noise, which only the number columns have.
        self._noisy = [] if plan.noise is None else table.block_places
        if not spans_all:
            self._noisy = [table.schema.numeric_places.searchsorted(p) for p in self._noisy]

    def parents(self, rows: range | Array) -> Parents:
        """The parents of some output rows, whose numbers may be on the host or on the device."""
        return self.device.parents(self.tables, self.device.upload(rows))

    def empty(self, n: int, order: str = "C") -> list[Array]:
        return [block.empty(n, self.device.xp, order) for block in self.blocks]

    def fill(self, rows: range | np.ndarray, parents: Parents, outs: list[Array]) -> None:
        """Write the output ``rows``, whose ``parents`` are given, a tile at a time."""
        device, plan = self.device, self.plan
        width = sum(out.nbytes for out in outs) // (4 * max(1, len(rows)))
        for part in device.kernel_slices(len(rows), 2 * width):
            some = parents.part(part)
            factors: dict[int, Array] = {}
            for numbers in self._angles:
                factors |= dict.fromkeys(numbers, self._cosine_factor(numbers, some))
            shifts = None if plan.noise is None else plan.shifts(np.asarray(rows[part]))
            for i, block in enumerate(self.blocks):
                out = outs[i][part]
                if shifts is not None:
                    shift = device.upload(shifts.take(self._noisy[i], axis=1))
                    device.adjust(block, some, factors.get(i), shift, out)
                elif i in factors:
                    device.adjust(block, some, factors[i], None, out)
                else:
                    device.interpolate(block, some, out)
                if plan.keeps_gaps:
                    device.keep_gaps(block, self.nulls[i], some, out)
                if self._categorical is not None:
                    device.copy_categories(block.data, self._categorical, self.donors, some, out)

    def _cosine_factor(self, numbers: list[int], parents: Parents) -> Array:
        """What each blend of the blocks so numbered is multiplied by, under the cosine metric."""
        device, xp = self.device, self.device.xp
        if len(numbers) == 1 and self._categorical is None and not self.plan.keeps_gaps:
            return device.cosine_factor(self.blocks[numbers[0]], parents)
        n, both = len(parents.seed), xp.concatenate([parents.seed, parents.neighbor])
        parts = []
        for block, nulls in ((self.blocks[i], self.nulls[i]) for i in numbers):
            part = device.gather(block, both).astype(np.float64)
            parts.append(part if nulls is None else xp.where(nulls[both], np.nan, part))
        # Cells that are copied from the seed count in no length.
        wide = xp.concatenate(parts, axis=1)
        if self._categorical is not None:
            wide[:, self._categorical] = 0.0
        if self.plan.keeps_gaps:
            gaps = xp.isnan(wide[:n]) | xp.isnan(wide[n:])
            wide = xp.where(xp.concatenate([gaps, gaps]), 0.0, wide)
        seed = xp.arange(n)
        local = parents._replace(seed=seed, neighbor=seed + n * (parents.seed != parents.neighbor))
        return device.cosine_factor(Block(wide, "float64"), local)


def _blocks_by_angle(columns: Sequence[Columns], schema: Schema) -> list[list[int]]:
    """For each of the schema's ``angles``, the numbers of the blocks that hold it."""
    angles = [set(schema.numeric[places].tolist()) for places in schema.angles]
    return [
        [i for i, some in enumerate(columns) if not angle.isdisjoint(some.positions)]
        for angle in angles
    ]
