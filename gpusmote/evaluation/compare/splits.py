"""Splits rows into folds."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from gpusmote.core.targets.base import Labels
from gpusmote.evaluation.pipeline.rows import Split

_INNER_FOLDS = 3


def classes_of(labels: Labels) -> np.ndarray:
    """Object labels that are numbers become numbers, or scikit-learn would refuse them."""
    classes = labels.classes
    return np.array(classes.tolist()) if classes.dtype == object else classes


def make_splits(cv: Any, codes: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Split]:
    if cv is None or isinstance(cv, numbers.Integral):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(5 if cv is None else cv, shuffle=True, random_state=seed)
    rows = np.arange(len(codes))
    splits = [(rows[a], rows[b]) for a, b in check_cv(cv).split(rows, codes, groups)]
    if not splits:
        raise ValueError("cv gave no folds.")
    return splits


def inner_splits(codes: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Split]:
    """The splits on which a threshold is tuned, each of which trains on every class."""
    counts = np.bincount(codes)
    count = min(_INNER_FOLDS, counts.min(), len(codes if groups is None else np.unique(groups)))
    splits = make_splits(int(count), codes, groups, seed) if count > 1 else []
    if not splits or any(len(np.unique(codes[train])) < len(counts) for train, _ in splits):
        raise ValueError(
            "A class is too small for these folds: all its training rows in one fold are in too "
            "few groups to tune a threshold on. Use more folds, or finer groups."
        )
    return splits
