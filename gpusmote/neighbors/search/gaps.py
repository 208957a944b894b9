"""Closes wide gaps in columns, so that far clusters and sentinel values cost no precision.

An engine's rounding grows with the distance of rows from one centre. If every gap of more than some
width between a column's sorted values is narrowed to half that, the rows on each side keep their
distances, and any other distance only shrinks, to no less than that half. Coordinates may
understate distances, so the certificate holds for them as it is.
"""

from __future__ import annotations

from typing import Any

from gpusmote.devices import Array


def closed(values: Array, width: float, xp: Any) -> tuple[Array, float]:
    """Float64 values with no gap wider than ``width``, and half the widest range of a column."""
    out = xp.subtract(values, values.min(axis=0), dtype="float64")
    for j in xp.flatnonzero(out.max(axis=0) > width).tolist():
        column = values[:, j].astype("float64")
        ordered = xp.sort(column)
        last = xp.flatnonzero(ordered[1:] - ordered[:-1] > width)
        # Each side is measured from its lowest value, and starts a little after the one before.
        lows = xp.concatenate([ordered[:1], ordered[last + 1]])
        lengths = xp.concatenate([ordered[last], ordered[-1:]]) - lows + width / 2
        side = lows.searchsorted(column, side="right") - 1
        out[:, j] = column - lows[side] + (lengths.cumsum() - lengths)[side]
    return out, float(out.max()) / 2
