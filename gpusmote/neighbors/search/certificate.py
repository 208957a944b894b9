"""Exact neighbours from inexact engines.

An engine lists m > k candidates a query in low precision. They are ranked again by the exact
distance, which gives a radius that holds k rows. Every row left out has an approximate distance of
at least some *horizon*; if that exceeds the most that the engine could report for a row within the
radius, the query is certified. The others go round again with the next engine and a longer list,
and in the end to an exact scan. So an engine decides how long the answer takes, never what it is.

Two kinds of data would defeat every engine. Values far apart are met by closing the gaps between
them (``gaps.py``), and ties among whole numbers by arithmetic that is exact
(``Space.untied_points``).

This module decides the rounds. Their steps are in ``cpu/search.py`` and ``gpu/search.py``.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gpusmote.devices import Array
from gpusmote.neighbors.engines import RANGE_BITS, Engine, Jobs, Points
from gpusmote.neighbors.search.query import Query, count_below
from gpusmote.neighbors.search.space import Space

_LONGEST_LIST = 1024
_TRIAL_QUERIES = 48
# A search of fewer pairs is over before a trial and groups could repay their cost.
_TRIAL_PAIRS = 1e7
PAIR_TERMS = 16  # Setting up a pair takes as long as adding this many terms.
# A pruned attempt has at most this many queries, since Ctrl-C must wait for its single passes.
_MOST_QUERIES = 1 << 21
_MOST_REFOCUSES = 4  # Each deals with values at one scale.
_GAP_REACHES = 8  # A gap is wide from this many times the distance to the k-th neighbour.
_FINE = 1e-3  # Where rounding is under this share of a distance, ties must be the cause of failure.
SPOT_CHECKS = 4
BEYOND_BOUND = "reported a distance beyond its rounding bound"

#: Some of a search's queries, by ascending number. An array may be on the search's device.
Which = range | Array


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
        self._widths: list[float] = []

    @abstractmethod
    def attempt(self, engine: Engine, points: Points, which: Which, m: int) -> Array:
        """Answer the queries ``which`` from lists of ``m``; return those that are not certified."""

    @abstractmethod
    def _scan(self, which: Which) -> None:
        """Answer some queries from the exact distance to every row of their pools."""

    @abstractmethod
    def _known_reach(self, which: Array) -> np.ndarray:
        """For some queries, a squared distance within which each is known to have k rows."""

    @abstractmethod
    def _group(self, engine: Engine, sample: np.ndarray) -> Any:
        """Groups for pruning, unless these queries, which have been answered, show no gain."""

    def scan_all(self) -> tuple[Array, Array]:
        """The result of :meth:`run`, with no engine."""
        self._scan(range(len(self.query.rows)))
        return self.distances, self.ids

    def run(self, engines: list[Engine]) -> tuple[Array, Array]:
        """The squared distances and row positions, padded with (infinity, -1)."""
        self.query = query = self.query.on(self.device)
        ladder, points = engines, None
        pending: Which = range(len(query.rows))
        m = query.k + engines[0].spare
        has_choices = engines[0].group_rows or self.space.sparse
        if has_choices and query.one_pool and self._is_long(engines[0]):
            engines, m, points = self._trial(engines)
            if not engines:
                return self.scan_all()
        while len(pending):
            engine = engines[0]
            # Exact arithmetic cannot prune, so with groups longer lists are tried first.
            if (self._groups is None or 4 * m > _LONGEST_LIST) and self._untie(engine, pending):
                break
            if points is None:
                points = self._points(engine, self._rows_of(pending))
            asked = len(pending)
            pending = self._round(engine, points, pending, min(m, max(query.k, self._largest + 1)))
            is_cheap = self._scan_size(pending) <= self._cheap_scan
            if not is_cheap and self._refocus(ladder[-1], points, pending):
                engines, points, m = ladder, None, query.k + ladder[0].spare
                continue
            # If most failed, precision is the likelier cause, and longer lists would only cost.
            if len(engines) == 1 or 3 * len(pending) < asked:
                m *= engine.growth
            engines = engines[1:] or engines
            if engine.uses_norms or engines[0] is not engine:  # Those gain from a new centre.
                points = None
            if not engines[0].group_rows:  # it cannot search groups that were made for another
                self._groups = None
            if len(pending) and (is_cheap or m > max(_LONGEST_LIST, 16 * query.k)):
                self._scan(pending)
                break
        return self.distances, self.ids

    def _refocus(self, engine: Engine, points: Points, failed: Array) -> bool:
        """Close the gaps that are wide for these queries, if even this engine is too coarse.

        Returns whether the space has changed.
        """
        if len(self._widths) == _MOST_REFOCUSES:
            return False
        if not _is_coarse(engine, points, radius := self._radius(failed)):
            return False
        width = _GAP_REACHES * radius
        if any(tried / _GAP_REACHES < width < tried * _GAP_REACHES for tried in self._widths):
            return False
        self._widths.append(width)
        if (space := self.space.with_gaps_closed(width)) is self.space:
            return False
        self.space, self._groups = space, None
        return True

    def _radius(self, which: Array) -> float:
        """A distance within which most of these queries are known to have k rows."""
        some = self.device.take(which, midpoints(len(which), _TRIAL_QUERIES))
        reach = np.sort(self._known_reach(some))
        return float(reach[3 * len(reach) // 4]) ** 0.5

    def _can_untie(self, engine: Engine) -> bool:
        return engine.is_exact_on_whole_numbers and self.space.is_whole

    def _untie(self, engine: Engine, which: Which) -> bool:
        """Answer some queries by exact arithmetic, if the rows allow. Returns whether they do."""
        if not self._can_untie(engine):
            return False
        points = self.space.untied_points(engine)
        xp, jobs, index = self.device.xp, self._jobs(which, self._rows_of(which)), as_index(which)
        listed, ids = engine.shortlist(points, jobs, self.query.k, xp.full(len(which), np.inf))
        self.distances[index], self.ids[index] = xp.floor(listed), ids
        return True

    @property
    def _cheap_scan(self) -> float:
        """The size of a scan that costs less than another round."""
        return self.device.tile

    def _is_long(self, engine: Engine) -> bool:
        n = len(self.query.rows)
        least = _TRIAL_PAIRS * engine.speed(self.space.dims)
        return n > 4 * _TRIAL_QUERIES and n * self._largest >= least

    def _rows_of(self, which: Which) -> Array:
        rows = self.query.rows
        return rows[as_index(which)] if isinstance(which, range) else self.device.take(rows, which)

    def _points(self, engine: Engine, around: Array) -> Points:
        """The engine's points, which are most precise near the rows ``around``."""
        space, order = self.space, self._groups.order if self._groups else None
        return space.points(engine, space.centre(around), order)

    def _trial(self, engines: list[Engine]) -> tuple[list[Engine], int, Points | None]:
        """Search a few queries, to skip rounds that would mostly fail and to plan pruning.

        Returns the engines that are left, the list length to start with, and the first engine's
        points if they can be used again. No engine is left if only a scan will do.
        """
        rows, sample = self.query.rows, midpoints(len(self.query.rows), _TRIAL_QUERIES)
        tolerated, was_coarse = len(sample) // 3, False
        for place, engine in enumerate(engines):
            # Exact arithmetic cannot prune, so it waits if precision may be all that was lacking.
            if self._can_untie(engine) and not was_coarse:
                return [engine], self.query.k, None
            points, m = self._points(engine, rows), self.query.k + engine.spare
            failed = self._round(engine, points, sample, m)
            if len(failed) > tolerated and self._refocus(engines[-1], points, failed):
                return self._trial(engines)
            longest = self._longest_trial(engine, engines[-1], m) if len(failed) > tolerated else m
            while len(failed) > tolerated and 4 * m <= longest:
                m *= 4
                failed = self._round(engine, points, failed, m)
            if len(failed) <= tolerated:
                self._groups = self._group(engine, sample) if engine.group_rows else None
                return engines[place:], m, None if self._groups else points
            if self._can_untie(engines[-1]):
                was_coarse = _is_coarse(engine, points, self._radius(failed))
        is_of_use = len(failed) < len(sample) or self._can_untie(engines[-1])
        return engines[-1:] if is_of_use else [], m, points

    def _longest_trial(self, engine: Engine, last: Engine, m: int) -> int:
        """How long an engine's lists of ``m`` may get before the trial goes on to the next."""
        can_untie = self._can_untie(last)
        if engine is last and not can_untie:
            return _LONGEST_LIST
        # Whole numbers would go on to exact arithmetic, which cannot prune.
        can_lengthen = engine.prefers_long_lists or can_untie
        return min(4 * m, _LONGEST_LIST) if can_lengthen else m

    def _round(self, engine: Engine, points: Points, pending: Which, m: int) -> Array:
        """Search the pending queries with lists of ``m``; return those still not certified."""
        # Lists take no more memory than a few times the answer.
        step = max(1, max(4 * self.ids.size, self.device.tile) // m)
        step = min(step, _MOST_QUERIES) if self._groups else step
        parts = [pending[i : i + step] for i in range(0, len(pending), step)]
        failed = [self.attempt(engine, points, part, m) for part in parts]
        return failed[0] if len(failed) == 1 else self.device.xp.concatenate(failed)

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        return self.query.starts

    def _jobs(self, which: Which, queries: Array) -> Jobs:
        """Jobs in which some queries search their whole pools. The engine gets ``queries``."""
        if len(self.query.pools) == 1:
            return Jobs(queries, np.array([0, len(which)]), self.query.edges[None], np.arange(2))
        edges = count_below(which, self._starts)
        asking = np.flatnonzero(np.diff(edges))
        edges, spans = np.append(edges[asking], len(which)), self.query.spans[asking]
        return Jobs(queries, edges, spans, np.arange(len(edges)))

    def _scan_size(self, which: Which) -> int:
        return len(which) * self._largest * (self.space.dims + PAIR_TERMS)


def _is_coarse(engine: Engine, points: Points, radius: float) -> bool:
    """Whether the engine's rounding, and not ties, could be why it fails at this distance."""
    scaled = radius * points.scale
    return bool(engine.error(scaled, 2.0**RANGE_BITS, points) > _FINE * scaled * scaled)


def as_index(which: Which) -> slice | Array:
    return slice(which.start, which.stop) if isinstance(which, range) else which


def midpoints(n: int, count: int) -> np.ndarray:
    """The middles of at most ``count`` equal parts of ``range(n)``."""
    count = min(n, count)
    return (2 * np.arange(count) + 1) * n // (2 * count)
