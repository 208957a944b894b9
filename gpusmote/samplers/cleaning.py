"""What the methods that remove rows by their neighbours share."""

from __future__ import annotations

import warnings
from abc import abstractmethod

import numpy as np

from gpusmote import strategy
from gpusmote.base import UnderSampler
from gpusmote.containers import Table
from gpusmote.data import Data
from gpusmote.measure import Metric


class Cleaner(UnderSampler):
    """A method whose rule, :meth:`_rejected`, picks the same rows in any order of X."""

    _sampling_type = strategy.CLEAN
    #: Whether the output is in order of class, and not in the order of X.
    _groups_by_class = False

    @abstractmethod
    def _rejected(self, data: Data, targets: dict[int, int]) -> np.ndarray:
        """The distinct rows of these classes that the rule would remove."""

    def _metric(self, table: Table) -> Metric:
        return super()._metric(table)._replace(any_order=True)

    def _keep(self, data: Data, targets: dict[int, int]) -> np.ndarray:
        kept = np.delete(np.arange(data.table.n_rows), self._removed(data, targets))
        if self._groups_by_class:
            return kept[data.labels.codes[kept].argsort(kind="stable")]
        return kept

    def _removed(self, data: Data, targets: dict[int, int]) -> np.ndarray:
        """The rejected rows, less those of any class that would have none left."""
        labels, rejected = data.labels, self._rejected(data, targets)
        codes = labels.codes[rejected]
        is_emptied = np.bincount(codes, minlength=len(labels.counts)) == labels.counts
        if emptied := np.flatnonzero(is_emptied).tolist():
            warnings.warn(
                f"{type(self).__name__} would remove every row of {labels.listed(emptied)}, so it "
                f"leaves those rows as they were.{labels.continuous_note()}",
                UserWarning,
                stacklevel=5,
            )
        return rejected[~is_emptied[codes]]
