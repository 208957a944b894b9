"""The neighbourhood cleaning rule (Laurikkala, 2001)."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gpusmote.core.plan import Selection
from gpusmote.core.problem import Problem
from gpusmote.devices import Array
from gpusmote.neighbors.neighborhoods import Neighborhoods
from gpusmote.neighbors.request import neighbor_count
from gpusmote.samplers.cleaning import Cleaner, all_but, by_class, smallest_class
from gpusmote.samplers.enn import editor_like, outvoted
from gpusmote.samplers.params import (
    NEIGHBORS,
    Rule,
    SearchParameters,
    is_int,
    is_number,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.common import step_of

_FIRST_STEP: Rule = (
    lambda step: step is None or isinstance(step, Cleaner),
    "None or a cleaning sampler imported from gpusmote, such as EditedNearestNeighbours",
)
_POSITIVE: Rule = (lambda value: is_number(value) and value > 0, "a positive number")


@with_parameters
class NeighbourhoodCleaningRule(Cleaner, SearchParameters):
    """Remove rows that their neighbours outvote, and the neighbours of outvoted minority rows.

    As in imbalanced-learn, a minority row is one of its own ``n_neighbors`` voters. Of its
    neighbours, those stay that tie with a row that is none. A class that would lose every row is
    left as it was, with a warning. The output keeps the order of X.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows, as in :class:`EditedNearestNeighbours`.
    edited_nearest_neighbours : cleaning sampler or None, default=None
        Replaces the first step, ``EditedNearestNeighbours(kind_sel="mode")``. It runs with its own
        ``sampling_strategy`` and distance, and inherits only ``exclude`` and ``missing``.
    n_neighbors : int, neighbours object or ``KNeighborsClassifier``, default=3
        As in imbalanced-learn, a neighbours object searches for the first step alone, and a
        classifier votes for the second alone. The other step takes only the number.
    threshold_cleaning : float, default=0.5
        The second step takes rows only from classes over this many times the minority's size.
    device, engine, scale, metric, exclude, missing, n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    edited_nearest_neighbours_ : sampler
        The fitted first step.
    classes_to_clean_ : list
        The classes from which the second step may take rows.
    nn_ : estimator
        An unfitted classifier that describes the second step's vote.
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
    >>> X_res, y_res = NeighbourhoodCleaningRule().fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [159, 20]
    """

    edited_nearest_neighbours: Any = parameter(default=None, rule=_FIRST_STEP)
    n_neighbors: Any = parameter(default=3, rule=NEIGHBORS)
    threshold_cleaning: float = parameter(default=0.5, rule=_POSITIVE)

    @property
    def nn_(self) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        check_is_fitted(self, "sampling_strategy_")
        if hasattr(self.n_neighbors, "predict"):
            return clone(self.n_neighbors)
        return KNeighborsClassifier(neighbor_count(self.n_neighbors))

    def rows_to_keep(self, problem: Problem) -> Array:
        target, minority = problem.target, smallest_class(problem.target)
        least = target.counts[minority] * self.threshold_cleaning
        large = [code for code in problem.requested if target.counts[code] > least]
        large.sort(key=lambda code: target.rows(code)[0])
        self.classes_to_clean_ = list(target.classes[large])

        # The default first step shares the second's search.
        is_shared = self.edited_nearest_neighbours is None and is_int(self.n_neighbors)
        searched = {minority, *problem.requested} if is_shared else {minority}
        k = neighbor_count(self.n_neighbors)
        problem.require_others(problem.count_of(searched), "n_neighbors", k)
        around = problem.neighborhoods(problem.count_of(searched), k + 1)
        xp, rows = around.xp, around.rows_of(searched)
        lists = xp.full((len(target.codes), k + 1), -1, np.int64)
        lists[rows, : len(lists) - 1] = around.nearest(rows, k + 1)

        if is_shared:
            rows = around.rows_of(problem.requested)
            rejected = outvoted(around, rows, around.settled(rows, lists[rows], k), "mode")
            self._record_default_step(problem, rejected)
        else:
            rejected = self._run_step(problem)
        if hasattr(self.n_neighbors, "predict"):
            found = _culprits_by_classifier(problem, target.rows(minority), clone(self.n_neighbors))
            culprits = around.device.upload(found)
        else:
            rows = around.rows_of([minority])
            culprits = _culprits(around, rows, lists[rows])
        is_culprit = around.marked(culprits) & around.marked(around.rows_of(large))
        rejected = xp.flatnonzero(around.marked(rejected) | is_culprit)
        # Each step has kept to its own classes.
        return all_but(problem, self.removable(problem, rejected, range(len(target.classes))))

    def _record_default_step(self, problem: Problem, rejected: Array) -> None:
        step = self.edited_nearest_neighbours_ = editor_like(self, kind_sel="mode")
        step.record_input(problem)
        step.record_usage(problem.index.usage())
        kept = by_class(problem, all_but(problem, rejected))
        # Row numbers fit 32 bits, which halves this second copy from a GPU.
        step.sample_indices_ = problem.device.download(kept.astype(np.int32)).astype(np.int64)
        step.last_plan = Selection(step.sample_indices_)

    def _run_step(self, problem: Problem) -> Array:
        """The rows that the first step removes from a copy of the data."""
        given, table = self.edited_nearest_neighbours, problem.container
        step = editor_like(self, kind_sel="mode") if given is None else step_of(self, given)
        if given is None and hasattr(self.n_neighbors, "predict"):
            step.n_neighbors = self.n_neighbors.n_neighbors
        every = np.arange(table.n_rows)
        step.fit_resample(table.take(table.device.upload(every)), problem.target.take(every))
        self.edited_nearest_neighbours_ = step
        return all_but(problem, problem.device.upload(step.sample_indices_))


def _culprits(around: Neighborhoods, rows: Array, lists: Array) -> Array:
    """The k neighbours of those rows that lose their vote. ``lists`` have k + 1 rows each."""
    n_others = lists.shape[1] - 2
    if not n_others:  # Each row is its own only voter.
        return rows[:0]
    voters = around.xp.column_stack([rows, around.settled(rows, lists, n_others)])
    loses = around.xp.flatnonzero(around.commonest(voters) != around.codes.take(rows))
    distances = around.squared_distances(rows[loses], lists[loses])
    return lists[loses][distances < distances[:, -1:]]


def _culprits_by_classifier(problem: Problem, rows: np.ndarray, classifier: Any) -> np.ndarray:
    codes = problem.target.codes
    X = problem.host_values()
    loses = classifier.fit(X, codes).predict(X[rows]) != codes[rows]
    found = classifier.kneighbors(X[rows], classifier.n_neighbors + 1, return_distance=False)
    return found[loses, 1:].ravel()
