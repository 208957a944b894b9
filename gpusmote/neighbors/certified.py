"""Exact neighbours from inexact engines.

An engine lists m > k candidates a query in low precision. They are ranked again by the exact
distance, which gives a radius that holds k rows. Every row left out has an approximate distance of
at least some *horizon*; if that exceeds the most that the engine could report for a row within the
radius, the query is certified. The others go round again with the next engine and a longer list,
and in the end to an exact scan. So an engine decides how long the answer takes, never what it is.

On the host, exact distances can cost more than the lists. There a list is *settled* without them if
its first k + 1 distances are too far apart for rounding to have changed their order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.devices import Array
from gpusmote.devices.engines import Engine, Jobs, Points
from gpusmote.neighbors.bound import VANISHED, Bound, bound_for
from gpusmote.neighbors.groups import Groups, groups_if_they_pay
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.space import Space

_GROWTH = 8  # of a list from one round to the next
_LONGEST_LIST = 1024
_TRIAL_QUERIES = 48
_TRIAL_PAIRS = 1e7  # below this a search is over before a trial and groups could repay their cost
_FEW_TERMS = 100_000  # that the host adds up before BLAS and a certificate would have begun
_PAIR_TERMS = 16  # that could be added in the time it takes to set up a pair
_MOST_QUERIES = 1 << 21  # of one pruned attempt, whose single passes Ctrl-C must wait for
_SCAN_WIDTH = 2048
_SPOT_CHECKS = 4


class EngineError(RuntimeError):
    """An engine broke the error bound on which the exact result rests."""

    def __init__(self, engine: Engine, fault: str) -> None:
        super().__init__(
            f"The {engine.name!r} engine on {engine.device.name} {fault}, so its neighbours cannot "
            "be trusted. Pass another engine or device='cpu', and run `gpusmote doctor`."
        )


class Search:
    """The best answer so far to one query; :meth:`run` makes it exact."""

    def __init__(self, space: Space, query: Query) -> None:
        self.space, self.query, self.device = space, query, space.device
        xp, shape = space.device.xp, (len(query.rows), query.k)
        self.distances, self.ids = xp.empty(shape), xp.empty(shape, np.int64)
        #: For each query, a squared distance within which it is known to have k rows.
        self._reach = xp.full(len(query.rows), np.inf)
        self._largest = int(query.sizes.max())
        self._groups: Groups | None = None

    def run(self, engines: list[Engine]) -> tuple[Array, Array]:
        """The squared distances and row positions, padded with (infinity, -1).

        A distance is exact, or in a settled list a little more, but less than the next.
        """
        space, query, first = self.space, self.query, engines[0]
        pending, points = np.arange(len(query.rows)), space.untied_points()
        if points is not None:  # sparse counts tie with most other rows, so few could be certified
            listed, ids = first.shortlist(points, self._jobs(query.rows), query.k, self._reach)
            return np.floor(listed), ids
        m = query.k + first.spare
        choices = len(engines) > 1 or first.group_rows
        if choices and query.one_pool and self._is_long():
            engines, m, points = self._trial(engines)
        elif (
            not space.device.is_gpu
            and first.name == "native"
            and self._scan_size(pending) < _FEW_TERMS
        ):
            return self._scan(pending)
        while len(pending):
            if points is None:
                points = self._points(engines[0], query.rows[pending])
            pending = self._round(
                engines[0], points, pending, min(m, max(query.k, self._largest + 1))
            )
            engines, points, m = engines[1:] or engines, None, m * _GROWTH
            if not engines[0].group_rows:  # it cannot search groups that were made for another
                self._groups = None
            if m > max(_LONGEST_LIST, 16 * query.k) or self._scan_size(pending) <= self.device.tile:
                break
        if len(pending):
            index = self.device.upload(pending)
            self.distances[index], self.ids[index] = self._scan(pending)
        if self.device.is_gpu:
            self._spot_check(first)
        return self.distances, self.ids

    def _is_long(self) -> bool:
        n = len(self.query.rows)
        return n > 4 * _TRIAL_QUERIES and n * self._largest >= _TRIAL_PAIRS

    def _points(self, engine: Engine, around: np.ndarray) -> Points:
        """The engine's points, which are most precise near the rows ``around``."""
        space, order = self.space, self._groups.order if self._groups else None
        bare = space.bare_points() if engine.takes_bare_rows else None
        return bare or space.points(engine, space.centre(around), order)

    def _trial(self, engines: list[Engine]) -> tuple[list[Engine], int, Points | None]:
        """Search a few queries, to skip rounds that would mostly fail and to plan pruning.

        Returns the engines that are left, the list length to start with, and the first engine's
        points if they can be used again.
        """
        rows, sample = self.query.rows, _midpoints(len(self.query.rows), _TRIAL_QUERIES)
        for engine in engines:
            points = self._points(engine, rows)
            m = self.query.k + engine.spare
            failed = self._round(engine, points, sample, m)
            if len(failed) > len(sample) // 3 and 4 * m <= _LONGEST_LIST:
                m *= 4
                failed = self._round(engine, points, failed, m)
            if len(failed) <= len(sample) // 3:
                break
        if engine.group_rows:
            radius = self.device.xp.sqrt(self._reach[self.device.upload(sample)])
            self._groups = groups_if_they_pay(
                self.space, engine, self._largest, len(rows), rows[sample], radius
            )
        return engines[engines.index(engine) :], m, None if self._groups else points

    def _round(self, engine: Engine, points: Points, pending: np.ndarray, m: int) -> np.ndarray:
        """Search the pending queries with lists of ``m``; return those still not certified."""
        # Lists take no more memory than a few times the answer.
        step = max(1, max(4 * self.ids.size, self.device.tile) // m)
        step = min(step, _MOST_QUERIES) if self._groups else step
        parts = [pending[i : i + step] for i in range(0, len(pending), step)]
        return np.concatenate([p[~self.attempt(engine, points, p, m)] for p in parts])

    def attempt(self, engine: Engine, points: Points, which: np.ndarray, m: int) -> np.ndarray:
        """Answer the queries ``which`` from lists of ``m``; return which answers are certified."""
        device, k = self.device, self.query.k
        index, rows = device.upload(which), device.upload(self.query.rows[which])
        lists = self._shortlist if self._groups is None else self._shortlist_groups
        bound, reach, listed, ids = lists(
            engine, points, self.query.rows[which], self._reach[index], m
        )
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
        sample = _midpoints(len(index), _SPOT_CHECKS)
        sample = sample[sure[sample]]
        exact = self.space.distances(self.query.rows[index[sample]], ids[sample, k - 1 : k])[:, 0]
        reported = listed[sample, k - 1] * unit
        if (abs(exact - reported) > self._reach[index[sample]] - reported).any():
            raise EngineError(bound.engine, "reported a distance beyond its rounding bound")
        return sure

    def _rerank(
        self, bound: Bound, index: Array, rows: Array, reach: Array, listed: Array, ids: Array
    ) -> np.ndarray:
        """Answer queries by the exact distances of their lists; return which are certified."""
        device, xp, k = self.device, self.device.xp, self.query.k
        sure = xp.empty(len(index), bool)

        def rerank(part: slice) -> Array:
            approximate, own, local = listed[part], index[part], bound.of(part)
            useful = local.most(reach[part], margin=2)
            if self.space.tight:  # far behind the k-th is most likely no neighbour
                useful = xp.minimum(useful, local.most(local.guess(approximate[:, k - 1])))
            skipped = approximate >= useful[:, None]
            horizon = xp.where(skipped, approximate, approximate[:, -1:]).min(axis=1)
            candidates = xp.where(skipped, -1, ids[part])
            exact = self.space.distances(rows[part], candidates)
            distances, self.ids[own] = device.smallest(exact, candidates, k)
            self.distances[own], kth = distances, distances[:, -1]
            self._reach[own] = xp.minimum(self._reach[own], kth)
            sure[part] = ((local.most(kth) < horizon) | (horizon == np.inf)) & (kth <= reach[part])
            return bound.of((part, None)).broken(approximate, exact)

        parts = device.slices(len(index), listed.shape[1] * (2 + bound.points.dims // 32))
        if xp.stack(device.map(rerank, parts, "ranking")).any():
            raise EngineError(bound.engine, "reported a distance beyond its rounding bound")
        return device.download(sure)

    def _shortlist(
        self, engine: Engine, points: Points, rows: np.ndarray, reach: Array, m: int
    ) -> tuple[Bound, Array, Array, Array]:
        """The bound, the ``reach`` within which ``rows`` were searched, and their lists."""
        bound = bound_for(engine, points, rows)
        ceiling = bound.most(reach, margin=2)
        return bound, reach, *engine.shortlist(points, self._jobs(rows), m, ceiling)

    def _jobs(self, rows: np.ndarray) -> Jobs:
        """Jobs that search the whole pool of each of these rows."""
        if len(self.query.pools) == 1:
            return Jobs(rows, np.array([0, len(rows)]), self.query.edges[None], np.arange(2))
        edges = np.unique(rows.searchsorted(self.query.edges))
        return Jobs(rows, edges, self.query.spans(rows[edges[:-1]]), np.arange(len(edges)))

    def _shortlist_groups(
        self, engine: Engine, points: Points, rows: np.ndarray, reach: Array, m: int
    ) -> tuple[Bound, Array, Array, Array]:
        """The same in two passes: a row's own group shortens the reach for the other groups."""
        assert self._groups is not None
        device, xp, groups, k = self.device, self.device.xp, self._groups, self.query.k
        bound = bound_for(engine, points, groups.position[rows])
        order = device.upload(np.append(groups.order, -1))  # so that position -1 stays -1

        def search(shortlist: Callable[..., Any], which: np.ndarray, work: Any) -> Any:
            index = device.upload(which)
            if not len(which):
                return index, xp.empty((0, m)), xp.empty((0, m), np.int64)
            return index, *shortlist(points, work, m, bound.of(index).most(reach[index], margin=2))

        listed, ids = xp.full((len(rows), m), np.inf), xp.full((len(rows), m), -1, np.int64)
        index, found, positions = search(engine.shortlist, *groups.own_jobs(rows))
        listed[index], ids[index] = found, order[positions]
        if self.space.tight:
            reach = xp.minimum(reach, bound.guess(listed[:, k - 1]))
        else:
            exact = self.space.distances(device.upload(rows), ids[:, :k])
            reach = xp.minimum(reach, exact.max(axis=1))

        radius = xp.sqrt(reach + VANISHED)
        if engine.block_rows == 1:
            index, found, positions = search(engine.shortlist_each, *groups.wants(rows, radius))
        else:
            jobs = groups.other_jobs(rows, radius, engine.block_rows)
            index, found, positions = search(engine.shortlist, *jobs)

        def merge(part: slice) -> None:
            own = index[part]
            both = xp.concatenate([found[part], listed.take(own, axis=0)], axis=1)
            both_ids = xp.concatenate([order[positions[part]], ids.take(own, axis=0)], axis=1)
            listed[own], ids[own] = device.smallest(both, both_ids, m)

        device.map(merge, device.slices(len(index), 2 * m))
        return bound, reach, listed, ids

    def _scan_size(self, which: np.ndarray) -> int:
        return len(which) * self._largest * (self.space.dims + _PAIR_TERMS)

    def _scan(self, which: np.ndarray) -> tuple[Array, Array]:
        """The answers of some queries, from the exact distance to every row of their pools."""
        device, xp, k = self.device, self.device.xp, self.query.k
        width = min(self._largest, max(_SCAN_WIDTH, 4 * k))
        offsets = xp.arange(-(-self._largest // width) * width)

        def scan(part: slice) -> tuple[Array, Array]:
            rows = self.query.rows[which[part]]
            spans = device.upload(self.query.spans(rows))
            ids = spans[:, :1] + offsets
            ids = xp.where(ids < spans[:, 1:], ids, -1)
            exact = self.space.distances(device.upload(rows), ids)
            exact, ids = device.smallest(exact.reshape(-1, width), ids.reshape(-1, width), k)
            return device.smallest(exact.reshape(len(rows), -1), ids.reshape(len(rows), -1), k)

        found = device.map(scan, device.slices(len(which), len(offsets)), "exact scan")
        return xp.concatenate([d for d, _ in found]), xp.concatenate([i for _, i in found])

    def _spot_check(self, engine: Engine) -> None:
        sample = _midpoints(len(self.query.rows), _SPOT_CHECKS)
        if (self._scan(sample)[1] != self.ids[self.device.upload(sample)]).any():
            raise EngineError(engine, "missed a neighbour that an exact scan found")


def _midpoints(n: int, count: int) -> np.ndarray:
    """The middles of at most ``count`` equal parts of ``range(n)``."""
    count = min(n, count)
    return (2 * np.arange(count) + 1) * n // (2 * count)
