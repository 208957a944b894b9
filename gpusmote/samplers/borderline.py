"""Borderline-SMOTE (Han, Wang and Mao, 2005)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.core.plan import ClassPlan, StepRange
from gpusmote.core.problem import Counts, Problem
from gpusmote.samplers.base import OverSampler
from gpusmote.samplers.params import (
    NEIGHBORS,
    SmoteParameters,
    one_of,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.common import neighbors_view, warn_all_seeds


@with_parameters
class BorderlineSMOTE(OverSampler, SmoteParameters):
    """SMOTE from the rows in danger: at least half, but not all, of their neighbours differ.

    If a class has no row in danger, all its rows are seed rows, and a warning says so.

    Parameters
    ----------
    sampling_strategy, random_state, k_neighbors
        As in :class:`SMOTE`.
    m_neighbors : int or neighbours object, default=10
        How many neighbours, of any class, decide whether a row is in danger.
    kind : {"borderline-1", "borderline-2"}, default="borderline-1"
        The first moves towards neighbours in the class. The second moves towards neighbours of any
        class, and less than half way to one of another class.
    device, engine, scale, metric, exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    in_danger_indices : dict
        The rows in danger of each class that has some.
    nn_k_, nn_m_ : estimator
        Unfitted neighbours objects that describe the searches.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = BorderlineSMOTE(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    k_neighbors: Any = parameter(default=5, rule=NEIGHBORS)
    m_neighbors: Any = parameter(default=10, rule=NEIGHBORS)
    kind: str = parameter(default="borderline-1", rule=one_of("borderline-1", "borderline-2"))

    traits = OverSampler.traits.replace(neighbors_parameter="k_neighbors")
    nn_k_ = neighbors_view("k_neighbors")
    nn_m_ = neighbors_view("m_neighbors")

    def class_plans(self, problem: Problem, wanted: Counts) -> Iterator[ClassPlan]:
        codes, rows = problem.target.codes, problem.rows_of(wanted)
        n_other, m = problem.count_other_class(rows, "m_neighbors", self.m_neighbors)
        in_danger = np.zeros(len(codes), bool)
        in_danger[rows] = (2 * n_other >= m) & (n_other < m)

        def halved_across_classes(seeds: np.ndarray, neighbors: np.ndarray) -> StepRange:
            return 0, np.where(codes[neighbors] == codes[seeds], 1.0, 0.5)

        self.in_danger_indices = {}
        every_row = np.arange(len(codes))
        for code, count in wanted.items():
            own = problem.target.rows(code)
            plan = ClassPlan(code, count, own[in_danger[own]], own, self.k_neighbors)
            if not len(plan.seeds):
                warn_all_seeds(self, problem, code, "row in danger")
                plan.seeds = own
            else:
                self.in_danger_indices[problem.target.classes[code]] = plan.seeds
                if self.kind == "borderline-2":
                    plan.pool, plan.step_range = every_row, halved_across_classes
            yield plan
