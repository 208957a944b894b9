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
_MADE_PER_QUERY = 8  # A new row costs a search of its own class alone, so more are affordable.
_SMALL_CLASS = 200  # A sample leaves this many rows to a class that has them.


@dataclass
class Trial:
    """One run of a sampler. Row numbers are those of ``problem``, which may be a sample of X."""

    #: Copies of the samplers that ran, one after another.
    steps: list[Any]
    problem: Problem
    metric: Metric
    #: All of X, and the row of it behind each row of ``problem``.
    X: Any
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
    #: Whether each original row is in the output; None if the method removes none.
    is_kept: np.ndarray | None
    #: For how many rows of a class, new or original, the nearest rows are looked up at most.
    per_class: int

    @property
    def measures(self) -> bool:
        """Whether the method measures distances, so that the scale of a column matters."""
        return any(step.traits.measures for step in self.steps)

    @property
    def copies_rows(self) -> bool:
        """Whether the method neither measures nor changes a row."""
        return all(step.copies_rows for step in self.steps)


def pick(rows: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` of some ascending rows, at random but the same each time."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


@contextlib.contextmanager
def run_trial(given: Any, X: Any, y: Any, max_rows: int | None) -> Iterator[Trial]:
    """The trial, inside its table's scope."""
    sampler = clone(given)
    all_of_X = X
    steps = sampler.make_steps()
    first, combined = steps[0], len(steps) > 1
    local = sampler.traits.within_class
    with prepare(first, X, y) as problem:
        whole, before, requested = problem.container, problem.target.counts, problem.requested
        most, per_class, most_made = _budget(whole, len(before), first, local, max_rows)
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
            wanted = {c: min(n, most_made) if local else n for c, n in problem.requested.items()}
            plan = first.plan(replace(problem, requested=wanted))
        else:
            kept = first.plan(problem).rows

        codes = problem.target.codes
        if plan is not None:
            codes = np.append(codes, np.repeat(plan.codes, plan.counts))
        is_kept = None if kept is None else np.isin(np.arange(len(rows)), kept)
        if kept is None:
            kept = np.arange(len(codes))
        elif first.traits.sampling_type != strategy.UNDER:
            share = 1 - np.bincount(codes[kept], minlength=len(before)) / np.bincount(codes)
            removed = np.rint(share * (before + added)).astype(np.int64)
        new = kept[kept >= len(rows)]
        by_class = np.split(new, codes[new].searchsorted(np.arange(1, len(before))))
        yield Trial(
            steps=steps,
            problem=problem,
            metric=first.cleaning_metric(problem.table)
            if first.traits.takes_categories
            else problem.distance.metric,
            X=all_of_X,
            whole=whole if sampled else problem.container,
            rows=rows,
            before=before,
            added=added,
            removed=removed,
            estimated=sampled and (combined or first.traits.sampling_type == strategy.CLEAN),
            plan=plan,
            children={c: pick(some, most_made) for c, some in enumerate(by_class) if len(some)},
            is_kept=is_kept,
            per_class=per_class,
        )


def _declare(sampler: Any, table: RowSource) -> Metric:
    """A method that only moves rows has no distance, so the report supplies one."""
    if sampler.traits.measures:
        return sampler.choose_metric(table)
    table.declare(table.text_columns(), type(sampler).__name__)
    return Metric(mismatch=1.0)


def _budget(
    table: Table, n_classes: int, sampler: Any, local: bool, max_rows: int | None
) -> tuple[int, int, int]:
    """How many rows of X to use; and for a class, how many to search for and how many to make."""
    width = max(16, table.row_bytes() if table.sparse else table.n_features)
    if len(table.numeric):
        width += _CATEGORY_WIDTH * len(table.categorical)
    if max_rows is None:
        queries = max(_FEWEST_QUERIES, 3 * _FEWEST_PER_CLASS * n_classes)
        affordable = _WORK / (queries * width) if local else math.sqrt(_WORK / (2 * width))
        affordable /= sampler.traits.slowness
        max_rows = max(1000, int(min(affordable * (1 + local), _CELLS / width)))
    queries = max(_FEWEST_QUERIES, int(_WORK / (min(table.n_rows, max_rows) * width)))

    def share_of(n_rows: int) -> int:
        per_class = min(n_rows, _CELLS // (4 * width)) // (2 * n_classes)
        return min(max(per_class, _FEWEST_PER_CLASS), _MOST_PER_CLASS)

    return max_rows, share_of(queries), share_of(_MADE_PER_QUERY * queries)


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
        shares = counts / labels.counts
        return {labels.classes[c]: math.ceil(n * shares[c] - 1e-6) for c, n in requested.items()}
    share = len(rows) / problem.table.n_rows
    return {labels.classes[c]: counts[c] + math.ceil(n * share) for c, n in requested.items()}
