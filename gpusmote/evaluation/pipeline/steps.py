"""Fits the steps of a pipeline one after another, whether they transform rows or resample them."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_memory

from gpusmote.evaluation.pipeline.nested import is_passthrough, is_sampler, takes_groups
from gpusmote.evaluation.pipeline.rows import Params, Rows, check_carried, last_name

#: For each method of a step, its arguments.
Calls = dict[str, Params]
_FITTING = ("fit", "fit_transform", "fit_predict", "fit_resample")


def route(pipeline: Pipeline, caller: str, params: Params) -> list[Calls]:
    """Share out the arguments of one of the pipeline's methods among its steps."""
    calls: dict[str, Calls] = {name: defaultdict(dict) for name, _ in pipeline.steps}
    if not get_config()["enable_metadata_routing"]:
        for key, value in params.items():
            step, _, name = key.partition("__")
            if not name or step not in calls:
                # Groups are most often meant for a sampler, and all else for the model.
                takers = [one for one, part in pipeline.steps if takes_groups(part)]
                taker = takers[0] if takers and key == "groups" else pipeline.steps[-1][0]
                raise ValueError(
                    f"Pipeline.fit does not accept the {key} parameter. Put the name of a step "
                    f"before it, as in {taker}__{name or key}."
                )
            for method in _FITTING:
                calls[step][method][name] = value
    elif params:
        router = pipeline.get_metadata_routing()
        router.validate_metadata(method=caller, params=params)
        for method in (caller, "transform") if pipeline.transform_input else (caller,):
            for step, routed in router.route_params(caller=method, params=params).items():
                calls[step].update(routed)
        for name, part in pipeline.steps:
            if is_sampler(part):  # Ours make their requests for ``fit``.
                calls[name]["fit_resample"] = calls[name]["fit"] | calls[name]["fit_resample"]
    return list(calls.values())


class Steps:
    """One fit of a pipeline, which is made in place. ``calls`` has each step's arguments."""

    def __init__(self, pipeline: Pipeline, calls: list[Calls]) -> None:
        pipeline.steps = list(pipeline.steps)
        self.pipeline, self.calls, self.last = pipeline, calls, len(calls) - 1

    def __getitem__(self, index: int) -> Any:
        return self.pipeline.steps[index][1]

    @property
    def samplers(self) -> list[int]:
        """The positions of the samplers."""
        return [index for index in range(self.last + 1) if is_sampler(self[index])]

    def check_arguments(self, X: Any) -> None:
        """Raise if the weights for a step that follows a sampler do not match the rows of X."""
        for calls in self.calls[self.samplers[0] + 1 :] if self.samplers else []:
            for params in calls.values():
                check_carried(params, X)

    def groups(self) -> Any:
        """The groups of the caller's rows, if any step has been given them."""
        given = [params for calls in self.calls for params in calls.values()]
        found = (params[name] for params in given for name in params if last_name(name) == "groups")
        return next((groups for groups in found if groups is not None), None)

    def fit(self, rows: Rows, positions: range) -> Rows:
        """Fit some of the steps, each on the output of the one before, and return the last's."""
        for index in positions:
            with self.timed(index):
                if not is_passthrough(self[index]):
                    rows = self._fit_one(index, rows)
        return rows

    def _fit_one(self, index: int, rows: Rows) -> Rows:
        name, step = self.pipeline.steps[index]
        calls = {method: self.arguments(index, method, rows) for method in _methods(step)}
        # As in scikit-learn, the last step is never cached.
        memory = check_memory(self.pipeline.memory if index < self.last else None)
        if getattr(memory, "location", "anywhere") is not None:
            step = clone(step)
        X, y, step = memory.cache(_fit_step)(step, rows.X, rows.y, calls)
        self.pipeline.steps[index] = (name, step)
        return Rows(X, y, (*rows.history, step) if is_sampler(step) else rows.history)

    def transform(self, X: Any, positions: range) -> Any:
        """Pass other rows through some fitted steps, of which the samplers do nothing."""
        for index in positions:
            if not (is_passthrough(self[index]) or is_sampler(self[index])):
                X = self[index].transform(X, **self.calls[index].get("transform", {}))
        return X

    def arguments(self, index: int, method: str, rows: Rows) -> Params:
        """What a step's method gets beside these rows, once the steps before it are fitted."""
        params = dict(rows.carry(self.calls[index].get(method, {})))
        for name in params.keys() & set(self.pipeline.transform_input or ()):
            params[name] = self._transform_input(name, params[name], range(index))
        return params

    def _transform_input(self, name: str, value: Any, positions: range) -> Any:
        """An argument that holds rows: X, a tuple of such, or an ``eval_set`` of (X, y) pairs."""
        if name == "eval_set":
            pairs = value if isinstance(value, list) else [value]
            return [(self.transform(X, positions), y) for X, y in pairs]
        if isinstance(value, tuple):
            return tuple(self.transform(X, positions) for X in value)
        return self.transform(value, positions)

    @contextlib.contextmanager
    def timed(self, index: int) -> Iterator[None]:
        """Under ``verbose``, print how long the block took, as scikit-learn does for a step."""
        start = time.perf_counter()
        yield
        if self.pipeline.verbose:
            step = (
                f"(step {index + 1} of {self.last + 1}) Processing {self.pipeline.steps[index][0]}"
            )
            print(
                "[Pipeline]", f" {step}, total={time.perf_counter() - start:6.1f}s".rjust(59, ".")
            )


def _methods(step: Any) -> tuple[str, ...]:
    """The methods that fit a step and give its output."""
    if is_sampler(step):
        return ("fit_resample",)
    return ("fit_transform",) if hasattr(step, "fit_transform") else ("fit", "transform")


def _fit_step(step: Any, X: Any, y: Any, calls: Calls) -> tuple[Any, Any, Any]:
    """The step's X and y, and the fitted step itself, so that a cache holds all three."""
    if "fit_resample" in calls:
        X, y = step.fit_resample(X, y, **calls["fit_resample"])
    elif "fit_transform" in calls:
        X = step.fit_transform(X, y, **calls["fit_transform"])
    else:
        X = step.fit(X, y, **calls["fit"]).transform(X, **calls["transform"])
    return X, y, step
