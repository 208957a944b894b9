"""Refuses an X and a y whose rows may not be in the same order."""

from __future__ import annotations

import itertools
from collections import Counter
from typing import Any

from gpusmote.containers import is_lazy
from gpusmote.dask.graph import Graph
from gpusmote.dask.rows import Collection
from gpusmote.dask.survey import changed_error, mark, row_checksums


def check_index(given: dict[str, Any], surveyed: dict[str, Collection], role: str) -> None:
    """Raise if the indexes of X and another collection suggest that only one has been sorted.

    ``from_pandas`` sorts by the index. Two collections may then have the same labels in different
    orders, or each be sorted by labels of its own. A series in memory whose index is in order may
    simply be numbered from 0, so it is matched by position.
    """
    ours, theirs, other = surveyed["X"].index_mark, surveyed[role].index_mark, given[role]
    are_sorted = all(getattr(data, "known_divisions", False) for data in (given["X"], other))
    if ours == theirs or not (ours.labels == theirs.labels or are_sorted):
        return
    remedy = (
        f"Put {role} in a column of the frame before from_pandas, and take X and {role} from the "
        "result."
    )
    if not is_lazy(other):
        if other.index.is_monotonic_increasing:
            return
        if other.index.is_unique:  # A sort may reorder equal labels.
            remedy += f" If X is sorted by the same index, {role}.sort_index() works too."
    raise ValueError(
        f"The indexes of X and {role} differ, as when one is sorted by its index and the other is "
        f"not, so their rows may not match. {remedy}"
    )


def check_second_read(graph: Graph, collections: dict[str, Collection]) -> None:
    """Raise if a collection that is kept gives its rows other labels when it is read again.

    Dask may run a step once for X and once for y, as after ``to_dask_array``, and no public part of
    the graph shows that. A collection that is not kept is checked at each later read.
    """
    kept = {role: data for role, data in collections.items() if data.is_kept}
    read = iter(graph.compute([ref for data in kept.values() for ref in data.refs]))
    first = {role: data.sent or [] for role, data in kept.items()}
    second = {role: [next(read) for _ in data.refs] for role, data in kept.items()}
    for role in kept:
        if list(map(mark, first[role])) != list(map(mark, second[role])):
            # A step that X and y do share may reorder them, as long as it moves both alike.
            if len(kept) == len(collections) and _rows(first) == _rows(second):
                return
            raise changed_error(role)


def _rows(partitions: dict[str, list[Any]]) -> Counter[tuple[int, ...]]:
    """How often each row of X occurs with each label and group, given the partitions of all."""
    checksums = (itertools.chain(*map(row_checksums, parts)) for parts in partitions.values())
    return Counter(zip(*checksums, strict=False))
