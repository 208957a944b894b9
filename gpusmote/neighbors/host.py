"""The steps of the certified search in NumPy. ``gpu.py`` has their twins.

On the host, exact distances can cost more than the lists. So a list is *settled* without them if
its first k + 1 distances are too far apart for rounding to have changed their order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.devices import Array
from gpusmote.devices.engines import Engine, Points
from gpusmote.neighbors.bound import VANISHED, Bound, bound_for
from gpusmote.neighbors.certified import (
    BEYOND_BOUND,
    SPOT_CHECKS,
    EngineError,
    Search,
    Which,
    midpoints,
)
from gpusmote.neighbors.groups import Centres, Groups, groups_if_they_pay
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.space import Space

_FEW_TERMS = 100_000  # The host adds up this many before BLAS and a certificate would have begun.
_SCAN_WIDTH = 2048


class HostSearch(Search):
    """A search on the CPU."""

    _groups: Groups | None

    def __init__(self, space: Space, query: Query) -> None:
        super().__init__(space, query)
        #: For each query, a squared distance within which it is known to have k rows.
        self._reach = np.full(len(query.rows), np.inf)

    def run(self, engines: list[Engine]) -> tuple[Array, Array]:
        query, first, points = self.query, engines[0], self.space.untied_points()
        if points is not None:  # sparse counts tie with most other rows, so few could be certified
            listed, ids = first.shortlist(points, self._jobs(query.rows), query.k, self._reach)
            return np.floor(listed), ids
        if first.name == "native" and self._scan_size(query.rows) < _FEW_TERMS:
            return self.scan_all()
        return super().run(engines)

    def _group(self, engine: Engine, sample: np.ndarray) -> Groups | None:
        radius = np.sqrt(self._reach[sample])
        return groups_if_they_pay(Centres, self.space, engine, self.query, sample, radius)

    def attempt(self, engine: Engine, points: Points, which: Which, m: int) -> np.ndarray:
        index, k = _array(which), self.query.k
        rows = self.query.rows[index]
        lists = self._shortlist if self._groups is None else self._shortlist_groups
        bound, reach, listed, ids = lists(engine, points, rows, self._reach[index], m)
        if not (engine.settles and self.space.tight and m > k):
            return self._rerank(bound, index, rows, reach, listed, ids)
        sure = self._settle(bound, index, reach, listed, ids)
        if len(rest := np.flatnonzero(~sure)):
            some = (array.take(rest, axis=0) for array in (index, rows, reach, listed, ids))
            sure[rest] = self._rerank(bound.of(rest), *some)
        return sure

    def _settle(
        self, bound: Bound, index: Array, reach: Array, listed: Array, ids: Array
    ) -> np.ndarray:
        """Answer the queries whose lists can only be in the exact order; return which they are."""
        k, unit = self.query.k, bound.scale**-2

        def settle(part: slice) -> np.ndarray:
            first, own = listed[part, : k + 1].T.copy(), index[part]
            with np.errstate(invalid="ignore"):  # a list may end early, in infinities
                doubt = bound.of(part).doubt(first[k - 1])
                most = (first[:k] + doubt) * unit
                sure = ((first[1:] - first[:k]).min(axis=0) > 2 * doubt) & (most[-1] <= reach[part])
            self.distances[own], self.ids[own] = most.T, ids[part, :k]
            self._reach[own[sure]] = most[-1, sure]
            return sure

        sure = np.concatenate(self.device.map(settle, self.device.slices(len(index), k)))
        # The guard of the ranking, on a sample.
        sample = midpoints(len(index), SPOT_CHECKS)
        sample = sample[sure[sample]]
        exact = self.space.distances(self.query.rows[index[sample]], ids[sample, k - 1 : k])[:, 0]
        reported = listed[sample, k - 1] * unit
        if (abs(exact - reported) > self._reach[index[sample]] - reported).any():
            raise EngineError(bound.engine, BEYOND_BOUND)
        return sure

    def _rerank(
        self, bound: Bound, index: Array, rows: Array, reach: Array, listed: Array, ids: Array
    ) -> np.ndarray:
        """Answer queries by the exact distances of their lists; return which are certified."""
        device, k = self.device, self.query.k
        sure = np.empty(len(index), bool)

        def rerank(part: slice) -> Array:
            approximate, own, local = listed[part], index[part], bound.of(part)
            useful = local.most(reach[part], margin=2)
            if self.space.tight:  # far behind the k-th is most likely no neighbour
                useful = np.minimum(useful, local.most(local.guess(approximate[:, k - 1])))
            skipped = approximate >= useful[:, None]
            horizon = np.where(skipped, approximate, approximate[:, -1:]).min(axis=1)
            candidates = np.where(skipped, -1, ids[part])
            exact = self.space.distances(rows[part], candidates)
            distances, self.ids[own] = device.smallest(exact, candidates, k)
            self.distances[own], kth = distances, distances[:, -1]
            self._reach[own] = np.minimum(self._reach[own], kth)
            sure[part] = ((local.most(kth) < horizon) | (horizon == np.inf)) & (kth <= reach[part])
            return bound.of((part, None)).broken(approximate, exact)

        parts = device.slices(len(index), listed.shape[1] * (2 + bound.points.dims // 32))
        if any(device.map(rerank, parts, "ranking")):
            raise EngineError(bound.engine, BEYOND_BOUND)
        return sure

    def _shortlist(
        self, engine: Engine, points: Points, rows: np.ndarray, reach: Array, m: int
    ) -> tuple[Bound, Array, Array, Array]:
        """The bound, the ``reach`` within which ``rows`` were searched, and their lists."""
        bound = bound_for(engine, points, rows)
        ceiling = bound.most(reach, margin=2)
        return bound, reach, *engine.shortlist(points, self._jobs(rows), m, ceiling)

    def _shortlist_groups(
        self, engine: Engine, points: Points, rows: np.ndarray, reach: Array, m: int
    ) -> tuple[Bound, Array, Array, Array]:
        """The same in two passes: a row's own group shortens the reach for the other groups."""
        assert self._groups is not None
        device, groups, k = self.device, self._groups, self.query.k
        bound = bound_for(engine, points, groups.position[rows])
        order = np.append(groups.order, -1)  # so that position -1 stays -1

        def search(shortlist: Callable[..., Any], index: np.ndarray, work: Any) -> Any:
            if not len(index):
                return index, np.empty((0, m)), np.empty((0, m), np.int64)
            return index, *shortlist(points, work, m, bound.of(index).most(reach[index], margin=2))

        listed, ids = np.full((len(rows), m), np.inf), np.full((len(rows), m), -1, np.int64)
        index, found, positions = search(engine.shortlist, *groups.own_jobs(rows))
        listed[index], ids[index] = found, order[positions]
        if self.space.tight:
            reach = np.minimum(reach, bound.guess(listed[:, k - 1]))
        else:
            exact = self.space.distances(rows, ids[:, :k])
            reach = np.minimum(reach, exact.max(axis=1))

        radius = np.sqrt(reach + VANISHED)
        if engine.block_rows == 1:
            index, found, positions = search(engine.shortlist_each, *groups.wants(rows, radius))
        else:
            jobs = groups.other_jobs(rows, radius, engine.block_rows)
            index, found, positions = search(engine.shortlist, *jobs)

        def merge(part: slice) -> None:
            own = index[part]
            both = np.concatenate([found[part], listed.take(own, axis=0)], axis=1)
            both_ids = np.concatenate([order[positions[part]], ids.take(own, axis=0)], axis=1)
            listed[own], ids[own] = device.smallest(both, both_ids, m)

        device.map(merge, device.slices(len(index), 2 * m))
        return bound, reach, listed, ids

    def _scan(self, which: Which) -> None:
        device, k, which = self.device, self.query.k, _array(which)
        width = min(self._largest, max(_SCAN_WIDTH, 4 * k))
        offsets = np.arange(-(-self._largest // width) * width)

        def scan(part: slice) -> None:
            rows = self.query.rows[which[part]]
            spans = self.query.spans(rows)
            ids = spans[:, :1] + offsets
            ids = np.where(ids < spans[:, 1:], ids, -1)
            exact = self.space.distances(rows, ids)
            exact, ids = device.smallest(exact.reshape(-1, width), ids.reshape(-1, width), k)
            found = device.smallest(exact.reshape(len(rows), -1), ids.reshape(len(rows), -1), k)
            self.distances[which[part]], self.ids[which[part]] = found

        device.map(scan, device.slices(len(which), len(offsets)), "exact scan")


def _array(which: Which) -> np.ndarray:
    return np.arange(which.start, which.stop) if isinstance(which, range) else which
