"""Takes a job's batches to an output file: in its columns, in order, and on a thread of its own."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from gpusmote.core.plan import Provenance
from gpusmote.io.notices import Refusal, listed, progress
from gpusmote.io.sink import PROVENANCE, Sink
from gpusmote.io.sorter import Sorter
from gpusmote.io.source import Numbers, Source, among

RECORD_KEY = b"gpusmote"


class OutputBatch(NamedTuple):
    """A batch of output, either all original or all new."""

    #: Stored cells. For new rows they are the seed's, and need not include the features.
    stored: pa.Table
    #: The values that are not the seed's.
    values: pa.Table | None
    provenance: Provenance


class Output:
    """One output. From CSV to CSV it takes stored text, and else values."""

    def __init__(self, sink: Sink, source: Source, provenance: bool, record: Any) -> None:
        self._sink, self._source, self._provenance = sink, source, provenance
        self._verbatim = sink.format == "csv"
        schema = source.schema if self._verbatim else source.typed(source.empty()).schema
        if provenance and (taken := [name for name in PROVENANCE.names if name in schema.names]):
            raise Refusal(f"--provenance would add {listed(taken)}, which the input already has")
        metadata = (schema.metadata or {}) | {RECORD_KEY: json.dumps(record)}
        self._schema = pa.schema([*schema, *(PROVENANCE if provenance else ())], metadata)
        sink.start(source, self._schema)
        self._thread = ThreadPoolExecutor(1)
        self._busy: Future[None] | None = None
        self._sorter: Sorter | None = None
        self._n_rows = 0

    def close(self) -> None:
        """End the thread, after the batch that is being written."""
        self._thread.shutdown()

    def sort_by(
        self, key_of: Callable[[np.ndarray], np.ndarray], new_file: Callable[[], BinaryIO]
    ) -> None:
        """Hold all rows back, and write them in the order of the keys of their places."""
        self._key_of, self._sorter = key_of, Sorter(new_file)

    def add(self, rows: OutputBatch, places: np.ndarray | None = None) -> None:
        """Start to write some rows, which come next unless they have ``places`` of their own."""
        table, start = self._table(rows), self._n_rows
        self._n_rows += len(table)
        if self._sorter is None:
            self._submit(self._sink.write, table)
        else:
            places = np.arange(start, self._n_rows) if places is None else places
            self._submit(self._sorter.add, table, self._key_of(places))

    def finish(self) -> None:
        """Return when all rows are written."""
        self._wait()
        if self._sorter:
            with progress("writing in order", self._n_rows) as count:
                for table in self._sorter.sorted():
                    self._submit(self._sink.write, table)
                    count(len(table))
        self._wait()
        self._sink.finish()

    def _submit(self, work: Callable[..., None], *arguments: Any) -> None:
        """Only one batch is written at a time, while the caller makes the next."""
        self._wait()
        self._busy = self._thread.submit(work, *arguments)

    def _wait(self) -> None:
        if self._busy:
            self._busy.result()

    def _table(self, rows: OutputBatch) -> pa.Table:
        source = self._source
        tables = [rows.stored if self._verbatim else source.typed(rows.stored)]
        if rows.values is not None:
            tables.append(source.stored(rows.values) if self._verbatim else rows.values)
        elif not self._provenance:
            return tables[0]
        if self._provenance:
            tables.append(pa.table(list(rows.provenance), PROVENANCE))
        columns = {n: c for t in tables for n, c in zip(t.column_names, t.columns, strict=True)}
        return pa.table([columns[name] for name in self._schema.names], self._schema)


class Originals(NamedTuple):
    """Some ascending rows of the input that go to an output as they are."""

    output: Output
    rows: Numbers
    #: Their places there, unless they stay in order.
    places: np.ndarray | None = None

    def copy(self, batch: pa.Table, start: int) -> None:
        """Write those that lie in a batch of the input, which begins at row ``start``."""
        span, stored = among(self.rows, batch, start)
        if len(stored):
            numbers, steps = np.asarray(self.rows[span], np.int64), np.zeros(len(stored))
            parents = Provenance(numbers, numbers, steps, np.zeros(len(stored), bool))
            places = None if self.places is None else self.places[span]
            self.output.add(OutputBatch(stored, None, parents), places)


@contextlib.contextmanager
def copying(source: Source, routes: Sequence[Originals]) -> Iterator[None]:
    """Serve all routes in one pass over the input, during the block. It ends when they are done."""
    is_stopped = False

    def work() -> None:
        for start, batch in source.scan("copying") if routes else ():
            if is_stopped:
                return
            for route in routes:
                route.copy(batch, start)

    with ThreadPoolExecutor(1) as thread:
        try:
            done = thread.submit(work)
            yield
            done.result()
        finally:
            is_stopped = True
