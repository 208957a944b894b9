"""Chooses the edges that cut a regression target into ranges, as ``numpy.digitize`` reads them."""

from __future__ import annotations

import numpy as np

#: The fewest rows from which a class can grow under the default ``k_neighbors``.
ENOUGH_ROWS = 6
_WHISKER_LENGTH = 1.5  # This is Tukey's, in interquartile ranges.
_FLOAT_DIGITS = 17


def at_whiskers(values: np.ndarray) -> np.ndarray:
    """Edges that set apart the values beyond a box plot's whiskers, on the sides that have some."""
    with np.errstate(over="ignore"):
        first, third = np.quantile(values, [0.25, 0.75])
        reach = _WHISKER_LENGTH * (third - first)
        is_low, is_high = values < first - reach, values > third + reach
    # A range starts at its edge, so each edge is the least value above the cut.
    edges = [values[~is_low].min()] if is_low.any() else []
    if is_high.any():
        edges.append(values[is_high].min())
    return np.array(edges, np.float64)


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
