"""Each row's nearest others of any class, with ties settled by class and not by position.

The search gives a tie to the row that comes first in the pool. For the rows of one class, the pool
is simply put in the right order. Rows of several classes share one search instead: a tie matters
only between the k-th neighbour and the next, so one more is asked for, and only rows with such a
tie are searched again.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from gpusmote.core.problem import Problem
from gpusmote.devices import Array
from gpusmote.neighbors.index import Request, is_neighbors_object, joined, neighbor_count


def grouped(values: np.ndarray) -> list[np.ndarray]:
    """For each distinct value, its ascending positions."""
    order = values.argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


def first_two_tie(distances: Array) -> Array:
    """Whether each row of one or two distances has two that are equal."""
    return (distances[:, 1:] == distances[:, :1]).any(axis=1)


def commonest(classes: np.ndarray) -> np.ndarray:
    """The commonest value of each row, and in a tie the lowest."""
    ballots = np.sort(classes, axis=1)
    place, is_first = np.arange(ballots.shape[1]), ballots != np.roll(ballots, 1, axis=1)
    votes_so_far = place - np.maximum.accumulate(place * is_first, axis=1)
    return ballots[np.arange(len(ballots)), votes_so_far.argmax(axis=1)]


class Neighborhoods:
    """Searches among all rows, or among some. Row numbers are X's, ascend, and are on the host."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._index, self.codes = problem, problem.index, problem.target.codes
        #: The rows among which neighbours are found.
        self.members = np.arange(problem.table.n_rows)
        space = problem.distance.space(self.members, np.array([0, len(self.members)]), None)
        assert space is not None
        #: The space of all rows, whichever are members.
        self.space = space

    def among(self, members: np.ndarray) -> Self:
        """The neighbourhoods that are left once all other rows are gone."""
        some = copy.copy(self)
        some.members = members
        return some

    def nearest(self, rows: np.ndarray, k: int) -> np.ndarray:
        """Each member's ``k`` nearest others, or all if there are fewer. The earlier wins a tie."""
        if not len(rows):
            return np.empty((0, k), np.int64)
        is_whole = len(self.members) == len(self.space)
        space = self.space if is_whole else self.space.take(self.members)
        return self._index.nearest([Request(rows, self.members, k, space=space)])[0]

    def squared_distances(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From each row to its row of ``others``, exactly, and in one unit for all calls.

        The distance to row -1 is infinite.
        """
        return self._from_distances(rows, others, lambda distances: distances)

    def _from_distances(
        self, rows: np.ndarray, others: np.ndarray, reduce: Callable[[Array], Array]
    ) -> np.ndarray:
        """What ``reduce`` makes of those distances, which stay on the data's device."""
        if not len(rows):
            return reduce(np.empty(others.shape))
        device, others = self.space.device, np.ascontiguousarray(others, np.int64)

        def measure(part: slice) -> np.ndarray:
            pairs = device.upload_all([rows[part], others[part]])
            return device.download(reduce(self.space.distances(*pairs)))

        return np.concatenate(device.map(measure, device.slices(len(rows), 8 * others.shape[1])))

    def distances_to(self, rows: np.ndarray, pool: np.ndarray, k: int) -> np.ndarray:
        """Squared distances to each row's ``k`` nearest others in a pool; infinite past its end."""
        distances = np.full((len(rows), k), np.inf)
        if len(rows) and len(pool):
            ((found, _),) = self._measured([Request(rows, pool, k)])
            distances[:, : found.shape[1]] = found
        return distances

    def gaps(self, rows: list[np.ndarray], pools: list[np.ndarray]) -> np.ndarray:
        """The squared distance from each of ``rows[i]`` to its nearest other in ``pools[i]``."""
        requests = [Request(some, pool, 1) for some, pool in zip(rows, pools, strict=True)]
        found = np.concatenate([np.empty((0, 1), np.int64), *self._index.nearest(requests)])
        return self.squared_distances(joined(rows), found)[:, 0]

    def own_class_gap(self, rows: np.ndarray) -> np.ndarray:
        """The same to the nearest other of each row's class; infinite if there is none."""
        return self._within_class(rows, 1)[0][:, 0]

    def around(self, rows: np.ndarray, neighbors: Any) -> np.ndarray:
        """Each row's nearest others.

        A tie for the last places goes to the row's own class, and after that to the lower class.
        """
        k = min(neighbor_count(neighbors), len(self.members) - 1)
        if not len(rows):
            return np.empty((0, k), np.int64)
        if not is_neighbors_object(neighbors):
            if (self.codes[rows] == self.codes[rows[0]]).all():
                return self._around_one_class(rows, k)
            return self.settled(rows, self.nearest(rows, k + 1), k)
        wider = clone(neighbors, safe=False)
        wider.n_neighbors += 1
        distances, found = self._index.ask_object(Request(rows, self.members, wider), True)
        around, tied = found[:, :k], np.flatnonzero(first_two_tie(distances[:, k - 1 :]))
        if len(tied):
            around[tied] = self._untied(rows[tied], around[tied], neighbors)
        return around

    def _around_one_class(self, rows: np.ndarray, k: int) -> np.ndarray:
        """The same for rows of one class, from a pool in the order in which their ties go."""
        codes = self.codes[self.members]
        pool = self.members[np.lexsort((codes, codes != self.codes[rows[0]]))]
        return self._index.nearest([Request(rows, pool, k, space=self.space.take(pool))])[0]

    def settled(self, rows: np.ndarray, lists: np.ndarray, k: int) -> np.ndarray:
        """The same from ``lists`` of over ``k`` nearest others, or all, which may end in -1s."""
        around = lists[:, :k].copy()
        mixed = np.flatnonzero((self.codes.take(around) != self.codes[rows, None]).any(axis=1))
        is_tied = self._from_distances(rows[mixed], lists[mixed, k - 1 : k + 1], first_two_tie)
        tied = mixed[is_tied]
        if not len(tied):
            return around

        # A list that goes on past the tie holds every row that is in it.
        lists, classes = lists[tied], self.codes.take(lists[tied])
        distances = self.squared_distances(rows[tied], lists)
        order = np.lexsort((classes, classes != self.codes[rows[tied], None], distances))
        around[tied] = np.take_along_axis(lists, order[:, :k], axis=1)
        is_open = ~((distances > distances[:, k, None]) & (lists >= 0)).any(axis=1)
        if is_open.any():
            around[tied[is_open]] = self._untied(rows[tied[is_open]], lists[is_open, :k], k)
        return around

    def _untied(self, rows: np.ndarray, found: np.ndarray, neighbors: Any) -> np.ndarray:
        """Merge the nearest of each row's own class with the nearest of the other classes."""
        codes, members, k = self.codes, self.members, found.shape[1]
        if len(self._problem.target.classes) > 2 or is_neighbors_object(neighbors):
            by_class = Request(rows, members[codes[members].argsort(kind="stable")], neighbors)
            ((distances, found),) = self._measured([by_class])
        else:
            distances = self.squared_distances(rows, found)
        # No row of another class that is missing from this list could enter the merged one.
        distances[codes.take(found) == codes[rows, None]] = np.inf

        own_distances, own = self._within_class(rows, neighbors)
        first = np.hstack([own_distances, distances]).argsort(axis=1, kind="stable")[:, :k]
        return np.take_along_axis(np.hstack([own, found]), first, axis=1)

    def _within_class(self, rows: np.ndarray, neighbors: Any) -> tuple[np.ndarray, np.ndarray]:
        """The distances to each row's nearest of its class, and those rows.

        Where a class has too few, the distances are infinite.
        """
        own, is_member = self.codes[rows], np.zeros(len(self.codes), bool)
        is_member[self.members] = True
        places, requests = [], []
        for some in grouped(own):
            pool = self._problem.target.rows(own[some[0]])
            if len(pool := pool[is_member[pool]]) > 1:
                places.append(some)
                requests.append(Request(rows[some], pool, neighbors))
        distances = np.full((len(rows), neighbor_count(neighbors)), np.inf)
        nearest = np.full(distances.shape, -1)
        for some, (squares, found) in zip(places, self._measured(requests), strict=True):
            distances[some, : found.shape[1]], nearest[some, : found.shape[1]] = squares, found
        return distances, nearest

    def _measured(self, requests: list[Request]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The distances and neighbours for each request. An object's distances are its own."""
        if requests and is_neighbors_object(requests[0].neighbors):
            return [self._index.ask_object(request, distances=True) for request in requests]
        answers = zip(requests, self._index.nearest(requests), strict=True)
        return [(self.squared_distances(r.rows, found), found) for r, found in answers]
