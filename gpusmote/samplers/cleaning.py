"""What the methods that remove rows by their neighbours share."""

from __future__ import annotations

import warnings
from abc import abstractmethod

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.core import strategy
from gpusmote.core.problem import Problem
from gpusmote.neighbors.metric import Metric
from gpusmote.samplers.base import UnderSampler


class Cleaner(UnderSampler):
    """A method whose rule, :meth:`rejected_rows`, picks the same rows in any order of X."""

    traits = UnderSampler.traits.replace(sampling_type=strategy.CLEAN)
    #: Whether the output is in order of class, and not in the order of X.
    _groups_by_class = False

    @abstractmethod
    def rejected_rows(self, problem: Problem) -> np.ndarray:
        """The distinct rows of the requested classes that the rule would remove."""

    def choose_metric(self, table: RowSource) -> Metric:
        return super().choose_metric(table)._replace(any_order=True)

    def rows_to_keep(self, problem: Problem) -> np.ndarray:
        kept = np.delete(np.arange(problem.table.n_rows), self._removed(problem))
        if self._groups_by_class:
            return kept[problem.target.codes[kept].argsort(kind="stable")]
        return kept

    def _removed(self, problem: Problem) -> np.ndarray:
        """The rejected rows, less those of any class that would have none left."""
        target, rejected = problem.target, self.rejected_rows(problem)
        codes = target.codes[rejected]
        is_emptied = np.bincount(codes, minlength=len(target.counts)) == target.counts
        if emptied := np.flatnonzero(is_emptied).tolist():
            warnings.warn(
                f"{type(self).__name__} would remove every row of {target.listed(emptied)}, so it "
                f"leaves those rows as they were.{target.continuous_note()}",
                UserWarning,
                stacklevel=6,
            )
        return rejected[~is_emptied[codes]]
