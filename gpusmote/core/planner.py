"""Turns a method's class plans into a plan: one search, and one vote, for them all."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from gpusmote.core import groups, votes
from gpusmote.core.limits import check_neighbor_lists
from gpusmote.core.plan import ClassPlan, Plan
from gpusmote.core.problem import Problem
from gpusmote.devices import Cpu, DrawTables, rng
from gpusmote.devices.base import CLASS_PLAN
from gpusmote.devices.cpu import take_rows
from gpusmote.neighbors.request import Request, extent_of, is_neighbors_object, joined, union

# With this many draws for each seed, over 95% of seeds are used, so it does not pay to find which.
_DRAWS_TO_COVER = 3
_LEAST_STEP = 2.0**-24


def make_plan(problem: Problem, plans: list[ClassPlan]) -> Plan:
    """Search for the neighbours that these class plans need, and join them into one plan.

    Call this inside ``with problem.index``.
    """
    plans = sorted((plan for plan in plans if plan.count), key=lambda plan: plan.code)
    for plan in plans:
        if not len(plan.seeds):
            raise ValueError(f"The plan for {problem.target.listed([plan.code])} has no seeds.")
    requests = [_request(problem, plan) for plan in plans]
    ks = [request.k if request else 1 for request in requests]
    noises = [plan.noise for plan in plans if plan.noise is not None]
    check_neighbor_lists(sum(len(plan.seeds) for plan in plans), max(ks, default=1))
    tables = _blank_tables(problem, plans, ks, _neighbor_counts(problem.groups, plans, requests))
    _get_ready(problem, plans, requests)
    asked = {}
    for i, request in enumerate(requests):
        if request:
            asked[i] = _Asked(request, _used_slots(problem, tables, i, plans[i].count))
    tables = _with_neighbors(problem, tables, list(asked.values()))
    tables = _with_step_ranges(tables, plans, asked)

    donors = None
    if asked and plans[0].votes and problem.table.schema.categories:
        donors = votes.donors(problem, tables, plans[0].seed_votes)
    return Plan(
        n_rows=problem.table.n_rows,
        codes=np.array([plan.code for plan in plans], np.int64),
        counts=np.array([plan.count for plan in plans], np.int64),
        tables=tables,
        donors=donors,
        noise=np.stack(noises) if noises else None,
        cosine=problem.distance.metric.cosine,
        copies=not asked and not noises,
        keeps_gaps=problem.distance.metric.missing == "keep",
    )


def _request(problem: Problem, plan: ClassPlan) -> Request | None:
    if plan.pool is None or len(plan.pool) == 1:
        return None
    pool = plan.pool
    if problem.distance.metric.shuffle_ties:
        pool = pool[rng.permutation(0, len(pool))]
    own_groups = None if problem.groups is None else problem.groups[pool]
    return Request(plan.seeds, pool, plan.neighbors, problem.mismatch(plan.code), own_groups)


def _neighbor_counts(
    codes: np.ndarray | None, plans: list[ClassPlan], requests: list[Request | None]
) -> np.ndarray | None:
    """For each slot, the neighbours that its group leaves it. None if no group limits any."""
    if codes is None or not any(requests):
        return None
    counts = [
        groups.neighbors_in_group(codes, plan, request.k) if request else np.zeros_like(plan.seeds)
        for plan, request in zip(plans, requests, strict=True)
    ]
    groups.warn_of_copies(plans, counts)
    return np.maximum(joined(counts), 1, dtype=np.int64)


def _get_ready(problem: Problem, plans: list[ClassPlan], requests: list[Request | None]) -> None:
    """Let the index choose a device by all that the plans need: searches, and new rows too."""
    own = [r for r in requests if r and not is_neighbors_object(r.neighbors)]
    if not own:
        return
    queries, pairs, k, rows = extent_of(own)
    unsearched = [plan.seeds for plan, r in zip(plans, requests, strict=True) if not r]
    # Batches are made where the data is. One output searches no more seeds than it has new rows.
    new_rows = 0 if problem.every_epoch else sum(plan.count for plan in plans)
    share = min(1.0, new_rows / queries) if new_rows else 1.0
    queries, pairs = int(share * queries), int(share * pairs)
    problem.index.get_ready(queries, pairs, k, rows + unsearched, new_rows)


class _Asked(NamedTuple):
    """A class plan's request, and the slots of those of its seeds that are searched."""

    request: Request
    slots: np.ndarray


def _with_neighbors(problem: Problem, tables: DrawTables, asked: list[_Asked]) -> DrawTables:
    """The tables with the seeds' neighbours. A seed that was not searched is its own neighbour."""
    # Requests that differ only in their rows share one search.
    alike: dict[Hashable, list[_Asked]] = {}
    for some in asked:
        _, pool, neighbors, mismatch, _ = some.request
        alike.setdefault((id(pool), id(neighbors), mismatch), []).append(some)
    requests, places = [], []
    for group in alike.values():
        slots = joined([some.slots for some in group])
        rows, place_of_slot = np.unique(tables.seeds[slots], return_inverse=True)
        requests.append(group[0].request._replace(rows=rows))
        places.append((slots, place_of_slot))
    table = tables.seeds[:, None].repeat(tables.neighbors.shape[1], axis=1)
    for (slots, place_of_slot), found in zip(places, problem.index.nearest(requests), strict=True):
        table[slots, : found.shape[1]] = take_rows(found, place_of_slot)
    return tables._replace(neighbors=table)


def _with_step_ranges(
    tables: DrawTables, plans: list[ClassPlan], asked: dict[int, _Asked]
) -> DrawTables:
    ranged = [i for i, plan in enumerate(plans) if plan.step_range is not None]
    if not ranged:
        return tables
    scale, offset = np.ones(tables.neighbors.shape), np.zeros(tables.neighbors.shape)
    for i in asked.keys() & ranged:
        ends, slots, k = plans[i].step_range, asked[i].slots, tables.class_plans["k"][i]
        if callable(ends):
            ends = ends(tables.seeds[slots, None], tables.neighbors[slots, :k])
        low, high = (0, 1) if ends is None else ends
        width = np.subtract(high, low, dtype=np.float64)
        if not np.isfinite(width).all():
            raise ValueError("Both ends of a step_range must be finite.")
        scale[slots, :k] = width
        offset[slots, :k] = low
    return tables._replace(step_scale=scale, step_offset=offset if offset.any() else None)


def _blank_tables(
    problem: Problem, plans: list[ClassPlan], ks: list[int], n_neighbors: np.ndarray | None
) -> DrawTables:
    """The tables, with only the shape of the neighbours."""
    # Even with no new rows there is one entry, whose start says where the original rows end.
    table = np.zeros(max(1, len(plans)), CLASS_PLAN)
    table["start"] = start = problem.table.n_rows
    first_slot = order_start = 0
    for i, (plan, k) in enumerate(zip(plans, ks, strict=True)):
        n_slots = len(plan.seeds)
        order_length = 0 if plan.seed_order is None else len(plan.seed_order)
        table[i] = start, 0, first_slot, n_slots, k, order_start, order_length, 0
        start += plan.count
        first_slot += n_slots
        order_start += order_length
    orders = [plan.seed_order for plan in plans if plan.seed_order is not None]

    seeds = joined([plan.seeds for plan in plans]).astype(np.int64, copy=False)
    neighbors = np.empty((len(seeds), max(ks, default=1)), np.int64)
    seed_order = np.concatenate(orders, dtype=np.int64) if orders else None
    tables = DrawTables(table, seeds, neighbors, seed_order=seed_order, n_neighbors=n_neighbors)
    if not plans:
        return tables

    if isinstance(problem.random_state, np.random.RandomState):
        tables = _with_given_draws(tables, plans, problem.random_state)
        # Later epochs need a key, and drawing one would leave imbalanced-learn's sequence.
        state = problem.random_state.get_state(legacy=False)["state"]
        assert tables.picks is not None
        key = rng.subkey(int(tables.picks.sum()), *map(int, np.ravel(state.get("key", 0))[:4]))
    else:
        key = rng.subkey(problem.key, 0)
    codes = np.array([plan.code for plan in plans], np.int64)
    within_class = np.arange(len(codes)) - codes.searchsorted(codes)
    table["key"] = rng.words(rng.words(key, codes), within_class)
    return tables


def _with_given_draws(
    tables: DrawTables, plans: list[ClassPlan], state: np.random.RandomState
) -> DrawTables:
    """Draw from a ``RandomState`` in imbalanced-learn's order."""
    picks, steps = [], []
    for plan, entry in zip(plans, tables.class_plans, strict=True):
        first_slot, k = int(entry["first_slot"]), int(entry["k"])
        slot, rank = np.divmod(state.randint(0, len(plan.seeds) * k, plan.count), k)
        if plan.seed_order is not None:
            slot = np.resize(plan.seed_order, plan.count)
        if tables.n_neighbors is not None:
            rank = state.randint(0, tables.n_neighbors[first_slot + slot])
        picks.append((first_slot + slot) * tables.neighbors.shape[1] + rank)
        steps.append(np.zeros(plan.count) if plan.pool is None else state.uniform(size=plan.count))
    inside = np.clip(np.concatenate(steps), _LEAST_STEP, 1 - _LEAST_STEP)
    return tables._replace(picks=np.concatenate(picks), steps=inside)


def _used_slots(problem: Problem, tables: DrawTables, i: int, count: int) -> np.ndarray:
    """The slots that the ``count`` rows of class plan ``i`` will draw, or all if most are."""
    start, first, n = tables.class_plans[["start", "first_slot", "n_slots"]][i].tolist()
    # A GPU searches so quickly that finding them pays only with under a draw for each seed.
    if problem.every_epoch or count >= (1 if problem.device.is_gpu else _DRAWS_TO_COVER) * n:
        return first + np.arange(n)
    drawn = Cpu().draw(tables, range(start, start + count)).slot
    return first + union([drawn - first], n)
