"""Follows rows through splits and samplers, so that each keeps its weight and its group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import as_table
from gpusmote.core.groups import group_codes
from gpusmote.core.targets.base import Labels
from gpusmote.devices import Cpu

Params = dict[str, Any]
Split = tuple[np.ndarray, np.ndarray]
#: The arguments of ``fit`` that a new row takes from its seed row.
_CARRIED = ("sample_weight", "groups")


@dataclass
class Rows:
    """X and y, and how they were made from the caller's rows."""

    X: Any
    y: Any
    #: For each of the caller's rows, whether it was taken. None means that all were.
    is_taken: np.ndarray | None = None
    #: The fitted samplers that the taken rows have passed since.
    samplers: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return count_rows(self.X)

    @property
    def numbers(self) -> Any:
        """Where the taken rows are in the caller's X."""
        return () if self.is_taken is None else np.flatnonzero(self.is_taken)

    def where(self, is_kept: np.ndarray) -> Rows:
        """Some of these rows, which no sampler has changed yet."""
        is_taken = np.ones(len(self), bool) if self.is_taken is None else self.is_taken.copy()
        is_taken[is_taken.copy()] = is_kept
        kept = np.flatnonzero(is_kept)
        return Rows(take(self.X, kept), None if self.y is None else take(self.y, kept), is_taken)

    def carry(self, params: Params) -> Params:
        """Arguments that were given for the caller's rows, as they apply to these."""
        if self.is_taken is not None:
            params = params_of(params, self.numbers, len(self.is_taken))
        names = _carried_names(params)
        for sampler in self.samplers if names else ():
            seeds = _seeds(sampler, names[0])
            params = params | {name: take(params[name], seeds) for name in names}
        return dict(params)


def count_rows(X: Any) -> int:
    return X.shape[0] if sparse.issparse(X) else len(X)


def take(data: Any, rows: np.ndarray) -> Any:
    """A copy of some rows, in the same kind of container."""
    if isinstance(data, (list, tuple)):  # A pipeline's first step may take a list of anything.
        return [data[row] for row in rows.tolist()]
    if hasattr(data, "iloc"):  # A transformer may read the index, which a table would drop.
        return data.take(rows)
    table = as_table(data, Cpu(), "X")
    with table.scope():
        return table.take(rows)


def labels_of(y: Any) -> Labels:
    table = as_table(y, Cpu(), "y")
    with table.scope():
        return Labels(table)


def codes_of_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's place among the groups that occur, or None if there are no groups."""
    if groups is None:
        return None
    codes = group_codes(as_table(groups, Cpu(), "groups"), n_rows)
    return np.unique(codes, return_inverse=True)[1]


def last_name(parameter: str) -> str:
    """The name of a parameter, without the names of the steps that lead to it."""
    return parameter.rpartition("__")[2]


def params_of(params: Params, rows: np.ndarray, n_rows: int) -> Params:
    """The arguments of ``fit``, with those that have an entry for each row cut to these."""

    def is_by_row(name: str, value: Any) -> bool:
        shape = (len(value),) if isinstance(value, (list, tuple)) else getattr(value, "shape", ())
        is_of_other_rows = name.endswith("_val") or last_name(name).startswith("eval_")
        return tuple(shape[:1]) == (n_rows,) and not is_of_other_rows

    return {name: take(one, rows) if is_by_row(name, one) else one for name, one in params.items()}


def split_params(params: Params, step: str) -> tuple[Params, Params]:
    """The arguments that are named for one step, without its name, and all the others."""
    prefix = f"{step}__"
    own = {name.removeprefix(prefix): params[name] for name in params if name.startswith(prefix)}
    return own, {name: value for name, value in params.items() if not name.startswith(prefix)}


def check_carried(params: Params, X: Any) -> None:
    """Raise unless each argument that goes with the rows has an entry for each row of X."""
    for name in _carried_names(params):
        shape = as_table(params[name], Cpu(), name).shape
        if shape != (count_rows(X),):
            raise ValueError(
                f"{name} has shape {shape}, but X has {count_rows(X):,} rows. Give one entry for "
                "each row of X; a new row gets its seed's."
            )


def _carried_names(params: Params) -> list[str]:
    given = [name for name, value in params.items() if value is not None and not np.isscalar(value)]
    return [name for name in given if last_name(name) in _CARRIED]


def _seeds(sampler: Any, parameter: str) -> np.ndarray:
    """For each row of a sampler's output, the row of its input from which that came."""
    if hasattr(type(sampler), "provenance_"):
        return sampler.provenance_.seed
    if hasattr(sampler, "sample_indices_"):
        return np.asarray(sampler.sample_indices_)
    raise TypeError(
        f"{type(sampler).__name__} does not say where its rows come from, so it cannot carry "
        f"{last_name(parameter)}. Use a gpusmote sampler, or one that sets sample_indices_."
    )
