"""Finds the columns that together encode one category, from their values alone.

An *indicator* is a column of two values, and is *on* where it has the larger. The indicators of one
category are never on in the same row. Adjacent ones of which every row has exactly one on are a
sure group. The others may lack a level, as under ``drop_first``, or lie apart. Rare indicators of
different categories may never meet either, so the split of those is in doubt:

- A vote joins the groups in doubt. That costs little, since a group's winning level is always a
  real row's, whereas a category that is split gives rows with no level or with two.
- A report needs evidence for each group, or it would raise false alarms.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpusmote.schema.text import Cells

_OFF_AND_ON = {("0", "1"), ("0.0", "1.0"), ("false", "true"), ("no", "yes")}
_CELLS_PER_STEP = 1 << 22
#: For evidence, every pair of the indicators outside the sure groups is compared, if this few.
_MOST_PAIRED = 256
#: Indicators exclude each other by design if chance would have two of them on in this many rows.
_CLASHES_BY_CHANCE = 10

#: Gives where the indicators are on, a few rows at a time, as dense or CSC boolean matrices.
Reader = Callable[[], Iterable[Any]]


def find_groups(
    read: Reader, counts: np.ndarray, n_rows: int, needs_evidence: bool
) -> list[np.ndarray]:
    """The groups among some indicators, each of which is on in ``counts`` of ``n_rows`` rows."""
    groups = _sure_groups(read, counts, n_rows)
    is_left = counts > 0
    for group in groups:
        is_left[group] = False
    left = np.flatnonzero(is_left)
    if len(left) > 1 and not (needs_evidence and len(left) > _MOST_PAIRED):
        exclusive = _exclusive_pairs(read, left)
        sets = _proven(exclusive, counts[left], n_rows) if needs_evidence else _joined(exclusive)
        groups += [left[members] for members in sets]
    return sorted((group for group in groups if len(group) > 1), key=lambda group: group[0])


class VotingGroup(NamedTuple):
    """Some columns of codes, and for each row a number that is equal where all of those are."""

    columns: np.ndarray
    levels: np.ndarray


def voting_groups(table: Cells, rows: np.ndarray, codes: np.ndarray) -> list[VotingGroup]:
    """The one-hot groups in some rows, given the ``codes`` of their category columns."""
    found = {
        column: on
        for column, position in enumerate(table.schema.categories)
        if (on := _indicator(table, position, rows, codes[:, column])) is not None
    }
    if len(found) < 2:
        return []
    columns, on = np.array(list(found)), np.stack(list(found.values()))
    parts = np.array_split(on.T, on.size // _CELLS_PER_STEP + 1)
    groups = find_groups(lambda: parts, on.sum(axis=1), len(rows), needs_evidence=False)
    return [VotingGroup(columns[group], _levels(on[group])) for group in groups]


def _indicator(
    table: Cells, position: int, rows: np.ndarray, codes: np.ndarray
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


def _sure_groups(read: Reader, counts: np.ndarray, n_rows: int) -> list[np.ndarray]:
    """The runs of adjacent indicators in which each row has exactly one on."""
    totals = np.append(0, counts.cumsum())
    stops = totals.searchsorted(totals[:-1] + n_rows).clip(max=len(counts))
    starts = np.flatnonzero((counts > 0) & (totals[stops] - totals[:-1] == n_rows)).tolist()
    for on in read() if starts else ():
        starts = [start for start in starts if on[:, start : stops[start]].sum(axis=1).all()]
    runs: list[np.ndarray] = []
    for start in starts:
        if not runs or start > runs[-1][-1]:
            runs.append(np.arange(start, stops[start]))
    return runs


def _exclusive_pairs(read: Reader, columns: np.ndarray) -> np.ndarray:
    """For each pair of these indicators, whether no row has both on."""
    exclusive = np.ones((len(columns), len(columns)), bool)
    for on in read():
        some = on[:, columns].astype(np.float32)
        together = some.T @ some
        exclusive &= (together if isinstance(together, np.ndarray) else together.toarray()) == 0
        if not exclusive.any():
            break
    return exclusive


def _proven(exclusive: np.ndarray, counts: np.ndarray, n_rows: int) -> list[np.ndarray]:
    """Sets of indicators that exclude each other, and cover all rows or cannot do so by chance.

    Common indicators go first, since they fit only their own set. A rare one may fit several, and
    joins the one that lies nearest to it in the table.
    """
    sets: list[list[int]] = []
    for column in np.argsort(-counts, kind="stable").tolist():
        if fitting := [members for members in sets if exclusive[column, members].all()]:
            min(fitting, key=lambda members: abs(np.array(members) - column).min()).append(column)
        else:
            sets.append([column])

    def is_proven(own: np.ndarray) -> bool:
        clashes = (own.sum() ** 2 - (own**2).sum()) / (2 * n_rows)
        return own.sum() == n_rows or clashes >= _CLASHES_BY_CHANCE

    return [np.sort(members) for members in sets if is_proven(counts[members].astype(float))]


def _joined(exclusive: np.ndarray) -> list[np.ndarray]:
    """Sets of indicators, which are joined wherever they might be one category."""
    from scipy.sparse.csgraph import connected_components

    starts = [0]
    for column in range(1, len(exclusive)):
        if not exclusive[column, starts[-1] : column].all():
            starts.append(column)
    # A run that no other indicator could join is taken to be a whole category, and so is kept apart
    # from other such runs.
    whole_run = np.full(len(exclusive), -1)
    for start, stop in zip(starts, [*starts[1:], len(exclusive)], strict=True):
        if not exclusive[start:stop].all(axis=0).any():
            whole_run[start:stop] = start
    is_whole = whole_run >= 0
    are_apart = is_whole[:, None] & is_whole & (whole_run[:, None] != whole_run)
    n_sets, set_of = connected_components(exclusive & ~are_apart, directed=False)
    return [np.flatnonzero(set_of == number) for number in range(n_sets)]


def _levels(on: np.ndarray) -> np.ndarray:
    patterns = np.ascontiguousarray(np.packbits(on, axis=0).T)
    return np.unique(patterns.view(f"V{patterns.shape[1]}").ravel(), return_inverse=True)[1]
