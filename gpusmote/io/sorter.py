"""Puts any number of rows in the order of their keys, in bounded memory.

Rows that outgrow the memory are spread over temporary files by the leading bits of their keys.
Each file is then read back and sorted alone, in the same way. Arrow sorts and stores the rows, so
every type is kept, and the order depends on nothing but the keys.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from gpusmote.io.source import batch_bytes, rows_like

#: With these, about 10 GB of rows are written to the disk and read back only once.
_BITS, _BATCHES_HELD = 6, 10


class Sorter:
    """Keys are distinct uint64s that are spread evenly. All have the same ``shared_bits`` first."""

    def __init__(self, new_file: Callable[[], BinaryIO], shared_bits: int = 0) -> None:
        self._new_file, self._shared_bits = new_file, shared_bits
        #: The rows in memory, with their keys as the last column.
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._files: list[tuple[BinaryIO, Any]] = []

    def add(self, rows: pa.Table, keys: np.ndarray) -> None:
        self._hold(rows.append_column("key", pa.array(keys)))

    def sorted(self) -> Iterator[pa.Table]:
        """All the rows, in batches. Each file is freed once it has been read."""
        if self._held and not self._files:
            rows = self._sorted_held()
            rows, size = rows.remove_column(rows.num_columns - 1), rows_like(rows)
            yield from (rows.slice(start, size) for start in range(0, len(rows), size))
        elif self._held:
            self._spill()
        for file, writer in self._files:
            writer.close()
            file.seek(0)
            inner = Sorter(self._new_file, self._shared_bits + _BITS)
            with file:
                for batch in pa.ipc.open_stream(file):
                    inner._hold(pa.Table.from_batches([batch]))
            yield from inner.sorted()

    def _hold(self, rows: pa.Table) -> None:
        self._held.append(rows)
        self._held_bytes += rows.nbytes
        is_full = self._held_bytes > _BATCHES_HELD * batch_bytes(rows.schema)
        if is_full and sum(map(len, self._held)) > 1:
            self._spill()

    def _sorted_held(self) -> pa.Table:
        rows, self._held, self._held_bytes = pa.concat_tables(self._held), [], 0
        return rows.take(_keys(rows).argsort())

    def _spill(self) -> None:
        rows = self._sorted_held()
        if not self._files:
            files = [self._new_file() for _ in range(1 << _BITS)]
            self._files = [(file, pa.ipc.new_stream(file, rows.schema)) for file in files]
        digits = (_keys(rows) << self._shared_bits) >> (64 - _BITS)
        edges = digits.searchsorted(np.arange(len(self._files) + 1, dtype=np.uint64))
        for (_, writer), (start, stop) in zip(self._files, itertools.pairwise(edges), strict=True):
            if stop > start:
                writer.write_table(rows.slice(start, stop - start))


def _keys(rows: pa.Table) -> np.ndarray:
    return rows.column(rows.num_columns - 1).to_numpy()
