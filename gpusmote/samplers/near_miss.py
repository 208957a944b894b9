"""NearMiss (Mani and Zhang, 2003)."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import gen_batches

from gpusmote.core.limits import check_neighbor_lists
from gpusmote.core.problem import Problem
from gpusmote.core.warn import warn
from gpusmote.devices import Array
from gpusmote.errors import Either, Message, Setting
from gpusmote.neighbors import points
from gpusmote.neighbors.neighborhoods import Neighborhoods
from gpusmote.neighbors.request import is_neighbors_object
from gpusmote.samplers.base import UnderSampler
from gpusmote.samplers.cleaning import smallest_class
from gpusmote.samplers.params import (
    ClassSearchParameters,
    Rule,
    is_int,
    parameter,
    with_parameters,
)
from gpusmote.samplers.support.common import own_queries

# A neighbours object is asked for at most this many distances at once.
_MOST_DISTANCES = 1 << 22


def _count(neighbors: Any) -> int:
    """How many neighbours a parameter asks for; 0 if it names no number.

    Rows look in another class here, so an object's number does not include the row itself.
    """
    if is_neighbors_object(neighbors):
        neighbors = getattr(neighbors, "n_neighbors", None)
    return int(neighbors) if is_int(neighbors) else 0


_NEIGHBORS: Rule = (lambda value: _count(value) > 0, "a positive int or a neighbours object")
_VERSION: Rule = (lambda value: is_int(value) and 1 <= value <= 3, "1, 2 or 3")


@with_parameters
class NearMiss(UnderSampler, ClassSearchParameters):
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
        How many minority rows the mean is over. An object's count does not include the row itself.
    n_neighbors_ver3 : int or neighbours object, default=3
        How many rows each minority row shortlists in version 3.
    device, engine, scale, metric, exclude, missing
        As in :class:`SMOTE`.
    small_classes : {"raise", "shrink"}, default="raise"
        With "shrink", a smallest class of fewer than ``n_neighbors`` rows is no error, and the mean
        is over all its rows.
    n_jobs, progress
        As in :class:`SMOTE`.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The rows that were kept.
    nn_, nn_ver3_ : estimator
        Unfitted neighbours objects that describe the searches. The second is for version 3.
    sampling_strategy_ : dict
        The number of rows that each class was asked to keep.
    provenance_, device_, engine_, recall_, n_features_in_, feature_names_in_
        As in :class:`SMOTE`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_classification
    >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
    >>> X_res, y_res = NearMiss().fit_resample(X, y)
    >>> np.bincount(y_res).tolist()
    [20, 20]
    """

    version: int = parameter(default=1, rule=_VERSION)
    n_neighbors: Any = parameter(default=3, rule=_NEIGHBORS)
    n_neighbors_ver3: Any = parameter(default=3, rule=_NEIGHBORS)

    def rows_to_keep(self, problem: Problem) -> Array:
        target, smallest = problem.target, smallest_class(problem.target)
        n_minority, k = int(target.counts[smallest]), _count(self.n_neighbors)
        if n_minority < k and problem.requested and not problem.shrink:
            raise ValueError(
                Message(
                    "{setting} needs at least {k} rows in the smallest class, but {sizes}.{note} "
                    "Lower {n_neighbors}, or pass {small_classes:shrink}.",
                    setting=Setting("n_neighbors", k),
                    k=k,
                    sizes=target.listed([smallest], sizes=True),
                    note=target.continuous_note(),
                )
            )
        self.nn_ = _described(self.n_neighbors)
        if self.version == 3:
            self.nn_ver3_ = _described(self.n_neighbors_ver3)

        n_queries = own_queries(problem.count_of(problem.requested), self.n_neighbors)
        around = problem.neighborhoods(n_queries, min(k, n_minority), pool_size=n_minority)
        xp, kept = around.xp, [around.rows_of([code]) for code in range(len(target.classes))]
        minority, others = kept[smallest], [code for code in problem.requested if code != smallest]
        if self.version == 3:
            for code in others:
                kept[code] = self._shortlist(problem, around, minority, kept[code])

        # The other classes share one search.
        scored = [xp.sort(xp.concatenate([kept[code] for code in others]))] if others else []
        if smallest in problem.requested:
            scored.append(minority)
        score = xp.empty(problem.table.n_rows)
        for rows in scored:
            # Columns are added one by one, so that every device rounds alike.
            total = sum(self._distances(problem, around, rows, minority).T, xp.zeros(len(rows)))
            score[rows] = -total if self.version == 3 else total

        for code, count in problem.requested.items():
            kept[code] = kept[code][score[kept[code]].argsort(kind="stable")[:count]]
        if short := [code for code, count in problem.requested.items() if len(kept[code]) < count]:
            warn(
                Message(
                    "NearMiss-3 shortlisted fewer rows than were asked for in {classes}, and keeps "
                    "all of those.{advice}",
                    classes=target.listed(short),
                    advice=Either(" Raise n_neighbors_ver3 for more."),
                )
            )
        return xp.concatenate(kept)

    def _shortlist(
        self, problem: Problem, around: Neighborhoods, minority: Array, rows: Array
    ) -> Array:
        """Those of the rows that are among some minority row's nearest."""
        given = self.n_neighbors_ver3
        k = min(_count(given), len(rows))
        if is_neighbors_object(given):
            found = rows.take(_ask(problem, given, minority, rows, k, k)[1])
        else:
            check_neighbor_lists(len(minority), k)
            found = around.nearest_in(minority, rows, k)
        return around.xp.flatnonzero(around.marked(found))

    def _distances(
        self, problem: Problem, around: Neighborhoods, rows: Array, minority: Array
    ) -> Array:
        """From each row to the minority rows that score it, ascending."""
        xp, k = around.xp, min(_count(self.n_neighbors), len(minority))
        check_neighbor_lists(len(rows), k)
        if is_neighbors_object(self.n_neighbors):
            asked = len(minority) if self.version == 2 else k
            return _ask(problem, self.n_neighbors, rows, minority, asked, k)[0]
        if self.version == 2:
            return xp.sqrt(points.farthest(problem.index, around.space, rows, minority, k)[:, ::-1])
        if rows is not minority:
            return xp.sqrt(around.distances_to(rows, minority, k))
        # Each row is its own nearest, at no distance.
        found = around.among(minority).nearest(rows, k)[:, : k - 1] if k > 1 else rows[:, None]
        return xp.sqrt(around.squared_distances(rows, found))


def _described(neighbors: Any) -> Any:
    from sklearn.neighbors import NearestNeighbors

    if is_neighbors_object(neighbors):
        return clone(neighbors, safe=False)
    return NearestNeighbors(n_neighbors=neighbors)


def _ask(
    problem: Problem, searcher: Any, rows: Array, pool: Array, asked: int, last: int
) -> list[Array]:
    """The distances and positions of the ``last`` of the ``asked`` nearest that an object finds."""
    device, searcher = problem.device, clone(searcher, safe=False)
    rows, pool = device.download(rows), device.download(pool)
    searcher.n_neighbors = asked
    X = problem.host_values()
    searcher.fit(X[pool])
    distances, found = np.empty((len(rows), last)), np.empty((len(rows), last), np.int64)
    for part in gen_batches(len(rows), _MOST_DISTANCES // asked + 1):
        answer = searcher.kneighbors(X[rows[part]], return_distance=True)
        distances[part], found[part] = (np.asarray(array)[:, -last:] for array in answer)
    return [device.upload(distances), device.upload(found)]
