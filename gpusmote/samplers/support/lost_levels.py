"""Warns when a vote on categories crowds out the rarer levels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpusmote.core.plan import Plan
from gpusmote.core.problem import Problem
from gpusmote.core.warn import warn
from gpusmote.errors import Message

# A level is sizeable if it has this share of its class, and this many of the seeds that are used.
_LEAST_SHARE, _FEWEST_SEEDS = 0.02, 10
_NAMED_LEVELS = 3


class LostLevelsWarning(UserWarning):
    """A vote makes some levels much rarer among the new rows."""


class _Loss(NamedTuple):
    """A level's share of a class's real and new rows, and a row and column that hold it."""

    before: float
    after: float
    code: int
    row: int
    position: int


def warn_of_lost_levels(sampler: Any, problem: Problem, plan: Plan, advice: str) -> None:
    """Warn once if the plan's vote more than halves the share of some sizeable levels."""
    losses = sorted(_losses(problem, plan), key=lambda loss: loss.after - loss.before)
    if not losses:
        return
    table = problem.table
    named = [
        f"{table.cells(position, np.array([row]))[0]!r} in column {table.schema.spell(position)} "
        f"falls from {before:.1%} of class {problem.target.name(code)} to {after:.1%} of its new "
        "rows"
        for before, after, code, row, position in losses[:_NAMED_LEVELS]
    ]
    more = f" (and {len(losses) - len(named)} more)" if len(losses) > len(named) else ""
    message = Message(
        "{method}'s vote more than halves the share of some levels: {levels}. {advice}",
        method=type(sampler).__name__,
        levels="; ".join(named) + more,
        advice=advice,
    )
    warn(LostLevelsWarning(message))


def _losses(problem: Problem, plan: Plan) -> Iterator[_Loss]:
    if plan.donors is None:
        return
    table, tables = problem.table, plan.tables
    # Every donor is a seed, so only the codes of seeds are needed.
    codes = problem.category_codes(tables.seeds)
    slot_of_row = np.zeros(table.n_rows, np.int64)
    slot_of_row[tables.seeds] = np.arange(len(tables.seeds))
    positions = table.schema.categories
    donor_columns = np.searchsorted(table.schema.not_interpolated, positions)

    for code, entry in zip(plan.codes.tolist(), tables.class_plans, strict=True):
        slots = np.arange(entry["first_slot"], entry["first_slot"] + entry["n_slots"])
        # A seed that no new row draws was not searched, and is its own neighbour.
        used = slots[tables.neighbors[slots, 0] != tables.seeds[slots]]
        if len(used) < _FEWEST_SEEDS:
            continue
        for j, position in enumerate(positions):
            real, seeded = codes[slots, j], codes[used, j]
            voted = codes[slot_of_row[plan.donors[used, donor_columns[j]]], j]
            before = np.bincount(real) / len(slots)
            n_seeded, n_voted = (np.bincount(c, minlength=len(before)) for c in (seeded, voted))
            after = n_voted / len(used)
            is_sizeable = (before >= _LEAST_SHARE) & (n_seeded >= _FEWEST_SEEDS)
            for level in np.flatnonzero(is_sizeable & (2 * after < before)):
                row = int(tables.seeds[slots[np.argmax(real == level)]])
                yield _Loss(before[level], after[level], code, row, position)
