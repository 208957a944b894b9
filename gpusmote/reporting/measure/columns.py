"""Works out a report's figures on single columns: rules, levels and shares of the distance."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import RowSource, Table, as_table
from gpusmote.devices import Cpu
from gpusmote.reporting.measure import levels
from gpusmote.reporting.measure.constraints import Broken, Constraints
from gpusmote.reporting.measure.rows import ResampledRows, host_rows
from gpusmote.reporting.measure.trial import Trial, pick

_LEADING_SHARE, _DOMINANT_SHARE, _DOMINANT_RATIO = 0.9, 0.75, 25
#: A standardised column has a variance of 1 in all rows, so this much in a class is unusual.
_WIDE_VARIANCE = 2
_INSPECTED_ROWS = 200


class ColumnStudy:
    """Columns are given by position, and rows are numbered as in ``resampled``."""

    def __init__(self, trial: Trial, resampled: ResampledRows) -> None:
        self._trial, self._resampled, self._table = trial, resampled, trial.problem.table
        # A one-hot group can break in columns that the sampler copies or votes on, so the rules
        # are read from X as it is typed.
        self._typed = trial.whole.with_schema(trial.whole.schema.by_type())

    @functools.cached_property
    def _constraints(self) -> Constraints:
        return Constraints(self._typed, self._table.schema.numeric)

    @functools.cached_property
    def _made(self) -> Table:
        """The rows that the sampler made, as X is typed."""
        centres = self._trial.centres
        made = self._resampled.new_rows if centres is None else centres.output
        return as_table(made, Cpu(self._table.device.threads), "X").with_schema(self._typed.schema)

    @functools.cached_property
    def _codes(self) -> dict[int, np.ndarray]:
        """By position, the host codes of the category columns, and of excluded ones like them."""
        table, download = self._table, self._table.device.download
        excluded = [j for j in table.schema.unmeasured if j not in table.schema.index]
        found = {j: download(table.codes(j)[0]) for j in excluded if _has_levels(table, j)}
        if table.schema.categories:
            measured = download(self._resampled.codes)[: table.n_rows].T
            found.update(zip(table.schema.categories, measured, strict=True))
        return found

    def dominant(self, rows: np.ndarray) -> dict[int, float]:
        """The numbers that hold most of the variance of some rows, and dwarf the rest.

        They go by their places in ``numeric``, since a vector's numbers share a position.
        """
        if len(rows) < 2 or self._table.schema.n_numbers < 2:
            return {}
        values = self._table.device.download(self._resampled.values(rows)).astype(float, copy=False)
        unit = max(abs(values).max(), 1e-300)  # In this unit no square overflows.
        variances = _variances(values * (1 / unit))
        # Under cosine a vector is one feature, however many numbers share its unit length.
        schema, vectors = self._table.schema, set()
        if self._trial.metric.cosine and schema.vectors and len(np.unique(schema.numeric)) > 1:
            for places in schema.angles:
                variances[places[0]], variances[places[1:]] = variances[places].sum(), 0
                vectors.add(places[0])
        order = np.argsort(-variances, kind="stable")[: np.count_nonzero(variances)]
        if len(order) < 2:
            return {}
        shares = variances[order] / variances.sum()
        leading = min(int(shares.cumsum().searchsorted(_LEADING_SHARE)) + 1, len(order) - 1)
        count = (shares[:leading] >= _DOMINANT_RATIO * np.median(shares[leading:])).sum()
        if self._trial.metric.scale == "standard":
            # A column that varies no more here than in all rows leads only because the others tell
            # the classes apart.
            count = min(count, (variances * unit**2 > _WIDE_VARIANCE).sum())
        most = max(2, len(order) // 2)  # Most columns cannot be said to dominate.
        if count > most or shares[:count].sum() < _DOMINANT_SHARE or vectors & {*order[:count]}:
            return {}
        return dict(zip(order[:count].tolist(), shares.tolist(), strict=False))

    def broken(self, code: int, children: np.ndarray) -> list[Broken]:
        """The rules of X that some of these children of a class break, or some of its centres."""
        centres, rows = self._trial.centres, children - self._resampled.n_rows
        if centres is not None:
            rows = centres.places[centres.codes == code]
        if not len(rows) or not self._typed.schema.n_numbers:
            return []
        return self._constraints.broken(host_rows(self._made, rows))

    def shifts(self, before: np.ndarray, after: np.ndarray) -> list[levels.Shift]:
        """The levels whose share differs between original rows and some of them, or children."""
        if not len(after) or self._trial.copies_rows:  # Even draws shift nothing but by chance.
            return []
        resampled, download = self._resampled, self._table.device.download
        found = levels.indicator_shifts(
            resampled.table, self._constraints.indicators, before, after
        )
        for position, codes in self._codes.items():
            donors = after
            if after[0] >= resampled.n_rows:
                donors = download(resampled.donors[position])[after - resampled.n_rows]
            found += levels.category_shifts(self._table, position, codes, before, donors)
        return sorted(found, key=lambda shift: -shift.weight)


def _has_levels(table: RowSource, position: int) -> bool:
    """Whether a column holds plain values that repeat. An excluded one may hold anything."""
    cells = table.cells(position, pick(np.arange(table.n_rows), _INSPECTED_ROWS))
    are_plain = all(cell is None or isinstance(cell, (str, int, float)) for cell in cells)
    return are_plain and 2 * len(set(map(str, cells))) <= len(cells)


def _variances(values: Any) -> np.ndarray:
    if sparse.issparse(values):
        return np.maximum((values * values).mean(axis=0) - values.mean(axis=0) ** 2, 0)
    return (values - values[0]).var(axis=0)
