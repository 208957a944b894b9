"""Takes rows from an Arrow column of any size.

Arrow's own ``take`` joins all chunks in each call, and fails where they or its result hold more
than 2 GiB of text or lists.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

#: A column of up to this size is joined once, and a chunk of output has about this size at most.
CHUNK_BYTES = 1 << 28


class ArrowRows:
    """A chunked column, from which rows may be taken many times."""

    def __init__(self, column: Any) -> None:
        size = column.nbytes
        is_joined = column.num_chunks != 1 and size <= CHUNK_BYTES
        self._column, self._mean_bytes = column, size // max(len(column), 1) + 1
        self._chunks = [column.combine_chunks()] if is_joined else column.chunks
        self._edges = np.cumsum([0, *map(len, self._chunks)])

    def take(self, rows: np.ndarray) -> Any:
        """These rows, as a chunked array."""
        runs = np.split(rows, self._cuts(rows))
        return pa.chunked_array([self._take_run(run) for run in runs], self._column.type)

    def _cuts(self, rows: np.ndarray) -> Any:
        """The places in ``rows`` at which a new chunk of output starts."""
        if self._column.type not in (pa.string(), pa.binary()):
            step = max(1, CHUNK_BYTES // self._mean_bytes)
            return range(step, len(rows), step)
        ends = self._lengths[rows].cumsum(dtype=np.int64)
        return np.flatnonzero(np.diff(ends // CHUNK_BYTES)) + 1

    @functools.cached_property
    def _lengths(self) -> np.ndarray:
        return pc.binary_length(self._column).fill_null(0).to_numpy()

    def _take_run(self, rows: np.ndarray) -> Any:
        if len(self._chunks) == 1 or not len(rows):
            return self._chunks[0].take(rows)
        owners = self._edges.searchsorted(rows, "right") - 1
        order = owners.argsort(kind="stable")
        chunks, starts = np.unique(owners[order], return_index=True)
        parts = [
            self._chunks[chunk].take(own - self._edges[chunk])
            for chunk, own in zip(chunks, np.split(rows[order], starts[1:]), strict=True)
        ]
        return pa.concat_arrays(parts).take(order.argsort())
