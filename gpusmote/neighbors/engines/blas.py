"""Shortlists by tiled matrix products on the CPU: the twin of ``kernels/shortlist.cu``.

Two extra columns fold the norms into the product, so that BLAS writes finished distances. A tile
is then only compared with each query's current threshold, and the few values under it are sorted in
later. Among queries that are candidates too, a tile serves its rows and its columns.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.devices.base import ceil_div
from gpusmote.devices.cpu import Cpu
from gpusmote.neighbors.engines.base import Engine, Jobs, NeededGroups, Points, cut, ranges

# This is a tile's side. Smaller tiles suit the cache, but their threads queue for the GIL.
_SIDE = 800
_WORK_TO_SHARE = 3e7  # Under this many multiply-adds, starting threads costs more than it saves.
_SHORT_SEARCH = 2e7  # Under this many pairs, smaller tiles win by touching less fresh memory.
_TILES_PER_TASK = 16
_MOST_QUERIES = 24000  # At most this many queries are searched together in pruned groups.


class _Lists:
    """The best ``m`` candidates so far of each of a block of queries, kept in the output."""

    def __init__(self, values: np.ndarray, ids: np.ndarray, threshold: np.ndarray) -> None:
        self.values, self.ids, self.threshold = values, ids, threshold
        self._found: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._count = 0
        self._lock = threading.Lock()

    def part(self, queries: slice) -> _Lists:
        return _Lists(self.values[queries], self.ids[queries], self.threshold[queries])

    def offer(
        self, tile: np.ndarray, ids: np.ndarray, axis: int, which: np.ndarray | None = None
    ) -> None:
        """Take a contiguous tile of distances to the candidates ``ids``, which lie on ``axis``.

        The other axis has all the queries, or those that ``which`` names.
        """
        threshold = self.threshold if which is None else self.threshold.take(which)
        crowd = 2 * len(threshold) * self.ids.shape[1]
        hits = _under(
            tile, threshold, axis, min(crowd, tile.size // 16) if tile.size > crowd else np.inf
        )
        if hits is None:
            hits = _under(tile, np.minimum(threshold, self._bound(tile.T if axis else tile)), axis)
        if hits is None or not len(hits):
            return
        row = hits // tile.shape[1]
        column = hits - row * tile.shape[1]
        query, candidate = (column, row) if axis == 0 else (row, column)
        found = query if which is None else which.take(query), tile.take(hits), ids.take(candidate)
        with self._lock:
            self._found.append(found)
            self._count += len(hits)
            if self._count >= 2 * self.ids.size:
                self.merge_pending()

    def _bound(self, tile: np.ndarray) -> np.ndarray:
        """Just over a value that ``m`` of each column reach: the m-th least of some run minima."""
        m = self.ids.shape[1]
        run = max(1, len(tile) // (4 * m))
        minima = tile[: len(tile) // run * run].reshape(run, -1, tile.shape[1]).min(axis=0)
        minima = minima.T.copy()
        minima.sort(axis=1)
        return np.nextafter(minima[:, m - 1], np.inf)

    def merge_pending(self) -> None:
        """Sort the candidates found since the last call into the lists, and lower the threshold."""
        if not self._found:
            return
        n, m = self.ids.shape
        kept = np.repeat(np.arange(n), m), self.values.ravel(), self.ids.ravel()
        query, values, ids = map(np.concatenate, zip(kept, *self._found, strict=True))
        self._found, self._count = [], 0
        np.maximum(values, 0, out=values)
        sizes = np.bincount(query)
        best = _order(query, values, n)[(sizes.cumsum() - sizes)[:, None] + np.arange(m)]
        self.values[...], self.ids[...] = values.take(best), ids.take(best)
        self.threshold = np.minimum(self.threshold, self.values[:, -1])


def _under(
    tile: np.ndarray, threshold: np.ndarray, axis: int, most: float = np.inf
) -> np.ndarray | None:
    """The flat indices of the cells under their query's threshold; None if well over ``most``."""
    words = np.empty(ceil_div(tile.size, 8), np.uint64)
    words[-1] = 0
    under = words.view(bool)[: tile.size].reshape(tile.shape)
    if axis:
        np.less(tile, threshold[:, None], out=under)
    else:  # NumPy pays for each row that it broadcasts over, so make the rows longer
        even, long = len(tile) // 16 * 16, 16 * len(threshold)
        thresholds = threshold[None].repeat(16, axis=0).ravel()
        np.less(tile[:even].reshape(-1, long), thresholds, out=under[:even].reshape(-1, long))
        np.less(tile[even:], threshold, out=under[even:])
    some = words != 0  # few flags are found faster eight at a time
    if np.count_nonzero(some) > most:
        return None
    busy = some.nonzero()[0]
    flags = words.take(busy).view(bool).nonzero()[0]
    return busy.take(flags >> 3) * 8 + (flags & 7)


def _order(query: np.ndarray, values: np.ndarray, n_queries: int) -> np.ndarray:
    """The order by query, then by value (not negative)."""
    place_bits = len(values).bit_length()
    if values.dtype == np.float64 or place_bits + n_queries.bit_length() > 32:
        by_value = values.argsort()
        return by_value[query.astype(np.uint16)[by_value].argsort(kind="stable")]
    keys = query << 31
    keys |= values.view(np.int32) & 0x7FFFFFFF
    keys <<= place_bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << place_bits) - 1
    return keys


class Blas(Engine):
    """The native CPU engine in more than a few dimensions."""

    block_rows, group_rows = 1, 500
    self_cost = 0.55
    uses_norms = True
    # Products in float64 take only twice as long.
    prefers_long_lists = False

    def width(self, dims: int) -> int:
        return dims + 2

    def _prepare(self, points: Points) -> None:
        points.coords[:, -2], points.coords[:, -1] = points.norms, 1

    def _fold(self, points: Points, queries: np.ndarray) -> Any:
        """The queries as the right-hand side of :meth:`product`."""
        folded = points.coords.take(queries, axis=0)
        folded *= -2
        folded[:, -2], folded[:, -1] = 1, points.norms[queries]
        return folded

    def product(self, points: Points, candidates: np.ndarray, folded: Any) -> np.ndarray:
        """The tile of distances from some ascending candidates, with a column for each query."""
        first, last = candidates[0], candidates[-1]
        if last - first + 1 == len(candidates):
            return points.coords[first : last + 1] @ folded.T
        return points.coords.take(candidates, axis=0) @ folded.T

    def _start(self, points: Points, m: int, ceiling: np.ndarray) -> _Lists:
        self._prepare(points)
        values = np.full((len(ceiling), m), np.inf, self.dtype)
        with np.errstate(over="ignore"):  # A ceiling that is too high for the type is none.
            return _Lists(values, np.full(values.shape, -1), ceiling.astype(self.dtype))

    def shortlist_each(
        self, points: Points, needs: NeededGroups, m: int, ceiling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        out, n = self._start(points, m, ceiling), len(needs.queries)
        size = min(_MOST_QUERIES, (1 << 20) // m + 1, n // (2 * self.device.threads) + 256)

        def search(start: int) -> None:
            part = slice(start, min(start + size, n))
            lists, folded = out.part(part), self._fold(points, needs.queries[part])
            needed = needs.needed(part)
            for group in np.flatnonzero(needed.any(axis=1)).tolist():
                asking, rows = (
                    needed[group].nonzero()[0],
                    np.arange(*needs.edges[group : group + 2]),
                )
                for some in _pieces(rows, 2 * _SIDE):
                    for which in _pieces(asking, _SIDE**2 // len(some)):
                        lists.offer(
                            self.product(points, some, folded.take(which, 0)), some, 0, which
                        )
            lists.merge_pending()

        self.device.map(search, range(0, n, size), "neighbours")
        return out.values.astype(np.float64, copy=False), out.ids

    def shortlist(
        self, points: Points, jobs: Jobs, m: int, ceiling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        out = self._start(points, m, ceiling)
        pairs = len(ceiling) * len(points.norms)
        side = max(32, min(_SIDE // 2 if pairs < _SHORT_SEARCH else _SIDE, (1 << 20) // m))
        device = self.device if pairs * points.dims > _WORK_TO_SHARE else Cpu(threads=1)
        side = min(side, ceil_div(len(ceiling), device.threads))
        edges, job_of = cut(jobs.edges, side)
        parts = [slice(a, b) for a, b in zip(edges.tolist(), edges[1:].tolist(), strict=False)]
        lists = [out.part(part) for part in parts]

        def one_way(block: int, candidates: Callable[[], np.ndarray]) -> None:
            folded = self._fold(points, jobs.queries[parts[block]])
            for some in _pieces(candidates(), max(_SIDE**2 // len(lists[block].ids), m)):
                lists[block].offer(self.product(points, some, folded), some, 0)

        def both_ways(block: int, others: range) -> None:
            own = jobs.queries[parts[block]]
            folded = self._fold(points, own)
            for other in others:
                some = jobs.queries[parts[other]]
                tile = self.product(points, some, folded)
                lists[block].offer(tile, some, 0)
                if other != block:
                    lists[other].offer(tile, own, 1)

        first: list[Callable[[], None]] = []
        then: list[Callable[[], None]] = []
        block_edges = job_of.searchsorted(np.arange(len(jobs.edges))).tolist()
        for j, (part, spans) in enumerate(jobs.each()):
            blocks = range(block_edges[j], block_edges[j + 1])
            rest = _without(spans, jobs.queries[part]) if len(blocks) > 1 else None
            if rest is None:
                every = functools.partial(ranges, *spans.T)
                first += [functools.partial(one_way, block, every) for block in blocks]
                continue
            if len(rest):
                then += [functools.partial(one_way, block, rest.view) for block in blocks]
            for block in blocks:  # its own tile comes first, to set the threshold
                first.append(functools.partial(both_ways, block, range(block, block + 1)))
                later = range(block + 1, blocks.stop)
                then += [
                    functools.partial(both_ways, block, later[i : i + _TILES_PER_TASK])
                    for i in range(0, len(later), _TILES_PER_TASK)
                ]
        device.map(lambda task: task(), first + then, "neighbours")
        device.map(_Lists.merge_pending, lists)
        return out.values.astype(np.float64, copy=False), out.ids


def _pieces(items: np.ndarray, size: int) -> list[np.ndarray]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _without(spans: np.ndarray, queries: np.ndarray) -> np.ndarray | None:
    """The other candidates, if the queries are in order and all among those of a single span."""
    start, stop = spans[0]
    if len(spans) > 1 or queries[0] < start or queries[-1] >= stop or (np.diff(queries) <= 0).any():
        return None
    other = np.ones(stop - start, bool)
    other[queries - start] = False
    return start + np.flatnonzero(other)


class SparseBlas(Blas):
    """The same tiles from SciPy's sparse product; the points are a CSR array."""

    block_rows = group_rows = 0

    def _prepare(self, points: Points) -> None:
        pass

    def _fold(self, points: Points, queries: np.ndarray) -> Any:
        return (points.coords[queries] * -2).T.tocsr(), points.norms[queries]

    def product(self, points: Points, candidates: np.ndarray, folded: Any) -> np.ndarray:
        tile = (points.coords[candidates] @ folded[0]).toarray()
        tile += points.norms[candidates, None]
        tile += folded[1]
        return tile
