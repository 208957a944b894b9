"""The rules that a sampler may set for its parameters, and their check, in the user's terms."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.devices import rng
from gpusmote.devices.discovery import check_name
from gpusmote.errors import Either, Message, Parameter

#: Whether a value is right, and what it must be, in words that follow "must be".
Rule = tuple[Callable[[Any], bool], str]


def is_int(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def is_number(value: Any, low: float = -np.inf, high: float = np.inf) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value) and low <= float(value) <= high


def one_of(*options: str | None) -> Rule:
    return (
        lambda value: isinstance(value, (str, type(None))) and value in options,
        "one of " + ", ".join(map(repr, options)),
    )


def estimator_with(*methods: str) -> Rule:
    return (
        lambda value: value is None or all(hasattr(value, name) for name in methods),
        "None or an estimator with " + " and ".join(methods),
    )


def _is_neighbors(value: Any) -> bool:
    if hasattr(value, "kneighbors"):
        return is_int(getattr(value, "n_neighbors", None)) and value.n_neighbors > 1
    return is_int(value) and value > 0


FLAG: Rule = (lambda value: isinstance(value, (bool, np.bool_)), "True or False")
NEIGHBORS: Rule = (
    _is_neighbors,
    Message("a positive int{other}", other=Either(", or a neighbours object with n_neighbors > 1")),
)
AUTO_OR_NUMBER: Rule = (
    lambda value: is_number(value) or (isinstance(value, str) and value == "auto"),
    "'auto' or a number",
)
ENCODER = estimator_with("fit_transform", "inverse_transform")


def check_params(sampler: Any) -> None:
    """Raise a ValueError that names the first wrong parameter of ``sampler``."""
    check_name(sampler.device)
    rng.check_random_state(sampler.random_state)
    rules: dict[str, Rule] = {}
    for kind in reversed(type(sampler).__mro__):
        rules |= vars(kind).get("parameter_rules", {})
    for name, value in vars(sampler).copy().items():
        if name in rules and not rules[name][0](value):
            raise ValueError(
                Message(
                    "{what} of {method} must be {rule}; got {value}.",
                    what=Either(f"The {name!r} parameter", Parameter(name)),
                    method=type(sampler).__name__,
                    rule=rules[name][1],
                    value=repr(value),
                )
            )
