"""Small pieces that several methods share."""

from __future__ import annotations

from typing import Any

from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

import gpusmote
from gpusmote.core.problem import Problem
from gpusmote.core.warn import warn
from gpusmote.neighbors.request import is_neighbors_object


def warn_all_seeds(sampler: Any, problem: Problem, code: int, lacking: str) -> None:
    """Say that a method's rule chose no seed, and so fell back on the whole class."""
    warn(
        f"{type(sampler).__name__} found no {lacking} in class {problem.target.name(code)}, so "
        "every row of that class is a seed."
    )


def own_queries(n_rows: int, neighbors: Any) -> int:
    """How many of these rows our search gets. A neighbours object searches for them itself."""
    return 0 if is_neighbors_object(neighbors) else n_rows


def describe(wrong: Any) -> str:
    """How an error spells what was given for a sampler. Other packages use the same class names."""
    if isinstance(wrong, type):
        return f"the class {wrong.__name__}, not an instance"
    package, name = type(wrong).__module__.partition(".")[0], type(wrong).__name__
    if package == "gpusmote" or not hasattr(wrong, "fit_resample"):
        return repr(wrong)
    origin = "imbalanced-learn (imblearn)" if package == "imblearn" else package
    advice = f". Import {name} from gpusmote instead" if name in gpusmote.__all__ else ""
    return f"{wrong!r} from {origin}{advice}"


def step_of(sampler: Any, step: Any) -> Any:
    """A copy of a step, with its sampler's ``exclude`` and ``missing`` where it sets none.

    They describe the data, so they hold for every step that takes them.
    """
    step, own = clone(step), step.get_params(deep=False)
    if "exclude" in own and step.exclude is None:
        step.exclude = sampler.exclude
    if "missing" in own and step.missing == "raise":
        step.missing = sampler.missing
    return step


def neighbors_view(parameter: str) -> Any:
    """imbalanced-learn's fitted attribute for a neighbours parameter, made when it is read."""

    def view(sampler: Any) -> Any:
        from sklearn.neighbors import NearestNeighbors

        check_is_fitted(sampler, "sampling_strategy_")
        given = getattr(sampler, parameter)
        if is_neighbors_object(given):
            return clone(given, safe=False)
        return NearestNeighbors(n_neighbors=given + 1)

    return property(view)


def encoder_view(default: str) -> Any:
    """The same for ``categorical_encoder``, with the name of scikit-learn's default class."""

    def view(sampler: Any) -> Any:
        from sklearn import preprocessing

        check_is_fitted(sampler, "sampling_strategy_")
        given = sampler.categorical_encoder
        return getattr(preprocessing, default)() if given is None else clone(given)

    return property(view)
