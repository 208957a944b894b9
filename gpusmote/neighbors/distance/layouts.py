"""The few steps of a metric that differ between dense and sparse rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.devices import Array, Device, Features, fixed_sum
from gpusmote.neighbors.distance import magnitudes
from gpusmote.neighbors.gpu.space import dense_space
from gpusmote.neighbors.search.space import Space


class DenseLayout:
    """Values in an array of the device."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def space(self, features: Features, spread: float, levels: Any, exponent: int) -> Space:
        return dense_space(self._device, features, spread, levels, exponent)

    def extent(self, values: Array, edges: np.ndarray) -> tuple[float, bool]:
        """The spread, and whether one of several pools has a tiny one of its own."""
        return self._device.extent(values, edges, magnitudes.TINY)

    def first_not_finite(self, values: Array) -> tuple[int, int]:
        """The row and column of the first value that is not finite."""
        return divmod(int(self._device.xp.isfinite(values).argmin()), values.shape[1])

    def filled(self, values: Array, medians: Array) -> Array:
        """A copy of the values, with its column's median for each NaN."""
        device, xp = self._device, self._device.xp
        out, medians = xp.empty(values.shape, values.dtype), medians.astype(values.dtype)

        def fill(part: slice) -> None:
            # These two pass over a NaN, and are several times faster than a branch for each cell.
            xp.fmax(values[part], xp.fmin(values[part], medians), out=out[part])

        device.map(fill, device.slices(*values.shape))
        return out

    def joined(self, values: Array, more: Any) -> Array:
        """The values, and then the columns of a CSR array."""
        return self._device.xp.concatenate([values, self._device.upload(more.toarray())], axis=1)

    def divided(self, values: Array, divisors: list[Array]) -> Array:
        """The values in float64, with columns divided by each divisor. They may be overwritten."""
        device = self._device
        wide = values if values.dtype == np.float64 else device.xp.empty(values.shape, np.float64)

        def divide(part: slice) -> None:
            some = wide[part]
            if wide is not values:
                some[...] = values[part]
            for divisor in divisors:
                some /= divisor

        device.map(divide, device.slices(*values.shape))
        return wide

    def largest(self, values: Array) -> Array:
        """Each row's largest magnitude."""
        return abs(values).max(axis=1)

    def normalise(self, values: Array, largest: Array) -> None:
        """Give each row unit length, in place."""
        device = self._device

        def normalise(part: slice) -> None:
            some = values[part]
            some /= largest[part, None]
            some /= device.xp.sqrt(fixed_sum((some * some).T))[:, None]

        device.map(normalise, device.slices(*values.shape))


class SparseLayout:
    """The same for float64 values in a CSR array on the host."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def space(self, features: Features, spread: float, levels: Any, exponent: int) -> Space:
        from gpusmote.neighbors.cpu.sparse import SparseSpace

        return SparseSpace(self._device, features, spread, levels, exponent)

    def extent(self, values: Any, edges: np.ndarray) -> tuple[float, bool]:
        pools = np.split(np.abs(values.data), values.indptr[edges[1:-1]])
        spreads = np.array([pool.max(initial=0) for pool in pools], np.float64)
        is_tiny = (spreads > 0) & (spreads < magnitudes.TINY)
        return float(spreads.max()), len(pools) > 1 and bool(is_tiny.any())

    def first_not_finite(self, values: Any) -> tuple[int, int]:
        cell = int(np.isfinite(values.data).argmin())
        return values.indptr.searchsorted(cell, "right") - 1, values.indices[cell]

    def filled(self, values: Any, medians: np.ndarray) -> Any:
        values = values.copy()
        np.copyto(values.data, medians[values.indices], where=np.isnan(values.data))
        return values

    def joined(self, values: Any, more: Any) -> Any:
        from scipy import sparse

        return sparse.hstack([values, more], format="csr")

    def divided(self, values: Any, divisors: list[Array]) -> Any:
        for divisor in divisors:
            values.data /= divisor[values.indices]
        return values

    def largest(self, values: Any) -> np.ndarray:
        return abs(values).max(axis=1).toarray().ravel()

    def normalise(self, values: Any, largest: np.ndarray) -> None:
        row = np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))
        values.data /= largest[row]
        values.data /= np.sqrt(np.bincount(row, values.data**2))[row]


def layout_for(is_sparse: bool, device: Device) -> DenseLayout | SparseLayout:
    return SparseLayout(device) if is_sparse else DenseLayout(device)
