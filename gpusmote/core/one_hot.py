"""Finds the category columns that together encode one category, from their values alone.

An *indicator* is a column of two values, and is *on* where it has the larger. The indicators of one
category are never on in the same row. Rare indicators of different categories may never be either,
so where the split is in doubt they form one group. That costs little, since a group's winning level
is always a real row's, whereas a category that is split gives rows with no level or with two.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers import RowSource

_OFF_AND_ON = {("0", "1"), ("0.0", "1.0"), ("false", "true"), ("no", "yes")}
_CELLS_PER_STEP = 1 << 22


class Group(NamedTuple):
    """Some columns of codes, and for each row a number that is equal where all of those are."""

    columns: np.ndarray
    levels: np.ndarray


def groups(table: RowSource, rows: np.ndarray, codes: np.ndarray) -> list[Group]:
    """The one-hot groups in some rows, given the ``codes`` of their category columns."""
    found = {
        column: on
        for column, position in enumerate(table.measured_categories)
        if (on := _indicator(table, position, rows, codes[:, column])) is not None
    }
    if len(found) < 2:
        return []
    columns, on = np.array(list(found)), np.stack(list(found.values()))
    members = list(_complete_runs(on))
    rest = np.delete(np.arange(len(on)), [member for run in members for member in run])
    if len(rest) > 1:
        members += [rest[part] for part in _exclusive_sets(on[rest])]
    return [Group(columns[some], _levels(on[some])) for some in members if len(some) > 1]


def _indicator(
    table: RowSource, position: int, rows: np.ndarray, codes: np.ndarray
) -> np.ndarray | None:
    """Where a column is on, or None if it is no indicator."""
    differs = codes != codes[0]
    other = int(differs.argmax())
    if not other or (codes[differs] != codes[other]).any():
        return None
    first, second = table.cells(position, rows[[0, other]])
    if _are_off_and_on(first, second):
        return differs
    return ~differs if _are_off_and_on(second, first) else None


def _are_off_and_on(off: Any, on: Any) -> bool:
    if all(isinstance(value, (numbers.Real, np.bool_)) for value in (off, on)):
        return bool(off < on)
    return (str(off).lower(), str(on).lower()) in _OFF_AND_ON


def _complete_runs(on: np.ndarray) -> Iterator[np.ndarray]:
    """The runs of adjacent indicators in which each row has exactly one on."""
    n_rows, totals, free = on.shape[1], np.append(0, on.sum(axis=1).cumsum()), 0
    for start, stop in enumerate(totals.searchsorted(totals[:-1] + n_rows).tolist()):
        adds_up = stop < len(totals) and totals[stop] - totals[start] == n_rows
        if start >= free and adds_up and on[start:stop].any(axis=0).all():
            yield np.arange(start, stop)
            free = stop


def _exclusive_sets(on: np.ndarray) -> list[np.ndarray]:
    """The groups that lack a level, as under ``drop_first``, or whose columns are not adjacent."""
    from scipy.sparse.csgraph import connected_components

    exclusive, step = np.ones((len(on), len(on)), bool), max(1, _CELLS_PER_STEP // len(on))
    for start in range(0, on.shape[1], step):
        some = on[:, start : start + step].astype(np.float32)
        exclusive &= some @ some.T == 0

    starts = [0]
    for column in range(1, len(on)):
        if not exclusive[column, starts[-1] : column].all():
            starts.append(column)
    # A run that no other indicator could join is taken to be a whole category, and so is kept apart
    # from other such runs.
    whole_run = np.full(len(on), -1)
    for start, stop in zip(starts, [*starts[1:], len(on)], strict=True):
        if not exclusive[start:stop].all(axis=0).any():
            whole_run[start:stop] = start
    is_whole = whole_run >= 0
    are_apart = is_whole[:, None] & is_whole & (whole_run[:, None] != whole_run)
    n_sets, set_of = connected_components(exclusive & ~are_apart, directed=False)
    return [np.flatnonzero(set_of == number) for number in range(n_sets)]


def _levels(on: np.ndarray) -> np.ndarray:
    patterns = np.ascontiguousarray(np.packbits(on, axis=0).T)
    return np.unique(patterns.view(f"V{patterns.shape[1]}").ravel(), return_inverse=True)[1]
