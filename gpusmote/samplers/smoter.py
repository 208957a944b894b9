"""SMOTE for regression (Torgo, Ribeiro, Pfahringer and Branco, 2013)."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from gpusmote.containers import Table
from gpusmote.core import strategy
from gpusmote.core.problem import Counts, Problem
from gpusmote.core.targets.base import Target
from gpusmote.core.targets.ranges import Ranges
from gpusmote.neighbors.request import neighbor_count
from gpusmote.samplers.params import (
    Rule,
    parameter,
    with_parameters,
)
from gpusmote.samplers.smote import SMOTE


def _is_bins(value: Any) -> bool:
    if isinstance(value, str):
        return value == "auto"
    try:
        edges = np.array(value, np.float64)
    except (TypeError, ValueError):
        return False
    if edges.ndim != 1 or not len(edges) or np.isnan(edges).any():
        return False
    return bool((edges[1:] > edges[:-1]).all())


_BINS: Rule = (_is_bins, "'auto' or a list of ascending edges, such as [10, 20]")


@with_parameters
class SMOTER(SMOTE):
    """Add rows in the rare ranges of a regression target, which act as SMOTE's classes.

    A new row's target is ``y[seed] + step * (y[neighbor] - y[seed])``, with the step of its
    features. y must be finite. It keeps its dtype, so cast integers to floats if new targets should
    not be rounded. Unlike the paper's method, it removes no common rows.

    Parameters
    ----------
    bins : "auto" or ascending numbers, default="auto"
        The edges that cut y into ranges, which are numbered as by ``numpy.digitize(y, bins)``. So
        an edge belongs to the range above it. Empty ranges are skipped. "auto" makes a middle range
        and up to two tails, as the notes explain.
    sampling_strategy : str, float, dict or callable, default="auto"
        "auto" doubles each range, but stops at the size of the largest. "200%" makes two new rows
        from each row outside the largest range. "not majority" brings each range up to the largest,
        so a small range's new rows may far outnumber its real ones. Other forms are
        :class:`SMOTE`'s, with the numbers of the ranges as labels.
    random_state
        As in :class:`SMOTE`.
    k_neighbors : int or neighbours object, default=5
        How many neighbours, in its range, a seed row may move towards.
    device, engine, scale, metric, exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    bins_ : ndarray of float64
        The edges that were used.
    nn_k_ : estimator
        An unfitted neighbours object that describes the search.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    An automatic tail starts halfway between the median and a box plot's whisker, which lies 1.5
    interquartile ranges beyond a quartile. If no value lies beyond a whisker, each tail has at
    least a tenth of the rows. A tail takes in further values until it has more than ``k_neighbors``
    rows, but never holds over a third of all rows. With your own edges, a range that grows needs
    more than ``k_neighbors`` rows, or ``small_classes="shrink"``.

    More extreme targets pull a model's predictions towards them. That can lower the error on rare
    values and raise the overall error, so measure both on rows that were not resampled.

    :func:`report`, :func:`compare`, :class:`SMOTEENN` and :class:`SMOTETomek` need classes, and
    refuse this sampler.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = np.exp(X[:, 0])
    >>> sampler = SMOTER(random_state=0)
    >>> X_res, y_res = sampler.fit_resample(X, y)
    >>> np.bincount(np.digitize(y_res, sampler.bins_)).tolist()
    [165, 70]
    """

    bins: Any = parameter(default="auto", rule=_BINS, kw_only=False)

    # The ranges depend on all of y, so no part of the rows can be resampled alone.
    traits = SMOTE.traits.replace(target="regression", within_class=False)

    def read_target(self, y: Table) -> Ranges:
        return Ranges(y, self.bins, neighbor_count(self.k_neighbors) + 1)

    def requested_counts(self, target: Target) -> Counts:
        counts = super().requested_counts(target)
        if not strategy.is_auto(self.sampling_strategy):
            return counts
        doubling = strategy.doubling(target.counts)
        return {code: int(doubling[code]) for code in counts}

    def seed_order(self, problem: Problem, code: int) -> np.ndarray | None:
        """By default the rows of a range take turns, as they do under a percentage."""
        if strategy.is_auto(self.sampling_strategy):
            return problem.shuffled(code, int(problem.target.counts[code]))
        return super().seed_order(problem, code)

    def record_input(self, problem: Problem) -> None:
        super().record_input(problem)
        self.bins_ = cast(Ranges, problem.target).edges
