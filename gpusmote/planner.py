"""Turns a method's broods into a plan: one search, and one vote, for them all."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from gpusmote import draws, votes
from gpusmote.data import Data
from gpusmote.devices import Array, Cpu, Lottery
from gpusmote.finder import Request, joined
from gpusmote.limits import check_neighbor_lists
from gpusmote.plan import Brood, Plan

_DRAWS_TO_COVER = 3  # a seed; with more, over 95% of seeds are used and looking does not pay
# Data on a GPU is searched so quickly that looking pays only with under a draw for each seed, and
# from this many seeds up.
_FEW_GPU_SEEDS = 32768
_LEAST_STEP = 2.0**-24


def make_plan(data: Data, broods: list[Brood], every_seed: bool) -> Plan:
    """The plan of these broods. Unless ``every_seed``, it holds for epoch 0 alone."""
    broods = sorted((brood for brood in broods if brood.count), key=lambda brood: brood.code)
    requests = [_request(data, brood) for brood in broods]
    ks = [request.k if request else 1 for request in requests]
    check_neighbor_lists(sum(len(brood.seeds) for brood in broods), max(ks, default=1))
    tables = _blank_tables(data, broods, ks)
    firsts = tables.broods[:, 2].tolist()
    asked = {}
    for b, (brood, request) in enumerate(zip(broods, requests, strict=True)):
        if request:
            used = None if every_seed else _used_seeds(data, tables, b, brood)
            asked[b] = _Asked(request, firsts[b], used)
    tables = _with_neighbors(data, tables, list(asked.values()))
    for b, some in asked.items():
        if (reach := broods[b].reach) and tables.reach is not None:
            slots = some.slots
            found = tables.neighbors[slots, : ks[b]]
            tables.reach[slots, : ks[b]] = reach(tables.seeds[slots, None], found)

    donors = None
    if asked and len(data.table.categorical):
        donors = votes.donors(data.finder.measure, tables, broods[0].seed_votes)
    noises = [brood.noise for brood in broods if brood.noise is not None]
    return Plan(
        n_rows=data.table.n_rows,
        codes=np.array([brood.code for brood in broods], np.int64),
        counts=np.array([brood.count for brood in broods], np.int64),
        tables=tables,
        donors=donors,
        noise=np.stack(noises) if noises else None,
        cosine=data.finder.measure.metric.cosine,
        copies=not asked and not noises,
    )


def _request(data: Data, brood: Brood) -> Request | None:
    if brood.pool is None or len(brood.pool) == 1:
        return None
    pool = brood.pool
    if data.finder.measure.metric.shuffle_ties:
        pool = pool[draws.permutation(0, len(pool))]
    return Request(brood.seeds, pool, brood.neighbors, brood.mismatch)


class _Asked(NamedTuple):
    """A brood's request, its first slot, and which of its seeds are used, unless all are."""

    request: Request
    first_slot: int
    used: np.ndarray | None

    @property
    def rows(self) -> np.ndarray:
        return self.request.rows if self.used is None else self.request.rows[self.used]

    @property
    def slots(self) -> np.ndarray:
        own = np.arange(len(self.request.rows)) if self.used is None else self.used
        return self.first_slot + own


def _with_neighbors(data: Data, tables: Lottery, asked: list[_Asked]) -> Lottery:
    """The tables with the seeds' neighbours. A seed that was not searched is its own neighbour.

    The table is put together on the data's device, and stays there as well, for the executor.
    """
    home, shape = data.table.home, tables.neighbors.shape
    # Requests that differ only in their rows share one search.
    alike: dict[Hashable, list[_Asked]] = {}
    for some in asked:
        _, pool, neighbors, mismatch, _ = some.request
        alike.setdefault((id(pool), id(neighbors), mismatch), []).append(some)
    sharers, requests = list(alike.values()), []
    for group in sharers:
        rows = group[0].rows if len(group) == 1 else np.unique(joined([a.rows for a in group]))
        requests.append(group[0].request._replace(rows=rows))

    table: Array = None
    for found in data.finder.search(requests):
        members = [some for i in found.requests for some in sharers[i]]
        neighbors = found.neighbors
        if len(members) > len(found.requests):
            places, start = [], 0
            for i in found.requests:
                places += [start + requests[i].rows.searchsorted(a.rows) for a in sharers[i]]
                start += len(requests[i].rows)
            neighbors = home.take(neighbors, home.upload(joined(places)))
        elif neighbors.shape == shape:
            table = neighbors
            continue
        if table is None:
            table = home.xp.empty(shape, np.int64)
            table[...] = home.keep(tables.seeds)[:, None]
        table[home.upload(joined([a.slots for a in members])), : neighbors.shape[1]] = neighbors

    if table is None:
        return tables._replace(neighbors=tables.seeds[:, None].repeat(shape[1], axis=1))
    stored = home.download(table)
    home.keep(stored, table)
    home.trim()  # An output that was cut from the search's freed memory would hold on to all of it.
    return tables._replace(neighbors=stored)


def _blank_tables(data: Data, broods: list[Brood], ks: list[int]) -> Lottery:
    """The tables, with only the shape of the neighbours."""
    table = np.zeros((max(1, len(broods)), 8), np.int64)
    table[0, 0] = start = data.table.n_rows
    first_slot = first_turn = 0
    for row, brood, k in zip(table, broods, ks, strict=False):
        turns = 0 if brood.turns is None else len(brood.turns)
        row[:7] = start, 0, first_slot, len(brood.seeds), k, first_turn, turns
        start += brood.count
        first_slot += len(brood.seeds)
        first_turn += turns

    seeds = joined([brood.seeds for brood in broods]).astype(np.int64, copy=False)
    neighbors = np.empty((len(seeds), max(ks, default=1)), np.int64)
    orders = [brood.turns for brood in broods if brood.turns is not None]
    reach = np.ones(neighbors.shape) if any(brood.reach for brood in broods) else None
    tables = Lottery(
        table, seeds, neighbors, reach, np.concatenate(orders) if orders else None, None, None
    )
    if not broods:
        return tables

    if isinstance(data.random_state, np.random.RandomState):
        tables = _with_given_draws(tables, broods, data.random_state)
        # Later epochs need a key, and drawing one would leave imbalanced-learn's sequence.
        state = data.random_state.get_state(legacy=False)["state"]
        assert tables.picks is not None
        key = draws.subkey(int(tables.picks.sum()), *map(int, np.ravel(state.get("key", 0))[:4]))
    else:
        key = draws.subkey(data.key, 0)
    codes = np.array([brood.code for brood in broods])
    within_class = np.arange(len(codes)) - codes.searchsorted(codes)
    table[:, 1] = draws.words(draws.words(key, codes), within_class).view(np.int64)
    return tables


def _with_given_draws(
    tables: Lottery, broods: list[Brood], state: np.random.RandomState
) -> Lottery:
    """Draw from a ``RandomState`` in imbalanced-learn's order."""
    picks, steps = [], []
    for brood, (_, _, first_slot, n, k, *_) in zip(broods, tables.broods.tolist(), strict=False):
        slot, rank = np.divmod(state.randint(0, n * k, brood.count), k)
        if brood.turns is not None:
            slot = np.resize(brood.turns, brood.count)
        picks.append((first_slot + slot) * tables.neighbors.shape[1] + rank)
        steps.append(
            np.zeros(brood.count) if brood.pool is None else state.uniform(size=brood.count)
        )
    inside = np.clip(np.concatenate(steps), _LEAST_STEP, 1 - _LEAST_STEP)
    return tables._replace(picks=np.concatenate(picks), steps=inside)


def _used_seeds(data: Data, tables: Lottery, b: int, brood: Brood) -> np.ndarray | None:
    """The positions of the seeds that this brood's rows will draw; None if most are."""
    n = len(brood.seeds)
    if brood.count >= _DRAWS_TO_COVER * n:
        return None
    if data.table.home.is_gpu and (brood.count >= n or n <= _FEW_GPU_SEEDS):
        return None
    start, _, first_slot = tables.broods[b, :3]
    used = np.zeros(n, bool)
    used[Cpu().draw(tables, range(start, start + brood.count)).slot - first_slot] = True
    return np.flatnonzero(used)
