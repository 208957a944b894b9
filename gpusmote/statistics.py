"""Column statistics with the same bits on every device."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.devices import Array, Device, fixed_sum

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 1 << 16, 1 << 11, 1 << 22


def evenly(n: int, count: int) -> np.ndarray:
    """At most ``count`` evenly spaced numbers below ``n``."""
    count = min(n, count)
    return np.arange(count) * n // count


def scale_sample(n_rows: int, n_columns: int) -> np.ndarray:
    """The rows from which ``scale`` takes its statistics."""
    return evenly(n_rows, max(_FEWEST_ROWS, min(_MOST_ROWS, _CELLS // max(1, n_columns))))


def spreads(values: Any, kind: str, device: Device) -> Array:
    """Each column's standard deviation ("standard") or interquartile range ("robust").

    Only finite values count. ``values`` may be a CSR array, and is read a few columns at a time.
    """
    xp = device.xp
    is_sparse = hasattr(values, "tocsc")
    if is_sparse:
        stored = np.unique(values.indices)
        if (
            len(stored) < values.shape[1]
        ):  # an empty column has no spread, and there may be millions
            found = np.zeros(values.shape[1])
            if len(stored):
                found[stored] = spreads(values[:, stored], kind, device)
            return found
        values = values.tocsc()

    def measure(part: slice) -> Array:
        some = (values[:, part].toarray() if is_sparse else values[:, part]).astype(np.float64)
        finite = xp.isfinite(some)
        count = xp.maximum(finite.sum(axis=0), 1)
        return (_deviation if kind == "standard" else _quartile_range)(some, finite, count, xp)

    n_rows, n_columns = values.shape
    return xp.concatenate(device.map(measure, device.slices(n_columns, n_rows // 16)))


def _deviation(values: Array, finite: Array, count: Array, xp: Any) -> Array:
    values = xp.where(finite, values, 0.0)
    unit = xp.abs(values).max(axis=0)  # so that no square overflows, and a constant sums exactly
    values /= xp.where(unit > 0, unit, 1.0)
    values -= fixed_sum(values) / count
    values *= values * finite
    return xp.sqrt(fixed_sum(values) / count) * unit


def _quartile_range(values: Array, finite: Array, count: Array, xp: Any) -> Array:
    ordered = xp.sort(xp.where(finite, values, np.finfo(np.float64).max), axis=0)
    column = xp.arange(values.shape[1])

    def quartile(number: int) -> Array:
        below, weight = (count - 1) * number // 4, (count - 1) * number % 4 * 0.25
        low, high = ordered[below, column], ordered[xp.minimum(below + 1, count - 1), column]
        return low + (high - low) * weight

    return quartile(3) - quartile(1)
