"""Reads a Parquet file, and writes one or a folder of them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gpusmote.io.columnar import parquet_types
from gpusmote.io.sink import Sink
from gpusmote.io.source import Part, Source, batch_bytes, batch_rows
from gpusmote.io.storage.buckets import Place
from gpusmote.io.storage.staging import Staging

PART_BYTES = 1 << 30


class ParquetFile:
    def __init__(self, part: Part) -> None:
        self.part = part
        with self._open() as reader:
            self.schema, about = reader.schema_arrow, reader.metadata
            parquet_types.refuse_lost_types(part.name, reader)
            #: The columns that were saved as categories, and some that cannot be dates.
            self.categories = parquet_types.marked_categories(reader)
            self.small_numbers = parquet_types.small_numbers(reader)
        self.n_rows = about.num_rows
        self._bytes = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Those columns, in fewer rows at a time than their types suggest if cells are long."""
        fitting = batch_bytes(self.schema) * self.n_rows // max(1, self._bytes)
        names = None if schema.names == self.schema.names else schema.names
        with self._open() as reader:
            yield from reader.iter_batches(max(1, min(batch_rows(schema), fitting)), columns=names)

    @contextlib.contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        """A reader that holds a few pages at a time, however large a row group is."""
        with self.part.read_as("Parquet") as path, pa.OSFile(path) as file:
            yield pq.ParquetFile(
                file,
                buffer_size=1 << 16,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # Spark's; nanoseconds wrap round after 2262
                page_checksum_verification=True,
            )


class ParquetSink(Sink):
    """One file, or a folder of parts of about ``PART_BYTES``."""

    format = "parquet"

    def __init__(self, staging: Staging, output: Place, folder: bool) -> None:
        self._staging, self._output, self._folder = staging, output, folder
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
        if self._waiting_bytes >= 2 * batch_bytes(self._schema):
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
