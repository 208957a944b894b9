"""Tells whether rows are images or series, and shrinks some of them to be drawn."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gpusmote.reporting.measure.rows import ResampledRows, dense, rows_within

_FEWEST_NUMBERS, _MOST_FLAT, _INSPECTED_ROWS = 16, 10_000, 200
_MOST_PIXELS, _MOST_STEPS, _MOST_CHANNELS = 48, 200, 3


class Signals(NamedTuple):
    """Images as (n, height, width, 1 or 3 channels), or series as (n, steps, channels)."""

    values: np.ndarray
    #: How many channels the rows have, of which ``values`` may hold only the first few.
    n_channels: int


def signals(resampled: ResampledRows, rows: np.ndarray) -> Signals | None:
    """These rows, or their first column of vectors. None if they are neither images nor series."""
    schema = resampled.table.schema
    if not schema.angles or len(places := schema.angles[0]) < _FEWEST_NUMBERS:
        return None
    shape = _shape(resampled, places)
    if shape is None:
        return None
    values = dense(resampled.raw(rows)[:, places]).reshape(len(rows), *shape)
    # Channels are on the first axis or the last, whichever is shorter.
    if len(shape) == 1 or (len(shape) == 2 and _is_grey_image(*sorted(shape))):
        values = values[..., None]
    elif shape[0] < shape[-1]:
        values = np.moveaxis(values, 1, -1)
    n_channels = values.shape[-1]
    if values.ndim == 3:
        stride = math.ceil(values.shape[1] / _MOST_STEPS)
        return Signals(values[:, ::stride, :_MOST_CHANNELS].copy(), n_channels)
    stride = math.ceil(max(values.shape[1:3]) / _MOST_PIXELS)
    n_shown = 3 if n_channels in (3, 4) else 1
    return Signals(values[:, ::stride, ::stride, :n_shown].copy(), n_channels)


def _is_grey_image(shorter: int, longer: int) -> bool:
    """Whether a matrix is an image, and not a series with a few channels."""
    return shorter >= 24 or (shorter >= 8 and longer < 3 * shorter)


def _shape(resampled: ResampledRows, places: np.ndarray) -> tuple[int, ...] | None:
    """The axes of these numbers of a row, as X has them or as their values suggest."""
    table = resampled.table
    shape = table.shape[1:]
    if table.schema.vectors:
        shape = np.shape(resampled.cells(0, table.schema.vectors[:1])[0])
    if len(shape) > 1 and math.prod(shape) == len(places):
        shape = tuple(length for length in shape if length > 1)
        return shape if len(shape) <= 3 else None
    if len(places) > _MOST_FLAT:
        return None
    rows = rows_within(table, np.arange(resampled.n_rows), _INSPECTED_ROWS)
    return _guess_shape(dense(resampled.raw(rows)[:, places]))


def _guess_shape(values: np.ndarray) -> tuple[int, ...] | None:
    """Flat rows are series if adjacent numbers are alike, and images if those a side apart are."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    values = values / (abs(values).max() or 1)
    values -= values.mean(axis=0)

    def unlike(lag: int) -> float:
        return ((values[:, lag:] - values[:, :-lag]) ** 2).mean()

    n_numbers = values.shape[1]
    side = math.isqrt(n_numbers)
    # A series whose period is the side is as alike two sides apart, and an image is not.
    is_square = side >= 8 and side * side == n_numbers
    if is_square and unlike(side) < 0.7 * min(unlike(side // 2), unlike(2 * side)):
        return side, side
    if unlike(1) < 0.4 * max(map(unlike, (2, 4, 8, n_numbers // 4))):
        return (n_numbers,)
    return None
