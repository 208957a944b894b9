"""The rows of a search on a GPU, where each step of ``space.py`` is one kernel."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpusmote.devices import Array, Device, Features
from gpusmote.devices.cuda import WARP, Cuda, rows_struct
from gpusmote.neighbors.engines.base import Engine, Points, ranges
from gpusmote.neighbors.search.query import Query
from gpusmote.neighbors.search.space import Space

_LANES = 8  # It is the same in kernels/duplicates.cu.


def dense_space(device: Device, features: Features, *extent: Any) -> Space:
    """The kind of space that suits the device."""
    return (GpuSpace if device.is_gpu else Space)(device, features, *extent)


class GpuSpace(Space):
    """Its features are contiguous, and its values are float64."""

    device: Cuda

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The rows as kernels take them."""
        coordinates = self._values, self._shares, self._indicator_table
        return rows_struct(self.features, *coordinates, self.dims, self._height)

    @functools.cached_property
    def _indicator_table(self) -> Array | None:
        counts = self._indicators
        if not len(counts) or self.features.profiles is not None:
            return None
        table = np.arange(len(counts)).repeat(counts), ranges(0, counts), counts.repeat(counts)
        return self.device.upload(np.stack(table, axis=1).astype(np.int32))

    def centre(self, rows: Array) -> Array:
        device, some = self.device, self._centre_rows(rows)
        out = device.xp.empty(self.dims, np.float64)
        args = self.rows, some, np.int32(len(some)), out
        device.each("centre", self.dims * WARP, *args)
        return out

    def points(self, engine: Engine, centre: Array, order: Array | None) -> Points:
        device, n = self.device, len(self)
        coords = device.xp.empty((n, engine.width(self.dims)), engine.dtype)
        norms = device.xp.empty(n, engine.sum_dtype)
        form = coords.shape[1], np.int32(coords.itemsize)
        device.each(
            "place", n * WARP, self.rows, order, n, centre, self.scale, *form, coords, norms
        )
        return Points(coords, norms, self.dims, self.scale, self.blur)

    def first_copies(self, query: Query) -> Array | None:
        """For each row, the first equal row of its segment; None if all are distinct."""
        device, n, segments = self.device, len(self), len(query.pools)
        slots = 2 << n.bit_length()
        table, found = device.xp.zeros(slots + 1, np.uint32), device.xp.empty(n, np.int32)
        edges = device.upload(query.edges) if segments > 1 else None
        args = self.rows, n, edges, segments, table, np.uint64(slots - 1), found
        device.each("equal_rows", n * _LANES, *args)
        if not device.download(table[slots:])[0]:
            return None
        # Any of some equal rows may have come to represent them.
        xp = device.xp
        rows, least = xp.arange(n, dtype=np.int32), xp.arange(n, dtype=np.int32)
        xp.minimum.at(least, found, rows)
        return least[found].astype(np.int64)

    def expand(
        self, distances: Array, ids: Array, answer: Array, number: Array, n_distinct: int
    ) -> tuple[Array, Array]:
        """Each query's nearest rows, from list ``answer`` of the nearest distinct rows.

        ``number`` maps rows to distinct rows.
        """
        device, n, k = self.device, len(answer), ids.shape[1]
        members = number.argsort(kind="stable")
        starts = device.take(number, members).searchsorted(device.xp.arange(n_distinct + 1))
        out, cursors = device.empty_lists(n, k), device.xp.empty((n, k), np.int32)
        device.each("expand", n, distances, ids, answer, members, starts, n, k, cursors, *out)
        return out
