"""For the command and Dask, which hold only the classes that grow and not all of X.

A new row depends on its own class, but the metric depends on all rows. So they also gather the
sample that gives columns their scales. For the value difference metric they count each batch or
partition, add up the tallies, and code the rows that they hold from the sum.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.core.targets.base import Target
from gpusmote.neighbors.distance.columns import CategoryCodes, Metric, level_profiles
from gpusmote.neighbors.distance.statistics import scale_sample


def class_rows(target: Target, codes: Iterable[int], others: np.ndarray) -> np.ndarray:
    """The rows of these classes and some others, ascending. Classes may overlap."""
    return np.unique(np.concatenate([others, *map(target.rows, codes)]))


def sample_rows(metric: Metric, columns: RowSource, n_rows: int) -> np.ndarray:
    """Which of ``n_rows`` rows the metric needs for its scales. There may be none."""
    return (
        scale_sample(n_rows, columns.schema.n_numbers) if metric.divides(columns) else np.arange(0)
    )


def tally(levels: np.ndarray, classes: np.ndarray, n_levels: int, n_classes: int) -> np.ndarray:
    """The number of rows of each level and class, given both as codes."""
    cells = levels.astype(np.int64) * n_classes + classes
    return np.bincount(cells, minlength=n_levels * n_classes).reshape(n_levels, n_classes)


def profiled(codes: np.ndarray, tallies: list[np.ndarray]) -> CategoryCodes:
    """Some rows' category columns as the metric compares them, given each column's tally."""
    numbers, profiles = level_profiles(tallies)
    columns = [own[column] for own, column in zip(numbers, codes.T, strict=True)]
    return CategoryCodes(np.column_stack(columns), tuple(map(len, tallies)), profiles)
