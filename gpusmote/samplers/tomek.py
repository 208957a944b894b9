"""Tomek links (Tomek, 1976)."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote import strategy
from gpusmote.base import UnderSampler
from gpusmote.data import Data

_FEW_ROWS = 400  # for which one search of all rows costs less than two of some


class TomekLinks(UnderSampler):
    """Remove rows that are in a link: two rows of different classes, each the other's nearest.

    The output keeps the order of X.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows: "auto" or "not minority", "majority", "not majority",
        "all", or a list of labels.

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.

    Examples
    --------
    >>> TomekLinks().fit_resample([[0.0], [1.0], [5.0], [5.1]], [0, 0, 0, 1])
    ([[0.0], [1.0], [5.1]], [0, 0, 1])
    """

    _sampling_type = strategy.CLEAN

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        device: str = "auto",
        engine: str = "auto",
        scale: str | None = None,
        metric: str = "euclidean",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self._store(locals())

    def _keep(self, data: Data, targets: dict[int, int]) -> np.ndarray:
        codes = data.labels.codes
        # Every link has an end outside the largest class, whose rows matter only as partners.
        nearest = np.full(len(codes), -1)
        rows = np.flatnonzero((codes != data.labels.counts.argmax()) | (len(codes) <= _FEW_ROWS))
        nearest[rows] = data.nearest(rows, "k", 1)[:, 0]
        is_partner = np.zeros(len(codes), bool)
        is_partner[nearest[rows]] = True
        partners = np.flatnonzero(is_partner & (nearest < 0))
        nearest[partners] = data.nearest(partners, "k", 1)[:, 0]

        rows = np.append(rows, partners)
        linked = rows[(nearest[nearest[rows]] == rows) & (codes[nearest[rows]] != codes[rows])]
        return np.delete(np.arange(len(codes)), linked[np.isin(codes[linked], list(targets))])
