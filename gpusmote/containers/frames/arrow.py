"""pyarrow tables, record batches and arrays. pandas' Arrow columns share the column functions."""

from __future__ import annotations

import functools
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.containers.frames.arrow_rows import ArrowRows
from gpusmote.containers.frames.base import CATEGORY, TEXT, Frame, Storage, decimal_range
from gpusmote.containers.vectors.arrow import arrow_vectors, number_kind, read_numbers
from gpusmote.containers.vectors.base import VectorColumn
from gpusmote.devices import Array, Device
from gpusmote.schema import Type
from gpusmote.schema.names import is_unnamed_index

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
#: pyarrow cannot take rows from a view, so these types stand in. Parquet stores both alike.
VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
#: Under this key, a table's metadata may list the names of its ``marked_as_numbers``, in JSON.
NUMBERS_KEY = b"gpusmote.numbers"
#: Rows with more text or ragged lists than this are made one batch at a time.
_MOST_TEXT_BYTES = 1024


def is_nested(dtype: Any) -> bool:
    """Whether a type holds lists or records, also inside an extension type."""
    return pa.types.is_nested(getattr(dtype, "storage_type", dtype))


def index_columns(schema: Any) -> list[str]:
    """The columns that hold a stored index, by pandas' metadata or by their names."""
    named = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name in named or is_unnamed_index(name)]


def storage(dtype: Any) -> Storage:
    """How a column of an Arrow type is read."""
    # An extension type need not be hashable.
    return TEXT if isinstance(dtype, pa.BaseExtensionType) else _storage(dtype)


@functools.lru_cache(256)
def _storage(dtype: Any) -> Storage:
    types = pa.types
    if kind := number_kind(dtype):
        return Storage.of_numbers(kind)
    if types.is_decimal(dtype):
        return Storage.of_decimals(dtype.scale)
    if types.is_date(dtype):  # Dates count whole days.
        return Storage(Type.TIME, "int32", is_rounded=types.is_date64(dtype))
    if types.is_temporal(dtype) and not types.is_interval(dtype):
        return Storage(Type.TIME, f"int{dtype.bit_width}")
    return CATEGORY if types.is_dictionary(dtype) else TEXT


def read(column: Any, kind: Any) -> tuple[np.ndarray, np.ndarray | None]:
    dtype = column.type
    if pa.types.is_date64(dtype):
        column = column.cast(pa.date32(), safe=False)
    if pa.types.is_temporal(dtype) or pa.types.is_decimal(dtype):
        column = column.cast(kind)
    return read_numbers(column, kind)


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


def codes(column: Any) -> tuple[np.ndarray, int]:
    """A column as codes from 0, and their number. Null is a level."""
    chunks = getattr(column, "chunks", [column])
    if isinstance(column.type, pa.BaseExtensionType):  # Arrow hashes only its storage types.
        return codes(pa.chunked_array([chunk.storage for chunk in chunks]))
    if pa.types.is_dictionary(column.type):  # Its chunks may differ, and its entries may repeat.
        values = VIEWS.get(column.type.value_type.id, column.type.value_type)
        return codes(column.cast(pa.dictionary(column.type.index_type, values)).cast(values))
    column = pa.chunked_array(chunks)
    if pa.types.is_floating(column.type):  # This makes -0.0 equal to 0.0, and NaN to null.
        column = pc.add(column.cast(pa.float64()), 0.0)
        column = pc.if_else(pc.is_nan(column), None, column)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    found = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
    return found, len(encoded.chunks[-1].dictionary)


class ArrowFrame(Frame):
    """The schema comes back as it was, with its metadata."""

    as_one_column = "pyarrow.table({'x': X})"
    as_floats = ".cast('float64')"

    def __init__(self, data: Any, device: Device) -> None:
        self.data, self.device = data, device
        if isinstance(data, (pa.Table, pa.RecordBatch)):
            self.shape, self.names, self._columns = data.shape, data.schema.names, data.columns
            if marked := (data.schema.metadata or {}).get(NUMBERS_KEY):
                self.marked_as_numbers = list(map(self.names.index, json.loads(marked)))
        else:
            self.shape, self._columns = (len(data),), [data]
        self._types = [column.type for column in self._columns]
        self._rows: dict[int, ArrowRows] = {}

    def stored_index(self) -> list[int]:
        index = index_columns(self.data.schema) if self.names else []
        named = [position for position, name in enumerate(self.names or ()) if name in index]
        return sorted({*named, *super().stored_index()})

    def column(self, position: int) -> Any:
        return self._columns[position]

    def storage(self, position: int) -> Storage:
        return storage(self._types[position])

    def as_vectors(self, position: int) -> VectorColumn | None:
        return arrow_vectors(self.column(position), self.device)

    def read(self, position: int) -> tuple[Array, Array | None]:
        return read(self.column(position), self.storages[position].kind)

    def write(self, position: int, values: Array) -> Any:
        return write(values, self._types[position])

    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        if column.type.id in VIEWS:
            return column.cast(VIEWS[column.type.id]).take(rows).cast(column.type)
        if extra is None:
            return column.take(rows)
        return pa.concat_arrays([*getattr(column, "chunks", [column]), extra]).take(rows)

    def rows_of(self, position: int, rows: Array) -> Any:
        column = self.column(position)
        is_chunked = isinstance(column, pa.ChunkedArray)
        if not is_chunked or (column.num_chunks == 1 and self.storages[position].kind):
            return self.pick(column, rows)
        stand_in = VIEWS.get(column.type.id)
        if position not in self._rows:
            self._rows[position] = ArrowRows(column.cast(stand_in) if stand_in else column)
        taken = self._rows[position].take(rows)
        return taken.cast(column.type) if stand_in else taken

    def items(self, column: Any) -> list[Any]:
        try:
            return column.to_pylist()
        except ValueError:  # Only with pandas has pyarrow a value for a time that has nanoseconds.
            return column.cast(pa.string()).to_pylist()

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
        return codes(self.column(position))

    @functools.cached_property
    def has_cheap_slices(self) -> bool:  # type: ignore[override]
        """Not with long text, since the size of a block is chosen without regard to text."""
        text = [p for p, s in enumerate(self.storages) if s == TEXT and p not in self.vectors]
        text += [position for position, vectors in self.vectors.items() if vectors.fault]
        size = sum(self.column(position).get_total_buffer_size() for position in text)
        return size <= _MOST_TEXT_BYTES * self.shape[0]

    def take(self, rows: np.ndarray) -> Any:
        is_whole = all(getattr(column, "num_chunks", 1) == 1 for column in self._columns)
        is_plain = is_whole and all(storage.kind for storage in self.storages)
        return self.data.take(pa.array(rows)) if is_plain else None


def read_stream(data: Any) -> Any:
    """All rows of an object that has Arrow's stream interface, as a table or a chunked array."""
    try:
        return pa.table(data)
    except pa.ArrowInvalid:  # Its items are not records.
        return pa.chunked_array(data)
