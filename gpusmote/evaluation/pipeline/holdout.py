"""Chooses the original rows on which a model validates itself: one share of them, or folds."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils import check_random_state

from gpusmote.evaluation.pipeline.libraries import Validation
from gpusmote.evaluation.pipeline.rows import Rows, Split, labels_of
from gpusmote.samplers.support.estimators import host_array

#: If a split does not do, another is drawn, up to this many in all.
_DRAWS = 10


def holdouts(model: Any, validation: Validation, rows: Rows, groups: Any) -> Iterator[np.ndarray]:
    """Masks of rows to hold out, each with whole groups, and with every class on both sides."""
    size, n_rows = validation.size, len(rows)
    share = size / n_rows if isinstance(size, numbers.Integral) else size
    if not 0 < share < 1:
        raise ValueError(
            f"The model's validation fraction must be a share or a count of the {n_rows:,} rows; "
            f"got {size!r}."
        )
    has_classes = not is_regressor(model) and np.shape(rows.y)[1:] in ((), (1,))
    labels = labels_of(rows.y) if has_classes else None
    codes = labels.codes if labels else np.zeros(n_rows, np.int64)
    units = np.arange(n_rows) if groups is None else groups
    members = [units[codes == code] for code in range(codes.max() + 1)]
    random, has_split = check_random_state(validation.random_state), False
    for _ in range(_DRAWS):
        is_held = _draw(members, share, random.permutation(units.max() + 1))
        lacking = [code for code, own in enumerate(members) if len(np.unique(is_held[own])) < 2]
        if not lacking:
            has_split = True
            yield is_held[units]
    if not has_split:
        owner = f"Class {labels.name(lacking[0])}" if labels else "X"
        count, unit = len(np.unique(members[lacking[0]])), "row" if groups is None else "group"
        raise ValueError(
            f"{owner} has too few rows or groups both to train on and to validate the model on: "
            f"{count} {unit}(s). Give it more {unit}s, or pass {validation.off}."
        )


def _draw(members: list[np.ndarray], share: float, order: np.ndarray) -> np.ndarray:
    """Which groups to hold out, taken in this order. ``members`` has each class's rows' groups.

    The classes choose in turn, rarest first, among their groups that no earlier class has.
    """
    is_held, is_free = np.zeros(len(order), bool), np.ones(len(order), bool)
    for own in sorted(members, key=lambda own: len(np.unique(own))):
        sizes = np.bincount(own, minlength=len(order))
        free = order[(is_free & (sizes > 0))[order]]
        # A group goes if at least half of it is within the share, which is rounded down.
        room = int(share * len(own)) - sizes[is_held].sum()
        count = int((sizes[free].cumsum() - sizes[free] // 2 <= room).sum())
        if not sizes[is_held].any():
            count = max(count, 1)
        if not sizes[~is_held & ~is_free].any():
            count = min(count, len(free) - 1)
        is_held[free[:count]], is_free[free] = True, False
    return is_held


def folds_of(model: Any, rows: Rows, groups: Any) -> list[Split]:
    """The folds that a model with a ``cv`` would make of the original rows."""
    y = labels_of(rows.y).codes if is_classifier(model) else host_array(rows.y)
    cv = model.cv
    if groups is not None and (cv is None or isinstance(cv, numbers.Integral)):
        kind = StratifiedGroupKFold if is_classifier(model) else GroupKFold
        cv = kind(min(cv or 5, groups.max() + 1))
    return list(check_cv(cv, y, classifier=is_classifier(model)).split(y, y, groups))


def resampled_fold(fold: Split, rows: Rows, resampled: Rows) -> Split:
    """A fold of the original rows, as places among the resampled ones.

    It trains on the rows that come from its training rows alone, and tests on no new row.
    """
    is_trained, is_tested = (np.isin(np.arange(len(rows)), side) for side in fold)
    for made in (sampler.provenance_ for sampler in resampled.samplers):
        is_trained = is_trained[made.seed] & is_trained[made.neighbor]
        is_tested = is_tested[made.seed] & ~made.synthetic
    return np.flatnonzero(is_trained), np.flatnonzero(is_tested)
