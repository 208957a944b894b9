"""What the search asks of an engine: approximate shortlists, with a bound on their error."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpusmote.devices.base import Array, Device, ceil_div

#: Points are scaled so that no coordinate exceeds 2 to this power, which suits float16 too.
RANGE_BITS = 14


class Points(NamedTuple):
    """Rows as an engine takes them, padded with zeros, and their squared lengths."""

    coords: Array
    norms: Array
    dims: int
    #: What the rows' differences were multiplied by.
    scale: float = 1.0
    #: How far a coordinate may have been off before the engine's own rounding.
    blur: float = 0.0
    #: What is added to every distance to each point, to break ties. The norms include it.
    fractions: Array | None = None
    #: For sparse rows, a CSR array of the columns that few of them store. ``coords`` has the rest.
    rare: Any = None


class Jobs(NamedTuple):
    """Which points to compare with which, by their positions among the points.

    Job ``j`` compares ``queries[edges[j]:edges[j + 1]]`` with the (start, stop) ranges in
    ``spans[span_edges[j]:span_edges[j + 1]]``. No job is without queries or spans. The queries are
    on the engine's device, and the rest on the host.

    Spans that a GPU found stay there. Each job's then end at an empty one, and ``sizes`` is given.
    """

    queries: Array
    edges: np.ndarray
    spans: Array
    span_edges: np.ndarray
    #: Each job's number of candidates.
    sizes: np.ndarray | None = None

    def each(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Each job's slice of the queries, and its spans on the host."""
        edges, span_edges = self.edges.tolist(), self.span_edges.tolist()
        spans = self.spans if self.sizes is None else self.spans.get()
        for j in range(len(edges) - 1):
            own = spans[span_edges[j] : span_edges[j + 1]]
            if self.sizes is not None:
                own = own[: (own[:, 0] == own[:, 1]).argmax()].astype(np.int64)
            yield slice(edges[j], edges[j + 1]), own


class NeededGroups(NamedTuple):
    """Which groups each query needs. Group ``g`` is the points ``edges[g]:edges[g + 1]``."""

    queries: np.ndarray
    edges: np.ndarray
    #: Gives flags for a slice of the queries: a row for each group, and a column for each query.
    needed: Callable[[slice], np.ndarray]


def ranges(starts: np.ndarray | int, stops: np.ndarray) -> np.ndarray:
    """The numbers from each start to its stop, one range after another."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)


def cut(edges: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut the runs between ``edges`` into even pieces of at most ``size``.

    Returns the new edges and the run that each piece came from.
    """
    lengths = np.diff(edges)
    counts = ceil_div(lengths, size)
    run = np.repeat(np.arange(len(counts)), counts)
    within = ranges(0, counts)
    return np.append(edges[run] + within * lengths[run] // counts[run], edges[-1]), run


class Engine(ABC):
    """Shortlists neighbours in one precision, on one device."""

    #: What ``engine_`` reports.
    name = "native"
    #: Candidates listed beyond those wanted, so that most rows are certified at once.
    spare = 3
    #: What the length of its lists is multiplied by for the next round.
    growth = 8
    #: Whether lists four times as long cost less than going on to a more precise engine.
    prefers_long_lists = True
    #: Queries that share one list of groups, and rows in a group; 0 if pruning never pays.
    block_rows = group_rows = 0
    most_groups = 1024
    #: Whether it adds up |q|² + |y|² - 2q·y with the norms that it is given.
    uses_norms = False
    #: The cost, in pairs, of grouping for each row and group, and of a query's second pass.
    group_cost, query_cost = 10, 600
    #: The cost of a pair of two queries, relative to any other pair, when nothing is pruned.
    self_cost = 1.0

    def __init__(self, device: Device, dtype: Any) -> None:
        self.device = device
        self.dtype = np.dtype(dtype)
        self.sum_dtype = np.promote_types(dtype, np.float32)

    def width(self, dims: int) -> int:
        """The columns that points of ``dims`` coordinates are padded to."""
        return dims

    @property
    def is_exact_on_whole_numbers(self) -> bool:
        """Whether it does not round small whole numbers, and adds the points' ``fractions``."""
        return self.uses_norms and self.dtype == np.float64

    def speed(self, dims: int) -> float:
        """Its pairs a second, as a multiple of the CPU's on narrow rows."""
        return min(1.0, 16 / dims)

    def error(self, radius: Array, length: Array, points: Points) -> Array:
        """How far the squared distance that this engine reports may be from ``radius ** 2``.

        It holds for a query of the given ``length`` and any row within ``radius`` of it, so the two
        lengths add up to at most ``span``. Rounding the coordinates moves the distance by ρ·span,
        and underflow or blur by α. The sum |q|² + |y|² - 2q·y then errs by γ·span², in whatever
        order it is added; γ also covers the rounding of the exact distance itself.
        """
        rho, alpha, gamma = self.error_terms(points)
        span = (2 * length + radius) * (1 + 4 * rho) + 2 * alpha
        moved = rho * span + alpha
        return moved * (2 * radius + moved) + gamma * span * span

    def error_terms(self, points: Points) -> tuple[float, float, float]:
        """The ρ, α and γ of :meth:`error`."""
        # A coordinate this small may be flushed to zero, or its square may.
        least, least_sum = (float(np.finfo(kind).tiny) for kind in (self.dtype, self.sum_dtype))
        underflow = max(least, 2 * least_sum**0.5)
        rho = self._point_rounding() + 2.0**-52
        alpha = 2 * points.dims**0.5 * (underflow + points.blur)
        gamma = math.expm1(min(700, (points.dims + 8) * (self._sum_rounding() + 2.0**-51)))
        return rho, alpha, gamma

    def _point_rounding(self) -> float:
        """The relative error of one coordinate."""
        return float(np.finfo(self.dtype).eps) / 2

    def _sum_rounding(self) -> float:
        """The relative error of one addition."""
        return float(np.finfo(self.sum_dtype).eps) / 2

    @abstractmethod
    def shortlist(self, points: Points, jobs: Jobs, m: int, ceiling: Array) -> tuple[Array, Array]:
        """Each query's ``m`` least approximate squared distances in order, and their positions.

        Candidates at or over a query's ``ceiling`` may be left out. Lists are padded with
        (infinity, -1).
        """

    def close(self) -> None:
        """Free what the engine holds on its device."""
        return None

    def shortlist_each(
        self, points: Points, needs: NeededGroups, m: int, ceiling: Array
    ) -> tuple[Array, Array]:
        """Like :meth:`shortlist`, but a group meets only the queries that need it."""
        listed, ids = np.full((len(ceiling), m), np.inf), np.full((len(ceiling), m), -1)
        for first in range(0, len(ceiling), self.device.tile):
            needed = needs.needed(slice(first, first + self.device.tile))
            for group in np.flatnonzero(needed.any(axis=1) & (np.diff(needs.edges) > 0)):
                which = first + np.flatnonzero(needed[group])
                span = needs.edges[None, group : group + 2]
                job = Jobs(needs.queries[which], np.array([0, len(which)]), span, np.arange(2))
                found, found_ids = self.shortlist(points, job, m, ceiling[which])
                both = np.hstack([listed[which], found]), np.hstack([ids[which], found_ids])
                listed[which], ids[which] = self.device.smallest(*both, m)
        return listed, ids
