"""Reads and writes NumPy's .npy: rows in one file and labels in another. Nothing is unpickled."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy

from gpusmote.io.columnar.parquet_types import extension_name
from gpusmote.io.notices import Refusal
from gpusmote.io.options import FileOptions
from gpusmote.io.sink import PROVENANCE, Sink
from gpusmote.io.source import Part, Source, batch_rows
from gpusmote.io.storage.buckets import Place
from gpusmote.io.storage.staging import Staging

_LABELS = "label"


class NpySource(Source):
    """Columns are named by position. If ``packed``, one column holds whole rows, for speed."""

    def __init__(self, parts: list[Part], options: FileOptions, packed: bool) -> None:
        self._rows, self._labels = parts
        self.name = path = self._rows.name
        labels, X, y = self._labels.name, _mapped(self._rows), _mapped(self._labels)
        if X.ndim < 2 or not X.size or X.dtype.kind not in "biuf":
            raise Refusal(f"{path} must hold rows of numbers; it has {X.dtype} of shape {X.shape}")
        self._multilabel = options.method == "mlsmote" and y.ndim == 2
        shape = (len(X), math.prod(y.shape[1:]) if self._multilabel else 1)
        if y.shape not in ((len(X),), shape) or y.dtype.kind not in "biufSU":
            raise Refusal(
                f"{labels} must hold one label for each of {len(X):,} rows; it has {y.dtype} of "
                f"shape {y.shape}. A matrix of 0s and 1s needs --method mlsmote."
            )
        self.n_rows, width = len(X), math.prod(X.shape[1:])
        #: The dtype and the shape of a row, in each file.
        self.layouts = [(X.dtype, X.shape[1:]), (y.dtype, y.shape[1:])]
        self._packed = packed and not (options.categorical or options.exclude or options.groups)
        kind = pa.from_numpy_dtype(X.dtype.newbyteorder("="))
        fields = {} if self._packed else {str(i): kind for i in range(width)}
        label = pa.from_numpy_dtype(y.dtype.newbyteorder("="))
        label = pa.list_(label, shape[1]) if self._multilabel else label
        self.schema = pa.schema((fields or {"rows": pa.list_(kind, width)}) | {_LABELS: label})
        self._assign(dataclasses.replace(options, numeric=[]), [_LABELS])

    def _read_batches(self, columns: Sequence[str] | None) -> Iterator[pa.Table]:
        names = columns or self.schema.names
        size = batch_rows(pa.schema(map(self.schema.field, names)))
        for start in range(0, self.n_rows, size):
            labels = _read(self._labels, start, size)
            arrays = {_LABELS: pack(labels) if self._multilabel else labels.ravel()}
            if names != [_LABELS]:
                rows = _read(self._rows, start, size)
                if self._packed:
                    arrays["rows"] = pack(rows)
                else:
                    arrays |= {str(i): column for i, column in enumerate(rows.T.copy())}
            yield pa.table({name: arrays[name] for name in names})


def pack(rows: np.ndarray) -> Any:
    """A matrix as one column."""
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def unpack(column: pa.ChunkedArray) -> np.ndarray:
    values = column.combine_chunks().flatten().to_numpy(zero_copy_only=False)
    return values.reshape(-1, column.type.list_size)


def _mapped(part: Part) -> np.ndarray:
    try:
        return npy.open_memmap(part.path, "r")
    except ValueError as error:
        raise Refusal(f"{part.name} cannot be read as a .npy array: {error}") from None


def _read(part: Part, start: int, count: int) -> np.ndarray:
    """A copy of some rows. The file is mapped afresh, so that its pages do not stay resident."""
    rows = _mapped(part)[start : start + count]
    return np.array(rows, rows.dtype.newbyteorder("="), order="C").reshape(len(rows), -1)


class _ArrayFile:
    """A .npy file that grows. NumPy leaves room in the header for the number of rows."""

    def __init__(self, file: BinaryIO, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self._file, self.dtype, self.shape, self._rows = file, dtype, shape, 0
        self.write_header()

    def write_header(self) -> None:
        self._file.seek(0)
        layout = {"descr": npy.dtype_to_descr(self.dtype), "fortran_order": False}
        npy.write_array_header_1_0(self._file, layout | {"shape": (self._rows, *self.shape)})

    def append(self, rows: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data)
        self._rows += len(rows)


class NpySink(Sink):
    """Rows, labels and, if asked for, provenance, each in a file of its own."""

    format = "npy"

    def __init__(
        self, staging: Staging, path: Place, labels: Place | None, provenance: bool
    ) -> None:
        stem = Path(path.name).stem
        paths = [path, labels or path.parent / f"{stem}.labels.npy"]
        if provenance:
            paths.append(path.parent / f"{stem}.provenance.npy")
        self._files = [staging.open(staging.claim(path)) for path in paths]

    def start(self, source: Source, schema: pa.Schema) -> None:
        self._targets = source.roles.targets
        self._names = [name for name in source.schema.names if name not in self._targets]
        layouts = source.layouts if isinstance(source, NpySource) else self._layouts(source, schema)
        record = np.dtype([(f.name.removeprefix("gpusmote_"), _dtype(f)) for f in PROVENANCE])
        self._arrays = [
            _ArrayFile(file, *layout)
            for file, layout in zip(self._files, [*layouts, (record, ())], strict=False)
        ]

    def _layouts(self, source: Source, schema: pa.Schema) -> list[Any]:
        first = source.typed(next(source.batches()))
        rows, (target, *others) = _layout(first.select(self._names)), self._targets
        if others or _is_list(schema.field(target).type):
            return [rows, _layout(first.select(self._targets))]
        batches = (source.typed(batch)[0] for batch in source.batches([target]))
        labels = np.array(list({v for b in batches for v in b.unique().drop_null().to_pylist()}))
        if labels.dtype.hasobject or extension_name(schema.field(target)):
            raise Refusal(f"the labels in {target!r} do not fit a .npy file; write Parquet")
        return [rows, (labels.dtype, ())]

    def write(self, table: pa.Table) -> None:
        rows, labels, *provenance = self._arrays
        rows.append(_matrix(table.select(self._names), rows))
        y = table.select(self._targets)
        is_matrix = y.num_columns > 1 or _is_list(y[0].type)
        labels.append(_matrix(y, labels) if is_matrix else y[0].to_numpy())
        for file in provenance:
            columns: Any = [table[name].to_numpy() for name in PROVENANCE.names]
            file.append(np.rec.fromarrays(columns, file.dtype))

    def finish(self) -> None:
        for array in self._arrays:
            array.write_header()


def _is_list(dtype: pa.DataType) -> bool:
    return isinstance(dtype, (pa.ListType, pa.LargeListType, pa.FixedSizeListType))


def _layout(table: pa.Table) -> tuple[np.dtype, tuple[int]]:
    """The dtype and the shape of a row, in which vectors are spread out."""
    dtypes, width = [], 0
    for field, column in zip(table.schema, table.columns, strict=True):
        is_list = _is_list(field.type)
        dtypes.append(_dtype(field.with_type(field.type.value_type) if is_list else field))
        width += len(column[0].values or ()) if is_list else 1
    return np.result_type(*set(dtypes)), (width,)


def _matrix(table: pa.Table, file: _ArrayFile) -> np.ndarray:
    parts = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if _is_list(column.type):
            if column.null_count or len(pc.list_value_length(column).unique()) > 1:
                raise Refusal(f"{name!r} has lists of several lengths, or none; write Parquet")
            column = pc.list_flatten(column)
        parts.append(_exactly(name, column, file.dtype).reshape(len(table), -1))
    matrix = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    if matrix.shape[1] != math.prod(file.shape):
        raise Refusal("the input has lists of several lengths; write Parquet")
    return matrix


def _dtype(field: pa.Field) -> np.dtype:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    extension = extension_name(field)
    if extension or not any(test(field.type) for test in kinds):
        raise Refusal(
            f"a .npy file holds only numbers, and {field.name!r} is {extension or field.type}; "
            "write Parquet"
        )
    return pa.array([], field.type).to_numpy(zero_copy_only=False).dtype


def _exactly(name: str, column: Any, dtype: np.dtype) -> np.ndarray:
    """A column in the array's one dtype, with NaN for a null."""
    try:
        column = column.cast(pa.from_numpy_dtype(dtype.newbyteorder("=")))
    except pa.ArrowInvalid:
        column = None
    if column is None or (column.null_count and dtype.kind != "f"):
        raise Refusal(f"{name!r} has values that a .npy file of {dtype} cannot hold; write Parquet")
    return column.to_numpy()
