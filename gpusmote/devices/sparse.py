"""Makes new rows of a CSR array, with the dense arithmetic on the cells that a parent stores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.devices import numbers
from gpusmote.devices.base import Block, Device, Parents

# A large output is made in this many waves, so that its pieces never exist all at once.
_WAVES = 16
_LEAST_WAVE = 8  # A wave has at least this many pieces for each thread.


def interpolate(
    device: Device,
    block: Block,
    parents: Parents,
    angles: Sequence[np.ndarray],
    after_originals: bool = False,
    copied_columns: Sequence[int] = (),
) -> Any:
    """The CSR array of the rows that ``parents`` describe, after the block's own if so asked.

    A cell is the seed's in ``copied_columns``, and where either parent's is NaN. Each of
    ``angles`` marks some columns in which a row gets a length between its parents'.
    """
    matrix = block.data

    def make(part: slice) -> Any:
        seed, neighbor, step, _ = parents.part(part)
        both, start, end = _aligned(matrix[seed], matrix[neighbor])
        row = np.repeat(np.arange(len(seed)), np.diff(both.indptr))
        moved = seed != neighbor
        child = np.empty_like(start)
        is_copied = (start != start) | (end != end)
        if len(copied_columns):
            is_copied |= np.isin(both.indices, copied_columns)
        is_copied |= ~moved[row]
        if len(row):
            numbers.blend(start, end, step[row], block.kind, child)
        for is_chosen in angles if len(row) else ():
            in_angle = is_chosen.take(both.indices) & ~is_copied
            first, last = (np.where(in_angle, side, 0) for side in (start, end))
            stretched = np.empty_like(child)
            has_length = _stretched(first, last, row, step, block.kind, stretched)
            np.copyto(child, np.where(has_length[row], stretched, start), where=in_angle)
        np.copyto(child, start, where=is_copied)
        return sparse.csr_array((child, both.indices, both.indptr), both.shape)

    parts = device.slices(len(parents.seed), matrix.nnz // matrix.shape[0] + 1)
    size = max(len(parts) // _WAVES, _LEAST_WAVE * device.threads)

    def wave(start: int) -> list[Any]:
        made = device.map(make, parts[start : start + size], "new rows")
        return [matrix, *made] if after_originals and not start else made

    waves = map(wave, range(0, max(1, len(parts)), size))
    return _stacked(waves, matrix.dtype, matrix.shape[1])


def _aligned(first: Any, second: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """A CSR array with the cells that either stores, and the value of each in those cells.

    Both are overwritten. Their cells are numbered from 1, those of ``second`` as imaginary, so
    that their sum says where each value goes.
    """
    zero = np.zeros(1, first.dtype)
    start, end = np.append(zero, first.data), np.append(zero, second.data)
    first.data, second.data = np.arange(1.0, len(start)), np.arange(1.0, len(end)) * 1j
    both = first + second
    from_first, from_second = both.data.real.astype(np.int64), both.data.imag.astype(np.int64)
    return both, start.take(from_first), end.take(from_second)


def _stacked(waves: Iterable[list[Any]], dtype: np.dtype, width: int) -> Any:
    """The CSR arrays of each wave, one below another, in arrays that grow in place."""
    data, indices = np.empty(0, dtype), np.empty(0, np.int32 if width < 2**31 else np.int64)
    ends = [np.zeros(1, np.int64)]
    for pieces in waves:
        start = len(data)
        for grown in (data, indices):
            grown.resize(start + sum(piece.nnz for piece in pieces), refcheck=False)
        for piece in pieces:
            stop = start + piece.nnz
            data[start:stop] = piece.data[: piece.nnz]
            indices[start:stop] = piece.indices[: piece.nnz]
            ends.append(piece.indptr[1:] + np.int64(start))
            start = stop
    indptr = np.concatenate(ends, dtype=indices.dtype if len(data) < 2**31 else np.int64)
    return sparse.csr_array((data, indices, indptr), (len(indptr) - 1, width))


def _stretched(
    start: np.ndarray,
    end: np.ndarray,
    row: np.ndarray,
    step: np.ndarray,
    kind: str,
    out: np.ndarray,
) -> np.ndarray:
    """Write blends with lengths between their parents'; return which rows have such a length."""
    start, end = start.astype(np.float64), end.astype(np.float64)
    unit, child = np.zeros(len(step)), np.empty_like(start)
    numbers.blend(start, end, step[row], "float64", child)
    with np.errstate(all="ignore"):  # rows that are only copied may hold anything
        np.maximum.at(unit, row, np.maximum(np.abs(start), np.abs(end)))
        factor = numbers.length_factors(
            start / unit[row],
            end / unit[row],
            step,
            step[row],
            lambda v: np.bincount(row, v, len(step)),
        )
        out[...] = numbers.narrow(child * factor[row], kind)
    return factor > 0
