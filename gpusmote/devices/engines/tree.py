"""Shortlists from SciPy's KD-tree, which beats every product in a few dimensions."""

from __future__ import annotations

import functools

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.engines.base import Engine, Jobs, Points
from gpusmote.devices.threads import interruptibly

_QUERIES_PER_TASK = 4096
_SLOW_BUILD_ROWS = 250_000


class Tree(Engine):
    """The native CPU engine in a few dimensions. It prunes by itself: a job has one span."""

    spare = 1
    settles = True

    def __init__(self, device: Device) -> None:
        super().__init__(device, np.float64)

    def shortlist(
        self, points: Points, jobs: Jobs, m: int, ceiling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        from scipy.spatial import cKDTree

        values = np.empty((len(jobs.queries), m))
        ids = np.empty(values.shape, np.int64)
        size = min(_QUERIES_PER_TASK, self.device.tile // m + 1)

        def plant(job: tuple[slice, np.ndarray]) -> list[tuple[cKDTree, int, np.ndarray]]:
            part, ((start, stop),) = job
            build = functools.partial(
                cKDTree, points.coords[start:stop], balanced_tree=False, compact_nodes=False
            )
            tree = interruptibly(build) if stop - start > _SLOW_BUILD_ROWS else build()
            # Queries taken in the tree's own order find their leaves in the cache.
            leaf_rank = np.zeros(len(points.coords), np.int32)
            leaf_rank[start + tree.indices] = np.arange(stop - start)
            order = part.start + leaf_rank[jobs.queries[part]].argsort()
            return [(tree, start, order[i : i + size]) for i in range(0, len(order), size)]

        def ask(task: tuple[cKDTree, int, np.ndarray]) -> None:
            tree, start, which = task
            distance, found = tree.query(points.coords[jobs.queries[which]], m)
            values[which] = distance * distance
            ids[which] = np.where(found < tree.n, found + start, -1)

        tasks = [task for some in self.device.map(plant, list(jobs.each())) for task in some]
        self.device.map(ask, tasks, "neighbours")
        return values, ids
