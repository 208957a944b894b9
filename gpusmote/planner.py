"""Turns a method's broods into a plan: one search, and one vote, for them all."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from gpusmote import draws
from gpusmote.data import Data
from gpusmote.devices import Cpu, Lottery
from gpusmote.finder import Finder, Request
from gpusmote.limits import check_neighbor_lists
from gpusmote.plan import Brood, Plan

_DRAWS_TO_COVER = 3  # a seed; with more, over 95% of seeds are used and looking does not pay
_LEAST_STEP = 2.0**-24


def make_plan(data: Data, broods: list[Brood], every_seed: bool) -> Plan:
    """The plan of these broods. Unless ``every_seed``, it holds for epoch 0 alone."""
    broods = sorted((brood for brood in broods if brood.count), key=lambda brood: brood.code)
    requests = [_request(brood) for brood in broods]
    ks = [request.k if request else 1 for request in requests]
    check_neighbor_lists(sum(len(brood.seeds) for brood in broods), max(ks, default=1))
    tables = _blank_tables(data, broods, ks)
    slots = [
        first + (np.arange(len(brood.seeds)) if every_seed else _used_seeds(tables, b, brood))
        for b, (brood, first) in enumerate(zip(broods, tables.broods[:, 2], strict=False))
    ]

    searched = [b for b, request in enumerate(requests) if request]
    asked = [r._replace(rows=tables.seeds[slots[b]]) for b, r in enumerate(requests) if r]
    for b, found in zip(searched, _nearest(data.finder, asked), strict=True):
        tables.neighbors[slots[b], : ks[b]] = found
        if (reach := broods[b].reach) and tables.reach is not None:
            tables.reach[slots[b], : ks[b]] = reach(tables.seeds[slots[b], None], found)

    noises = [brood.noise for brood in broods if brood.noise is not None]
    return Plan(
        n_rows=data.table.n_rows,
        codes=np.array([brood.code for brood in broods], np.int64),
        counts=np.array([brood.count for brood in broods], np.int64),
        tables=tables,
        donors=_donors(data, tables, broods, ks)
        if searched and len(data.table.categorical)
        else None,
        noise=np.stack(noises) if noises else None,
        cosine=data.finder.measure.metric.cosine,
        copies=not searched and not noises,
    )


def _request(brood: Brood) -> Request | None:
    if brood.pool is None or len(brood.pool) == 1:
        return None
    return Request(brood.seeds, brood.pool, brood.neighbors, brood.mismatch)


def _nearest(finder: Finder, requests: list[Request]) -> list[np.ndarray]:
    """Each request's neighbours. Requests that differ only in their rows share one search."""
    keys = [(id(r.pool), id(r.neighbors), r.mismatch) for r in requests]
    alike: dict[Hashable, list[Request]] = {}
    for key, request in zip(keys, requests, strict=True):
        alike.setdefault(key, []).append(request)
    if len(alike) == len(requests):
        return finder.nearest(requests)
    merged = {
        key: some[0]._replace(rows=np.unique(np.concatenate([r.rows for r in some])))
        for key, some in alike.items()
    }
    found = dict(zip(merged, finder.nearest(list(merged.values())), strict=True))
    return [
        found[key][merged[key].rows.searchsorted(r.rows)]
        for key, r in zip(keys, requests, strict=True)
    ]


def _blank_tables(data: Data, broods: list[Brood], ks: list[int]) -> Lottery:
    """The tables with each seed as its own neighbours."""
    table = np.zeros((max(1, len(broods)), 8), np.int64)
    table[0, 0] = start = data.table.n_rows
    first_slot = first_turn = 0
    for row, brood, k in zip(table, broods, ks, strict=False):
        turns = 0 if brood.turns is None else len(brood.turns)
        row[:7] = start, 0, first_slot, len(brood.seeds), k, first_turn, turns
        start += brood.count
        first_slot += len(brood.seeds)
        first_turn += turns

    seeds = np.concatenate([np.empty(0, np.int64), *(brood.seeds for brood in broods)])
    neighbors = np.repeat(seeds[:, None], max(ks, default=1), axis=1)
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


def _used_seeds(tables: Lottery, b: int, brood: Brood) -> np.ndarray:
    """The positions of the seeds that this brood's rows will draw, or of all if most are."""
    n = len(brood.seeds)
    if brood.pool is None or brood.count >= _DRAWS_TO_COVER * n:
        return np.arange(n)
    start, _, first_slot = tables.broods[b, :3]
    used = np.zeros(n, bool)
    used[Cpu().draw(tables, range(start, start + brood.count)).slot - first_slot] = True
    return np.flatnonzero(used)


def _donors(data: Data, tables: Lottery, broods: list[Brood], ks: list[int]) -> np.ndarray:
    """Each seed's vote on each category column, for all broods of one k at a time."""
    home, codes = data.table.home, data.finder.measure.codes
    donors = np.empty((len(tables.seeds), codes.shape[1]), np.int64)
    k_of_slot = np.repeat(ks, tables.broods[:, 3])
    for k in set(ks):
        slots = np.flatnonzero(k_of_slot == k)
        voters = tables.neighbors[slots, :k]
        if broods[0].seed_votes:
            voters = np.hstack([tables.seeds[slots, None], voters])
        donors[slots] = home.download(home.vote(codes, home.upload(voters)))
    return donors
