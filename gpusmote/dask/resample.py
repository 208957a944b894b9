"""SMOTE on Dask collections.

A cluster's client holds the labels and the plan, and no feature data. A class that gets new rows is
gathered on the workers, which search it a block of queries each. The output is lazy: the input's
partitions, then tasks that each run the executor for a span of new rows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpusmote.containers import Table, as_table, is_lazy
from gpusmote.containers.sources import Header
from gpusmote.core.executor import Executor
from gpusmote.core.plan import Plan
from gpusmote.core.problem import Counts, prepare
from gpusmote.core.target import Labels, Target
from gpusmote.dask.cluster import Cluster
from gpusmote.dask.graph import Graph, later
from gpusmote.dask.partitions import partitions
from gpusmote.dask.rows import Rows, Wanted, collection, empty, pick, survey
from gpusmote.dask.search import ClusterIndex, class_groups
from gpusmote.devices import Cpu
from gpusmote.devices.base import size_text
from gpusmote.devices.threads import host_memory
from gpusmote.neighbors.metric import Distance

if TYPE_CHECKING:
    from gpusmote.samplers.base import OverSampler

_PART_BYTES = 32 << 20  # A partition of new rows is at least this large.
_KEPT_BYTES = 256 << 20  # This machine computes a collection of up to this size once, and keeps it.
_LABEL_COPIES = 3  # The client must have room for this many copies of y.
_MOST_PARTS = 1_000_000


def resample(sampler: OverSampler, X: Any, y: Any) -> tuple[Any, Any]:
    """Find the neighbours now, and return the resampled X and y as lazy collections."""
    sampler.reset()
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

    def index(distance: Distance, target: Target, requested: Counts) -> ClusterIndex:
        if not isinstance(target, Labels):
            raise TypeError("On Dask, y must hold class labels. Call .compute() on X and y first.")
        groups = class_groups(target, requested, row_bytes)
        return ClusterIndex(distance, target, groups, sampler, features, graph, cluster)

    header = Header(schema, features.shape[0], Cpu())
    with prepare(sampler, header, _on_client(targets), index=index) as problem:
        part_rows = max(_PART_BYTES // row_bytes, *map(len, features.spans()))
        _check_output(sum(problem.requested.values()), part_rows, row_bytes)
        plan = sampler.plan(problem)
    _check_seeds(plan, problem.target)

    spans, target = features.spans(), problem.target
    X_out, y_out = list(features.parts), [targets.take(span) for span in spans]
    at_once = features.is_kept and (len(plan) - plan.n_rows) * row_bytes <= _PART_BYTES
    for group in class_groups(target, problem.requested, row_bytes):
        first, stop = plan.codes.searchsorted([group.codes[0], group.codes[-1] + 1])
        rows = group.rows
        own = plan.excerpt(slice(first, stop), rows)
        shared = [part if at_once else graph.add(part) for part in (features.take(rows), own)]
        examples = target.take(np.array([target.rows(code)[0] for code in own.codes.tolist()]))
        edges = own.n_rows + np.append(0, own.counts.cumsum())
        for start in range(own.n_rows, len(own), part_rows):
            spans.append(span := range(start, min(start + part_rows, len(own))))
            X_new = later(_new_rows, *shared, span)
            y_new = later(_new_labels, examples, edges, span)
            X_out.append(X_new() if at_once else X_new)
            y_out.append(y_new() if at_once else y_new)

    sampler.last_plan = plan
    return features.like(X_out, spans), targets.like(y_out, spans)


def _check_seeds(plan: Plan, target: Target) -> None:
    """A worker that makes the new rows of a class may hold no rows of another."""
    n_slots = plan.tables.class_plans["n_slots"][: len(plan.codes)]
    if (target.codes[plan.tables.seeds] != np.repeat(plan.codes, n_slots)).any():
        raise TypeError("On Dask, a new row must have its seed's class. Compute X and y first.")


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


def _new_rows(held: Any, plan: Plan, rows: range) -> Any:
    table = as_table(held, Cpu(), "X")
    with table.scope():
        return Executor(table, plan).take(rows)


def _new_labels(examples: Any, edges: np.ndarray, rows: range) -> Any:
    return pick(examples, edges.searchsorted(np.arange(rows.start, rows.stop), "right") - 1)
