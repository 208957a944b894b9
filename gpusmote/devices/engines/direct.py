"""Shortlists from float64 products of the rows as they are, with a partial sort of each tile.

A pair costs more here than in the BLAS engine, but a row and a list entry cost almost nothing. That
suits few queries, few rows and long lists.
"""

from __future__ import annotations

import functools

import numpy as np

from gpusmote.devices.base import Array, Device
from gpusmote.devices.cpu import Cpu
from gpusmote.devices.engines.base import Engine, Jobs, Points

#: A distance's lowest bits are replaced by its row's position, so that one sort moves both.
POSITION_BITS = 24
_POSITION = (1 << POSITION_BITS) - 1
_NONE = int(np.float64(np.inf).view(np.int64))
_WORK_TO_SHARE = 1.5e7  # multiply-adds, under which starting threads costs more than it saves
_SORT_WORK = 80  # multiply-adds that take as long as sorting one pair
_MOST_CELLS = 1 << 21  # of the candidates of one tile


class Direct(Engine):
    """The native CPU engine for short searches. A job has one span."""

    settles = True

    def __init__(self, device: Device, *, bare: bool) -> None:
        super().__init__(device, np.float64)
        self.takes_bare_rows = bare

    def error(self, radius: Array, length: Array, dims: int) -> Array:
        rounding = super().error(radius, length, dims)
        return rounding + (radius * radius + rounding) * 2.0 ** (POSITION_BITS - 51) + 2.0**-1040

    def shortlist(
        self, points: Points, jobs: Jobs, m: int, ceiling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        pairs = int(np.diff(jobs.edges) @ (jobs.spans[:, 1] - jobs.spans[:, 0]))
        shared = pairs * (points.dims + _SORT_WORK) > _WORK_TO_SHARE * len(jobs.spans)
        device = self.device if shared else Cpu(threads=1)
        keys = np.full((len(jobs.queries), m), _NONE)
        for part, ((start, stop),) in jobs.each():
            found = _least_keys(device, points, jobs.queries[part], range(start, stop), m)
            keys[part, : found.shape[1]] = found
        ids = np.where(keys == _NONE, -1, keys & _POSITION)
        keys &= ~_POSITION
        return np.maximum(keys.view(np.float64), 0), ids


def _least_keys(
    device: Device, points: Points, queries: np.ndarray, pool: range, m: int
) -> np.ndarray:
    """For each query, the keys of its ``m`` nearest in the pool, in order."""
    coords, norms, dims, _ = points
    inside = pool.start <= queries[0] and queries[-1] < pool.stop
    if inside and 2 * len(queries) > len(pool) and dims >= device.threads * len(pool):
        tile = _all_products(device, coords[pool.start : pool.stop])[queries - pool.start]
        tile *= -2
        return np.sort(_keys(tile, norms[queries], norms, pool, m), axis=1)

    cells = device.tile * min(4, dims // 64 + 1)  # products of long rows favour large tiles
    width = min(len(pool), max(cells // min(len(queries), 256), 64 * m), _MOST_CELLS // dims + m)
    height = max(1, cells // width)
    if len(queries) <= height:  # so that each thread gets a tile
        width = min(width, max(m, -(-len(pool) // device.threads)))
    blocks = [queries[i : i + height] for i in range(0, len(queries), height)]
    spans = [pool[i : i + width] for i in range(0, len(pool), width)]

    def search(task: tuple[np.ndarray, range]) -> np.ndarray:
        some, span = task
        folded = np.multiply(coords.take(some, axis=0), -2, dtype=np.float64)
        return _keys(folded @ _wide(coords[span.start : span.stop]).T, norms[some], norms, span, m)

    found = device.map(search, [(some, span) for some in blocks for span in spans], "neighbours")
    rows = [np.hstack(found[i : i + len(spans)]) for i in range(0, len(found), len(spans))]
    return np.sort(np.concatenate(rows), axis=1)[:, :m]


def _all_products(device: Device, rows: np.ndarray) -> np.ndarray:
    """``rows @ rows.T`` for rows longer than their number. BLAS computes only half of it."""
    n, dims = rows.shape
    width = min(-(-dims // device.threads), max(8 * n, 4096))

    def product(start: int) -> np.ndarray:
        some = _wide(rows[:, start : start + width])
        return some @ some.T

    return functools.reduce(np.add, device.map(product, range(0, dims, width), "neighbours"))


def _keys(tile: np.ndarray, own: np.ndarray, norms: np.ndarray, span: range, m: int) -> np.ndarray:
    """The ``m`` least keys of each row, from a tile of -2 times the products with a span."""
    tile += norms[span.start : span.stop]
    tile += own[:, None]
    keys = tile.view(np.int64)  # which sort as the floats do, but for those that round below zero
    keys &= ~_POSITION
    keys |= np.arange(span.start, span.stop)
    if len(span) <= m:
        return keys
    keys.partition(m - 1, axis=1)
    return keys[:, :m].copy()


def _wide(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64, copy=False)
