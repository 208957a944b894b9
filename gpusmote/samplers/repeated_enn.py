"""Repeated edited nearest neighbours (Tomek, 1976)."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from gpusmote.samplers.enn import KIND_SEL
from gpusmote.samplers.params import (
    NEIGHBORS,
    POSITIVE_INT,
    SearchParameters,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.editing import RepeatedCleaner


@with_parameters
class RepeatedEditedNearestNeighbours(RepeatedCleaner, SearchParameters):
    """Run :class:`EditedNearestNeighbours` on its own output until nothing changes.

    It also stops after a round that leaves a class smaller than the minority was, or that would
    have emptied a class. The output is in order of class.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows, as in :class:`EditedNearestNeighbours`.
        A name or a function is applied anew to the rows that each round starts with.
    n_neighbors : int or neighbours object, default=3
        How many neighbours, of any class, judge a row.
    max_iter : int, default=100
        The most rounds.
    kind_sel : {"all", "mode"}, default="all"
        Whether all of a row's neighbours must agree with it, or only their commonest class.
    device, engine, scale, metric, exclude, missing, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    n_iter_ : int
        The rounds that ran.
    nn_, enn_ : estimator
        Unfitted objects that describe the search and a round.
    sampling_strategy_ : dict
        Its keys are the classes that may lose rows.
    provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Notes
    -----
    As in :class:`EditedNearestNeighbours`, the order of X does not change which rows are kept.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = RepeatedEditedNearestNeighbours().fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [152, 20]
    """

    n_neighbors: Any = parameter(default=3, rule=NEIGHBORS)
    max_iter: int = parameter(default=100, rule=POSITIVE_INT)
    kind_sel: str = parameter(default="all", rule=KIND_SEL)

    def rounds(self) -> Iterable[Any]:
        return itertools.repeat(self.n_neighbors, self.max_iter)

    def is_done(self, n_removed: int, is_overtaken: bool) -> bool:
        return is_overtaken or not n_removed
