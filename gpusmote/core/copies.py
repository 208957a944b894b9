"""Finds the steps at which a new row is an exact copy of a parent."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.containers import Table
from gpusmote.devices import Cpu


def longest_steps(table: Table, seeds: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """For each seed and each of its neighbours, the longest step that changes none of its numbers.

    That is 1 if their numbers are equal, 0 if some float differs, and else as far as whole numbers
    are rounded back. A gap on either side leaves the seed's cell as it is.
    """
    if not table.schema.n_numbers:
        return np.ones(neighbors.shape)
    device, is_whole = table.device, table.whole_numbers()
    whole, floats = np.flatnonzero(is_whole), np.flatnonzero(~is_whole)
    is_used = np.zeros(table.n_rows, bool)
    is_used[seeds] = is_used[neighbors] = True
    place = is_used.cumsum() - 1
    own, other = place[seeds].repeat(neighbors.shape[1]), place[neighbors.ravel()]
    steps = np.zeros(len(own))

    with device.work_space(), np.errstate(over="ignore"):
        values = table.gather(np.flatnonzero(is_used))
        # One column of floats tells most pairs apart, so the rest seldom leave their device.
        first_floats = device.download(values[:, device.upload(floats[:1])])
        pairs = np.flatnonzero(_widest(first_floats, own, other) == 0)
        if len(pairs):
            values = device.download(values)
        for part in Cpu().slices(len(pairs), 1 if table.sparse else len(is_whole)):
            some = pairs[part]
            rounded, others = (_widest(values, own[some], other[some], c) for c in (whole, floats))
            steps[some] = np.where(others > 0, 0, 0.5 / np.maximum(rounded, 0.5))
    return steps.reshape(neighbors.shape)


def _widest(
    values: Any, first: np.ndarray, second: np.ndarray, columns: Any = slice(None)
) -> np.ndarray:
    """For pairs of rows of a host matrix, their largest difference in some columns, gaps aside."""
    differences = abs(values[first] - values[second])[:, columns]
    if isinstance(differences, np.ndarray):
        return np.fmax.reduce(differences, axis=1, initial=0)
    widest, cells = np.zeros(len(first)), differences.tocoo()
    np.fmax.at(widest, cells.row, cells.data)
    return widest
