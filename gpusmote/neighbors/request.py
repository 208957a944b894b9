"""What is asked of the index, and how several requests are laid out as one query."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusmote.neighbors.search.query import Query


class Request(NamedTuple):
    """Asks for the nearest others in ``pool`` of each of ``rows``, which ascend.

    The rows need not be in the pool. A tie goes to the row that comes first in the pool.
    """

    rows: np.ndarray
    pool: np.ndarray
    #: How many: a number, or a scikit-learn style neighbours object that is to find them.
    neighbors: Any
    #: The distance between two categories, if it is not the metric's own.
    mismatch: float | None = None
    #: The group of each row of the pool, if rows may only find their own group's. They are then
    #: all in the pool. Where a group is too small to fill a list, the row itself follows.
    groups: np.ndarray | None = None

    @property
    def pairs(self) -> int:
        """About how many distances a search would measure if it skipped none."""
        if self.groups is None:
            return len(self.rows) * len(self.pool)
        return int((np.bincount(self.groups) ** 2).sum()) * len(self.rows) // len(self.pool)

    @property
    def k(self) -> int:
        """The neighbours that each row gets: fewer than asked where the pool is too small."""
        k, size = neighbor_count(self.neighbors), len(self.pool)
        return k if k < size else size - bool(np.isin(self.rows, self.pool).any())


def is_neighbors_object(neighbors: Any) -> bool:
    """Whether a neighbours parameter is an object that searches, and not a number."""
    return hasattr(neighbors, "kneighbors")


def neighbor_count(neighbors: Any) -> int:
    """An object's ``n_neighbors`` counts the row itself, as in imbalanced-learn."""
    return int(neighbors.n_neighbors - 1 if is_neighbors_object(neighbors) else neighbors)


def extent_of(requests: Sequence[Request]) -> tuple[int, int, int, list[np.ndarray]]:
    """The queries, pairs, k and rows of some requests, as :meth:`NeighborIndex.get_ready` takes."""
    rows = {id(array): array for r in requests for array in (r.rows, r.pool)}
    queries, pairs = sum(len(r.rows) for r in requests), sum(r.pairs for r in requests)
    return queries, pairs, max(neighbor_count(r.neighbors) for r in requests), list(rows.values())


def union(arrays: list[np.ndarray], n_rows: int) -> np.ndarray:
    """The distinct numbers in some arrays of row numbers, ascending."""
    is_present = np.zeros(n_rows, bool)
    for rows in arrays:
        is_present[rows] = True
    return np.flatnonzero(is_present)


class Layout(NamedTuple):
    """Some requests as one query. Each pool is followed by its queries from outside it, if any."""

    rows: np.ndarray
    request_edges: np.ndarray
    query: Query
    #: For each requested row, which of the query's it is; None if they are in one order.
    order: np.ndarray | None


def lay_out(requests: list[Request]) -> Layout:
    if requests[0].groups is not None:
        return _lay_out_groups(requests)
    segments: list[np.ndarray] = []
    pools, request_edges, positions = [], [0], []
    for rows, pool, *_ in requests:
        start, places = request_edges[-1], _places(rows, pool)
        is_outside = pool[places] != rows
        outside = rows[is_outside]
        places[is_outside] = len(pool) + np.arange(len(outside))
        own = [pool, outside] if len(outside) else [pool]
        pools += [len(segments)] * len(own)
        segments += own
        request_edges.append(start + len(pool) + len(outside))
        positions.append(start + places)

    asked, order = joined(positions), None
    if (asked[1:] <= asked[:-1]).any():
        ascending = np.sort(asked)
        asked, order = ascending, ascending.searchsorted(asked)
    k, edges = max(request.k for request in requests), np.cumsum([0, *map(len, segments)])
    query = Query(asked, k + 1, edges, np.array(pools))
    return Layout(joined(segments), np.array(request_edges), query, order)


def _lay_out_groups(requests: list[Request]) -> Layout:
    """The same with a segment for each group of each pool."""
    pools, sizes = [], []
    for request in requests:
        assert request.groups is not None
        by_group = request.groups.argsort(kind="stable")
        pools.append(request._replace(pool=request.pool[by_group], groups=None))
        sizes.append(np.unique(request.groups, return_counts=True)[1])
    layout, edges = lay_out(pools), np.append(0, joined(sizes).cumsum())
    query = layout.query._replace(edges=edges, pools=np.arange(len(edges) - 1))
    return layout._replace(query=query)


def _places(rows: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Where each row is in the pool. For a row that is not there, the answer is arbitrary."""
    order = pool.argsort()
    return order.take(pool[order].searchsorted(rows), mode="clip")


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    """Arrays of row numbers, one after another. A lone one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0, np.int64), *arrays])
