"""Pruning by ``kernels/groups.cu``. Its twin, ``cpu/pruning.py``, explains it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpusmote.devices import Array, kernels
from gpusmote.devices.base import ceil_div
from gpusmote.neighbors.cpu import pruning
from gpusmote.neighbors.cpu.bound import VANISHED
from gpusmote.neighbors.engines.base import Engine, Jobs, cut
from gpusmote.neighbors.engines.fused import MOST_GROUPS
from gpusmote.neighbors.gpu.space import GpuSpace
from gpusmote.neighbors.search.query import Query

_STRIP = 16  # It is the same in kernels/groups.cu.
_NUMBER = 2**32 - 1  # These bits of a sort key hold the row or query that is sorted.


def _allowance(space: GpuSpace, dtype: np.dtype) -> tuple[float, float, float]:
    """The ``Allowance`` of ``kernels/groups.cu``, for sums in ``dtype``.

    A score is rounded once for each coordinate, and its norm, which is summed in float64, at most
    as often. A row's coordinates are rounded twice. The margin and the comparison round numbers of
    up to 4 (|a|² + |b|² + L²) seven times. That is under 2 (dims + 8) roundings of eps / 2.

    Each of those may instead flush a number under ``tiny``, in each of four scores. A flushed
    coordinate loses 2 tiny |c|, which is under one more rounding of |c|², or else under ``tiny``.
    """
    number, steps = np.finfo(dtype), space.dims + 8
    blur = (space.blur_distance + VANISHED**0.5) * space.scale
    return math.expm1(steps * float(number.eps)), 16 * steps * float(number.tiny), blur


class GpuGroups:
    """k-means centres of a sample of the first ``size`` rows, and the rows' groups.

    Only the sample has groups until :meth:`groups` is called. Products are in the precision of the
    engine's sums: data that is too fine for float32 would not be pruned by it either.
    """

    #: All rows, in an order in which each group is one span, and each row's position in it.
    order: Array
    position: Array
    #: The share of the rows that a query measures, once :meth:`share` has estimated it.
    searched_share = 1.0

    def __init__(
        self, engine: Engine, space: GpuSpace, origin: Array, size: int, count: int
    ) -> None:
        self.space, self.size, self._count, self._dtype = space, size, count, engine.sum_dtype
        device, xp = space.device, space.device.xp
        folded = xp.zeros((space.dims, MOST_GROUPS), self._dtype)
        norms = xp.empty(count, self._dtype)
        self._arrays = origin, folded, norms
        self.group = xp.empty(len(space), np.int32)
        self._start_margins()
        picks = device.upload(pruning.sample_rows(size, count))
        fewest = np.int32(min(pruning.FEWEST_MEMBERS, len(picks) // count))
        self._launch("recentre", count, picks, len(picks), None, np.int32(1))
        for _ in range(pruning.ROUNDS):
            self._assign(picks, len(picks), None)
            self._launch("recentre", count, picks, len(picks), self.group, fewest)
        self._sort(picks, len(picks), None)

    def __len__(self) -> int:
        return self._count

    def _start_margins(self) -> None:
        space, keys = self.space, f"u{self._dtype.itemsize}"
        self._margins = space.device.xp.zeros((MOST_GROUPS, MOST_GROUPS), keys)
        self._centres = kernels.pack(
            kernels.CENTRES, *self._arrays, self._margins, len(self), space.scale
        )

    def _launch(self, name: str, blocks: int, *args: Any) -> None:
        name = f"{name}<{kernels.C_TYPES[self._dtype.name]}>"
        self.space.device.launch(name, (blocks,), self.space.rows, self._centres, *args)

    def _assign(self, rows: Array | None, n: int, tagged: Array | None) -> None:
        self._launch("assign", ceil_div(n, _STRIP), rows, n, self.size, self.group, tagged)

    def _sort(self, rows: Array | None, n: int, position: Array | None) -> None:
        """Find the groups of ``n`` rows, their margins, and their order."""
        device = self.space.device
        tagged = device.xp.empty(n, np.uint64)
        self._edges = device.xp.empty(len(self) + 1, np.int64)
        self._assign(rows, n, tagged)
        self.order = device.order(tagged, _NUMBER, position, self._edges)
        self._host_edges = device.download(self._edges)

    def share(self, query: Query, sample: np.ndarray, reach: Array) -> tuple[float, float]:
        """The mean shares of the rows in some queries' own groups, and in others that they need."""
        device, n = self.space.device, len(sample)
        index = device.upload(sample)
        self._assign(device.take(query.rows, index), n, None)
        _, sizes = self._needs(query.rows, index, np.arange(n + 1), reach, pruning.SAMPLE_MARGIN)
        shares = np.diff(self._host_edges) / self._host_edges[-1]
        own = float(shares @ shares)
        self.searched_share = max(own, sizes.mean() / self._host_edges[-1])
        return own, self.searched_share - own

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
        span_edges = np.arange(len(edges)) * spans.shape[1]
        return Jobs(points, edges, spans.reshape(-1, 2), span_edges, sizes)

    def _needs(
        self, queries: Array | None, index: Array, edges: np.ndarray, reach: Array, trust: float
    ) -> tuple[Array, np.ndarray]:
        device, blocks, most_spans = self.space.device, len(edges) - 1, len(self) // 2 + 2
        spans = device.xp.empty((blocks, most_spans, 2), np.int32)
        sizes = device.xp.empty(blocks, np.int64)
        allowance = kernels.pack(kernels.ALLOWANCE, *_allowance(self.space, self._dtype))
        groups = allowance, trust, self._edges, self.group
        asked = queries, index, device.upload(edges), reach
        self._launch("needs", blocks, *groups, *asked, most_spans, spans, sizes)
        return spans, device.download(sizes)
