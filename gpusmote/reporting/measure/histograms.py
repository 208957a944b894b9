"""Counts a class's real and new rows into the same bars, column by column."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpusmote.reporting.measure.rows import ResampledRows, dense, rows_within, shares_of_range
from gpusmote.reporting.render.markup import plain, shown

_MOST_ROWS, _MOST_NUMBERS, _MOST_CELLS = 5000, 10_000, 1 << 24
_FEWEST_BARS, _MOST_BARS = 5, 20
#: This share of the values at each end goes into the outermost bar, so that outliers set no scale.
_TAIL = 0.005
_TO_SECONDS = len("2024-01-01 00:00:00")


class Histogram(NamedTuple):
    """One column. ``real`` and ``new`` are each bar's share of those rows."""

    name: Any
    real: np.ndarray
    new: np.ndarray
    #: The two ends of a number column's range, or the level of each bar of a category column.
    labels: list[str]
    is_category: bool

    @property
    def difference(self) -> float:
        """The total variation distance: the share of new rows that would have to change bars."""
        return float(abs(self.real - self.new).sum() / 2)


def histograms(
    resampled: ResampledRows, names: list[Any], real: np.ndarray, new: np.ndarray
) -> list[Histogram]:
    """The measured columns of some real and new rows, those that differ most first.

    ``names`` has one for each measured number, and then one for each category column.
    """
    real, new = (rows_within(resampled.table, rows, _MOST_ROWS) for rows in (real, new))
    rows = np.append(real, new)
    found = [
        *_of_numbers(resampled, names, rows, len(real)),
        *_of_categories(resampled, names[resampled.table.schema.n_numbers :], rows, len(real)),
    ]
    return sorted(found, key=lambda histogram: -histogram.difference)


def _of_numbers(
    resampled: ResampledRows, names: list[Any], rows: np.ndarray, n_real: int
) -> Iterator[Histogram]:
    schema, values = resampled.table.schema, resampled.raw(rows)
    most_bars = int(np.clip(np.sqrt(n_real), _FEWEST_BARS, _MOST_BARS))
    # Of very many columns, those that are least often zero are compared.
    most = min(_MOST_NUMBERS, _MOST_CELLS // len(rows))
    places = np.sort(np.argsort(-(values != 0).sum(axis=0), kind="stable")[:most])
    for place, column in zip(places.tolist(), dense(values[:, places]).T, strict=True):
        known = np.flatnonzero(np.isfinite(column))
        order = known[column[known].argsort()]
        if not (known < n_real).any() or not (known >= n_real).any():
            continue
        n_tail = int(_TAIL * len(order))
        if column[order[n_tail]] == column[order[-1 - n_tail]]:
            n_tail = 0
        at_ends = order[[n_tail, -1 - n_tail]]
        low, high = ends = column[at_ends].tolist()
        if low == high:
            continue
        if (position := schema.numeric[place]) in schema.times:
            cells = (resampled.cells(row, [position])[0] for row in rows[at_ends].tolist())
            ends = [str(cell)[:_TO_SECONDS] for cell in cells]
        bars, n_bars = _bars(column[known].clip(low, high), low, high, most_bars)
        shares = _shares(bars, known < n_real, n_bars)
        yield Histogram(names[place], *shares, [shown(end) for end in ends], is_category=False)


def _bars(values: np.ndarray, low: float, high: float, most: int) -> tuple[np.ndarray, int]:
    """Each value's bar, and how many bars there are."""
    if high - low < most * most and (values == np.rint(values)).all():
        # Bars that held unequal counts of whole numbers would look like a comb.
        bars = ((values - low) // np.ceil((high - low + 1) / most)).astype(int)
        return bars, bars.max() + 1
    return np.minimum(shares_of_range(values) * most, most - 1).astype(int), most


def _of_categories(
    resampled: ResampledRows, names: list[Any], rows: np.ndarray, n_real: int
) -> Iterator[Histogram]:
    """The commonest levels have a bar each, and the rest share the last bar."""
    device, is_real = resampled.device, np.arange(len(rows)) < n_real
    for j, position in enumerate(resampled.table.schema.categories):
        codes = device.download(resampled.codes[device.upload(rows), j])
        _, first, levels, counts = np.unique_all(codes)
        order = np.argsort(-counts, kind="stable")
        examples = rows[first[order[:_MOST_BARS]]].tolist()
        labels = [shown(plain(resampled.cells(row, [position])[0])) for row in examples]
        if len(order) > _MOST_BARS:
            labels[-1] = f"{len(order) - _MOST_BARS + 1:,} others"
        bars = np.minimum(order.argsort()[levels], _MOST_BARS - 1)
        yield Histogram(names[j], *_shares(bars, is_real, len(labels)), labels, is_category=True)


def _shares(bars: np.ndarray, is_real: np.ndarray, n_bars: int) -> tuple[np.ndarray, np.ndarray]:
    real, new = (np.bincount(bars[some], minlength=n_bars) for some in (is_real, ~is_real))
    return real / real.sum(), new / new.sum()
