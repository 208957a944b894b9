"""Brings values whose squared differences would overflow or vanish into float64's range."""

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
