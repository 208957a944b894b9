"""Each row's nearest others of any class, with ties settled by class and not by position.

The search gives a tie to the earlier row. That matters only where the k-th neighbour ties with the
next, so one more is asked for, and only rows with such a tie are searched again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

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


class Neighborhoods:
    """Searches among all rows of the data. Row numbers ascend, and are on the host."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._index, self._codes = problem, problem.index, problem.target.codes
        self._all = np.arange(problem.table.n_rows)
        self._space = problem.distance.space(self._all, np.array([0, len(self._all)]), None)

    def nearest(self, rows: np.ndarray, k: int) -> np.ndarray:
        """Each row's ``k`` nearest others, or all if there are fewer. The earlier wins a tie."""
        if not len(rows):
            return np.empty((0, k), np.int64)
        return self._index.nearest([Request(rows, self._all, k, space=self._space)])[0]

    def squared_distances(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """From each row to its row of ``others``, exactly, and in one unit for all calls."""
        return self._from_distances(rows, others, lambda distances: distances)

    def _from_distances(
        self, rows: np.ndarray, others: np.ndarray, reduce: Callable[[Array], Array]
    ) -> np.ndarray:
        """What ``reduce`` makes of those distances, which stay on the data's device."""
        space = self._space
        assert space is not None
        if not len(rows):
            return reduce(np.empty(others.shape))
        device, others = space.device, np.ascontiguousarray(others)

        def measure(part: slice) -> np.ndarray:
            pairs = device.upload_all([rows[part], others[part]])
            return device.download(reduce(space.distances(*pairs)))

        return np.concatenate(device.map(measure, device.slices(len(rows), 8 * others.shape[1])))

    def gaps(self, rows: list[np.ndarray], pools: list[np.ndarray]) -> np.ndarray:
        """The squared distance from each of ``rows[i]`` to its nearest other in ``pools[i]``."""
        requests = [Request(some, pool, 1) for some, pool in zip(rows, pools, strict=True)]
        found = np.concatenate([np.empty((0, 1), np.int64), *self._index.nearest(requests)])
        return self.squared_distances(joined(rows), found)[:, 0]

    def own_class_gap(self, rows: np.ndarray) -> np.ndarray:
        """The same to the nearest other of each row's class; infinite if there is none."""
        return self._within_class(rows, 1)[:, 0]

    def classes_around(self, rows: np.ndarray, parameter: str, neighbors: Any) -> np.ndarray:
        """The class codes of each row's nearest others.

        A tie for the last places goes to the row's own class, and after that to the lower class.
        """
        codes, k = self._codes, neighbor_count(neighbors)
        self._problem.require_others(len(rows), parameter, k)
        if is_neighbors_object(neighbors) and len(rows):
            wider = clone(neighbors, safe=False)
            wider.n_neighbors += 1
            distances, found = self._index.ask_object(Request(rows, self._all, wider), True)
        else:
            distances, found = None, self.nearest(rows, k + 1)
        around = codes.take(found[:, :k])
        in_doubt = np.flatnonzero((around != codes[rows, None]).any(axis=1))
        if distances is None:
            is_tied = self._from_distances(rows[in_doubt], found[in_doubt, k - 1 :], first_two_tie)
        else:
            is_tied = first_two_tie(distances[in_doubt, k - 1 :])
        in_doubt = in_doubt[is_tied]
        if len(in_doubt):
            around[in_doubt] = self._untied(rows[in_doubt], found[in_doubt, :k], neighbors)
        return around

    def _untied(self, rows: np.ndarray, found: np.ndarray, neighbors: Any) -> np.ndarray:
        """Merge the nearest of each row's own class with the nearest of the other classes."""
        codes, own, k = self._codes, self._codes[rows], found.shape[1]
        if len(self._problem.target.classes) > 2 or is_neighbors_object(neighbors):
            by_class = Request(rows, codes.argsort(kind="stable"), neighbors)
            ((distances, found),) = self._measured([by_class])
        else:
            distances = self.squared_distances(rows, found)
        # No row of another class that is missing from this list could enter the merged one.
        classes = codes.take(found)
        distances[classes == own[:, None]] = np.inf

        own_distances = self._within_class(rows, neighbors)
        first = np.hstack([own_distances, distances]).argsort(axis=1, kind="stable")[:, :k]
        return np.take_along_axis(np.hstack([own[:, None].repeat(k, axis=1), classes]), first, 1)

    def _within_class(self, rows: np.ndarray, neighbors: Any) -> np.ndarray:
        """The distances to each row's nearest of its class; infinite where that has too few."""
        target, own = self._problem.target, self._codes[rows]
        members = [some for some in grouped(own) if target.counts[own[some[0]]] > 1]
        requests = [Request(rows[some], target.rows(own[some[0]]), neighbors) for some in members]
        distances = np.full((len(rows), neighbor_count(neighbors)), np.inf)
        for some, (found, _) in zip(members, self._measured(requests), strict=True):
            distances[some, : found.shape[1]] = found
        return distances

    def _measured(self, requests: list[Request]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The distances and neighbours for each request. An object's distances are its own."""
        if requests and is_neighbors_object(requests[0].neighbors):
            return [self._index.ask_object(request, distances=True) for request in requests]
        answers = zip(requests, self._index.nearest(requests), strict=True)
        return [(self.squared_distances(r.rows, found), found) for r, found in answers]
