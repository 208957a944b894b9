"""Runs a copy of a sampler on as much of the data as takes seconds, and keeps its plan."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from gpusmote.containers import RowSource, Table
from gpusmote.core import strategy
from gpusmote.core.plan import Plan
from gpusmote.core.problem import Problem, prepare
from gpusmote.neighbors.metric import Metric
from gpusmote.samplers.base import OverSampler

_WORK = 6e10  # One search may compare this many pairs of rows, times their columns.
_CELLS = 1 << 26  # This many cells may be held at once.
_FEWEST_QUERIES, _MOST_PER_CLASS, _FEWEST_PER_CLASS = 2000, 20_000, 10
_CATEGORY_WIDTH = 24  # Beside numbers, a category costs a search as much as this many of them.
_SMALL_CLASS = 200  # A sample leaves this many rows to a class that has them.


@dataclass
class Trial:
    """One run of a sampler. Row numbers are those of ``problem``, which may be a sample of X."""

    problem: Problem
    metric: Metric
    #: All of X, and the row of it behind each row of ``problem``.
    whole: Table
    rows: np.ndarray
    #: By class code, for all of X. ``removed`` is an estimate if ``estimated``.
    before: np.ndarray
    added: np.ndarray
    removed: np.ndarray
    estimated: bool
    plan: Plan | None
    #: By class code, the output rows of the plan that are to be examined.
    children: dict[int, np.ndarray]
    #: How many rows of a class, new or original, are examined at most.
    per_class: int
    #: Whether the method measures distances, so that the scale of a column matters.
    measures: bool


def pick(rows: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` of some ascending rows, at random but the same each time."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


@contextlib.contextmanager
def run_trial(given: Any, X: Any, y: Any, max_rows: int | None) -> Iterator[Trial]:
    """The trial, inside its table's scope."""
    sampler = clone(given)
    first, combined = sampler.make_steps()[0], bool(sampler.traits.steps)
    local = sampler.traits.within_class
    with prepare(first, X, y) as problem:
        whole, before, requested = problem.container, problem.target.counts, problem.requested
        most, per_class = _budget(whole, len(before), first, local, max_rows)
        rows = _sample(problem, most)
        if sampled := len(rows) < whole.n_rows:
            first.sampling_strategy = _scaled_strategy(first, problem, rows)
            X, y = whole.take(rows), problem.target.take(rows)

    added, removed = np.zeros_like(before), np.zeros_like(before)
    if first.traits.sampling_type == strategy.OVER:
        added[list(requested)] = list(requested.values())
    elif first.traits.sampling_type == strategy.UNDER:
        removed[list(requested)] = before[list(requested)] - list(requested.values())

    plan = kept = None
    if combined:
        sampler.set_params(smote=first).fit_resample(X, y)
        plan, kept = sampler.last_plan.earlier, sampler.last_plan.rows
    with prepare(first, X, y, metric=lambda table: _declare(first, table)) as problem:
        if combined:
            first = sampler.smote_
        elif isinstance(first, OverSampler):
            wanted = {c: min(n, per_class) if local else n for c, n in problem.requested.items()}
            plan = first.plan(replace(problem, requested=wanted))
        elif first.traits.sampling_type == strategy.CLEAN:
            kept = first.plan(problem).rows

        codes = problem.target.codes
        if plan is not None:
            codes = np.append(codes, np.repeat(plan.codes, plan.counts))
        if kept is None:
            kept = np.arange(len(codes))
        else:
            share = 1 - np.bincount(codes[kept], minlength=len(before)) / np.bincount(codes)
            removed = np.rint(share * (before + added)).astype(np.int64)
        new = kept[kept >= len(rows)]
        by_class = np.split(new, codes[new].searchsorted(np.arange(1, len(before))))
        yield Trial(
            problem=problem,
            metric=first.cleaning_metric(problem.table)
            if first.traits.takes_categories
            else problem.distance.metric,
            whole=whole if sampled else problem.container,
            rows=rows,
            before=before,
            added=added,
            removed=removed,
            estimated=sampled and (combined or first.traits.sampling_type == strategy.CLEAN),
            plan=plan,
            children={c: pick(some, per_class) for c, some in enumerate(by_class) if len(some)},
            per_class=per_class,
            measures=first.traits.measures,
        )


def _declare(sampler: Any, table: RowSource) -> Metric:
    """A method that only moves rows has no distance, so the report supplies one."""
    if sampler.traits.measures:
        return sampler.choose_metric(table)
    table.declare(table.text_columns(), type(sampler).__name__)
    return Metric(mismatch=1.0)


def _budget(
    table: Table, n_classes: int, sampler: Any, local: bool, max_rows: int | None
) -> tuple[int, int]:
    """How many rows of X to use, and how many rows of a class to examine."""
    width = max(16, table.row_bytes() if table.sparse else table.n_features)
    if len(table.numeric):
        width += _CATEGORY_WIDTH * len(table.categorical)
    if max_rows is None:
        queries = max(_FEWEST_QUERIES, 3 * _FEWEST_PER_CLASS * n_classes)
        affordable = _WORK / (queries * width) if local else math.sqrt(_WORK / (2 * width))
        affordable /= sampler.traits.slowness
        max_rows = max(1000, int(min(affordable * (1 + local), _CELLS / width)))
    queries = max(_FEWEST_QUERIES, int(_WORK / (min(table.n_rows, max_rows) * width)))
    per_class = min(queries, _CELLS // (4 * width)) // (2 * n_classes)
    return max_rows, min(max(per_class, _FEWEST_PER_CLASS), _MOST_PER_CLASS)


def _sample(problem: Problem, most: int) -> np.ndarray:
    """The same share of each class, except that a small class keeps enough rows to resample."""
    labels, n = problem.target, problem.table.n_rows
    if n <= most:
        return np.arange(n)
    least = max(2 * _FEWEST_PER_CLASS, min(_SMALL_CLASS, most // (2 * len(labels.counts))))
    sizes = np.maximum(labels.counts * most // n, least).tolist()
    return np.sort(np.concatenate([pick(labels.rows(c), size) for c, size in enumerate(sizes)]))


def _scaled_strategy(sampler: Any, problem: Problem, rows: np.ndarray) -> Any:
    """A ``sampling_strategy`` that does to the sample what is asked for all of X."""
    labels, requested = problem.target, problem.requested
    if sampler.traits.sampling_type == strategy.CLEAN:
        return [labels.classes[code] for code in requested]
    if strategy.is_percentage(sampler.sampling_strategy):
        return sampler.sampling_strategy
    counts = np.bincount(labels.codes[rows])
    if sampler.traits.sampling_type == strategy.UNDER:
        return {labels.classes[code]: counts[code] for code in requested}
    share = len(rows) / problem.table.n_rows
    return {labels.classes[c]: counts[c] + math.ceil(n * share) for c, n in requested.items()}
