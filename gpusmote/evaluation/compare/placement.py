"""Puts a sampler into a model at the place where it cannot leak: inside every search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sklearn import pipeline
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import LinearSVC

from gpusmote.evaluation.classifier import ResampledClassifier
from gpusmote.evaluation.pipeline import nested
from gpusmote.pipeline import Pipeline

Pair = tuple[str, Any]


def with_sampler(model: Any, sampler: Any, first: bool = False) -> Any:
    """An unfitted copy of the model, in which each classifier resamples its own training rows.

    The sampler runs after a pipeline's transformers, or with ``first`` before them. Transformers
    that lead to a search then move into it. With no sampler, classifiers only get held-out rows.
    """
    return clone(_placed(clone(model), sampler, first, []))


def with_final(estimator: Any, final: Any) -> Any:
    """The estimator with another classifier at its end. Its pipelines become gpusmote's."""
    if not isinstance(estimator, pipeline.Pipeline):
        return final
    *steps, (name, last) = estimator.steps
    return _as_ours(estimator, [*steps, (name, with_final(last, final))])


def sampler_places(model: Any) -> list[str]:
    """How the arguments of the model's ``fit`` name each sampler in it that takes groups."""
    if isinstance(model, ResampledClassifier):
        return ["sampler"] if nested.has_sampler(model) else []
    if not isinstance(model, pipeline.Pipeline):  # A search passes its arguments on as they are.
        return [
            place for inner in nested.wrapped(model).values() for place in sampler_places(inner)
        ]
    name, last = model.steps[-1]
    own = [place for place, step in model.steps if nested.takes_groups(step)]
    return own + [f"{name}__{place}" for place in sampler_places(last)]


def _as_ours(model: pipeline.Pipeline, steps: list[Pair]) -> Pipeline:
    """gpusmote's pipeline, with the settings of this one."""
    return Pipeline(
        steps, transform_input=model.transform_input, memory=model.memory, verbose=model.verbose
    )


def _placed(model: Any, sampler: Any, first: bool, before: list[Pair]) -> Any:
    """The same, made of the model's own parts. ``before`` has the transformers on their way in."""
    has_search = nested.find_search(model) is not None
    if isinstance(model, pipeline.Pipeline) and (has_search or not before):
        *steps, (name, last) = model.steps
        if first and has_search:
            return _as_ours(model, [(name, _placed(last, sampler, first, [*before, *steps]))])
        if has_search or (isinstance(last, pipeline.Pipeline) and not first):
            return _as_ours(model, [*steps, (name, _placed(last, sampler, first, []))])
        steps = list(model.steps)
        at = 0 if first else len(steps) - 1
        for offset, one in enumerate(nested.samplers_of(sampler)):
            steps.insert(at + offset, (_free_name("sampler", steps), one))
        return _as_ours(model, steps)
    if not has_search and isinstance(model, ResampledClassifier):
        return model  # It weighs classes, and needs no sampler.
    if not has_search:
        model = Pipeline([*before, (_free_name("model", before), model)]) if before else model
        return ResampledClassifier(sampler, model)

    if isinstance(model, CalibratedClassifierCV) and model.estimator is None:
        model.set_params(estimator=LinearSVC(random_state=0))  # That is what None stands for.
    old, inner = model.get_params(), nested.wrapped(model)
    model.set_params(**{name: _placed(one, sampler, first, before) for name, one in inner.items()})
    new = model.get_params()
    for parameter, grids in nested.grids_of(model).items():
        moved: list[dict[str, Any]] = [{} for _ in grids]
        for grid, result in zip(grids, moved, strict=True):
            for key, values in grid.items():
                key = _new_name(key, old, new)
                # If the values replace a part that holds the sampler, each needs its own.
                if nested.has_sampler(new.get(f"estimator__{key}")):
                    values = [_placed(clone(one), sampler, first, before) for one in values]
                result[key] = values
        model.set_params(**{parameter: moved})
    if old.get("resource", "n_samples") != "n_samples":
        model.set_params(resource=_new_name(old["resource"], old, new))
    return model


def _new_name(name: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    """What a search calls a parameter, now that the part that owns it has moved.

    ``old`` and ``new`` are the search's parameters before and after.
    """
    places = {id(part): place for place, part in new.items() if hasattr(part, "get_params")}
    words = ["estimator", *name.split("__")]
    for length in range(len(words), 0, -1):
        if place := places.get(id(old.get("__".join(words[:length])))):
            return "__".join([place, *words[length:]]).removeprefix("estimator__")
    return name


def _free_name(name: str, steps: Sequence[Pair]) -> str:
    return _free_name(f"{name}2", steps) if name in dict(steps) else name
