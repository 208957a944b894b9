"""A copy of a host table's number columns on a GPU, which every step of a call then reads."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from gpusmote.containers import Table
from gpusmote.containers.base import Columns
from gpusmote.devices import Array, Block, Device, call


class Mirror:
    """Some ascending ``rows`` of a host table, or all of them, in their own types on ``device``."""

    def __init__(self, table: Table, device: Device, rows: np.ndarray | None) -> None:
        self.device, self.rows = device, rows
        self.columns = [
            Columns(Block(self._copied(block.data), block.kind), positions, self._marks(missing))
            for block, positions, missing in table.columns
        ]
        # This reads the copied blocks just as the table reads its own.
        self._reader = copy.copy(table)
        vars(self._reader).update(device=device, columns=self.columns)

    def _copied(self, data: Any) -> Array:
        if self.rows is not None:
            return self.device.upload_rows(data, self.rows)
        for host, there in blocks_on(self.device):
            if _are_equal(host, data):
                return there
        there = self.device.upload_rows(data, None)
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
        rows = self.device.keep(rows)
        return rows if self.rows is None else self.device.keep(self.rows).searchsorted(rows)

    def gather(self, rows: Array) -> Array:
        """What the table's ``gather`` gives, on the device."""
        return Table.gather(self._reader, self.places(rows))

    borrow = gather


def blocks_on(device: Device) -> list[tuple[Any, Array]]:
    """The host blocks that a GPU has in this call, each with its copy there.

    A later step of the call gets a new table, and finds the rows of an earlier step here.
    """
    return call.kept(("blocks", device.name), list)


def _are_equal(first: Any, second: Any) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return False
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if (first.ctypes.data, first.strides) == (second.ctypes.data, second.strides):
        return True
    bits = f"u{first.itemsize}"
    return np.array_equal(first.view(bits), second.view(bits))
