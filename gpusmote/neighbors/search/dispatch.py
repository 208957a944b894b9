"""Takes a search to its device, in tiles if it does not fit there, and picks its engine.

On the CPU, the Numba tree takes dense numbers that fill few dimensions, if it is loaded. SciPy's
tree takes those that fill fewer still, and tiled products take the rest. ``suits_a_tree`` estimates
the dimensions from a sample.
"""

from __future__ import annotations

import contextlib
import functools

import numpy as np

from gpusmote.devices import Array, Block, Cpu, Device, Features
from gpusmote.errors import check_memory
from gpusmote.neighbors.cpu import kdtree
from gpusmote.neighbors.cpu.search import suits_a_tree
from gpusmote.neighbors.cpu.sparse import SparseSpace
from gpusmote.neighbors.engines import Size, ladder
from gpusmote.neighbors.engines.ivf import Ivf
from gpusmote.neighbors.engines.tree import Tree
from gpusmote.neighbors.gpu import race
from gpusmote.neighbors.gpu.search import is_small, search_for
from gpusmote.neighbors.gpu.space import GpuSpace, dense_space
from gpusmote.neighbors.search.approximate import approximate
from gpusmote.neighbors.search.duplicates import without_copies
from gpusmote.neighbors.search.many_levels import by_levels
from gpusmote.neighbors.search.query import Query
from gpusmote.neighbors.search.space import Space


def bytes_per_row(dims: int, k: int) -> int:
    """What a GPU search holds for each row at its peak: values, points and lists."""
    return 24 * (dims + 8) + 160 * (k + 4)


def usual_bytes_per_row(dims: int, k: int) -> int:
    """The same where most queries are certified in one round, and few rows are copies."""
    return 4 * (dims + 32) + 48 * (k + 8)


def _moved(space: Space, device: Device) -> Space:
    """A space in the form in which that device searches it."""
    if isinstance(space, SparseSpace):
        return space.compacted()
    if device.name == space.device.name:
        return space
    values, codes, profiles, penalty = space.features
    values = device.upload(space.device.download(values))
    codes, profiles = (
        None if array is None else device.upload(space.device.download(array))
        for array in (codes, profiles)
    )
    if device.is_gpu:  # It takes float64, and only this kernel widens with subnormals intact.
        values = device.gather(Block(values, values.dtype.name), device.xp.arange(len(space)))
    return dense_space(device, Features(values, codes, profiles, penalty), *space.extent)


class Dispatcher:
    """Answers queries with one choice of engine, and remembers what ran."""

    def __init__(self, engine: str) -> None:
        self._choice = engine
        self.engine: str | None = None
        #: The lowest recall measured by an approximate search.
        self.recall = 1.0

    def nearest(self, space: Space, query: Query, device: Device) -> Array:
        """Positions of each query's nearest rows by (distance, position), padded with -1.

        They are found on ``device``, and returned on the space's own.
        """
        data_device = space.device
        if space.sparse:
            device = data_device
        if device.name != data_device.name:
            query = query._replace(rows=data_device.download(query.rows))
        with device.scope(), device.work_space():
            if device.name == data_device.name and self._scans(space, query):
                return self._nearest(space, query)[1]
            if device.is_gpu:
                each = bytes_per_row(space.dims, query.k) * 4 // 3
                free = device.free_bytes(len(space) * each)
                if len(space) > (room := free // each):
                    check_memory(
                        4 * query.k * each,
                        free,
                        device.name,
                        "The work space for the smallest tile of a search would take",
                        "Pass {device:cpu}.",
                    )
                    return data_device.upload(self._in_tiles(space, query, device, room // 2))
            ids = self._nearest(_moved(space, device), query)[1]
            if device.name == data_device.name:
                return ids
            ids = device.download(ids)
        return data_device.upload(ids)

    def _scans(self, space: Space, query: Query) -> bool:
        """Whether a GPU would answer with one scan, which needs no work space."""
        if self._choice not in ("auto", "native") or not isinstance(space, GpuSpace):
            return False
        return is_small(space.device.card, space.dims, query)

    def _nearest(self, space: Space, query: Query) -> tuple[Array, Array]:
        if self._scans(space, query):
            self.engine = self.engine or "native"
            return search_for(space, query).scan_all()
        space.device.expect(len(space) * usual_bytes_per_row(space.dims, query.k))
        query = query.on(space.device)
        if self._choice == "ivf" or space.features.codes is None:
            return self._by_kdtree(space, query) or without_copies(space, query, self._search)

        def search(space: Space, query: Query) -> tuple[Array, Array]:
            # Once its columns of many levels are split off, a space may have only numbers left.
            return self._by_kdtree(space, query) or self._search(space, query)

        return without_copies(space, query, functools.partial(by_levels, search=search))

    def _by_kdtree(self, space: Space, query: Query) -> tuple[Array, Array] | None:
        """The answer of the compiled tree, if that is the engine for this query."""
        if space.device.is_gpu or self._choice not in ("auto", "numba"):
            return None
        if not (loops := kdtree.loops_for(space, query, is_required=self._choice == "numba")):
            return None
        self.engine = "numba"
        return kdtree.nearest(loops, space.device, space.features.values, query)

    def _search(self, space: Space, query: Query) -> tuple[Array, Array]:
        is_dense_on_cpu = not (space.device.is_gpu or space.sparse)
        most_dims = Tree.most_dims(int(query.sizes.max()), len(query.rows))
        is_narrow = is_dense_on_cpu and suits_a_tree(space, query, most_dims)
        size = Size(len(space), space.dims, len(query.pools), query.k, is_narrow)
        engines = ladder(self._choice, space.device, size, space.sparse)
        if space.sparse and space.is_whole:  # Counts tie, and only float64 orders them at once.
            engines = engines[-1:]
        if self._choice == "auto" and engines[0].name == "faiss" and isinstance(space, GpuSpace):
            self.engine, distances, ids = race.search(space, query, engines)
            return distances, ids
        with contextlib.closing(engines[0]):
            self.engine = engines[0].name
            if not isinstance(engines[0], Ivf):
                return search_for(space, query).run(engines)
            distances, ids, recall = approximate(space, query, engines[0], engines[1:])
        self.recall = min(self.recall, recall)
        return distances, ids

    def _in_tiles(self, space: Space, query: Query, device: Device, side: int) -> np.ndarray:
        """Search ``side`` queries against ``side`` candidates at a time, and merge on the host."""
        answers, host = [], Cpu(device.threads)
        query = query._replace(rows=space.device.download(query.rows))
        segments = np.split(query.rows, query.starts[1:-1])
        for segment_rows, (start, stop) in zip(segments, query.spans.tolist(), strict=True):
            for rows in (segment_rows[i : i + side] for i in range(0, len(segment_rows), side)):
                best = np.empty((len(rows), 0)), np.empty((len(rows), 0), np.int64)
                for first in range(start, stop, side):
                    pool = np.arange(first, min(first + side, stop))
                    edges = np.array([0, len(pool), len(pool) + len(rows)])
                    part = Query(np.arange(*edges[1:]), query.k, edges, np.zeros(2, np.int64))
                    tile = _moved(space.take(np.append(pool, rows)), device)
                    distances, ids = map(device.download, self._nearest(tile, part))
                    ids = np.hstack([best[1], np.where(ids < 0, -1, ids + first)])
                    best = host.smallest(np.hstack([best[0], distances]), ids, query.k)
                answers.append(best[1])
        return np.concatenate(answers)
