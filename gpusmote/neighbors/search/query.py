"""What a search is asked."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpusmote.devices import Array, Device


def count_below(numbers: range | Array, edges: np.ndarray) -> np.ndarray:
    """On the host, how many of some ascending numbers, on any device, are below each edge."""
    if isinstance(numbers, range):
        return (edges - numbers.start).clip(0, len(numbers))
    if isinstance(numbers, np.ndarray):
        return numbers.searchsorted(edges)
    return numbers.searchsorted(np.asarray(edges, like=numbers)).get()


class Query(NamedTuple):
    """Find the ``k`` nearest rows of each of ``rows`` in its pool, itself included if it is there.

    A space is cut at ``edges`` into segments. The rows of segment ``s`` look in segment
    ``pools[s]``. ``rows`` ascend, and are on the host or on the space's device. The other arrays
    are on the host.
    """

    rows: Array
    k: int
    edges: np.ndarray
    pools: np.ndarray

    def on(self, device: Device) -> Query:
        """This query with its rows on ``device``. They must be there, or on the host."""
        rows = self.rows
        if not (device.is_gpu and isinstance(rows, np.ndarray)):
            return self
        is_every_row = rows[-1] == len(rows) - 1
        rows = device.xp.arange(len(rows)) if is_every_row else device.upload(rows)
        return self._replace(rows=rows)

    def segments(self, rows: np.ndarray) -> np.ndarray:
        return self.edges.searchsorted(rows, side="right") - 1

    @property
    def starts(self) -> np.ndarray:
        """The number of each segment's first query, and then the number of queries."""
        return count_below(self.rows, self.edges)

    @property
    def spans(self) -> np.ndarray:
        """The (start, stop) of the pool of each segment."""
        return np.array([self.edges[self.pools], self.edges[self.pools + 1]]).T

    @property
    def sizes(self) -> np.ndarray:
        """The size of the pool of each segment."""
        return (self.edges[1:] - self.edges[:-1])[self.pools]

    @property
    def pairs(self) -> int:
        """The sizes of all rows' pools, added up."""
        return int(self.segment_pairs.sum())

    @property
    def segment_pairs(self) -> np.ndarray:
        """For each segment, its number of queries times the size of its pool."""
        if len(self.pools) == 1:
            return self.edges[1:] * len(self.rows)
        return np.diff(self.starts) * self.sizes

    @property
    def one_pool(self) -> bool:
        """Whether every row looks in the first segment."""
        return not self.pools.any()
