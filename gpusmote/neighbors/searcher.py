"""Takes a search to its device, in tiles if it does not fit there."""

from __future__ import annotations

import numpy as np

from gpusmote.devices import Array, Device
from gpusmote.devices.base import size_text
from gpusmote.devices.engines import Ivf, Size, ladder
from gpusmote.neighbors.approximate import approximate
from gpusmote.neighbors.certified import Search
from gpusmote.neighbors.duplicates import without_copies
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.space import Space


def bytes_per_row(dims: int, k: int) -> int:
    """What a GPU search holds for each row at its peak: values, points and lists."""
    return 24 * (dims + 8) + 160 * (k + 4)


class Searcher:
    """Answers queries with one choice of engine, and remembers what ran."""

    def __init__(self, engine: str) -> None:
        self._choice = engine
        self.engine: str | None = None
        #: The lowest recall measured by an approximate search.
        self.recall = 1.0

    def nearest(self, space: Space, query: Query, device: Device) -> np.ndarray:
        """Positions of each query's nearest rows by (distance, position), padded with -1."""
        with device.scope():
            if device.is_gpu:
                needed, free = bytes_per_row(space.dims, query.k), device.free_bytes()
                room = free * 3 // (4 * needed)
                if len(space) > room:
                    if space.device.is_gpu or room < 4 * query.k:
                        raise MemoryError(
                            f"Searching {len(space):,} rows needs {size_text(len(space) * needed)} "
                            f"of work space, and {device.name} has {size_text(free)} free. Pass "
                            "host data, which is searched in tiles, or device='cpu'."
                        )
                    return self._in_tiles(space, query, device, room // 2)
            return device.download(without_copies(space.on(device), query, self._search)[1])

    def _search(self, space: Space, query: Query) -> tuple[Array, Array]:
        size = Size(len(space), space.dims, len(query.pools), len(query.rows), query.pairs, query.k)
        engines = ladder(self._choice, space.device, size, space.sparse)
        self.engine = engines[0].name
        if not isinstance(engines[0], Ivf):
            return Search(space, query).run(engines)
        distances, ids, recall = approximate(space, query, engines[0], engines[1:])
        self.recall = min(self.recall, recall)
        return distances, ids

    def _in_tiles(self, space: Space, query: Query, device: Device, side: int) -> np.ndarray:
        """Search ``side`` queries against ``side`` candidates at a time, and merge on the host."""
        answers = []
        for segment_rows in np.split(query.rows, query.rows.searchsorted(query.edges[1:-1])):
            for rows in (segment_rows[i : i + side] for i in range(0, len(segment_rows), side)):
                best = np.empty((len(rows), 0)), np.empty((len(rows), 0), np.int64)
                start, stop = query.spans(rows[:1])[0]
                for first in range(start, stop, side):
                    pool = np.arange(first, min(first + side, stop))
                    edges = np.array([0, len(pool), len(pool) + len(rows)])
                    part = Query(np.arange(*edges[1:]), query.k, edges, np.zeros(2, np.int64))
                    tile = space.take(np.append(pool, rows)).on(device)
                    distances, ids = map(device.download, without_copies(tile, part, self._search))
                    ids = np.hstack([best[1], np.where(ids < 0, -1, ids + first)])
                    best = space.device.smallest(np.hstack([best[0], distances]), ids, query.k)
                answers.append(best[1])
        return np.concatenate(answers)
