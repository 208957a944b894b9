"""Chooses the edges that cut a regression target into ranges, as ``numpy.digitize`` reads them."""

from __future__ import annotations

import numpy as np

#: The fewest rows from which a class can grow under the default ``k_neighbors``.
ENOUGH_ROWS = 6
_WHISKER_LENGTH = 1.5  # This is Tukey's, in interquartile ranges.
# With no outlier, a tail has a tenth of the rows. None has over a third, so none is the largest.
_PLAIN_TAIL, _LARGEST_TAIL = 10, 3


def at_tails(values: np.ndarray, enough: int) -> np.ndarray:
    """Edges that set apart the values over halfway from the median to a box plot's whiskers.

    A tail takes in further values until it has ``enough`` rows. One that cannot is given up, unless
    there is no other.
    """
    ordered, n = np.sort(values), len(values)  # This is quicker than numpy.quantile's partition.
    with np.errstate(over="ignore", invalid="ignore"):
        first, median, third = (_quantile(ordered, share) for share in (0.25, 0.5, 0.75))
        reach = _WHISKER_LENGTH * (third - first)
        low, high = first - reach, third + reach
        below = int(ordered.searchsorted(low / 2 + median / 2))
        above = n - int(ordered.searchsorted(high / 2 + median / 2, "right"))
    if low <= ordered[0] and ordered[-1] <= high:
        below, above = (max(size, n // _PLAIN_TAIL, 1) for size in (below, above))

    # A cut never parts equal values.
    cuts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    below = _tail_size(cuts, below, enough, n)
    above = _tail_size(n - cuts[::-1], above, enough, n)
    least = enough if max(below, above) >= enough else 1
    # A range starts at its edge, so each edge is the least value above a cut.
    return ordered[[cut for cut, size in ((below, below), (n - above, above)) if size >= least]]


def _tail_size(possible: np.ndarray, wanted: int, enough: int, n_rows: int) -> int:
    """The least of some ascending sizes that is as large as wanted, or else the largest allowed."""
    allowed = possible[possible <= n_rows / _LARGEST_TAIL]
    if not wanted or not len(allowed):
        return 0
    return int(allowed.take(allowed.searchsorted(max(wanted, enough)), mode="clip"))


def _quantile(ordered: np.ndarray, share: float) -> float:
    below, fraction = divmod(share * (len(ordered) - 1), 1)
    return np.quantile(ordered[int(below) : int(below) + 2], fraction)
