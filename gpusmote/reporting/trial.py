"""Runs a copy of a sampler on as much of the data as takes seconds, and keeps its plan."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from gpusmote import strategy
from gpusmote.base import OverSampler
from gpusmote.containers import Table
from gpusmote.data import Data
from gpusmote.measure import Metric
from gpusmote.plan import Plan
from gpusmote.samplers.random_over import RandomOverSampler
from gpusmote.samplers.random_under import RandomUnderSampler
from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.smoten import SMOTEN
from gpusmote.samplers.smotenc import SMOTENC
from gpusmote.samplers.svm import SVMSMOTE

#: Methods whose first few new rows are a fair sample, and need a search for their own seeds only.
_LOCAL = (SMOTE, SMOTENC, SMOTEN, RandomOverSampler, RandomUnderSampler)
_WORK = 6e10  # pairs of rows times columns, for one search
_CELLS = 1 << 26  # that are held at once
_FEWEST_QUERIES, _MOST_PER_CLASS, _FEWEST_PER_CLASS = 2000, 20_000, 10
_CATEGORY_WIDTH = 24  # number columns that cost a search as much as one category column
_SMALL_CLASS = 200  # rows that a sample leaves to a class that has them


@dataclass
class Trial:
    """One run of a sampler. Row numbers are those of ``data``, which may be a sample of X."""

    data: Data
    metric: Metric
    #: All of X, and the row of it behind each row of ``data``.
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
    combined = hasattr(sampler, "_steps")
    first = sampler._steps()[0] if combined else sampler
    local = type(sampler) in _LOCAL
    with first._open(X, y) as (data, targets):
        whole, before = data.table, data.labels.counts
        most, per_class = _budget(whole, len(before), first, local, max_rows)
        rows = _sample(data, most)
        if sampled := len(rows) < whole.n_rows:
            first.sampling_strategy = _scaled_strategy(first, data, rows, targets)
            X = whole.take(rows)
            with data.labels.table.scope():
                y = data.labels.table.take(rows)

    added, removed = np.zeros_like(before), np.zeros_like(before)
    if first._sampling_type == strategy.OVER:
        added[list(targets)] = list(targets.values())
    elif first._sampling_type == strategy.UNDER:
        removed[list(targets)] = before[list(targets)] - list(targets.values())

    plan = kept = None
    if combined:
        sampler.set_params(smote=first).fit_resample(X, y)
        plan, kept = sampler._trace.earlier, sampler._trace.rows
    with first._open(X, y, lambda table: _declare(first, table)) as (data, targets):
        if combined:
            first = sampler.smote_
        elif isinstance(first, OverSampler):
            wanted = {c: min(n, per_class) if local else n for c, n in targets.items()}
            plan = first._plan(data, wanted)
        elif first._sampling_type == strategy.CLEAN:
            kept = first._keep(data, targets)

        codes = data.labels.codes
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
            data=data,
            metric=first._cleaning_metric(data.table)
            if first._takes_text
            else data.finder.measure.metric,
            whole=whole if sampled else data.table,
            rows=rows,
            before=before,
            added=added,
            removed=removed,
            estimated=sampled and (combined or first._sampling_type == strategy.CLEAN),
            plan=plan,
            children={c: pick(some, per_class) for c, some in enumerate(by_class) if len(some)},
            per_class=per_class,
            measures=not first._moves_rows_only,
        )


def _declare(sampler: Any, table: Table) -> Metric:
    """A method that only moves rows has no distance, so the report supplies one."""
    if not sampler._moves_rows_only:
        return sampler._metric(table)
    table.declare(table.text_columns(), type(sampler).__name__)
    return Metric(mismatch=1.0)


def _budget(
    table: Table, n_classes: int, sampler: Any, local: bool, max_rows: int | None
) -> tuple[int, int]:
    """How many rows of X to use, and how many rows of a class to examine."""
    width = max(16, table.row_bytes() if table.sparse else table.n_features)
    if isinstance(sampler, SMOTENC):
        width += _CATEGORY_WIDTH * len(table.categorical)
    if max_rows is None:
        queries = max(_FEWEST_QUERIES, 3 * _FEWEST_PER_CLASS * n_classes)
        affordable = _WORK / (queries * width) if local else math.sqrt(_WORK / (2 * width))
        if isinstance(sampler, SVMSMOTE):
            affordable /= 4
        max_rows = max(1000, int(min(affordable * (1 + local), _CELLS / width)))
    queries = max(_FEWEST_QUERIES, int(_WORK / (min(table.n_rows, max_rows) * width)))
    per_class = min(queries, _CELLS // (4 * width)) // (2 * n_classes)
    return max_rows, min(max(per_class, _FEWEST_PER_CLASS), _MOST_PER_CLASS)


def _sample(data: Data, most: int) -> np.ndarray:
    """The same share of each class, except that a small class keeps enough rows to resample."""
    labels, n = data.labels, data.table.n_rows
    if n <= most:
        return np.arange(n)
    least = max(2 * _FEWEST_PER_CLASS, min(_SMALL_CLASS, most // (2 * len(labels.counts))))
    sizes = np.maximum(labels.counts * most // n, least).tolist()
    return np.sort(np.concatenate([pick(labels.rows(c), size) for c, size in enumerate(sizes)]))


def _scaled_strategy(sampler: Any, data: Data, rows: np.ndarray, targets: dict[int, int]) -> Any:
    """A ``sampling_strategy`` that does to the sample what ``targets`` does to all of X."""
    labels = data.labels
    if sampler._sampling_type == strategy.CLEAN:
        return [labels.classes[code] for code in targets]
    if strategy.is_percentage(sampler.sampling_strategy):
        return sampler.sampling_strategy
    counts = np.bincount(labels.codes[rows])
    if sampler._sampling_type == strategy.UNDER:
        return {labels.classes[code]: counts[code] for code in targets}
    share = len(rows) / data.table.n_rows
    return {labels.classes[c]: counts[c] + math.ceil(n * share) for c, n in targets.items()}
