"""Values that lie too far apart, or too close together, for a search's arithmetic.

There are two remedies. Values whose squared differences would overflow or vanish in float64 are
*rescaled* by a power of two, which changes no order.

An engine's rounding grows with the distance of rows from one centre, so far clusters, sentinels and
timestamps would cost it all precision. For those, *gaps are closed* in its coordinates. If every
gap of more than some width between a column's sorted values is narrowed to half that, the rows on
each side keep their distances, and any other distance only shrinks, to no less than that half.
Coordinates may understate distances, so the certificate holds for them as it is.
"""

from __future__ import annotations

import math
from typing import Any

#: Half a column's range must lie between these, unless it is zero.
TINY, HUGE = 2.0**-200, 2.0**480
# Values of up to the first size need no rescaling. Beside rescaled ones of the second, they add
# nothing to a distance.
ORDINARY, _DOMINANT = 2.0**300, 2.0**400


def is_extreme(spread: float) -> bool:
    return spread > HUGE or 0 < spread < TINY


def rescaled(values: Any, spread: float, xp: Any, in_part: bool) -> tuple[Any, float, int]:
    """The values times a power of two, their new spread, and the exponent.

    Where a few enormous values, such as sentinels, stand among ordinary ones, the differences of
    the latter would vanish. If ``in_part`` allows, they are left alone, and the exponent is 0.
    """
    exponent = math.frexp(HUGE / 2 if spread > HUGE else 1.0)[1] - math.frexp(spread)[1]
    is_sparse = hasattr(values, "tocsr")
    # A constant column adds nothing, but might overflow.
    cells = values.data if is_sparse else values * (values != values[0]).any(axis=0)
    scaled = cells * 2.0 ** (exponent // 2) * 2.0 ** (exponent - exponent // 2)
    spread = math.ldexp(spread, exponent)
    if in_part and exponent < 0:
        is_ordinary = abs(cells) <= ORDINARY
        if (cells * is_ordinary).any() and (is_ordinary | (abs(scaled) >= _DOMINANT)).all():
            scaled, exponent = xp.where(is_ordinary, cells, scaled), 0
    if is_sparse:
        scaled = type(values)((scaled, values.indices, values.indptr), values.shape)
    return scaled, spread, exponent


def closed_gaps(values: Any, width: float, xp: Any) -> tuple[Any, float]:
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
    return out, max(out.max(axis=0).tolist()) / 2
