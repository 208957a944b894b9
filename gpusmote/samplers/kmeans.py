"""k-means SMOTE (Douzas, Bacao and Last, 2018)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote import strategy
from gpusmote.base import OverSampler
from gpusmote.data import Data
from gpusmote.finder import neighbor_count
from gpusmote.plan import Brood
from gpusmote.samplers.common import neighbors_view, warn_all_seeds
from gpusmote.samplers.estimators import host_array, rows_for

_DISTANCE_SAMPLE = 256  # rows of a cluster, so that its mean distance is not quadratic to find
# In many dimensions the paper's exponent gives all rows to a cluster that is a little wider than
# the rest. The default lets widths alone change a weight by this factor, or else by their squares.
_MOST_CONTRAST, _LEAST_EXPONENT = 3, 2


class KMeansSMOTE(OverSampler):
    """SMOTE within the clusters that a class dominates, with more rows for the sparser ones.

    A cluster's weight is its mean distance to the power ``density_exponent``, over its number of
    rows. If no cluster qualifies, all rows of the class are seeds, and a warning says so.

    The clustering is fitted once. A cuML clusterer gets GPU data where it is, and any other gets a
    copy on the host.

    Parameters
    ----------
    k_neighbors : int or neighbours object, default=2
    kmeans_estimator : int, estimator or None, default=None
        The number of clusters for ``MiniBatchKMeans`` (8 for None), or a clusterer.
    cluster_balance_threshold : "auto" or float, default="auto"
        The least share of a cluster that the class must hold. "auto" is half the class's share of
        all new rows: 0.5 for two classes.
    density_exponent : "auto" or float, default="auto"
        "auto" is the number of features, as in the paper. Where the mean distances alone would
        then set two clusters' weights over threefold apart, it is lowered, though not below 2.

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    kmeans_estimator_ : estimator
        The fitted clusterer.
    cluster_balance_threshold_ : "auto" or float
        The threshold; minus infinity if there is a single cluster.
    nn_k_ : estimator
        An unfitted neighbours object that describes the search.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = KMeansSMOTE(cluster_balance_threshold=0.1, random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    k_neighbors: Any
    kmeans_estimator: Any
    cluster_balance_threshold: Any
    density_exponent: Any
    nn_k_ = neighbors_view("k_neighbors")

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        k_neighbors: Any = 2,
        kmeans_estimator: Any = None,
        cluster_balance_threshold: Any = "auto",
        density_exponent: Any = "auto",
        device: str = "auto",
        engine: str = "auto",
        scale: str | None = None,
        metric: str = "euclidean",
        small_classes: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self._store(locals())

    def _broods(self, data: Data, wanted: dict[int, int]) -> Iterator[Brood]:
        data.require_rows(wanted, "k_neighbors", self.k_neighbors)
        cluster = self._cluster(data)
        sizes, k = np.bincount(cluster), neighbor_count(self.k_neighbors)
        self.cluster_balance_threshold_ = (
            self.cluster_balance_threshold if len(sizes) > 1 else -np.inf
        )
        total = sum(wanted.values())
        for code, count in wanted.items():
            threshold = self.cluster_balance_threshold_
            if threshold == "auto":
                threshold = count / total / 2
            own = data.labels.rows(code)
            held = np.bincount(cluster[own], minlength=len(sizes))
            chosen = np.flatnonzero((held > k) & (held / sizes >= threshold))
            pools = [own[cluster[own] == c] for c in chosen]
            if not pools:
                warn_all_seeds(self, data, code, "cluster that meets cluster_balance_threshold")
                pools = [own]
            shares = strategy.apportion(count, self._weights(data, pools), np.arange(len(pools)))
            for pool, share in zip(pools, shares.tolist(), strict=True):
                yield Brood(code, share, pool, pool, self.k_neighbors)

    def _cluster(self, data: Data) -> np.ndarray:
        from sklearn.base import clone
        from sklearn.cluster import MiniBatchKMeans

        from gpusmote.samplers.minibatches import fit_predict

        given, n = self.kmeans_estimator, data.table.n_rows
        self.kmeans_estimator_ = (
            clone(given)
            if hasattr(given, "fit_predict")
            else MiniBatchKMeans(given or min(8, n), random_state=data.estimator_seed)
        )
        with rows_for(self.kmeans_estimator_, data) as X:
            found = host_array(fit_predict(self.kmeans_estimator_, X))
        return np.unique(found, return_inverse=True)[1]

    def _weights(self, data: Data, pools: list[np.ndarray]) -> np.ndarray:
        """Each pool's sparsity as an integer, by way of logarithms: the powers would overflow."""
        if len(pools) == 1:
            return np.ones(1, np.int64)
        distances = np.array([data.mean_distance(pool, _DISTANCE_SAMPLE) for pool in pools])
        log_widths = np.log(np.clip(distances, 1e-300, 1e300))
        exponent = self.density_exponent
        if exponent == "auto":
            exponent = _default_exponent(data.table.n_features, float(np.ptp(log_widths)))
        logs = exponent * log_widths - np.log([len(pool) for pool in pools])
        return np.rint(np.exp(logs - logs.max()) * 2**24).astype(np.int64)


def _default_exponent(n_features: int, log_ratio: float) -> float:
    """``log_ratio`` is the logarithm of the largest mean distance over the smallest."""
    tolerable = math.log(_MOST_CONTRAST) / log_ratio if log_ratio else math.inf
    return min(n_features, max(_LEAST_EXPONENT, tolerable))
