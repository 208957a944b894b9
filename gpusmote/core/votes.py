"""Decides which row gives each of its categories to a seed's new rows."""

from __future__ import annotations

import numpy as np

from gpusmote.core.problem import Problem
from gpusmote.devices import Array, Device, DrawTables
from gpusmote.schema import one_hot


def donors(problem: Problem, tables: DrawTables, seed_votes: bool) -> np.ndarray:
    """For each seed and column that is not interpolated, the row that gives its value."""
    table, winners = problem.table, _winners(problem, tables, seed_votes)
    if not len(table.schema.unmeasured):
        return winners
    rows = tables.seeds[:, None].repeat(len(table.schema.not_interpolated), axis=1)
    rows[:, np.searchsorted(table.schema.not_interpolated, table.schema.categories)] = winners
    return rows


def _winners(problem: Problem, tables: DrawTables, seed_votes: bool) -> np.ndarray:
    """For each seed and measured category column, the row that has the winning level.

    The columns of a one-hot group vote as one. Only the seeds and their neighbours are read, so a
    caller that holds no other rows finds the same.
    """
    is_read = np.zeros(problem.table.n_rows, bool)
    is_read[tables.seeds] = is_read[tables.neighbors] = True
    rows, place = np.flatnonzero(is_read), is_read.cumsum() - 1
    tables = tables._replace(seeds=place[tables.seeds], neighbors=place[tables.neighbors])

    codes = problem.category_codes(rows)
    leader = np.arange(codes.shape[1])
    for group in one_hot.voting_groups(problem.table, rows, codes):
        leader[group.columns] = group.columns[0]
        codes[:, group.columns[0]] = group.levels
    leaders, ballot_of_column = np.unique(leader, return_inverse=True)
    device = problem.table.device
    ballots = device.upload(codes.take(leaders, axis=1))
    winners = count(device, ballots, tables, tables.seeds, seed_votes)
    return rows[winners].take(ballot_of_column, axis=1)


def count(
    device: Device, codes: Array, tables: DrawTables, fallback: np.ndarray, seed_votes: bool
) -> np.ndarray:
    """Each seed's vote on each column of ``codes``, or its ``fallback`` if no code has two."""
    winners = np.empty((len(tables.seeds), codes.shape[1]), np.int64)
    k_of_slot = np.repeat(tables.class_plans["k"], tables.class_plans["n_slots"])
    for k in np.unique(k_of_slot).tolist():
        slots = np.flatnonzero(k_of_slot == k)
        voters = tables.neighbors[slots, :k]
        if seed_votes:
            voters = np.column_stack([tables.seeds[slots], voters])
        rows = np.column_stack([fallback[slots], voters])
        winners[slots] = device.download(device.vote(codes, device.upload(rows)))
    return winners
