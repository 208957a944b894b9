"""Turns ``sampling_strategy`` into a number of rows for each class."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from gpusmote.core.targets.base import Target
from gpusmote.errors import Either, Message

OVER, UNDER, CLEAN = "over-sampling", "under-sampling", "clean-sampling"
_PERCENTAGE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*")


def _forms(kind: str) -> Message:
    """The forms that a strategy of this kind may have."""
    names = (
        f"'auto', {'minority' if kind == OVER else 'majority'!r}, 'not minority', 'not majority'"
    )
    if kind == CLEAN:
        rest = Either(", 'all', a list of classes or a function of y", " or 'all'")
        return Message(names + "{rest}", rest=rest)
    amount = "a percentage such as '200%', " if kind == OVER else ""
    rest = Either("a dict of final counts or a function of y", "or final counts as LABEL=COUNT")
    return Message(names + ", 'all', " + amount + "a ratio in (0, 1], {rest}", rest=rest)


def is_percentage(strategy: Any) -> bool:
    return isinstance(strategy, str) and _PERCENTAGE.fullmatch(strategy) is not None


def requested_counts(strategy: Any, target: Target, kind: str) -> dict[int, int]:
    """By ascending class code: the rows to add (over-sampling) or to keep (under-sampling).

    For cleaning, only the keys matter.
    """
    if callable(strategy):
        strategy = strategy(target.classes[target.codes])
        if kind == CLEAN and isinstance(strategy, Mapping):
            strategy = list(strategy)
    counts = target.counts.tolist()
    final: dict[int, int] | None = None
    if isinstance(strategy, str):
        final = _from_text(strategy, counts, kind)
    elif kind == CLEAN:
        if isinstance(strategy, (list, tuple, set, np.ndarray)):
            final = dict.fromkeys(_codes(strategy, target), min(counts))
    elif isinstance(strategy, Mapping):
        final = dict(zip(_codes(strategy, target), strategy.values(), strict=True))
    elif isinstance(strategy, numbers.Real) and not isinstance(strategy, bool):
        final = _from_ratio(strategy, counts, kind)
    if final is None:
        raise ValueError(
            Message(
                "{sampling_strategy} for {kind} must be {forms}; got {value}.",
                kind=kind,
                forms=_forms(kind),
                value=repr(strategy),
            )
        )

    for code, count in final.items():
        _check_count(count, counts[code], target, code, kind)
    if kind == OVER:
        return {code: int(final[code]) - counts[code] for code in sorted(final)}
    return {code: int(final[code]) for code in sorted(final)}


def is_auto(strategy: Any) -> bool:
    return isinstance(strategy, str) and strategy == "auto"


def doubling(counts: np.ndarray) -> np.ndarray:
    """The rows that double each class, or that bring it up to the largest if those are fewer."""
    return np.minimum(counts, counts.max() - counts)


def _codes(wanted: Iterable[Any], target: Target) -> list[int]:
    codes = [target.code_of(label) for label in wanted]
    if unknown := [label for label, code in zip(wanted, codes, strict=True) if code is None]:
        raise ValueError(
            f"sampling_strategy names {target.plural} that are not present in y: {unknown}. "
            f"y has {target.classes[:20].tolist()}."
        )
    return [code for code in codes if code is not None]


def _from_text(text: str, counts: list[int], kind: str) -> dict[int, int] | None:
    every = set(range(len(counts)))
    majority, minority = {counts.index(max(counts))}, {counts.index(min(counts))}
    if kind == OVER and (match := _PERCENTAGE.fullmatch(text)):
        growth = 1 + Fraction(match[1]) / 100
        return {code: math.floor(counts[code] * growth) for code in every - majority}
    named = {"all": every, "not majority": every - majority, "not minority": every - minority}
    if kind == OVER:
        named |= {"auto": every - majority, "minority": minority}
    else:
        named |= {"auto": every - minority, "majority": majority}
    size = max(counts) if kind == OVER else min(counts)
    return dict.fromkeys(named[text], size) if text in named else None


def _from_ratio(ratio: Any, counts: list[int], kind: str) -> dict[int, int] | None:
    if not 0 < ratio <= 1:
        return None
    # The nudge undoes the ratio's own rounding: 0.29 of 100 is 29.
    nudge = 1 + 4 * float(np.finfo(ratio.dtype if isinstance(ratio, np.floating) else float).eps)
    # A class that is at least as balanced as the ratio asks stays as it is.
    if kind == OVER:
        largest, floor = counts.index(max(counts)), math.floor(max(counts) * float(ratio) * nudge)
        return {code: max(count, floor) for code, count in enumerate(counts) if code != largest}
    smallest, cap = counts.index(min(counts)), min(counts) / float(ratio) * nudge
    return {code: math.floor(min(n, cap)) for code, n in enumerate(counts) if code != smallest}


def _is_count(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not value < 0 and value % 1 == 0


def _check_count(count: Any, present: int, target: Target, code: int, kind: str) -> None:
    if not _is_count(count):
        fault = "a count must be a whole number, and not negative"
    elif kind == OVER and count < present:
        fault = f"it already has {present:,} and over-sampling only adds rows; ask for more"
    elif kind == UNDER and count > present:
        fault = f"it has only {present:,} and under-sampling only removes rows; ask for fewer"
    else:
        return
    raise ValueError(
        Message(
            "{sampling_strategy} asks for {count} rows of {name}, but {fault}.",
            count=repr(count),
            name=target.listed([code]),
            fault=fault,
        )
    )


def apportion(count: int, weights: np.ndarray, tie_order: np.ndarray) -> np.ndarray:
    """Whole shares of ``count`` in proportion to integer ``weights``, by largest remainder."""
    total = int(weights.sum())
    whole, rest = divmod(count, total)
    shares, remainders = np.divmod(weights * rest, total)
    shares += weights * whole
    shares[np.lexsort((tie_order, -remainders))[: count - int(shares.sum())]] += 1
    return shares
