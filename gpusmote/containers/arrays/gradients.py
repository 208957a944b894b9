"""Lets torch's autograd see through rows that a kernel made.

The same rows are written once more as torch operations. Their gradient is used and their values
are not, so output has the same bits with and without a gradient. Who is whose neighbour, and the
steps, count as constants.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from gpusmote.containers.base import Lineage
from gpusmote.devices import Array


class _Substitute(torch.autograd.Function):
    """The values of ``made[0]``, with the gradient of ``formula``."""

    @staticmethod
    def forward(ctx: Any, formula: Any, made: list[Any]) -> Any:
        return made[0]  # in a list, since a returned input could not be changed in place

    @staticmethod
    def backward(ctx: Any, gradient: Any) -> tuple[Any, None]:
        return gradient, None


def attach(made: Any, X: Any, lineage: Lineage, categorical: Sequence[int]) -> Any:
    """The rows ``made`` from ``X``, with a gradient that reaches their parents."""
    rows = X.reshape(len(X), -1).to(torch.promote_types(X.dtype, torch.float32))
    seed, neighbor, step = map(_tensor, lineage.parents[:3])
    start, end = rows.index_select(0, seed), rows.index_select(0, neighbor)
    step = step.to(rows.dtype)[:, None]
    is_copied = start.isnan() | end.isnan()
    is_copied[:, list(categorical)] = True
    first, last = torch.where(is_copied, 0, start), torch.where(is_copied, 0, end)
    formula = first * (1 - step) + last * step
    if lineage.cosine:
        formula = _stretched(formula, first, last, step, (seed != neighbor)[:, None])
    formula = torch.where(is_copied, start, formula)
    for j, column in enumerate(categorical):
        formula[:, column] = rows[:, column].index_select(0, _tensor(lineage.donor_rows(j)))
    return _Substitute.apply(formula.reshape(made.shape).to(made.dtype), [made])


def _tensor(array: Array) -> Any:
    """A copy that torch owns, since the backward pass may outlive the array."""
    return torch.from_dlpack(array).clone()


def _stretched(blend: Any, start: Any, end: Any, step: Any, moved: Any) -> Any:
    """Blends with a length between their parents'; the seed where there is no such length."""
    # Rows that are only copied may hold anything, and a NaN would leak through `where`.
    parts = [torch.where(moved, part.double(), 1.0) for part in (start, end, blend)]
    unit = torch.maximum(parts[0].abs(), parts[1].abs()).amax(1, keepdim=True).detach()
    first, last, found = (torch.linalg.vector_norm(p / unit, dim=1, keepdim=True) for p in parts)
    length = first + step * (last - first)
    usable = moved & (found > 0) & (length > 0)
    return torch.where(usable, parts[2] * (length / torch.where(usable, found, 1.0)), start)
