"""The rows of a search: their exact distance, and coordinates whose distance never exceeds it.

A category column has at most 48 indicator coordinates, which further levels share. That can only
understate a distance, which is all that the certificate needs, and it keeps time and memory
independent of the number of levels.

The steps here run in NumPy, and ``gpu/space.py`` has their twins.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gpusmote.devices import Array, Device, Features, rng
from gpusmote.neighbors.distance import magnitudes, statistics
from gpusmote.neighbors.engines.base import RANGE_BITS, Engine, Points

#: A category column is one-hot in at most this many coordinates; further levels share them.
_MOST_INDICATORS = 48
_CENTRE_ROWS = 31
_MOST_SHARES = 16  # A profile has at most this many coordinates, and further classes share them.
_SCANNED_COLUMNS = 32  # Up to this many numbers, a scan is quickest a column at a time.
_LEAST_WIDTH = 2.0**-400  # A narrower gap would have no square.
_LEAST_NARROWING = 16  # Closing gaps is worth a new round if it narrows the rows this many times.


class Space:
    """Dense rows on one device.

    ``spread`` is half the widest range of a column of values, and ``levels`` counts the levels of
    each column of codes. The values have been multiplied by 2 to the power ``exponent``.
    """

    sparse = False

    def __init__(
        self,
        device: Device,
        features: Features,
        spread: float,
        levels: tuple[int, ...] = (),
        exponent: int = 0,
    ) -> None:
        self.device, self.features, self.exponent = device, features, exponent
        #: The arguments that describe these rows, or any of them, on any device.
        self.extent = spread, levels, exponent
        self._indicators = np.minimum(np.array(levels, np.int64), _MOST_INDICATORS)
        self.dims = features.values.shape[1]
        #: Whether the coordinates' distance is the exact one, but for rounding.
        self.is_tight = True
        #: What coordinates take in place of the values, and of the profiles.
        self._values, self._shares = features.values, _folded(features.profiles, device.xp)
        self._is_closed = False
        #: What an indicator coordinate is for a row of its level.
        self._height = (features.penalty / 2) ** 0.5
        if self._shares is not None:
            self.dims += len(levels) * self._shares.shape[1]
            self.is_tight = self._shares.shape[1] <= 2
        elif levels:
            self.dims += int(self._indicators.sum())
            self.is_tight = max(levels) <= _MOST_INDICATORS
        self._set_scale(spread)

    def _set_scale(self, spread: float) -> None:
        if self._shares is not None:
            spread = max(spread, 0.5)
        elif len(self._indicators):
            spread = max(spread, 2**0.5 * self._height)
        #: The power of two that brings centred coordinates into every engine's range.
        self.scale = 2.0 ** (RANGE_BITS - 1 - math.frexp(spread)[1])

    @property
    def blur(self) -> float:
        """The rounding of a scaled coordinate that closing gaps or folding profiles has caused."""
        profiles = self.features.profiles
        additions = 0 if profiles is None or profiles is self._shares else profiles.shape[1]
        return (additions + 4 * self._is_closed) * 2.0 ** (RANGE_BITS - 52)

    @property
    def blur_distance(self) -> float:
        """How much that rounding may add to a distance between unscaled coordinates."""
        return 2 * self.dims**0.5 * self.blur / self.scale

    def with_gaps_closed(self, width: float) -> Self:
        """These rows with no gap over ``width`` in their coordinates, if that narrows them much.

        Otherwise the result has its gaps open, and is this very space if that has.
        """
        spread, values = self.extent[0], self.features.values
        space = type(self)(self.device, self.features, *self.extent)
        if _LEAST_WIDTH < width < spread and not self.sparse:
            closed, narrower = magnitudes.closed_gaps(values, width, self.device.xp)
            if _LEAST_NARROWING * narrower < spread:
                space._values, space._is_closed = closed, True
                space._height = min(space._height, width / 2)  # The way between levels is a gap.
                space._set_scale(max(narrower, width))
        return space if space._is_closed or self._is_closed else self

    def __len__(self) -> int:
        return self.features.values.shape[0]

    def take(self, rows: Array) -> Self:
        """The space of some of these rows."""
        index = self.device.upload(rows)
        values, codes = (None if a is None else self._rows(a, index) for a in self.features[:2])
        features = self.features._replace(values=values, codes=codes)
        return type(self)(self.device, features, *self.extent)

    @property
    def levels(self) -> tuple[int, ...]:
        """How many levels each column of codes may have."""
        return self.extent[1]

    def without_categories(self, columns: list[int]) -> Self:
        """These rows less some columns of codes."""
        kept = np.delete(np.arange(len(self.levels)), columns)
        codes = self.device.xp.take(self.features.codes, self.device.upload(kept), axis=1)
        return self._with_codes(codes, tuple(self.levels[column] for column in kept))

    def with_distinct_categories(self, count: int) -> Self:
        """These rows with ``count`` further columns of codes, in which no two rows agree."""
        xp, codes = self.device.xp, self.features.codes
        columns = [xp.arange(len(self), dtype=np.int32)[:, None]] * count
        wider = xp.concatenate(columns if codes is None else [codes, *columns], axis=1)
        return self._with_codes(wider, self.levels + (len(self),) * count)

    def _with_codes(self, codes: Array, levels: tuple[int, ...]) -> Self:
        features = self.features._replace(codes=codes if levels else None)
        return type(self)(self.device, features, self.extent[0], levels, self.exponent)

    def _rows(self, array: Any, rows: Array | slice) -> Any:
        if self.sparse or isinstance(rows, slice):
            return array[rows]
        return self.device.take(array, rows)

    def distances(self, queries: Array, ids: Array) -> Array:
        """Exact squared distances from ``queries[i]`` to ``ids[i, :]``; infinite for id -1."""
        return self.device.distances(self.features, queries, ids)

    def scanner(self, start: int, stop: int) -> Callable[[np.ndarray], np.ndarray]:
        """A function from queries to their exact distances to each of a span of the rows.

        On the CPU, narrow rows are added up a column at a time, in the exact distance's own order.
        """
        values, codes, profiles, penalty = self.features
        is_narrow = not self.sparse and profiles is None and values.shape[1] <= _SCANNED_COLUMNS
        if self.device.is_gpu or not is_narrow:
            xp = self.device.xp
            span = xp.arange(start, stop)
            return lambda queries: self.distances(queries, xp.tile(span, (len(queries), 1)))
        columns = np.ascontiguousarray(values[start:stop].T, np.float64)
        code_columns = None if codes is None else np.ascontiguousarray(codes[start:stop].T)

        def scan(queries: np.ndarray) -> np.ndarray:
            total = np.zeros((len(queries), stop - start))
            term = np.empty_like(total)
            for own, column in zip(values[queries].T.astype(np.float64), columns, strict=True):
                total += np.square(np.subtract(own[:, None], column, out=term), out=term)
            if codes is not None:
                differ = codes[queries, :, None] != code_columns
                counts = differ.view(np.uint8).sum(axis=1, dtype=np.min_scalar_type(codes.shape[1]))
                total += np.multiply(counts, penalty, out=term)
            return total

        return scan

    def coordinates(self, rows: Array | slice, centre: Array | float = 0.0) -> Array:
        """Float64 coordinates of some rows, less ``centre``."""
        xp, values = self.device.xp, self._rows(self._values, rows)
        if self.features.codes is not None:
            values = xp.concatenate([values, self._embed(self.features.codes[rows])], axis=1)
        return xp.subtract(values, centre, dtype=np.float64)

    def _embed(self, codes: Array) -> Array:
        xp = self.device.xp
        if self._shares is not None:  # two profiles have equal sums, so L1² / 2 is at least L2²
            return self._shares[codes].reshape(len(codes), -1)
        starts = self._indicators.cumsum() - self._indicators
        column = codes % self.device.upload(self._indicators) + self.device.upload(starts)
        out = xp.zeros((len(codes), int(self._indicators.sum())))
        out[xp.arange(len(codes))[:, None], column] = self._height
        return out

    def centre(self, rows: Array) -> Array:
        """The column medians of a few of these rows: rounding errors grow with the way from it."""
        some = self._centre_rows(rows)
        return np.sort(self.coordinates(some), axis=0)[len(some) // 2]

    def _centre_rows(self, rows: Array) -> Array:
        places = statistics.evenly(len(rows), _CENTRE_ROWS)
        return self.device.take(self.device.upload(rows), places)

    def points(self, engine: Engine, centre: Array, order: Array | None) -> Points:
        """All rows, or ``order``'s, as the engine takes them."""
        device, dims = self.device, self.dims
        coords = np.zeros((len(self), engine.width(dims)), engine.dtype)
        norms = np.empty(len(self), engine.sum_dtype)

        def place(part: slice) -> None:
            wide = self.coordinates(part if order is None else order[part], centre)
            wide *= self.scale
            coords[part, :dims] = wide
            wide[...] = coords[part, :dims]
            norms[part] = np.einsum("ij,ij->i", wide, wide)

        device.map(place, device.slices(len(self), dims))
        return Points(coords, norms, dims, self.scale, self.blur)

    @functools.cached_property
    def is_whole(self) -> bool:
        """Whether the rows are small whole numbers, whose float64 products are exact."""
        xp, (values, codes, *_) = self.device.xp, self.features
        widest = 4 * self.extent[0] ** 2
        if codes is not None or not self._sums_are_exact(widest):
            return False
        parts = self.device.slices(*values.shape)
        if any(len(xp.flatnonzero(values[part] != xp.floor(values[part]))) for part in parts):
            return False
        if self._sums_are_exact(self.dims * widest):
            return True
        widths = xp.subtract(values.max(axis=0), values.min(axis=0), dtype=np.float64)
        return self._sums_are_exact(float((self.device.download(widths) ** 2).sum()))

    def tie_breaking_points(self, engine: Engine) -> Points:
        """Points of whole numbers for which a float64 engine's order is the exact one.

        Their distances are exact, plus a fraction that grows with the row's position.
        """
        whole = type(self)(self.device, self.features, *self.extent)
        whole.scale = 1.0
        centre = whole.centre(self.device.xp.arange(len(self)))
        points = whole.points(engine, centre, None)
        # They start above 0, so that a distance keeps its whole part through a square root.
        fractions = self.device.xp.arange(1, len(self) + 1) * 2.0 ** -(len(self).bit_length() + 1)
        return points._replace(norms=points.norms + fractions, fractions=fractions)

    def _sums_are_exact(self, longest: float) -> bool:
        """Whether float64 holds any sum over rows of that squared length, with two fractions."""
        return longest < 2.0 ** (48 - len(self).bit_length())

    def fingerprints(self) -> Array:
        """A 64-bit hash of each row."""
        out = np.zeros(len(self), np.uint64)
        for key, array in enumerate(self.features[:2]):
            if array is not None and array.shape[1]:
                self._add_hashes(array, key, out)
        return out

    def _add_hashes(self, array: Array, key: int, out: Array) -> None:
        device, halves = self.device, array.shape[1] * array.itemsize // 4
        weights = rng.words(key, np.arange(halves)) | 1

        def add(part: slice) -> None:
            cells = np.ascontiguousarray(array[part] + 0)  # which turns -0.0 into 0.0
            out[part] += np.einsum("ij,j->i", cells.view(np.uint32), weights)

        device.map(add, device.slices(len(self), halves))

    def equal(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether the rows of each pair are the same."""
        device, arrays = self.device, [a for a in self.features[:2] if a is not None]

        def compare(part: slice) -> np.ndarray:
            differ = (self._rows(a, first[part]) != self._rows(a, second[part]) for a in arrays)
            return np.all([cells.sum(axis=1) == 0 for cells in differ], axis=0)

        return np.concatenate(device.map(compare, device.slices(len(first), self._tile_width())))

    def _tile_width(self) -> int:
        """The numbers that a row counts for, when rows are cut into tiles."""
        return self.dims


def _folded(profiles: Array | None, xp: Any) -> Array | None:
    """Profiles with some classes added together, which can only bring two of them closer."""
    if profiles is None or profiles.shape[1] <= _MOST_SHARES:
        return profiles
    sums = [profiles[:, i::_MOST_SHARES].sum(axis=1) for i in range(_MOST_SHARES)]
    return xp.stack(sums, axis=1)
