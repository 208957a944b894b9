"""Decides which row gives each of its categories to a seed's new rows."""

from __future__ import annotations

import numpy as np

from gpusmote.core.problem import Problem
from gpusmote.devices import Array, Device, DrawTables
from gpusmote.neighbors.request import union
from gpusmote.schema import one_hot


def donors(problem: Problem, tables: DrawTables, seed_votes: bool) -> np.ndarray:
    """For each seed and column that is not interpolated, the row that gives its value.

    Only the seeds and their neighbours are read, so a caller that holds no other rows finds the
    same. The vote is counted where the neighbours are.
    """
    table, device = problem.table, problem.index.data_device
    rows = union([tables.seeds, tables.neighbors], table.n_rows)
    ballots, ballot_of_column = _ballots(problem, rows)
    chosen = _count(device, device.upload(ballots), rows, tables, seed_votes)

    # An excluded column has its seed's value, which is put after the last ballot.
    copied = table.schema.not_interpolated
    choice = np.full(len(copied), ballots.shape[1])
    choice[np.searchsorted(copied, table.schema.categories)] = ballot_of_column
    if not np.array_equal(choice, np.arange(ballots.shape[1])):
        choices = device.xp.concatenate([chosen, device.upload(tables.seeds)[:, None]], axis=1)
        chosen = choices.take(device.upload(choice), axis=1)
    return device.download(chosen)


def _ballots(problem: Problem, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The codes on which some rows vote, and the ballot of each measured category column.

    The columns of a one-hot group vote as one.
    """
    codes = problem.category_codes(rows)
    leader = np.arange(codes.shape[1])
    for group in one_hot.voting_groups(problem.table, rows, codes):
        leader[group.columns] = group.columns[0]
        codes[:, group.columns[0]] = group.levels
    leaders, ballot_of_column = np.unique(leader, return_inverse=True)
    return codes.take(leaders, axis=1), ballot_of_column


def _count(
    device: Device, ballots: Array, rows: np.ndarray, tables: DrawTables, seed_votes: bool
) -> Array:
    """For each seed and ballot of ``rows``, the voter that wins, or the seed if no code has two."""
    xp, known, seeds = device.xp, device.upload(rows), device.upload(tables.seeds)[:, None]
    # A list starts with the row that stands in if no code wins. The voters follow.
    leading = [seeds, seeds] if seed_votes else [seeds]
    lists = xp.concatenate([*leading, device.upload(tables.neighbors)], axis=1)
    if device.is_gpu:
        lists = known.searchsorted(lists)
    else:  # On the host, a table of places is several times quicker than a search.
        places = np.empty(rows[-1] + 1, np.int64)
        places[rows] = np.arange(len(rows))
        lists = places.take(lists)
    ks, first_neighbor = tables.slot_ks(), len(leading)
    if (ks == lists.shape[1] - first_neighbor).all():
        return known.take(device.vote(ballots, lists))
    winners = xp.empty((len(lists), ballots.shape[1]), np.int64)
    for k in np.unique(ks).tolist():
        slots = device.upload(np.flatnonzero(ks == k))
        voters = xp.ascontiguousarray(lists[slots, : first_neighbor + k])
        winners[slots] = device.vote(ballots, voters)
    return known.take(winners)
