"""Splits rows into folds."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from gpusmote.containers import as_table
from gpusmote.core.groups import group_codes
from gpusmote.core.targets.base import Labels
from gpusmote.devices import Cpu

_INNER_FOLDS = 3
Split = tuple[np.ndarray, np.ndarray]


def take(data: Any, rows: np.ndarray) -> Any:
    """A copy of some rows, in the same kind of container."""
    table = as_table(data, Cpu(), "X")
    with table.scope():
        return table.take(rows)


def labels_of(y: Any) -> Labels:
    table = as_table(y, Cpu(), "y")
    with table.scope():
        return Labels(table)


def classes_of(labels: Labels) -> np.ndarray:
    """Object labels that are numbers become numbers, or scikit-learn would refuse them."""
    classes = labels.classes
    return np.array(classes.tolist()) if classes.dtype == object else classes


def codes_of_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's place among the groups that occur, or None if there are no groups."""
    if groups is None:
        return None
    codes = group_codes(as_table(groups, Cpu(), "groups"), n_rows)
    return np.unique(codes, return_inverse=True)[1]


def make_splits(cv: Any, codes: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Split]:
    if cv is None or isinstance(cv, numbers.Integral):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(5 if cv is None else cv, shuffle=True, random_state=seed)
    rows = np.arange(len(codes))
    splits = [(rows[a], rows[b]) for a, b in check_cv(cv).split(rows, codes, groups)]
    if not splits:
        raise ValueError("cv gave no folds.")
    return splits


def inner_splits(
    train: np.ndarray, labels: Labels, groups: np.ndarray | None, seed: int
) -> list[Split]:
    """Splits of a fold's training rows, each of which trains on every class."""
    codes, n_classes = labels.codes[train], len(labels.counts)
    own = None if groups is None else groups[train]
    count = min(_INNER_FOLDS, np.bincount(codes).min(), len(codes if own is None else set(own)))
    splits = make_splits(int(count), codes, own, seed) if count > 1 else []
    if not splits or any(len(np.unique(codes[fit])) < n_classes for fit, _ in splits):
        raise ValueError(
            "A class is too small for these folds: all its training rows in one fold are in too "
            "few groups to tune a threshold on. Use more folds, or finer groups."
        )
    return [(train[fit], train[held]) for fit, held in splits]
