"""The condensed nearest neighbour rule (Hart, 1968)."""

from __future__ import annotations

import numpy as np

from gpusmote.core.problem import Problem
from gpusmote.devices import Array
from gpusmote.samplers.support.condensing import Condenser, Store


class CondensedNearestNeighbour(Condenser):
    """Keep each row that the rows kept before it would misclassify.

    The store of a class starts with its seed rows and all of the smallest other class. There is one
    pass, in the order of X. The output is in order of class, with each class's seed rows first.

    imbalanced-learn reads the row numbers of stored rows as positions in their class, and so never
    looks at a few rows. Only a ``RandomState`` instance, which gives its rows, does the same.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows, as in :class:`EditedNearestNeighbours`.
    random_state
        As in :class:`SMOTE`.
    n_neighbors : int, ``KNeighborsClassifier`` or None, default=None
        How many stored rows vote; None is 1. A classifier is fitted, and votes, on the host.
    n_seeds_S : int, default=1
        How many random rows of the class the store starts with. No row is kept twice.
    device, engine, scale, metric, exclude, missing, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    estimators_ : list of estimators
        For each condensed class, a classifier that describes the vote. It is fitted, to class
        codes, only if it was given as ``n_neighbors``.
    sampling_strategy_ : dict
        Its keys are the classes that may lose rows.
    provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = CondensedNearestNeighbour(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [39, 20]
    """

    def rows_to_keep(self, problem: Problem) -> Array:
        return self.condensed(problem, self.neighborhoods(problem))

    def added_rows(self, store: Store, seeds: Array, rows: Array) -> Array:
        store.skips = isinstance(self.random_state, np.random.RandomState)
        store.seed(seeds)
        return store.absorb(store.misclassified(rows))
