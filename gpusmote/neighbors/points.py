"""Exact searches among points that are not rows of X, on an index's device and engine."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

from gpusmote.containers import Table
from gpusmote.containers.arrays.dense import ArrayTable
from gpusmote.containers.arrays.sparse import SparseTable
from gpusmote.devices import Array, Cpu, Device, fixed_sum
from gpusmote.neighbors import Space
from gpusmote.neighbors.distance.columns import Metric, Statistics
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.index import NeighborIndex, listed_distances

_SPARE = 4
_FAR = 2.0**20  # A sentinel has a squared length of this many times the median.


def nearest(index: NeighborIndex, device: Device, pool: Any, queries: Any, k: int) -> Array:
    """The positions of each query's ``k`` nearest in ``pool``.

    Both are arrays of ``device``, or sparse arrays. The answer is on that device.
    """
    size = pool.shape[0]
    if sparse.issparse(pool):
        host = Cpu(device.threads, device.progress)
        table: Table = SparseTable(sparse.vstack([pool, queries], format="csr"), host)
    else:
        table = ArrayTable(device.xp.concatenate([pool, queries]), device)
    index.choose_device(queries.shape[0], queries.shape[0] * size, table.n_rows)
    every = table.device.xp.arange(table.n_rows)
    distance = Distance(table, Statistics(table, Metric()))
    space = distance.space(every, np.array([0, len(every)]), None)
    assert space is not None
    return device.upload(index.from_outside(space, size, k))


def farthest(index: NeighborIndex, space: Space, rows: Array, pool: Array, k: int) -> Array:
    """The exact squared distances from each row to its ``k`` farthest in ``pool``, descending.

    ``space`` holds all rows of X. A list of candidates counts only if it goes on so far past the
    k-th that rounding cannot have left out a further row. Otherwise the whole pool is measured.
    """
    device, xp, length = space.device, space.device.xp, min(k + _SPARE, len(pool))
    # A few sentinels would set the rounding for all rows, so they get a search of their own.
    norms = device.upload(_norms(_coordinates(space, pool)))
    is_far = norms > _FAR * xp.sort(norms)[len(pool) // 2]
    if length < len(pool) and 0 < len(far := pool[is_far]) <= len(pool) // 8:
        pools = far, pool[~is_far]
        both = [farthest(index, space, rows, some, min(k, len(some))) for some in pools]
        return -xp.sort(-xp.concatenate(both, axis=1), axis=1)[:, :k]
    listed, error = _about_farthest(index, space, rows, pool, length)
    found = -xp.sort(-listed_distances(space, rows, listed), axis=1)
    if length < len(pool):
        if space.is_whole:  # Whole distances that differ by less than 1 are equal.
            error = xp.where(error < 1, 0.0, error)
        if len(unsure := xp.flatnonzero(found[:, k - 1] < found[:, -1] + error)):
            found[unsure, :k] = _scan_farthest(space, rows[unsure], pool, k)
    return found[:, :k]


def _scan_farthest(space: Space, rows: Array, pool: Array, k: int) -> Array:
    device, xp, size = space.device, space.device.xp, len(pool)
    scan = space.take(xp.concatenate([pool, rows])).scanner(0, size)

    def measure(part: slice) -> Array:
        distances = scan(xp.arange(size + part.start, size + part.stop))
        return -xp.sort(xp.partition(-distances, k - 1, axis=1)[:, :k], axis=1)

    return xp.concatenate(device.map(measure, device.slices(len(rows), size), "exact scan"))


def _about_farthest(
    index: NeighborIndex, space: Space, rows: Array, pool: Array, k: int
) -> tuple[Array, Array]:
    """Each row's ``k`` farthest but for rounding, and how much further a row left out may be.

    Mirror each p of the pool, and give it one more coordinate whose square is 2 (m - |p|²), where m
    is the largest |p|². Its squared distance to q is then 2 (m + |q|²) - |q - p|², so the nearest
    mirrored point is the farthest row. Each step rounds numbers of up to 4 (m + |q|²).
    """
    points, size = _coordinates(space, space.device.xp.concatenate([pool, rows])), len(pool)
    if sparse.issparse(points):
        xp, join = np, functools.partial(sparse.hstack, format="csr")
        terms = 2 * np.diff(points.indptr).max()
    else:
        xp = space.device.xp
        join = functools.partial(xp.concatenate, axis=1)
        terms = points.shape[1]
    norms = _norms(points)
    longest = xp.sort(norms[:size])[-1]  # On a GPU, max() would compile for a second.
    extra = xp.sqrt(2 * (longest - norms[:size]))
    error = space.device.upload((longest + norms[size:]) * (32 * (int(terms) + 8) * 2.0**-53))
    mirrored = join([-points[:size], extra[:, None]])
    queries = join([points[size:], xp.zeros((len(rows), 1))])
    return pool[nearest(index, space.device, mirrored, queries, k)], error


def _norms(points: Any) -> Array:
    if sparse.issparse(points):
        return points.multiply(points).sum(axis=1)
    return fixed_sum((points * points).T)


def _coordinates(space: Space, rows: Array) -> Any:
    """Points that are as far apart as these rows. Dense ones are centred."""
    if space.is_tight and not space.sparse:
        return space.coordinates(rows, space.centre(rows))
    values, codes, _, penalty = space.take(rows).features
    if not space.sparse:
        values = space.device.download(values).astype(np.float64)
        values = sparse.csr_array(values - values[0])
    if codes is None:
        return values
    one_hot = OneHotEncoder().fit_transform(space.device.download(codes))
    return sparse.hstack([values, sparse.csr_array(one_hot) * (penalty / 2) ** 0.5], format="csr")
