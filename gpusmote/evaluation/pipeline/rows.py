"""Follows rows through samplers, so that each keeps the weight and the group of its seed row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpusmote.containers import as_table
from gpusmote.devices import Cpu
from gpusmote.evaluation.compare.splits import take
from gpusmote.samplers.support.estimators import host_array

Params = dict[str, Any]
#: The arguments of ``fit`` that have an entry for each row.
_CARRIED = ("sample_weight", "groups")


def last_name(parameter: str) -> str:
    """The name of a parameter, without the names of the steps that lead to it."""
    return parameter.rpartition("__")[2]


def _count(X: Any) -> int:
    return X.shape[0] if sparse.issparse(X) else len(X)


@dataclass
class Rows:
    """X and y, and how they were made from the caller's rows."""

    X: Any
    y: Any
    #: What has changed the rows, in order: fitted samplers, and arrays of the rows that were taken.
    history: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return _count(self.X)

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(take(self.X, rows), take(self.y, rows), (*self.history, rows))

    def carry(self, params: Params) -> Params:
        """Arguments that were given for the caller's rows, as they apply to these."""
        names = _carried_names(params)
        if not names or not self.history:
            return params
        seeds = _seeds(self.history[-1], names[0])
        for change in reversed(self.history[:-1]):
            seeds = _seeds(change, names[0])[seeds]
        return params | {name: take(params[name], seeds) for name in names}


def times_own(weights: np.ndarray, params: Params) -> np.ndarray:
    """These weights times the caller's ``sample_weight``, if there is one."""
    own = params.get("sample_weight")
    if own is None:
        return weights
    return weights * (own if np.isscalar(own) else host_array(own))


def is_validation(name: str) -> bool:
    """Whether an argument of ``fit`` holds rows to validate on."""
    return last_name(name) in ("X_val", "eval_set", "eval_X")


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
        if shape != (_count(X),):
            raise ValueError(
                f"{name} has shape {shape}, but X has {_count(X):,} rows. Give one entry for each "
                "row of X; a new row gets its seed's."
            )


def _carried_names(params: Params) -> list[str]:
    given = [name for name, value in params.items() if value is not None and not np.isscalar(value)]
    return [name for name in given if last_name(name) in _CARRIED]


def _seeds(change: Any, parameter: str) -> np.ndarray:
    """For each row after a change, the row before it from which that came."""
    if isinstance(change, np.ndarray):
        return change
    if hasattr(type(change), "provenance_"):
        return change.provenance_.seed
    if hasattr(change, "sample_indices_"):
        return np.asarray(change.sample_indices_)
    raise TypeError(
        f"{type(change).__name__} does not say where its rows come from, so it cannot carry "
        f"{last_name(parameter)}. Use a gpusmote sampler, or one that sets sample_indices_."
    )
