"""Finds the measured columns that look like ids, by their names and by their values."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.containers.id_names import is_id_name
from gpusmote.reporting.rows import dense, on_host, rows_within

_MOST_ROWS, _FEWEST_VALUES = 20_000, 20
#: An id has at least this many distinct values for each row. A thing may have several rows.
_DISTINCT_SHARE = 0.9
#: Serial numbers start at least this high, and the middle half of them lies within this share.
_SERIAL_START, _SERIAL_SPREAD = 1e5, 0.05
#: Ids that are drawn at random come from a range at least this wide.
_RANDOM_RANGE = 5e5
#: Clock readings rise and cluster as serial numbers do, so only a name tells them apart.
_TIME_NAME = re.compile(r"time|date|epoch|(^|_)(ts|at)$", re.IGNORECASE)


def id_columns(table: RowSource, whole_numbers: np.ndarray, categories: list[int]) -> list[int]:
    """The positions of the ids among some whole-number columns and some category columns."""
    rows, found = rows_within(table, np.arange(table.n_rows), _MOST_ROWS), []
    for position in categories:
        codes = table.device.download(table.codes(position)[0])[rows]
        if len(rows) >= _FEWEST_VALUES and _is_mostly_distinct(codes):
            found.append(position)

    candidates = np.setdiff1d(whole_numbers, table.time_columns())
    if len(candidates):
        values = on_host(table, table.gather(rows))[:, table.numeric.searchsorted(candidates)]
        # An id is rarely zero. Leaving out columns that mostly are keeps a sparse table small.
        is_filled = 2 * (values != 0).sum(axis=0) > len(rows)
        columns = dense(values[:, is_filled]).T
        for position, column in zip(candidates[is_filled].tolist(), columns, strict=True):
            name = table.names[position] if table.names else None
            if _is_number_id(name, column[np.isfinite(column)]):
                found.append(position)
    return sorted(found)


def _is_mostly_distinct(values: np.ndarray) -> bool:
    return len(np.unique(values)) >= _DISTINCT_SHARE * len(values)


def _is_number_id(name: Any, values: np.ndarray) -> bool:
    if isinstance(name, str) and is_id_name(name, is_integer=True):
        return len(np.unique(values)) > 2
    if isinstance(name, str) and _TIME_NAME.search(name):
        return False
    # Every enormous float is a whole number, and none is an id.
    if len(values) < _FEWEST_VALUES or abs(values).max() > 2.0**64:
        return False
    # A quantity such as an income may differ in every row too, so that alone is not enough.
    patterns = (_always_rises, _avoids_repeats, _is_serial, _is_drawn_evenly)
    return _is_mostly_distinct(values) and any(pattern(values) for pattern in patterns)


def _always_rises(values: np.ndarray) -> bool:
    return bool((np.diff(values) > 0).all())


def _avoids_repeats(values: np.ndarray) -> bool:
    """Whether values repeat far less often than any random numbers in their range would."""
    by_chance = len(values) ** 2 / (2 * (np.ptp(values) + 1))
    repeats = len(values) - len(np.unique(values))
    return bool(by_chance >= 8 and repeats <= by_chance / 10)


def _is_serial(values: np.ndarray) -> bool:
    low, high = np.quantile(values, [0.25, 0.75])
    return bool(low >= _SERIAL_START and high - low <= _SERIAL_SPREAD * low)


def _is_drawn_evenly(values: np.ndarray) -> bool:
    """Whether the values fill a wide range evenly, by the Kolmogorov-Smirnov test."""
    span, n = np.ptp(values), len(values)
    if span < _RANDOM_RANGE or values.min() < 0 or n < 5 * _FEWEST_VALUES:
        return False
    places = (np.sort(values) - values.min()) / span
    return bool(abs(places - np.linspace(0, 1, n)).max() < 1.7 / np.sqrt(n))
