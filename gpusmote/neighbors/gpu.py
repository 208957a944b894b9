"""The steps of the certified search on a GPU: a few kernels each. ``host.py`` has their twins.

Lists and answers stay on the device. The host learns only which queries are still open.
"""

from __future__ import annotations

import functools
import math
import time
from typing import NamedTuple

import numpy as np

from gpusmote.devices import Array, kernels
from gpusmote.devices.base import ceil_div
from gpusmote.devices.cuda import WARP, Cuda
from gpusmote.neighbors.certificate import (
    BEYOND_BOUND,
    PAIR_TERMS,
    SPOT_CHECKS,
    EngineError,
    Search,
    Which,
    as_index,
    midpoints,
)
from gpusmote.neighbors.engines import Engine, Jobs, Points
from gpusmote.neighbors.gpu_pruning import GpuGroups
from gpusmote.neighbors.gpu_space import GpuSpace
from gpusmote.neighbors.host import HostSearch
from gpusmote.neighbors.pruning import groups_if_they_pay
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.space import Space

# By estimate, an H100 scans this many terms while the host launches one round.
_CHEAP_SCAN = 3e8
_MOST_SMALL_TERMS = 2e10  # Beyond this, an engine is quicker even if each pool is small.
_TERMS_PER_LAUNCH = 1e11  # Ctrl-C and the progress bar act between launches.
_SCAN_QUERIES = 8  # A block of kernels/scan.cu takes this many.
# A pool of at least the first size may be shared among blocks, in parts of at least the second.
_SHORTEST_SHARED, _SHORTEST_PART = 4096, 128
_CERTIFIED, _BROKEN = 0, 2  # They are the same in kernels/certify.cu.


def search_for(space: Space, query: Query) -> Search:
    """A search on the space's device."""
    return GpuSearch(space, query) if isinstance(space, GpuSpace) else HostSearch(space, query)


def is_small(space: Space, query: Query) -> bool:
    """Whether one exact scan is quicker on a GPU than any engine."""
    terms = (space.dims + PAIR_TERMS) * ceil_div(query.k, WARP)
    asked = np.diff(query.rows.searchsorted(query.edges)) * query.sizes
    return int(asked.max()) * terms <= _CHEAP_SCAN and int(asked.sum()) * terms <= _MOST_SMALL_TERMS


class _Queries(NamedTuple):
    """Some queries as kernels take them: ``numbers``, or if that is None those from ``first``."""

    numbers: Array | None
    first: int
    size: int


class GpuSearch(Search):
    """A search on a GPU."""

    space: GpuSpace
    device: Cuda
    _groups: GpuGroups | None
    _cheap_scan = _CHEAP_SCAN

    def __init__(self, space: GpuSpace, query: Query) -> None:
        super().__init__(space, query)
        self._queries = self.device.upload_index(query.rows)

    @functools.cached_property
    def _reach(self) -> Array:
        """For each query, a squared distance within which it has k rows; zero if none is known."""
        return self.device.xp.zeros(len(self.query.rows), np.float64)

    @functools.cached_property
    def _status(self) -> Array:
        return self.device.xp.empty(len(self.query.rows), np.uint8)

    def run(self, engines: list[Engine]) -> tuple[Array, Array]:
        super().run(engines)
        sample, device = midpoints(len(self.query.rows), SPOT_CHECKS), self.device
        check = GpuSearch(self.space, self.query._replace(rows=self.query.rows[sample]))
        found = device.take(self.ids, device.upload(sample))
        if (device.download(check.scan_all()[1]) != device.download(found)).any():
            raise EngineError(engines[0], "missed a neighbour that an exact scan found")
        return self.distances, self.ids

    def seconds(self, engine: Engine) -> float:
        """The time of an engine's first round, once it has been compiled and started."""
        points, m = self._points(engine, self.query.rows), self.query.k + engine.spare
        self.attempt(engine, points, range(1), m)
        start = time.perf_counter()
        self.attempt(engine, points, range(len(self.query.rows)), m)
        return time.perf_counter() - start

    def _known_reach(self, which: np.ndarray) -> np.ndarray:
        reach = self.device.download(self.device.take(self._reach, self.device.upload(which)))
        return np.where(reach > 0, reach, np.inf)

    def _group(self, engine: Engine, sample: np.ndarray) -> GpuGroups | None:
        kind = functools.partial(GpuGroups, engine)
        return groups_if_they_pay(kind, self.space, engine, self.query, sample, self._reach)

    def _upload(self, which: Which) -> _Queries:
        if isinstance(which, range):
            return _Queries(None, which.start, len(which))
        return _Queries(self.device.upload(which), 0, len(which))

    def attempt(self, engine: Engine, points: Points, which: Which, m: int) -> np.ndarray:
        bound = kernels.pack(kernels.BOUND, *engine.error_terms(points), points.scale)
        norms = points.norms, np.int32(points.norms.itemsize)
        device, xp, groups, k = self.device, self.device.xp, self._groups, self.query.k
        position, order = (groups.position, groups.order) if groups else (None, None)
        asked, n = self._upload(which), len(which)
        places, ceiling = xp.empty(n, np.int64), xp.empty(n, np.float64)

        def aim(some: _Queries, group: Array | None = None, tagged: Array | None = None) -> None:
            outputs = group, tagged, places, ceiling
            device.each(
                "aim", n, bound, *norms, self._queries, *some, self._reach, position, *outputs
            )

        def answer(some: _Queries, jobs: Jobs, length: int) -> None:
            lists = engine.shortlist(points, jobs, length, ceiling)
            device.each(
                "certify",
                n * WARP,
                *(self.space.rows, bound, *norms, self._queries, *some, places, order),
                *(self.space.tight, *lists, length, k),
                *(self._reach, self.distances, self.ids, self._status),
            )

        def by_group(groups: GpuGroups) -> tuple[_Queries, np.ndarray]:
            tagged = xp.empty(n, np.uint64)
            aim(asked, groups.group, tagged)
            index, edges = groups.sort_queries(tagged)
            aim(some := _Queries(index, 0, n))
            return some, edges

        if groups is None:
            aim(asked)
            answer(asked, self._jobs(self._rows_of(which))._replace(queries=places), m)
        else:
            # A first pass, through each query's own group, serves only to shorten its reach.
            some, edges = by_group(groups)
            answer(some, groups.own_jobs(places, edges), k)
            some, edges = by_group(groups)
            among = self._queries, some.numbers, self._reach, engine.block_rows
            answer(some, groups.needed_jobs(places, edges, *among), m)

        status = device.download(self._status)[as_index(which)]
        if status.max() == _BROKEN:
            raise EngineError(engine, BEYOND_BOUND)
        return status == _CERTIFIED

    def _scan(self, which: Which) -> None:
        device, k, n = self.device, self.query.k, len(which)
        is_all = n == len(self.query.rows)
        index = None if is_all else device.upload(np.asarray(which))
        _, edges, spans, *_ = self._jobs(self._rows_of(which))
        blocks = np.append(0, ceil_div(np.diff(edges), _SCAN_QUERIES).cumsum())
        start, stop = spans.T
        jobs = kernels.table(
            kernels.JOB,
            first_block=blocks[:-1],
            first=edges[:-1],
            last=edges[1:],
            start=start,
            stop=stop,
        )
        table = device.upload(jobs)
        total, places = int(blocks[-1]), 4 * device.card.processors
        most_parts = self._largest // max(_SHORTEST_PART, k * k)  # Merging reads them k times.
        parts = 1 if self._largest < _SHORTEST_SHARED else max(1, min(places // total, most_parts))
        answers = self.distances, self.ids
        out = answers if parts == 1 else device.empty_lists(n * parts, k)
        terms = self._scan_size(range(_SCAN_QUERIES)) * ceil_div(k, WARP)
        step = max(places, math.ceil(_TERMS_PER_LAUNCH / terms))

        def launch(first: int) -> None:
            if first:
                device.synchronize()
            args = self.space.rows, self._queries, index, table, len(spans), first, k, *out
            device.launch("scan", (min(step, total - first), parts), *args)

        device.map(launch, range(0, total, step), "exact scan")
        if parts > 1:
            runs = kernels.table(kernels.RUN, first=0, offset=0, length=parts * k)
            device.merge(*out, runs, n, index, answers)
