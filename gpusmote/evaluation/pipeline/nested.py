"""Looks inside a composite model for the parts that score themselves on rows of their own choice.

Given resampled rows, such a part tests itself on the relatives of its training rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import ClassifierChain, RegressorChain
from sklearn.pipeline import Pipeline

from gpusmote.core import strategy


def is_passthrough(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_sampler(step: Any) -> bool:
    """A pipeline may have ``fit_resample`` too, but its transformers also act on test rows."""
    inner = step.estimator if isinstance(step, FrozenEstimator) else step
    return hasattr(inner, "fit_resample") and not isinstance(inner, Pipeline)


def without_samplers(model: Pipeline) -> Pipeline:
    """A plain pipeline of the same steps, with "passthrough" in place of each sampler."""
    steps = [(name, "passthrough" if is_sampler(step) else step) for name, step in model.steps]
    return Pipeline([(name, "passthrough" if step is None else step) for name, step in steps])


def takes_groups(step: Any) -> bool:
    """Whether it is a sampler that may take them. Of ours, only those that add rows do."""
    traits = getattr(step, "traits", None)
    return is_sampler(step) and (traits is None or traits.sampling_type == strategy.OVER)


def has_sampler(model: Any) -> bool:
    return any(is_sampler(part) for part in parts(model))


def samplers_of(sampler: Any) -> list[Any]:
    """The sampler itself, or the steps of a pipeline of samplers."""
    if not isinstance(sampler, Pipeline):
        return [] if is_passthrough(sampler) else [sampler]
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


def is_sklearns(model: Any) -> bool:
    return type(model).__module__.startswith("sklearn.")


def is_foreign(model: Any) -> bool:
    """Whether it is the user's own or a third library's. A mere word such as "drop" is not."""
    return not type(model).__module__.startswith(("sklearn.", "gpusmote.", "builtins"))


def estimator_has(method: str) -> Callable[[Any], bool]:
    """For ``available_if``: whether a wrapper's estimator has this method."""
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


def steps_to_final(model: Any) -> str:
    """What goes before the name of an argument for the final step, such as "model__"."""
    if not isinstance(model, Pipeline):
        return ""
    name, last = model.steps[-1]
    return f"{name}__{steps_to_final(last)}"


def is_trainable(model: Any) -> bool:
    """A frozen model ignores ``fit``, and a step may be a mere word, such as "drop"."""
    is_estimator = hasattr(model, "get_params") and hasattr(model, "fit")
    return is_estimator and not isinstance(model, (type, FrozenEstimator))


def _children(model: Any) -> dict[str, Any]:
    """The estimators directly inside this one, by their parameter names."""
    found = model.get_params(deep=True) if is_trainable(model) else {}
    own = {name: part for name, part in found.items() if "__" not in name}
    return {name: part for name, part in own.items() if is_trainable(part) or is_sampler(part)}


def wrapped(model: Any) -> dict[str, Any]:
    """The models that this one fits on its rows and predicts with, by their parameter names."""
    if isinstance(model, Pipeline):
        return {name: last for name, last in model.steps[-1:] if is_trainable(last)}
    # The final estimator of a stack is fitted on predictions.
    return {
        name: part
        for name, part in _children(model).items()
        if name == "estimator" or (hasattr(part, "predict") and name != "final_estimator")
    }


def parts(model: Any, enters: Callable[[Any], bool] = is_trainable) -> Iterator[Any]:
    """The model and every estimator inside it, as far as it ``enters`` those that hold them."""
    yield model
    if enters(model):
        for part in _children(model).values():
            yield from parts(part, enters)


def cross_validates(model: Any) -> bool:
    """Whether the model itself splits its rows into folds."""
    own = model.get_params(deep=False) if is_trainable(model) else {}
    is_prefit = isinstance(own.get("cv"), str) or isinstance(own.get("estimator"), FrozenEstimator)
    # Elsewhere None stands for the default folds.
    has_none = isinstance(model, (ClassifierChain, RegressorChain)) and own["cv"] is None
    return "cv" in own and not (is_prefit or has_none)


def find_search(model: Any) -> Any:
    """The outermost part that cross-validates another classifier, as a search does, or None."""
    inner = wrapped(model).values()
    # A calibration that is given no estimator has a default one.
    if cross_validates(model) and (inner or isinstance(model, CalibratedClassifierCV)):
        return model
    return next((search for search in map(find_search, inner) if search is not None), None)


def grids_of(model: Any) -> dict[str, list[Mapping[str, Any]]]:
    """The grids of a search, by the parameter that holds them."""
    own = model.get_params(deep=False) if is_trainable(model) else {}
    names = own.keys() & {"param_grid", "param_distributions"}
    return {name: [own[name]] if isinstance(own[name], Mapping) else own[name] for name in names}
