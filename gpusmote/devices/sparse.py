"""Makes new rows of a CSR array, with the dense arithmetic on the cells that a parent stores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.devices import numbers
from gpusmote.devices.base import Block, Device, Parents

# Each thread makes this many pieces at a time, so that the pieces never exist all at once.
_WAVE = 8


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
        lengths = np.diff(both.indptr)
        child = np.empty_like(start)
        is_copied = (start != start) | (end != end)
        if len(copied_columns):
            is_copied |= np.isin(both.indices, copied_columns)
        is_copied |= np.repeat(seed == neighbor, lengths)
        if both.nnz:
            numbers.blend(start, end, np.repeat(step, lengths), block.kind, child)
        for is_chosen in angles if both.nnz else ():
            row = np.repeat(np.arange(len(seed)), lengths)
            in_angle = is_chosen.take(both.indices) & ~is_copied
            first, last = (np.where(in_angle, side, 0) for side in (start, end))
            stretched = np.empty_like(child)
            has_length = _stretched(first, last, row, step, block.kind, stretched)
            np.copyto(child, np.where(has_length[row], stretched, start), where=in_angle)
        np.copyto(child, start, where=is_copied)
        return sparse.csr_array((child, both.indices, both.indptr), both.shape)

    rows = np.append(parents.seed, parents.neighbor[parents.neighbor != parents.seed])
    most_cells = int((matrix.indptr[rows + 1] - matrix.indptr[rows]).sum())
    parts = device.slices(len(parents.seed), 2 * matrix.nnz // matrix.shape[0] + 1)

    def pieces() -> Iterator[Any]:
        if after_originals:
            yield matrix
        step = _WAVE * device.threads
        for start in range(0, len(parts), step):
            yield from device.map(make, parts[start : start + step], "new rows")

    return _stacked(pieces(), matrix, most_cells + (matrix.nnz if after_originals else 0))


def _aligned(first: Any, second: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """A CSR array with the cells that either stores, and the value of each in those cells.

    Both are overwritten. Their cells are numbered from 1, those of ``second`` in the upper 32 bits,
    so that their sum says where each value goes.
    """
    zero = np.zeros(1, first.dtype)
    start, end = np.append(zero, first.data), np.append(zero, second.data)
    first.data, second.data = np.arange(1, len(start)), np.arange(1, len(end)) << 32
    both = first + second
    return both, start.take(both.data & 0xFFFFFFFF), end.take(both.data >> 32)


def _stacked(pieces: Iterable[Any], like: Any, most_cells: int) -> Any:
    """Some CSR arrays, one below another. Room that they do not fill never becomes resident."""
    index_type = np.int32 if max(most_cells, like.shape[1]) < 2**31 else np.int64
    data, indices = np.empty(most_cells, like.dtype), np.empty(most_cells, index_type)
    ends, start = [np.zeros(1, np.int64)], 0
    for piece in pieces:
        stop = start + piece.nnz
        data[start:stop], indices[start:stop] = piece.data[: piece.nnz], piece.indices[: piece.nnz]
        ends.append(piece.indptr[1:] + np.int64(start))
        start = stop
    data.resize(start, refcheck=False)
    indices.resize(start, refcheck=False)
    indptr = np.concatenate(ends, dtype=index_type)
    return sparse.csr_array((data, indices, indptr), (len(indptr) - 1, like.shape[1]))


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
