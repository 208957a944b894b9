"""Splits rows into folds, and refuses folds that leak or leave a class too few rows."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from gpusmote.base import Sampler
from gpusmote.containers import as_table
from gpusmote.devices import Cpu
from gpusmote.finder import neighbor_count
from gpusmote.labels import Labels
from gpusmote.samplers.random_over import RandomOverSampler

_INNER_FOLDS = 3
Split = tuple[np.ndarray, np.ndarray]


def group_codes(groups: Any, n_rows: int) -> np.ndarray:
    table = as_table(groups, Cpu(), "groups")
    if table.shape != (n_rows,):
        raise ValueError(f"groups has shape {table.shape}, but X has {n_rows:,} rows.")
    with table.scope():
        return table.label_codes()[1].astype(np.int64)


def make_splits(cv: Any, codes: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Split]:
    if cv is None or isinstance(cv, numbers.Integral):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(5 if cv is None else cv, shuffle=True, random_state=seed)
    rows = np.arange(len(codes))
    splits = [(rows[a], rows[b]) for a, b in check_cv(cv).split(rows, codes, groups)]
    if not splits:
        raise ValueError("cv gave no folds.")
    return splits


def _rows_needed(sampler: Any, codes: np.ndarray, labels: Labels) -> dict[int, int]:
    """By class code, the training rows that a sampler's ``k_neighbors`` calls for."""
    if not isinstance(sampler, Sampler):
        return {}
    first = clone(sampler)
    first = first._steps()[0] if hasattr(first, "_steps") else first
    if not hasattr(first, "k_neighbors") or first.small_classes == "shrink":
        return {}
    probe = RandomOverSampler(sampling_strategy=first.sampling_strategy)
    wanted = probe.fit(codes[:, None], labels.classes[codes]).sampling_strategy_
    least = neighbor_count(first.k_neighbors) + 1
    return {code: least for code, label in enumerate(labels.classes) if wanted.get(label)}


def check_folds(
    splits: list[Split], labels: Labels, groups: np.ndarray | None, samplers: dict[str, Any]
) -> None:
    """Raise before any fitting if a fold leaks, or leaves a class too few rows."""
    units, unit = (np.arange(len(labels.codes)), "row") if groups is None else (groups, "group")
    for number, (train, test) in enumerate(splits, 1):
        if np.isin(units[test], units[train]).any():
            raise ValueError(
                f"Fold {number} of cv has a {unit} in both its training and its test rows. Pass an "
                "int, or a splitter that keeps them apart."
            )
        trained, tested = (
            np.bincount(labels.codes[rows], minlength=len(labels.counts)) for rows in (train, test)
        )

        def refuse(code: Any, left: str, remedy: str, number: int = number) -> None:
            raise ValueError(
                f"Class {labels.name(code)} is too small for these folds: fold {number} would "
                f"leave {left}, out of its {labels.counts[code]:,}. {remedy}"
            )

        if not tested.all():
            refuse(tested.argmin(), "no rows to test on", "Use fewer folds.")
        if trained.min() < 2:
            left = f"{trained.min()} of its rows to train on"
            refuse(trained.argmin(), left, "Tuning a threshold needs 2.")
        for name, sampler in samplers.items():
            for code, least in _rows_needed(sampler, labels.codes[train], labels).items():
                if trained[code] < least:
                    refuse(
                        code,
                        f"{trained[code]} rows to train on",
                        f"{name} needs {least}. Use more folds, or pass a sampler with a lower "
                        "k_neighbors or small_classes='shrink'.",
                    )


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
