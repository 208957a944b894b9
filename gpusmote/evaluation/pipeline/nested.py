"""Looks inside a composite model for the parts that score themselves on rows of their own choice.

Given resampled rows, such a part tests itself on the relatives of its training rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sized
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

#: With ``early_stopping="auto"``, scikit-learn's boosting holds rows out if it has more than these.
_AUTO_STOPPING_ROWS = 10_000


def is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_sampler(step: Any) -> bool:
    """A pipeline may have ``fit_resample`` too, but its transformers also act on test rows."""
    return hasattr(step, "fit_resample") and not isinstance(step, Pipeline)


def has_sampler(model: Any) -> bool:
    return any(is_sampler(part) for part in parts(model))


def samplers_of(sampler: Any) -> list[Any]:
    """The sampler itself, or the steps of a pipeline of samplers."""
    if not isinstance(sampler, Pipeline):
        return [sampler]
    steps = [step for _, step in sampler.steps if not is_passthrough(step)]
    if others := [step for step in steps if not is_sampler(step)]:
        raise TypeError(
            f"A pipeline that serves as a sampler may hold only samplers, since test rows would "
            f"skip its {type(others[0]).__name__}. Put that step in the model's pipeline."
        )
    return steps


def final_step(model: Any) -> Any:
    """The classifier at the end of a pipeline, however deeply pipelines are nested."""
    return final_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def _is_trainable(model: Any) -> bool:
    """A frozen model ignores ``fit``, and a step may be a mere word, such as "drop"."""
    return hasattr(model, "get_params") and not isinstance(model, (type, FrozenEstimator))


def _parameters(model: Any) -> dict[str, Any]:
    return model.get_params(deep=False) if _is_trainable(model) else {}


def wrapped(model: Any) -> dict[str, Any]:
    """The models that this one fits on its rows and predicts with, by their parameter names."""
    if isinstance(model, Pipeline):
        return dict(model.steps[-1:])
    own = _parameters(model)
    found = {"estimator": own.get("estimator")}
    if isinstance(members := own.get("estimators"), (list, tuple)):
        found |= {pair[0]: pair[1] for pair in members if isinstance(pair, (list, tuple))}
    return {name: inner for name, inner in found.items() if _is_trainable(inner)}


def parts(model: Any) -> Iterator[Any]:
    """The model and all that it fits, with a pipeline's transformers."""
    yield model
    inner = dict(model.steps) if isinstance(model, Pipeline) else wrapped(model)
    for part in inner.values():
        yield from parts(part)


def _cross_validates(model: Any) -> bool:
    """Whether the model itself splits its rows into folds."""
    own = _parameters(model)
    is_prefit = isinstance(own.get("cv"), str) or isinstance(own.get("estimator"), FrozenEstimator)
    return "cv" in own and not is_prefit


def find_search(model: Any) -> Any:
    """The outermost part that cross-validates another classifier, as a search does, or None."""
    inner = wrapped(model).values()
    if inner and _cross_validates(model):
        return model
    return next((search for search in map(find_search, inner) if search is not None), None)


def holdout_parameter(model: Any, rows: Sized) -> str | None:
    """The parameter, if any, that makes the model itself hold out some of these rows."""
    own = _parameters(model)
    if _cross_validates(model):
        return "cv"
    if own.get("oob_score"):
        return "oob_score"
    if own.get("validation_fraction") is None:
        return None
    name = "early_stopping" if "early_stopping" in own else "n_iter_no_change"
    is_on = len(rows) > _AUTO_STOPPING_ROWS if own.get(name) == "auto" else own.get(name)
    return name if is_on else None
