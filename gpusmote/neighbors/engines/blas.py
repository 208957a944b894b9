"""Shortlists by tiled matrix products on the CPU: the twin of ``kernels/shortlist.cu``.

Two extra columns fold the norms into the product, so that BLAS writes finished distances. A tile
is then only compared with each query's current threshold, and the few values under it are sorted in
later. Among queries that are candidates too, a tile serves its rows and its columns, which saves
a third of the time on wide rows. Two threads may then offer tiles to the same lists.
"""

from __future__ import annotations

import itertools
import threading
from typing import Any

import numpy as np

from gpusmote.devices.base import ceil_div
from gpusmote.devices.cpu import Cpu
from gpusmote.neighbors.engines.base import Engine, Jobs, NeededGroups, Points, cut, ranges

# This is a tile's side. Smaller tiles suit the cache, but their threads queue for the GIL.
_SIDE = 800
_WORK_TO_SHARE = 3e7  # Under this many multiply-adds, starting threads costs more than it saves.
_MOST_ENTRIES = 1 << 20  # The lists of a block of queries have at most this many entries.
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
        most = min(crowd, tile.size // 16) if tile.size > crowd else np.inf
        hits = _under(tile, threshold, axis, most)
        if hits is None:  # The thresholds are still too high, so the tile itself lowers them.
            hits = _under(tile, np.minimum(threshold, self._bound(tile.T if axis else tile)), axis)
        assert hits is not None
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
        by_value, sizes = values.argsort(), np.bincount(query)
        # NumPy's stable sort takes linear time on 16 bits, which hold any block's queries.
        order = by_value.take(query.astype(np.uint16).take(by_value).argsort(kind="stable"))
        best = order.take((sizes.cumsum() - sizes)[:, None] + np.arange(m))
        self.values[...], self.ids[...] = values.take(best), ids.take(best)
        self.threshold = np.minimum(self.threshold, self.values[:, -1])


def _under(
    tile: np.ndarray, threshold: np.ndarray, axis: int, most: float = np.inf
) -> np.ndarray | None:
    """The flat indices of the cells under their query's threshold; None if well over ``most``.

    This is ``np.flatnonzero(tile < threshold)``, with which a large search takes a fifth longer.
    Few flags are set, so they are read eight at a time, as words.
    """
    words = np.empty(ceil_div(tile.size, 8), np.uint64)
    words[-1] = 0
    under = words.view(bool)[: tile.size].reshape(tile.shape)
    if axis:
        np.less(tile, threshold[:, None], out=under)
    else:  # NumPy pays for each row that it broadcasts over, so 16 rows are taken as one.
        even, long = len(tile) // 16 * 16, 16 * len(threshold)
        thresholds = threshold[None].repeat(16, axis=0).ravel()
        np.less(tile[:even].reshape(-1, long), thresholds, out=under[:even].reshape(-1, long))
        np.less(tile[even:], threshold, out=under[even:])
    some = words != 0
    if np.count_nonzero(some) > most:
        return None
    busy = some.nonzero()[0]
    flags = words.take(busy).view(bool).nonzero()[0]
    return busy.take(flags >> 3) * 8 + (flags & 7)


class Blas(Engine):
    """The native CPU engine in more than a few dimensions."""

    block_rows, group_rows = 1, 500
    self_cost = 0.55
    uses_norms = True
    # Products in float64 take only twice as long.
    prefers_long_lists = False

    def width(self, dims: int) -> int:
        return dims + 2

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
        points.coords[:, -2], points.coords[:, -1] = points.norms, 1
        values = np.full((len(ceiling), m), np.inf, self.dtype)
        with np.errstate(over="ignore"):  # A ceiling that is too high for the type is none.
            return _Lists(values, np.full(values.shape, -1), ceiling.astype(self.dtype))

    def shortlist_each(
        self, points: Points, needs: NeededGroups, m: int, ceiling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        out, n = self._start(points, m, ceiling), len(needs.queries)
        size = min(_MOST_QUERIES, _MOST_ENTRIES // m + 1, n // (2 * self.device.threads) + 256)

        def search(start: int) -> None:
            part = slice(start, min(start + size, n))
            lists, folded = out.part(part), self._fold(points, needs.queries[part])
            needed = needs.needed(part)
            for group in np.flatnonzero(needed.any(axis=1)).tolist():
                asking = np.flatnonzero(needed[group])
                rows = np.arange(needs.edges[group], needs.edges[group + 1])
                for some in _pieces(rows, 2 * _SIDE):
                    for which in _pieces(asking, _SIDE**2 // len(some)):
                        tile = self.product(points, some, folded.take(which, axis=0))
                        lists.offer(tile, some, 0, which)
            lists.merge_pending()

        self.device.map(search, range(0, n, size), "neighbours")
        return out.values.astype(np.float64, copy=False), out.ids

    def shortlist(
        self, points: Points, jobs: Jobs, m: int, ceiling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        out = self._start(points, m, ceiling)
        work = len(ceiling) * len(points.norms) * points.dims
        device = self.device if work > _WORK_TO_SHARE else Cpu(threads=1)
        side = min(_SIDE, max(32, _MOST_ENTRIES // m), ceil_div(len(ceiling), device.threads))
        edges, job_of = cut(jobs.edges, side)
        parts = list(itertools.starmap(slice, itertools.pairwise(edges.tolist())))
        lists = [out.part(part) for part in parts]

        def search(task: tuple[int, range, np.ndarray]) -> None:
            """Compare a block with some blocks of queries, for both, and with the other rows."""
            block, partners, rest = task
            own = jobs.queries[parts[block]]
            folded = self._fold(points, own)
            for partner in partners:
                some = jobs.queries[parts[partner]]
                tile = self.product(points, some, folded)
                lists[block].offer(tile, some, 0)
                if partner != block:
                    lists[partner].offer(tile, own, 1)
            # Tiles stay short, since ties could let all of the first one through.
            for some in _pieces(rest, min(_SIDE**2 // len(own), 4 * _SIDE)):
                lists[block].offer(self.product(points, some, folded), some, 0)

        tasks = []
        for job, (part, spans) in enumerate(jobs.each()):
            first, last = job_of.searchsorted([job, job + 1]).tolist()
            queries, rest = jobs.queries[part], ranges(*spans.T)
            if last - first > 1 and np.isin(queries, rest).all():
                rest = np.setdiff1d(rest, queries, assume_unique=True)
                tasks += [(block, range(block, last), rest) for block in range(first, last)]
            else:
                tasks += [(block, range(0), rest) for block in range(first, last)]
        device.map(search, tasks, "neighbours")
        device.map(_Lists.merge_pending, lists)
        return out.values.astype(np.float64, copy=False), out.ids


def _pieces(items: np.ndarray, size: int) -> list[np.ndarray]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class SparseBlas(Blas):
    """The same tiles for sparse rows. SciPy's product adds the terms of their rare columns."""

    group_rows = 0

    def _fold(self, points: Points, queries: np.ndarray) -> Any:
        return super()._fold(points, queries), (points.rare[queries] * -2).T.tocsr()

    def product(self, points: Points, candidates: np.ndarray, folded: Any) -> np.ndarray:
        common, rare = folded
        tile = super().product(points, candidates, common)
        terms = (points.rare[candidates] @ rare).tocoo(copy=False)
        np.add.at(tile.ravel(), terms.row * tile.shape[1] + terms.col, terms.data)
        return tile
