"""Puts shares, names and rows into a report's sentences."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from gpusmote.reporting.render.markup import shown

_LISTED = 6


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share if share >= 1 else min(share, 0.999):.1%}"  # Only all rows are 100%.


def percent_range(shares: Iterable[float]) -> str:
    """One share, or the least and the greatest of several."""
    ordered = sorted(shares)
    low, high = percent(ordered[0]), percent(ordered[-1])
    return low if low == high else f"{low} to {high}"


def listed(words: Sequence[str], most: int = _LISTED) -> str:
    """Such as "a", "a and b", or "a, b, c and 9 more"."""
    if len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def quoted(name: Any) -> str:
    """A column's name or a level, in quotes if it is text."""
    if isinstance(name, str):
        return f'"{shown(name)}"'
    return "a missing value" if name is None else shown(str(name))


def columns_named(names: Sequence[Any]) -> str:
    word = "column" if len(names) == 1 else "columns"
    return f"{word} {listed([quoted(name) for name in names])}"


def column_title(name: Any) -> str:
    return name if isinstance(name, str) else f"column {name}"


def row_named(label: Any, position: int, index_is_unique: bool) -> str:
    """A row's index label, and its position too where other rows may have that label."""
    name = shown(str(label))
    return name if index_is_unique else f"{name} (position {position})"
