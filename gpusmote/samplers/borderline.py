"""Borderline-SMOTE (Han, Wang and Mao, 2005)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.base import OverSampler
from gpusmote.data import Data
from gpusmote.plan import Brood
from gpusmote.samplers.common import neighbors_view, warn_all_seeds


class BorderlineSMOTE(OverSampler):
    """SMOTE from the rows in danger: at least half, but not all, of their neighbours differ.

    If a class has no row in danger, all its rows are seeds, and a warning says so.

    Parameters
    ----------
    m_neighbors : int or neighbours object, default=10
        How many neighbours, of any class, decide whether a row is in danger.
    kind : {"borderline-1", "borderline-2"}, default="borderline-1"
        The first moves towards neighbours in the class. The second moves towards neighbours of any
        class, and less than half way to one of another class.

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    in_danger_indices : dict
        The rows in danger of each class that has some.
    nn_k_, nn_m_ : estimator
        Unfitted neighbours objects that describe the searches.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = BorderlineSMOTE(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [180, 180]
    """

    k_neighbors: Any
    m_neighbors: Any
    kind: str
    nn_k_ = neighbors_view("k_neighbors")
    nn_m_ = neighbors_view("m_neighbors")

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: Any = None,
        k_neighbors: Any = 5,
        m_neighbors: Any = 10,
        kind: str = "borderline-1",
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
        codes, rows = data.labels.codes, data.rows_of(wanted)
        strangers, m = data.strangers(rows, "m_neighbors", self.m_neighbors)
        in_danger = np.zeros(len(codes), bool)
        in_danger[rows] = (2 * strangers >= m) & (strangers < m)

        def halved_across_classes(seeds: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
            return np.where(codes[neighbors] == codes[seeds], 1.0, 0.5)

        self.in_danger_indices = {}
        every_row = np.arange(len(codes))
        for code, count in wanted.items():
            own = data.labels.rows(code)
            brood = Brood(code, count, own[in_danger[own]], own, self.k_neighbors)
            if not len(brood.seeds):
                warn_all_seeds(self, data, code, "row in danger")
                brood.seeds = own
            else:
                self.in_danger_indices[data.labels.classes[code]] = brood.seeds
                if self.kind == "borderline-2":
                    brood.pool, brood.reach = every_row, halved_across_classes
            yield brood
