"""Refuses, before any classifier is fitted, folds and rows that a comparison could not use."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from gpusmote.containers import as_table
from gpusmote.core import strategy
from gpusmote.core.targets.base import Labels
from gpusmote.devices import Cpu
from gpusmote.errors import rows_numbered
from gpusmote.evaluation.compare.splits import inner_splits
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.rows import Params, Rows, Split, labels_of, params_of, take
from gpusmote.evaluation.pipeline.steps import Steps
from gpusmote.neighbors.distance.columns import Metric, Statistics
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.request import neighbor_count
from gpusmote.samplers.base import Sampler
from gpusmote.samplers.combined import fewer_neighbors
from gpusmote.schema.selection import select_columns

_REFUSED = "The row that {} cannot take is"


def _first_step(sampler: Sampler) -> Sampler:
    return clone(sampler).make_steps()[0]


def _growing(sampler: Sampler, labels: Labels) -> list[int]:
    """The codes of the classes that get new rows. Raises if ``sampling_strategy`` cannot be met."""
    first = _first_step(sampler)
    kind = first.traits.sampling_type
    requested = strategy.requested_counts(first.sampling_strategy, labels, kind)
    return [code for code, count in requested.items() if count and kind == strategy.OVER]


def check_folds(
    splits: list[Split], labels: Labels, groups: Any, samplers: dict[str, Any], seed: int
) -> None:
    """Raise if a fold leaks, or leaves a class too few rows."""
    units, unit = (np.arange(len(labels.codes)), "row") if groups is None else (groups, "group")
    for number, (train, test) in enumerate(splits, 1):
        trained = np.bincount(labels.codes[train], minlength=len(labels.counts))
        tested = np.bincount(labels.codes[test], minlength=len(labels.counts))
        if np.isin(units[test], units[train]).any():
            raise ValueError(
                f"Fold {number} of cv has a {unit} in both its training and its test rows. Pass an "
                "int, or a splitter that keeps them apart."
            )
        if not tested.all():
            code = int(tested.argmin())
            raise _too_small(labels, code, number, "no rows to test on", "Use fewer folds.")
        if trained.min() < 2:
            code, left = int(trained.argmin()), f"{trained.min()} of its rows to train on"
            raise _too_small(labels, code, number, left, "Tuning a threshold needs 2.")
        inner_splits(labels.codes[train], None if groups is None else groups[train], seed)

    folds = [labels_of(labels.classes[labels.codes[train]]) for train, _ in splits]
    for name, sampler in samplers.items():
        if isinstance(sampler, Sampler):
            _check_neighbors(name, sampler, folds, labels)


def _check_neighbors(name: str, sampler: Sampler, folds: list[Labels], labels: Labels) -> None:
    sizes = [
        (int(fold.counts[code]), number, code)
        for number, fold in enumerate(folds, 1)
        for code in _growing(sampler, fold)
    ]
    first = _first_step(sampler)
    parameter = first.traits.neighbors_parameter
    if not sizes or parameter is None or first.small_classes == "shrink":
        return
    (size, number, code), least = min(sizes), neighbor_count(getattr(first, parameter)) + 1
    if size < least:
        setting = f"{parameter}={size - 1}"
        if sampler.traits.steps:
            setting = f"{sampler.traits.steps[0]}={fewer_neighbors(first, parameter, size)}"
        remedy = f"{name} needs {least}. Give it {setting}."
        raise _too_small(labels, code, number, f"{size} rows to train on", remedy)


def _too_small(labels: Labels, code: int, fold: int, left: str, remedy: str) -> ValueError:
    return ValueError(
        f"Class {labels.name(code)} is too small for these folds: fold {fold} would leave {left}, "
        f"out of its {labels.counts[code]:,}. {remedy}"
    )


def check_rows(
    estimator: Any, given: Rows, params: Params, split: Split, placements: dict[str, Any]
) -> None:
    """Raise if a sampler or the classifier would refuse a row of this fold, and name that row.

    An imputer may fill a row in, so rows are checked after the estimator's transformers. Each of
    ``placements`` is a sampler, and whether it runs before those.
    """
    (train, test), final = split, nested.final_step(estimator)
    if any(isinstance(part, Pipeline) for part in nested.parts(final)):
        return  # A search does more preprocessing of its own.
    X, X_test, y = take(given.X, train), take(given.X, test), given.y[train]
    if isinstance(estimator, Pipeline):
        steps = Steps(clone(estimator), params_of(params, train, len(given)))
        X, X_test = steps.fit(Rows(X, y), stop=-1).X, steps.transform(X_test, stop=-1)
    if _refuses_nan(final):
        for part, rows in ((X, train), (X_test, test)):
            table = as_table(part, Cpu(), "X")
            with table.scope(), rows_numbered(rows, _REFUSED.format(type(final).__name__)):
                Distance(table, Statistics(table, Metric())).values(np.arange(len(rows)))
    for name, (sampler, first) in placements.items():
        if not isinstance(sampler, Sampler):
            continue
        if isinstance(estimator, Pipeline) and not first:
            _check_exclude(name, sampler, X)
        with rows_numbered(train, _REFUSED.format(name)):
            _measure(sampler, take(given.X, train) if first else X, y)


def _check_exclude(name: str, sampler: Sampler, X: Any) -> None:
    try:
        select_columns(as_table(X, Cpu(), "X").schema, _first_step(sampler).exclude, "exclude")
    except ValueError as error:
        error.add_note(
            f"{name} runs on the output of the pipeline's earlier steps. A column that they drop "
            "needs no exclude. To name one that they keep, call the pipeline's "
            "set_output(transform='pandas') and use the name that it has by then."
        )
        raise


def _measure(sampler: Sampler, X: Any, y: np.ndarray) -> None:
    """Read the rows that the sampler must measure, as it would read them."""
    first, labels = _first_step(sampler), labels_of(y)
    if first.copies_rows:
        return
    measured = np.arange(len(y))
    if sampler.traits.within_class or not first.traits.measures:
        measured = measured[np.isin(labels.codes, _growing(sampler, labels))]
    with first.prepare(X, labels.codes, requested={}, schema=first.choose_schema) as problem:
        if len(measured):
            problem.distance.values(measured)


def _refuses_nan(model: Any) -> bool:
    """Only scikit-learn's own plain classifiers can be relied on to say so in their tags."""
    if not nested.is_sklearns(model) or "estimator" in model.get_params():
        return False
    tags = get_tags(model)
    return not (tags.input_tags.allow_nan or tags.no_validation or nested.wrapped(model))
