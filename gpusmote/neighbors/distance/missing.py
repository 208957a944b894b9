"""Fills missing numbers for a search, each from another row of its class drawn at random.

One value for all gaps, such as the median, would put those rows at the centre, where they are near
to every other row. With a real row's values they are as near, and as far, as any of their class.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from gpusmote.devices import Array, Device, rng
from gpusmote.neighbors.distance.layouts import Layout


def filled(
    layout: Layout, values: Any, edges: np.ndarray, classes: Array | None, any_order: bool
) -> Any:
    """The values, which may be overwritten, with no NaN. Pools between ``edges`` fill apart.

    With ``any_order`` there is one pool, and a row's new values do not depend on its place in it.
    """
    device, xp = layout.device, layout.device.xp
    values, cells = layout.with_flat_cells(values, copy=False)
    gaps = xp.flatnonzero(xp.isnan(cells))
    if not len(gaps):
        return values

    spans = itertools.pairwise(edges.tolist())
    shuffles = [start + rng.permutation(0, stop - start) for start, stop in spans]
    order = device.upload(np.concatenate(shuffles))
    pools = device.upload(edges).searchsorted(xp.arange(len(order)), side="right")
    if any_order:
        order = _by_value(layout, values, classes).take(order)

    # A class that lacks a whole column takes it from the others of its pool.
    for strata in [pools] if classes is None else [pools << 32 | classes, pools]:
        donors, n_before = _donors(device, order, strata), -1
        while 0 < len(gaps) != n_before:
            rows, columns = layout.places(values, gaps)
            found = layout.read(values, donors.take(rows), columns)
            cells[gaps], n_before = found, len(gaps)
            # Where a donor lacks the number too, the next one is twice as far along.
            gaps, donors = gaps[xp.isnan(found)], donors.take(donors)
    cells[gaps] = 0.0
    return values


def _donors(device: Device, order: Array, strata: Array) -> Array:
    """For each row, the next of its stratum in ``order``. The last one's is the first."""
    xp, n = device.xp, len(order)
    order = order.take(strata.take(order).argsort(kind="stable"))
    own = strata.take(order)
    places = xp.arange(1, n + 1)
    is_last = places == own.searchsorted(own, side="right")
    donors = xp.empty(n, np.int64)
    donors[order] = order.take(xp.where(is_last, own.searchsorted(own), places))
    return donors


def _by_value(layout: Layout, values: Any, classes: Array | None) -> Array:
    """The rows in an order that only their classes, gaps and numbers decide.

    Among rows with the same gaps, shifting a column shifts every sum alike, and keeps that order.
    """
    xp, weights = layout.device.xp, 1 + rng.steps(rng.words(1, np.arange(values.shape[1])))
    (numbers, cells), (marks, flags) = (layout.with_flat_cells(values) for _ in range(2))
    flags[...] = xp.isnan(cells)
    cells[...] = xp.where(flags > 0, 0.0, cells)
    order = xp.arange(values.shape[0])
    with np.errstate(all="ignore"):
        keys = [layout.weighted_sums(matrix, weights) for matrix in (numbers, marks)]
    for key in keys if classes is None else [*keys, classes]:
        order = order.take(key.take(order).argsort(kind="stable"))
    return order
