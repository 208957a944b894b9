"""Runs a copy of a sampler on as much of the data as takes seconds, and keeps its plan."""

from __future__ import annotations

import contextlib
import functools
import math
import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gpusmote.containers import RowSource, Table
from gpusmote.core import strategy
from gpusmote.core.plan import Plan
from gpusmote.core.problem import Problem
from gpusmote.neighbors.distance.columns import Metric
from gpusmote.reporting.render.markup import plain
from gpusmote.samplers.support.lost_levels import LostLevelsWarning
from gpusmote.schema import Schema, assign_roles
from gpusmote.schema.roles import RoleWarning

_WORK = 6e10  # One search may compare this many pairs of rows, times their columns.
_CELLS = 1 << 26  # This many cells may be held at once.
_FEWEST_QUERIES, _MOST_PER_CLASS, _FEWEST_PER_CLASS = 2000, 20_000, 10
_CATEGORY_WIDTH = 24  # Beside numbers, a category costs a search as much as this many of them.
_MADE_PER_QUERY = 8  # A new row costs a search of its own class alone, so more are affordable.
_INSPECTED_ROWS = 50
_SMALL_CLASS = 200  # A sample leaves this many rows to a class that has them.


class MadeCentres(NamedTuple):
    """An under-sampler's output, the places in it of the rows that it made, and their classes."""

    output: Any
    places: np.ndarray
    codes: np.ndarray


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
    #: By class code, for all of X. ``removed`` is an estimate if a sample was cleaned.
    before: np.ndarray
    added: np.ndarray
    removed: np.ndarray
    #: Whether the method decides for itself how many rows go.
    cleans: bool
    plan: Plan | None
    #: By class code, the output rows of the plan that are to be examined.
    children: dict[int, np.ndarray]
    #: Whether each original row is in the output, or a centre that is nearest to it. It is None if
    #: the method removes no rows.
    is_kept: np.ndarray | None
    centres: MadeCentres | None
    #: For how many rows of a class, new or original, the nearest rows are looked up at most.
    per_class: int

    @functools.cached_property
    def names(self) -> list[Any]:
        """What the report calls each column."""
        return [plain(name) for name in self.whole.names or range(self.whole.n_features)]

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
    steps = sampler.make_steps()
    first, kind = steps[0], steps[0].traits.sampling_type
    X_tried, y_tried = X, y
    # A method that only moves rows has no roles or distance, so the report supplies them.
    schema = _schema_to_move if first.copies_rows else None
    metric = None if first.traits.measures else functools.partial(_metric_to_move, first)
    with first.prepare(X, y, schema=schema, metric=metric) as problem:
        whole, before, requested = problem.container, problem.target.counts, problem.requested
        is_local = sampler.traits.within_class
        most, per_class, most_made = _budget(whole, len(before), first, is_local, max_rows)
        rows = _sample(problem, most)
        if sampled := len(rows) < whole.n_rows:
            first.sampling_strategy = _scaled_strategy(first, problem, rows)
            X_tried, y_tried = whole.take(rows), problem.target.take(rows)

    with first.prepare(X_tried, y_tried, schema=lambda _: whole.schema, metric=metric) as problem:
        with warnings.catch_warnings():
            # The report has a finding of its own for this.
            warnings.simplefilter("ignore", LostLevelsWarning)
            if not first.copies_rows:  # It has warned of those already.
                warnings.simplefilter("ignore", RoleWarning)
            if len(steps) > 1:
                sampler.set_params(smote=first).fit_resample(X_tried, y_tried)
                plan, kept, centres = sampler.last_plan.earlier, sampler.last_plan.rows, None
            elif kind == strategy.OVER:
                plan, kept, centres = _first_new_rows(first, problem, most_made), None, None
            else:
                plan, (kept, centres) = None, _under_sample(first, problem)

        # These are the classes of the original rows and then of the new ones.
        codes = problem.target.codes
        if plan is not None:
            codes = np.append(codes, np.repeat(plan.codes, plan.counts))
        added, removed = np.zeros_like(before), np.zeros_like(before)
        if kind == strategy.OVER:
            added[list(requested)] = list(requested.values())
        elif kind == strategy.UNDER:
            removed[list(requested)] = before[list(requested)] - list(requested.values())
        if cleans := steps[-1].traits.sampling_type == strategy.CLEAN:
            share = 1 - np.bincount(codes[kept], minlength=len(before)) / np.bincount(codes)
            removed = np.rint(share * (before + added)).astype(np.int64)

        new = np.arange(len(rows), len(codes)) if kept is None else kept[kept >= len(rows)]
        by_class = np.split(new, codes[new].searchsorted(np.arange(1, len(before))))
        yield Trial(
            steps=steps,
            problem=problem,
            metric=_metric_for_report(first, problem, plan),
            X=X,
            whole=whole if sampled else problem.container,
            rows=rows,
            before=before,
            added=added,
            removed=removed,
            cleans=cleans,
            plan=plan,
            children={c: pick(some, most_made) for c, some in enumerate(by_class) if len(some)},
            is_kept=None if kept is None else np.isin(np.arange(len(rows)), kept),
            centres=centres,
            per_class=per_class,
        )


def _first_new_rows(sampler: Any, problem: Problem, most: int) -> Plan:
    """An over-sampler's plan. If its first rows are a fair sample, it is for ``most`` a class."""
    if sampler.traits.within_class:
        wanted = {code: min(count, most) for code, count in problem.requested.items()}
        problem = replace(problem, requested=wanted)
    return problem.solved_by(sampler.plan)


def _under_sample(sampler: Any, problem: Problem) -> tuple[np.ndarray, MadeCentres | None]:
    """The rows that stay, and the centres if the method puts such in place of some of them."""
    output, _ = problem.solved_by(sampler.resample)
    rows, _, _, is_centre = sampler.provenance_
    if not is_centre.any():
        return rows, None
    places = np.flatnonzero(is_centre)
    return rows, MadeCentres(output, places, problem.target.codes[rows[places]])


def _schema_to_move(table: RowSource) -> Schema:
    """The usual roles, except that ragged lists and records are no levels, so they are excluded."""
    rows = pick(np.arange(table.n_rows), _INSPECTED_ROWS)
    cells = {position: table.cells(position, rows) for position in table.schema.text}
    nested = [p for p, some in cells.items() if not all(isinstance(c, Hashable) for c in some)]
    return assign_roles(table.schema, nested)


def _metric_to_move(sampler: Any, table: RowSource) -> Metric:
    return Metric(mismatch=1.0, missing="keep" if sampler.copies_rows else None)


def _metric_for_report(sampler: Any, problem: Problem, plan: Plan | None) -> Metric:
    """The sampler's metric, with one distance between categories where each class had its own."""
    metric = problem.distance.metric
    if not sampler.traits.measures and problem.table.schema.is_mixed:
        return metric._replace(scale="standard")  # The other samplers do so by default.
    if metric.mismatch is not None:
        return metric
    grown = [] if plan is None else [c for c in set(plan.codes) if problem.target.counts[c] > 1]
    own = [mismatch for code in grown if (mismatch := problem.mismatch(code))]
    return metric._replace(mismatch=float(np.median(own)) if own else problem.distance.mismatch)


def _budget(
    table: Table, n_classes: int, sampler: Any, local: bool, max_rows: int | None
) -> tuple[int, int, int]:
    """How many rows of X to use; and for a class, how many to search for and how many to make."""
    width = max(16, table.row_bytes() if table.sparse else table.schema.width)
    if table.schema.n_numbers:
        width += _CATEGORY_WIDTH * len(table.schema.categories)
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
