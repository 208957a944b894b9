"""Chooses the rows to set aside for testing, from labels and groups alone.

The strata are the classes, the ranges of a number, or each row's rarest label. Equal rows may fall
on both sides, unless they share a group.
"""

from __future__ import annotations

import numpy as np

from gpusmote.core.targets.base import Target
from gpusmote.devices import rng
from gpusmote.io.notices import Refusal, say

#: A sampler's draws come from subkey 0 of the random seed, so these are independent of them.
SPLIT_STREAM, SHUFFLE_STREAM = 1, 2
#: A warning names a stratum whose test rows are off by over this much of those asked for.
_TOLERANCE = 0.25
_MOST_SHOWN = 20


def held_out(strata: np.ndarray, groups: np.ndarray | None, share: float, seed: int) -> np.ndarray:
    """Whether each row is for testing. Both arrays hold codes from 0.

    Each stratum gives about that share of its rows, and if it can has some on both sides.
    """
    key = rng.subkey(seed, SPLIT_STREAM)
    if groups is None:
        return _by_row(strata, share, key)
    return _by_group(strata, groups, share, key)[groups]


def checked_shares(
    is_test: np.ndarray, strata: np.ndarray, labels: Target, share: float, unit: str
) -> dict[str, float]:
    """Say what share each stratum gave, and return those by label. A ``unit`` is never divided."""
    if not is_test.any():
        raise Refusal(
            f"no {unit} can be set aside without taking a whole {labels.noun} out of training; "
            "leave out --test-size and --test-output"
        )
    n = len(labels.classes)
    sizes, tested = (np.bincount(some, minlength=n)[:n] for some in (strata, strata[is_test]))
    shares = {code: tested[code] / sizes[code] for code in np.flatnonzero(sizes).tolist()}
    shown = [f"{shares[c]:.1%} of {labels.listed([c])}" for c in list(shares)[:_MOST_SHOWN]]
    say(f"set aside {np.count_nonzero(is_test):,} rows for testing: {', '.join(shown)}")
    if labels.noun != "label" and not tested.all():
        untested = labels.listed(np.flatnonzero(tested == 0).tolist())
        say(f"warning: the test rows have none of {untested}, which has too few {unit}s")
    is_off = abs(tested - share * sizes) > np.maximum(1, _TOLERANCE * share * sizes)
    if off := np.flatnonzero(is_off & (tested > 0)).tolist():
        say(
            f"warning: the share that is set aside of {labels.listed(off)} is far from "
            f"{share:.1%}, since groups stay whole. Another --seed may come nearer."
        )
    names = labels.classes.tolist()
    return {str(names[code]): float(found) for code, found in shares.items()}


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
