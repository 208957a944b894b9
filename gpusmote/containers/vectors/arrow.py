"""Arrow's lists, large lists, fixed-size lists and tensors of numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from gpusmote.containers.vectors.base import NO_VECTOR, ListColumn, runs
from gpusmote.devices import Array, Device

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
# A list type counts the items of a chunk in 32 bits.
MOST_ITEMS = 2**31 - 1


def _stored(dtype: Any) -> Any:
    return dtype.storage_type if isinstance(dtype, pa.BaseExtensionType) else dtype


def _levels(dtype: Any) -> list[Any]:
    """A type, that of its items, and so on down to one that is no list."""
    stored = _stored(dtype)
    return [dtype, *_levels(stored.value_type)] if isinstance(stored, _LISTS) else [dtype]


def arrow_vectors(column: Any, device: Device) -> ArrowVectors | None:
    """The column as vectors, if its type is a list of numbers."""
    *lists, item = _levels(column.type)
    return ArrowVectors(column, device) if lists and number_kind(item) else None


def number_kind(dtype: Any) -> str | None:
    """NumPy's name for a type of floats, integers or booleans, and None for any other type."""
    if pa.types.is_floating(dtype):
        return f"float{dtype.bit_width}"
    return str(dtype) if pa.types.is_integer(dtype) or pa.types.is_boolean(dtype) else None


def read_numbers(numbers: Any, kind: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Plain numbers of that kind, with 0 for a null, and their nulls if they have some."""
    if not numbers.null_count:
        return numbers.to_numpy(zero_copy_only=False), None
    nulls, filled = numbers.is_null().to_numpy(zero_copy_only=False), np.zeros(len(numbers), kind)
    filled[~nulls] = numbers.drop_null().to_numpy(zero_copy_only=False)
    return filled, nulls


class ArrowVectors(ListColumn):
    """The numbers are read where they are, and the output's are not copied either."""

    def __init__(self, column: Any, device: Device) -> None:
        *self._lists, self._item = _levels(column.type)
        self._is_chunked = isinstance(column, pa.ChunkedArray)
        chunks = column.chunks if self._is_chunked else [column]
        super().__init__(chunks, len(self._lists), str(number_kind(self._item)), device)

    def lengths(self, lists: Any) -> np.ndarray:
        return getattr(lists, "storage", lists).value_lengths().fill_null(NO_VECTOR).to_numpy()

    def flatten(self, lists: Any) -> Any:
        return getattr(lists, "storage", lists).flatten()

    def read_numbers(self, numbers: Any) -> tuple[Array, Array | None]:
        return read_numbers(numbers, self.kind)

    def write(self, values: Array, nulls: Array | None) -> Any:
        has_offsets = any(isinstance(_stored(dtype), pa.ListType) for dtype in self._lists)
        step = MOST_ITEMS // self.width if has_offsets else len(values) + 1
        chunks = [self._chunk(*run) for run in runs(values, nulls, step)]
        chunks = chunks or [pa.nulls(0, self._lists[0])]
        return pa.chunked_array(chunks) if self._is_chunked or len(chunks) > 1 else chunks[0]

    def _chunk(self, values: np.ndarray, nulls: np.ndarray | None) -> Any:
        items = pa.array(values.ravel(), self._item, mask=None if nulls is None else nulls.ravel())
        for dtype, length in zip(self._lists[::-1], self.shape[::-1], strict=True):
            stored, n, buffers = _stored(dtype), len(items) // length, [None]
            if not isinstance(stored, pa.FixedSizeListType):
                offset_type = np.int32 if isinstance(stored, pa.ListType) else np.int64
                buffers.append(pa.py_buffer(np.arange(n + 1, dtype=offset_type) * length))
            items = pa.Array.from_buffers(stored, n, buffers, children=[items])
            items = items if stored is dtype else pa.ExtensionArray.from_storage(dtype, items)
        return items
