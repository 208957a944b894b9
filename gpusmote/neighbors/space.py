"""The rows of a search: their exact distance, and coordinates whose distance never exceeds it."""

from __future__ import annotations

import copy
import math
from typing import Any, Self

import numpy as np

from gpusmote import draws
from gpusmote.devices import Array, Device, Features
from gpusmote.devices.cpu import take_rows
from gpusmote.devices.engines import RANGE_BITS, Engine, Points

#: A category column is one-hot in at most this many coordinates; further levels share them.
_MOST_INDICATORS = 48
_CENTRE_ROWS = 31
_BARE_SPREADS = 256  # from the origin, at which products lose 16 of their 53 bits


class Space:
    """Dense rows on one device.

    ``spread`` is half the widest range of a column of values, and ``levels`` counts the levels of
    each column of codes.
    """

    sparse = False

    def __init__(
        self, device: Device, features: Features, spread: float, levels: tuple[int, ...] = ()
    ) -> None:
        self.device, self.features, self._extent = device, features, (spread, levels)
        self._indicators = np.array([min(n, _MOST_INDICATORS) for n in levels], np.int64)
        self.dims = features.values.shape[1]
        #: Whether the coordinates' distance is the exact one, but for rounding.
        self.tight = True
        if features.profiles is not None:
            self.dims += len(levels) * features.profiles.shape[1]
            self.tight = features.profiles.shape[1] <= 2
            spread = max(spread, 0.5)
        elif levels:
            self.dims += int(self._indicators.sum())
            self.tight = max(levels) <= _MOST_INDICATORS
            spread = max(spread, features.penalty**0.5)
        #: The power of two that brings centred coordinates into every engine's range.
        self.scale = 2.0 ** (RANGE_BITS - 1 - math.frexp(spread)[1])

    def __len__(self) -> int:
        return self.features.values.shape[0]

    def take(self, rows: np.ndarray) -> Self:
        """The space of some of these rows."""
        index = self.device.upload(rows)
        values, codes = (None if a is None else _rows(a, index) for a in self.features[:2])
        part = copy.copy(self)
        part.features = self.features._replace(values=values, codes=codes)
        return part

    def on(self, device: Device) -> Space:
        """This space on another device."""
        if device.name == self.device.name:
            return self
        moved = copy.copy(self)
        moved.device = device
        host: list[Any] = [
            self.device.download(f) if hasattr(f, "shape") else f for f in self.features
        ]
        host[0] = host[0].astype(np.float64, copy=False)
        moved.features = Features(*device.upload_all(host))
        return moved

    def distances(self, queries: Array, ids: Array) -> Array:
        """Exact squared distances from ``queries[i]`` to ``ids[i, :]``; infinite for id -1."""
        return self.device.distances(self.features, queries, ids)

    def coordinates(self, rows: Array | slice, centre: Array | float = 0.0) -> Array:
        """Float64 coordinates of some rows, less ``centre``."""
        xp, values = self.device.xp, _rows(self.features.values, rows)
        if self.features.codes is not None:
            values = xp.concatenate([values, self._embed(self.features.codes[rows])], axis=1)
        return xp.subtract(values, centre, dtype=np.float64)

    def _embed(self, codes: Array) -> Array:
        xp, (_, _, profiles, penalty) = self.device.xp, self.features
        if profiles is not None:  # two profiles have equal sums, so L1² / 2 is at least L2²
            return profiles[codes].reshape(len(codes), -1)
        starts = self._indicators.cumsum() - self._indicators
        column = codes % self.device.upload(self._indicators) + self.device.upload(starts)
        out = xp.zeros((len(codes), int(self._indicators.sum())))
        out[xp.arange(len(codes))[:, None], column] = (penalty / 2) ** 0.5
        return out

    def centre(self, rows: np.ndarray) -> Array:
        """The column medians of a few of these rows: rounding errors grow with the way from it."""
        some = rows[:: max(1, len(rows) // _CENTRE_ROWS)]
        return self.device.xp.sort(self.coordinates(self.device.upload(some)), axis=0)[
            len(some) // 2
        ]

    def points(self, engine: Engine, centre: Array, order: np.ndarray | None) -> Points:
        """All rows, or ``order``'s, as the engine takes them."""
        device, xp, dims = self.device, self.device.xp, self.dims
        coords = xp.zeros((len(self), engine.width(dims)), engine.dtype)
        norms = xp.empty(len(self), engine.sum_dtype)

        def place(part: slice) -> None:
            wide = self.coordinates(part if order is None else device.upload(order[part]), centre)
            wide *= self.scale
            coords[part, :dims] = wide
            wide[...] = coords[part, :dims]
            norms[part] = device.row_dots(wide, wide)

        device.map(place, device.slices(len(self), dims))
        return Points(coords, norms, dims, self.scale)

    def bare_points(self) -> Points | None:
        """The host's rows as they are, unless they have categories or lie far from the origin."""
        device, (values, codes, *_) = self.device, self.features
        if codes is not None:
            return None

        def lengths(part: slice) -> np.ndarray:
            wide = values[part].astype(np.float64, copy=False)
            return device.row_dots(wide, wide)

        norms = np.concatenate(device.map(lengths, device.slices(len(self), self.dims // 4)))
        near = norms.max() <= self.dims * (_BARE_SPREADS * self._extent[0]) ** 2
        return Points(values, norms, self.dims) if near else None

    def untied_points(self) -> Points | None:
        """Points for which the engine's order is the exact one, if there are such.

        Their distances are exact whole numbers, plus a fraction that grows with the row's position.
        """
        return None

    def fingerprints(self, every: int = 1) -> Array:
        """A 64-bit hash of each row, from one in ``every`` of its values."""
        values, codes = self.features[:2]
        out = self.device.xp.zeros(len(self), np.uint64)
        for key, array in enumerate((values if every == 1 else values[:, ::every], codes)):
            if array is not None and array.shape[1]:
                self._add_hashes(array, key, out)
        return out

    def _add_hashes(self, array: Array, key: int, out: Array) -> None:
        device, halves = self.device, array.shape[1] * array.itemsize // 4
        weights = device.upload(draws.words(key, np.arange(halves)) | 1)

        def add(part: slice) -> None:
            cells = device.xp.ascontiguousarray(array[part] + 0)  # which turns -0.0 into 0.0
            out[part] += device.row_dots(cells.view(np.uint32), weights)

        device.map(add, device.slices(len(self), halves))

    def equal(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the rows of each pair are the same."""
        device = self.device

        def compare(part: slice) -> np.ndarray:
            a, b = device.upload(first[part]), device.upload(second[part])
            values, codes = self.features[:2]
            same = self._equal_values(_rows(values, a), _rows(values, b))
            return device.download(same if codes is None else same & (codes[a] == codes[b]).all(1))

        return np.concatenate(device.map(compare, device.slices(len(first), self._tile_width())))

    def _equal_values(self, first: Any, second: Any) -> Array:
        same = first == second
        if not self.device.is_gpu and same.all():  # as nearly always; a row at a time is slower
            return np.ones(len(same), bool)
        return same.all(axis=1)

    def _tile_width(self) -> int:
        """The numbers that a row counts for, when rows are cut into tiles."""
        return self.dims


def _rows(array: Any, rows: Array | slice) -> Any:
    on_host = isinstance(array, np.ndarray)
    return take_rows(array, rows) if on_host and isinstance(rows, np.ndarray) else array[rows]
