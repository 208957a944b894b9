"""Multilabel SMOTE (Charte, Rivera, del Jesus and Herrera, 2015)."""

from __future__ import annotations

from typing import cast

import numpy as np

from gpusmote.containers import Table
from gpusmote.core import strategy
from gpusmote.core.label_sets import LabelSets
from gpusmote.core.problem import Counts, Problem
from gpusmote.core.targets.base import Target
from gpusmote.samplers.smote import SMOTE


class MLSMOTE(SMOTE):
    """Add rows for the rare labels of a multilabel target.

    A label is rare if its imbalance ratio, the largest label's count over its own, is above the
    mean of those ratios. Each of its rows seeds a new row, among the rows that have the label. The
    new row has the labels that over half of the seed and its neighbours have.

    y is a matrix of 0s and 1s with a column for each label: an array, a tensor, a frame, a sparse
    matrix or one column of vectors. Labels that no row has are left out of the mean.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        With "300%", each row of each rare label seeds three new rows; "auto" is "100%". Other forms
        are :class:`SMOTE`'s, with column names or positions as labels. A label can end above the
        count asked for, since the new rows of other labels may have it too.

    Other parameters and attributes are :class:`SMOTE`'s.

    Attributes
    ----------
    sampling_strategy_ : dict
        The number of new rows that each label seeds, in the order of the output.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = X > [0, 0.5, 1.5]
    >>> X_res, y_res = MLSMOTE(random_state=0).fit_resample(X, y)
    >>> int(y[:, 2].sum()), int(y_res[:, 2].sum())
    (11, 22)
    """

    # Which labels are rare depends on all of y, so no part of the rows can be resampled alone.
    traits = SMOTE.traits.replace(target="multilabel", within_class=False)

    def read_target(self, y: Table) -> LabelSets:
        return LabelSets(y)

    def requested_counts(self, target: Target) -> Counts:
        asked = self.sampling_strategy
        if callable(asked):
            asked = asked(target.take(np.arange(target.table.n_rows)))
        if isinstance(asked, str) and asked == "auto":
            asked = "100%"
        counts = strategy.requested_counts(asked, target, strategy.OVER)
        if strategy.is_percentage(asked):
            return {code: counts[code] for code in cast(LabelSets, target).rare()}
        return counts

    def seed_order(self, problem: Problem, code: int) -> np.ndarray:
        """The rows of a label take turns, and those that get one turn more are drawn."""
        size = int(problem.target.counts[code])
        return problem.shuffled(code, size) if problem.requested[code] % size else np.arange(size)
