"""Finds the 0/1 columns that together encode one category, in every row of a table.

Columns are counted among the number columns. The vote in ``core/one_hot.py`` joins groups that are
in doubt, which is safe there. Here that would raise a false alarm, so a group needs evidence.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from gpusmote.containers import Table
from gpusmote.reporting.rows import chunks, dense, on_host

#: Every pair of the columns that are in no complete run is compared, if there are this few.
_MOST_PAIRED = 256
#: Columns exclude each other by design if chance would have set two of them in this many rows.
_CLASHES_BY_CHANCE = 10


class Group(NamedTuple):
    columns: np.ndarray
    #: Whether each row has one column set. If not, a row may have none, as under ``drop_first``.
    is_complete: bool


def find_groups(
    table: Table, binary: np.ndarray, ones: np.ndarray, rival: np.ndarray
) -> list[Group]:
    """The groups, in order of their first columns.

    For each column, ``binary`` says whether it holds only 0 and 1, ``ones`` counts its ones, and
    ``rival`` is the last earlier column that is ever set in the same row.
    """
    groups = [Group(run, True) for run in _complete_runs(binary, ones, rival, table.n_rows)]
    is_left = binary & (ones > 0)
    for group in groups:
        is_left[group.columns] = False
    left = np.flatnonzero(is_left)
    if 1 < len(left) <= _MOST_PAIRED:
        for members in _exclusive_sets(_exclusive_pairs(table, left), ones[left]):
            counts = ones[left[members]].astype(float)
            is_complete = counts.sum() == table.n_rows
            clashes = (counts.sum() ** 2 - (counts**2).sum()) / (2 * table.n_rows)
            if len(members) > 1 and (is_complete or clashes >= _CLASHES_BY_CHANCE):
                groups.append(Group(np.sort(left[members]), bool(is_complete)))
    return sorted(groups, key=lambda group: group.columns[0])


def _complete_runs(
    binary: np.ndarray, ones: np.ndarray, rival: np.ndarray, n_rows: int
) -> list[np.ndarray]:
    """Runs of 0/1 columns that never share a row, and hold as many ones as there are rows."""
    totals, runs, free = np.append(0, ones.cumsum()), [], 0
    stops = totals.searchsorted(totals[:-1] + n_rows)
    for start, stop in itertools.compress(enumerate(stops.tolist()), binary & (ones > 0)):
        fits = start >= free and start + 1 < stop < len(totals)
        exact = fits and totals[stop] - totals[start] == n_rows
        if exact and binary[start:stop].all() and rival[start:stop].max() < start:
            runs.append(np.arange(start, stop))
            free = stop
    return runs


def _exclusive_pairs(table: Table, columns: np.ndarray) -> np.ndarray:
    """For each pair of these columns, whether no row has both set."""
    exclusive = np.ones((len(columns), len(columns)), bool)
    for rows in chunks(table):
        is_set = (on_host(table, table.gather(rows))[:, columns] == 1).astype(np.float32)
        exclusive &= dense(is_set.T @ is_set) == 0
        if not exclusive.any():
            break
    return exclusive


def _exclusive_sets(exclusive: np.ndarray, ones: np.ndarray) -> list[list[int]]:
    """Sets of columns that exclude each other.

    Common columns go first, since they fit only their own set. A rare one may fit several, and
    joins the one that lies nearest to it in the table.
    """
    sets: list[list[int]] = []
    for column in np.argsort(-ones, kind="stable").tolist():
        fitting = [members for members in sets if exclusive[column, members].all()]
        if fitting:
            gaps = [abs(np.array(members) - column).min() for members in fitting]
            fitting[int(np.argmin(gaps))].append(column)
        else:
            sets.append([column])
    return sets
