"""ADASYN (He, Bai, Garcia and Li, 2008)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.core import strategy
from gpusmote.core.plan import ClassPlan
from gpusmote.core.problem import Counts, Problem
from gpusmote.samplers.base import OverSampler
from gpusmote.samplers.params import (
    NEIGHBORS,
    SmoteParameters,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.common import neighbors_view, warn_all_seeds


@with_parameters
class ADASYN(OverSampler, SmoteParameters):
    """SMOTE in which a row has children in proportion to its neighbours of other classes.

    The shares are rounded so that they add up to the count asked for. If no row of a class has
    such a neighbour, all its rows get equal shares, and a warning says so.

    Parameters
    ----------
    sampling_strategy, random_state
        As in :class:`SMOTE`.
    n_neighbors : int or neighbours object, default=5
        How many neighbours of any class weigh a row, and how many of its own it may move towards.
    device, engine, scale, metric, exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    nn_ : estimator
        An unfitted neighbours object that describes the searches.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = ADASYN(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    n_neighbors: Any = parameter(default=5, rule=NEIGHBORS)

    traits = OverSampler.traits.replace(neighbors_parameter="n_neighbors")
    nn_ = neighbors_view("n_neighbors")

    def class_plans(self, problem: Problem, wanted: Counts) -> Iterator[ClassPlan]:
        rows = problem.rows_of(wanted)
        n_other, _ = problem.count_other_class(rows, "n_neighbors", self.n_neighbors)
        for code, count in wanted.items():
            own = problem.target.rows(code)
            weights = n_other[rows.searchsorted(own)]
            if not weights.any():
                warn_all_seeds(self, problem, code, "row with a neighbour of another class")
                weights += 1
            children = strategy.apportion(count, weights, problem.shuffled(code, len(own)))
            seeds, children = own[children > 0], children[children > 0]
            seed_order = np.repeat(np.arange(len(seeds)), children)
            yield ClassPlan(code, count, seeds, own, self.n_neighbors, seed_order)
