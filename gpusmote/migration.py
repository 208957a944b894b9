"""Numbers the state that a pickled estimator holds, and brings older states up to date.

A state holds parameters, fitted attributes and plain arrays. It names no internal class, so those
may be renamed or moved. To change what is stored, add a step to ``_STEPS``. A step spells out the
old and the new keys, and calls no other code of the package, which will go on changing.
"""

from __future__ import annotations

import importlib.util
import sys
import types
from typing import Any, Self

import numpy as np

from gpusmote.plan import Provenance

State = dict[str, Any]


def _from_unnumbered(state: State) -> State:
    """Releases up to 0.2.0 stored the plan, and the SVM for sparse rows, as internal objects."""
    if "_trace" in state:
        trace = state["_trace"].__dict__
        if "rows" in trace:
            plan = None if trace["earlier"] is None else _plan_arrays(vars(trace["earlier"]))
            state["_trace"] = {"plan": plan, "rows": trace["rows"]}
        else:
            state["_trace"] = {"plan": _plan_arrays(trace), "rows": None}
    if type(state.get("svm_estimator_")).__name__ == "DenseSVC":
        state["_dense_svm"] = vars(state.pop("svm_estimator_"))
    return state


def _plan_arrays(plan: State) -> State:
    tables = ("broods", "seeds", "neighbors", "reach", "turns", "picks", "steps")
    others = ("n_rows", "codes", "counts", "donors", "noise", "cosine", "copies")
    return dict(zip(tables, plan["tables"], strict=True)) | {name: plan[name] for name in others}


def _name_the_columns(state: State) -> State:
    """Format 1 kept the class plans as a matrix of integers, and its steps had no offset."""
    if state.get("_trace", {}).get("plan") is None:
        return state
    plan = dict(state["_trace"]["plan"])
    names = ["start", "key", "first_slot", "n_slots", "k"]
    names += ["order_start", "order_length", "order_offset"]
    fields = [(name, np.uint64 if name == "key" else np.int64) for name in names]
    plan["class_plans"] = np.array(plan.pop("broods"), np.int64, order="C").view(fields).ravel()
    plan["step_scale"], plan["seed_order"] = plan.pop("reach"), plan.pop("turns")
    plan["step_offset"] = None
    return state | {"_trace": state["_trace"] | {"plan": plan}}


def _with_plan_entries(state: State, **entries: Any) -> State:
    """A state whose plan, if it has one, also has these entries."""
    if state.get("_trace", {}).get("plan") is None:
        return state
    return state | {"_trace": state["_trace"] | {"plan": state["_trace"]["plan"] | entries}}


def _without_gaps(state: State) -> State:
    """Up to format 2, no plan kept missing numbers."""
    return _with_plan_entries(state, keeps_gaps=False)


def _without_groups(state: State) -> State:
    """Up to format 3, all seeds of a class plan had one number of neighbours."""
    return _with_plan_entries(state, n_neighbors=None)


def _with_whole_ranges(state: State) -> State:
    """Up to format 4, SMOTER's "auto" filled each range. Given edges, it goes on doing so."""
    has_edges = not isinstance(state.get("bins", "auto"), str)
    amount = state.get("sampling_strategy")
    is_default = isinstance(amount, str) and amount == "auto"
    return state | {"sampling_strategy": "not majority"} if has_edges and is_default else state


#: Step i turns a state of format i into one of format i + 1. Format 0 has no number in its state.
_STEPS = (_from_unnumbered, _name_the_columns, _without_gaps, _without_groups, _with_whole_ranges)
FORMAT = len(_STEPS)


def numbered(state: State) -> State:
    """A copy of a state of the current format that says so."""
    return state | {"_format": FORMAT}


def upgraded(state: State, estimator: Any) -> State:
    """A copy of a state that was stored for ``estimator``, in the current format."""
    state = dict(state)
    found = state.pop("_format", 0)
    if found not in range(FORMAT + 1):
        raise ValueError(
            f"This {type(estimator).__name__} was pickled in format {found!r} by a newer gpusmote, "
            f"and this version reads formats up to {FORMAT}. Upgrade gpusmote to load it."
        )
    for step in _STEPS[found:]:
        state = step(state)
    return state


class _OldTuple(tuple[Any, ...]):
    """Takes the fields of a named tuple whose class is gone."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls, fields)


#: The classes that pickles of format 0 name. An empty class takes an instance's attributes.
_OLD_NAMES = {
    "gpusmote.devices.base.Lottery": _OldTuple,
    "gpusmote.plan.Plan": type("Plan", (), {}),
    "gpusmote.plan.Provenance": Provenance,
    "gpusmote.plan.Selection": type("Selection", (), {}),
    "gpusmote.samplers.dense_svc.DenseSVC": type("DenseSVC", (), {}),
}


def provide_old_names() -> None:
    """Put a stand-in wherever a pickle of format 0 looks for a class that is no longer there.

    Such a pickle names its sampler first, so it is enough to call this when samplers are imported.
    """
    for path, stand_in in _OLD_NAMES.items():
        module, _, name = path.rpartition(".")
        if module not in sys.modules and importlib.util.find_spec(module) is None:
            sys.modules[module] = types.ModuleType(module)
        if module in sys.modules:
            vars(sys.modules[module]).setdefault(name, stand_in)
