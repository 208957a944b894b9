"""Reads and writes Arrow's own format, which is also called Feather."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from gpusmote.io.sink import Sink
from gpusmote.io.source import Part, Source, batch_rows

_FILE_MAGIC = b"ARROW1"


class IpcFile:
    """An Arrow file, or a saved Arrow stream, as Hugging Face's data sets are."""

    def __init__(self, part: Part) -> None:
        self.part = part
        with self._open([]) as (schema, _):
            self.schema = schema
        self.categories = {f.name for f in schema if pa.types.is_dictionary(f.type)}
        self.small_numbers: set[str] = set()
        with self._open([0]) as (_, batches):
            self.n_rows = sum(map(len, batches))

    def batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        size = batch_rows(schema)
        with self._open([self.schema.get_field_index(n) for n in schema.names]) as (_, batches):
            for batch in batches:
                yield from (batch.slice(start, size) for start in range(0, len(batch), size))

    @contextlib.contextmanager
    def _open(self, positions: list[int]) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        """The schema and the batches of these columns, or of all if none is given."""
        options = pa.ipc.IpcReadOptions(included_fields=positions)
        with self.part.read_as("Arrow") as path, pa.OSFile(path) as file:
            is_stream = file.read(len(_FILE_MAGIC)) != _FILE_MAGIC
            file.seek(0)
            if is_stream:
                reader = pa.ipc.open_stream(file, options=options)
                yield reader.schema, iter(reader)
            else:
                reader = pa.ipc.open_file(file, options=options)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))


class IpcSink(Sink):
    """An Arrow file with no compression, which a reader can map into memory."""

    format = "arrow"

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def start(self, source: Source, schema: pa.Schema) -> None:
        self._writer = pa.ipc.new_file(self._file, schema)

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table)

    def finish(self) -> None:
        self._writer.close()
