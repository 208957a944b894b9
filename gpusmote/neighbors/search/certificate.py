"""Exact neighbours from inexact engines.

An engine lists m > k candidates a query in low precision. They are ranked again by the exact
distance, which gives a radius that holds k rows. Every row left out has an approximate distance of
at least some *horizon*; if that exceeds the most that the engine could report for a row within the
radius, the query is certified. The others go round again with the next engine and a longer list,
and in the end to an exact scan. So an engine decides how long the answer takes, never what it is.

The exact distance is the float64 sum of squared differences, added from left to right. Ties go to
the row that comes first in the pool.

The certificate trusts the engine, so guards check it. No reported distance may exceed the exact one
by more than the bound, and a GPU search compares a few rows with an exact scan. A failure is an
:class:`EngineError`.

A large search starts with a trial of a few queries. That skips any precision that is too coarse for
the data, and decides whether to prune (``cpu/pruning.py``).

Two kinds of data would defeat every engine. Values far apart are met by closing the gaps between
them (``distance/magnitudes.py``), and ties among whole numbers by arithmetic that is exact
(``Space.tie_breaking_points``).

This module decides the rounds. Their steps are in ``cpu/search.py`` and ``gpu/search.py``.
"""

from __future__ import annotations

import enum
import functools
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gpusmote.devices import Array
from gpusmote.errors import Message
from gpusmote.neighbors.engines.base import RANGE_BITS, Engine, Jobs, Points
from gpusmote.neighbors.search.query import Query, count_below
from gpusmote.neighbors.search.space import Space

_LONGEST_LIST = 1024
_TRIAL_QUERIES = 48
# A search of fewer pairs is over before a trial and groups could repay their cost.
_TRIAL_PAIRS = 1e7
PAIR_TERMS = 16  # Setting up a pair takes as long as adding this many terms.
# A pruned attempt has at most this many queries, since Ctrl-C must wait for its single passes.
_MOST_QUERIES = 1 << 21
_MOST_GAP_WIDTHS = 4  # Gaps are closed at most this often, once for each scale of values.
_GAP_REACHES = 8  # A gap is wide from this many times the distance to the k-th neighbour.
_FINE = 1e-3  # Where rounding is under this share of a distance, ties must be the cause of failure.
SPOT_CHECKS = 4
BEYOND_BOUND = "reported a distance beyond its rounding bound"

#: Some of a search's queries, by ascending number. An array may be on the search's device.
Which = range | Array


class EngineError(RuntimeError):
    """An engine broke the error bound on which the exact result rests."""

    @classmethod
    def of(cls, engine: Engine, fault: str) -> EngineError:
        return cls(
            Message(
                "The {name!r} engine on {place} {fault}, so its neighbours cannot be trusted. Pass "
                "another engine or {device:cpu}, and run `gpusmote doctor`.",
                name=engine.name,
                place=engine.device.name,
                fault=fault,
            )
        )


class Method(enum.Enum):
    """How a round answers the queries that are still pending."""

    #: An engine lists candidates. The queries that are not certified stay pending.
    SHORTLIST = enum.auto()
    #: An engine orders whole numbers by exact arithmetic, which answers every query.
    WHOLE_NUMBERS = enum.auto()
    #: Every row is measured, which answers every query.
    SCAN = enum.auto()


class Round(NamedTuple):
    """One pass over the pending queries."""

    method: Method
    engine: Engine
    #: The length of the engine's lists.
    length: int
    #: The engine's points, if they have been made and are still of use.
    points: Points | None = None


class Search(ABC):
    """The best answer so far to one query; :meth:`run` makes it exact."""

    def __init__(self, space: Space, query: Query) -> None:
        self.space, self.query, self.device = space, query, space.device
        xp, shape = space.device.xp, (len(query.rows), query.k)
        self.distances, self.ids = xp.empty(shape), xp.empty(shape, np.int64)
        self._largest = int(query.sizes.max())
        self._groups: Any = None
        self._engines: list[Engine] = []
        self._gap_widths: list[float] = []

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
        """The squared distances and row positions, padded with (infinity, -1).

        Each of the ``engines`` is more precise than the one before.
        """
        self.query, self._engines = self.query.on(self.device), engines
        pending = self._after_small_pools()
        if not len(pending):
            return self.distances, self.ids
        now = self._trial() if self._needs_trial() else self._first_round()
        while now.method is Method.SHORTLIST:
            points = now.points or self._points(now.engine, self._rows_of(pending))
            length = min(now.length, max(self.query.k, self._largest + 1))
            failed = self._shortlist(now.engine, points, pending, length)
            if not len(failed):
                return self.distances, self.ids
            now, pending = self._next_round(now, points, failed, len(pending)), failed
            del points  # The next round's points should not be made beside these.
        if now.method is Method.WHOLE_NUMBERS:
            self._order_whole_numbers(now.engine, pending)
        else:
            self._scan(pending)
        return self.distances, self.ids

    def _after_small_pools(self) -> Which:
        """Answer the queries of any pools that are too small for an engine; return the others."""
        return range(len(self.query.rows))

    def _first_round(self) -> Round:
        engine = self._engines[0]
        return self._round_of(engine, self.query.k + engine.spare)

    def _next_round(self, last: Round, points: Points, failed: Array, n_asked: int) -> Round:
        """The round for the queries that the ``last`` one, with these points, did not certify."""
        if self._scan_size(failed) <= self._cheap_scan:
            return last._replace(method=Method.SCAN)
        if self._close_gaps(points, failed):
            return self._first_round()

        is_most_precise = last.engine is self._engines[-1]
        engine = self._engines[-1 if is_most_precise else self._engines.index(last.engine) + 1]
        # If many failed, precision is the likelier cause, and longer lists would only cost.
        should_lengthen = is_most_precise or 3 * len(failed) < n_asked
        length = last.length * last.engine.growth if should_lengthen else last.length
        if length > max(_LONGEST_LIST, 16 * self.query.k):
            return last._replace(method=Method.SCAN)

        if not engine.group_rows:  # It cannot search groups that were made for another engine.
            self._groups = None
        # An engine that uses norms gains from new points, centred on the queries that are left.
        keeps_points = is_most_precise and not engine.uses_norms
        return self._round_of(engine, length, points if keeps_points else None)

    def _round_of(self, engine: Engine, length: int, points: Points | None = None) -> Round:
        """A round of this engine, unless a scan or exact arithmetic would be quicker."""
        if self._scan_wins(engine, length):
            return Round(Method.SCAN, engine, length)
        # Exact arithmetic cannot prune, so with groups longer lists are tried first.
        can_prune = self._groups is not None and 4 * length <= _LONGEST_LIST
        if not can_prune and self._is_exact(engine):
            return Round(Method.WHOLE_NUMBERS, engine, length)
        return Round(Method.SHORTLIST, engine, length, points)

    def _needs_trial(self) -> bool:
        """Whether there is a choice to make, and the search is long enough to gain from it."""
        engine, n = self._engines[0], len(self.query.rows)
        has_choices = self.query.one_pool and (engine.group_rows > 0 or self.space.sparse)
        least_pairs = _TRIAL_PAIRS * engine.speed(self.space.dims)
        return has_choices and n > 4 * _TRIAL_QUERIES and n * self._largest >= least_pairs

    def _trial(self) -> Round:
        """Choose the first round by searching a few queries, and make groups if they would pay.

        That skips the rounds in which most queries would fail.
        """
        sample, last = midpoints(len(self.query.rows), _TRIAL_QUERIES), self._engines[-1]
        tolerated, was_coarse = len(sample) // 3, False
        for engine in self._engines:
            length = self.query.k + engine.spare
            # Exact arithmetic cannot prune, so it waits if precision may be all that was lacking.
            if self._is_exact(engine) and not was_coarse:
                return Round(Method.WHOLE_NUMBERS, engine, length)
            points = self._points(engine, self.query.rows)
            failed = self._shortlist(engine, points, sample, length)
            if len(failed) > tolerated:
                if self._close_gaps(points, failed):
                    return self._trial()
                length, failed = self._lengthen(engine, points, failed, length, tolerated)
            if len(failed) <= tolerated:
                self._groups = self._group(engine, sample) if engine.group_rows else None
                # Groups put the points in another order.
                return self._round_of(engine, length, None if self._groups else points)
            if self._is_exact(last):
                was_coarse = _is_coarse(engine, points, self._radius(failed))
        if len(failed) == len(sample) and not self._is_exact(last):
            return Round(Method.SCAN, last, length)
        return self._round_of(last, length, points)

    def _lengthen(
        self, engine: Engine, points: Points, failed: Array, length: int, tolerated: int
    ) -> tuple[int, Array]:
        """Try longer lists until few of a trial's queries fail, or the next engine is the cheaper.

        Returns the length that was reached, and the queries that still fail.
        """
        # Whole numbers would go on to exact arithmetic, which cannot prune.
        ends_exact = self._is_exact(self._engines[-1])
        if engine is self._engines[-1] and not ends_exact:
            longest = _LONGEST_LIST
        elif engine.prefers_long_lists or ends_exact:
            longest = min(4 * length, _LONGEST_LIST)
        else:
            longest = length
        while len(failed) > tolerated and 4 * length <= longest:
            length *= 4
            failed = self._shortlist(engine, points, failed, length)
        return length, failed

    def _close_gaps(self, points: Points, failed: Array) -> bool:
        """Close the gaps that are wide for these queries, if even the last engine is too coarse.

        Returns whether the space has changed.
        """
        if len(self._gap_widths) == _MOST_GAP_WIDTHS:
            return False
        radius = self._radius(failed)
        if not _is_coarse(self._engines[-1], points, radius):
            return False
        width = _GAP_REACHES * radius
        if any(tried / _GAP_REACHES < width < tried * _GAP_REACHES for tried in self._gap_widths):
            return False
        self._gap_widths.append(width)
        if (space := self.space.with_gaps_closed(width)) is self.space:
            return False
        self.space, self._groups = space, None
        return True

    def _radius(self, which: Array) -> float:
        """A distance within which most of these queries are known to have k rows."""
        some = self.device.take(which, midpoints(len(which), _TRIAL_QUERIES))
        reach = np.sort(self._known_reach(some))
        return float(reach[3 * len(reach) // 4]) ** 0.5

    def _is_exact(self, engine: Engine) -> bool:
        """Whether the engine's arithmetic does not round on these rows."""
        return engine.is_exact_on_whole_numbers and self.space.is_whole

    def _order_whole_numbers(self, engine: Engine, which: Which) -> None:
        """Answer some queries by an engine's exact arithmetic."""
        points = self.space.tie_breaking_points(engine)
        xp, jobs, index = self.device.xp, self._jobs(which, self._rows_of(which)), as_index(which)
        listed, ids = engine.shortlist(points, jobs, self.query.k, xp.full(len(which), np.inf))
        self.distances[index], self.ids[index] = xp.floor(listed), ids

    def _scan_wins(self, engine: Engine, length: int) -> bool:
        """Whether a scan costs less than this engine's lists, however many queries there are."""
        return False

    @property
    def _cheap_scan(self) -> float:
        """The size of a scan that costs less than another round."""
        return self.device.tile

    def _rows_of(self, which: Which) -> Array:
        rows = self.query.rows
        return rows[as_index(which)] if isinstance(which, range) else self.device.take(rows, which)

    def _points(self, engine: Engine, around: Array) -> Points:
        """The engine's points, which are most precise near the rows ``around``."""
        space, order = self.space, self._groups.order if self._groups else None
        return space.points(engine, space.centre(around), order)

    def _shortlist(self, engine: Engine, points: Points, pending: Which, m: int) -> Array:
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
