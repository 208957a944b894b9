"""Finds the rules that every original row keeps, and counts the new rows that break them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusmote.containers import Table
from gpusmote.reporting.measure.rows import chunks, host_rows
from gpusmote.schema.one_hot import find_groups

_UNIT_SLACK = 1e-2  # Rounding to bfloat16 can change a squared length by this much.


class Broken(NamedTuple):
    """A rule, the positions of the columns that break it, and the share of rows that do."""

    rule: str
    columns: list[int]
    share: float


class Constraints:
    """The rules of a table's number columns, from one pass that ends as soon as none is left.

    The ``measured`` columns may have unit length together, and so may each vector among them.
    A missing value breaks no rule.
    """

    def __init__(self, table: Table, measured: np.ndarray) -> None:
        self._table, self._positions = table, table.schema.numeric
        d = len(self._positions)
        self._is_in_vector = np.isin(self._positions, table.schema.vectors)
        candidates = [measured]
        if len(np.unique(measured)) > 1:
            candidates += list(np.intersect1d(measured, table.schema.vectors))
        self._vectors = [np.flatnonzero(np.isin(self._positions, some)) for some in candidates]
        self._unit_errors = np.array([0.0 if len(some) > 1 else np.inf for some in self._vectors])
        self._whole, self._binary = np.ones(d, bool), np.ones(d, bool)
        self._ones = np.zeros(d, np.int64)
        for rows in chunks(table):
            if not (self._whole.any() or self._unit_vectors()):
                break
            self._observe(host_rows(table, rows))

    def _observe(self, values: Any) -> None:
        for i, columns in self._unit_vectors().items():
            error = _unit_errors(values, columns).max()
            self._unit_errors[i] = max(self._unit_errors[i], error)
        _, column, value = _cells(values, np.flatnonzero(self._whole))
        self._whole[column[value != np.rint(value)]] = False
        self._binary[column[value != 1]] = False
        self._ones += np.bincount(column, minlength=len(self._ones))

    def _unit_vectors(self) -> dict[int, np.ndarray]:
        return {i: v for i, v in enumerate(self._vectors) if self._unit_errors[i] <= _UNIT_SLACK}

    @property
    def indicators(self) -> np.ndarray:
        """The positions of the columns that hold only 0 and 1."""
        return self._positions[self._binary & ~self._is_in_vector]

    @functools.cached_property
    def _groups(self) -> list[np.ndarray]:
        table, binary = self._table, np.flatnonzero(self._binary)

        def read() -> Iterator[Any]:
            for rows in chunks(table):
                on = _some(host_rows(table, rows), binary) == 1
                yield on.tocsc() if table.sparse else on

        found = find_groups(read, self._ones[binary], table.n_rows, needs_evidence=True)
        return [binary[group] for group in found]

    def broken(self, values: Any) -> list[Broken]:
        """The rules that some of these rows of the table's number columns break."""
        found, n = [], values.shape[0]
        for i, columns in self._unit_vectors().items():
            # A lone one-hot group has unit length, but that is not its point.
            if not self._binary[columns].all():
                off = _unit_errors(values, columns) > max(1e-6, 3 * self._unit_errors[i])
                positions = self._named(columns) if i else []  # The first is the whole row.
                found.append(Broken("unit length", positions, float(off.mean())))

        is_ungrouped = self._whole.copy()
        for group in self._groups:
            is_ungrouped[group] = False
        row, column, value = _cells(values, np.flatnonzero(is_ungrouped))
        off = value != np.rint(value)
        positions = self._named(column[off])
        found.append(Broken("whole numbers", positions, len(np.unique(row[off])) / n))

        for columns in self._groups:
            row, _, value = _cells(values, columns)
            n_set, total = np.bincount(row, minlength=n), np.bincount(row, value, n)
            is_valid = (n_set == 1) & (total == 1)
            if self._ones[columns].sum() < self._table.n_rows:  # The group lacks a level.
                is_valid |= n_set == 0
            positions = self._named(columns)
            found.append(Broken("one-hot group", positions, float((~is_valid).mean())))
        return [rule for rule in found if rule.share]

    def _named(self, columns: np.ndarray) -> list[int]:
        return np.unique(self._positions[columns]).tolist()


def _some(values: Any, columns: np.ndarray) -> Any:
    return values if len(columns) == values.shape[1] else values[:, columns]


def _cells(values: Any, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, column and value of each finite non-zero cell of some ascending columns, by row."""
    some = _some(values, columns)
    cells = sparse.coo_array(some.sorted_indices() if sparse.issparse(some) else some)
    real = np.isfinite(cells.data) & (cells.data != 0)
    return cells.row[real], columns[cells.col[real]], cells.data[real]


def _unit_errors(values: Any, columns: np.ndarray) -> np.ndarray:
    some = _some(values, columns)
    with np.errstate(over="ignore"):
        return np.nan_to_num(abs((some * some).sum(axis=1) - 1))
