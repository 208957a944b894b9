"""Searches each distinct row once. Copies would tie with each other and defeat the certificate."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpusmote.devices import Array, Device, rng
from gpusmote.neighbors.engines.base import ranges
from gpusmote.neighbors.gpu.space import GpuSpace
from gpusmote.neighbors.search.query import Query, count_below
from gpusmote.neighbors.search.space import Space

_FEW_ROWS = 128  # Among so few rows, copies cost less than looking for them.


def without_copies(
    space: Space, query: Query, search: Callable[[Space, Query], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """The result of ``search(space, query)``, found from the distinct rows alone."""
    if len(space) <= _FEW_ROWS:
        return search(space, query)
    first = (
        space.first_copies(query) if isinstance(space, GpuSpace) else _first_copies(space, query)
    )
    if first is None:
        return search(space, query)

    device, xp = space.device, space.device.xp
    is_first = first == xp.arange(len(first))
    distinct, number = xp.flatnonzero(is_first), device.take(is_first.cumsum() - 1, first)
    asked, of_query = xp.zeros(len(distinct), bool), device.take(number, query.on(device).rows)
    asked[of_query] = True
    smaller = query._replace(rows=xp.flatnonzero(asked), edges=count_below(distinct, query.edges))
    distances, ids = search(space.take(distinct), smaller)

    answer = device.take(asked.cumsum() - 1, of_query)
    if isinstance(space, GpuSpace):
        return space.expand(distances, ids, answer, number, len(distinct))
    rises = np.zeros(ids.shape, bool)
    rises[:, 1:] = distances[:, 1:] != distances[:, :-1]
    rows, column = _expand(device, ids, rises, number)
    cells = answer[:, None] * query.k + column.take(answer, axis=0)
    return distances.take(cells), rows.take(answer, axis=0)


def _first_copies(space: Space, query: Query) -> np.ndarray | None:
    """For each row, the first equal row of its segment; None if all are distinct."""
    n = len(space)
    low_bits = np.uint64((1 << n.bit_length()) - 1)
    salts = rng.words(0, np.arange(len(query.pools))).repeat(np.diff(query.edges))
    # With its row's number in the low bits, one sort groups equal hashes and keeps them in order.
    tagged = np.sort(((space.fingerprints() + salts) & ~low_bits) | np.arange(n, dtype=np.uint64))
    repeats = (tagged[1:] ^ tagged[:-1]) <= low_bits
    if not repeats.any():
        return None
    order = (tagged & low_bits).view(np.int64)
    later = np.flatnonzero(repeats) + 1
    head = np.arange(n)
    head[later] = 0
    rows, firsts = order[later], order[np.maximum.accumulate(head)[later]]
    same = space.equal(rows, firsts)
    if len(query.pools) > 1:
        same &= query.segments(rows) == query.segments(firsts)
    if not same.any():  # Only their hashes were equal.
        return None
    first = np.arange(n)
    first[rows[same]] = firsts[same]
    return first


def _expand(
    device: Device, ids: np.ndarray, rises: np.ndarray, number: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn the k nearest distinct rows into the k nearest rows.

    ``number`` maps rows to distinct rows, and ``rises`` marks each id that is further than the one
    before. Returns the rows, and for each a column of ``ids`` that has its distance.
    """
    k, n = ids.shape[1], len(number)
    is_found = np.zeros(n + 1, bool)
    is_found[ids] = True
    members = np.flatnonzero(is_found.take(number))
    groups, bits = number.take(members), n.bit_length()
    members = np.sort(groups << bits | members) & (1 << bits) - 1
    sizes = np.append(np.bincount(groups), 0)  # so that id -1 has no members
    starts = sizes.cumsum() - sizes
    rows = np.append(members, -1)[starts[ids]]
    column = np.tile(np.arange(k), (len(ids), 1))

    mixed = np.flatnonzero((sizes[ids] > 1).any(axis=1))

    def merge(part: slice) -> None:
        which = mixed[part]
        found = ids[which]
        tier = np.maximum.accumulate(rises[which] * np.arange(k), axis=1)
        nearer = np.take_along_axis(sizes[found].cumsum(axis=1) - sizes[found], tier, axis=1)
        counts = np.clip(k - nearer, 0, sizes[found])
        begin = starts[found].ravel()
        keys = np.repeat((np.arange(len(which))[:, None] * k + tier).ravel(), counts.ravel()) * n
        keys += members[ranges(begin, begin + counts.ravel())]
        keys.sort()
        totals = counts.sum(axis=1, keepdims=True)
        best = keys.take((totals.cumsum()[:, None] - totals) + np.arange(k), mode="clip")
        present = np.arange(k) < totals
        rows[which] = np.where(present, best % n, -1)
        column[which] = np.where(present, best // n % k, k - 1)

    device.map(merge, device.slices(len(mixed), 2 * k))
    return rows, column
