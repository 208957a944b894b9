"""Puts a sampler into a model at the place where it cannot leak: inside every search."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gpusmote.evaluation import nested
from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.encoded import EncodedSampler
from gpusmote.samplers.base import Sampler


def with_sampler(model: Any, sampler: Any) -> Any:
    """An unfitted copy of the model, in which each classifier resamples its own training rows.

    A pipeline's transformers come before the sampler, unless it must see the categories first.
    """
    transforms_first = isinstance(model, Pipeline) and not _needs_categories(sampler)
    if not transforms_first and nested.find_search(model) is None:
        return ResampledClassifier(sampler, clone(model))
    inner = {name: with_sampler(part, sampler) for name, part in nested.wrapped(model).items()}
    model = clone(model).set_params(**inner)
    for name, value in model.get_params(deep=False).items():
        if name in ("param_grid", "param_distributions"):
            grids = [value] if isinstance(value, Mapping) else value
            model.set_params(**{name: [_moved(grid, model.estimator, sampler) for grid in grids]})
        elif name == "resource" and value != "n_samples":
            model.set_params(resource=_new_name(value, model.estimator))
    return model


def _needs_categories(sampler: Any) -> bool:
    if isinstance(sampler, Sampler):
        return clone(sampler).make_steps()[0].traits.takes_categories
    return isinstance(sampler, EncodedSampler)


def _moved(grid: Mapping[str, Any], model: Any, sampler: Any) -> dict[str, Any]:
    """The same grid for a model that has been given a sampler."""
    moved, current = {}, model.get_params()
    for name, values in grid.items():
        new_name = _new_name(name, model)
        # These values replace the part that holds the sampler, so each needs a sampler of its own.
        holds_sampler = any(
            isinstance(part, ResampledClassifier) for part in nested.parts(current.get(new_name))
        )
        moved[new_name] = [with_sampler(v, sampler) for v in values] if holds_sampler else values
    return moved


def _new_name(name: str, model: Any) -> str:
    if isinstance(model, ResampledClassifier):
        return f"estimator__{name}"
    first, _, rest = name.partition("__")
    inner = nested.wrapped(model).get(first)
    return name if inner is None or not rest else f"{first}__{_new_name(rest, inner)}"
