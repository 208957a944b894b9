"""The steps of the certified search on a GPU, with twins in ``cpu/search.py``.

Lists and answers stay on the device. The host learns only which queries are still open.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from gpusmote.devices import Array, kernels
from gpusmote.devices.base import ceil_div
from gpusmote.devices.cuda import WARP, Cuda
from gpusmote.devices.gpu import Card
from gpusmote.devices.workload import SCANNED_TERMS
from gpusmote.neighbors.cpu.pruning import groups_if_they_pay
from gpusmote.neighbors.cpu.search import HostSearch
from gpusmote.neighbors.engines.base import Engine, Jobs, Points
from gpusmote.neighbors.gpu.pruning import GpuGroups
from gpusmote.neighbors.gpu.space import GpuSpace
from gpusmote.neighbors.search.certificate import (
    BEYOND_BOUND,
    PAIR_TERMS,
    SPOT_CHECKS,
    EngineError,
    Search,
    Which,
    midpoints,
)
from gpusmote.neighbors.search.query import Query
from gpusmote.neighbors.search.space import Space

# An H100 scans SCANNED_TERMS while the host launches one round of an engine. A card with slow
# float64 gets fewer: no more than it scans in this time, which a whole search costs the host.
_SEARCH_SECONDS = 1e-3
_MOST_CHEAP_SCANS = 64  # Beyond this, an engine is quicker even if each pool is small.
_LAUNCH_SECONDS = 0.02  # Ctrl-C and the progress bar act between launches.
_SCAN_QUERIES = 8  # A block of kernels/scan.cu takes this many.
# A pool of at least the first size may be shared among blocks, in parts of at least the second.
_SHORTEST_SHARED, _SHORTEST_PART = 4096, 128
_REPORT_COUNTS = 2  # It is NUMBERS in kernels/certify.cu.


def search_for(space: Space, query: Query) -> Search:
    """A search on the space's device."""
    return GpuSearch(space, query) if isinstance(space, GpuSpace) else HostSearch(space, query)


def _scan_rate(card: Card) -> float:
    """The most terms of exact distances that a card adds up in a second. Each is three steps."""
    return card.float64_rate / 3


def _cheap_terms(card: Card) -> float:
    return min(SCANNED_TERMS, _SEARCH_SECONDS * _scan_rate(card))


def is_small(card: Card, dims: int, query: Query) -> bool:
    """Whether one exact scan of rows of that width is quicker than any engine."""
    most = _cheap_terms(card) / ((dims + PAIR_TERMS) * ceil_div(query.k, WARP))
    pairs = query.segment_pairs.tolist()
    return max(pairs) <= most and sum(pairs) <= _MOST_CHEAP_SCANS * most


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

    def __init__(self, space: GpuSpace, query: Query) -> None:
        super().__init__(space, query)
        self._queries = self.device.upload(query.rows)

    @functools.cached_property
    def _reach(self) -> Array:
        """For each query, a squared distance within which it has k rows; zero if none is known."""
        return self.device.xp.zeros(len(self.query.rows), np.float64)

    @property
    def _cheap_scan(self) -> float:
        return _cheap_terms(self.device.card)

    def run(self, engines: list[Engine]) -> tuple[Array, Array]:
        super().run(engines)
        sample, device = midpoints(len(self.query.rows), SPOT_CHECKS), self.device
        check = GpuSearch(self.space, self.query._replace(rows=self._rows_of(sample)))
        found = device.take(self.ids, sample)
        if (device.download(check.scan_all()[1]) != device.download(found)).any():
            raise EngineError.of(engines[0], "missed a neighbour that an exact scan found")
        return self.distances, self.ids

    def rehearse(self, engines: list[Engine]) -> tuple[Engine, float]:
        """Do what :meth:`run` does before its first round.

        Returns that round's engine, and the share of all pairs that pruning leaves it.
        """
        self._engines = engines
        first = self._trial() if self._needs_trial() else self._first_round()
        return first.engine, self._groups.searched_share if self._groups else 1.0

    def _known_reach(self, which: Array) -> np.ndarray:
        reach = self.device.download(self.device.take(self._reach, which))
        return np.where(reach > 0, reach, np.inf)

    def _group(self, engine: Engine, sample: np.ndarray) -> GpuGroups | None:
        kind = functools.partial(GpuGroups, engine)
        return groups_if_they_pay(kind, self.space, engine, self.query, sample, self._reach)

    def _upload(self, which: Which) -> _Queries:
        if isinstance(which, range):
            return _Queries(None, which.start, len(which))
        return _Queries(self.device.upload(which), 0, len(which))

    def attempt(self, engine: Engine, points: Points, which: Which, m: int) -> Array:
        bound = kernels.pack(kernels.BOUND, *engine.error_terms(points), points.scale)
        norms = points.norms, np.int32(points.norms.itemsize)
        device, xp, groups, k = self.device, self.device.xp, self._groups, self.query.k
        position, order = (groups.position, groups.order) if groups else (None, None)
        asked, n = self._upload(which), len(which)
        places, ceiling = xp.empty(n, np.int64), xp.empty(n, np.float64)
        report = xp.empty(_REPORT_COUNTS + n, np.int64)

        def aim(some: _Queries, group: Array | None = None, tagged: Array | None = None) -> None:
            outputs = group, tagged, places, ceiling, report
            device.each(
                "aim", n, bound, *norms, self._queries, *some, self._reach, position, *outputs
            )

        def answer(some: _Queries, jobs: Jobs, length: int, report: Array | None) -> None:
            lists = engine.shortlist(points, jobs, length, ceiling)
            device.each(
                "certify",
                n * WARP,
                *(self.space.rows, bound, *norms, self._queries, *some, places, order),
                *(self.space.is_tight, *lists, length, k),
                *(self._reach, self.distances, self.ids, report),
            )

        def by_group(groups: GpuGroups) -> tuple[_Queries, np.ndarray]:
            tagged = xp.empty(n, np.uint64)
            aim(asked, groups.group, tagged)
            index, edges = groups.sort_queries(tagged)
            aim(some := _Queries(index, 0, n))
            return some, edges

        if groups is None:
            aim(asked)
            answer(asked, self._jobs(which, places), m, report)
        else:
            # A first pass, through each query's own group, serves only to shorten its reach.
            some, edges = by_group(groups)
            answer(some, groups.own_jobs(places, edges), k, None)
            some, edges = by_group(groups)
            among = self._queries, some.numbers, self._reach, engine.block_rows
            answer(some, groups.needed_jobs(places, edges, *among), m, report)

        n_open, n_broken = device.download(report[:_REPORT_COUNTS]).tolist()
        if n_broken:
            raise EngineError.of(engine, BEYOND_BOUND)
        failed = report[_REPORT_COUNTS : _REPORT_COUNTS + n_open]
        if n_open > 1:
            failed.sort()
        return failed

    def _scan(self, which: Which) -> None:
        device, k, n = self.device, self.query.k, len(which)
        is_all = n == len(self.query.rows)
        index = None if is_all else device.upload(which)
        _, edges, spans, *_ = self._jobs(which, None)
        blocks = ceil_div(edges[1:] - edges[:-1], _SCAN_QUERIES)
        ends, (start, stop) = blocks.cumsum(), spans.T
        jobs = kernels.table(
            kernels.JOB,
            first_block=ends - blocks,
            first=edges[:-1],
            last=edges[1:],
            start=start,
            stop=stop,
        )
        table = device.upload(jobs)
        total, places = int(ends[-1]), 4 * device.card.processors
        most_parts = self._largest // max(_SHORTEST_PART, k * k)  # Merging reads them k times.
        parts = 1 if self._largest < _SHORTEST_SHARED else max(1, min(places // total, most_parts))
        answers = self.distances, self.ids
        out = answers if parts == 1 else device.empty_lists(n * parts, k)
        terms = self._scan_size(range(_SCAN_QUERIES)) * ceil_div(k, WARP)
        step = max(places, math.ceil(_LAUNCH_SECONDS * _scan_rate(device.card) / terms))

        def launch(first: int) -> None:
            if first:
                device.synchronize()
            args = self.space.rows, self._queries, index, table, len(spans), first, k, *out
            device.launch("scan", (min(step, total - first), parts), *args)

        device.map(launch, range(0, total, step), "exact scan")
        if parts > 1:
            runs = kernels.table(kernels.RUN, first=0, offset=0, length=parts * k)
            device.merge(*out, runs, n, index, answers)
