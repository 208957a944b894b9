"""Finds the steps at which a new row is an exact copy of a parent."""

from __future__ import annotations

import numpy as np

from gpusmote.containers import Table


def longest_steps(table: Table, seeds: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """For each seed and each of its neighbours, the longest step that changes none of its numbers.

    That is 1 if their numbers are equal, 0 if some float differs, and else as far as whole numbers
    are rounded back. A gap on either side leaves the seed's cell as it is.
    """
    steps = np.ones(neighbors.shape)
    if not table.schema.n_numbers:
        return steps
    device, is_whole = table.device, table.whole_numbers()
    kinds = [np.flatnonzero(is_whole), np.flatnonzero(~is_whole)]

    def widest_gaps(part: slice) -> np.ndarray:
        """The largest difference among the whole numbers, and among the others."""
        own, found = table.gather(seeds[part]), np.zeros((2, *neighbors[part].shape))
        for rank, rows in enumerate(neighbors[part].T):
            gaps = abs(table.gather(np.ascontiguousarray(rows)) - own)
            cells = gaps.data if table.sparse else gaps
            cells[cells != cells] = 0
            for kind, columns in enumerate(kinds):
                if len(columns):
                    some = (
                        gaps if len(columns) == len(is_whole) else gaps[:, device.upload(columns)]
                    )
                    widest = some.max(axis=1)
                    widest = widest.toarray().ravel() if table.sparse else device.download(widest)
                    found[kind, :, rank] = widest
        return found

    with device.work_space(), np.errstate(over="ignore"):
        for part in device.slices(len(seeds), 1 if table.sparse else len(is_whole)):
            whole, others = widest_gaps(part)
            steps[part] = np.where(others > 0, 0, 0.5 / np.maximum(whole, 0.5))
    return steps
