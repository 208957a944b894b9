"""Puts the partitions of X and y in one graph, so that each row stays beside its label.

Dask optimises a collection apart from any other, so a step that X and y share would run twice, and
a shuffle (a merge, a sort, a new index) gives its rows in another order each time. Shared steps
therefore stay shared, and the output of a shuffle is computed once and stored.
"""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Hashable
from typing import Any

import dask.array as da
from dask.task_spec import TaskRef

from gpusmote.dask.cluster import Cluster
from gpusmote.dask.graph import Graph, later
from gpusmote.dask.pieces import empty, join
from gpusmote.dask.spill import Spilled, join_spilled

#: Dask's disk and peer-to-peer shuffles, whose order depends on timing, have tasks of these names.
#: Dask has no public way to ask for that. If a name changed, the tests of shuffles would fail, and
#: a user would get the error for rows that differ between two reads.
_SHUFFLE_TASKS = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")

Partitions = list[TaskRef]


def partitions(graph: Graph, cluster: Cluster, given: dict[str, Any]) -> list[Partitions]:
    """Add the partitions of X, and of those that go with it, to the graph. Each has all columns.

    ``given`` has the collections by their names, with X first.
    """
    collections, plain = list(map(_whole_rows, given.values())), Graph()
    parts = [_add(plain, data, optimize=False) for data in collections]
    tasks = list(map(plain.needed_for, parts))
    shuffles = _shuffles(tasks[0])
    for name, own in zip(given, tasks, strict=True):
        if _shuffles(own) != shuffles:
            raise ValueError(
                f"X and {name} do not come from the same shuffle (a merge, sort_values or "
                "set_index), and each shuffle gives another order, so their rows would not match. "
                "Pass a frame and a series of one table, or call .persist() on the table before "
                f"taking X and {name}."
            )
    if not shuffles:  # Optimising is safe here, and lets a file's unused columns go unread.
        if all(a.keys().isdisjoint(b) for a, b in itertools.combinations(tasks, 2)):
            return [_add(graph, data, optimize=True) for data in collections]
        are_frames = not any(isinstance(data, da.Array) for data in collections)
        if are_frames and len(set(map(len, parts))) == 1:
            return _add_together(graph, collections)
    graph.data.update(plain.data)
    if not shuffles:
        return parts
    stored = iter(store(graph, cluster, [part for some in parts for part in some]))
    return [list(itertools.islice(stored, len(some))) for some in parts]


def _whole_rows(data: Any) -> Any:
    if isinstance(data, da.Array) and max(data.numblocks[1:], default=1) > 1:
        return data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return data


def _add(graph: Graph, data: Any, optimize: bool) -> Partitions:
    parts = data.to_delayed(optimize_graph=optimize)
    parts = parts.ravel() if isinstance(data, da.Array) else parts
    graph.data.update(parts[0].dask)
    if "distributed" in sys.modules:  # Persisted parts last only while their futures are held.
        graph.data.update((f.key, f) for f in sys.modules["distributed"].futures_of(data))
    return [TaskRef(part.key) for part in parts]


def _add_together(graph: Graph, frames: list[Any]) -> list[Partitions]:
    """Optimise several frames as one, whose partitions are tuples of theirs."""
    joined = frames[0].map_partitions(
        _together,
        *frames[1:],
        meta=empty(frames[0]),
        enforce_metadata=False,
        align_dataframes=False,
        transform_divisions=False,
    )
    tuples = _add(graph, joined, optimize=True)
    return [
        [graph.add(later(operator.getitem, parts, i)) for parts in tuples]
        for i in range(len(frames))
    ]


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _shuffles(tasks: Graph) -> set[Hashable]:
    names = {key[0] if isinstance(key, tuple) else key for key in tasks}
    return {name for name in names if str(name).startswith(_SHUFFLE_TASKS)}


def store(graph: Graph, cluster: Cluster, parts: Partitions) -> Partitions:
    """Compute partitions in one pass, into a cluster's memory or else into temporary files."""
    if cluster.client is None:
        spilled = graph.compute([later(Spilled, part) for part in parts])
        return [graph.add(later(join_spilled, part)) for part in spilled]
    # Under their own keys, the cluster could pair them with parts of a later run of the shuffle.
    stored = [graph.add(later(join, part)) for part in parts]  # A lone piece joins to itself.
    keys = [part.key for part in stored]
    futures = cluster.client.get(graph.needed_for(stored).data, keys, sync=False)
    graph.data.update(zip(keys, futures, strict=True))
    return stored
