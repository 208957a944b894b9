"""SMOTE-N, for categories alone (Chawla, Bowyer, Hall and Kegelmeyer, 2002)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpusmote.containers import RowSource
from gpusmote.core.plan import ClassPlan, Plan
from gpusmote.core.problem import Counts, Problem
from gpusmote.errors import Message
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


@with_parameters
class SMOTEN(SMOTE):
    """SMOTE for a table in which every column is a category.

    Neighbours are found by the value difference metric: two levels are close if their rows fall
    into the classes in similar shares. A new row takes, in each column, the commonest category
    among its seed row and the seed row's neighbours. The vote favours common levels, and a warning
    says so if it more than halves a sizeable level's share.

    Parameters
    ----------
    categorical_encoder : estimator or None, default=None
        Accepted as in imbalanced-learn. It never changes the result.
    sampling_strategy, random_state
        As in :class:`SMOTE`.
    k_neighbors : int, default=5
        How many neighbours vote, beside the seed row.
    device, engine, exclude, small_classes, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    categorical_encoder_ : estimator
        An unfitted copy of ``categorical_encoder``, or an ``OrdinalEncoder``.
    nn_k_ : estimator
        An unfitted neighbours object that describes the search.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    The vote has the rules of :class:`SMOTENC` for ties and for one-hot groups.

    Examples
    --------
    >>> X = [["a"], ["a"], ["b"], ["b"], ["c"], ["c"], ["c"]]
    >>> y = [1, 1, 1, 0, 0, 0, 0]
    >>> SMOTEN(k_neighbors=2, random_state=0).fit_resample(X, y)[0][-1]
    ['a']
    """

    categorical_encoder: Any = parameter(default=None, rule=ENCODER, kw_only=False)
    scale: str | None = parameter(init=False)
    metric: str = parameter(init=False)
    missing: str = parameter(init=False)

    traits = SMOTE.traits.replace(votes=True)
    categorical_encoder_ = encoder_view("OrdinalEncoder")

    def choose_schema(self, table: RowSource) -> Schema:
        return self.roles_with(table, all_categories=True)

    def choose_metric(self, table: RowSource) -> Metric:
        return Metric(value_difference=True, shuffle_ties=True)

    def class_plans(self, problem: Problem, wanted: Counts) -> Iterator[ClassPlan]:
        for plan in super().class_plans(problem, wanted):
            plan.votes = plan.seed_votes = True
            yield plan

    def plan(self, problem: Problem) -> Plan:
        plan = super().plan(problem)
        advice = Message("{RandomOverSampler} keeps each share.")
        warn_of_lost_levels(self, problem, plan, advice)
        return plan
