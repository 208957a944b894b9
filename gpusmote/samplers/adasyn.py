"""ADASYN (He, Bai, Garcia and Li, 2008)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote import strategy
from gpusmote.base import OverSampler
from gpusmote.data import Data
from gpusmote.plan import Brood
from gpusmote.samplers.common import neighbors_view, warn_all_seeds


class ADASYN(OverSampler):
    """SMOTE in which a row has children in proportion to its neighbours of other classes.

    The shares are rounded so that they add up to the count asked for. If no row of a class has
    such a neighbour, all its rows get equal shares, and a warning says so.

    Parameters
    ----------
    n_neighbors : int or neighbours object, default=5
        How many neighbours of any class weigh a row, and how many of its own it may move towards.

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    nn_ : estimator
        An unfitted neighbours object that describes the searches.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = ADASYN(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    n_neighbors: Any
    nn_ = neighbors_view("n_neighbors")

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        n_neighbors: Any = 5,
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
        data.require_rows(wanted, "n_neighbors", self.n_neighbors)
        rows = data.rows_of(wanted)
        strangers, _ = data.strangers(rows, "n_neighbors", self.n_neighbors)
        for code, count in wanted.items():
            own = data.labels.rows(code)
            weights = strangers[rows.searchsorted(own)]
            if not weights.any():
                warn_all_seeds(self, data, code, "row with a neighbour of another class")
                weights += 1
            children = strategy.apportion(count, weights, data.shuffled(code, len(own)))
            seeds, children = own[children > 0], children[children > 0]
            turns = np.repeat(np.arange(len(seeds)), children)
            yield Brood(code, count, seeds, own, self.n_neighbors, turns)
