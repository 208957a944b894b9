"""The few steps of a metric that differ between dense and sparse rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.devices import Array, Device, Features, fixed_sum
from gpusmote.neighbors.cpu.sparse import SparseSpace
from gpusmote.neighbors.distance import magnitudes
from gpusmote.neighbors.gpu.space import dense_space
from gpusmote.neighbors.search.space import Space


class DenseLayout:
    """Values in an array of the device."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def space(self, features: Features, spread: float, levels: Any, exponent: int) -> Space:
        return dense_space(self.device, features, spread, levels, exponent)

    def extent(self, values: Array, edges: np.ndarray) -> tuple[float, bool]:
        """The spread, and whether one of several pools has a tiny one of its own."""
        return self.device.extent(values, edges, magnitudes.TINY)

    def with_flat_cells(self, values: Array, copy: bool = True) -> tuple[Array, Array]:
        """The values, or a copy of them, and its cells as one flat array."""
        values = values.copy(order="C") if copy else self.device.xp.ascontiguousarray(values)
        return values, values.ravel()

    def places(self, values: Array, cells: Array) -> tuple[Array, Array]:
        """The rows and columns of some of those cells."""
        rows = cells // values.shape[1]
        return rows, cells - rows * values.shape[1]

    def read(self, values: Array, rows: Array, columns: Array) -> Array:
        return values.take(rows * values.shape[1] + columns)

    def weighted_sums(self, values: Array, weights: np.ndarray) -> Array:
        """Each row's products with the weights, added from left to right in float64."""
        xp = self.device.xp
        terms = (xp.multiply(values[:, j], w, dtype=np.float64) for j, w in enumerate(weights))
        return sum(terms, xp.zeros(len(values)))

    def joined(self, values: Array, more: Any) -> Array:
        """The values, and then the columns of a CSR array."""
        return self.device.xp.concatenate([values, self.device.upload(more.toarray())], axis=1)

    def divided(self, values: Array, divisors: list[Array]) -> Array:
        """The values in float64, with columns divided by each divisor. They may be overwritten."""
        device = self.device
        wide = values if values.dtype == np.float64 else device.xp.empty(values.shape, np.float64)

        def divide(part: slice) -> None:
            some = wide[part]
            if wide is not values:
                some[...] = values[part]
            for divisor in divisors:
                some /= divisor

        device.map(divide, device.slices(*values.shape))
        return wide

    def normalise(self, values: Array, columns: np.ndarray) -> Array:
        """Give each row unit length in some columns, in place. Returns its largest value there."""
        device, is_all = self.device, len(columns) == values.shape[1]
        chosen = slice(None) if is_all else device.upload(columns)
        largest = device.xp.empty(len(values))

        def normalise(part: slice) -> None:
            some = values[part][:, chosen]
            largest[part] = abs(some).max(axis=1)
            with np.errstate(invalid="ignore"):
                some /= largest[part, None]
                some /= device.xp.sqrt(fixed_sum((some * some).T))[:, None]
            if not is_all:
                values[part][:, chosen] = some

        device.map(normalise, device.slices(*values.shape))
        return largest


class SparseLayout:
    """The same for float64 values in a CSR array on the host."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def space(self, features: Features, spread: float, levels: Any, exponent: int) -> Space:
        return SparseSpace(self.device, features, spread, levels, exponent)

    def extent(self, values: Any, edges: np.ndarray) -> tuple[float, bool]:
        pools = np.split(np.abs(values.data), values.indptr[edges[1:-1]])
        spreads = np.array([pool.max(initial=0) for pool in pools], np.float64)
        is_tiny = (spreads > 0) & (spreads < magnitudes.TINY)
        return float(spreads.max()), len(pools) > 1 and bool(is_tiny.any())

    def with_flat_cells(self, values: Any, copy: bool = True) -> tuple[Any, np.ndarray]:
        values = values.copy() if copy else values
        return values, values.data

    def places(self, values: Any, cells: Any) -> tuple[Any, Any]:
        return values.indptr.searchsorted(cells, "right") - 1, values.indices[cells]

    def read(self, values: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return values[rows, columns]

    def weighted_sums(self, values: Any, weights: np.ndarray) -> np.ndarray:
        terms = values.data * weights[values.indices]
        return np.bincount(_cell_rows(values), terms, values.shape[0])

    def joined(self, values: Any, more: Any) -> Any:
        return sparse.hstack([values, more], format="csr")

    def divided(self, values: Any, divisors: list[Array]) -> Any:
        for divisor in divisors:
            values.data /= divisor[values.indices]
        return values

    def normalise(self, values: Any, columns: np.ndarray) -> np.ndarray:
        cells = slice(None) if len(columns) == values.shape[1] else np.isin(values.indices, columns)
        rows, some = _cell_rows(values)[cells], values.data[cells]
        largest = np.zeros(values.shape[0])
        with np.errstate(invalid="ignore"):
            np.maximum.at(largest, rows, abs(some))
            some /= largest[rows]
            values.data[cells] = some / np.sqrt(np.bincount(rows, some**2))[rows]
        return largest


def _cell_rows(values: Any) -> np.ndarray:
    return np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))


Layout = DenseLayout | SparseLayout


def layout_for(is_sparse: bool, device: Device) -> Layout:
    return SparseLayout(device) if is_sparse else DenseLayout(device)
