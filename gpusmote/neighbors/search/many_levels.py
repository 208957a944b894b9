"""Searches rows that have a category column of many levels, such as ids, names or postcodes.

Such a column sets nearly every pair equally far apart, and coordinates could only understate that,
so few lists would be certified. The exact answer is put together from two kinds of search instead:

1. Among all rows, with every such column taken to differ. That finds each neighbour that shares no
   level with its query, and it needs no coordinates for those columns.
2. For each column, among the rows that share the query's level. Most levels have very few.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gpusmote.devices import Array, Device
from gpusmote.neighbors.gpu.search import search_for
from gpusmote.neighbors.search.duplicates import without_copies
from gpusmote.neighbors.search.query import Query, count_below
from gpusmote.neighbors.search.space import Space

#: Gives the exact distances and positions that answer a query.
Search = Callable[[Space, Query], tuple[Array, Array]]

_MANY_LEVELS = 192  # With no more, indicator coordinates only need lists a few times as long.
# On the CPU even those lists cost more than a split, if the rows are spread evenly over the levels.
_MANY_EVEN_LEVELS = 48
_FEW_ROWS, _FEW_QUERIES = 3000, 100  # A search of no more rows or queries is quick as it is.
_SMALL_LEVEL = 32  # The rows of a level of up to this many are all measured, with no search.
# Inside a level, a column is split off only if under this share of pairs agree in it. Otherwise
# many columns with one large level each would multiply the searches.
_MOST_AGREEING = 0.05
_SPARE, _GROWTH = 2, 4
_ROWS_PER_ENTRY = 128  # An entry of a list costs as much as scanning this many rows.


def by_levels(
    space: Space, query: Query, search: Search, most_agreeing: float = 1.0
) -> tuple[Array, Array]:
    """The result of ``search(space, query)``, which is only ever asked about few levels."""
    columns = _columns_of_many_levels(space, query, most_agreeing)
    if not columns:
        return search(space, query)
    rest = space.without_categories(list(columns))
    search_rest = functools.partial(_as_if_differing, n_columns=len(columns), search=search)
    ids = without_copies(rest, query, search_rest)[1]
    for level in columns.values():
        sharing = _sharing_a_level(space, query, level, search)
        both = space.device.xp.concatenate([ids, sharing], axis=1)
        distances, ids = _ranked(space, query.rows, both, query.k)
    return distances, ids


def _columns_of_many_levels(space: Space, query: Query, most_agreeing: float) -> dict[int, Array]:
    """The codes of each column that is worth splitting off, by its number among the codes."""
    _, codes, profiles, _ = space.features
    size, found = int(query.edges[1]), {}
    is_long = query.one_pool and size > _FEW_ROWS and len(query.rows) > _FEW_QUERIES
    if codes is None or profiles is not None or not is_long:
        return {}
    fewest = _MANY_LEVELS if space.device.is_gpu else _MANY_EVEN_LEVELS
    for column in np.flatnonzero(np.array(space.levels) > fewest).tolist():
        level = codes[:, column].astype(np.int64)
        counts = space.device.download(space.device.xp.bincount(level[:size]))
        n_levels = int((counts > 0).sum())
        agreeing = most_agreeing if n_levels > _MANY_LEVELS else _MOST_AGREEING
        if n_levels > fewest and (counts * counts).sum() < agreeing * size**2:
            found[column] = level
    if not space.features.values.shape[1] and len(found) == codes.shape[1]:
        del found[min(found, key=space.levels.__getitem__)]  # The rest needs a column.
    return found


def _as_if_differing(
    space: Space, query: Query, n_columns: int, search: Search
) -> tuple[Array, Array]:
    """The nearest rows, if every pair differed in ``n_columns`` further category columns.

    Adding their penalty can round two distances into a tie, which the earlier row then wins. So
    lists grow until no row that is left out could tie with the k-th and come before it. A penalty
    that swamps the numbers makes most rows tie, and the winners are then among the pool's first.
    """
    device, k, wider = space.device, query.k, space.with_distinct_categories(n_columns)
    xp, n, size = device.xp, len(query.rows), int(query.edges[1])
    floor = space.features.penalty * n_columns
    distances, ids = xp.empty((n, k)), xp.empty((n, k), np.int64)
    pending, length, n_first = xp.arange(n), k + _SPARE, 0
    while len(pending) and (not n_first or length * _ROWS_PER_ENTRY < size):
        step, failed = max(1, max(4 * ids.size, device.tile) // (length + n_first)), []
        for some in (pending[i : i + step] for i in range(0, len(pending), step)):
            rows = query.rows[some]
            near, listed = search(space, query._replace(rows=rows, k=length))
            first_rows = xp.broadcast_to(xp.arange(n_first), (len(rows), n_first))
            listed = xp.concatenate([listed, first_rows], axis=1)
            distances[some], ids[some] = _ranked(wider, rows, listed, k, floor)
            kth, horizon = distances[some, -1], _horizon(space, near[:, -1], n_columns)
            wins_ties = ids[some, -1] < n_first
            is_sure = (kth < horizon) | ((kth == horizon) & wins_ties) | (horizon == np.inf)
            failed.append(some[~is_sure])
        pending, length = xp.concatenate(failed), _GROWTH * length
        n_first = 2 * length
    if len(pending):
        # The scan puts a query at no distance from itself, so one more row is ranked again.
        left = query._replace(rows=query.rows[pending], k=k + 1)
        listed = search_for(wider, left).scan_all()[1]
        distances[pending], ids[pending] = _ranked(wider, left.rows, listed, k, floor)
    return distances, ids


def _horizon(space: Space, near: Array, n_columns: int) -> Array:
    """The least distance, with ``n_columns`` more mismatches, of a row at ``near`` or further."""
    xp, (_, codes, _, penalty) = space.device.xp, space.features
    horizon = near + penalty * n_columns
    if codes is None:
        return horizon
    # A row that differs in a category here has its sum rounded in another way.
    return xp.maximum(horizon * (1 - 2.0**-48), xp.minimum(horizon, penalty * (n_columns + 1)))


def _sharing_a_level(space: Space, query: Query, level: Array, search: Search) -> Array:
    """For each query, rows among which are its k nearest of its level, padded with -1."""
    xp, size, asked = space.device.xp, int(query.edges[1]), level[query.rows]
    counts = xp.bincount(level[:size], minlength=int(level.max()) + 1)
    members, starts = level[:size].argsort(kind="stable"), counts.cumsum() - counts
    small = xp.where(counts <= _SMALL_LEVEL, counts, 0)[asked]
    place = xp.arange(max(query.k, int(small.max())))
    found = members[xp.minimum(starts[asked, None] + place, size - 1)]
    found = xp.where(place < small[:, None], found, -1)

    for is_chosen in _large_levels(counts, asked, xp):
        which = xp.flatnonzero(is_chosen[asked])
        some = query._replace(rows=query.rows[which])
        rows, part, order = _query_by_level(some, level, is_chosen, space.device)
        ids = by_levels(space.take(rows), part, search, _MOST_AGREEING)[1]
        found[which[order], : query.k] = xp.where(ids < 0, -1, rows[ids])
    return found


def _large_levels(counts: Array, asked: Array, xp: Any) -> Iterator[Array]:
    """Marks the levels that need a search: each very large one alone, and the others together."""
    is_asked = xp.zeros(len(counts), bool)
    is_asked[asked] = True
    for level in xp.flatnonzero(is_asked & (counts > _FEW_ROWS)).tolist():
        yield xp.arange(len(counts)) == level
    is_middling = is_asked & (counts > _SMALL_LEVEL) & (counts <= _FEW_ROWS)
    if is_middling.any():
        yield is_middling


def _query_by_level(
    query: Query, level: Array, is_chosen: Array, device: Device
) -> tuple[Array, Query, Array]:
    """The same queries with a pool for each level: its rows, itself, and the queries' new order."""
    xp, size = device.xp, int(query.edges[1])
    rows = xp.union1d(xp.flatnonzero(is_chosen[level[:size]]), query.rows)
    # Each level's pool is followed by its queries from outside the pool, if it has any.
    key = 2 * level[rows] + (rows >= size)
    by_key = key.argsort(kind="stable")
    keys = device.download(xp.unique(key))
    edges = np.append(count_below(key[by_key], keys), len(rows))
    positions = by_key.argsort()[rows.searchsorted(query.rows)]
    order, pools = positions.argsort(), np.arange(len(keys)) - keys % 2
    return rows[by_key], Query(positions[order], query.k, edges, pools), order


def _ranked(
    space: Space, rows: Array, ids: Array, k: int, least: float = 0.0
) -> tuple[Array, Array]:
    """The exact distances, raised to ``least``, and positions of the nearest among some ``ids``."""
    device, xp = space.device, space.device.xp

    def rank(part: slice) -> tuple[Array, Array]:
        distinct = xp.sort(ids[part], axis=1)
        distinct[:, 1:] = xp.where(distinct[:, 1:] == distinct[:, :-1], -1, distinct[:, 1:])
        distances = xp.maximum(space.distances(rows[part], distinct), least)
        return device.smallest(distances, distinct, k)

    distances, nearest = zip(*device.map(rank, device.slices(*ids.shape)), strict=True)
    return xp.concatenate(distances), xp.concatenate(nearest)
