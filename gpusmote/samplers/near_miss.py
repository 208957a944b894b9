"""NearMiss (Mani and Zhang, 2003)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import gen_batches

from gpusmote.core.limits import check_neighbor_lists
from gpusmote.core.problem import Problem, TooFewRows
from gpusmote.core.warn import warn
from gpusmote.samplers.base import UnderSampler
from gpusmote.samplers.cleaning import smallest_class
from gpusmote.samplers.neighborhoods import Neighborhoods
from gpusmote.samplers.params import Rule, is_int
from gpusmote.samplers.points import farthest

# A neighbours object is asked for at most this many distances at once.
_MOST_DISTANCES = 1 << 22


def _count(neighbors: Any) -> Any:
    """Rows look in another class here, so an object's number does not include the row itself."""
    return (
        getattr(neighbors, "n_neighbors", None) if hasattr(neighbors, "kneighbors") else neighbors
    )


_NEIGHBORS: Rule = (
    lambda value: is_int(_count(value)) and _count(value) > 0,
    "a positive int or a neighbours object",
)


class NearMiss(UnderSampler):
    """Keep the rows that lie nearest to the smallest class.

    The output is in order of class, and within a class best first. The earlier row wins a tie.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        How many rows each class keeps, as in :class:`RandomUnderSampler`.
    version : {1, 2, 3}, default=1
        1 keeps the rows with the least mean distance to their nearest minority rows, and 2 to their
        farthest. 3 shortlists the nearest rows of each minority row, and keeps those with the
        greatest mean distance to their nearest minority rows. If that list is too short, all of it
        is kept, with a warning.
    n_neighbors : int or neighbours object, default=3
        How many minority rows the mean is over.
    n_neighbors_ver3 : int or neighbours object, default=3
        How many rows each minority row shortlists in version 3.

    Other parameters are :class:`SMOTE`'s.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    nn_, nn_ver3_ : estimator
        Unfitted neighbours objects that describe the searches. The second is for version 3.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = NearMiss().fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [20, 20]
    """

    parameter_rules: ClassVar[dict[str, Rule]] = {
        "version": (lambda value: is_int(value) and 1 <= value <= 3, "1, 2 or 3"),
        "n_neighbors": _NEIGHBORS,
        "n_neighbors_ver3": _NEIGHBORS,
    }

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        version: int = 1,
        n_neighbors: Any = 3,
        n_neighbors_ver3: Any = 3,
        device: str = "auto",
        engine: str = "auto",
        scale: str | None = None,
        metric: str = "euclidean",
        exclude: Any = None,
        missing: str = "raise",
        small_classes: str = "raise",
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.sampling_strategy = sampling_strategy
        self.version = version
        self.n_neighbors = n_neighbors
        self.n_neighbors_ver3 = n_neighbors_ver3
        self.device = device
        self.engine = engine
        self.scale = scale
        self.metric = metric
        self.exclude = exclude
        self.missing = missing
        self.small_classes = small_classes
        self.n_jobs = n_jobs
        self.progress = progress

    def rows_to_keep(self, problem: Problem) -> np.ndarray:
        target, around = problem.target, Neighborhoods(problem)
        smallest = smallest_class(target)
        minority, k = target.rows(smallest), _count(self.n_neighbors)
        if len(minority) < k and problem.requested and not problem.shrink:
            raise TooFewRows(
                f"n_neighbors={k} needs at least {k} rows in the smallest class, but "
                f"{target.listed([smallest], sizes=True)}.{target.continuous_note()}",
                "Lower n_neighbors, or pass small_classes='shrink'.",
                "n_neighbors",
                len(minority),
            )
        self.nn_ = _described(self.n_neighbors)
        if self.version == 3:
            self.nn_ver3_ = _described(self.n_neighbors_ver3)

        kept = [target.rows(code) for code in range(len(target.classes))]
        others = [code for code in problem.requested if code != smallest]
        if self.version == 3:
            for code in others:
                kept[code] = self._shortlist(problem, minority, kept[code])

        # The other classes share one search.
        scored = [np.sort(np.concatenate([kept[code] for code in others]))] if others else []
        if smallest in problem.requested:
            scored.append(minority)
        score = np.empty(problem.table.n_rows)
        for rows in scored:
            total = self._distances(problem, around, rows, minority).sum(axis=1)
            score[rows] = -total if self.version == 3 else total

        short = []
        for code, count in problem.requested.items():
            rows = kept[code]
            kept[code] = rows[score[rows].argsort(kind="stable")[:count]]
            if len(rows) < count:
                short.append(code)
        if short:
            warn(
                f"NearMiss-3 shortlisted fewer rows than were asked for in {target.listed(short)}, "
                "and keeps all of those. Raise n_neighbors_ver3 for more."
            )
        return np.concatenate(kept)

    def _shortlist(self, problem: Problem, minority: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Those of the rows that are among some minority row's nearest."""
        given = self.n_neighbors_ver3
        k = min(_count(given), len(rows))
        if not hasattr(given, "kneighbors"):
            check_neighbor_lists(len(minority), k)
            return np.unique(problem.kneighbors(minority, rows, k))
        return rows[np.unique(_ask(problem, given, minority, rows, k, k)[1])]

    def _distances(
        self, problem: Problem, around: Neighborhoods, rows: np.ndarray, minority: np.ndarray
    ) -> np.ndarray:
        """From each row to the minority rows that score it, ascending."""
        k = min(_count(self.n_neighbors), len(minority))
        check_neighbor_lists(len(rows), k)
        if hasattr(self.n_neighbors, "kneighbors"):
            asked = len(minority) if self.version == 2 else k
            return _ask(problem, self.n_neighbors, rows, minority, asked, k)[0]
        if self.version == 2:
            found = farthest(problem, around.space, rows, minority, k)
            return np.sqrt(np.sort(around.squared_distances(rows, found), axis=1))
        if rows is minority:  # Each row is its own nearest, at no distance.
            return np.sqrt(around.distances_to(rows, minority, k)[:, :-1])
        return np.sqrt(around.distances_to(rows, minority, k))


def _described(neighbors: Any) -> Any:
    from sklearn.neighbors import NearestNeighbors

    if hasattr(neighbors, "kneighbors"):
        return clone(neighbors, safe=False)
    return NearestNeighbors(n_neighbors=neighbors)


def _ask(
    problem: Problem, searcher: Any, rows: np.ndarray, pool: np.ndarray, asked: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distances and positions of the ``last`` of the ``asked`` nearest that an object finds."""
    searcher = clone(searcher, safe=False)
    searcher.n_neighbors = asked
    X = problem.index.host_values(np.arange(problem.table.n_rows))
    searcher.fit(X[pool])
    distances, found = np.empty((len(rows), last)), np.empty((len(rows), last), np.int64)
    for part in gen_batches(len(rows), _MOST_DISTANCES // asked + 1):
        answer = searcher.kneighbors(X[rows[part]], return_distance=True)
        distances[part], found[part] = (np.asarray(array)[:, -last:] for array in answer)
    return distances, found
