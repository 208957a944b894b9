"""A regression target, whose ranges act as classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpusmote.containers import Table
from gpusmote.core.plan import Plan
from gpusmote.core.targets import bins
from gpusmote.core.targets.base import Target, host_values
from gpusmote.errors import Either, Message, Row
from gpusmote.schema.levels import factorize


class Ranges(Target):
    """Numbers, cut at ``edges`` or, for "auto", into a middle and tails of ``enough`` rows or more.

    A class is a range that has rows. Its label is the number that ``numpy.digitize`` gives it.
    """

    noun, plural = "range", "ranges"

    def __init__(self, table: Table, edges: Any, enough: int) -> None:
        values, is_auto = _numbers(table), isinstance(edges, str)
        self.edges = bins.at_tails(values, enough) if is_auto else np.array(edges, np.float64)
        super().__init__(table, *factorize(np.digitize(values, self.edges), table.device))
        if len(self.classes) < 2:
            raise ValueError(_one_range_message(values, edges))

    def name(self, code: int) -> str:
        number = int(self.classes[code])
        low = f"{self.edges[number - 1]:.12g} <= " if number else ""
        high = f" < {self.edges[number]:.12g}" if number < len(self.edges) else ""
        return f"{number} ({low}y{high})"

    def plan_for_y(self, plan: Plan) -> Plan:
        # Only the parents and steps carry over. The rest of the plan is about the columns of X.
        return Plan(plan.n_rows, plan.codes, plan.counts, plan.tables)


def _numbers(table: Table) -> np.ndarray:
    """y in float64 on the host. Raises unless it is one finite number a row."""
    if len(table.shape) > 2 or table.n_features != 1:
        raise ValueError(
            Message(
                "SMOTER takes one number a row as {y}, but {y} has shape {shape}. Pass one of its "
                "columns, or for a multilabel target use {MLSMOTE}.",
                shape=table.shape,
            )
        )
    values = host_values(table).reshape(-1)
    if values.dtype.kind not in "iuf" or table.schema.times:
        raise ValueError(
            Message(
                "SMOTER takes numbers as {y}, and not text, categories, booleans or times. Convert "
                "{y} to numbers, or for class labels use {SMOTE}."
            )
        )
    values = values.astype(np.float64, copy=False)
    if not (is_finite := np.isfinite(values)).all():
        raise ValueError(
            Message(
                "{y} has NaN, infinity or a missing value in {row}. Drop such rows{how}.",
                how=Either("", ", as --drop-unlabelled does where it is missing"),
                row=Row(int(is_finite.argmin())),
            )
        )
    return values


def _one_range_message(values: np.ndarray, edges: Any) -> str:
    low, high = values.min(), values.max()
    if low == high:
        return Message("{y} has only one value ({low:.12g}), so no range of it is rare.", low=low)
    if isinstance(edges, str):
        cause = "{bins:auto} finds no rare range, since neither end is rarer than the middle"
    else:
        cause = "{bins} leaves all rows in one range"
    return Message(
        cause + ". {y} runs from {low:.12g} to {high:.12g}. Pass edges between those that set "
        "apart the values that matter, as {bins}"
        + ("." if isinstance(edges, str) else ", or {bins:auto}."),
        low=low,
        high=high,
    )
