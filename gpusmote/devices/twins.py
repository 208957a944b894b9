"""The longer NumPy twins of kernels: those of ``draw.cu`` and ``extent.cu``."""

from __future__ import annotations

import numpy as np

from gpusmote.devices import rng
from gpusmote.devices.base import Device, DrawTables, Parents


def parents(tables: DrawTables, rows: range | np.ndarray) -> Parents:
    """The parents of the given output rows."""
    rows = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
    new = rows >= tables.class_plans["start"][0]
    if len(rows) and new.all():
        return _draw_new(tables, rows)
    drawn = Parents(rows.copy(), rows.copy(), np.zeros(len(rows)), np.full(len(rows), -1))
    if new.any():
        where = np.flatnonzero(new)
        for column, values in zip(drawn, _draw_new(tables, rows[where]), strict=True):
            column[where] = values
    return drawn


def _draw_new(tables: DrawTables, rows: np.ndarray) -> Parents:
    width = tables.neighbors.shape[1]
    if tables.picks is not None and tables.steps is not None:
        number = rows - tables.class_plans["start"][0]
        pick, step = tables.picks[number], tables.steps[number]
        slot = pick // width
    else:
        slot, rank, step = _from_keys(tables, rows)
        pick = slot * width + rank
    seed, neighbor = tables.seeds.take(slot), tables.neighbors.take(pick)
    if tables.step_scale is not None:
        step *= tables.step_scale.take(pick)
    step[seed == neighbor] = 0.0
    return Parents(seed, neighbor, step, slot)


def _from_keys(tables: DrawTables, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each new row's slot, neighbour rank and λ, from two words of its class plan's stream."""
    starts = tables.class_plans["start"]
    first, last = starts.searchsorted((rows.min(), rows.max()), side="right") - 1
    which = [first] if first == last else starts.searchsorted(rows, side="right") - 1
    plan = tables.class_plans.take(which)
    child, key, length = rows - plan["start"], plan["key"], plan["order_length"]

    slot = rng.below(rng.words(key, 2 * child), plan["n_slots"].view(np.uint64))
    if tables.seed_order is not None and length.any():
        place = plan["order_start"] + (child + plan["order_offset"]) % np.maximum(length, 1)
        slot = np.where(length > 0, tables.seed_order.take(place, mode="clip"), slot)
    second, slot = rng.words(key, 2 * child + 1), slot + plan["first_slot"]
    k = plan["k"] if tables.n_neighbors is None else tables.n_neighbors.take(slot)
    rank = ((second >> 32).view(np.int64) * k) >> 32
    return slot, rank, rng.steps(second)


def spread(device: Device, values: np.ndarray) -> float:
    """Half the widest range of a column; not finite if some value is not."""
    # NumPy is slow to reduce short rows, so tiles are first folded into one, cell by cell.
    parts = device.slices(len(values), 4 * values.shape[1])
    low, high = values[parts[0]].copy(), values[parts[0]].copy()
    for tile in (values[part] for part in parts[1:]):
        np.minimum(low[: len(tile)], tile, out=low[: len(tile)])
        np.maximum(high[: len(tile)], tile, out=high[: len(tile)])
    low, high = low.min(axis=0).astype(np.float64), high.max(axis=0).astype(np.float64)
    with np.errstate(invalid="ignore"):
        # Halving first cannot overflow. The least number keeps a tiny range from vanishing.
        return float((high / 2 - low / 2 + (high != low) * 5e-324).max())


def has_tiny_pool(device: Device, values: np.ndarray, edges: np.ndarray, tiny: float) -> bool:
    """Whether the spread of the rows between two of ``edges`` is positive but under ``tiny``."""
    if values.dtype != np.float64:
        return False
    with np.errstate(all="ignore"):  # A pool's first and last rows nearly always settle it.
        gaps = abs(values[edges[:-1]] - values[edges[1:] - 1]).max(axis=1)
    pools = (values[edges[p] : edges[p + 1]] for p in np.flatnonzero(gaps < 2 * tiny))
    return any(0 < spread(device, pool) < tiny for pool in pools)
