"""Chooses the edges that cut a regression target into ranges, as ``numpy.digitize`` reads them."""

from __future__ import annotations

import numpy as np

#: The fewest rows from which a class can grow under the default ``k_neighbors``.
ENOUGH_ROWS = 6
_WHISKER_LENGTH = 1.5  # This is Tukey's, in interquartile ranges.
_FLOAT_DIGITS = 17


def at_whiskers(values: np.ndarray) -> np.ndarray:
    """Edges that set apart the values beyond a box plot's whiskers, on the sides that have some."""
    ordered = np.sort(values)  # This is quicker than numpy.quantile's own partition.
    with np.errstate(over="ignore", invalid="ignore"):
        first, third = _quantile(ordered, 0.25), _quantile(ordered, 0.75)
        reach = _WHISKER_LENGTH * (third - first)
        cuts = ordered.searchsorted(first - reach), ordered.searchsorted(third + reach, "right")
    # A range starts at its edge, so each edge is the least value above a cut.
    return ordered[[cut for cut in cuts if 0 < cut < len(ordered)]]


def _quantile(ordered: np.ndarray, share: float) -> float:
    below, fraction = divmod(share * (len(ordered) - 1), 1)
    return np.quantile(ordered[int(below) : int(below) + 2], fraction)


def can_grow(values: np.ndarray, edges: np.ndarray | list[float]) -> bool:
    """Whether these edges make several ranges, all with enough rows for the default neighbours."""
    counts = np.bincount(np.digitize(values, edges))
    counts = counts[counts > 0]
    return len(counts) > 1 and counts.min() >= ENOUGH_ROWS


def suggested(values: np.ndarray) -> list[float] | None:
    """For advice: a short number that sets apart about the highest tenth, if that can grow."""
    size = min(max(ENOUGH_ROWS, len(values) // 10), len(values))
    least = np.partition(values, -size)[-size]
    most_rows = 2 * np.count_nonzero(values >= least)
    for digits in range(2, _FLOAT_DIGITS + 1):
        edge = float(f"{least:.{digits}g}")
        if size / 2 <= np.count_nonzero(values >= edge) <= most_rows and can_grow(values, [edge]):
            return [edge]
    return None
