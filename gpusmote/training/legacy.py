"""Makes a plan as release 0.2.0 did, only to recognise the data behind a state that it saved.

A state holds a hash of its plan. Several rules have changed the new rows since, though not their
number, their classes or the order of an epoch.
"""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from gpusmote.containers import RowSource
from gpusmote.core import votes
from gpusmote.core.plan import Plan
from gpusmote.core.problem import Problem, prepare
from gpusmote.neighbors import statistics
from gpusmote.neighbors.metric import Metric


def old_plan(sampler: Any, X: Any, y: Any, random_state: Any) -> Plan:
    """The plan of every epoch under the old rules."""
    sampler = copy.copy(sampler)

    def metric(table: RowSource) -> Metric:
        # Times counted in their own unit, enormous values rescaled all others, ties went to the
        # earlier row, and samples were even.
        return sampler.choose_metric(table)._replace(
            weigh_times=False, spare_ordinary=False, shuffle_ties=False, sample=statistics.evenly
        )

    with prepare(sampler, X, y, metric=metric) as problem:
        if getattr(sampler, "density_exponent", None) == "auto":
            sampler.density_exponent = problem.table.n_features
        problem = dataclasses.replace(problem, random_state=random_state, every_epoch=True)
        _cluster_all_rows(sampler, problem)
        plan = sampler.plan(problem)
        if plan.donors is None:
            return plan
        # Each column voted alone, and the first voter won if no level had two votes.
        distance, tables = problem.distance, plan.tables
        seed_votes = distance.metric.value_difference
        first_voter = tables.seeds if seed_votes else tables.neighbors[:, 0]
        donors = votes.count(distance.device, distance.codes, tables, first_voter, seed_votes)
        return dataclasses.replace(plan, donors=donors)


def _cluster_all_rows(sampler: Any, problem: Problem) -> None:
    """The default k-means was fitted to every row, as one that is passed still is."""
    if hasattr(sampler, "kmeans_estimator") and not hasattr(
        sampler.kmeans_estimator, "fit_predict"
    ):
        from sklearn.cluster import MiniBatchKMeans

        count = sampler.kmeans_estimator or min(8, problem.table.n_rows)
        sampler.kmeans_estimator = MiniBatchKMeans(count, random_state=problem.estimator_seed)
