"""Writes a plan's rows into bare arrays on one device. It knows nothing of containers."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.core.plan import Plan
from gpusmote.devices import Array, Block, Device, Parents


class RowGenerator:
    """Makes rows of some blocks on one device. ``categorical`` are columns within a lone block."""

    def __init__(self, device: Device, plan: Plan, blocks: list[Block], categorical: Any) -> None:
        self.device, self.plan, self.blocks = device, plan, blocks
        self.tables = device.upload_tables(plan.tables)
        self.donors = None if plan.donors is None else device.upload(plan.donors)
        voted = self.donors is not None and len(categorical)
        self._categorical = device.upload(np.array(categorical, np.int64)) if voted else None

    def parents(self, rows: range | Array) -> Parents:
        """The parents of some output rows, whose numbers may be on the host or on the device."""
        return self.device.parents(self.tables, *self.device.upload_all([rows]))

    def empty(self, n: int, order: str = "C") -> list[Array]:
        return [block.empty(n, self.device.xp, order) for block in self.blocks]

    def fill(
        self,
        rows: range | np.ndarray,
        parents: Parents,
        outs: list[Array],
        positions: Any,
        factors: Array | None = None,
    ) -> None:
        """Write the output ``rows``, whose ``parents`` are given, a tile at a time.

        ``factors`` is the result of :meth:`cosine_factor`, if that is known already.
        """
        device, plan = self.device, self.plan
        width = sum(out.shape[1] * out.itemsize for out in outs) // 4
        for part in device.kernel_slices(len(rows), 2 * width):
            some = parents.part(part)
            factor = self.cosine_factor(some) if factors is None else factors[part]
            shifts = None if plan.noise is None else plan.shifts(np.asarray(rows[part]))
            for block, out, columns in zip(self.blocks, outs, positions, strict=True):
                if factor is None and shifts is None:
                    device.interpolate(block, some, out[part])
                else:
                    shift = None if shifts is None else device.upload(shifts.take(columns, axis=1))
                    device.adjust(block, some, factor, shift, out[part])
                if self._categorical is not None:
                    device.copy_categories(
                        block.data, self._categorical, self.donors, some.slot, out[part]
                    )

    def cosine_factor(self, parents: Parents) -> Array | None:
        """Under the cosine metric, what each blend is multiplied by."""
        if not self.plan.cosine or self.plan.copies:
            return None
        device, xp = self.device, self.device.xp
        if len(self.blocks) == 1:
            return device.cosine_factor(self.blocks[0], parents)
        n, both = len(parents.seed), xp.concatenate([parents.seed, parents.neighbor])
        wide = [device.gather(block, both).astype(np.float64) for block in self.blocks]
        seed = xp.arange(n)
        local = parents._replace(seed=seed, neighbor=seed + n * (parents.seed != parents.neighbor))
        return device.cosine_factor(Block(xp.concatenate(wide, axis=1), "float64"), local)
