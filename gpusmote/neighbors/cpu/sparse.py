"""A space whose values are a SciPy CSR array, in memory proportional to its non-zeros."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.devices import Array, rng
from gpusmote.neighbors.engines.base import Engine, Points
from gpusmote.neighbors.search.space import Space

#: With no more cells than this for each stored one, BLAS on dense rows is the faster search.
_CELLS_PER_STORED = 8
#: A column that this share of the rows store costs less in a dense product than in a sparse one.
#: In text, these few words make most of the terms.
_COMMON_SHARE = 1 / 32


def row_sums(matrix: Any) -> np.ndarray:
    """Sums from left to right, as for dense rows, given sorted indices."""
    return matrix @ np.ones(matrix.shape[1])


def _norms(matrix: Any) -> np.ndarray:
    """The squared length of each row, in float64."""
    return row_sums(matrix.astype(np.float64, copy=False).power(2))


class SparseSpace(Space):
    """Sparse rows on the CPU. ``spread`` is the largest magnitude, since they are not centred."""

    sparse = True

    def compacted(self) -> Space:
        """A space with the same distances that is quicker to search: dense, if it is quite full."""
        device, values = self.device, self.features.values
        if len(self) * values.shape[1] <= _CELLS_PER_STORED * values.nnz:
            return Space(device, self.features._replace(values=values.toarray()), *self.extent)
        if values.shape[1] > values.nnz > 0:  # each tile pays for every column, even an empty one
            values = values[:, np.unique(values.indices)]
        return SparseSpace(device, self.features._replace(values=values), *self.extent)

    @functools.cached_property
    def is_whole(self) -> bool:
        values, codes = self.features[:2]
        if codes is not None or (values.data != values.data.round()).any():
            return False
        return self._sums_are_exact(_norms(values).max())

    def scanner(self, start: int, stop: int) -> Callable[[np.ndarray], np.ndarray]:
        """It sweeps the span's columns once for each query, adding to all its distances in turn.

        Scaled rows that share no column differ only by rounding, so each pair needs its exact sum.
        Measuring them pair by pair takes several times as long.
        """
        values, codes = self.features[:2]
        if codes is not None:
            return super().scanner(start, stop)
        columns = values[start:stop].tocsc()
        rows, squares = columns.indices.astype(np.intp), columns.data**2

        def sweep(query: int, out: np.ndarray) -> None:
            own, done = slice(*values.indptr[query : query + 2]), 0
            for column, value in zip(values.indices[own], values.data[own], strict=True):
                first, last = columns.indptr[column : column + 2]
                np.add.at(out, rows[done:first], squares[done:first])
                sharing = out[rows[first:last]] + (columns.data[first:last] - value) ** 2
                out += value * value
                out[rows[first:last]] = sharing
                done = last
            np.add.at(out, rows[done:], squares[done:])

        def scan(queries: np.ndarray) -> np.ndarray:
            out = np.zeros((len(queries), stop - start))
            for query, own in zip(queries.tolist(), out, strict=True):
                sweep(query, own)
            return out

        return scan

    def distances(self, queries: Array, ids: Array) -> Array:
        values = self.features.values
        out = self.device.distances(
            self.features._replace(values=np.empty((len(self), 0))), queries, ids
        )
        pairs = np.flatnonzero((ids >= 0) & (ids != queries[:, None]))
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
        coords = (coords * self.scale).astype(engine.dtype, copy=False)
        is_common = np.bincount(coords.indices) > _COMMON_SHARE * len(self)
        common = coords[:, np.flatnonzero(is_common)]
        common.resize(len(self), engine.width(common.shape[1]))
        rare = coords[:, np.flatnonzero(~is_common)]
        n_terms = 2 * int(np.diff(coords.indptr).max()) + 1  # Zeros add no error to a sum.
        norms = _norms(coords).astype(engine.sum_dtype)
        return Points(common.toarray(), norms, n_terms, self.scale, self.blur, rare=rare)

    def _add_hashes(self, array: Array, key: int, out: Array) -> None:
        if not sparse.issparse(array):
            return super()._add_hashes(array, key, out)
        cells = rng.words(array.data.view(np.uint64), array.indices) * (array.data != 0)
        out += np.diff(np.append(np.uint64(0), cells.cumsum())[array.indptr])

    def _tile_width(self) -> int:
        return self.features.values.nnz // (4 * len(self)) + 1  # SciPy's calls favour large tiles
