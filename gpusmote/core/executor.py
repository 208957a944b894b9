"""Fills output rows from a plan. Any set of rows, in any order, gets the same values.

If host data was searched on a GPU, its new rows are made there and come back in chunks, while the
host copies the original rows. If even their parents do not fit on the GPU, the CPU makes them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpusmote.containers import Lineage, Table
from gpusmote.containers.vectors.chunks import Chunks
from gpusmote.core.generator import RowGenerator
from gpusmote.core.plan import Plan
from gpusmote.devices import Array, Block, Device, Parents, sparse
from gpusmote.neighbors.distance.mirror import Mirror, blocks_on
from gpusmote.neighbors.index import NeighborIndex

_TILES_PER_TASK = 16
# An output of up to this many cells is quicker to make by rows and then transpose.
_FEW_CELLS = 1 << 18


class Executor:
    """The rows of one plan, in the table's kind of container. Use it inside the table's scope."""

    def __init__(self, table: Table, plan: Plan) -> None:
        self.table, self.plan = table, plan
        _check_gradient(table, plan)
        columns = [] if plan.copies else table.columns
        with table.device.work_space():
            self._generator = RowGenerator(table.device, plan, table, columns)

    def parents(self, rows: range | np.ndarray) -> Parents:
        """The parents of some output rows, on the table's device."""
        return self._generator.parents(rows)

    def take(self, rows: range | np.ndarray, parents: Parents | None = None) -> Any:
        """Some output rows, whose ``parents`` may be known already."""
        table, generator = self.table, self._generator
        known = self.parents(rows) if parents is None else parents
        if self.plan.copies:
            return table.take(known.seed)
        if table.sparse:
            outs = [self._sparse_rows(known)]
        else:
            outs = table.empty_blocks(len(rows))
            generator.fill(rows, known, outs)
        return table.assemble(outs, self._lineage(lambda: known))

    def whole(self, index: NeighborIndex | None = None) -> Any:
        """All output rows. If ``index`` has searched host data on a GPU, they are made there."""
        table, generator, plan = self.table, self._generator, self.plan
        rows = range(len(plan))
        table.device.make_room(len(rows) * table.row_bytes())
        if plan.copies:
            return self.take(rows, self._all_parents())
        if table.sparse:
            new = self.parents(rows[plan.n_rows :])
            out = self._sparse_rows(new, after_originals=True)
            return table.assemble([out], self._lineage(self._all_parents))
        by_column = table.by_column and len(rows) * table.schema.width > _FEW_CELLS
        outs = generator.empty(len(rows), "F") if by_column else table.empty_blocks(len(rows))
        on_gpu = index if index and index.device.is_gpu and not table.device.is_gpu else None
        if outs and len(rows) == plan.n_rows:
            self._copy_originals(outs)
        elif outs and not (on_gpu and self._make_on_gpu(on_gpu, outs)):
            make = self._make_by_column if by_column else self._make_in_place
            with table.device.work_space():
                make(outs)
        return table.assemble(outs, self._lineage(self._all_parents))

    def _sparse_rows(self, parents: Parents, after_originals: bool = False) -> Any:
        device, angles = self.table.device, self._sparse_angles
        block, copied = self._generator.blocks[0], self._generator.categorical
        return sparse.interpolate(device, block, parents, angles, after_originals, copied)

    @functools.cached_property
    def _sparse_angles(self) -> list[np.ndarray]:
        """For each angle of the cosine metric, which columns of the sparse block are in it."""
        schema, positions = self.table.schema, self.table.columns[0].positions
        angles = schema.angles if self.plan.cosine else []
        return [np.isin(positions, schema.numeric[places]) for places in angles]

    @property
    def _task_width(self) -> int:
        """The width that makes a device's tile hold the rows of one task."""
        return self.table.schema.width // _TILES_PER_TASK + 1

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
        """Write all rows straight into ``outs``."""
        generator, device, n_rows = self._generator, self.table.device, self.plan.n_rows
        # On a GPU, original rows are drawn like any others if that takes no further launch.
        start = 0 if device.is_gpu and len(outs[0]) <= device.draw_rows else n_rows
        if start:
            self._copy_originals(outs)
            # A strided input is read from its fresh copy, whose rows are contiguous.
            generator.blocks = [
                block if block.data.flags.c_contiguous else Block(out[:n_rows], block.kind)
                for block, out in zip(generator.blocks, outs, strict=True)
            ]

        def make(first: int) -> None:
            rows = range(first, min(first + size, len(outs[0])))
            some = [out[first : rows.stop] for out in outs]
            generator.fill(rows, generator.parents(rows), some)

        size = device.draw_rows
        if not device.is_gpu or self.plan.cosine or self.plan.noise is not None:
            size = _rows_at_once(device, self._task_width)  # Those steps have temporaries.
        device.map(make, range(start, len(outs[0]), size), "new rows")

    def _all_parents(self) -> Parents:
        return self.parents(range(len(self.plan)))

    def _make_by_column(self, outs: list[Array]) -> None:
        """Fill host arrays whose columns are contiguous, by way of chunks whose rows are."""
        self._copy_originals(outs)
        mirror = Mirror(self.table, self.table.device, self.plan.parent_rows())
        self._make_in_chunks(mirror, outs, self.table.schema.width // 4 + 1, None)

    def _make_on_gpu(self, index: NeighborIndex, outs: list[Array]) -> bool:
        """Make the new rows of host data on the index's GPU, while the host copies the originals.

        Returns False, and does nothing, if the GPU has no room for the parents.
        """
        table, plan, device, mirror = self.table, self.plan, index.device, index.mirror
        with device.scope(), device.work_space():
            if not (mirror and all(map(mirror.holds, (plan.tables.seeds, plan.tables.neighbors)))):
                used = plan.parent_rows()
                needed = 2 * len(used) * table.row_bytes() + 6 * plan.tables.neighbors.nbytes
                if needed > device.free_bytes(needed):
                    return False
                mirror = Mirror(table, device, used)
            kept = self._room_for_next_step(mirror, outs) if index.has_next_step else None
            with _beside(lambda: self._copy_originals(outs), table.device.threads):
                self._make_in_chunks(mirror, outs, table.schema.width + 4, kept)
        return True

    def _room_for_next_step(self, mirror: Mirror, outs: list[Array]) -> list[Array] | None:
        """Arrays for all output rows on the mirror's GPU, where the next step will find them."""
        device, needed = mirror.device, 4 * len(self.plan) * self.table.row_bytes()
        if mirror.rows is not None or needed > device.free_bytes(needed):
            return None
        kept = [columns.block.empty(len(self.plan), device.xp) for columns in mirror.columns]
        for columns, there in zip(mirror.columns, kept, strict=True):
            there[: self.plan.n_rows] = columns.block.data
        blocks_on(device)[:] = zip(outs, kept, strict=True)
        return kept

    def _make_in_chunks(
        self, mirror: Mirror, outs: list[Array], width: int, kept: list[Array] | None
    ) -> None:
        """Make new rows from a mirror of their parents, in ``kept`` if given, and copy them out."""
        device, plan = mirror.device, self.plan
        seeds, neighbors = map(mirror.places, (plan.tables.seeds, plan.tables.neighbors))
        # Categories in columns of their own are put in by the container, from the host's donors.
        has_donors = plan.donors is not None and self._generator.categorical
        donors = mirror.places(plan.donors) if has_donors else None
        tables = plan.tables._replace(seeds=seeds, neighbors=neighbors)
        mirrored = dataclasses.replace(plan, tables=tables, donors=donors)
        generator = RowGenerator(device, mirrored, self.table, mirror.columns)

        def make(first: int) -> None:
            rows = range(first, min(first + size, len(plan)))
            part = slice(first, rows.stop)
            made = [there[part] for there in kept] if kept else generator.empty(len(rows))
            generator.fill(rows, generator.parents(rows), made)
            for chunk, out in zip(made, outs, strict=True):
                device.download(chunk, out[part])

        size = _rows_at_once(device, width)
        device.map(make, range(plan.n_rows, len(plan), size), "new rows")

    def _lineage(self, draw: Any) -> Lineage:
        return Lineage(draw, self._generator.donors, self.plan.cosine, self.table.device.xp)


def _rows_at_once(device: Device, width: int) -> int:
    return max(1, min(device.draw_rows, device.tile // width))


@contextlib.contextmanager
def _beside(work: Callable[[], None], threads: int) -> Iterator[None]:
    """Do some work on another thread during the block, or before it if one thread must do all."""
    if threads == 1:
        work()
        yield
        return
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        yield
        done.result()


def _check_gradient(table: Table, plan: Plan) -> None:
    if not table.differentiable:
        return
    if plan.noise is not None or len(table.schema.not_interpolated) == table.n_features:
        cause = "a vote on categories" if plan.noise is None else "the noise of shrinkage"
        raise ValueError(f"X requires grad, but {cause} cannot carry a gradient. Pass X.detach().")
