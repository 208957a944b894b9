"""Refuses an X and a y whose rows may not be in the same order."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from gpusmote.containers import is_lazy
from gpusmote.dask.graph import Graph
from gpusmote.dask.rows import Collection
from gpusmote.dask.survey import changed_error, mark, row_checksums


def check_index(X: Collection, other: Collection, given: Any, role: str) -> None:
    """Raise if two collections have the same index labels in another order.

    ``from_pandas`` sorts by the index, so that happens if only one of them went through it. An
    other that was ``given`` in memory, in order, may simply be numbered from 0, and is let through.
    """
    (labels, order), (other_labels, other_order) = X.index_mark, other.index_mark
    if labels != other_labels or order == other_order:
        return
    remedy = (
        f"Put {role} in a column of the frame before from_pandas, and take X and {role} from the "
        "result."
    )
    if not is_lazy(given):
        if given.index.is_monotonic_increasing:
            return
        if given.index.is_unique:  # A sort may reorder equal labels.
            remedy += (
                f" If X is sorted by the index that {role} has, {role}.sort_index() works too."
            )
    raise ValueError(
        f"X and {role} have their index labels in different orders, as when one is sorted by its "
        f"index and the other is not, so their rows may not match. {remedy}"
    )


def check_second_read(graph: Graph, collections: dict[str, Collection]) -> None:
    """Raise if a collection that is kept gives its rows other labels when it is read again.

    Dask may run a step once for X and once for y, as after ``to_dask_array``, and no public part of
    the graph shows that. A collection that is not kept is checked at each later read.
    """
    kept = {role: data for role, data in collections.items() if data.is_kept}
    read = iter(graph.compute([ref for data in kept.values() for ref in data.refs]))
    first: dict[str, Sequence[Any]] = {role: data.sent or [] for role, data in kept.items()}
    second: dict[str, Sequence[Any]] = {
        role: [next(read) for _ in data.refs] for role, data in kept.items()
    }
    for role in kept:
        if list(map(mark, first[role])) != list(map(mark, second[role])):
            # A step that X and y do share may reorder them, as long as it moves both alike.
            if len(kept) == len(collections) and _rows(first) == _rows(second):
                return
            raise changed_error(role)


def _rows(partitions: dict[str, Sequence[Any]]) -> Counter[tuple[int, ...]]:
    """How often each row of X occurs with each label and group, given the partitions of all."""
    checksums = (itertools.chain(*map(row_checksums, parts)) for parts in partitions.values())
    return Counter(zip(*checksums, strict=False))
