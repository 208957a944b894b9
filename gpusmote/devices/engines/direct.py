"""Shortlists from float64 products of the rows as they are.

A pair costs more here than in the BLAS engine, but rows need no preparing, and lists seldom need
exact distances. That suits few queries, and few or long rows.
"""

from __future__ import annotations

import functools

import numpy as np

from gpusmote.devices.base import Array, Device
from gpusmote.devices.cpu import Cpu, take_rows
from gpusmote.devices.engines import tournament
from gpusmote.devices.engines.base import Engine, Jobs, Points

_WORK_TO_SHARE = 3e7  # multiply-adds, under which starting threads costs more than it saves
_NARROW = 24
_MOST_SQUARE_ROWS = 2048


class Direct(Engine):
    """The native CPU engine for short searches. A job has one span."""

    settles = True

    def __init__(self, device: Device, *, bare: bool) -> None:
        super().__init__(device, np.float64)
        self.takes_bare_rows = bare

    def error(self, radius: Array, length: Array, dims: int) -> Array:
        rounding = super().error(radius, length, dims)
        cut = 2.0 ** (tournament.POSITION_BITS - 51)  # from a distance, to make its key
        return rounding + (radius * radius + rounding) * cut + 2.0**-1040

    def shortlist(
        self, points: Points, jobs: Jobs, m: int, ceiling: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        coords, norms, dims, _ = points
        n, square = len(coords), None
        is_wide = dims >= self.device.threads * n and n <= _MOST_SQUARE_ROWS
        if is_wide and len(jobs.spans) == 1 and 2 * len(jobs.queries) > n:
            square = self._square(coords)

        def product(span: range, queries: np.ndarray, out: np.ndarray) -> None:
            rows = slice(span.start, span.stop)
            if square is None:
                _cross_terms(coords, rows, queries, out)
            else:
                np.multiply(square[rows].take(queries, axis=1), -2, out=out)
            if len(queries) > _NARROW:
                out += norms[rows, None]
                out += norms.take(queries)
            else:  # NumPy pays for each row that it broadcasts over, and BLAS does not
                down, across = np.ones((2, len(span))), np.ones((2, len(queries)))
                down[0], across[1] = norms[rows], norms.take(queries)
                out += down.T @ across

        work = dims if square is None else 1
        return tournament.shortlist(self.device, product, self.dtype, work, jobs, m)

    def _square(self, rows: np.ndarray) -> np.ndarray:
        """``rows @ rows.T`` for rows longer than their number. BLAS computes only half of it."""
        n, dims = rows.shape
        device = self.device if n * n * dims > _WORK_TO_SHARE else Cpu(threads=1)
        width = min(-(-dims // device.threads), max(4 * n, 4096))

        def product(start: int) -> np.ndarray:
            some = _wide(rows[:, start : start + width])
            return some @ some.T

        return functools.reduce(np.add, device.map(product, range(0, dims, width), "neighbours"))


def _cross_terms(coords: np.ndarray, rows: slice, queries: np.ndarray, out: np.ndarray) -> None:
    """Write -2 y·q, with a row for each y and a column for each q."""
    for start in range(0, coords.shape[1], tournament.MOST_COLUMNS):
        some = coords[:, start : start + tournament.MOST_COLUMNS]
        folded = np.multiply(take_rows(some, queries), -2, dtype=np.float64)
        if start:
            out += _wide(some[rows]) @ folded.T
        else:
            np.matmul(_wide(some[rows]), folded.T, out=out)


def _wide(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64, copy=False)
