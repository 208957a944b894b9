"""How a sampler declares its parameters, the shared ones, and their check in the user's terms.

A class lists its parameters as a dataclass lists its fields, each with a default and a rule, and
takes the shared ones from the mixins below::

    @with_parameters
    class ADASYN(OverSampler, SmoteParameters):
        n_neighbors: Any = parameter(default=5, rule=NEIGHBORS)
"""

from __future__ import annotations

import dataclasses
import inspect
import math
import numbers
from collections.abc import Callable
from dataclasses import Field
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from gpusmote.devices import rng
from gpusmote.devices.discovery import check_name
from gpusmote.errors import Either, Message, Parameter
from gpusmote.neighbors import engines

Class = TypeVar("Class", bound=type)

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
POSITIVE_INT: Rule = (lambda value: is_int(value) and value > 0, "a positive int")
NEIGHBORS: Rule = (
    _is_neighbors,
    Message("a positive int{other}", other=Either(", or a neighbours object with n_neighbors > 1")),
)
AUTO_OR_NUMBER: Rule = (
    lambda value: is_number(value) or (isinstance(value, str) and value == "auto"),
    "'auto' or a number",
)
_THREADS: Rule = (lambda n: n is None or (is_int(n) and n != 0), "None or an int but 0")
ENCODER = estimator_with("fit_transform", "inverse_transform")


def parameter(
    *,
    default: Any = dataclasses.MISSING,
    rule: Rule | None = None,
    kw_only: bool = True,
    init: bool = True,
    first: bool = False,
) -> Any:
    """Declare a parameter in the body of a class that has :func:`with_parameters`.

    ``init=False`` withdraws an inherited parameter. ``first`` puts a keyword before
    ``sampling_strategy`` in the signature, where imbalanced-learn has a few.
    """
    metadata = {"rule": rule, "first": first}
    return dataclasses.field(default=default, kw_only=kw_only, init=init, metadata=metadata)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(parameter,))
def with_parameters(kind: Class) -> Class:
    """Give a class the constructor that stores its declared parameters and those it inherits.

    The constructor is a dataclass's, but the class does not become one. Dask, for one, tells
    dataclasses apart by their fields alone, and would take two fits of a sampler for the same.
    """
    declared: dict[str, Field[Any]] = {}
    for base in reversed(kind.__mro__):
        declared |= vars(base).get("_declared", {})
    for name, annotation in inspect.get_annotations(kind).items():
        if isinstance(field := vars(kind).get(name), Field):
            field.type, declared[name] = annotation, field
            delattr(kind, name)

    offered = {name: field for name, field in declared.items() if field.init}
    first = [name for name, field in offered.items() if field.metadata["first"]]
    own = [name for name in offered if name not in (*first, *_BEFORE_OWN, *_AFTER_OWN)]
    order = [name for name in (*first, *_BEFORE_OWN, *own, *_AFTER_OWN) if name in offered]
    fields = [(name, offered[name].type, offered[name]) for name in order]
    model = dataclasses.make_dataclass(kind.__name__, fields, namespace={"__module__": __name__})
    rules = {name: rule for name, field in offered.items() if (rule := field.metadata["rule"])}
    changed: Any = kind
    changed.__init__ = vars(model)["__init__"]
    changed._declared, changed.parameter_rules = declared, rules
    return kind


# Every signature has the shared parameters in this order, around the method's own.
_BEFORE_OWN = ("sampling_strategy", "random_state")
_AFTER_OWN = (
    "device",
    "engine",
    "scale",
    "metric",
    "exclude",
    "missing",
    "small_classes",
    "n_jobs",
    "progress",
)


@with_parameters
class CommonParameters:
    """What every method takes."""

    parameter_rules: ClassVar[dict[str, Rule]]

    sampling_strategy: Any = parameter(default="auto")
    device: str = parameter(default="auto")
    n_jobs: int | None = parameter(default=None, rule=_THREADS)
    progress: bool = parameter(default=False, rule=FLAG)


@with_parameters
class RandomParameters(CommonParameters):
    """For a method that draws random numbers."""

    random_state: Any = parameter(default=None)


@with_parameters
class ColumnParameters(CommonParameters):
    """For a method that reads the values in X."""

    scale: str | None = parameter(default="auto", rule=one_of("auto", None, "standard", "robust"))
    exclude: Any = parameter(default=None)
    missing: str = parameter(default="raise", rule=one_of("raise", "keep"))


@with_parameters
class SearchParameters(ColumnParameters):
    """For a method that searches for neighbours."""

    engine: str = parameter(default="auto", rule=one_of(*engines.NAMES))
    metric: str = parameter(default="euclidean", rule=one_of("euclidean", "cosine"))


@with_parameters
class ClassSearchParameters(SearchParameters):
    """For a method that needs some number of neighbours in one class."""

    small_classes: str = parameter(default="raise", rule=one_of("raise", "shrink"))


@with_parameters
class SmoteParameters(ClassSearchParameters, RandomParameters):
    """Every shared parameter, as SMOTE and its variants take them."""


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
