"""Keeps ``torch.compile`` from tracing into code that it cannot follow."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def never_traced(function: Callable[P, T]) -> Callable[P, T]:
    """Make each call a graph break, without importing torch."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        compiler = getattr(sys.modules.get("torch"), "compiler", None)
        if compiler is not None and compiler.is_compiling():
            return compiler.disable(function)(*args, **kwargs)
        return function(*args, **kwargs)

    return call
