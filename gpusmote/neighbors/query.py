"""What a search is asked."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Query(NamedTuple):
    """Find the ``k`` nearest rows of each of ``rows`` in its pool, itself included if it is there.

    A space is cut at ``edges`` into segments. The rows of segment ``s`` look in segment
    ``pools[s]``. ``rows`` ascend. All are host arrays.
    """

    rows: np.ndarray
    k: int
    edges: np.ndarray
    pools: np.ndarray
    #: Whether a distance before the k-th may be any number that keeps the order and its ties.
    order_only: bool = False

    def segments(self, rows: np.ndarray) -> np.ndarray:
        return self.edges.searchsorted(rows, side="right") - 1

    def spans(self, rows: np.ndarray) -> np.ndarray:
        """The (start, stop) of the pool of each of these rows."""
        pool = self.pools[self.segments(rows)]
        return np.stack([self.edges[pool], self.edges[pool + 1]], axis=1)

    @property
    def sizes(self) -> np.ndarray:
        """The size of the pool of each segment."""
        return (self.edges[1:] - self.edges[:-1])[self.pools]

    @property
    def pairs(self) -> int:
        """The sizes of all rows' pools, added up."""
        ends = self.rows.searchsorted(self.edges)
        return int((ends[1:] - ends[:-1]) @ self.sizes)

    @property
    def one_pool(self) -> bool:
        """Whether every row looks in the first segment."""
        return not self.pools.any()
