"""A space whose values are a SciPy CSR array, in memory proportional to its non-zeros."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from gpusmote import draws
from gpusmote.devices import Array, Device
from gpusmote.devices.engines import Engine, Points
from gpusmote.neighbors.space import Space

#: With no more cells than this for each stored one, BLAS on dense rows is the faster search.
_CELLS_PER_STORED = 8


def row_sums(matrix: Any) -> np.ndarray:
    """Sums from left to right, as for dense rows, given sorted indices."""
    return matrix @ np.ones(matrix.shape[1])


class SparseSpace(Space):
    """Sparse rows on the CPU. ``spread`` is the largest magnitude, since they are not centred."""

    sparse = True

    def on(self, device: Device) -> Space:
        """The host's space: a dense one, with the same distances, if many cells are stored."""
        values = self.features.values
        if len(self) * values.shape[1] <= _CELLS_PER_STORED * values.nnz:
            return Space(device, self.features._replace(values=values.toarray()), *self.extent)
        if values.shape[1] > values.nnz > 0:  # each tile pays for every column, even an empty one
            values = values[:, np.unique(values.indices)]
        return SparseSpace(device, self.features._replace(values=values), *self.extent)

    def untied_points(self) -> Points | None:
        values, codes = self.features[:2]
        if codes is not None or self.extent[0] > 2**9 or (values.data != values.data.round()).any():
            return None
        norms = row_sums(values.multiply(values))
        if norms.max() >= 2**18:  # distances get 20 bits of a float64, and two positions get 32
            return None
        return Points(values, norms + np.arange(len(self)) * 2.0**-32, values.shape[1])

    def distances(self, queries: Array, ids: Array) -> Array:
        values = self.features.values
        out = self.device.distances(
            self.features._replace(values=np.empty((len(self), 0))), queries, ids
        )
        pairs = np.flatnonzero(ids >= 0)
        for part in self.device.slices(len(pairs), self._tile_width()):
            some = pairs[part]
            gaps = values[queries[some // ids.shape[1]]] - values[ids.take(some)]
            gaps.data *= gaps.data
            out.put(some, row_sums(gaps) + out.take(some))
        return out

    def centre(self, rows: np.ndarray) -> Array:
        return None

    def points(self, engine: Engine, centre: Array, order: Array | None) -> Points:
        coords, codes = self.features[:2]
        if codes is not None:
            coords = sparse.hstack([coords, sparse.csr_array(self._embed(codes))], format="csr")
        coords = coords * self.scale
        longest = int(np.diff(coords.indptr).max())  # a sum has no more terms than two such rows
        return Points(coords, row_sums(coords.multiply(coords)), 2 * longest + 1, self.scale)

    def _add_hashes(self, array: Array, key: int, out: Array) -> None:
        if not sparse.issparse(array):
            return super()._add_hashes(array, key, out)
        cells = draws.words(array.data.view(np.uint64), array.indices) * (array.data != 0)
        out += np.diff(np.append(np.uint64(0), cells.cumsum())[array.indptr])

    def _equal_values(self, first: Any, second: Any) -> Array:
        return np.diff((first != second).indptr) == 0

    def _tile_width(self) -> int:
        return self.features.values.nnz // (4 * len(self)) + 1  # SciPy's calls favour large tiles
