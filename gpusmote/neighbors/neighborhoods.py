"""Each row's nearest others of any class, with ties settled by class and not by position.

The search gives a tie to the row that comes first in the pool. For the rows of one class, the pool
is simply put in the right order. Rows of several classes share one search instead: a tie matters
only between the k-th neighbour and the next, so one more is asked for, and only rows with such a
tie are searched again.

All arrays here lie where the rows are searched, so lists of neighbours never leave a GPU.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from gpusmote.devices import Array
from gpusmote.neighbors.index import NeighborIndex, listed_distances
from gpusmote.neighbors.request import Request, is_neighbors_object, neighbor_count


def first_two_tie(distances: Array) -> Array:
    """Whether each row of one or two distances has two that are equal."""
    return (distances[:, 1:] == distances[:, :1]).any(axis=1)


class Neighborhoods:
    """Searches among all rows, or among some. Row numbers are X's, and ascend."""

    def __init__(self, index: NeighborIndex, codes: Array, n_classes: int) -> None:
        self._index, self._n_classes, n = index, n_classes, len(codes)
        self.device, self.codes = index.data_device, codes
        #: The array module in which rules are written: NumPy or CuPy.
        self.xp = self.device.xp
        #: The rows among which neighbours are found.
        self.members = self.xp.arange(n)
        space = index.searched.space(self.members, np.array([0, n]), None)
        assert space is not None
        #: The space of all rows, whichever are members.
        self.space = space

    def among(self, members: Array) -> Self:
        """The neighbourhoods that are left once all other rows are gone."""
        some = copy.copy(self)
        some.members = members
        return some

    def rows_of(self, codes: Iterable[int]) -> Array:
        """The rows of these classes, whether or not they are members."""
        is_wanted = np.zeros(self._n_classes, bool)
        is_wanted[list(codes)] = True
        return self.xp.flatnonzero(self.device.upload(is_wanted).take(self.codes))

    def marked(self, rows: Array) -> Array:
        """For each row of X, whether it is one of these."""
        flags = self.xp.zeros(len(self.codes), bool)
        flags[rows] = True
        return flags

    def disagree(self, rows: Array, lists: Array) -> Array:
        """The places, in ``rows``, of the rows that have another class in their list."""
        codes = self.codes
        return self.xp.flatnonzero((codes.take(lists) != codes.take(rows)[:, None]).any(axis=1))

    def commonest(self, lists: Array) -> Array:
        """The commonest class in each list of rows, and in a tie the lowest."""
        xp, n = self.xp, len(lists)
        ballots = xp.sort(self.codes.take(lists), axis=1)
        keys = (ballots + xp.arange(n)[:, None] * self._n_classes).ravel()
        votes_from_here = keys.searchsorted(keys, side="right") - xp.arange(len(keys))
        return ballots[xp.arange(n), votes_from_here.reshape(ballots.shape).argmax(axis=1)]

    def nearest(self, rows: Array, k: int) -> Array:
        """Each member's ``k`` nearest others, or all if there are fewer. The earlier wins a tie."""
        if not len(rows):
            return self.xp.empty((0, k), np.int64)
        members, k = self.members, min(k, len(self.members) - 1)
        if len(members) == len(self.space):
            return self._index.within_segments(self.space, np.array([0, len(members)]), rows, k)
        return self._in_pool(rows, members, k)

    def nearest_in(self, rows: Array, pool: Array, k: int) -> Array:
        """The same in a pool that holds none of the rows."""
        space = self.space.take(self.xp.concatenate([pool, rows]))
        return pool.take(self._index.from_outside(space, len(pool), min(k, len(pool))))

    def _in_pool(self, rows: Array, pool: Array, k: int, edges: np.ndarray | None = None) -> Array:
        """The same in a pool of any order that holds the rows, or in their own parts of it.

        The pool is cut at ``edges``. Where a part has too few rows, a list ends in -1s.
        """
        xp, edges = self.xp, np.array([0, len(pool)]) if edges is None else edges
        asked = xp.flatnonzero(self.marked(rows).take(pool))
        found = self._index.within_segments(self.space.take(pool), edges, asked, k)
        lists = xp.where(found == asked[:, None], -1, pool.take(found))
        return self.device.take(lists, pool.take(asked).argsort(kind="stable"))

    def squared_distances(self, rows: Array, others: Array) -> Array:
        """From each row to its row of ``others``, exactly, and in one unit for all calls.

        The distance to row -1 is infinite.
        """
        rows, others = self.xp.ascontiguousarray(rows), self.xp.ascontiguousarray(others, np.int64)
        return listed_distances(self.space, rows, others)

    def distances_to(self, rows: Array, pool: Array, k: int) -> Array:
        """Squared distances to each row's ``k`` nearest in a pool that holds none of the rows.

        Past the end of the pool they are infinite.
        """
        distances = self.xp.full((len(rows), k), np.inf)
        if len(rows) and len(pool):
            found = self.nearest_in(rows, pool, k)
            distances[:, : found.shape[1]] = self.squared_distances(rows, found)
        return distances

    def gaps_to_alike(self, rows: Array, pool: Array, keys: Array) -> Array:
        """The squared distance from each row to the nearest other in the pool with the same key.

        The pool holds the rows, and ``keys`` has an entry for each row of X. With no such other
        row, the distance is infinite.
        """
        return self._among_alike(rows, pool, keys, 1)[0][:, 0]

    def around(self, rows: Array, neighbors: Any) -> Array:
        """Each row's nearest others.

        A tie for the last places goes to the row's own class, and after that to the lower class.
        """
        xp, k = self.xp, min(neighbor_count(neighbors), len(self.members) - 1)
        if not len(rows):
            return xp.empty((0, k), np.int64)
        if not is_neighbors_object(neighbors):
            own = self.codes.take(rows)
            if len(xp.flatnonzero(own != own[:1])):
                return self.settled(rows, self.nearest(rows, k + 1), k)
            # The rows' own class takes a tie first, and after it the lower class.
            classes = self.codes.take(self.members).astype(np.min_scalar_type(self._n_classes))
            ranks = (classes + 1) * (classes != own[:1])
            return self._in_pool(rows, self.members.take(ranks.argsort(kind="stable")), k)
        wider = clone(neighbors, safe=False)
        wider.n_neighbors += 1
        distances, found = self._ask(wider, rows, self.members)
        around, tied = found[:, :k], xp.flatnonzero(first_two_tie(distances[:, k - 1 :]))
        if len(tied):
            around[tied] = self._merged_by_class(rows[tied], around[tied], neighbors)
        return around

    def settled(self, rows: Array, lists: Array, k: int) -> Array:
        """The same from ``lists`` of over ``k`` nearest others, or all, which may end in -1s."""
        around = lists[:, :k].copy()
        mixed = self.disagree(rows, around)
        last_two = self.squared_distances(rows[mixed], lists[mixed, k - 1 : k + 1])
        tied = mixed[first_two_tie(last_two)]
        if len(tied):
            around[tied] = self._merged_by_class(rows[tied], around[tied], k)
        return around

    def _merged_by_class(self, rows: Array, found: Array, neighbors: Any) -> Array:
        """Merge the nearest of each row's own class with the nearest of the other classes."""
        xp, codes, members, k = self.xp, self.codes, self.members, found.shape[1]
        if self._n_classes > 2 or is_neighbors_object(neighbors):
            by_class = members.take(codes.take(members).argsort(kind="stable"))
            edges = np.array([0, len(members)])
            distances, found = self._measured(rows, by_class, edges, neighbors)
        else:
            distances = self.squared_distances(rows, found)
        # No row of another class that is missing from this list could enter the merged one.
        distances = xp.where(codes.take(found) == codes.take(rows)[:, None], np.inf, distances)

        own_distances, own = self._among_alike(rows, members, codes, neighbors)
        first = xp.hstack([own_distances, distances]).argsort(axis=1, kind="stable")[:, :k]
        return xp.take_along_axis(xp.hstack([own, found]), first, axis=1)

    def _among_alike(
        self, rows: Array, pool: Array, keys: Array, neighbors: Any
    ) -> tuple[Array, Array]:
        """The distances to each row's nearest in the pool with the same key, and those rows."""
        xp = self.xp
        pool = pool[xp.isin(keys.take(pool), keys.take(rows))]
        pool = pool.take(keys.take(pool).argsort(kind="stable"))
        ordered = keys.take(pool)
        changes = self.device.download(xp.flatnonzero(ordered[1:] != ordered[:-1]))
        edges = np.concatenate([[0], changes + 1, [len(pool)]])
        return self._measured(rows, pool, edges, neighbors)

    def _measured(
        self, rows: Array, pool: Array, edges: np.ndarray, neighbors: Any
    ) -> tuple[Array, Array]:
        """The distances for :meth:`_in_pool`, and its answer. An object's distances are its own."""
        xp, k = self.xp, neighbor_count(neighbors)
        if not is_neighbors_object(neighbors):
            found = self._in_pool(rows, pool, k, edges)
            return self.squared_distances(rows, found), found
        distances, found = xp.full((len(rows), k), np.inf), xp.full((len(rows), k), -1, np.int64)
        for start, stop in itertools.pairwise(edges.tolist()):
            if stop - start > 1:
                some = xp.flatnonzero(self.marked(pool[start:stop]).take(rows))
                lengths, nearest = self._ask(neighbors, rows[some], pool[start:stop])
                distances[some, : nearest.shape[1]] = lengths
                found[some, : nearest.shape[1]] = nearest
        return distances, found

    def _ask(self, searcher: Any, rows: Array, pool: Array) -> tuple[Array, Array]:
        """The distances and neighbours that an object finds on the host."""
        request = Request(self.device.download(rows), self.device.download(pool), searcher)
        distances, found = self._index.ask_object(request, distances=True)
        return self.device.upload(distances), self.device.upload(found)
