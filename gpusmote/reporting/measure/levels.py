"""Finds the levels whose share of a class differs between its original rows and its output."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc

from gpusmote.containers import RowSource
from gpusmote.reporting.measure.rows import host_rows, rows_within

#: A share has shifted if it grew or shrank by this factor.
_FACTOR = 1.5
#: A level is sizeable if, before or after, it has this share and this many of the class's rows.
_SIZEABLE_SHARE, _SIZEABLE_ROWS = 0.01, 5
#: A shift is put down to chance unless rows drawn evenly would show it less often than this.
_CHANCE = 1e-5
_MOST_ROWS = 50_000


class Shift(NamedTuple):
    """A column's position, one of its levels, and the level's share of two sets of rows."""

    position: int
    level: Any
    before: float
    after: float

    @property
    def weight(self) -> float:
        """How much it matters. The loss of a level outweighs the gain that mirrors it."""
        loss = self.before - self.after
        if loss > 0:
            return loss * (loss / self.before) ** 2
        return -loss * (loss / self.after) ** 2 / 2


def category_shifts(
    table: RowSource, position: int, codes: np.ndarray, before: np.ndarray, after: np.ndarray
) -> list[Shift]:
    """The shifts in a category column with these host ``codes``, between two sets of its rows."""
    n_levels = int(max(codes[before].max(), codes[after].max())) + 1
    was, now = (np.bincount(codes[r], minlength=n_levels) / len(r) for r in (before, after))
    is_shifted = _is_shifted(was, now, len(before), len(after))
    if np.count_nonzero(was) == 2:  # One level's loss is the other's gain. The rarer tells both.
        is_shifted[was.argmax()] = False
    chosen = np.flatnonzero(is_shifted)
    if not len(chosen):
        return []
    example = np.zeros(n_levels, np.int64)
    for rows in (after, before):
        example[codes[rows]] = rows
    return [
        Shift(position, level, float(was[code]), float(now[code]))
        for level, code in zip(table.cells(position, example[chosen]), chosen, strict=True)
    ]


def _indicator_shares(table: RowSource, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The mean of each of some 0/1 columns in these rows, leaving out missing values."""
    values = host_rows(table, rows)[:, table.schema.numeric.searchsorted(positions)]
    if table.sparse:
        return values.mean(axis=0)
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)


def indicator_shifts(
    table: RowSource, positions: np.ndarray, before: np.ndarray, after: np.ndarray
) -> list[Shift]:
    """The shifts in those of some 0/1 columns that are measured, between two sets of rows."""
    positions = np.intersect1d(positions, table.schema.numeric)
    if not len(positions):
        return []
    before, after = (rows_within(table, rows, _MOST_ROWS) for rows in (before, after))
    was = _indicator_shares(table, positions, before)
    now = np.nan_to_num(_indicator_shares(table, positions, after)).clip(0, 1)
    chosen = np.flatnonzero(_is_shifted(was, now, len(before), len(after)))
    return [Shift(int(positions[i]), 1, float(was[i]), float(now[i])) for i in chosen]


def _is_shifted(was: np.ndarray, now: np.ndarray, n_before: int, n_after: int) -> np.ndarray:
    # A level that most rows have is judged by the rest, which may be many rare levels.
    is_most = was > 0.5
    was, now = np.where(is_most, 1 - was, was), np.where(is_most, 1 - now, now)
    smaller, larger = np.minimum(was, now), np.maximum(was, now)
    is_sizeable = larger >= max(_SIZEABLE_SHARE, _SIZEABLE_ROWS / n_before)
    is_large = is_sizeable & (larger >= _FACTOR * smaller)
    was, now = was[is_large], now[is_large]
    # These are the two tails of the binomial distribution, for counts that need not be whole.
    count = now * n_after
    so_few = betainc(n_after - count, count + 1, 1 - was)
    so_many = betainc(count, n_after - count + 1, was)
    is_shifted = np.zeros(len(is_large), bool)
    is_shifted[is_large] = np.where(now < was, so_few, so_many) < _CHANCE
    return is_shifted
