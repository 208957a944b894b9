"""All k-NN editing (Tomek, 1976)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gpusmote.neighbors.request import neighbor_count
from gpusmote.samplers.enn import KIND_SEL
from gpusmote.samplers.params import (
    FLAG,
    NEIGHBORS,
    SearchParameters,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.editing import RepeatedCleaner


@with_parameters
class AllKNN(RepeatedCleaner, SearchParameters):
    """Run :class:`EditedNearestNeighbours` with 1 neighbour, then 2, up to ``n_neighbors``.

    It stops after a round that would have emptied a class. The output is in order of class.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows, as in :class:`EditedNearestNeighbours`.
        A name or a function is applied anew to the rows that each round starts with.
    n_neighbors : int or neighbours object, default=3
        The neighbours of the last round. As in imbalanced-learn, an object gives only its number.
    kind_sel : {"all", "mode"}, default="all"
        Whether all of a row's neighbours must agree with it, or only their commonest class.
    allow_minority : bool, default=False
        Whether to go on after a round that leaves a class smaller than the minority was.
    device, engine, scale, metric, exclude, missing, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    n_iter_ : int
        The rounds that ran.
    nn_, enn_ : estimator
        Unfitted objects that describe the search and the last round.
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
    >>> X_res, y_res = AllKNN().fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [155, 20]
    """

    n_neighbors: Any = parameter(default=3, rule=NEIGHBORS)
    kind_sel: str = parameter(default="all", rule=KIND_SEL)
    allow_minority: bool = parameter(default=False, rule=FLAG)

    def rounds(self) -> Iterable[Any]:
        return range(1, neighbor_count(self.n_neighbors) + 1)

    def is_done(self, n_removed: int, is_overtaken: bool) -> bool:
        return is_overtaken and not self.allow_minority
