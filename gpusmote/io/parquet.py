"""Reads and writes Parquet, as one file or as a folder of them."""

from __future__ import annotations

import argparse
import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpusmote.io import parquet_types
from gpusmote.io.cell_formats import DateOptions
from gpusmote.io.console import Refusal, listed, say
from gpusmote.io.digit_dates import DigitDate, find_digit_dates
from gpusmote.io.folders import data_files
from gpusmote.io.identifiers import is_id
from gpusmote.io.sink import Sink
from gpusmote.io.source import BATCH_BYTES, Source, batch_rows
from gpusmote.io.staging import Staging

PART_BYTES = 1 << 30
#: Parquet stores these alike, and pyarrow cannot take rows from a view.
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetSource(Source):
    """A folder's files are read in order of their paths, and ``key=value`` folders are columns."""

    def __init__(self, path: Path, options: argparse.Namespace) -> None:
        self.path, self.files = path, data_files(path) if path.is_dir() else [path]
        schemas, marked, self.n_rows = [], set(), 0
        for file in self.files:
            with _open(file) as reader:
                parquet_types.refuse_lost_types(file, reader)
                marked |= parquet_types.marked_categories(reader)
                schemas.append(reader.schema_arrow)
                self.n_rows += reader.metadata.num_rows
            if odd := set(schemas[0].names) ^ set(schemas[-1].names):
                raise Refusal(f"only one of {self.files[0]} and {file} has {listed(sorted(odd))}")
        try:
            stored = pa.unify_schemas(schemas) if len(schemas) > 1 else schemas[0]
        except pa.ArrowException as error:
            raise Refusal(f"the files in {path} differ in their column types: {error}") from None
        self._keys = {k: v for k, v in self._partitions().items() if k not in stored.names}
        keys = [pa.field(key, values.type) for key, values in self._keys.items()]
        fields = [field.with_type(_VIEWS.get(field.type, field.type)) for field in stored]
        self.schema = pa.schema([*fields, *keys], stored.metadata)
        self._ranges = self._spell_out_index(schemas)
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in index if name in self.schema.names and name != options.target]
        self._assign(options.target, options.categorical, options.exclude + index, options.numeric)
        self._assign_implied_roles(marked | set(self._keys))
        self._dates = self._find_dates(DateOptions.of(options))

    def _find_dates(self, options: DateOptions) -> dict[str, DigitDate]:
        """The features that are stored as numbers but are dates, such as 20240131."""
        with _open(self.files[0]) as reader:
            small = parquet_types.small_numbers(reader)
        names = [
            n for n in self.undeclared if n not in small and _may_be_dates(self.schema.field(n))
        ]
        return find_digit_dates(self, names, _as_text, options)

    def _assign_implied_roles(self, marked: set[str]) -> None:
        """Make categories of the ``marked`` columns, and exclude the ids among the others."""
        ids, codes = [], []
        for field in map(self.schema.field, self.undeclared):
            extension = parquet_types.extension_name(field)
            if field.name in marked:
                self.roles.categorical.append(field.name)
                if pa.types.is_primitive(field.type):
                    codes.append(field.name)
            elif extension == parquet_types.UUID or is_id(field.name, field.type):
                ids.append(field.name)
            elif extension not in (None, parquet_types.PERIOD):
                # Only for a period is it known what lies between two stored values.
                self.roles.categorical.append(field.name)
        if codes:
            say(f"saved as categories or partitions: {listed(codes)}; --numeric overrules that")
        self._assign_ids(ids)

    def measured(self, table: pa.Table) -> pa.Table:
        columns = list(map(parquet_types.storage, table.columns))
        for i, name in enumerate(table.column_names):
            if name in self._dates:
                columns[i] = self._dates[name].read(_as_text(columns[i]))
        return pa.table(columns, table.column_names)

    def restored(self, table: pa.Table) -> pa.Table:
        columns = table.columns
        for i, name in enumerate(table.column_names):
            if name in self._dates:
                columns[i] = self._dates[name].write(self._dates[name].rounded(columns[i]))
        return pa.table(columns, pa.schema(map(self.schema.field, table.column_names)))

    def _partitions(self) -> dict[str, pa.Array]:
        """Each key's value for each file: integers if that loses nothing, else text."""
        found = [
            dict(unquote(p).split("=", 1) for p in f.relative_to(self.path).parts[:-1] if "=" in p)
            for f in self.files
        ]
        columns = {}
        for key in dict.fromkeys(key for keys in found for key in keys):
            values = [keys.get(key, _NULL_PARTITION) for keys in found]
            columns[key] = text = pa.array([None if v == _NULL_PARTITION else v for v in values])
            with contextlib.suppress(pa.ArrowInvalid):
                if text.cast(pa.int64()).cast(pa.string()) == text:
                    columns[key] = text.cast(pa.int64())
        return columns

    def _spell_out_index(self, schemas: list[pa.Schema]) -> dict[str, list[dict[str, Any]]]:
        """pandas keeps evenly spaced ids as a mere range, which more rows would void.

        Make a named one a column, and return its range in each file.
        """
        ranges = [((s.pandas_metadata or {}).get("index_columns") or [""])[0] for s in schemas]
        if not all(isinstance(r, dict) and isinstance(r["name"], str) for r in ranges):
            return {}
        name, about = ranges[0]["name"], self.schema.pandas_metadata
        if name in self.schema.names:
            return {}
        about["index_columns"] = [name]
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        about["columns"].append({"name": name, "field_name": name, **types})
        metadata = self.schema.metadata | {b"pandas": json.dumps(about)}
        self.schema = pa.schema([*self.schema, (name, pa.int64())], metadata)
        return {name: ranges}

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        schema = pa.schema([self.schema.field(name) for name in columns or self.schema.names])
        inside = [name for name in schema.names if name not in self._keys | self._ranges]
        for number, file in enumerate(self.files):
            start = 0
            with _open(file) as reader:
                for batch in filter(
                    len, reader.iter_batches(_rows(reader, schema), columns=inside)
                ):
                    rows, start = np.arange(start, start + len(batch)), start + len(batch)
                    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
                    for name, values in self._keys.items():
                        arrays[name] = pa.repeat(values[number], len(batch))
                    for name, ranges in self._ranges.items():
                        arrays[name] = ranges[number]["start"] + ranges[number]["step"] * rows
                    yield pa.table([arrays[name] for name in schema.names], schema)


def _may_be_dates(field: pa.Field) -> bool:
    """pandas saves whole numbers as float64 when one is missing."""
    is_wide_integer = pa.types.is_integer(field.type) and field.type.bit_width >= 32
    is_number = is_wide_integer or pa.types.is_float64(field.type)
    return is_number and not parquet_types.extension_name(field)


def _as_text(numbers: Any) -> Any:
    """Whole numbers in digits, with no exponent, and a null for a NaN."""
    numbers = pc.if_else(pc.is_null(numbers, nan_is_null=True), None, numbers)
    with contextlib.suppress(pa.ArrowInvalid):
        numbers = numbers.cast(pa.int64())
    return numbers.cast(pa.string())


@contextlib.contextmanager
def _open(path: Path) -> Iterator[pq.ParquetFile]:
    """A reader that holds a few pages at a time, however large a row group is."""
    with pa.OSFile(str(path.absolute())) as file:
        try:
            yield pq.ParquetFile(
                file,
                buffer_size=1 << 16,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # Spark's; nanoseconds wrap round after 2262
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError) as error:
            raise Refusal(f"{path} cannot be read as Parquet: {str(error).strip()}") from None


def _rows(reader: pq.ParquetFile, schema: pa.Schema) -> int:
    """The rows of a batch: fewer than the types suggest, where cells are long."""
    about = reader.metadata
    size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    return max(1, min(batch_rows(schema), BATCH_BYTES * about.num_rows // max(1, size)))


class ParquetSink(Sink):
    """One file, or a folder of parts of about ``PART_BYTES``."""

    def __init__(self, staging: Staging, path: Path, folder: bool) -> None:
        self._staging, self._output, self._folder = staging, staging.claim(path, folder), folder
        self._writer: Any = None
        self._parts = 0
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0

    def start(self, source: Source, schema: pa.Schema) -> None:
        self._schema = schema
        self._next_file()

    def _next_file(self) -> None:
        self.close()
        part = f"part-{self._parts:05}.parquet" if self._folder else ""
        self._file = self._staging.open(self._output, part)
        self._parts += 1
        # Interpolated floats are all distinct, so building a dictionary of them is wasted time.
        repeating = [f.name for f in self._schema if not pa.types.is_floating(f.type)]
        self._writer = pq.ParquetWriter(self._file, self._schema, use_dictionary=repeating)

    def write(self, table: pa.Table) -> None:
        self._waiting.append(table)
        self._waiting_bytes += table.nbytes
        if self._waiting_bytes >= 2 * BATCH_BYTES:
            self.finish()

    def finish(self) -> None:
        """Write what is waiting as one row group."""
        if self._waiting:
            if self._folder and self._file.tell() >= PART_BYTES:
                self._next_file()
            self._writer.write_table(pa.concat_tables(self._waiting))
            self._waiting, self._waiting_bytes = [], 0

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            try:
                writer.close()
            finally:
                writer.is_open = False  # or a failure is repeated when it is collected
