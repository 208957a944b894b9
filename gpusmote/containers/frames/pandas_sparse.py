"""pandas frames that are mostly sparse columns. They take the sparse route, as CSR arrays.

Such a frame may mix dtypes, and hold dense, text or vector columns. In any other frame, sparse
columns are read as dense and returned sparse.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gpusmote.containers.arrays.sparse import check_categories, check_dense_cells
from gpusmote.containers.base import Columns, Lineage
from gpusmote.containers.frames.pandas import PandasFrame
from gpusmote.containers.frames.table import FrameTable
from gpusmote.devices import Array, Block, numbers
from gpusmote.devices.sparse import interpolate
from gpusmote.schema.columns import grouped


def is_mostly_sparse(frame: PandasFrame) -> bool:
    """Otherwise, reading the sparse columns as dense ones at most doubles the frame."""
    count = sum(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes)
    return len(frame.shape) == 2 and 2 * count > len(frame.dtypes)


def omits_zeros(dtype: Any) -> bool:
    if not isinstance(dtype, pd.SparseDtype) or dtype.kind not in "biuf":
        return False
    return dtype.fill_value is not pd.NA and dtype.fill_value == 0


def _sparse_array(like: Any, values: np.ndarray, rows: np.ndarray, n: int) -> Any:
    """A column of ``n`` cells, with the dtype of ``like``, that stores ``values`` in ``rows``."""
    if hasattr(like, "from_indices"):  # since pandas 3.1
        return like.from_indices(values, rows, n, like.fill_value)
    # Before that, the only public way is by a SciPy matrix for each column, which is far slower.
    index = type(like.sp_index.to_int_index())(n, rows, False)
    return type(like)(values, sparse_index=index, dtype=like.dtype)


class SparseFrameTable(FrameTable):
    """The search sees one CSR array. Rows are made in one for each number type."""

    frame: PandasFrame
    sparse = True

    @functools.cached_property
    def _arrays(self) -> list[Any]:
        return [series.array for _, series in self.frame.data.items()]

    @functools.cached_property
    def _zero_filled(self) -> list[bool]:
        return [omits_zeros(dtype) for dtype in self.frame.dtypes]

    @functools.cached_property
    def _stored(self) -> int:
        return sum(getattr(array, "npoints", self.n_rows) for array in self._arrays)

    def _family(self, position: int) -> Hashable:
        return self.frame.storages[position].kind

    def _matrix(self, positions: list[int], wide: bool = False) -> Any:
        """Columns of one kind as a CSR array, or if ``wide`` of any, with NaN for a null."""
        check_dense_cells(
            self.n_rows * sum(not self._zero_filled[position] for position in set(positions)),
            self._stored,
            "Reading sparse columns whose fill value is not 0",
            "If they stand for zeros, pass X.fillna(0), or a SciPy matrix.",
        )
        values, rows = [], []
        for position in dict.fromkeys(positions):
            if self._zero_filled[position]:
                array = self._arrays[position]
                values.append(array.sp_values)
                # No public member gives the rows of the stored cells, zeros among them.
                rows.append(array.sp_index.to_int_index().indices)
                continue
            dense, nulls = self._read_dense(position)
            dense = np.where(nulls, np.nan, dense) if wide and nulls is not None else dense
            for column in dense.reshape(self.n_rows, -1).T:
                rows.append(np.flatnonzero(column.view(f"u{column.itemsize}")).astype(np.int32))
                values.append(column[rows[-1]])
        starts = np.cumsum([0, *map(len, rows)])
        starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
        data = np.concatenate(values, dtype=np.float64 if wide else None)
        shape = self.n_rows, len(rows)
        return sparse.csc_array((data, np.concatenate(rows), starts), shape).tocsr()

    def _read_dense(self, position: int) -> tuple[Array, Array | None]:
        """A column and its nulls, or for vectors the same with a row for each."""
        if position not in self.frame.vectors:
            return self.frame.read(position)
        values, nulls = self.frame.vectors[position].values
        return values[np.arange(self.n_rows)], nulls

    @functools.cached_property
    def _blocks_by_kind(self) -> list[Columns]:
        found = []
        for positions in self._block_positions():
            matrix = self._matrix(positions)
            if positions[0] in self.frame.vectors:
                positions = positions * matrix.shape[1]
            found.append(Columns(Block(matrix, matrix.dtype.name), positions))
        return found

    @functools.cached_property
    def columns(self) -> list[Columns]:
        positions = self.schema.numeric.tolist()
        if not positions:
            return [Columns(Block(sparse.csr_array((self.n_rows, 0)), "float64"), positions)]
        if len(self._blocks_by_kind) == 1 and all(self._zero_filled[p] for p in positions):
            return self._blocks_by_kind
        return [Columns(Block(self._matrix(positions, wide=True), "float64"), positions)]

    def gather(self, rows: np.ndarray) -> Array:
        return self.columns[0].block.data[rows].astype(np.float64, copy=False)

    def codes(self, position: int) -> tuple[Array, int]:
        check_categories(self, self._stored)
        return super().codes(position)

    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        made, (seed, neighbor) = self._from_donors(lineage), lineage.parents[:2]
        for block, positions, _ in self._blocks_by_kind:
            if self.columns is self._blocks_by_kind:
                out = blocks[0]
            elif lineage.cosine:
                out = self._narrowed(blocks[0], block, positions, lineage)
            else:
                out = interpolate(self.device, block, lineage.parents, angles=())
            if positions[0] in self.frame.vectors:
                made[positions[0]] = self._vector_rows(positions[0], out.toarray(), lineage)
            else:
                made |= self._split(out, positions, seed, neighbor)
        return self.frame.join([made[position] for position in range(self.n_features)])

    def _vector_rows(self, position: int, rows: np.ndarray, lineage: Lineage) -> Any:
        vectors, (seed, neighbor) = self.frame.vectors[position], lineage.parents[:2]
        given, nulls = vectors.values
        if nulls is not None:
            np.copyto(rows, given[seed], where=nulls[seed] | nulls[neighbor])
        return vectors.write_rows(rows, lineage)

    def _narrowed(self, wide: Any, block: Block, positions: Any, lineage: Lineage) -> Any:
        """A length spans all columns, so new rows come from ``wide``, and copies from ``block``."""
        seed, neighbor = lineage.parents[:2]
        moved = seed != neighbor
        new = wide[np.flatnonzero(moved)][
            :, np.flatnonzero(np.isin(self.schema.numeric, positions))
        ]
        with np.errstate(invalid="ignore"):  # A null is NaN here, and `_split` puts it back.
            new.data = numbers.narrow(new.data, block.kind)
        both = sparse.vstack([block.data, new], format="csr")
        return both[np.where(moved, moved.cumsum() + (self.n_rows - 1), seed)]

    def _split(
        self, matrix: Any, positions: Any, seed: np.ndarray, neighbor: np.ndarray
    ) -> dict[int, Any]:
        """The columns of a CSR array of output rows, by position."""
        matrix, made = matrix.tocsc(), {}
        starts, n = matrix.indptr.tolist(), len(seed)
        for position, start, stop in zip(positions, starts, starts[1:], strict=False):
            rows, values = matrix.indices[start:stop], matrix.data[start:stop]
            if self._zero_filled[position]:
                made[position] = _sparse_array(self._arrays[position], values, rows, n)
            else:
                dense = np.zeros(n, values.dtype)
                dense[rows] = values
                given, nulls = self.frame.read(position)
                given = np.asarray(given)
                if nulls is not None:
                    np.copyto(dense, given[seed], where=nulls[seed] | nulls[neighbor])
                made[position] = self._patch(position, given, dense, seed)
        return made

    @functools.cached_property
    def _movable(self) -> list[tuple[Any, list[int]]]:
        """The zero-filled columns, as a CSR array for each kind: pandas would take each alone."""
        found = grouped(np.flatnonzero(self._zero_filled).tolist(), self._family)
        return [(self._matrix(positions), positions) for positions in found.values()]

    def take(self, rows: np.ndarray) -> Any:
        made: dict[int, Any] = {}
        for matrix, positions in self._movable:
            made |= self._split(matrix[rows], positions, rows, rows)
        return self.frame.join(
            [made[p] if p in made else self.frame.rows_of(p, rows) for p in range(self.n_features)]
        )

    def row_bytes(self) -> int:
        return 8 + 12 * self._stored // self.n_rows + self._vector_bytes()
