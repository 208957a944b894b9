"""Reads the rows of several host arrays as those of one, without joining them."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from gpusmote.devices.cpu import take_rows

# Smaller chunks than this, on average, cost more in calls than joining them does.
_FEWEST_BYTES = 1 << 18


def stacked(parts: list[np.ndarray]) -> Any:
    """The rows of some 2-D arrays, one after another: an array, or :class:`Chunks`."""
    if len(parts) == 1:
        return parts[0]
    if sum(part.nbytes for part in parts) < _FEWEST_BYTES * len(parts):
        return np.concatenate(parts)
    return Chunks(parts)


class Chunks:
    """Stands in for a strided 2-D array in a block of the host, which only takes whole rows."""

    flags = types.SimpleNamespace(c_contiguous=False)

    def __init__(self, parts: list[np.ndarray]) -> None:
        self._parts, self._edges = parts, np.cumsum([0, *map(len, parts)])
        self.shape = int(self._edges[-1]), parts[0].shape[1]
        self.dtype, self.size = parts[0].dtype, self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        order = rows.argsort()
        cuts = rows[order].searchsorted(self._edges)
        for i in np.flatnonzero(np.diff(cuts)).tolist():
            places = order[cuts[i] : cuts[i + 1]]
            out[places] = take_rows(self._parts[i], rows[places] - self._edges[i])
        return out

    def copy_to(self, out: np.ndarray, rows: slice) -> None:
        """``out[rows] = self[rows]``, with no copy in between."""
        start, stop, _ = rows.indices(len(self))
        edges = self._edges
        for i in range(edges.searchsorted(start, "right") - 1, edges.searchsorted(stop)):
            low, high = max(start, edges[i]), min(stop, edges[i + 1])
            out[low:high] = self._parts[i][low - edges[i] : high - edges[i]]
