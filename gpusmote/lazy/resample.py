"""SMOTE on Dask collections.

The client holds the labels and the plan, and no feature data. A class that gets new rows is
gathered on the workers, which search it a block of queries each. The output is lazy: the input's
partitions, then tasks that each run the executor for a span of new rows.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np

from gpusmote import statistics
from gpusmote.base import OverSampler
from gpusmote.containers import Table, as_table
from gpusmote.data import Data
from gpusmote.devices import Array, Cpu
from gpusmote.devices.base import size_text
from gpusmote.devices.discovery import WORTH_A_TRIP
from gpusmote.devices.threads import host_memory, thread_count
from gpusmote.executor import Executor
from gpusmote.finder import Finder, Request
from gpusmote.lazy.cluster import Cluster
from gpusmote.lazy.rows import Rows, collection, empty, pick
from gpusmote.measure import Measure, Metric
from gpusmote.neighbors.searcher import bytes_per_row
from gpusmote.plan import Plan

_HERD_BYTES = 32 << 20  # small classes travel together up to this size, to keep the graph small
_BLOCK_WORK = WORTH_A_TRIP  # the least multiply-adds of a block of queries: it repays a GPU
_PART_BYTES = 32 << 20  # the least in a partition of new rows
_MOST_PARTS = 1_000_000


class _Herd(NamedTuple):
    """Consecutive classes that get new rows: their codes, and their ascending row numbers."""

    codes: list[int]
    rows: np.ndarray


def fit_resample(sampler: OverSampler, X: Any, y: Any) -> tuple[Any, Any]:
    """Find the neighbours now, and return the resampled X and y as lazy collections."""
    sampler._begin()
    X, y = collection(X, "X"), collection(y, "y")
    schema = as_table(empty(X), Cpu(), "X")
    sampler._metric(schema)
    if schema.sparse:
        raise TypeError("X is a Dask frame of sparse columns. Make them dense, or compute it.")
    features, targets = Rows(X, "X"), Rows(y, "y")
    blank = np.broadcast_to(np.float64(0), features.shape)

    # The client may have no GPU, so it plans on a blank table with a sampler that asks for none.
    local = copy.copy(sampler)
    local.device, local.engine = "cpu", "auto"
    with local._open(blank, _on_client(targets)) as (data, wanted):
        row_bytes = max(1, features.bytes // len(blank))
        part_rows = max(_PART_BYTES // row_bytes, *map(len, features.spans()))
        _check_output(sum(wanted.values()), part_rows, row_bytes)
        herds = _herds(data, [code for code, count in wanted.items() if count], row_bytes)
        data.finder = finder = _ClusterFinder(data, sampler, features, herds)
        plan = local._plan(data, wanted)

    spans = features.spans()
    X_parts, y_parts = list(features.parts), [targets.take(span) for span in spans]
    shared_plan, stop = dask.delayed(plan, traverse=False), plan.n_rows
    for herd in herds:
        parents, numbers = features.take(herd.rows), dask.delayed(herd.rows, traverse=False)
        edges = stop + np.cumsum([0, *(wanted[code] for code in herd.codes)])
        first_rows = np.array([data.labels.rows(code)[0] for code in herd.codes])
        examples = dask.delayed(data.labels.table.take(first_rows), traverse=False)
        start, stop = stop, int(edges[-1])
        for first in range(start, stop, part_rows):
            spans.append(span := range(first, min(first + part_rows, stop)))
            X_parts.append(dask.delayed(_new_rows)(parents, numbers, shared_plan, span))
            y_parts.append(dask.delayed(_new_labels)(examples, edges, span))

    fitted = {name: value for name, value in vars(local).items() if name.endswith("_")}
    sampler._store(fitted | finder.facts | {"_trace": plan})
    sampler._note_names(schema)
    return features.like(X_parts, spans), targets.like(y_parts, spans)


def _on_client(targets: Rows) -> Any:
    if 3 * targets.bytes > host_memory():
        raise MemoryError(
            f"y takes {size_text(targets.bytes)}, and must fit three times over in the client's "
            f"{size_text(host_memory())}. Store the labels as small integers or as a category."
        )
    n = targets.shape[0]
    return targets.take(range(n)).compute() if n else targets.meta


def _check_output(new_rows: int, part_rows: int, row_bytes: int) -> None:
    if new_rows > _MOST_PARTS * part_rows:
        raise MemoryError(
            f"{new_rows:,} new rows would take {size_text(new_rows * row_bytes)} in more than "
            f"{_MOST_PARTS:,} partitions. Ask for fewer rows in sampling_strategy."
        )


def _herds(data: Data, codes: list[int], row_bytes: int) -> list[_Herd]:
    groups: list[list[int]] = []
    room = 0
    for code in codes:
        size = int(data.labels.counts[code]) * row_bytes
        if size > room:
            groups.append([])
            room = _HERD_BYTES
        groups[-1].append(code)
        room -= size
    return [_Herd(g, np.sort(np.concatenate([data.labels.rows(c) for c in g]))) for g in groups]


class _ClusterFinder(Finder):
    """Splits each request by blocks of queries. Every block sees its whole class."""

    def __init__(self, data: Data, sampler: OverSampler, X: Rows, herds: list[_Herd]) -> None:
        super().__init__(data.finder.measure, "cpu", "auto")
        self._X, self._herds, self._cluster = X, herds, Cluster()
        self._choices = sampler.device, sampler.engine, sampler.n_jobs or 1
        #: The fitted attributes that say what ran.
        self.facts: dict[str, Any] = {"recall_": 1.0} if sampler.engine == "ivf" else {}

    def nearest(self, requests: Sequence[Request]) -> list[np.ndarray]:
        codes = self.measure.labels.codes
        by_code = {int(codes[request.pool[0]]): request for request in requests}
        tasks = [
            self._tasks(herd, asked)
            for herd in self._herds
            if (asked := [by_code[code] for code in herd.codes if code in by_code])
        ]
        done = dask.compute(*tasks, optimize_graph=False)  # fusion would drop the preferences
        if answers := [answer for blocks in done for answer in blocks]:
            self.facts["device_"] = ", ".join(sorted({answer.device for answer in answers}))
            self.facts["engine_"] = (
                ", ".join(sorted({a.engine for a in answers if a.engine})) or None
            )
            if "recall_" in self.facts:
                self.facts["recall_"] = min(answer.recall for answer in answers)
        return [
            np.concatenate(pieces)
            for blocks in done
            for pieces in zip(*(answer.found for answer in blocks), strict=True)
        ]

    def _tasks(self, herd: _Herd, requests: list[Request]) -> list[Any]:
        table, labels = self.measure.table, self.measure.labels
        work = sum(len(r.rows) * len(r.pool) for r in requests) * table.n_features
        blocks = max(1, min(int(work / _BLOCK_WORK), 2 * self._cluster.threads))
        rows = herd.rows
        if self.measure.metric.scale:
            rows = np.union1d(rows, statistics.scale_sample(table.n_rows, table.n_features))
        largest = max(herd.codes, key=labels.counts.__getitem__)
        self._cluster.require(
            f"Class {labels.name(largest)} ({labels.counts[largest]:,} rows)",
            shared=2 * len(rows) * self._X.bytes // table.n_rows,
            each=max(len(r.pool) * bytes_per_row(table.n_features, r.k) for r in requests),
            tasks=blocks,
        )
        job = _Job(requests, rows, table.n_rows, self.measure.metric, *self._choices)
        shared, held = dask.delayed(job, traverse=False), self._X.take(rows)
        tasks = []
        for block in range(blocks):
            with self._cluster.next_worker():
                tasks.append(dask.delayed(_search_block)(shared, held, block, blocks))
        return tasks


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
    device: str
    engine: str | None
    recall: float


class _Excerpt:
    """A table of which only some rows are at hand, under their row numbers in the whole."""

    def __init__(self, held: Table, numbers: np.ndarray, n_rows: int) -> None:
        self._held, self._numbers, self.n_rows = held, numbers, n_rows

    def gather(self, rows: np.ndarray) -> Array:
        return self._held.gather(self._numbers.searchsorted(rows))

    borrow = gather

    def __getattr__(self, name: str) -> Any:
        return getattr(self._held, name)


def _search_block(job: _Job, held: Any, block: int, blocks: int) -> _Answer:
    host = Cpu(thread_count(job.n_jobs))
    table: Any = _Excerpt(as_table(held, host, "X"), job.numbers, job.n_rows)
    shares = [r._replace(rows=np.array_split(r.rows, blocks)[block]) for r in job.requests]
    no_labels: Any = None  # only the value difference metric reads them
    with table.scope():
        finder = Finder(Measure(table, no_labels, job.metric), job.device, job.engine)
        answers = iter(finder.nearest([share for share in shares if len(share.rows)]))
    found = [next(answers) if len(s.rows) else np.empty((0, s.k), np.int64) for s in shares]
    return _Answer(found, finder.device.name, finder.searcher.engine, finder.searcher.recall)


def _new_rows(held: Any, numbers: np.ndarray, plan: Plan, rows: range) -> Any:
    table = as_table(held, Cpu(), "X")
    with table.scope():
        executor, known = Executor(table, plan), table.home.upload(numbers)
        parents = executor.parents(rows)
        seed, neighbor = known.searchsorted(parents.seed), known.searchsorted(parents.neighbor)
        return executor.take(rows, parents._replace(seed=seed, neighbor=neighbor))


def _new_labels(examples: Any, edges: np.ndarray, rows: range) -> Any:
    return pick(examples, edges.searchsorted(np.arange(rows.start, rows.stop), "right") - 1)
