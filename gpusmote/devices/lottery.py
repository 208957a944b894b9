"""Finds the parents of output rows in NumPy: the twin of ``kernels/draw.cu``."""

from __future__ import annotations

import numpy as np

from gpusmote import draws
from gpusmote.devices.base import Lottery, Parents


def draw(lottery: Lottery, rows: range | np.ndarray) -> Parents:
    """The parents of the given output rows."""
    rows = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
    new = rows >= lottery.broods[0, 0]
    if len(rows) and new.all():
        return _draw_new(lottery, rows)
    parents = Parents(rows.copy(), rows.copy(), np.zeros(len(rows)), np.full(len(rows), -1))
    if new.any():
        where = np.flatnonzero(new)
        for column, drawn in zip(parents, _draw_new(lottery, rows[where]), strict=True):
            column[where] = drawn
    return parents


def _draw_new(lottery: Lottery, rows: np.ndarray) -> Parents:
    width = lottery.neighbors.shape[1]
    if lottery.picks is not None and lottery.steps is not None:
        number = rows - lottery.broods[0, 0]
        pick, step = lottery.picks[number], lottery.steps[number]
        slot = pick // width
    else:
        slot, rank, step = _lots(lottery, rows)
        pick = slot * width + rank
    seed, neighbor = lottery.seeds.take(slot), lottery.neighbors.take(pick)
    if lottery.reach is not None:
        step *= lottery.reach.take(pick)
    step[seed == neighbor] = 0.0
    return Parents(seed, neighbor, step, slot)


def _lots(lottery: Lottery, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each new row's slot, neighbour rank and λ, from two words of its brood's stream."""
    starts = lottery.broods[:, 0]
    first, last = starts.searchsorted((rows.min(), rows.max()), side="right") - 1
    which = [first] if first == last else starts.searchsorted(rows, side="right") - 1
    start, key, first_slot, slots, k, first_turn, turns, offset = lottery.broods.T.take(which, 1)
    child, key = rows - start, key.view(np.uint64)

    slot = draws.below(draws.words(key, 2 * child), slots.view(np.uint64))
    if lottery.turns is not None and turns.any():
        turn = first_turn + (child + offset) % np.maximum(turns, 1)
        slot = np.where(turns > 0, lottery.turns.take(turn, mode="clip"), slot)
    second = draws.words(key, 2 * child + 1)
    rank = ((second >> 32).view(np.int64) * k) >> 32
    return slot + first_slot, rank, draws.steps(second)
