"""Exact neighbours from inexact engines.

An engine lists m > k candidates a query in low precision. They are ranked again by the exact
distance, which gives a radius that holds k rows. Every row left out has an approximate distance of
at least some *horizon*; if that exceeds the most that the engine could report for a row within the
radius, the query is certified. The others go round again with the next engine and a longer list,
and in the end to an exact scan. So an engine decides how long the answer takes, never what it is.

This module decides the rounds. Their steps are in ``host.py`` and ``gpu.py``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gpusmote.devices import Array
from gpusmote.devices.engines import Engine, Jobs, Points
from gpusmote.neighbors.query import Query
from gpusmote.neighbors.space import Space

_GROWTH = 8  # of a list from one round to the next
_LONGEST_LIST = 1024
_TRIAL_QUERIES = 48
_TRIAL_PAIRS = 1e7  # below this a search is over before a trial and groups could repay their cost
PAIR_TERMS = 16  # that could be added in the time it takes to set up a pair
_MOST_QUERIES = 1 << 21  # of one pruned attempt, whose single passes Ctrl-C must wait for
SPOT_CHECKS = 4
BEYOND_BOUND = "reported a distance beyond its rounding bound"

#: Some of a search's queries, by ascending number.
Which = range | np.ndarray


class EngineError(RuntimeError):
    """An engine broke the error bound on which the exact result rests."""

    def __init__(self, engine: Engine, fault: str) -> None:
        super().__init__(
            f"The {engine.name!r} engine on {engine.device.name} {fault}, so its neighbours cannot "
            "be trusted. Pass another engine or device='cpu', and run `gpusmote doctor`."
        )


class Search(ABC):
    """The best answer so far to one query; :meth:`run` makes it exact."""

    def __init__(self, space: Space, query: Query) -> None:
        self.space, self.query, self.device = space, query, space.device
        xp, shape = space.device.xp, (len(query.rows), query.k)
        self.distances, self.ids = xp.empty(shape), xp.empty(shape, np.int64)
        self._largest = int(query.sizes.max())
        self._groups: Any = None

    @abstractmethod
    def attempt(self, engine: Engine, points: Points, which: Which, m: int) -> np.ndarray:
        """Answer the queries ``which`` from lists of ``m``; return which answers are certified."""

    @abstractmethod
    def _scan(self, which: Which) -> None:
        """Answer some queries from the exact distance to every row of their pools."""

    @abstractmethod
    def _group(self, engine: Engine, sample: np.ndarray) -> Any:
        """Groups for pruning, unless these queries, which have been answered, show no gain."""

    def scan_all(self) -> tuple[Array, Array]:
        """The result of :meth:`run`, with no engine."""
        self._scan(range(len(self.query.rows)))
        return self.distances, self.ids

    def run(self, engines: list[Engine]) -> tuple[Array, Array]:
        """The squared distances and row positions, padded with (infinity, -1).

        A distance is exact, or in a settled list a little more, but less than the next.
        """
        query, first, points = self.query, engines[0], None
        pending: Which = range(len(query.rows))
        m = query.k + first.spare
        choices = len(engines) > 1 or first.group_rows
        if choices and query.one_pool and self._is_long(first):
            engines, m, points = self._trial(engines)
        while len(pending):
            if points is None:
                points = self._points(engines[0], self._rows_of(pending))
            pending = self._round(
                engines[0], points, pending, min(m, max(query.k, self._largest + 1))
            )
            engines, points, m = engines[1:] or engines, None, m * _GROWTH
            if not engines[0].group_rows:  # it cannot search groups that were made for another
                self._groups = None
            if m > max(_LONGEST_LIST, 16 * query.k) or self._scan_size(pending) <= self._cheap_scan:
                break
        if len(pending):
            self._scan(pending)
        return self.distances, self.ids

    @property
    def _cheap_scan(self) -> float:
        """The size of a scan that costs less than another round."""
        return self.device.tile

    def _is_long(self, engine: Engine) -> bool:
        n = len(self.query.rows)
        least = _TRIAL_PAIRS * engine.speed(self.space.dims)
        return n > 4 * _TRIAL_QUERIES and n * self._largest >= least

    def _rows_of(self, which: Which) -> np.ndarray:
        return self.query.rows[as_index(which)]

    def _points(self, engine: Engine, around: np.ndarray) -> Points:
        """The engine's points, which are most precise near the rows ``around``."""
        space, order = self.space, self._groups.order if self._groups else None
        bare = space.bare_points() if engine.takes_bare_rows else None
        return bare or space.points(engine, space.centre(around), order)

    def _trial(self, engines: list[Engine]) -> tuple[list[Engine], int, Points | None]:
        """Search a few queries, to skip rounds that would mostly fail and to plan pruning.

        Returns the engines that are left, the list length to start with, and the first engine's
        points if they can be used again.
        """
        rows, sample = self.query.rows, midpoints(len(self.query.rows), _TRIAL_QUERIES)
        for engine in engines:
            points = self._points(engine, rows)
            m = self.query.k + engine.spare
            failed = self._round(engine, points, sample, m)
            if len(failed) > len(sample) // 3 and 4 * m <= _LONGEST_LIST:
                m *= 4
                failed = self._round(engine, points, failed, m)
            if len(failed) <= len(sample) // 3:
                break
        if engine.group_rows:
            self._groups = self._group(engine, sample)
        return engines[engines.index(engine) :], m, None if self._groups else points

    def _round(self, engine: Engine, points: Points, pending: Which, m: int) -> np.ndarray:
        """Search the pending queries with lists of ``m``; return those still not certified."""
        # Lists take no more memory than a few times the answer.
        step = max(1, max(4 * self.ids.size, self.device.tile) // m)
        step = min(step, _MOST_QUERIES) if self._groups else step
        parts = [pending[i : i + step] for i in range(0, len(pending), step)]
        failed = []
        for part in parts:
            places = np.flatnonzero(~self.attempt(engine, points, part, m))
            failed.append(places + part.start if isinstance(part, range) else part[places])
        return np.concatenate(failed)

    def _jobs(self, rows: np.ndarray) -> Jobs:
        """Jobs that search the whole pool of each of these rows."""
        if len(self.query.pools) == 1:
            return Jobs(rows, np.array([0, len(rows)]), self.query.edges[None], np.arange(2))
        edges = np.unique(rows.searchsorted(self.query.edges))
        return Jobs(rows, edges, self.query.spans(rows[edges[:-1]]), np.arange(len(edges)))

    def _scan_size(self, which: Which) -> int:
        return len(which) * self._largest * (self.space.dims + PAIR_TERMS)


def as_index(which: Which) -> slice | np.ndarray:
    return slice(which.start, which.stop) if isinstance(which, range) else which


def midpoints(n: int, count: int) -> np.ndarray:
    """The middles of at most ``count`` equal parts of ``range(n)``."""
    count = min(n, count)
    return (2 * np.arange(count) + 1) * n // (2 * count)
