"""Searches rows that have a category column of many levels, such as ids, names or postcodes.

Such a column sets nearly every pair equally far apart, and coordinates could only understate that,
so few lists would be certified. The exact answer is put together from two kinds of search instead:

1. Among all rows, with every such column taken to differ. That finds each neighbour that shares no
   level with its query, and it needs no coordinates for those columns.
2. For each column, among the rows that share the query's level. Most levels have very few.

Row numbers stay on the host here, and distances are measured on the space's device.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from gpusmote.devices import Array
from gpusmote.neighbors.duplicates import without_copies
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.space import Space

#: Gives the exact distances and positions that answer a query.
Search = Callable[[Space, Query], tuple[Array, Array]]

_MANY_LEVELS = 192  # With no more, indicator coordinates only need lists a few times as long.
_FEW_ROWS, _FEW_QUERIES = 3000, 100  # A search of no more rows or queries is quick as it is.
_SMALL_LEVEL = 32  # The rows of a level of up to this many are all measured, with no search.
# Inside a level, a column is split off only if under this share of pairs agree in it. Otherwise
# many columns with one large level each would multiply the searches.
_MOST_AGREEING = 0.05
_SPARE, _GROWTH = 2, 4


def by_levels(
    space: Space, query: Query, search: Search, most_agreeing: float = 1.0
) -> tuple[Array, Array]:
    """The result of ``search(space, query)``, which is only ever asked about few levels."""
    columns = _columns_of_many_levels(space, query, most_agreeing)
    if not columns:
        return search(space, query)
    device, rest = space.device, space.without_categories(list(columns))
    search_rest = functools.partial(_as_if_differing, n_columns=len(columns), search=search)
    ids = device.download(without_copies(rest, query, search_rest)[1])
    for level in columns.values():
        sharing = _sharing_a_level(space, query, level, search)
        distances, ids = _ranked(space, query.rows, np.hstack([ids, sharing]), query.k)
    return device.upload(distances), device.upload(ids)


def _columns_of_many_levels(
    space: Space, query: Query, most_agreeing: float
) -> dict[int, np.ndarray]:
    """The codes of each column that is worth splitting off, by its number among the codes."""
    _, codes, profiles, _ = space.features
    size, found = int(query.edges[1]), {}
    is_long = query.one_pool and size > _FEW_ROWS and len(query.rows) > _FEW_QUERIES
    if codes is None or profiles is not None or not is_long:
        return {}
    for column in np.flatnonzero(np.array(space.levels) > _MANY_LEVELS).tolist():
        level = space.device.download(codes[:, column])
        shares = np.bincount(level[:size]) / size
        if np.count_nonzero(shares) > _MANY_LEVELS and shares @ shares < most_agreeing:
            found[column] = level
    has_others = space.features.values.shape[1] or len(found) < codes.shape[1]
    return found if has_others else {}


def _as_if_differing(
    space: Space, query: Query, n_columns: int, search: Search
) -> tuple[Array, Array]:
    """The nearest rows, if every pair differed in ``n_columns`` further category columns.

    Adding their penalty can round two distances into a tie, which the earlier row then wins. So
    lists grow until their last row is clearly further than the k-th.
    """
    device, k, wider = space.device, query.k, space.with_distinct_categories(n_columns)
    floor = space.features.penalty * n_columns
    distances, ids = np.empty((len(query.rows), k)), np.empty((len(query.rows), k), np.int64)
    pending, length = np.arange(len(query.rows)), k + _SPARE
    while len(pending):
        step, failed = max(1, max(4 * ids.size, device.tile) // length), []
        for some in (pending[i : i + step] for i in range(0, len(pending), step)):
            rows = query.rows[some]
            near, listed = map(device.download, search(space, query._replace(rows=rows, k=length)))
            distances[some], ids[some] = _ranked(wider, rows, listed, k, floor)
            horizon = (near[:, -1] + floor) * (1 - 2.0**-48)
            failed.append(some[(distances[some, -1] >= horizon) & (horizon < np.inf)])
        pending, length = np.concatenate(failed), _GROWTH * length
    return device.upload(distances), device.upload(ids)


def _sharing_a_level(space: Space, query: Query, level: np.ndarray, search: Search) -> np.ndarray:
    """For each query, rows among which are its k nearest of its level, padded with -1."""
    size, asked = int(query.edges[1]), level[query.rows]
    counts = np.bincount(level[:size], minlength=int(level.max()) + 1)
    members, starts = level[:size].argsort(kind="stable"), counts.cumsum() - counts
    small = np.where(counts <= _SMALL_LEVEL, counts, 0)[asked]
    place = np.arange(max(query.k, small.max()))
    found = members.take(starts[asked, None] + place, mode="clip")
    found[place >= small[:, None]] = -1

    for levels in _large_levels(counts, asked):
        which = np.flatnonzero(np.isin(asked, levels))
        rows, part, order = _query_by_level(query._replace(rows=query.rows[which]), level, levels)
        ids = space.device.download(by_levels(space.take(rows), part, search, _MOST_AGREEING)[1])
        found[which[order], : query.k] = np.where(ids < 0, -1, rows[ids])
    return found


def _large_levels(counts: np.ndarray, asked: np.ndarray) -> Iterator[np.ndarray]:
    """The levels that need a search: each very large one alone, and the others together."""
    levels = np.unique(asked[counts[asked] > _SMALL_LEVEL])
    is_alone = counts[levels] > _FEW_ROWS
    yield from levels[is_alone, None]
    if not is_alone.all():
        yield levels[~is_alone]


def _query_by_level(
    query: Query, level: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, Query, np.ndarray]:
    """The same queries with a pool for each level: its rows, itself, and the queries' new order."""
    size = int(query.edges[1])
    rows = np.union1d(np.flatnonzero(np.isin(level[:size], levels)), query.rows)
    # Each level's pool is followed by its queries from outside the pool, if it has any.
    key = 2 * level[rows].astype(np.int64) + (rows >= size)
    by_key = key.argsort(kind="stable")
    keys, starts = np.unique(key[by_key], return_index=True)
    positions = by_key.argsort()[rows.searchsorted(query.rows)]
    order, pools = positions.argsort(), np.arange(len(keys)) - keys % 2
    return (
        rows[by_key],
        Query(positions[order], query.k, np.append(starts, len(rows)), pools),
        order,
    )


def _ranked(
    space: Space, rows: np.ndarray, ids: np.ndarray, k: int, least: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The exact distances, raised to ``least``, and positions of the nearest among some ``ids``."""
    device = space.device

    def rank(part: slice) -> list[np.ndarray]:
        distinct = np.sort(ids[part], axis=1)
        distinct[:, 1:][distinct[:, 1:] == distinct[:, :-1]] = -1
        queries, candidates = device.upload_all([rows[part], distinct])
        distances = device.xp.maximum(space.distances(queries, candidates), least)
        return [device.download(array) for array in device.smallest(distances, candidates, k)]

    distances, nearest = zip(*device.map(rank, device.slices(*ids.shape)), strict=True)
    return np.concatenate(distances), np.concatenate(nearest)
