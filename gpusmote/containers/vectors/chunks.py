"""Reads the rows of several host arrays as those of one, without joining them."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from gpusmote.devices import Cpu, Device
from gpusmote.devices.cpu import is_packed

# Smaller chunks than this, on average, cost more in calls than joining them does.
_FEWEST_BYTES = 1 << 18
# With fewer rows than this from each chunk, it is quicker to copy them one by one.
_FEW_ROWS_A_CHUNK = 32


def stacked(parts: list[np.ndarray]) -> Any:
    """The rows of some 2-D arrays, one after another: an array, or :class:`Chunks`."""
    if len(parts) == 1:
        return parts[0]
    if sum(part.nbytes for part in parts) < _FEWEST_BYTES * len(parts):
        return np.concatenate(parts)
    return Chunks(parts)


def take(parts: list[np.ndarray], rows: np.ndarray, out: np.ndarray, device: Device) -> None:
    """Copy some of those rows to ``out``, on the host's threads."""
    edges, width = np.cumsum([0, *map(len, parts)]), parts[0].shape[1]
    chunks = (edges.searchsorted(rows, "right") - 1).astype(np.min_scalar_type(len(parts)))
    order, counts = chunks.argsort(kind="stable"), np.bincount(chunks, minlength=len(parts))

    def copy(task: tuple[int, np.ndarray]) -> None:
        chunk, places = task
        part, own_rows = parts[chunk], rows[places] - edges[chunk]
        if places[-1] - places[0] == len(places) - 1 and is_packed(part):
            part.take(own_rows, 0, out[places[0] : places[-1] + 1], mode="clip")
        else:
            out[places] = part[own_rows]

    by_chunk = enumerate(np.split(order, counts.cumsum()[:-1]))
    tasks = [(i, some[tile]) for i, some in by_chunk for tile in device.slices(len(some), width)]
    device.map(copy, tasks)


class Chunks:
    """Stands in for a strided 2-D array in a block of the host, from which rows are taken."""

    flags = types.SimpleNamespace(c_contiguous=False)

    def __init__(self, parts: list[np.ndarray]) -> None:
        self.parts, self._edges = parts, np.cumsum([0, *map(len, parts)])
        self.shape = int(self._edges[-1]), parts[0].shape[1]
        self.dtype, self.size = parts[0].dtype, self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if not 0 < len(rows) < _FEW_ROWS_A_CHUNK * len(self.parts):
            out = np.empty((len(rows), self.shape[1]), self.dtype)
            take(self.parts, rows, out, Cpu())
            return out
        chunks = self._edges.searchsorted(rows, "right") - 1
        places = zip(chunks.tolist(), (rows - self._edges[chunks]).tolist(), strict=True)
        return np.array([self.parts[chunk][row] for chunk, row in places])

    def copy_to(self, out: np.ndarray, rows: slice) -> None:
        """``out[rows] = self[rows]``, with no copy in between."""
        take(self.parts, np.arange(*rows.indices(len(self))), out[rows], Cpu())
