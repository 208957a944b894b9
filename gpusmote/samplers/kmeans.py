"""k-means SMOTE (Douzas, Bacao and Last, 2018)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.core import strategy
from gpusmote.core.plan import ClassPlan
from gpusmote.core.problem import Counts, Problem
from gpusmote.neighbors.distance import statistics
from gpusmote.neighbors.request import neighbor_count
from gpusmote.samplers.base import OverSampler
from gpusmote.samplers.params import (
    AUTO_OR_NUMBER,
    NEIGHBORS,
    Rule,
    SmoteParameters,
    is_int,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.common import neighbors_view, warn_all_seeds
from gpusmote.samplers.support.estimators import host_array, rows_for

# MiniBatchKMeans passes over all rows for each small batch, so the default is fitted to this many.
_MOST_FITTED = 200_000
# A cluster's mean distance comes from this many of its rows, so that finding it is not quadratic.
_DISTANCE_SAMPLE = 256
# In many dimensions the paper's exponent gives all rows to a cluster that is a little wider than
# the rest. The default lets widths alone change a weight by this factor, or else by their squares.
_MOST_CONTRAST, _LEAST_EXPONENT = 3, 2


def _is_clusterer(value: Any) -> bool:
    return value is None or hasattr(value, "fit_predict") or (is_int(value) and value > 0)


_CLUSTERER: Rule = (_is_clusterer, "None, a positive int or an estimator with fit_predict")


@with_parameters
class KMeansSMOTE(OverSampler, SmoteParameters):
    """SMOTE within the clusters that a class dominates, with more rows for the sparser ones.

    A cluster's weight is its mean distance to the power ``density_exponent``, over its number of
    rows. If no cluster qualifies, all rows of the class are seed rows, and a warning says so.

    The clustering is fitted once. A cuML clusterer gets GPU data where it is, and any other gets a
    copy on the host.

    Parameters
    ----------
    sampling_strategy, random_state
        As in :class:`SMOTE`.
    k_neighbors : int or neighbours object, default=2
        How many neighbours, in its class and cluster, a seed row may move towards.
    kmeans_estimator : int, estimator or None, default=None
        The number of clusters for ``MiniBatchKMeans`` (8 for None), or a clusterer. The former is
        fitted to a sample of at most 200,000 rows; a clusterer is fitted to all.
    cluster_balance_threshold : "auto" or float, default="auto"
        The least share of a cluster that the class must hold. "auto" is half the class's share of
        all new rows: 0.5 for two classes.
    density_exponent : "auto" or float, default="auto"
        "auto" is the number of features, as in the paper. Where the mean distances alone would
        then set two clusters' weights over threefold apart, it is lowered, though not below 2.
    device, engine, scale, metric, exclude, missing, small_classes, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    kmeans_estimator_ : estimator
        The fitted clusterer.
    cluster_balance_threshold_ : "auto" or float
        The threshold; minus infinity if there is a single cluster.
    nn_k_ : estimator
        An unfitted neighbours object that describes the search.
    sampling_strategy_, provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    The clusterer sees categories and scaled columns as the SVM of :class:`SVMSMOTE` does.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = KMeansSMOTE(cluster_balance_threshold=0.1, random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    k_neighbors: Any = parameter(default=2, rule=NEIGHBORS)
    kmeans_estimator: Any = parameter(default=None, rule=_CLUSTERER)
    cluster_balance_threshold: Any = parameter(default="auto", rule=AUTO_OR_NUMBER)
    density_exponent: Any = parameter(default="auto", rule=AUTO_OR_NUMBER)

    traits = OverSampler.traits.replace(neighbors_parameter="k_neighbors")
    nn_k_ = neighbors_view("k_neighbors")

    def class_plans(self, problem: Problem, wanted: Counts) -> Iterator[ClassPlan]:
        cluster = self._cluster(problem)
        sizes, k = np.bincount(cluster), neighbor_count(self.k_neighbors)
        self.cluster_balance_threshold_ = (
            self.cluster_balance_threshold if len(sizes) > 1 else -np.inf
        )
        total = sum(wanted.values())
        for code, count in wanted.items():
            threshold = self.cluster_balance_threshold_
            if threshold == "auto":
                threshold = count / total / 2
            own = problem.target.rows(code)
            held = np.bincount(cluster[own], minlength=len(sizes))
            chosen = np.flatnonzero((held > k) & (held / sizes >= threshold))
            pools = [own[cluster[own] == c] for c in chosen]
            if not pools:
                warn_all_seeds(self, problem, code, "cluster that meets cluster_balance_threshold")
                pools = [own]
            shares = strategy.apportion(count, self._weights(problem, pools), np.arange(len(pools)))
            for pool, share in zip(pools, shares.tolist(), strict=True):
                yield ClassPlan(code, share, pool, pool, self.k_neighbors)

    def _cluster(self, problem: Problem) -> np.ndarray:
        from sklearn.base import clone
        from sklearn.cluster import MiniBatchKMeans

        given, n = self.kmeans_estimator, problem.table.n_rows
        is_own = not hasattr(given, "fit_predict")
        self.kmeans_estimator_ = (
            MiniBatchKMeans(given or min(8, n), random_state=problem.estimator_seed)
            if is_own
            else clone(given)
        )
        with rows_for(self.kmeans_estimator_, problem) as X:
            if is_own and n > _MOST_FITTED:
                sample = X[statistics.stratified(n, _MOST_FITTED)]
                found = self.kmeans_estimator_.fit(sample).predict(X)
            else:
                found = host_array(self.kmeans_estimator_.fit_predict(X))
        return np.unique(found, return_inverse=True)[1]

    def _weights(self, problem: Problem, pools: list[np.ndarray]) -> np.ndarray:
        """Each pool's sparsity as an integer, by way of logarithms: the powers would overflow."""
        if len(pools) == 1:
            return np.ones(1, np.int64)
        distances = np.array([problem.mean_distance(pool, _DISTANCE_SAMPLE) for pool in pools])
        log_widths = np.log(np.clip(distances, 1e-300, 1e300))
        exponent = self.density_exponent
        if exponent == "auto":
            n_measured = problem.table.schema.width - len(problem.table.schema.unmeasured)
            exponent = _default_exponent(n_measured, float(np.ptp(log_widths)))
        logs = exponent * log_widths - np.log([len(pool) for pool in pools])
        return np.rint(np.exp(logs - logs.max()) * 2**24).astype(np.int64)


def _default_exponent(n_features: int, log_ratio: float) -> float:
    """``log_ratio`` is the logarithm of the largest mean distance over the smallest."""
    tolerable = math.log(_MOST_CONTRAST) / log_ratio if log_ratio else math.inf
    return min(n_features, max(_LEAST_EXPONENT, tolerable))
