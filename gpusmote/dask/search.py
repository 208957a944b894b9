"""Searches each class on the workers, which take a block of its queries each."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusmote.core.problem import Settings
from gpusmote.dask.categories import Categories
from gpusmote.dask.classes import GrowingClasses, Piece
from gpusmote.dask.graph import later
from gpusmote.devices import current_call
from gpusmote.neighbors.distance.columns import CategoryCodes
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.index import Found, NeighborIndex, Usage
from gpusmote.neighbors.request import Request
from gpusmote.neighbors.search.dispatch import bytes_per_row

_BLOCK_WORK = 3e10  # A block of queries has at least these multiply-adds, a second's work or so.
#: Some of a search's requests, by their numbers.
_Requests = dict[int, Request]


class ClusterIndex(NeighborIndex):
    """Splits each request by blocks of queries. Every block sees its whole class."""

    def __init__(
        self, distance: Distance, classes: GrowingClasses, settings: Settings, n_jobs: int | None
    ) -> None:
        # The sampler's device and engine are for the workers, since the client may have no GPU.
        super().__init__(distance, "cpu", "auto")
        self.classes, self._settings, self._n_jobs = classes, settings, n_jobs
        self._usages: list[Usage] = []

    @functools.cached_property
    def categories(self) -> Categories:
        return Categories(self.classes)

    def usage(self) -> Usage:
        if not self._usages:
            return super().usage()
        devices, engines, recalls = map(set, zip(*self._usages, strict=True))
        engine = ", ".join(sorted(engines - {None})) or None
        return Usage(", ".join(sorted(devices)), engine, min(recalls))

    def search(self, requests: Sequence[Request], distances: bool = False) -> list[Found]:
        by_group = self._by_group(requests, distances)
        calls = [call for number, own in by_group.items() for call in self._tasks(number, own)]
        if self.classes.X.is_kept and len(calls) == 1:
            answers: Sequence[Any] = [calls[0]()]
        else:  # The blocks prefer the workers in turn, not the one that has their input.
            answers = self.classes.graph.compute(calls, self.classes.cluster.slots)
        blocks = defaultdict(list)
        for found, usage in answers:
            self._usages.append(usage)
            for i, neighbors in found.items():
                blocks[i].append(neighbors)
        return [Found([i], np.concatenate(own)) for i, own in blocks.items()]

    def _by_group(self, requests: Sequence[Request], distances: bool) -> dict[int, _Requests]:
        """The requests that each group of classes serves."""
        groups, last = self.classes.groups, 0
        by_group: dict[int, _Requests] = defaultdict(dict)
        for i, (rows, pool, *_) in enumerate(requests):
            # Requests come in the order of their classes, so few groups are tried.
            in_turn = ((last + step) % len(groups) for step in range(len(groups)))
            last = next((n for n in in_turn if groups[n].holds(pool) and groups[n].holds(rows)), -1)
            if distances or last < 0:
                raise TypeError(
                    "On Dask, a method can only find the neighbours of rows within a class that "
                    "grows, and this one needs more. Call .compute() on X and y first."
                )
            by_group[last][i] = requests[i]
        return by_group

    def _tasks(self, number: int, requests: _Requests) -> list[Any]:
        classes, settings, width = self.classes, self._settings, self.distance.table.schema.width
        # Threads of one process share a class better than tasks do.
        is_one_task = classes.cluster.is_default and len(classes.groups) == 1
        work = sum(len(r.rows) * len(r.pool) for r in requests.values()) * width
        most = 1 if is_one_task else 2 * classes.cluster.threads
        blocks = max(1, min(int(work / _BLOCK_WORK), most))
        piece = classes.piece(number)
        each = max(len(r.pool) * bytes_per_row(width, r.k) for r in requests.values())
        classes.require_room(classes.groups[number], piece.numbers, each, blocks)

        n_jobs = self._n_jobs or (-1 if is_one_task else 1)
        is_profiled = piece.metric.value_difference
        categories = self.categories.profiled(piece.numbers) if is_profiled else None
        job = _GroupSearch(requests, piece, settings.device, settings.engine, n_jobs, categories)
        shared = [job, classes.held(number, piece)]
        if blocks > 1 or not classes.X.is_kept:
            shared = [classes.graph.add(value) for value in shared]
        return [later(_search_block, *shared, block, blocks) for block in range(blocks)]


class _GroupSearch(NamedTuple):
    requests: _Requests
    piece: Piece
    device: str
    engine: str
    n_jobs: int
    #: Under the value difference metric these depend on all of X, so the piece cannot give them.
    categories: CategoryCodes | None


def _search_block(job: _GroupSearch, held: Any, block: int, blocks: int) -> tuple[Any, Usage]:
    """By request, the neighbours of this block's share of its rows."""
    distance, numbers = job.piece.distance(held, job.n_jobs, job.categories), job.piece.numbers
    shares = {}
    for i, request in job.requests.items():
        rows = numbers.searchsorted(np.array_split(request.rows, blocks)[block])
        if len(rows) or block == 0:  # A short request leaves the later blocks nothing.
            shares[i] = request._replace(rows=rows, pool=numbers.searchsorted(request.pool))
    with current_call, distance.table.scope():
        index = NeighborIndex(distance, job.device, job.engine)
        answers = index.with_fallback(lambda: index.nearest(list(shares.values())))
    return {i: numbers[places] for i, places in zip(shares, answers, strict=True)}, index.usage()
