"""Pruning on a GPU, by ``kernels/groups.cu``. ``pruning.py`` explains it, and is its twin."""

from __future__ import annotations

import numpy as np

from gpusmote.devices import Array, kernels
from gpusmote.devices.base import ceil_div
from gpusmote.neighbors import pruning
from gpusmote.neighbors.engines import Jobs, cut
from gpusmote.neighbors.engines.fused import MOST_GROUPS
from gpusmote.neighbors.gpu_space import GpuSpace
from gpusmote.neighbors.query import Query

_STRIP = 16  # It is the same in kernels/groups.cu.
_NUMBER = 2**32 - 1  # These bits of a sort key hold the row or query that is sorted.


class GpuGroups:
    """k-means centres of a sample of the first ``size`` rows, and the rows' groups.

    Only the sample has groups until :meth:`groups` is called.
    """

    #: All rows, in an order in which each group is one span, and each row's position in it.
    order: Array
    position: Array

    def __init__(self, space: GpuSpace, origin: Array, size: int, count: int) -> None:
        self.space, self.size, self._count = space, size, count
        device, xp = space.device, space.device.xp
        self._arrays = (
            origin,
            xp.zeros((space.dims, MOST_GROUPS), np.float64),
            xp.empty(count, np.float64),
        )
        self.group = xp.empty(len(space), np.int32)
        self._start_margins()
        picks = device.upload(pruning.sample_rows(size, count))
        fewest = np.int32(min(pruning.FEWEST_MEMBERS, len(picks) // count))
        common = space.rows, self._centres, picks, len(picks)
        device.launch("recentre", (count,), *common, None, np.int32(1))
        for _ in range(pruning.ROUNDS):
            self._assign(picks, len(picks), None)
            device.launch("recentre", (count,), *common, self.group, fewest)
        self._sort(picks, len(picks), None)

    def __len__(self) -> int:
        return self._count

    def _start_margins(self) -> None:
        self._margins = self.space.device.xp.zeros((MOST_GROUPS, MOST_GROUPS), np.uint64)
        self._centres = kernels.pack(kernels.CENTRES, *self._arrays, self._margins, len(self))

    def _assign(self, rows: Array | None, n: int, tagged: Array | None) -> None:
        args = self.space.rows, self._centres, rows, n, self.size, self.group, tagged
        self.space.device.launch("assign", (ceil_div(n, _STRIP),), *args)

    def _sort(self, rows: Array | None, n: int, position: Array | None) -> None:
        """Find the groups of ``n`` rows, their margins, and their order."""
        device = self.space.device
        tagged, self._edges = (
            device.xp.empty(n, np.uint64),
            device.xp.empty(len(self) + 1, np.int64),
        )
        self._assign(rows, n, tagged)
        self.order = device.order(tagged, _NUMBER, position, self._edges)
        self._host_edges = device.download(self._edges)

    def share(self, query: Query, sample: np.ndarray, reach: Array) -> tuple[float, float]:
        """The mean shares of the rows in some queries' own groups, and in others that they need."""
        device, n = self.space.device, len(sample)
        self._assign(device.upload(query.rows[sample]), n, None)
        queries, index = device.upload_index(query.rows), device.upload(sample)
        _, sizes = self._needs(queries, index, np.arange(n + 1), reach, pruning.SAMPLE_MARGIN)
        shares = np.diff(self._host_edges) / self._host_edges[-1]
        own = float(shares @ shares)
        return own, max(0.0, sizes.mean() / self._host_edges[-1] - own)

    def groups(self) -> GpuGroups:
        """Give every row its group."""
        self._start_margins()
        self.position = self.space.device.xp.empty(len(self.space), np.int64)
        self._sort(None, len(self.space), self.position)
        return self

    def sort_queries(self, tagged: Array) -> tuple[Array, np.ndarray]:
        """The queries that ``aim`` tagged, in order, and on the host where each group's begin."""
        device = self.space.device
        edges = device.xp.empty(len(self) + 1, np.int64)
        return device.order(tagged, _NUMBER, None, edges), device.download(edges)

    def own_jobs(self, points: Array, edges: np.ndarray) -> Jobs:
        """Jobs that search the own group of each of some sorted queries, given as ``points``."""
        asking = np.flatnonzero(np.diff(edges))
        spans = np.stack([self._host_edges[asking], self._host_edges[asking + 1]], axis=1)
        # A query from outside the pool may have an empty group. Any rows will then do.
        spans[spans[:, 0] == spans[:, 1]] = 0, min(self.size, self.size // len(self) + 1)
        return Jobs(points, np.append(edges[asking], edges[-1]), spans, np.arange(len(asking) + 1))

    def needed_jobs(
        self,
        points: Array,
        edges: np.ndarray,
        queries: Array,
        index: Array,
        reach: Array,
        rows: int,
    ) -> Jobs:
        """Jobs in which each block of ``rows`` queries searches all groups that any of them needs.

        Sorted queries of one group have a similar reach, so those that need few go together.
        """
        edges, _ = cut(edges, rows)
        spans, sizes = self._needs(queries, index, edges, reach, 1.0)
        return Jobs(
            points, edges, spans.reshape(-1, 2), np.arange(len(edges)) * spans.shape[1], sizes
        )

    def _needs(
        self, queries: Array | None, index: Array, edges: np.ndarray, reach: Array, trust: float
    ) -> tuple[Array, np.ndarray]:
        device, blocks, most_spans = self.space.device, len(edges) - 1, len(self) // 2 + 2
        spans = device.xp.empty((blocks, most_spans, 2), np.int32)
        sizes = device.xp.empty(blocks, np.int64)
        device.launch(
            "needs",
            (blocks,),
            *(self.space.rows, self._centres, trust, self._edges, self.group, queries, index),
            *(device.upload(edges), reach, self.space.blur_distance, most_spans, spans, sizes),
        )
        return spans, device.download(sizes)
