"""Exact pruning: rows are grouped by nearest centre, and far groups are skipped.

For centres a and b, f(x) = |x - a|² - |x - b|² is linear in x, with slope 2 |a - b|. A row of group
b has f of at least 0, and in fact at least some *margin* that one pass over the group finds. So a
query q of group a is at least (margin - f(q)) / (2 |a - b|) from every row of group b. If that
exceeds the radius within which its neighbours are known to lie, group b holds none of them.
All of this is float64 with its rounding allowed for. How good the centres are affects only speed.
"""

from __future__ import annotations

import functools

import numpy as np

from gpusmote.devices import Array
from gpusmote.devices.engines import Engine, Jobs, Wants, cut
from gpusmote.neighbors.space import Space

_MOST_GROUPS = 1024
_SAMPLE_PER_GROUP = 12
_ROUNDS = 3
_SAMPLE_MARGIN = 0.8  # about what is left of a sample's margins once all rows count
_BLOCK_WASTE = 2  # pairs computed for a block of queries, over those that each needs alone
_GROUP_COST = 10  # of grouping, in pairs for each row and group
_QUERY_COST = 600  # of a second pass, in pairs a query


class Centres:
    """k-means centres of a sample of the first ``size`` rows, relative to ``origin``."""

    def __init__(self, space: Space, origin: Array, size: int, count: int) -> None:
        self.space, self.origin, self.size = space, origin, size
        device, xp = space.device, space.device.xp
        picks = np.random.default_rng(0).choice(size, min(size, count * _SAMPLE_PER_GROUP), False)
        sample = space.coordinates(device.upload(picks), origin)
        self._move_to(sample[:count])
        for _ in range(_ROUNDS):
            group = self.assign(picks)
            sizes = np.bincount(group)
            sizes = sizes[sizes > 0]
            sums = sample[device.upload(group.argsort())].cumsum(axis=0)
            sums = sums[device.upload(sizes.cumsum() - 1)]
            sums[1:] = sums[1:] - sums[:-1]
            enough = device.upload(np.flatnonzero(sizes >= min(3, sizes.max())))
            self._move_to((sums / device.upload(sizes)[:, None])[enough])
        order, edges = self.sort(self.assign(picks))
        #: The share of the rows in each group, as estimated from the sample.
        self.shares = np.diff(edges) / len(picks)
        self.measure_margins(picks[order], edges)
        self._margins *= _SAMPLE_MARGIN

        self._gamma = (space.dims + 8) * 2.0**-51
        self._longest = xp.sqrt(self._norms.max())
        squares = self._scores(self._centres) + self._norms[:, None]
        self._twice_apart = 2 * xp.sqrt(squares + (4 * self._gamma * self._longest**2 + 1e-300))

    def __len__(self) -> int:
        return len(self._centres)

    def _move_to(self, centres: Array) -> None:
        self._centres, self._norms = centres, (centres * centres).sum(axis=1)
        self._folded = centres.T * -2

    def _scores(self, coordinates: Array) -> Array:
        """Squared distances to the centres, less the rows' own squared lengths."""
        scores = self.space.device.matmul(coordinates, self._folded)
        scores += self._norms
        return scores

    def slices(self, n: int) -> list[slice]:
        return self.space.device.slices(n, (len(self) + self.space.dims) // 2)

    def assign(self, rows: np.ndarray) -> np.ndarray:
        """The nearest centre of each row."""
        device = self.space.device

        def nearest(part: slice) -> np.ndarray:
            coordinates = self.space.coordinates(device.upload(rows[part]), self.origin)
            return device.download(self._scores(coordinates).argmin(axis=1))

        return np.concatenate(device.map(nearest, self.slices(len(rows)), "groups"))

    def sort(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The order of some rows by their ``groups``, and the edges of each group in it."""
        counts = np.bincount(groups, minlength=len(self))
        return groups.astype(np.uint16).argsort(kind="stable"), np.append(0, counts.cumsum())

    def measure_margins(self, rows: np.ndarray, edges: np.ndarray) -> None:
        """Find the margins of the groups ``rows[edges[b]:edges[b + 1]]``."""
        device, xp = self.space.device, self.space.device.xp
        index = device.upload(rows)

        def measure(b: int) -> Array:
            members, least = index[int(edges[b]) : int(edges[b + 1])], []
            for part in self.slices(len(members)):
                scores = self._scores(self.space.coordinates(members[part], self.origin))
                least.append((scores - scores[:, b : b + 1]).min(axis=0))
            return functools.reduce(xp.minimum, least) if least else xp.zeros(len(self))

        self._margins = xp.stack(device.map(measure, range(len(self)), "groups"), axis=1)

    def needed(self, rows: np.ndarray, own: np.ndarray, radius: Array) -> Array:
        """Which groups, but its ``own``, may hold a row within ``radius`` of each of these."""
        device, xp = self.space.device, self.space.device.xp
        coordinates = self.space.coordinates(device.upload(rows), self.origin)
        own_cells = xp.arange(len(rows)), device.upload(own)
        scores = self._scores(coordinates)
        span = xp.sqrt((coordinates * coordinates).sum(axis=1)) + radius + self._longest
        # Four scores decide, two for the query and two for a row, and each errs by γ·span².
        limits = self._twice_apart[own_cells[1]]
        limits *= (radius * (1 + self._gamma))[:, None]
        limits += (scores[own_cells] + 4 * self._gamma * span * span)[:, None]
        scores += self._margins[own_cells[1]]
        needed = scores <= limits
        needed[own_cells] = False
        return needed


class Groups:
    """Every row's group, and an ``order`` of the rows in which each group is one span."""

    def __init__(self, centres: Centres) -> None:
        self._centres = centres
        n, size = len(centres.space), centres.size
        self._group = centres.assign(np.arange(n))
        order, self._edges = centres.sort(self._group[:size])
        centres.measure_margins(order, self._edges)
        self.order = np.append(order, np.arange(size, n))
        self.position = np.empty(n, np.int64)
        self.position[self.order] = np.arange(n)

    def own_jobs(self, rows: np.ndarray) -> tuple[np.ndarray, Jobs]:
        """Jobs that search each row's own group, and which of ``rows`` their queries are."""
        which, edges = self._centres.sort(self._group[rows])
        return self._jobs(rows, which, np.diff(edges), np.eye(len(self._centres), dtype=bool))

    def wants(self, rows: np.ndarray, radius: np.ndarray) -> tuple[np.ndarray, Wants]:
        """The same for the other groups that may hold a row within each one's ``radius``."""
        centres, (which, _) = self._centres, self._centres.sort(self._group[rows])
        rows, radius = rows[which], radius[which]

        def needed(part: slice) -> np.ndarray:
            some, radii = rows[part], radius[part]
            flags = np.empty((len(centres), len(some)), bool)
            for p in centres.slices(len(some)):
                flags[:, p] = centres.needed(some[p], self._group[some[p]], radii[p]).T
            return flags

        return which, Wants(self.position[rows], self._edges, needed)

    def other_jobs(
        self, rows: np.ndarray, radius: Array, block_rows: int
    ) -> tuple[np.ndarray, Jobs]:
        """The same for an engine whose queries go in blocks.

        A block searches all groups that any of its queries needs, so within a group those that
        need few go together.
        """
        centres, device = self._centres, self._centres.space.device
        by_group, edges = self._centres.sort(self._group[rows])
        edges, _ = cut(edges, block_rows)
        step = max(1, 4 * centres.slices(len(rows))[0].stop // block_rows)

        def plan(first: int) -> tuple[np.ndarray, np.ndarray]:
            bounds = edges[first : first + step + 1]
            which = by_group[bounds[0] : bounds[-1]]
            own = self._group[rows[which]]
            needed = centres.needed(rows[which], own, radius[device.upload(which)])
            order = np.argsort(own * len(centres) + device.download(needed.sum(axis=1)))
            bounds = bounds - bounds[0]
            longest = np.arange(np.diff(bounds).max())
            members = order[np.minimum(bounds[:-1, None] + longest, bounds[1:, None] - 1)]
            return which[order], device.download(needed[device.upload(members)].any(axis=1))

        planned = device.map(plan, range(0, len(edges) - 1, step), "groups")
        which, needed = map(np.concatenate, zip(*planned, strict=True))
        return self._jobs(rows, which, np.diff(edges), needed)

    def _jobs(
        self, rows: np.ndarray, which: np.ndarray, sizes: np.ndarray, needed: np.ndarray
    ) -> tuple[np.ndarray, Jobs]:
        """Jobs for consecutive blocks of ``rows[which]``, each with its row of ``needed``."""
        needed = needed & (np.diff(self._edges) > 0)
        busy = needed.any(axis=1) & (sizes > 0)
        which = which[np.repeat(busy, sizes)]
        # A span starts and stops where a block's row of `needed` changes.
        block, change = np.nonzero(np.diff(needed[busy], axis=1, prepend=False, append=False))
        return which, Jobs(
            queries=self.position[rows[which]],
            edges=np.append(0, sizes[busy].cumsum()),
            spans=self._edges[change].reshape(-1, 2),
            span_edges=block[::2].searchsorted(np.arange(busy.sum() + 1)),
        )


def groups_if_they_pay(
    space: Space, engine: Engine, size: int, n_queries: int, sample: np.ndarray, radius: Array
) -> Groups | None:
    """Groups of the first ``size`` rows, unless the ``sample`` queries show too few pairs saved."""
    count = _count(engine, size, n_queries)
    if count < 4:
        return None
    centres = Centres(space, space.centre(np.arange(size)), size, count)
    own = centres.assign(sample)
    needed = space.device.download(centres.needed(sample, own, radius))
    waste = _BLOCK_WASTE if engine.block_rows > 1 else 1
    share = (needed @ centres.shares).mean() * waste + centres.shares[own].mean()
    return Groups(centres) if _pays(engine, centres, n_queries, share) else None


def _count(engine: Engine, size: int, n_queries: int) -> int:
    return min(size // engine.group_rows, _MOST_GROUPS, n_queries // (4 * _GROUP_COST))


def _pays(engine: Engine, centres: Centres, n_queries: int, share: float) -> bool:
    """Whether searching that ``share`` of the pairs, in groups, costs less than searching all."""
    size = centres.size
    pruned = n_queries * (share * size + _QUERY_COST) + _GROUP_COST * len(centres) * size
    return pruned < n_queries * (size - (1 - engine.self_cost) * min(n_queries, size))
