"""The rows that random under-sampling keeps, which are others in each epoch."""

from __future__ import annotations

import numpy as np

from gpusmote.core.problem import Problem
from gpusmote.devices import rng


class Subsets:
    """Each class is a ring of its rows, and an epoch goes on from where the last one stopped.

    ``first`` are the rows of epoch 0, in order of class. With ``replacement``, each later epoch
    draws its rows anew instead.
    """

    def __init__(self, problem: Problem, first: np.ndarray, replacement: bool) -> None:
        target, codes = problem.target, range(len(problem.target.classes))
        self._counts = np.bincount(target.codes[first], minlength=len(codes))
        self._sizes = target.counts.astype(np.int64)
        self._key = rng.subkey(problem.key, 2)
        self._first = first if replacement else None
        self._is_drawn = np.isin(codes, list(problem.requested))
        if replacement:
            self._rings = np.concatenate([target.rows(code) for code in codes])
            return
        is_later = np.ones(problem.table.n_rows, bool)
        is_later[first] = False
        self._rings = np.empty(len(is_later), np.int32)
        rings = np.split(self._rings, self._sizes.cumsum()[:-1])
        for code, kept in enumerate(np.split(first, self._counts.cumsum()[:-1])):
            rings[code][: len(kept)] = kept
            if len(kept) < self._sizes[code]:
                rows = target.rows(code)[problem.shuffled(code, int(self._sizes[code]))]
                rings[code][len(kept) :] = rows[is_later[rows]]

    def __len__(self) -> int:
        return int(self._counts.sum())

    def rows(self, epoch: int, positions: np.ndarray) -> np.ndarray:
        """The rows of X at some positions of an unshuffled epoch."""
        if self._first is not None and epoch == 0:
            return self._first[positions]
        counts, sizes = self._counts, self._sizes
        codes = counts.cumsum().searchsorted(positions, "right")
        shifts = counts * (epoch % sizes) - (counts.cumsum() - counts)
        places = (positions + shifts[codes]) % sizes[codes]
        if self._first is not None:
            words = rng.words(rng.subkey(self._key, epoch), positions)
            drawn = rng.below(words, sizes[codes].astype(np.uint64))
            places = np.where(self._is_drawn[codes], drawn, places)
        return self._rings[(sizes.cumsum() - sizes)[codes] + places].astype(np.int64)

    def digest_parts(self) -> list[np.ndarray]:
        """All that decides the rows of every epoch, given the random seed."""
        drawn = [] if self._first is None else [self._first, self._is_drawn]
        return [self._counts, self._rings, *drawn]
