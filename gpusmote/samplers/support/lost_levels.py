"""Warns when a vote on categories, or on labels, crowds out the rarer ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpusmote.core.label_sets import LabelSets
from gpusmote.core.plan import Plan
from gpusmote.core.problem import Problem
from gpusmote.core.targets.base import Target
from gpusmote.core.warn import warn
from gpusmote.errors import Either, Message

# A level is sizeable if it has this share of its class, and this many of the seeds that are used.
_LEAST_SHARE, _FEWEST_SEEDS = 0.02, 10
_NAMED_LEVELS = 3


class LostLevelsWarning(UserWarning):
    """A vote makes some levels much rarer among the new rows."""


class _Loss(NamedTuple):
    """A level's share of a class's real and new rows, and what gives the level's name."""

    before: float
    after: float
    code: int
    name: Callable[[], str]


def warn_of_lost_levels(sampler: Any, problem: Problem, plan: Plan, advice: str) -> None:
    """Warn once if the plan's vote more than halves the share of some sizeable levels."""
    _warn(sampler, problem.target, _losses(problem, plan), "levels", advice)


def warn_of_lost_labels(sampler: Any, target: LabelSets, plan: Plan) -> None:
    """The same for the vote on a multilabel y, among the rows of each label that grows."""
    real = target.shared_rows(plan.codes.tolist()).tocoo()
    sizes, n_new = target.counts[plan.codes][real.row], plan.counts[real.row]
    before, after = real.data / sizes, target.new_rows_with(plan)[real.row, real.col] / n_new
    losses = [
        _Loss(before[i], after[i], plan.codes[real.row[i]], partial(target.listed, [real.col[i]]))
        for i in _lost(before, after, before * np.minimum(sizes, n_new))
    ]
    advice = Either("To give new rows their seed rows' labels, take y[provenance_.seed].")
    _warn(sampler, target, losses, "labels", advice)


def _lost(before: np.ndarray, after: np.ndarray, n_seeds: np.ndarray) -> np.ndarray:
    """Which levels are sizeable, and have under half of the share that they had."""
    is_sizeable = (before >= _LEAST_SHARE) & (n_seeds >= _FEWEST_SEEDS)
    return np.flatnonzero(is_sizeable & (2 * after < before))


def _warn(sampler: Any, target: Target, found: Iterable[_Loss], what: str, advice: Any) -> None:
    losses = sorted(found, key=lambda loss: loss.after - loss.before)
    if not losses:
        return
    named = [
        f"{name()} falls from {before:.1%} of {target.listed([code])} to {after:.1%} of its new "
        "rows"
        for before, after, code, name in losses[:_NAMED_LEVELS]
    ]
    more = f" (and {len(losses) - len(named)} more)" if len(losses) > len(named) else ""
    message = Message(
        "{method}'s vote more than halves the share of some {what}: {levels}. {advice}",
        method=type(sampler).__name__,
        what=what,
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

    def name(row: int, position: int) -> str:
        (level,) = table.cells(position, np.array([row]))
        return f"{level!r} in column {table.schema.spell(position)}"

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
            for level in _lost(before, after, n_seeded).tolist():
                row = int(tables.seeds[slots[np.argmax(real == level)]])
                yield _Loss(before[level], after[level], code, partial(name, row, position))
