"""Chooses the rows to set aside for testing, from labels and groups alone."""

from __future__ import annotations

import numpy as np

from gpusmote.devices import rng

#: A sampler's draws come from subkey 0 of the random seed, so these are independent of them.
SPLIT_STREAM, SHUFFLE_STREAM = 1, 2


def held_out(strata: np.ndarray, groups: np.ndarray | None, share: float, seed: int) -> np.ndarray:
    """Whether each row is for testing. Both arrays hold codes from 0.

    Each stratum gives about that share of its rows, and if it can has some on both sides.
    """
    key = rng.subkey(seed, SPLIT_STREAM)
    if groups is None:
        return _by_row(strata, share, key)
    return _by_group(strata, groups, share, key)[groups]


def _members(codes: np.ndarray) -> list[np.ndarray]:
    """The ascending positions of each code."""
    edges = np.bincount(codes).cumsum()[:-1]
    return np.split(codes.argsort(kind="stable"), edges)


def _by_row(strata: np.ndarray, share: float, key: int) -> np.ndarray:
    is_test = np.zeros(len(strata), bool)
    for code, rows in enumerate(_members(strata)):
        if len(rows) > 1:
            count = min(max(round(share * len(rows)), 1), len(rows) - 1)
            is_test[rows[rng.permutation(rng.subkey(key, code), len(rows), count)]] = True
    return is_test


def _by_group(strata: np.ndarray, groups: np.ndarray, share: float, key: int) -> np.ndarray:
    """Whether each group is for testing.

    Strata take turns, the rarest first. Each goes through its undecided groups in a random order,
    and takes as many as bring it nearest to its share.
    """
    is_test = np.zeros(int(groups.max()) + 1, bool)
    is_decided = np.zeros_like(is_test)
    for code, rows in sorted(enumerate(_members(strata)), key=lambda item: len(item[1])):
        own, sizes = np.unique(groups[rows], return_counts=True)
        undecided = np.flatnonzero(~is_decided[own])
        if not len(undecided):
            continue
        order = undecided[rng.permutation(rng.subkey(key, code), len(undecided))]
        tested = sizes[is_test[own]].sum() + np.append(0, sizes[order].cumsum())
        # To leave no row for training is worst, and to leave none for testing is next.
        penalty = len(rows) * (2 * (tested == len(rows)) + (tested == 0))
        count = (abs(tested - share * len(rows)) + penalty).argmin()
        is_test[own[order[:count]]] = True
        is_decided[own] = True
    return is_test
