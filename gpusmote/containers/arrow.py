"""pyarrow tables, record batches and arrays. pandas' Arrow columns share the column functions."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.containers.arrow_rows import ArrowRows
from gpusmote.containers.arrow_vectors import arrow_vectors, read_numbers
from gpusmote.containers.frames import FrameTable, decimal_range
from gpusmote.containers.vectors import VectorColumn
from gpusmote.devices import Array, Device

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
#: pyarrow cannot take rows from a view, so these types stand in. Parquet stores both alike.
VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def is_nested(dtype: Any) -> bool:
    """Whether a type holds lists or records, also inside an extension type."""
    return pa.types.is_nested(getattr(dtype, "storage_type", dtype))


@functools.lru_cache(256)
def _kind(dtype: Any) -> str:
    if pa.types.is_temporal(dtype):
        return "int32" if pa.types.is_date(dtype) else f"int{dtype.bit_width}"
    return "float64" if pa.types.is_decimal(dtype) else np.dtype(dtype.to_pandas_dtype()).name


def kind(dtype: Any) -> str | None:
    """The number type in which an Arrow type is interpolated. Dates count whole days."""
    types = pa.types
    if types.is_floating(dtype) or types.is_integer(dtype) or types.is_boolean(dtype):
        return _kind(dtype)
    if types.is_decimal(dtype) or (types.is_temporal(dtype) and not types.is_interval(dtype)):
        return _kind(dtype)
    return None


def is_rounded(dtype: Any) -> bool:
    return pa.types.is_decimal(dtype) or pa.types.is_date64(dtype)


def read(column: Any) -> tuple[np.ndarray, np.ndarray | None]:
    dtype = column.type
    if pa.types.is_date64(dtype):
        column = column.cast(pa.date32(), safe=False)
    if pa.types.is_temporal(dtype) or pa.types.is_decimal(dtype):
        column = column.cast(_kind(dtype))
    return read_numbers(column, _kind(dtype))


def write(values: np.ndarray, dtype: Any) -> Any:
    if pa.types.is_decimal(dtype):
        return pa.array(values.clip(*decimal_range(dtype.precision, dtype.scale))).cast(dtype)
    if pa.types.is_date64(dtype):
        return write(values, pa.date32()).cast(dtype)
    if pa.types.is_boolean(dtype):
        return pa.array(values)
    if pa.types.is_time(dtype):
        values = values.clip(0, 86_400 * _TICKS[dtype.unit] - 1)
    return pa.Array.from_buffers(dtype, len(values), [None, pa.py_buffer(values)])


def is_temporal(dtype: Any) -> bool:
    return pa.types.is_temporal(dtype)


def codes(column: Any) -> tuple[np.ndarray, int]:
    """A column as codes from 0, and their number. Null is a level."""
    chunks = getattr(column, "chunks", [column])
    if isinstance(column.type, pa.BaseExtensionType):  # Arrow hashes only its storage types.
        return codes(pa.chunked_array([chunk.storage for chunk in chunks]))
    if pa.types.is_dictionary(column.type):  # Its chunks may differ, and its entries may repeat.
        return codes(column.cast(column.type.value_type))
    column = pa.chunked_array(chunks)
    if pa.types.is_floating(column.type):  # This makes -0.0 equal to 0.0, and NaN to null.
        column = pc.add(column.cast(pa.float64()), 0.0)
        column = pc.if_else(pc.is_nan(column), None, column)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    found = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
    return found, len(encoded.chunks[-1].dictionary)


class ArrowTable(FrameTable):
    """The schema comes back as it was, with its metadata."""

    as_one_column = "pyarrow.table({'x': X})"
    as_floats = ".cast('float64')"

    def __init__(self, data: Any, device: Device) -> None:
        self.data, self.device = data, device
        if isinstance(data, (pa.Table, pa.RecordBatch)):
            self.shape, self.names, self._columns = data.shape, data.schema.names, data.columns
        else:
            self.shape, self._columns = (len(data),), [data]
        self.dtypes = [column.type for column in self._columns]
        self._rows: dict[int, ArrowRows] = {}

    def column(self, position: int) -> Any:
        return self._columns[position]

    def kind(self, position: int) -> str | None:
        return kind(self.dtypes[position])

    def as_vectors(self, position: int) -> VectorColumn | None:
        return arrow_vectors(self._columns[position], self.device)

    def is_rounded(self, position: int) -> bool:
        return is_rounded(self.dtypes[position])

    def is_temporal(self, position: int) -> bool:
        return is_temporal(self.dtypes[position])

    def read(self, position: int) -> tuple[Array, Array | None]:
        return read(self._columns[position])

    def write(self, position: int, values: Array) -> Any:
        return write(values, self.dtypes[position])

    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        if column.type.id in VIEWS:
            return column.cast(VIEWS[column.type.id]).take(rows).cast(column.type)
        if extra is None:
            return column.take(rows)
        return pa.concat_arrays([*getattr(column, "chunks", [column]), extra]).take(rows)

    def rows_of(self, position: int, rows: Array) -> Any:
        column = self._columns[position]
        is_chunked = isinstance(column, pa.ChunkedArray)
        if not is_chunked or (column.num_chunks == 1 and self.kinds[position]):
            return self.pick(column, rows)
        stand_in = VIEWS.get(column.type.id)
        if position not in self._rows:
            self._rows[position] = ArrowRows(column.cast(stand_in) if stand_in else column)
        taken = self._rows[position].take(rows)
        return taken.cast(column.type) if stand_in else taken

    def items(self, column: Any) -> list[Any]:
        return column.to_pylist()

    def join(self, columns: list[Any]) -> Any:
        is_chunked = any(isinstance(column, pa.ChunkedArray) for column in columns)
        if is_chunked and isinstance(self.data, pa.RecordBatch):
            raise ValueError(
                "The output has more numbers in a list column than a RecordBatch can hold. Pass "
                "pyarrow.table(X)."
            )
        if len(self.shape) == 2:
            return type(self.data).from_arrays(columns, schema=self.data.schema)
        return columns[0]

    def codes(self, position: int) -> tuple[Array, int]:
        return codes(self._columns[position])

    def take(self, rows: np.ndarray) -> Any:
        is_whole = all(getattr(column, "num_chunks", 1) == 1 for column in self._columns)
        if is_whole and None not in self.kinds:
            return self.data.take(pa.array(rows))
        return self.join([self.copied(position, rows) for position in range(self.n_features)])
