"""The neighbourhood cleaning rule (Laurikkala, 2001)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from gpusmote.core.plan import Selection
from gpusmote.core.problem import Problem
from gpusmote.neighbors.index import neighbor_count
from gpusmote.samplers.cleaning import Cleaner, by_class, smallest_class
from gpusmote.samplers.enn import editor_like
from gpusmote.samplers.neighborhoods import Neighborhoods, commonest
from gpusmote.samplers.params import NEIGHBORS, Rule, estimator_with, is_number


class NeighbourhoodCleaningRule(Cleaner):
    """Remove rows that their neighbours outvote, and the neighbours of outvoted minority rows.

    As in imbalanced-learn, a minority row is one of its own ``n_neighbors`` voters. Of its
    neighbours, those stay that tie with a row that is none. A class that would lose every row is
    left as it was, with a warning. The output keeps the order of X.

    Parameters
    ----------
    sampling_strategy : str, list or callable, default="auto"
        The classes that may lose rows, as in :class:`EditedNearestNeighbours`.
    edited_nearest_neighbours : sampler or None, default=None
        Replaces the first step, ``EditedNearestNeighbours(kind_sel="mode")``. It runs with its own
        parameters, ``sampling_strategy`` included.
    n_neighbors : int, neighbours object or ``KNeighborsClassifier``, default=3
    threshold_cleaning : float, default=0.5
        The second step takes rows only from classes over this many times the minority's size.

    Other parameters are :class:`SMOTE`'s.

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

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = NeighbourhoodCleaningRule().fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [0, 20]
    """

    parameter_rules: ClassVar[dict[str, Rule]] = {
        "edited_nearest_neighbours": estimator_with("fit_resample"),
        "n_neighbors": NEIGHBORS,
        "threshold_cleaning": (lambda x: is_number(x) and x > 0, "a positive number"),
    }

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        edited_nearest_neighbours: Any = None,
        n_neighbors: Any = 3,
        threshold_cleaning: float = 0.5,
        device: str = "auto",
        engine: str = "auto",
        scale: str | None = None,
        metric: str = "euclidean",
        exclude: Any = None,
        missing: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.edited_nearest_neighbours = edited_nearest_neighbours
        self.n_neighbors = n_neighbors
        self.threshold_cleaning = threshold_cleaning
        self.device = device
        self.engine = engine
        self.scale = scale
        self.metric = metric
        self.exclude = exclude
        self.missing = missing
        self.n_jobs = n_jobs
        self.progress = progress

    @property
    def nn_(self) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        check_is_fitted(self, "sampling_strategy_")
        if hasattr(self.n_neighbors, "predict"):
            return clone(self.n_neighbors)
        return KNeighborsClassifier(neighbor_count(self.n_neighbors))

    def rows_to_keep(self, problem: Problem) -> np.ndarray:
        target, minority = problem.target, smallest_class(problem.target)
        least = target.counts[minority] * self.threshold_cleaning
        large = [code for code in problem.requested if target.counts[code] > least]
        large.sort(key=lambda code: target.rows(code)[0])
        self.classes_to_clean_ = list(target.classes[large])

        is_rejected = self._edited(problem)
        culprits = self._culprits(problem, minority)
        is_rejected[culprits[np.isin(target.codes[culprits], large)]] = True
        # Each step has kept to its own classes.
        removed = self.removable(target, np.flatnonzero(is_rejected), range(len(target.classes)))
        return np.delete(np.arange(len(is_rejected)), removed)

    def _edited(self, problem: Problem) -> np.ndarray:
        """Whether the first step rejects each row."""
        every, target = np.arange(problem.table.n_rows), problem.target
        is_rejected = np.zeros(len(every), bool)
        if self.edited_nearest_neighbours is None:
            # The default step shares this problem, and makes no output of its own.
            step = editor_like(self, kind_sel="mode")
            is_rejected[step.rejected_rows(problem)] = True
            step.record_input(problem)
            step.record_usage(problem.index.usage())
            step.sample_indices_ = by_class(target, every[~is_rejected])
            step.last_plan = Selection(step.sample_indices_)
        else:
            step = clone(self.edited_nearest_neighbours)
            step.fit_resample(problem.container.take(every), target.take(every))
            is_rejected[np.delete(every, step.sample_indices_)] = True
        self.edited_nearest_neighbours_ = step
        return is_rejected

    def _culprits(self, problem: Problem, minority: int) -> np.ndarray:
        """The neighbours of the minority rows that a vote gives to another class."""
        rows, codes = problem.target.rows(minority), problem.target.codes
        if hasattr(self.n_neighbors, "predict"):
            X = problem.index.host_values(np.arange(len(codes)))
            classifier = clone(self.n_neighbors).fit(X, codes)
            is_outvoted = classifier.predict(X[rows]) != minority
            found = classifier.kneighbors(X[rows], classifier.n_neighbors + 1, False)
            return found[is_outvoted, 1:].ravel()

        around, k = Neighborhoods(problem), neighbor_count(self.n_neighbors)
        problem.require_others(len(rows), "n_neighbors", k)
        if k == 1:  # Each row is its own only voter.
            return rows[:0]
        lists = np.full((len(rows), k + 1), -1)
        lists[:, : len(codes) - 1] = around.nearest(rows, k + 1)
        voters = np.column_stack([rows, around.settled(rows, lists, k - 1)])
        is_outvoted = commonest(codes.take(voters)) != minority
        distances = around.squared_distances(rows[is_outvoted], lists[is_outvoted])
        return lists[is_outvoted][distances < distances[:, -1:]]
