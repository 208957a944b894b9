"""A copy of a host table's number columns on a GPU, which every step of a call then reads.

The first search makes it, and the executor makes new rows from it. The statistics of the columns
still come from the host.
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from gpusmote.containers import Table
from gpusmote.containers.base import Columns
from gpusmote.devices import Array, Block, Device, current_call


class Mirror:
    """Some ascending ``rows`` of a host table, or all of them, in their own types on ``device``."""

    def __init__(self, table: Table, device: Device, rows: np.ndarray | None) -> None:
        self.device, self.rows, self._rows_there = device, rows, device.upload(rows)
        self.columns = [
            Columns(Block(self._copied(block.data), block.kind), positions, self._marks(missing))
            for block, positions, missing in table.columns
        ]
        self.schema = table.schema

    def _copied(self, data: Any) -> Array:
        if self.rows is not None:
            return self.device.upload(data, self.rows)
        for host, there in blocks_on(self.device):
            if _are_equal(host, data):
                return there
        # Chunks can only be read by row numbers.
        every = slice(None) if isinstance(data, np.ndarray) else np.arange(len(data))
        there = self.device.upload(data, every)
        blocks_on(self.device).append((data, there))
        return there

    def _marks(self, missing: np.ndarray | None) -> Array | None:
        return None if missing is None or not missing.any() else self._copied(missing)

    def holds(self, rows: np.ndarray | None) -> bool:
        """Whether these rows of the table, or all of its rows, are here."""
        if self.rows is None or rows is self.rows:
            return True
        return rows is not None and bool(np.isin(rows, self.rows, kind="table").all())

    def places(self, rows: Array) -> Array:
        """Where some rows of the table are in the copied blocks. The answer is on the device."""
        rows = self.device.upload(rows)
        return rows if self.rows is None else self._rows_there.searchsorted(rows)

    def gather(self, rows: Array) -> Array:
        """What the table's ``gather`` gives, on the device."""
        # That method reads only a table's device, columns and schema, which a mirror has too.
        return Table.gather(cast(Table, self), self.places(rows))

    borrow = gather


def blocks_on(device: Device) -> list[tuple[Any, Array]]:
    """The host blocks that a GPU has in this call, each with its copy there.

    A later step of the call gets a new table, and finds the rows of an earlier step here.
    """
    return current_call.kept(("blocks", device.name), list)


def _are_equal(first: Any, second: Any) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return False
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if (first.ctypes.data, first.strides) == (second.ctypes.data, second.strides):
        return True
    bits = f"u{first.itemsize}"
    return np.array_equal(first.view(bits), second.view(bits))
