"""SciPy sparse matrices and arrays, which stay sparse throughout.

A new row stores the cells that either parent stores. Category columns are read as dense, which is
refused if that would make over 2**24 cells and over 16 times the stored ones.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers.base import Columns, Lineage, Table
from gpusmote.devices import Array, Block, Device
from gpusmote.devices.kernels import C_TYPES
from gpusmote.schema.levels import factorize


def check_dense_cells(cells: int, stored: int, action: str, remedy: str) -> None:
    """Refuse an action that would make far more cells than a sparse table stores."""
    if cells > max(1 << 24, 16 * stored):
        raise ValueError(f"{action} would make {cells:,} dense cells. {remedy}")


def check_categories(table: Table, stored: int) -> None:
    """The same for reading a table's category columns."""
    cells = table.n_rows * len(table.schema.not_interpolated)
    remedy = "Give each category as one column of codes."
    check_dense_cells(cells, stored, "Reading sparse columns as categories", remedy)


class SparseTable(Table):
    """Any SciPy format, read as CSR and returned as it came."""

    sparse = True

    def __init__(self, matrix: Any, device: Device) -> None:
        self.device, self.shape = device, matrix.shape
        self._as_given = type(matrix)
        self._csr = sparse.csr_array(matrix)
        if not self._csr.has_canonical_format:
            self._csr = self._csr.copy()
            self._csr.sum_duplicates()
        if max(self._csr.nnz, *self.shape) < 2**31:  # scikit-learn refuses 64-bit indices
            self._csr.indices = self._csr.indices.astype(np.int32, copy=False)
            self._csr.indptr = self._csr.indptr.astype(np.int32, copy=False)

    @functools.cached_property
    def columns(self) -> list[Columns]:
        if self._csr.dtype.name not in C_TYPES:
            raise TypeError(f"X has dtype {self._csr.dtype}, which cannot be interpolated.")
        return [Columns(Block(self._csr, self._csr.dtype.name), range(self.n_features))]

    def gather(self, rows: np.ndarray) -> Array:
        some = self.columns[0].block.data[rows].astype(np.float64, copy=False)
        return some[:, self.schema.numeric] if self.schema.not_interpolated else some

    @functools.cached_property
    def _categories(self) -> Any:
        check_categories(self, self._csr.nnz)
        return self._csr[:, np.array(self.schema.not_interpolated)].toarray()

    def _category(self, position: int) -> np.ndarray:
        return self._categories[:, np.searchsorted(self.schema.not_interpolated, position)]

    def codes(self, position: int) -> tuple[Array, int]:
        levels, codes = factorize(self._category(position), self.device)
        return codes, len(levels)

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        return self._category(position)[rows].tolist()

    def label_values(self) -> Array:
        return self._csr.toarray()

    def take(self, rows: np.ndarray) -> Any:
        return self._as_given(self._csr[rows])

    def split(self, output: Any, size: int) -> Iterator[Any]:
        csr = sparse.csr_array(output)
        return (self._as_given(csr[start : start + size]) for start in range(0, csr.shape[0], size))

    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        out = blocks[0]
        if self.schema.not_interpolated:
            chosen = np.array(self.schema.not_interpolated)
            cells = [self._categories[lineage.donor_rows(j), j] for j in range(len(chosen))]
            voted = sparse.csr_array(np.stack(cells, axis=1))
            out.data[np.isin(out.indices, chosen)] = 0
            out = out + sparse.csr_array(
                (voted.data, chosen[voted.indices], voted.indptr), out.shape
            )
        return self._as_given(out)

    def row_bytes(self) -> int:
        return 8 + (self._csr.dtype.itemsize + 4) * self._csr.nnz // self.n_rows
