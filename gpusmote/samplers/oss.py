"""One-sided selection (Kubat and Matwin, 1997)."""

from __future__ import annotations

from gpusmote.core.problem import Problem
from gpusmote.devices import Array
from gpusmote.samplers.cleaning import class_sizes
from gpusmote.samplers.support.condensing import Condenser, Store
from gpusmote.samplers.tomek import linked_rows


class OneSidedSelection(Condenser):
    """Keep the rows that a few seed rows misclassify, and then remove Tomek links.

    The seed rows of a class vote against all of the smallest other class. The output is in order of
    class, with each class's seed rows first.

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
    >>> X_res, y_res = OneSidedSelection(random_state=0).fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [126, 20]
    """

    def rows_to_keep(self, problem: Problem) -> Array:
        around = self.neighborhoods(problem)
        kept = self.condensed(problem, around)
        linked = linked_rows(problem, around.among(around.xp.sort(kept)))
        removed = self.removable(problem, linked, problem.requested, class_sizes(problem, kept))
        return kept[~around.marked(removed).take(kept)]

    def added_rows(self, store: Store, seeds: Array, rows: Array) -> Array:
        store.seed(seeds)
        return store.misclassified(rows)
