"""One-hot columns, for an outside estimator that takes only numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

# A column gets an indicator for at most this many levels, so that ids and free text stay narrow.
_MOST_LEVELS = 64


def common_levels(codes: np.ndarray) -> Any:
    """A CSR array with an indicator for each of the commonest levels of each column of codes.

    Levels are ordered by their count and first row, since each container numbers them its own way.
    """
    from scipy import sparse

    parts = []
    for column in codes.T:
        _, first_rows, level, counts = np.unique(
            column, return_index=True, return_inverse=True, return_counts=True
        )
        rank = np.lexsort((first_rows, -counts)).argsort()[level]
        rows = np.flatnonzero(rank < _MOST_LEVELS).astype(np.int32)
        cells = np.ones(len(rows)), (rows, rank[rows].astype(np.int32))
        parts.append(sparse.csr_array(cells, (len(column), min(len(counts), _MOST_LEVELS))))
    return sparse.hstack(parts, format="csr")
