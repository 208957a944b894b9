"""Finds the rules that every original row keeps, and counts the new rows that break them."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusmote.containers import Table
from gpusmote.reporting.rows import chunks, on_host

_UNIT_SLACK = 1e-2  # Rounding to bfloat16 can change a squared length by this much.


class Broken(NamedTuple):
    """A rule, the number columns in which it is broken, and the share of rows that break it."""

    rule: str
    columns: list[int]
    share: float


class Constraints:
    """The rules of a table, from one pass that ends as soon as none is left.

    Columns are counted among the number columns. A missing value breaks no rule.
    """

    def __init__(self, table: Table) -> None:
        d = len(table.numeric)
        self._whole, binary = np.ones(d, bool), np.ones(d, bool)
        self._unit_error = 0.0 if d > 1 else np.inf
        ones = np.zeros(d, np.int64)
        rival = np.full(d, -1)  # the last earlier column that is ever non-zero in the same row
        for rows in chunks(table):
            values = on_host(table, table.gather(rows))
            if self._unit_error <= _UNIT_SLACK:
                self._unit_error = max(self._unit_error, _unit_errors(values).max())
            live = np.flatnonzero(self._whole)
            if not len(live):
                if self._unit_error > _UNIT_SLACK:
                    break
                continue
            row, column, value = _cells(values, live)
            self._whole[column[value != np.rint(value)]] = False
            binary[column[value != 1]] = False
            row, column = row[binary[column]], column[binary[column]]
            ones += np.bincount(column, minlength=d)
            follows = row[1:] == row[:-1]
            np.maximum.at(rival, column[1:][follows], column[:-1][follows])
        self._groups = _one_hot_groups(binary, ones, rival, table.n_rows)
        for group in self._groups:
            self._whole[group] = False
        if binary.all():  # a lone one-hot group has unit length, but that is not its point
            self._unit_error = np.inf

    def broken(self, values: Any) -> list[Broken]:
        """The rules that some of these rows break."""
        found, n = [], values.shape[0]
        if self._unit_error <= _UNIT_SLACK:
            off = _unit_errors(values) > max(1e-6, 3 * self._unit_error)
            found.append(Broken("unit length", [], float(off.mean())))
        row, column, value = _cells(values, np.flatnonzero(self._whole))
        off = value != np.rint(value)
        share = len(np.unique(row[off])) / n
        found.append(Broken("whole numbers", np.unique(column[off]).tolist(), share))
        for group in self._groups:
            row, _, value = _cells(values, group)
            kept = (np.bincount(row, minlength=n) == 1) & (np.bincount(row, value, n) == 1)
            found.append(Broken("one-hot group", group.tolist(), float((~kept).mean())))
        return [rule for rule in found if rule.share]


def _cells(values: Any, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, column and value of each finite non-zero cell of some ascending columns, by row."""
    some = values if len(columns) == values.shape[1] else values[:, columns]
    cells = sparse.coo_array(some.sorted_indices() if sparse.issparse(some) else some)
    real = np.isfinite(cells.data) & (cells.data != 0)
    return cells.row[real], columns[cells.col[real]], cells.data[real]


def _unit_errors(values: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.nan_to_num(abs((values * values).sum(axis=1) - 1))


def _one_hot_groups(
    binary: np.ndarray, ones: np.ndarray, rival: np.ndarray, n_rows: int
) -> list[np.ndarray]:
    """Runs of 0/1 columns that never share a row, and hold as many ones as there are rows."""
    totals, groups, free = np.append(0, ones.cumsum()), [], 0
    stops = totals.searchsorted(totals[:-1] + n_rows)
    for start, stop in itertools.compress(enumerate(stops.tolist()), binary & (ones > 0)):
        fits = start >= free and start + 1 < stop < len(totals)
        exact = fits and totals[stop] - totals[start] == n_rows
        if exact and binary[start:stop].all() and rival[start:stop].max() < start:
            groups.append(np.arange(start, stop))
            free = stop
    return groups
