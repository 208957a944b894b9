"""Refuses, before any classifier is fitted, folds and rows that a comparison could not use."""

from __future__ import annotations

import contextlib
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
from gpusmote.evaluation.compare.folds import Fold
from gpusmote.evaluation.compare.methods import Method
from gpusmote.evaluation.compare.splits import Split, labels_of
from gpusmote.evaluation.pipeline import nested
from gpusmote.neighbors.distance.columns import Metric, Statistics
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.request import neighbor_count
from gpusmote.samplers.base import Sampler
from gpusmote.samplers.combined import fewer_neighbors
from gpusmote.schema.selection import select_columns


def _first_step(sampler: Sampler) -> Sampler:
    return clone(sampler).make_steps()[0]


def _growing(sampler: Sampler, labels: Labels) -> list[int]:
    """The codes of the classes that get new rows. Raises if ``sampling_strategy`` cannot be met."""
    first = _first_step(sampler)
    kind = first.traits.sampling_type
    requested = strategy.requested_counts(first.sampling_strategy, labels, kind)
    return [code for code, count in requested.items() if count and kind == strategy.OVER]


def check_folds(
    splits: list[Split], labels: Labels, groups: np.ndarray | None, samplers: dict[str, Any]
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


def check_rows(fold: Fold, later: list[Split], methods: dict[str, Method]) -> None:
    """Raise if a sampler or the classifier would refuse a row, and name that row of X.

    An imputer may fill a row in, so rows are checked after preprocessing. A test row that a sampler
    would refuse matters only if it looks the same in one of the ``later`` folds that train on it.
    """
    experiment = fold.experiment
    if any(isinstance(part, Pipeline) for part in nested.parts(experiment.final)):
        return  # A search does more preprocessing of its own.
    if _refuses_nan(experiment.final):
        for X, rows in ((fold.X, fold.train), (fold.X_test, fold.test)):
            table = as_table(X, Cpu(), "X")
            with table.scope(), _numbered_as_in_x(rows, type(experiment.final).__name__):
                Distance(table, Statistics(table, Metric())).values(np.arange(len(rows)))
    for name, method in methods.items():
        if not isinstance(sampler := method.sampler, Sampler):
            continue
        X, X_test = fold.X, fold.X_test
        if method.first:
            X, X_test = experiment.take(fold.train), experiment.take(fold.test) if later else None
        elif fold.transformers:
            _check_exclude(name, sampler, fold)
        with _numbered_as_in_x(fold.train, name):
            _measure(sampler, fold, X, fold.train)
        if later and _refuses_test_rows(sampler, fold, X_test):
            for split in later:
                check_rows(Fold(experiment, *split), [], {name: method})


def _check_exclude(name: str, sampler: Sampler, fold: Fold) -> None:
    try:
        select_columns(as_table(fold.X, Cpu(), "X").schema, _first_step(sampler).exclude, "exclude")
    except ValueError as error:
        error.add_note(
            f"{name} runs on the output of the pipeline's earlier steps. A column that they drop "
            "needs no exclude. To name one that they keep, call the pipeline's "
            "set_output(transform='pandas') and use the name that it has by then."
        )
        raise


def _refuses_test_rows(sampler: Sampler, fold: Fold, X_test: Any) -> bool:
    try:
        _measure(sampler, fold, X_test, fold.test)
    except ValueError:
        return True
    return False


def _measure(sampler: Sampler, fold: Fold, X: Any, rows: np.ndarray) -> None:
    """Read what the sampler must measure of some preprocessed rows, as it would read them."""
    first, codes = _first_step(sampler), fold.experiment.labels.codes[rows]
    if first.copies_rows:
        return
    measured = np.arange(len(rows))
    if sampler.traits.within_class or not first.traits.measures:
        measured = measured[np.isin(codes, _growing(sampler, labels_of(fold.y)))]
    with first.prepare(X, codes, requested={}, schema=first.choose_schema) as problem:
        if len(measured):
            problem.distance.values(measured)


def _numbered_as_in_x(rows: np.ndarray, method: str) -> contextlib.AbstractContextManager[None]:
    return rows_numbered(rows, note=f"The row that {method} cannot take is")


def _refuses_nan(model: Any) -> bool:
    """Only scikit-learn's own plain classifiers can be relied on to say so in their tags."""
    if not type(model).__module__.startswith("sklearn.") or "estimator" in model.get_params():
        return False
    tags = get_tags(model)
    return not (tags.input_tags.allow_nan or tags.no_validation or nested.wrapped(model))
