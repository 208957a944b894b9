"""Makes a plan as release 0.2.0 did, only to recognise the data behind a state that it saved.

A state holds a hash of its plan. Several rules have changed the new rows since, though not their
number, their classes or the order of an epoch.
"""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from gpusmote import statistics, votes
from gpusmote.containers import Table
from gpusmote.measure import Metric
from gpusmote.plan import Plan


def old_plan(sampler: Any, X: Any, y: Any, random_state: Any) -> Plan:
    """The plan of every epoch under the old rules."""
    sampler = copy.copy(sampler)

    def metric(table: Table) -> Metric:
        # Times counted in their own unit, enormous values rescaled all others, ties went to the
        # earlier row, and samples were even.
        return sampler._metric(table)._replace(
            weigh_times=False, spare_ordinary=False, shuffle_ties=False, sample=statistics.evenly
        )

    with sampler._open(X, y, metric) as (data, targets):
        if getattr(sampler, "density_exponent", None) == "auto":
            sampler.density_exponent = data.table.n_features
        data.random_state = random_state
        plan = sampler._plan(data, targets, every_seed=True)
        if plan.donors is None:
            return plan
        # Each column voted alone, and the first voter won if no level had two votes.
        measure, tables = data.finder.measure, plan.tables
        seed_votes = measure.metric.value_difference
        first_voter = tables.seeds if seed_votes else tables.neighbors[:, 0]
        donors = votes.count(measure.home, measure.codes, tables, first_voter, seed_votes)
        return dataclasses.replace(plan, donors=donors)
