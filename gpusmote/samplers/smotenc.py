"""SMOTE-NC, for numbers and categories (Chawla, Bowyer, Hall and Kegelmeyer, 2002)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.containers import RowSource
from gpusmote.core.plan import ClassPlan, Plan
from gpusmote.core.problem import Counts, Problem
from gpusmote.errors import Either, Message
from gpusmote.neighbors.distance.columns import Metric
from gpusmote.samplers.params import (
    ENCODER,
    parameter,
    with_parameters,
)
from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.support.common import encoder_view
from gpusmote.samplers.support.lost_levels import warn_of_lost_levels
from gpusmote.schema import Schema
from gpusmote.schema.selection import select_columns
from gpusmote.schema.text import refuse_text


@with_parameters
class SMOTENC(SMOTE):
    """SMOTE for a table of numbers and categories.

    Two different categories are as far apart as the median standard deviation of the class's number
    columns, or 1 if that is zero. A new row's numbers are interpolated, and it takes the commonest
    category among its seed row's neighbours. A missing category is a level of its own.

    The vote favours common levels, and a warning says so if it more than halves a sizeable level's
    share. :class:`SMOTE` takes the same tables and keeps each share.

    Parameters
    ----------
    categorical_features : "auto", or array-like of positions, names or booleans
        The category columns. "auto" takes the text and category columns of a frame. Whole numbers
        that are named like a code are categories in either case.
    categorical_encoder : estimator or None, default=None
        Accepted as in imbalanced-learn. It never changes the result, since no column is encoded.
    sampling_strategy, random_state
        As in :class:`SMOTE`.
    k_neighbors : int, default=5
        How many neighbours a seed row may move towards. They also vote on its categories.
    device, engine
        As in :class:`SMOTE`.
    scale : {"auto", None, "standard", "robust"}, default="auto"
        As in :class:`SMOTE`, but "auto" is always None, which gives the paper's distance.
    exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    categorical_features_ : ndarray of int
        The positions of the category columns.
    continuous_features_ : ndarray of int
        The positions of the interpolated columns.
    median_std_ : dict
        The median standard deviation of each class that got new rows.
    categorical_encoder_ : estimator
        An unfitted copy of ``categorical_encoder``, or a ``OneHotEncoder``.
    n_features_ : int
        The number of columns of X.
    nn_k_ : estimator
        An unfitted neighbours object that describes the search.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    The seed row's neighbours vote on each category, and the seed row does not. The commonest level
    wins, and a tie goes to the nearest voter. If no level has two votes, the seed row's level
    stays. Rows at equal distances become neighbours in a fixed random order, so a sorted file
    favours no level.

    The columns of a one-hot group vote as one. A group is a set of two-valued category columns of
    which no row in the growing classes has more than one set. Its columns need not be adjacent, and
    it may lack a level, as under ``drop_first``. If no such row has a column set in each of two
    groups, the two count as one group.

    Examples
    --------
    >>> X = [[1, 0], [2, 7], [3, 7], [4, 7], [5, 1], [6, 1], [7, 0]]
    >>> y = [0, 1, 1, 1, 0, 0, 0]
    >>> X_res, y_res = SMOTENC([1], k_neighbors=2, random_state=0).fit_resample(X, y)
    >>> X_res[-1][1]
    7
    """

    categorical_features: Any = parameter(kw_only=False)
    categorical_encoder: Any = parameter(default=None, rule=ENCODER, first=True)
    metric: str = parameter(init=False)

    traits = SMOTE.traits.replace(votes=True)
    categorical_encoder_ = encoder_view("OneHotEncoder")

    def choose_schema(self, table: RowSource) -> Schema:
        given, by_type = self.categorical_features, table.schema
        is_auto = isinstance(given, str) and given == "auto"
        chosen = [] if is_auto else select_columns(by_type, given, "categorical_features")
        schema = self.roles_with(table, chosen)
        if not (chosen or (is_auto and (schema.categories or by_type.text))):
            raise ValueError(
                Message(
                    "SMOTENC needs some category columns, but {cause}. Use {SMOTE} for numbers "
                    "alone.",
                    cause=Either(
                        f"categorical_features={given!r} selects none", "the input has none"
                    ),
                )
            )
        if not is_auto:
            stray = set(schema.text).difference(chosen, schema.unmeasured)
            refuse_text(
                table, stray, type(self).__name__, Message("Add it to {categorical_features}.")
            )
        if not schema.n_numbers:
            raise ValueError(
                Message("SMOTENC needs some number columns. Use {SMOTEN} for categories alone.")
            )
        return schema

    def choose_metric(self, table: RowSource) -> Metric:
        schema = table.schema
        self.categorical_features_ = np.array(schema.categories, np.int64)
        self.continuous_features_, self.n_features_ = np.unique(schema.numeric), schema.n_columns
        # If ties went to the earlier row, the first levels of a sorted column would win the votes.
        return self._metric()._replace(shuffle_ties=True)

    def _metric(self) -> Metric:
        """The paper's distance takes numbers as they are, so "auto" scales nothing."""
        return Metric(None if self.scale == "auto" else self.scale, missing=self.missing)

    def class_plans(self, problem: Problem, wanted: Counts) -> Iterator[ClassPlan]:
        self.median_std_ = {}
        for plan in super().class_plans(problem, wanted):
            label = problem.target.classes[plan.code]
            self.median_std_[label] = problem.median_deviation(plan.code)
            plan.votes = True
            yield plan

    def plan(self, problem: Problem) -> Plan:
        plan = super().plan(problem)
        advice = Message(
            "{SMOTE} keeps each share, by giving a new row its seed's categories. It takes text "
            "and category columns as they are, and columns of codes in {codes}.",
            codes=Either("exclude", "--categorical"),
        )
        warn_of_lost_levels(self, problem, plan, advice)
        return plan

    def cleaning_metric(self, table: RowSource) -> Metric:
        medians = [median or 1.0 for median in self.median_std_.values()] or [1.0]
        return self._metric()._replace(mismatch=float(np.median(medians)))
