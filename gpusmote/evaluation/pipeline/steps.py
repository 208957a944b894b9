"""Lays a model out as one row of steps, and fits them, whether they transform rows or resample."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_memory

from gpusmote.errors import rows_numbered
from gpusmote.evaluation.pipeline.guards import warn_of_holdouts
from gpusmote.evaluation.pipeline.nested import is_passthrough, is_sampler
from gpusmote.evaluation.pipeline.routing import INNER_GROUPS, Calls, route
from gpusmote.evaluation.pipeline.rows import Params, Rows, last_name


@dataclass
class Step:
    """A place in a pipeline, and the arguments for the step that is there."""

    pipeline: Pipeline
    index: int
    calls: Calls

    @property
    def model(self) -> Any:
        return self.pipeline.steps[self.index][1]

    def transform(self, X: Any) -> Any:
        """Other rows as they leave the fitted step. A sampler lets them pass."""
        if is_passthrough(self.model) or is_sampler(self.model):
            return X
        return self.model.transform(X, **self.calls["transform"])

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        """Under ``verbose``, print how long the block took, as scikit-learn does for a step."""
        start = time.perf_counter()
        yield
        if self.pipeline.verbose:
            name, seconds = self.pipeline.steps[self.index][0], time.perf_counter() - start
            step = f"(step {self.index + 1} of {len(self.pipeline)}) Processing {name}"
            print("[Pipeline]", f" {step}, total={seconds:6.1f}s".rjust(59, "."))


class Steps(list[Step]):
    """The steps of one fit, which is made in place.

    A pipeline or a ``ResampledClassifier`` in the last place is replaced by its own steps, so rows
    can be set aside before the first step for a model that lies at any depth.
    """

    def __init__(self, model: Any, params: Params, caller: str = "fit") -> None:
        #: The model, and those inside it that were replaced by their steps.
        self.owners: list[Any] = []
        #: What those were given as ``groups``.
        self.own_groups = None
        while not self.owners or _can_open(model):
            self.owners.append(model)
            if self.own_groups is None:
                self.own_groups = params.get("groups", params.get(INNER_GROUPS))
            if hasattr(type(model), "start_fit"):
                model, params = model.start_fit(params)
            model.steps = list(model.steps)
            calls = route(model, caller, params)
            self[-1:] = [Step(model, index, own) for index, own in enumerate(calls)]
            model, params = self[-1].model, self[-1].calls[caller]

    @property
    def samplers(self) -> list[int]:
        """The positions of the samplers."""
        return [position for position, step in enumerate(self) if is_sampler(step.model)]

    @property
    def groups(self) -> Any:
        """The groups to keep whole: the model's own, or else the first that a step is given."""
        calls = [params for step in self for params in step.calls.values()]
        return groups_in({"groups": self.own_groups}, *calls)

    def fit(self, rows: Rows, start: int = 0, stop: int | None = None) -> Rows:
        """Fit some of the steps, each on the output of the one before, and return the last's."""
        with rows_numbered(rows.numbers):
            for position in range(len(self))[start:stop]:
                with self[position].timed():
                    if not is_passthrough(self[position].model):
                        rows = self._fit_one(position, rows)
        return rows

    def _fit_one(self, position: int, rows: Rows) -> Rows:
        pipeline, index, model = self[position].pipeline, self[position].index, self[position].model
        warn_of_holdouts(model, self[position].calls["fit"], rows.samplers)
        calls = {method: self.arguments(position, method, rows) for method in _methods(model)}
        # As in scikit-learn, the last step is never cached.
        memory = check_memory(pipeline.memory if index < len(pipeline) - 1 else None)
        if getattr(memory, "location", "anywhere") is not None:
            model = clone(model)
        X, y, model = memory.cache(_fit_step)(model, rows.X, rows.y, calls)
        pipeline.steps[index] = (pipeline.steps[index][0], model)
        samplers = (*rows.samplers, model) if is_sampler(model) else rows.samplers
        return Rows(X, y, rows.is_taken, samplers)

    def transform(self, X: Any, start: int = 0, stop: int | None = None) -> Any:
        """Pass other rows through some of the fitted steps."""
        for step in self[start:stop]:
            X = step.transform(X)
        return X

    def arguments(self, position: int, method: str, rows: Rows) -> Params:
        """What a step's method gets beside these rows, once the steps before it are fitted."""
        params = rows.carry(self[position].calls[method])
        for step in self[:position]:
            for name in params.keys() & set(step.pipeline.transform_input or ()):
                params[name] = _transform_input(step, name, params[name])
        return params


def groups_in(*calls: Params) -> Any:
    """The first ``groups`` among these arguments, whichever step they are named for, or None."""
    given = (params[name] for params in calls for name in params if last_name(name) == "groups")
    return next((groups for groups in given if groups is not None), None)


def _can_open(model: Any) -> bool:
    """Whether fitting its steps is all that it does. A user's subclass may have its own ``fit``."""
    has_steps = isinstance(model, Pipeline) or hasattr(type(model), "start_fit")
    return has_steps and model.fit.__module__.startswith(("sklearn.", "imblearn.", "gpusmote."))


def _methods(model: Any) -> tuple[str, ...]:
    """The methods that fit a step and give its output."""
    if is_sampler(model):
        return ("fit_resample",)
    return ("fit_transform",) if hasattr(model, "fit_transform") else ("fit", "transform")


def _fit_step(model: Any, X: Any, y: Any, calls: Calls) -> tuple[Any, Any, Any]:
    """The step's X and y, and the fitted step itself, so that a cache holds all three."""
    if "fit_resample" in calls:
        X, y = model.fit_resample(X, y, **calls["fit_resample"])
    elif "fit_transform" in calls:
        X = model.fit_transform(X, y, **calls["fit_transform"])
    else:
        X = model.fit(X, y, **calls["fit"]).transform(X, **calls["transform"])
    return X, y, model


def _transform_input(step: Step, name: str, value: Any) -> Any:
    """An argument that holds rows: X, a tuple of such, or an ``eval_set`` of (X, y) pairs."""
    if name == "eval_set":
        pairs = value if isinstance(value, list) else [value]
        return [(step.transform(X), y) for X, y in pairs]
    return tuple(map(step.transform, value)) if isinstance(value, tuple) else step.transform(value)
