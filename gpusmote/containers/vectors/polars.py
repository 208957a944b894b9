"""polars' Array and List columns of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from gpusmote.containers.vectors.base import NO_VECTOR, ListColumn, runs
from gpusmote.devices import Array, Device

# polars counts the items of a series in 32 bits.
MOST_ITEMS = 2**31 - 1


def nested_types(dtype: Any) -> list[Any]:
    """A type, that of its items, and so on down to one that is no list."""
    return [dtype, *(nested_types(dtype.inner) if isinstance(dtype, (pl.List, pl.Array)) else ())]


def read_numbers(numbers: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """A series of plain numbers, with 0 for a null, and its nulls if it has some."""
    if not numbers.null_count():
        return numbers.to_numpy(), None
    return numbers.fill_null(strategy="zero").to_numpy(), numbers.is_null().to_numpy()


class PolarsVectors(ListColumn):
    """The numbers are read where they are."""

    def __init__(self, column: Any, kind: str, device: Device) -> None:
        self._column = column
        super().__init__(column.get_chunks(), len(nested_types(column.dtype)) - 1, kind, device)

    def lengths(self, lists: Any) -> np.ndarray:
        if isinstance(lists.dtype, pl.Array):
            lengths = np.full(len(lists), lists.dtype.size)
        else:
            lengths = lists.list.len().to_numpy()
        if lists.null_count():
            return np.where(lists.is_null().to_numpy(), NO_VECTOR, lengths).astype(np.int64)
        return lengths

    def flatten(self, lists: Any) -> Any:
        return lists.explode()

    def read_numbers(self, numbers: Any) -> tuple[Array, Array | None]:
        return read_numbers(numbers)

    def write(self, values: Array, nulls: Array | None) -> Any:
        chunks = [self._chunk(*run) for run in runs(values, nulls, MOST_ITEMS // self.width)]
        return pl.concat(chunks or [self._column.clear()], rechunk=False)

    def _chunk(self, values: np.ndarray, nulls: np.ndarray | None) -> Any:
        items = pl.Series(self._column.name, values.ravel())
        if nulls is not None:
            items = items.set(pl.Series(nulls.ravel()), None)
        return items.reshape((-1, *self.shape)).cast(self._column.dtype)
