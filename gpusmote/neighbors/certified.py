"""Exact neighbours from inexact engines.

An engine lists m > k candidates a query in low precision. They are ranked again by the exact
distance, which gives a radius that holds k rows. Every row left out has an approximate distance of
at least some *horizon*; if that exceeds the most that the engine could report for a row within the
radius, the query is certified. The others go round again with the next engine and a longer list,
and in the end to an exact scan. So an engine decides how long the answer takes, never what it is.
"""

from __future__ import annotations

import numpy as np

from gpusmote.devices import Array
from gpusmote.devices.engines import Engine, Jobs, Points
from gpusmote.neighbors.groups import Groups, groups_if_they_pay
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.space import Space

_GROWTH = 8  # of a list from one round to the next
_LONGEST_LIST = 1024
_TRIAL_QUERIES = 48
_TRIAL_PAIRS = 1e7  # below this a search is over before a trial and groups could repay their cost
_SCAN_WIDTH = 2048
_SPOT_CHECKS = 4


class EngineError(RuntimeError):
    """An engine broke the error bound on which the exact result rests."""

    def __init__(self, engine: Engine, fault: str) -> None:
        super().__init__(
            f"The {engine.name!r} engine on {engine.device.name} {fault}, so its neighbours cannot "
            "be trusted. Pass another engine or device='cpu', and run `gpusmote doctor`."
        )


def whole_pool_jobs(query: Query, rows: np.ndarray) -> Jobs:
    """One job for the rows of each segment, with all of its pool."""
    edges = np.unique(rows.searchsorted(query.edges))
    return Jobs(rows, edges, query.spans(rows[edges[:-1]]), np.arange(len(edges)))


class Search:
    """The best answer so far to one query; :meth:`run` makes it exact."""

    def __init__(self, space: Space, query: Query) -> None:
        self.space, self.query, self.device = space, query, space.device
        xp, shape = space.device.xp, (len(query.rows), query.k)
        self.distances, self.ids = xp.full(shape, np.inf), xp.full(shape, -1, np.int64)
        #: For each query, a squared distance within which it is known to have k rows.
        self._reach = xp.full(len(query.rows), np.inf)
        self._largest = int(np.diff(query.edges)[query.pools].max())
        self._groups: Groups | None = None

    def run(self, engines: list[Engine]) -> tuple[Array, Array]:
        """The exact squared distances and row positions, padded with (infinity, -1)."""
        pending, first = np.arange(len(self.query.rows)), engines[0]
        if self.query.one_pool and len(pending) * self._largest >= _TRIAL_PAIRS:
            engines = self._trial(engines)
        m = self.query.k + engines[0].spare
        while len(pending):
            pending = self._round(engines[0], pending, min(m, self._largest + 1))
            engines, m = engines[1:] or engines, m * _GROWTH
            scan_size = len(pending) * self._largest * self.space.dims
            if m > max(_LONGEST_LIST, 16 * self.query.k) or scan_size <= self.device.tile:
                break
        if len(pending):
            self._store(pending, *self._scan(pending))
        if self.device.is_gpu:
            self._spot_check(first)
        return self.distances, self.ids

    def _trial(self, engines: list[Engine]) -> list[Engine]:
        """Search a few queries, to drop engines too coarse for this data and to plan pruning."""
        if len(engines) == 1 and not engines[0].group_rows:
            return engines
        sample = _spread(len(self.query.rows), _TRIAL_QUERIES)
        for engine in engines:
            failed = self._round(engine, sample, self.query.k + engine.spare, self.query.rows)
            if len(failed) <= len(sample) // 2 or engine is engines[-1]:
                break
        if engine.group_rows:
            rows = self.query.rows
            radius = self._radius(self._reach[self.device.upload(sample)])
            self._groups = groups_if_they_pay(
                self.space, engine, self._largest, len(rows), rows[sample], radius
            )
        return engines[engines.index(engine) :]

    def _round(
        self, engine: Engine, pending: np.ndarray, m: int, around: np.ndarray | None = None
    ) -> np.ndarray:
        """Search the pending queries with lists of ``m``; return those still not certified."""
        space, device = self.space, self.device
        centre = space.centre(self.query.rows[pending] if around is None else around)
        points = space.points(engine, centre, self._groups.order if self._groups else None)
        # Lists take no more memory than a few times the answer.
        step = max(1, max(4 * self.ids.size, device.tile) // m)
        failed = []
        self._store(pending, np.inf, -1)  # they will be found again, and must not count twice
        for part in (pending[i : i + step] for i in range(0, len(pending), step)):
            rows, sure = self.query.rows[part], device.xp.ones(len(part), bool)
            if self._groups is None:
                sure = self.improve(engine, points, whole_pool_jobs(self.query, rows), part, m)
            else:
                which, jobs = self._groups.own_jobs(rows)
                sure[device.upload(which)] = self.improve(engine, points, jobs, part[which], m)
                radius = self._radius(self._reach[device.upload(part)])
                which, jobs = self._groups.other_jobs(rows, radius)
                sure[device.upload(which)] &= self.improve(engine, points, jobs, part[which], m)
            failed.append(part[~device.download(sure)])
        return np.concatenate(failed)

    def improve(
        self, engine: Engine, points: Points, jobs: Jobs, which: np.ndarray, m: int
    ) -> Array:
        """Merge one shortlist into the answers of queries ``which``, the queries of ``jobs``.

        Returns for each whether these jobs can hold no further neighbour.
        """
        device, xp, k = self.device, self.device.xp, self.query.k
        sure = xp.ones(len(which), bool)
        if not len(which):
            return sure
        index, rows = device.upload(which), device.upload(self.query.rows[which])
        length = xp.sqrt(points.norms[device.upload(jobs.queries)].astype(np.float64))
        order = device.upload(self._groups.order) if self._groups else None

        def most(squared: Array, lengths: Array, margin: int = 1) -> Array:
            """The most that the engine reports for a row at this squared distance among points."""
            return squared + margin * engine.error(xp.sqrt(squared), lengths, points.dims)

        def scaled(distances: Array) -> Array:
            return (self._radius(distances) * self.space.scale) ** 2

        ceiling = most(scaled(self._reach[index]), length, margin=2)
        listed, positions = engine.shortlist(points, jobs, m, ceiling)

        def rerank(part: slice) -> Array:
            approximate, ids, own = listed[part], positions[part], index[part]
            useful = ceiling[part]
            if self.space.tight and m >= k:  # far behind the k-th is most likely no neighbour
                kth = xp.maximum(approximate[:, k - 1], 0)
                useful = xp.minimum(useful, most(kth, length[part], margin=3))
            skipped = approximate >= useful[:, None]
            horizon = approximate[xp.arange(len(ids)), xp.minimum(m - skipped.sum(axis=1), m - 1)]
            ids = xp.where(skipped, -1, ids if order is None else order[ids])
            exact = self.space.distances(rows[part], ids)
            broken = approximate > most(scaled(exact), length[part, None])
            self._merge(own, exact, ids)
            limit = most(scaled(self._reach[own]), length[part])
            sure[part] = (limit < horizon) | (horizon == np.inf)
            return broken.any()

        if xp.stack(device.map(rerank, device.slices(len(which), 4 * m), "ranking")).any():
            raise EngineError(engine, "reported a distance beyond its rounding bound")
        return sure

    def _radius(self, distances: Array) -> Array:
        """The root of exact squared distances, allowing for squares that vanished."""
        return self.device.xp.sqrt(distances + 2.0**-1000)

    def _merge(self, index: Array, distances: Array, ids: Array) -> None:
        """Merge candidates into the answers so far."""
        xp = self.device.xp
        distances = xp.concatenate([self.distances[index], distances], axis=1)
        ids = xp.concatenate([self.ids[index], ids], axis=1)
        distances, ids = self.device.smallest(distances, ids, self.query.k)
        self.distances[index], self.ids[index] = distances, ids
        self._reach[index] = xp.minimum(self._reach[index], distances[:, -1])

    def _store(self, which: np.ndarray, distances: Array, ids: Array) -> None:
        index = self.device.upload(which)
        self.distances[index], self.ids[index] = distances, ids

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
        sample = _spread(len(self.query.rows), _SPOT_CHECKS)
        if (self._scan(sample)[1] != self.ids[self.device.upload(sample)]).any():
            raise EngineError(engine, "missed a neighbour that an exact scan found")


def _spread(n: int, count: int) -> np.ndarray:
    """At most ``count`` evenly spaced numbers below ``n``."""
    count = min(n, count)
    return (2 * np.arange(count) + 1) * n // (2 * count)
