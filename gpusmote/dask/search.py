"""Searches each class on the workers, which take a block of its queries each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpusmote.containers import as_table
from gpusmote.containers.sources import Excerpt
from gpusmote.core.problem import Counts
from gpusmote.core.target import Target
from gpusmote.dask.cluster import Cluster
from gpusmote.dask.graph import Graph, later
from gpusmote.dask.rows import Rows
from gpusmote.devices import Cpu
from gpusmote.devices.discovery import WORTH_A_TRIP
from gpusmote.devices.threads import thread_count
from gpusmote.neighbors import statistics
from gpusmote.neighbors.dispatch import bytes_per_row
from gpusmote.neighbors.index import Found, NeighborIndex, Request, Usage
from gpusmote.neighbors.metric import Distance, Metric

if TYPE_CHECKING:
    from gpusmote.samplers.base import Sampler

_GROUP_BYTES = 32 << 20  # Small classes travel together up to this size, to keep the graph small.
_BLOCK_WORK = WORTH_A_TRIP  # A block of queries has at least the multiply-adds that repay a GPU.


class ClassGroup(NamedTuple):
    """Consecutive classes that get new rows, and that travel together."""

    codes: list[int]
    target: Target

    @property
    def rows(self) -> np.ndarray:
        """Their row numbers, ascending."""
        return np.sort(np.concatenate([self.target.rows(code) for code in self.codes]))


def class_groups(target: Target, requested: Counts, row_bytes: int) -> list[ClassGroup]:
    groups: list[ClassGroup] = []
    room = 0
    for code in (code for code, count in requested.items() if count):
        size = int(target.counts[code]) * row_bytes
        if size > room:
            groups.append(ClassGroup([], target))
            room = _GROUP_BYTES
        groups[-1].codes.append(code)
        room -= size
    return groups


class ClusterIndex(NeighborIndex):
    """Splits each request by blocks of queries. Every block sees its whole class."""

    def __init__(
        self,
        distance: Distance,
        target: Target,
        groups: list[ClassGroup],
        sampler: Sampler,
        X: Rows,
        graph: Graph,
        cluster: Cluster,
    ) -> None:
        # The sampler's device and engine are for the workers, since the client may have no GPU.
        super().__init__(distance, "cpu", "auto")
        self._target, self._groups = target, groups
        self._X, self._graph, self._cluster = X, graph, cluster
        # Threads of one process share a class better than tasks do.
        self._is_one_task = cluster.is_default and len(groups) == 1
        n_jobs = sampler.n_jobs or (-1 if self._is_one_task else 1)
        self._choices = sampler.device, sampler.engine, n_jobs
        self._usages: list[Usage] = []

    def usage(self) -> Usage:
        if not self._usages:
            return super().usage()
        devices, engines, recalls = map(set, zip(*self._usages, strict=True))
        engine = ", ".join(sorted(engines - {None})) or None
        return Usage(", ".join(sorted(devices)), engine, min(recalls))

    def search(self, requests: Sequence[Request], distances: bool = False) -> Iterator[Found]:
        by_group = self._by_group(requests, distances)
        tasks = [
            self._tasks(self._groups[number], [requests[i] for i in members])
            for number, members in by_group.items()
        ]
        calls = [call for blocks in tasks for call in blocks]
        if self._X.is_kept and len(calls) == 1:
            answers = [calls[0]()]
        else:  # The blocks prefer the workers in turn, not the one that has their input.
            answers = list(self._graph.compute([*map(self._graph.add, calls)], self._cluster.slots))
        self._usages += [answer.usage for answer in answers]
        in_order = iter(answers)
        for members, blocks in zip(by_group.values(), tasks, strict=True):
            found = [next(in_order).found for _ in blocks]
            for i, pieces in zip(members, zip(*found, strict=True), strict=True):
                yield Found([i], np.concatenate(pieces))

    def _by_group(self, requests: Sequence[Request], distances: bool) -> dict[int, list[int]]:
        """The numbers of the requests that each group of classes serves."""
        codes = self._target.codes
        group_of = {code: i for i, group in enumerate(self._groups) for code in group.codes}
        by_group: dict[int, list[int]] = {}
        for i, (rows, pool, *_) in enumerate(requests):
            code = int(codes[pool[0]])
            is_one_class = (codes[pool] == code).all() and (codes[rows] == code).all()
            if distances or code not in group_of or not is_one_class:
                raise TypeError(
                    "On Dask, a method can only find the neighbours of rows within a class that "
                    "grows, and this one needs more. Call .compute() on X and y first."
                )
            by_group.setdefault(group_of[code], []).append(i)
        return by_group

    def _tasks(self, group: ClassGroup, requests: list[Request]) -> list[Any]:
        table, metric, target = self.distance.table, self.distance.metric, self._target
        work = sum(len(r.rows) * len(r.pool) for r in requests) * table.n_features
        most = 1 if self._is_one_task else 2 * self._cluster.threads
        blocks = max(1, min(int(work / _BLOCK_WORK), most))
        rows = group.rows
        if metric.divides(table):
            rows = np.union1d(rows, statistics.scale_sample(table.n_rows, table.n_features))
        largest = max(group.codes, key=target.counts.__getitem__)
        self._cluster.require(
            f"Class {target.name(largest)} ({target.counts[largest]:,} rows)",
            shared=2 * len(rows) * self._X.bytes // table.n_rows,
            each=max(len(r.pool) * bytes_per_row(table.n_features, r.k) for r in requests),
            tasks=blocks,
        )
        job = _Job(requests, rows, table.n_rows, metric, *self._choices)
        shared = [job, self._X.take(rows)]
        if blocks > 1 or not self._X.is_kept:
            shared = [self._graph.add(value) for value in shared]
        return [later(_search_block, *shared, block, blocks) for block in range(blocks)]


@dataclass
class _Job:
    requests: list[Request]
    #: The row numbers of the rows at hand, among all ``n_rows``.
    numbers: np.ndarray
    n_rows: int
    metric: Metric
    device: str
    engine: str
    n_jobs: int


class _Answer(NamedTuple):
    found: list[np.ndarray]
    usage: Usage


def _search_block(job: _Job, held: Any, block: int, blocks: int) -> _Answer:
    table = as_table(held, Cpu(thread_count(job.n_jobs)), "X")
    distance = Distance(Excerpt(table, job.numbers, job.n_rows), job.metric)
    shares = [r._replace(rows=np.array_split(r.rows, blocks)[block]) for r in job.requests]
    with table.scope():
        index = NeighborIndex(distance, job.device, job.engine)
        answers = iter(index.nearest([share for share in shares if len(share.rows)]))
    found = [next(answers) if len(s.rows) else np.empty((0, s.k), np.int64) for s in shares]
    return _Answer(found, index.usage())
