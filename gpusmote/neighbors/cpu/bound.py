"""What an engine's reported distances say about the exact ones, and the reverse.

Its twin is ``Bound`` in ``kernels/certify.cu``.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpusmote.devices import Array
from gpusmote.neighbors.engines.base import Engine, Points

# This is more than all the squares that an exact distance may lose to underflow.
VANISHED = 2.0**-1000


class Bound(NamedTuple):
    """An engine's error, for queries with the given lengths among the points."""

    engine: Engine
    points: Points
    lengths: Array

    def of(self, some: Any) -> Bound:
        """The bound for some of the queries."""
        return self._replace(lengths=self.lengths[some])

    def _scaled(self, squared: Array) -> Array:
        return squared * self.points.scale * self.points.scale  # Its square could overflow.

    def _error(self, squared: Array) -> Array:
        return self.engine.error(np.sqrt(squared), self.lengths, self.points)

    def most(self, exact: Array, margin: int = 1) -> Array:
        """The most that the engine reports for a row at an exact squared distance."""
        squared = self._scaled(exact + VANISHED)
        return squared + margin * self._error(squared)

    def is_broken(self, reported: Array, exact: Array) -> Array:
        """Whether some distance was reported as more than :meth:`most`."""
        # The error at no distance is the least, and is quick to check.
        suspect = (reported > self._scaled(exact) + self.most(0.0)).any()
        return suspect and (reported > self.most(exact)).any()

    def guess(self, reported: Array) -> Array:
        """What the exact squared distance is unlikely to exceed. No result depends on this."""
        squared = np.maximum(reported, 0)
        return (squared + 2 * self._error(squared)) / self.points.scale / self.points.scale


def bound_for(engine: Engine, points: Points, rows: np.ndarray) -> Bound:
    return Bound(engine, points, np.sqrt(points.norms[rows].astype(np.float64)))
