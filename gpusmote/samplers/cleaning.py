"""What the methods that remove rows by their neighbours share."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.core import strategy
from gpusmote.core.problem import Problem
from gpusmote.core.targets.base import Target
from gpusmote.core.warn import warn
from gpusmote.devices import Array
from gpusmote.errors import Message
from gpusmote.neighbors.distance.columns import Metric
from gpusmote.samplers.base import UnderSampler, row_numbers


class Cleaner(UnderSampler):
    """A method that decides for itself how many rows go. Its rule is :meth:`rejected_rows`.

    A method of several steps overrides :meth:`rows_to_keep`, and calls :meth:`removable` for each.
    Row numbers may be on the host, or where the rows are searched, and are counted there.
    """

    traits = UnderSampler.traits.replace(sampling_type=strategy.CLEAN)

    def rejected_rows(self, problem: Problem) -> Array:
        """The distinct rows that the rule would remove. Only those of requested classes go."""
        raise NotImplementedError

    def choose_metric(self, table: RowSource) -> Metric:
        return super().choose_metric(table)._replace(any_order=True)

    def rows_to_keep(self, problem: Problem) -> Array:
        rejected = row_numbers(self.rejected_rows(problem), "rejected_rows")
        removed = self.removable(problem, rejected, problem.requested)
        return all_but(problem, removed)

    def removable(
        self,
        problem: Problem,
        rejected: Array,
        requested: Iterable[int],
        counts: np.ndarray | None = None,
    ) -> Array:
        """The rejected rows of the requested classes, less those of any that would have none left.

        ``counts`` are the sizes of the classes, if an earlier step has changed them.
        """
        target, device = problem.target, problem.device
        rejected, counts = device.upload(rejected), target.counts if counts is None else counts
        may_shrink = np.isin(np.arange(len(counts)), list(requested))
        is_emptied = may_shrink & (class_sizes(problem, rejected) == counts)
        if emptied := np.flatnonzero(is_emptied).tolist():
            warn(
                Message(
                    "{method} would remove every row of {classes}, so it leaves those rows as "
                    "they were.{note}",
                    method=type(self).__name__,
                    classes=target.listed(emptied),
                    note=target.continuous_note(),
                )
            )
        may_go = device.upload(may_shrink & ~is_emptied)
        return rejected[may_go.take(problem.codes().take(rejected))]


def class_sizes(problem: Problem, rows: Array) -> np.ndarray:
    """On the host, how many of these rows each class has."""
    return problem.device.count(problem.codes().take(rows), len(problem.target.classes))


def all_but(problem: Problem, rows: Array) -> Array:
    """The other rows of X, ascending."""
    xp = problem.device.xp
    is_left = xp.ones(problem.table.n_rows, bool)
    is_left[rows] = False
    return xp.flatnonzero(is_left)


def by_class(problem: Problem, rows: Array) -> Array:
    """The rows in order of class, and within a class in the order that they have."""
    return rows.take(problem.codes().take(rows).argsort(kind="stable"))


def smallest_class(target: Target, but: int | None = None) -> int:
    """The code of the smallest class. As in imbalanced-learn, the first in y wins a tie."""
    counts = target.counts.astype(np.float64)
    if but is not None:
        counts[but] = np.inf
    return min(np.flatnonzero(counts == counts.min()).tolist(), key=lambda c: target.rows(c)[0])
