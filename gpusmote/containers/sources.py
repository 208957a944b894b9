"""Row sources that are no container of the user's: none of a table's rows, some, or more."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gpusmote.containers.base import RowSource
from gpusmote.devices import Array, Device
from gpusmote.schema import Schema


class ColumnsOnly(RowSource):
    """The columns of ``table``, for ``n_rows`` rows that are elsewhere."""

    def __init__(self, table: RowSource, n_rows: int, device: Device) -> None:
        self._table, self.device, self.shape = table, device, (n_rows, *table.shape[1:])
        self.names, self.sparse = table.names, table.sparse

    @functools.cached_property
    def schema(self) -> Schema:
        return self._table.schema

    def row_bytes(self) -> int:
        return self._table.row_bytes()

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("This method reads rows of X that are not in memory. Load all of X first.")

    gather = codes = cells = _refuse


class Excerpt(ColumnsOnly):
    """Of ``n_rows`` rows, ``table`` holds the number columns of those with these ``numbers``."""

    def __init__(self, table: RowSource, numbers: np.ndarray, n_rows: int) -> None:
        super().__init__(table, n_rows, table.device)
        self._numbers = numbers

    def gather(self, rows: np.ndarray) -> Array:
        return self._table.gather(self._numbers.searchsorted(rows))


class Stacked(ColumnsOnly):
    """The number columns of the rows of one table, and then of those of another."""

    def __init__(self, first: RowSource, second: RowSource) -> None:
        super().__init__(first, first.n_rows + second.n_rows, first.device)
        self._second = second

    def gather(self, rows: np.ndarray) -> Array:
        from scipy import sparse

        first, is_second = self._table, rows >= self._table.n_rows
        if not is_second.any():
            return first.gather(rows)
        parts = [self._second.gather(rows[is_second] - first.n_rows)]
        if not is_second.all():
            parts.insert(0, first.gather(rows[~is_second]))
        both = sparse.vstack(parts, "csr") if self.sparse else self.device.xp.concatenate(parts)
        return both[self.device.upload(is_second.argsort(kind="stable").argsort())]
