"""cuDF's list columns of numbers. Only the lengths of the lists come to the host."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gpusmote.containers.vectors.base import NO_VECTOR, ListColumn
from gpusmote.devices import Array, Device

# cuDF counts the items of a column in 32 bits.
MOST_ITEMS = 2**31 - 1


def cudf_vectors(column: Any, device: Device) -> CudfVectors | None:
    """The column as vectors, if its type is a flat list of numbers."""
    item = getattr(column.dtype, "element_type", None)
    item = getattr(item, "numpy_dtype", item)
    if isinstance(item, np.dtype) and item.kind in "biuf":
        return CudfVectors([column], 1, item.name, device)
    return None


def read_numbers(numbers: Any, kind: str | None) -> tuple[Array, Array | None]:
    """A series of numbers of that kind, with 0 for a null, and its nulls if it has some."""
    nulls = None
    if numbers.null_count:
        # The fill comes first, since cuDF may refuse to cast pandas' nullable types with nulls.
        nulls = numbers.isna().to_cupy()
        numbers = numbers.fillna(np.dtype(kind).type(0))
    return numbers.astype(kind).to_cupy(), nulls


class CudfVectors(ListColumn):
    """Lists are made by pylibcudf, which cuDF has imported, since cuDF has no call for that."""

    def lengths(self, lists: Any) -> np.ndarray:
        return self.device.download(lists.list.len().fillna(NO_VECTOR).to_cupy())

    def flatten(self, lists: Any) -> Any:
        # The leaves of a slice may be those of the whole column, whereas taken rows have their own.
        leaves = lists.list.leaves
        is_whole = len(leaves) == self.lengths(lists).sum()
        return leaves if is_whole else lists.take(self.device.xp.arange(len(lists))).list.leaves

    def read_numbers(self, numbers: Any) -> tuple[Array, Array | None]:
        return read_numbers(numbers, self.kind)

    def write(self, values: Array, nulls: Array | None) -> Any:
        if values.size > MOST_ITEMS:
            raise ValueError(
                f"The output would have {values.size:,} numbers in one list column, and cuDF holds "
                f"at most {MOST_ITEMS:,}. Pass the vectors as a CuPy array, or use batches()."
            )
        series, plc = sys.modules["cudf"].Series, sys.modules["pylibcudf"]
        items = series(values.ravel(), nan_as_null=False)
        if nulls is not None:
            items = items.mask(series(nulls.ravel(), nan_as_null=False))
        edges = self.device.xp.arange(len(values) + 1, dtype=np.int32) * self.width
        children = [part.to_pylibcudf()[0] for part in (series(edges, nan_as_null=False), items)]
        lists = plc.Column(plc.DataType(plc.TypeId.LIST), len(values), None, None, 0, 0, children)
        return series.from_pylibcudf(lists)
