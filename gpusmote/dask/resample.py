"""Runs a sampler on Dask collections.

A cluster's client holds y and the plan. A class that gets new rows is gathered on the workers,
which search it a block of queries each. The output is lazy: the input's partitions, then tasks that
each run the executor for a span of new rows. An under-sampler's rows are taken from the partitions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.containers import as_table
from gpusmote.core import strategy
from gpusmote.core.executor import Executor
from gpusmote.core.plan import Plan, Selection
from gpusmote.core.problem import Counts, SamplerProtocol
from gpusmote.core.targets.base import Labels, Target
from gpusmote.dask.classes import GrowingClasses
from gpusmote.dask.cluster import Cluster
from gpusmote.dask.graph import Graph, later
from gpusmote.dask.order import check_index, check_second_read
from gpusmote.dask.partitions import partitions
from gpusmote.dask.pieces import empty, is_array, pick
from gpusmote.dask.problem import prepare_on_client
from gpusmote.dask.rows import Collection, collection
from gpusmote.dask.survey import survey
from gpusmote.devices import Cpu
from gpusmote.devices.threads import host_memory
from gpusmote.errors import check_memory
from gpusmote.schema import Schema

_PART_BYTES = 32 << 20  # A partition of new rows is at least this large.
_KEPT_BYTES = 256 << 20  # This machine computes a collection of up to this size once, and keeps it.
_LABEL_COPIES = 3  # The client must have room for this many copies of y.
_MOST_PARTS = 1_000_000


def resample(sampler: SamplerProtocol, X: Any, y: Any, groups: Any) -> tuple[Any, Any]:
    """Make the plan now, and return the resampled X and y as lazy collections."""
    sampler.reset()
    given = {"X": X, "y": y} if groups is None else {"X": X, "y": y, "groups": groups}
    lazy = {role: _as_read(collection(data, role), role) for role, data in given.items()}
    if as_table(empty(lazy["X"]), Cpu(), "X").sparse:
        raise TypeError("X is a Dask frame of sparse columns. Make them dense, or compute it.")
    graph, cluster = Graph(), Cluster()
    room = min(_KEPT_BYTES, host_memory() // 32) if cluster.is_local else 0
    surveyed = _surveyed(graph, cluster, lazy, room)
    for role in list(given)[1:]:
        check_index(given, surveyed, role)
    features, targets = surveyed["X"], surveyed["y"]
    if groups is not None:
        groups = _on_client(surveyed["groups"])

    with prepare_on_client(sampler, features, _on_client(targets), groups, cluster) as problem:
        classes = problem.index.classes
        part_rows = max(_PART_BYTES // classes.row_bytes, *map(len, features.spans()))
        adds_rows = sampler.traits.sampling_type == strategy.OVER
        moved_bytes = _moved_rows(problem.target, problem.requested, adds_rows) * classes.row_bytes
        features.spills = cluster.is_local and not features.is_kept and moved_bytes > room
        if adds_rows:
            new_rows = sum(problem.requested.values())
            _check_output(new_rows, part_rows, classes.row_bytes)
            if not isinstance(problem.target, Labels):
                _check_labels(targets.bytes * (1 + new_rows / targets.shape[0]))
        plan = sampler.plan(problem)

    if isinstance(plan, Selection):
        output = _selected(plan.rows, features, targets, problem.target, part_rows)
        vars(sampler)["sample_indices_"] = plan.rows
    else:
        output = _extended(plan, classes, targets, part_rows)
    sampler.last_plan = plan
    return output


def _as_read(data: Any, role: str) -> Any:
    """A collection with only the columns that are read. Those of y leave out a stored index."""
    names = None if role == "X" else as_table(empty(data), Cpu(), role).names
    return data[names] if names and len(names) < len(data.columns) else data


def _surveyed(
    graph: Graph, cluster: Cluster, given: dict[str, Any], room: int
) -> dict[str, Collection]:
    """The collections, by name, after one pass over them all. X is kept if it fits in ``room``."""
    wanted = [
        (given[name], parts, room if name == "X" else host_memory() // _LABEL_COPIES)
        for name, parts in zip(given, partitions(graph, cluster, given), strict=True)
    ]
    surveyed = {
        name: Collection(graph, empty(given[name]), name, parts, room)
        for name, parts in zip(given, survey(graph, wanted), strict=True)
    }
    check_second_read(graph, surveyed)
    return surveyed


def _moved_rows(target: Target, requested: Counts, adds_rows: bool) -> int:
    """How many rows leave their partitions: those of growing classes, or those that are kept."""
    counts = target.counts.tolist()
    if adds_rows:
        return sum(counts[code] for code, count in requested.items() if count)
    return sum(requested.get(code, count) for code, count in enumerate(counts))


def _selected(
    rows: np.ndarray, X: Collection, y: Collection, target: Target, part_rows: int
) -> tuple[Any, Any]:
    """These rows of X and y. A frame gives its index labels to both."""
    starts = range(0, max(1, len(rows)), part_rows)
    spans = [range(start, min(start + part_rows, len(rows))) for start in starts]
    selections = [rows[span.start : span.stop] for span in spans]
    X_out, y_out = X.take_each(selections), [target.take(selection) for selection in selections]
    if is_array(X.meta):
        return X.like(X_out, spans), y.like(y_out, spans)
    if is_array(y.meta):
        return X.with_own_index(X_out), y.like(y_out, spans)
    return X.beside(X_out, y, y_out)


def _extended(
    plan: Plan, classes: GrowingClasses, y: Collection, part_rows: int
) -> tuple[Any, Any]:
    """The partitions of X and y, and then those of the plan's new rows."""
    X, graph, schema = classes.X, classes.graph, classes.table.schema
    spans = X.spans()
    X_out, y_out = list(X.parts), [y.take(span) for span in spans]
    at_once = X.is_kept and (len(plan) - plan.n_rows) * classes.row_bytes <= _PART_BYTES
    new_y = _maker_of_y(classes.target, plan, graph)
    first_slots = np.append(0, plan.tables.class_plans["n_slots"].cumsum())
    for group in classes.groups:
        first, stop = plan.codes.searchsorted([group.codes[0], group.codes[-1] + 1])
        if first == stop:
            continue
        slots = slice(first_slots[first], first_slots[stop])
        if not group.holds(plan.tables.seeds[slots]):
            raise TypeError("On Dask, a new row must have its seed's class. Compute X and y first.")
        classes.require_room(group, group.rows)
        own = plan.excerpt(slice(first, stop), group.rows)
        shared = [part if at_once else graph.add(part) for part in (X.take(group.rows), own)]
        for start in range(own.n_rows, len(own), part_rows):
            spans.append(span := range(start, min(start + part_rows, len(own))))
            X_new = later(_new_rows, *shared, schema, span)
            X_out.append(X_new() if at_once else X_new)
            y_out.append(new_y(span))
    return X.like(X_out, spans), y.like(y_out, spans)


def _maker_of_y(target: Target, plan: Plan, graph: Graph) -> Callable[[range], Any]:
    """Gives the y of a span of new rows, or the call for it. Class labels are made lazily."""
    if not isinstance(target, Labels):
        whole = target.resampled(plan)
        return lambda span: pick(whole, slice(span.start, span.stop))
    rows = np.array([target.rows(code)[0] for code in plan.codes.tolist()], np.int64)
    examples = graph.add(target.take(rows))
    edges = graph.add(plan.n_rows + np.append(0, plan.counts.cumsum()))
    return lambda span: later(_new_labels, examples, edges, span)


def _on_client(targets: Collection) -> Any:
    _check_labels(targets.bytes)
    return targets.whole()


def _check_labels(size: float) -> None:
    what = "y must fit three times over, which would take"
    advice = "Store the labels as small integers or as a category."
    check_memory(_LABEL_COPIES * size, host_memory(), "the client", what, advice)


def _check_output(new_rows: int, part_rows: int, row_bytes: int) -> None:
    check_memory(
        new_rows * row_bytes,
        _MOST_PARTS * part_rows * row_bytes,
        f"a graph of {_MOST_PARTS:,} partitions",
        "{n_rows:,} new rows would take",
        "Ask for fewer rows in {sampling_strategy}.",
        n_rows=new_rows,
    )


def _new_rows(held: Any, plan: Plan, schema: Schema, rows: range) -> Any:
    table = as_table(held, Cpu(), "X").with_schema(schema)
    with table.scope():
        return Executor(table, plan).take(rows)


def _new_labels(examples: Any, edges: np.ndarray, rows: range) -> Any:
    return pick(examples, edges.searchsorted(np.arange(rows.start, rows.stop), "right") - 1)
