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
from gpusmote.neighbors.index import NeighborIndex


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
    space = Distance(table, Statistics(table, Metric())).space(
        every, np.array([0, len(every)]), None
    )
    assert space is not None
    return device.keep(index.from_outside(space, size, k))


def farthest(index: NeighborIndex, space: Space, rows: Array, pool: Array, k: int) -> Array:
    """Each row's ``k`` farthest in ``pool``. ``space`` holds all rows of X.

    Mirror each p of the pool, and give it one more coordinate whose square is 2 (m - |p|²), where m
    is the largest |p|². Its squared distance to q is then 2 (m + |q|²) - |q - p|², so the nearest
    mirrored point is the farthest row, but for float64's rounding.
    """
    points, size = _coordinates(space, space.device.xp.concatenate([pool, rows])), len(pool)
    if sparse.issparse(points):
        xp, join = np, functools.partial(sparse.hstack, format="csr")
        norms = points[:size].multiply(points[:size]).sum(axis=1)
    else:
        xp = space.device.xp
        join = functools.partial(xp.concatenate, axis=1)
        norms = fixed_sum((points[:size] * points[:size]).T)
    extra = xp.sqrt(2 * (norms.max() - norms))
    mirrored = join([-points[:size], extra[:, None]])
    queries = join([points[size:], xp.zeros((len(rows), 1))])
    return pool[nearest(index, space.device, mirrored, queries, k)]


def _coordinates(space: Space, rows: Array) -> Any:
    """Points that are as far apart as these rows. Dense ones are centred on the first."""
    if space.is_tight and not space.sparse:
        return space.coordinates(rows, space.coordinates(rows[:1]))
    values, codes, _, penalty = space.take(rows).features
    if not space.sparse:
        values = space.device.download(values).astype(np.float64)
        values = sparse.csr_array(values - values[0])
    if codes is None:
        return values
    one_hot = OneHotEncoder().fit_transform(space.device.download(codes))
    return sparse.hstack([values, sparse.csr_array(one_hot) * (penalty / 2) ** 0.5], format="csr")
