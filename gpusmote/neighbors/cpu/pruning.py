"""Exact pruning: rows are grouped by nearest centre, and far groups are skipped.

For centres a and b, f(x) = |x - a|² - |x - b|² is linear in x, with slope 2 |a - b|. A row of group
b has f of at least 0, and in fact at least some *margin* that one pass over the group finds. So a
query q of group a is at least (margin - f(q)) / (2 |a - b|) from every row of group b. If that
exceeds the radius within which its neighbours are known to lie, group b holds none of them.
Rounding is allowed for, in float64 here and mostly in float32 on a GPU. How good the centres are
affects only speed.

The classes here are the NumPy twins of ``gpu/pruning.py`` and ``kernels/groups.cu``.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.devices import Array
from gpusmote.neighbors.engines.base import Engine, NeededGroups
from gpusmote.neighbors.search.query import Query
from gpusmote.neighbors.search.space import Space

ROUNDS = 3
FEWEST_MEMBERS = 3  # A centre that draws fewer rows of the sample is dropped.
SAMPLE_MARGIN = 0.8  # About this share of a sample's margins is left once all rows count.
_SAMPLE_PER_GROUP = 12
_BLOCK_WASTE = 2  # A block of queries computes this many pairs for each that they need alone.


def sample_rows(size: int, count: int) -> np.ndarray:
    """The rows, of the first ``size``, from which ``count`` centres are found."""
    return np.random.default_rng(0).choice(size, min(size, count * _SAMPLE_PER_GROUP), False)


class GroupCentres:
    """k-means centres of a sample of the first ``size`` rows, relative to ``origin``."""

    def __init__(self, space: Space, origin: Array, size: int, count: int) -> None:
        self.space, self.origin, self.size = space, origin, size
        picks = sample_rows(size, count)
        sample = space.coordinates(picks, origin)
        self._move_to(sample[:count])
        for _ in range(ROUNDS):
            order, edges = self.sort(self.assign(picks))
            starts = np.unique(edges)
            sums, sizes = np.add.reduceat(sample[order], starts[:-1]), np.diff(starts)
            self._move_to((sums / sizes[:, None])[sizes >= min(FEWEST_MEMBERS, sizes.max())])
        order, edges = self.sort(self.assign(picks))
        #: The share of the rows in each group, as estimated from the sample.
        self._shares = np.diff(edges) / len(picks)
        self.measure_margins(picks[order], edges)
        self._margins *= SAMPLE_MARGIN

        self._gamma = (space.dims + 8) * 2.0**-51
        self._longest = np.sqrt(self._norms.max())
        squares = self._scores(self._centres) + self._norms[:, None]
        self._twice_apart = 2 * np.sqrt(squares + (4 * self._gamma * self._longest**2 + 1e-300))

    def __len__(self) -> int:
        return len(self._centres)

    def share(self, query: Query, sample: np.ndarray, radius: Array) -> tuple[float, float]:
        """The mean shares of the rows in some queries' own groups, and in others that they need."""
        rows = query.rows[sample]
        own = self.assign(rows)
        return self._shares[own].mean(), (self.needed(rows, own, radius) @ self._shares).mean()

    def groups(self) -> Groups:
        return Groups(self)

    def _move_to(self, centres: Array) -> None:
        self._centres, self._norms = centres, (centres * centres).sum(axis=1)
        self._folded = centres.T * -2

    def _scores(self, coordinates: Array) -> Array:
        """Squared distances to the centres, less the rows' own squared lengths."""
        scores = coordinates @ self._folded
        scores += self._norms
        return scores

    def slices(self, n: int) -> list[slice]:
        return self.space.device.slices(n, (len(self) + self.space.dims) // 2)

    def assign(self, rows: np.ndarray) -> np.ndarray:
        """The nearest centre of each row."""

        def nearest(part: slice) -> np.ndarray:
            return self._scores(self.space.coordinates(rows[part], self.origin)).argmin(axis=1)

        return np.concatenate(self.space.device.map(nearest, self.slices(len(rows)), "groups"))

    def sort(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The order of some rows by their ``groups``, and the edges of each group in it."""
        counts = np.bincount(groups, minlength=len(self))
        return groups.astype(np.uint16).argsort(kind="stable"), np.append(0, counts.cumsum())

    def measure_margins(self, rows: np.ndarray, edges: np.ndarray) -> None:
        """Find the margins of the groups ``rows[edges[b]:edges[b + 1]]``."""

        def measure(b: int) -> Array:
            members = rows[edges[b] : edges[b + 1]]
            least = np.full(len(self), np.inf if len(members) else 0.0)
            for part in self.slices(len(members)):
                scores = self._scores(self.space.coordinates(members[part], self.origin))
                least = np.minimum(least, (scores - scores[:, b : b + 1]).min(axis=0))
            return least

        self._margins = np.stack(self.space.device.map(measure, range(len(self)), "groups"), axis=1)

    def needed(self, rows: np.ndarray, own: np.ndarray, radius: Array) -> Array:
        """Which groups, but its ``own``, may hold a row within ``radius`` of each of these."""
        coordinates = self.space.coordinates(rows, self.origin)
        own_cells = np.arange(len(rows)), own
        scores = self._scores(coordinates)
        span = np.sqrt((coordinates * coordinates).sum(axis=1)) + radius + self._longest
        # Four scores decide, two for the query and two for a row, and each errs by γ·span².
        limits = self._twice_apart[own]
        limits *= (radius * (1 + self._gamma))[:, None]
        limits += (scores[own_cells] + 4 * self._gamma * span * span)[:, None]
        scores += self._margins[own]
        needed = scores <= limits
        needed[own_cells] = False
        return needed


class Groups:
    """Every row's group, and an ``order`` of the rows in which each group is one span."""

    def __init__(self, centres: GroupCentres) -> None:
        self._centres = centres
        n, size = len(centres.space), centres.size
        self._group = centres.assign(np.arange(n))
        order, self._edges = centres.sort(self._group[:size])
        centres.measure_margins(order, self._edges)
        self.order = np.append(order, np.arange(size, n))
        self.position = np.empty(n, np.int64)
        self.position[self.order] = np.arange(n)

    def sort(self, rows: np.ndarray) -> np.ndarray:
        """The order that puts some rows together by group."""
        return self._centres.sort(self._group[rows])[0]

    def own(self, rows: np.ndarray) -> NeededGroups:
        """Each row's own group."""
        own, every = self._group[rows], np.arange(len(self._centres))[:, None]
        return NeededGroups(self.position[rows], self._edges, lambda part: every == own[part])

    def others(self, rows: np.ndarray, radius: np.ndarray) -> NeededGroups:
        """The other groups that may hold a row within each one's ``radius``."""
        centres = self._centres

        def needed(part: slice) -> np.ndarray:
            some, radii = rows[part], radius[part]
            flags = np.empty((len(centres), len(some)), bool)
            for p in centres.slices(len(some)):
                flags[:, p] = centres.needed(some[p], self._group[some[p]], radii[p]).T
            return flags

        return NeededGroups(self.position[rows], self._edges, needed)


def groups_if_they_pay(
    kind: Any, space: Space, engine: Engine, query: Query, sample: np.ndarray, radius: Array
) -> Any:
    """Groups of the query's pool, unless its ``sample`` shows too few pairs saved.

    ``kind`` is the device's class of centres, and ``radius`` is what its ``share`` takes.
    """
    size, n_queries = int(query.edges[1]), len(query.rows)
    count = _count(engine, size, n_queries)
    if count < 4:
        return None
    centres = kind(space, space.centre(np.arange(0, size, 1 + size // 1024)), size, count)
    own, others = centres.share(query, sample, radius)
    share = own + others * (_BLOCK_WASTE if engine.block_rows > 1 else 1)
    return centres.groups() if _pays(engine, centres, n_queries, share) else None


def _count(engine: Engine, size: int, n_queries: int) -> int:
    return min(size // engine.group_rows, engine.most_groups, n_queries // (4 * engine.group_cost))


def _pays(engine: Engine, centres: Any, n_queries: int, share: float) -> bool:
    """Whether searching that ``share`` of the pairs, in groups, costs less than searching all."""
    size = centres.size
    grouping = engine.group_cost * len(centres) * size
    pruned = n_queries * (share * size + engine.query_cost) + grouping
    return pruned < n_queries * (size - (1 - engine.self_cost) * min(n_queries, size))
