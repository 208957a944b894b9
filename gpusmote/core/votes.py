"""Decides which row gives each of its categories to a seed's new rows."""

from __future__ import annotations

import numpy as np

from gpusmote.core import one_hot
from gpusmote.devices import Array, Device, DrawTables
from gpusmote.neighbors.metric import Distance


def donors(distance: Distance, tables: DrawTables, seed_votes: bool) -> np.ndarray:
    """For each seed and column that is not interpolated, the row that gives its value."""
    table, winners = distance.table, _winners(distance, tables, seed_votes)
    if not len(table.excluded):
        return winners
    rows = tables.seeds[:, None].repeat(len(table.categorical), axis=1)
    rows[:, np.searchsorted(table.categorical, table.measured_categories)] = winners
    return rows


def _winners(distance: Distance, tables: DrawTables, seed_votes: bool) -> np.ndarray:
    """For each seed and measured category column, the row that has the winning level.

    The columns of a one-hot group vote as one. Groups are read from the seeds, among which are all
    their neighbours, so a caller that holds no other rows finds the same.
    """
    device, codes = distance.device, distance.codes
    seen = device.download(device.take(codes, device.upload(tables.seeds)))
    groups = one_hot.groups(distance.table, tables.seeds, seen)
    if not groups:
        return count(device, codes, tables, tables.seeds, seed_votes)

    leader = np.arange(seen.shape[1])
    for group in groups:
        leader[group.columns] = group.columns[0]
        seen[:, group.columns[0]] = group.levels
    leaders, ballot_of_column = np.unique(leader, return_inverse=True)
    ballots = np.zeros((len(codes), len(leaders)), np.int32)
    ballots[tables.seeds] = seen[:, leaders]
    winners = count(device, device.upload(ballots), tables, tables.seeds, seed_votes)
    return winners.take(ballot_of_column, axis=1)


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
