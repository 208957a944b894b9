"""Shortlists from tall tiles, each of which has all or many of its queries' candidates.

A query's m nearest lie in the m heats of candidates that have the least minima. So a tile is read
once, for those minima, and only about the square root of its cells are sorted.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.cpu import Cpu
from gpusmote.devices.engines.base import Jobs

#: A *key* is a float64 distance whose lowest bits are replaced by a position, so that one sort
#: moves both. That changes no float32.
POSITION_BITS = 24
_POSITION = (1 << POSITION_BITS) - 1
_NONE = int(np.float64(np.inf).view(np.int64))
_WORK_TO_SHARE = 1.5e7  # multiply-adds, under which starting threads costs more than it saves
_PAIR_WORK = 20  # multiply-adds that take as long as the rest of a pair's work
_TILE_BYTES = 1 << 21
_LEAST_QUERIES = 96  # in a tile, or the product runs well under its best speed
_MOST_CELLS = 1 << 21  # of the candidates of one tile
#: A product that copies its operands takes this many columns at a time.
MOST_COLUMNS = 2048

#: Writes the distances from a span of points, with a column for each of some queries.
Product = Callable[[range, np.ndarray, np.ndarray], object]


def shortlist(
    device: Device, product: Product, dtype: np.dtype, dims: int, jobs: Jobs, m: int
) -> tuple[np.ndarray, np.ndarray]:
    """An engine's ``shortlist``, for jobs that have one span each."""
    pairs = int(np.diff(jobs.edges) @ (jobs.spans[:, 1] - jobs.spans[:, 0]))
    if pairs * (dims + _PAIR_WORK) * dtype.itemsize < 4 * _WORK_TO_SHARE * len(jobs.spans) ** 0.5:
        device = Cpu(threads=1)
    threads = max(1, device.threads // len(jobs.spans))
    tasks: list[tuple[slice, list[range]]] = []
    for part, ((start, stop),) in jobs.each():
        width, height = _shape(part.stop - part.start, stop - start, dtype, dims, m, threads)
        spans = [range(i, min(i + height, stop)) for i in range(start, stop, height)]
        blocks = [slice(i, min(i + width, part.stop)) for i in range(part.start, part.stop, width)]
        shares = min(len(spans), max(-(-threads // len(blocks)), len(spans) // 32))
        tasks += [(block, spans[i::shares]) for block in blocks for i in range(shares)]

    own = threading.local()  # a thread reuses its tile, since fresh memory is slow to touch

    def search(task: tuple[slice, list[range]]) -> np.ndarray:
        queries, found = jobs.queries[task[0]], []
        for span in task[1]:
            heat = max(1, math.isqrt(len(span) // (2 * m)))
            size = -(-len(span) // heat) * heat * len(queries)
            if len(getattr(own, "cells", ())) < size:
                own.cells = np.empty(size, dtype)
            tile = own.cells[:size].reshape(-1, len(queries))
            tile[len(span) :] = np.inf
            product(span, queries, tile[: len(span)])
            found.append(least(tile, m, heat) + span.start)
        return _first(np.concatenate(found, axis=1), m)

    keys, last = np.full((len(jobs.queries), m), _NONE), None
    for (block, _), found in zip(tasks, device.map(search, tasks, "neighbours"), strict=True):
        found = _first(np.hstack([keys[block], found]), m) if block == last else found
        keys[block, : found.shape[1]], last = found, block
    return unpack(keys)


def _shape(
    queries: int, pool: int, dtype: np.dtype, dims: int, m: int, threads: int
) -> tuple[int, int]:
    """The queries and the candidates of a tile."""
    cells = _TILE_BYTES // dtype.itemsize
    least_queries = min(max(queries, 32), max(_LEAST_QUERIES, min(dims, 512)))
    tallest = _MOST_CELLS // min(dims, MOST_COLUMNS) + m
    height = min(pool, max(cells // least_queries, 32 * m), tallest)
    height = -(-pool // -(-pool // height))
    blocks = -(-queries // max(1, cells // height))
    if blocks < threads and queries < threads * _LEAST_QUERIES:  # share the candidates too
        blocks = max(blocks, queries // _LEAST_QUERIES)
        return -(-queries // blocks), min(height, max(m, -(-pool * blocks // threads)))
    return -(-queries // (-(-blocks // threads) * threads)), height


def least(tile: np.ndarray, m: int, heat: int = 1) -> np.ndarray:
    """A row of the ``m`` least keys of each column. ``heat`` divides the tile's height."""
    n_heats, width = len(tile) // heat, tile.shape[1]
    minima = tile if heat == 1 else tile.reshape(heat, n_heats, width).min(axis=0)
    keys = _first(_keys(minima.T, np.arange(n_heats)), m)
    if heat == 1:
        return keys
    rows = (keys & _POSITION)[:, None, :] + np.arange(0, len(tile), n_heats)[:, None]
    rows = rows.reshape(width, -1)
    return _first(_keys(tile.take(rows * width + np.arange(width)[:, None]), rows), m)


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances and positions in some rows of keys, in order. The keys are overwritten."""
    keys.sort(axis=1)
    ids = np.where(keys >= _NONE, -1, keys & _POSITION)
    keys &= ~_POSITION
    return np.maximum(keys.view(np.float64), 0), ids


def _keys(distances: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """They sort as the distances do, but for those that round below zero, which count as zero."""
    keys = distances.astype(np.float64, order="C").view(np.int64)
    if distances.dtype == np.float64:
        keys &= ~_POSITION
    keys |= positions
    return keys


def _first(keys: np.ndarray, m: int) -> np.ndarray:
    if keys.shape[1] <= m:
        return keys
    keys.partition(m - 1, axis=1)
    return keys[:, :m].copy()
