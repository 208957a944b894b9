"""SMOTE on Dask collections.

A cluster's client holds the labels and the plan, and no feature data. A class that gets new rows is
gathered on the workers, which search it a block of queries each. The output is lazy: the input's
partitions, then tasks that each run the executor for a span of new rows.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpusmote import statistics
from gpusmote.base import OverSampler
from gpusmote.containers import Table, as_table, is_lazy
from gpusmote.data import Data
from gpusmote.devices import Array, Cpu
from gpusmote.devices.base import size_text
from gpusmote.devices.discovery import WORTH_A_TRIP
from gpusmote.devices.threads import host_memory, thread_count
from gpusmote.executor import Executor
from gpusmote.finder import Finder, Found, Request
from gpusmote.lazy.cluster import Cluster
from gpusmote.lazy.graph import Graph, later
from gpusmote.lazy.partitions import partitions
from gpusmote.lazy.rows import Rows, Wanted, collection, empty, pick, survey
from gpusmote.measure import Measure, Metric
from gpusmote.neighbors.searcher import bytes_per_row
from gpusmote.plan import Plan

_HERD_BYTES = 32 << 20  # small classes travel together up to this size, to keep the graph small
_BLOCK_WORK = WORTH_A_TRIP  # the least multiply-adds of a block of queries: it repays a GPU
_PART_BYTES = 32 << 20  # the least in a partition of new rows
_KEPT_BYTES = 256 << 20  # of a collection that this machine computes once, and keeps
_LABEL_COPIES = 3  # that the client must have room for
_MOST_PARTS = 1_000_000


class _Herd(NamedTuple):
    """Consecutive classes that get new rows: their codes, and their ascending row numbers."""

    codes: list[int]
    rows: np.ndarray


def fit_resample(sampler: OverSampler, X: Any, y: Any) -> tuple[Any, Any]:
    """Find the neighbours now, and return the resampled X and y as lazy collections."""
    sampler._begin()
    _check_index(X, y)
    X, y = collection(X, "X"), collection(y, "y")
    schema = _schema(empty(X))
    graph, cluster = Graph(), Cluster()
    room = min(_KEPT_BYTES, host_memory() // 32) if cluster.is_local else 0
    row_bytes = max(1, schema.row_bytes())
    X_refs, y_refs = partitions(graph, cluster, X, y)
    X_parts, y_parts = survey(
        graph,
        Wanted(X, X_refs, room, row_bytes),
        Wanted(y, y_refs, host_memory() // _LABEL_COPIES, None),
    )
    features = Rows(graph, empty(X), "X", X_parts, room)
    targets = Rows(graph, empty(y), "y", y_parts, room)
    blank = np.broadcast_to(np.float64(0), features.shape)

    # The client may have no GPU, so it plans on a blank table with a sampler that asks for none.
    local = copy.copy(sampler)
    local.device, local.engine = "cpu", "auto"
    with local._open(blank, _on_client(targets)) as (data, wanted):
        part_rows = max(_PART_BYTES // row_bytes, *map(len, features.spans()))
        _check_output(sum(wanted.values()), part_rows, row_bytes)
        herds = _herds(data, [code for code, count in wanted.items() if count], row_bytes)
        finder = _ClusterFinder(data, sampler, features, schema, herds, graph, cluster)
        data.finder = finder
        plan = local._plan(data, wanted)

    spans = features.spans()
    X_out, y_out = list(features.parts), [targets.take(span) for span in spans]
    at_once = features.is_kept and (len(plan) - plan.n_rows) * row_bytes <= _PART_BYTES
    for herd in herds:
        first, last = plan.codes.searchsorted([herd.codes[0], herd.codes[-1]])
        own = plan.excerpt(slice(first, last + 1), herd.rows)
        shared = [part if at_once else graph.add(part) for part in (features.take(herd.rows), own)]
        examples = data.labels.table.take(np.array([data.labels.rows(c)[0] for c in herd.codes]))
        edges = own.n_rows + np.append(0, own.counts.cumsum())
        for start in range(own.n_rows, len(own), part_rows):
            spans.append(span := range(start, min(start + part_rows, len(own))))
            X_new = later(_new_rows, *shared, span)
            y_new = later(_new_labels, examples, edges, span)
            X_out.append(X_new() if at_once else X_new)
            y_out.append(y_new() if at_once else y_new)

    fitted = {name: value for name, value in vars(local).items() if name.endswith("_")}
    sampler._store(fitted | finder.facts | {"_trace": plan})
    sampler._note_names(schema)
    return features.like(X_out, spans), targets.like(y_out, spans)


def _check_index(X: Any, y: Any) -> None:
    """``from_pandas`` sorts X by its index, which leaves a y in memory in another order."""
    if is_lazy(y) or not hasattr(y, "iloc") or not getattr(X, "known_divisions", False):
        return
    index = y.index
    if index.is_monotonic_increasing or index.dtype != X._meta.index.dtype:
        return
    if (index.min(), index.max()) == (X.divisions[0], X.divisions[-1]):
        raise ValueError(
            "X is sorted by its index and y is not, so rows and labels may not match. Pass "
            "y.sort_index() to match them by index, or y.to_numpy() to match them by position."
        )


def _schema(meta: Any) -> Table:
    """The table of X's columns and no rows. Raises unless their dtypes are numbers or times."""
    is_frame = hasattr(meta, "columns")
    dtypes = list(meta.dtypes) if is_frame else [meta.dtype]
    # Only its cells could say what an object column holds, and each partition might say otherwise.
    objects = [j for j, dtype in enumerate(dtypes) if dtype == np.dtype(object)]
    schema = as_table(meta, Cpu(), "X")
    if others := objects or schema.text_columns():
        culprit = f"its column {meta.columns[others[0]]!r}" if is_frame else "it"
        raise TypeError(
            f"On Dask, X needs number or time dtypes, but {culprit} has dtype {dtypes[others[0]]}. "
            "Convert numbers and times with astype, and drop ids. For categories, call "
            "X.compute() and y.compute(), and use SMOTENC."
        )
    if schema.sparse:
        raise TypeError("X is a Dask frame of sparse columns. Make them dense, or compute it.")
    return schema


def _on_client(targets: Rows) -> Any:
    if _LABEL_COPIES * targets.bytes > host_memory():
        raise MemoryError(
            f"y takes {size_text(targets.bytes)}, and must fit three times over in the client's "
            f"{size_text(host_memory())}. Store the labels as small integers or as a category."
        )
    return targets.whole()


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

    def __init__(
        self,
        data: Data,
        sampler: OverSampler,
        X: Rows,
        schema: Table,
        herds: list[_Herd],
        graph: Graph,
        cluster: Cluster,
    ) -> None:
        super().__init__(data.finder.measure, "cpu", "auto")
        self._X, self._herds, self._graph, self._cluster = X, herds, graph, cluster
        self._needs_sample = self.measure.metric.divides(schema)
        # Threads of one process share a class better than tasks do.
        self._is_one_task = cluster.is_default and len(herds) == 1
        n_jobs = sampler.n_jobs or (-1 if self._is_one_task else 1)
        self._choices = sampler.device, sampler.engine, n_jobs
        #: The fitted attributes that say what ran.
        self.facts: dict[str, Any] = {"recall_": 1.0} if sampler.engine == "ivf" else {}

    def search(self, requests: Sequence[Request], distances: bool = False) -> Iterator[Found]:
        codes = self.measure.labels.codes
        by_code = {int(codes[request.pool[0]]): request for request in requests}
        tasks = [
            self._tasks(herd, asked)
            for herd in self._herds
            if (asked := [by_code[code] for code in herd.codes if code in by_code])
        ]
        calls = [call for blocks in tasks for call in blocks]
        if self._X.is_kept and len(calls) == 1:
            answers = [calls[0]()]
        else:  # the blocks prefer the workers in turn, not the one that has their input
            answers = list(self._graph.compute([*map(self._graph.add, calls)], self._cluster.slots))
        in_order = iter(answers)
        done = [[next(in_order) for _ in blocks] for blocks in tasks]
        if answers:
            self.facts["device_"] = ", ".join(sorted({answer.device for answer in answers}))
            self.facts["engine_"] = (
                ", ".join(sorted({a.engine for a in answers if a.engine})) or None
            )
            if "recall_" in self.facts:
                self.facts["recall_"] = min(answer.recall for answer in answers)
        lists = (
            np.concatenate(pieces)
            for blocks in done
            for pieces in zip(*(answer.found for answer in blocks), strict=True)
        )
        return (Found([i], neighbors) for i, neighbors in enumerate(lists))

    def _tasks(self, herd: _Herd, requests: list[Request]) -> list[Any]:
        table, labels = self.measure.table, self.measure.labels
        work = sum(len(r.rows) * len(r.pool) for r in requests) * table.n_features
        most = 1 if self._is_one_task else 2 * self._cluster.threads
        blocks = max(1, min(int(work / _BLOCK_WORK), most))
        rows = herd.rows
        if self._needs_sample:
            rows = np.union1d(rows, statistics.scale_sample(table.n_rows, table.n_features))
        largest = max(herd.codes, key=labels.counts.__getitem__)
        self._cluster.require(
            f"Class {labels.name(largest)} ({labels.counts[largest]:,} rows)",
            shared=2 * len(rows) * self._X.bytes // table.n_rows,
            each=max(len(r.pool) * bytes_per_row(table.n_features, r.k) for r in requests),
            tasks=blocks,
        )
        job = _Job(requests, rows, table.n_rows, self.measure.metric, *self._choices)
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


def _new_rows(held: Any, plan: Plan, rows: range) -> Any:
    table = as_table(held, Cpu(), "X")
    with table.scope():
        return Executor(table, plan).take(rows)


def _new_labels(examples: Any, edges: np.ndarray, rows: range) -> Any:
    return pick(examples, edges.searchsorted(np.arange(rows.start, rows.stop), "right") - 1)
