"""Puts a sampler into a model at the place where it cannot leak: inside every search."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gpusmote.containers import Table
from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.pipeline import nested
from gpusmote.evaluation.pipeline.encoded import EncodedSampler, interpolates
from gpusmote.samplers.base import Sampler
from gpusmote.samplers.smoten import SMOTEN
from gpusmote.samplers.smotenc import SMOTENC


def with_sampler(model: Any, sampler: Any, table: Table) -> Any:
    """An unfitted copy of the model, in which each classifier resamples its own training rows.

    A pipeline's transformers come before the sampler, unless it must see the categories of
    ``table`` first.
    """
    transforms_first = isinstance(model, Pipeline) and not _needs_categories(sampler, table)
    if not transforms_first and nested.find_search(model) is None:
        return ResampledClassifier(sampler, clone(model))
    inner = {
        name: with_sampler(part, sampler, table) for name, part in nested.wrapped(model).items()
    }
    model = clone(model).set_params(**inner)
    for name, value in model.get_params(deep=False).items():
        if name in ("param_grid", "param_distributions"):
            grids = [value] if isinstance(value, Mapping) else value
            grids = [_moved(grid, model.estimator, sampler, table) for grid in grids]
            model.set_params(**{name: grids})
        elif name == "resource" and value != "n_samples":
            model.set_params(resource=_new_name(value, model.estimator))
    return model


def _needs_categories(sampler: Any, table: Table) -> bool:
    """Whether it would blend the table's categories if it ran after they were encoded."""
    if isinstance(sampler, Sampler):
        first = clone(sampler).make_steps()[0]
        has_categories = table.names is not None and bool(table.schema.text)
        return isinstance(first, (SMOTENC, SMOTEN)) or (has_categories and interpolates(first))
    return isinstance(sampler, EncodedSampler)


def _moved(grid: Mapping[str, Any], model: Any, sampler: Any, table: Table) -> dict[str, Any]:
    """The same grid for a model that has been given a sampler."""
    moved, current = {}, model.get_params()
    for name, values in grid.items():
        new_name = _new_name(name, model)
        # These values replace the part that holds the sampler, so each needs a sampler of its own.
        holds_sampler = any(
            isinstance(part, ResampledClassifier) for part in nested.parts(current.get(new_name))
        )
        moved[new_name] = (
            [with_sampler(v, sampler, table) for v in values] if holds_sampler else values
        )
    return moved


def _new_name(name: str, model: Any) -> str:
    if isinstance(model, ResampledClassifier):
        return f"estimator__{name}"
    first, _, rest = name.partition("__")
    inner = nested.wrapped(model).get(first)
    return name if inner is None or not rest else f"{first}__{_new_name(rest, inner)}"
