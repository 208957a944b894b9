"""For the command and Dask, which hold only the classes that grow and not all of X.

A new row depends on its own class, but the metric depends on all rows. So they also gather the
sample that gives columns their scales. For the value difference metric they ``tally`` each batch
or partition, and code the rows that they hold from the sum (``neighbors/distance/columns.py``).
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.core.targets.base import Target
from gpusmote.neighbors.distance.columns import Metric
from gpusmote.neighbors.distance.statistics import scale_sample


def class_rows(target: Target, codes: Iterable[int], others: np.ndarray) -> np.ndarray:
    """The rows of these classes and some others, ascending. Classes may overlap."""
    return np.unique(np.concatenate([others, *map(target.rows, codes)]))


def sample_rows(metric: Metric, columns: RowSource, n_rows: int) -> np.ndarray:
    """Which of ``n_rows`` rows the metric needs for its scales. There may be none."""
    if not metric.divides(columns):
        return np.arange(0)
    return scale_sample(n_rows, columns.schema.n_numbers)
