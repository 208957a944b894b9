"""Shortlists from SciPy's KD-tree, which beats every product where rows fill few dimensions."""

from __future__ import annotations

import functools

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.threads import interruptibly
from gpusmote.neighbors.engines.base import Engine, Jobs, Points

_LEAF_ROWS = 24
_QUERIES_PER_TASK = 4096
_CHEAP_GROUPING = 150_000  # On Flights, products won at a third of this, and the tree at twice it.
_SLOW_BUILD_ROWS = 250_000


class Tree(Engine):
    """The native CPU engine in a few dimensions. It prunes by itself: a job has one span."""

    # Only ties fail here, and its time grows with the length of a list.
    spare, growth = 2, 3
    is_exact_on_whole_numbers = True

    @staticmethod
    def most_dims(pool_rows: int, n_queries: int) -> int:
        """It beats products on rows that fill at most this many dimensions.

        Products prune by groups, and grouping costs each query about ``pool_rows² / n_queries``.
        """
        return 6 if pool_rows**2 > _CHEAP_GROUPING * n_queries else 4

    def __init__(self, device: Device) -> None:
        super().__init__(device, np.float64)
        # A second round with the same points finds its trees here, by their first row.
        self._points: Points | None = None
        self._trees: dict[int, object] = {}

    def shortlist(
        self, points: Points, jobs: Jobs, m: int, ceiling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        from scipy.spatial import cKDTree

        if points is not self._points:
            self._points, self._trees = points, {}
        values = np.empty((len(jobs.queries), m))
        ids = np.empty(values.shape, np.int64)
        size = min(_QUERIES_PER_TASK, self.device.tile // m + 1)
        size = min(size, max(256, len(values) // (2 * self.device.threads)))

        def tasks_of(job: tuple[slice, np.ndarray]) -> list[tuple[cKDTree, int, np.ndarray]]:
            part, ((start, stop),) = job
            if start not in self._trees:
                rows = points.coords[start:stop]
                if points.fractions is not None:  # They become a coordinate in which queries are 0.
                    rows = np.column_stack([rows, np.sqrt(points.fractions[start:stop])])
                build = functools.partial(cKDTree, rows, _LEAF_ROWS, balanced_tree=False)
                self._trees[start] = (
                    interruptibly(build) if len(rows) > _SLOW_BUILD_ROWS else build()
                )
            tree: cKDTree = self._trees[start]
            # Queries taken in the tree's own order find their leaves in the cache.
            leaf_rank = np.empty(stop - start, np.int32)
            leaf_rank[tree.indices] = np.arange(stop - start)
            order = part.start + leaf_rank.take(jobs.queries[part] - start, mode="clip").argsort()
            return [(tree, start, order[i : i + size]) for i in range(0, len(order), size)]

        def search(task: tuple[cKDTree, int, np.ndarray]) -> None:
            tree, start, which = task
            queries = np.zeros((len(which), tree.m))
            queries[:, : points.dims] = points.coords.take(jobs.queries[which], axis=0)
            distance, found = (array.reshape(-1, m) for array in tree.query(queries, m))
            values[which] = distance * distance
            ids[which] = np.where(found < tree.n, found + start, -1)

        tasks = [task for some in self.device.map(tasks_of, list(jobs.each())) for task in some]
        self.device.map(search, tasks, "neighbours")
        return values, ids
