"""Reads and writes NumPy's .npy: rows in one file and labels in another. Nothing is unpickled."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from gpusmote.io.buckets import Place
from gpusmote.io.console import Refusal
from gpusmote.io.parquet_types import extension_name
from gpusmote.io.sink import PROVENANCE, Sink
from gpusmote.io.source import Part, Source, batch_rows
from gpusmote.io.staging import Staging

_LABELS = "label"


class NpySource(Source):
    """Columns are named by position. If ``packed``, one column holds whole rows, for speed."""

    def __init__(self, parts: list[Part], options: argparse.Namespace, packed: bool) -> None:
        self._rows, self._labels = parts
        self.name = path = self._rows.name
        labels, X, y = self._labels.name, _mapped(self._rows), _mapped(self._labels)
        if X.ndim < 2 or not X.size or X.dtype.kind not in "biuf":
            raise Refusal(f"{path} must hold rows of numbers; it has {X.dtype} of shape {X.shape}")
        if y.shape not in ((len(X),), (len(X), 1)) or y.dtype.kind not in "biufSU":
            raise Refusal(
                f"{labels} must hold one label for each of {len(X):,} rows; it has {y.dtype} of "
                f"shape {y.shape}"
            )
        self.n_rows, width = len(X), math.prod(X.shape[1:])
        #: The dtype and the shape of a row, in each file.
        self.layouts = [(X.dtype, X.shape[1:]), (y.dtype, y.shape[1:])]
        self._packed = packed and not options.categorical and not options.exclude
        kind = pa.from_numpy_dtype(X.dtype.newbyteorder("="))
        fields = {} if self._packed else {str(i): kind for i in range(width)}
        label = {_LABELS: pa.from_numpy_dtype(y.dtype.newbyteorder("="))}
        self.schema = pa.schema((fields or {"rows": pa.list_(kind, width)}) | label)
        self._assign(_LABELS, options.categorical, options.exclude, [])

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        names = columns or self.schema.names
        size = batch_rows(pa.schema(map(self.schema.field, names)))
        for start in range(0, self.n_rows, size):
            arrays = {_LABELS: _read(self._labels, start, size).ravel()}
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
        self._file, self.dtype, self._shape, self._rows = file, dtype, shape, 0
        self.write_header()

    def write_header(self) -> None:
        self._file.seek(0)
        layout = {"descr": npy.dtype_to_descr(self.dtype), "fortran_order": False}
        npy.write_array_header_1_0(self._file, layout | {"shape": (self._rows, *self._shape)})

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
        self._target = source.roles.target
        self._names = [name for name in source.schema.names if name != self._target]
        layouts = source.layouts if isinstance(source, NpySource) else self._layouts(source, schema)
        record = np.dtype([(f.name.removeprefix("gpusmote_"), _dtype(f)) for f in PROVENANCE])
        self._arrays = [
            _ArrayFile(file, *layout)
            for file, layout in zip(self._files, [*layouts, (record, ())], strict=False)
        ]

    def _layouts(self, source: Source, schema: pa.Schema) -> list[Any]:
        dtype = np.result_type(*(_dtype(schema.field(name)) for name in self._names))
        batches = (source.typed(batch)[0] for batch in source.batches([self._target]))
        labels = np.array(list({v for b in batches for v in b.unique().drop_null().to_pylist()}))
        if labels.dtype.hasobject or extension_name(schema.field(self._target)):
            raise Refusal(f"the labels in {self._target!r} do not fit a .npy file; write Parquet")
        return [(dtype, (len(self._names),)), (labels.dtype, ())]

    def write(self, table: pa.Table) -> None:
        rows, labels, *provenance = self._arrays
        if pa.types.is_fixed_size_list(table[self._names[0]].type):
            rows.append(unpack(table[self._names[0]]))
        else:
            rows.append(np.stack([_exactly(table, n, rows.dtype) for n in self._names], axis=1))
        labels.append(table[self._target].to_numpy())
        for file in provenance:
            columns: Any = [table[name].to_numpy() for name in PROVENANCE.names]
            file.append(np.rec.fromarrays(columns, file.dtype))

    def finish(self) -> None:
        for array in self._arrays:
            array.write_header()


def _dtype(field: pa.Field) -> np.dtype:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    extension = extension_name(field)
    if extension or not any(test(field.type) for test in kinds):
        raise Refusal(
            f"a .npy file holds only numbers, and {field.name!r} is {extension or field.type}; "
            "write Parquet"
        )
    return pa.array([], field.type).to_numpy(zero_copy_only=False).dtype


def _exactly(table: pa.Table, name: str, dtype: np.dtype) -> np.ndarray:
    """A column in the array's one dtype, with NaN for a null."""
    try:
        column = table[name].cast(pa.from_numpy_dtype(dtype))
    except pa.ArrowInvalid:
        column = None
    if column is None or (column.null_count and dtype.kind != "f"):
        raise Refusal(f"{name!r} has values that a .npy file of {dtype} cannot hold; write Parquet")
    return column.to_numpy()
