"""Checks of constructor parameters, by name, in the user's terms."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gpusmote import draws
from gpusmote.devices import engines
from gpusmote.devices.discovery import check_name

Rule = tuple[Callable[[Any], bool], str]


def _is_int(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _is_number(value: Any, low: float = -np.inf, high: float = np.inf) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value) and low <= float(value) <= high


def _one_of(*options: str | None) -> Rule:
    return (
        lambda value: isinstance(value, (str, type(None))) and value in options,
        "one of " + ", ".join(map(repr, options)),
    )


def _has(*methods: str) -> Rule:
    return (
        lambda value: value is None or all(hasattr(value, name) for name in methods),
        "None or an estimator with " + " and ".join(methods),
    )


def _is_neighbors(value: Any) -> bool:
    if hasattr(value, "kneighbors"):
        return _is_int(getattr(value, "n_neighbors", None)) and value.n_neighbors > 1
    return _is_int(value) and value > 0


def _is_shrinkage(value: Any) -> bool:
    factors = value.values() if isinstance(value, Mapping) else [value]
    return value is None or all(_is_number(factor, 0) for factor in factors)


_FLAG: Rule = (lambda value: isinstance(value, (bool, np.bool_)), "True or False")
_NEIGHBORS: Rule = (_is_neighbors, "a positive int, or a neighbours object with n_neighbors > 1")
_AUTO_OR_NUMBER: Rule = (
    lambda value: _is_number(value) or (isinstance(value, str) and value == "auto"),
    "'auto' or a number",
)
_RULES: dict[str, Rule] = {
    "categorical_encoder": _has("fit_transform", "inverse_transform"),
    "cluster_balance_threshold": _AUTO_OR_NUMBER,
    "density_exponent": _AUTO_OR_NUMBER,
    "engine": _one_of(*engines.NAMES),
    "k_neighbors": _NEIGHBORS,
    "kind": _one_of("borderline-1", "borderline-2"),
    "kind_sel": _one_of("all", "mode"),
    "kmeans_estimator": (
        lambda value: (
            value is None or hasattr(value, "fit_predict") or (_is_int(value) and value > 0)
        ),
        "None, a positive int or an estimator with fit_predict",
    ),
    "m_neighbors": _NEIGHBORS,
    "metric": _one_of("euclidean", "cosine"),
    "n_jobs": (
        lambda value: value is None or (_is_int(value) and value != 0),
        "None or an int but 0",
    ),
    "n_neighbors": _NEIGHBORS,
    "out_step": (lambda value: _is_number(value, 0, 1), "a number from 0 to 1"),
    "progress": _FLAG,
    "replacement": _FLAG,
    "scale": _one_of(None, "standard", "robust"),
    "shrinkage": (_is_shrinkage, "None, a number >= 0, or a dict of such numbers by class"),
    "small_classes": _one_of("raise", "shrink"),
    "svm_estimator": _has("fit"),
}


def check_params(sampler: Any) -> None:
    """Raise a ValueError that names the first wrong parameter of ``sampler``."""
    check_name(sampler.device)
    draws.check_random_state(getattr(sampler, "random_state", None))
    for name, value in vars(sampler).copy().items():
        if name in _RULES and not _RULES[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {type(sampler).__name__} must be {_RULES[name][1]}; "
                f"got {value!r}."
            )
