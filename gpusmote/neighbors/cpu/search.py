"""The steps of the certified search in NumPy. ``gpu/search.py`` has their twins."""

from __future__ import annotations

import numpy as np

from gpusmote.devices import Array
from gpusmote.neighbors.cpu.bound import VANISHED, Bound, bound_for
from gpusmote.neighbors.cpu.pruning import GroupCentres, Groups, groups_if_they_pay
from gpusmote.neighbors.engines.base import Engine, NeededGroups, Points, ranges
from gpusmote.neighbors.search.certificate import (
    BEYOND_BOUND,
    EngineError,
    Search,
    Which,
    midpoints,
)
from gpusmote.neighbors.search.query import Query
from gpusmote.neighbors.search.space import Space

_MOST_TREE_COLUMNS = 16  # With more, a tree loses even if the rows fill few dimensions.
_FEWEST_TREE_QUERIES = 100  # Building a tree costs as much as the products of about this many.
_PROBES, _PROBE_NEIGHBORS, _PROBED_ROWS = 32, 12, 8192
# These are rough nanoseconds: for a scanned pair, and for each of its numbers and categories; for a
# byte of a point in a product; and for an entry of a list.
_PAIR_COST, _NUMBER_COST, _CATEGORY_COST, _BYTE_COST, _ENTRY_COST = 1.5, 0.7, 0.15, 0.004, 150
_SPARSE_ROWS_PER_ENTRY = 32  # An entry of a list costs as much as scanning this many sparse rows.
_SMALL_POOL = 24  # Measuring all pairs of this many rows costs what an engine spends on a pool.


def suits_a_tree(space: Space, query: Query, most_dims: int) -> bool:
    """Whether a KD-tree that wins in up to ``most_dims`` would be quicker than products."""
    if space.dims > _MOST_TREE_COLUMNS or not query.one_pool:
        return space.dims <= most_dims
    if len(query.rows) < _FEWEST_TREE_QUERIES:
        return False
    is_outside = query.rows[0] >= query.edges[1]
    if space.dims <= most_dims and not is_outside:
        return True
    from scipy.spatial.distance import cdist

    rows = space.coordinates(midpoints(int(query.edges[1]), _PROBED_ROWS)) * space.scale
    if is_outside:  # From far away many rows are about as near, as they are in many dimensions.
        probes = space.coordinates(query.rows[midpoints(len(query.rows), _PROBES)]) * space.scale
    else:
        probes = rows[midpoints(len(rows), _PROBES)]
    distances, count = cdist(probes, rows), min(len(rows), _PROBE_NEIGHBORS + 1)
    distances = np.sort(np.partition(distances, count - 1, axis=1)[:, :count], axis=1)
    distances = distances if is_outside else distances[:, 1:]  # The nearest is the probe itself.
    # In d dimensions the logarithms of these ratios average 1 / d (Levina and Bickel, 2004).
    near = np.maximum(distances[:, :_PROBE_NEIGHBORS], 1e-300)
    return bool(np.log(near[:, -1:] / near).sum() * most_dims >= near.size - len(near))


class HostSearch(Search):
    """A search on the CPU."""

    _groups: Groups | None

    def __init__(self, space: Space, query: Query) -> None:
        super().__init__(space, query)
        #: For each query, a squared distance within which it is known to have k rows.
        self._reach = np.full(len(query.rows), np.inf)

    def _known_reach(self, which: np.ndarray) -> np.ndarray:
        return self._reach[which]

    def _group(self, engine: Engine, sample: np.ndarray) -> Groups | None:
        radius = np.sqrt(self._reach[sample])
        return groups_if_they_pay(GroupCentres, self.space, engine, self.query, sample, radius)

    def _scan_wins(self, engine: Engine, length: int) -> bool:
        """It can with categories, each of which is one column to a scan and many to an engine.

        Where such rows tie, lists grow long, and a scan can be several times as fast. The same goes
        for short texts, which tie with all those that share no word with them.
        """
        values, codes, profiles, _ = self.space.features
        if self.space.sparse and codes is None:
            has_tied = engine is not self._engines[0] and not self.space.is_whole
            return has_tied and length * _SPARSE_ROWS_PER_ENTRY > self._largest
        if codes is None or profiles is not None or self.space.sparse:
            return False
        scan = _PAIR_COST + _NUMBER_COST * values.shape[1] + _CATEGORY_COST * codes.shape[1]
        product = 0 if self._groups else _BYTE_COST * self.space.dims * engine.dtype.itemsize
        return scan < product + _ENTRY_COST * length / self._largest

    def _after_small_pools(self) -> Which:
        """Many pools are scanned at once, since an engine takes Python's time for each."""
        query = self.query
        if query.one_pool or query.sizes.min() > _SMALL_POOL:
            return super()._after_small_pools()
        starts, stops = query.spans.repeat(np.diff(self._starts), axis=0).T
        is_small = stops - starts <= _SMALL_POOL
        small = np.flatnonzero(is_small)
        # In order of size, a tile's pools need little padding.
        small = small[(stops - starts)[small].astype(np.uint8).argsort(kind="stable")]

        def scan(part: slice) -> None:
            own = small[part]
            ids = starts[own, None] + np.arange((stops[own] - starts[own]).max())
            ids[ids >= stops[own, None]] = -1
            exact = self.space.distances(query.rows[own], ids)
            self.distances[own], self.ids[own] = self.device.smallest(exact, ids, query.k)

        self.device.map(scan, self.device.slices(len(small), 2 * _SMALL_POOL), "exact scan")
        return np.flatnonzero(~is_small)

    def attempt(self, engine: Engine, points: Points, which: Which, m: int) -> np.ndarray:
        index = _array(which)
        if self._groups:
            index = index[self._groups.sort(self.query.rows[index])]
        rows = self.query.rows[index]
        reach = self._reach[index]
        if self._groups is None:
            bound = bound_for(engine, points, rows)
            ceiling = bound.most(reach, margin=2)
            listed, ids = engine.shortlist(points, self._jobs(which, rows), m, ceiling)
        else:
            bound, reach, listed, ids = self._shortlist_groups(engine, points, rows, reach, m)
        return np.sort(index[~self._rerank(index, rows, bound, reach, listed, ids)])

    def _rerank(
        self, index: Array, rows: Array, bound: Bound, reach: Array, listed: Array, ids: Array
    ) -> np.ndarray:
        """Answer queries by the exact distances of their lists; return which are certified."""
        device, k = self.device, self.query.k
        sure = np.empty(len(index), bool)

        def rerank(part: slice) -> Array:
            approximate, own, local = listed[part], index[part], bound.of(part)
            useful = local.most(reach[part], margin=2)
            if self.space.is_tight:  # A row far behind the k-th is most likely no neighbour.
                useful = np.minimum(useful, local.most(local.guess(approximate[:, k - 1])))
            skipped = approximate >= useful[:, None]
            horizon = np.where(skipped, approximate, approximate[:, -1:]).min(axis=1)
            candidates = np.where(skipped, -1, ids[part])
            exact = self.space.distances(rows[part], candidates)
            distances, self.ids[own] = device.smallest(exact, candidates, k)
            self.distances[own], kth = distances, distances[:, -1]
            self._reach[own] = np.minimum(self._reach[own], kth)
            sure[part] = ((local.most(kth) < horizon) | (horizon == np.inf)) & (kth <= reach[part])
            return bound.of((part, None)).is_broken(approximate, exact)

        parts = device.slices(len(index), listed.shape[1] * (2 + bound.points.dims // 32))
        if any(device.map(rerank, parts, "ranking")):
            raise EngineError.of(bound.engine, BEYOND_BOUND)
        return sure

    def _shortlist_groups(
        self, engine: Engine, points: Points, rows: np.ndarray, reach: Array, m: int
    ) -> tuple[Bound, Array, Array, Array]:
        """The bound, the ``reach`` within which ``rows`` were searched, and their lists.

        There are two passes: a row's own group shortens the reach for the other groups.
        """
        assert self._groups is not None
        device, groups, k = self.device, self._groups, self.query.k
        bound = bound_for(engine, points, groups.position[rows])
        order = np.append(groups.order, -1)  # so that position -1 stays -1

        def search(needs: NeededGroups, reach: Array) -> tuple[Array, Array]:
            found, positions = engine.shortlist_each(points, needs, m, bound.most(reach, margin=2))
            return found, order[positions]

        listed, ids = search(groups.own(rows), reach)
        if self.space.is_tight:
            reach = np.minimum(reach, bound.guess(listed[:, k - 1]))
        else:
            exact = self.space.distances(rows, ids[:, :k])
            reach = np.minimum(reach, exact.max(axis=1))

        radius = np.sqrt(reach + VANISHED) + self.space.blur_distance
        found, found_ids = search(groups.others(rows, radius), reach)

        improved = np.flatnonzero(found[:, 0] < listed[:, -1])

        def merge(part: slice) -> None:
            own = improved[part]
            both = np.hstack([found[own], listed[own]]), np.hstack([found_ids[own], ids[own]])
            listed[own], ids[own] = device.smallest(*both, m)

        device.map(merge, device.slices(len(improved), 2 * m))
        return bound, reach, listed, ids

    def _scan(self, which: Which) -> None:
        which = _array(which)
        for part, ((start, stop),) in self._jobs(which, which).each():
            self._scan_pool(which[part], start, stop)

    def _scan_pool(self, which: np.ndarray, start: int, stop: int) -> None:
        device, scanner, k = self.device, self.space.scanner(start, stop), self.query.k
        count = min(k, stop - start)

        def scan(part: slice) -> None:
            own = which[part]
            exact = scanner(self.query.rows[own])
            last = np.partition(exact, count - 1, axis=1)[:, count - 1, None]
            nearer, tied = np.flatnonzero(exact < last), np.flatnonzero(exact == last)
            # The lowest of the rows that tie with the last fill the places that are left.
            edges = np.arange(len(own) + 1) * (stop - start)
            firsts = tied.searchsorted(edges[:-1])
            n_left = count - np.diff(nearer.searchsorted(edges))
            cells = np.sort(np.append(nearer, tied[ranges(firsts, firsts + n_left)]))
            cells = cells.reshape(-1, count)
            found = device.smallest(exact.take(cells), start + cells % (stop - start), k)
            self.distances[own], self.ids[own] = found

        device.map(scan, device.slices(len(which), stop - start), "exact scan")


def _array(which: Which) -> np.ndarray:
    return np.arange(which.start, which.stop) if isinstance(which, range) else which
