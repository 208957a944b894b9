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


def check_index(X: Any, y: Any, role: str = "y") -> None:
    """``from_pandas`` sorts X by its index, which leaves a series in memory in another order."""
    if is_lazy(y) or not hasattr(y, "iloc") or not getattr(X, "known_divisions", False):
        return
    index = y.index
    if index.is_monotonic_increasing or index.dtype != X._meta.index.dtype:
        return
    if (index.min(), index.max()) != (X.divisions[0], X.divisions[-1]):
        return
    if (own := X.index.compute()).equals(index):
        return
    remedy = (
        f"Put {role} in a column of the frame before from_pandas, and take X and {role} from the "
        "result."
    )
    if index.is_unique and own.is_monotonic_increasing:  # A sort may reorder equal labels.
        remedy += f" If X still has the index that {role} has, {role}.sort_index() works too."
    raise ValueError(
        f"X is sorted by its index and {role} is not, so their rows may not match. {remedy}"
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
