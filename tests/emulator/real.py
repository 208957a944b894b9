"""The installed CuPy, which says what names and arguments the stand-in may offer."""

import functools
import inspect
import re

import cupy

__all__ = ["cupy", "signature"]


@functools.cache
def signature(function):
    """A function's signature. Cython gives it only as the first line of the docstring."""
    try:
        return inspect.signature(function)
    except ValueError:
        parameters = re.match(r"\s*[\w.]+\((.*?)\)(?: ->.*)?$", function.__doc__, re.M)[1]
        untyped = re.sub(r"\b\w+ (?=\w)", "", parameters)
        return inspect.signature(eval(f"lambda {untyped}: None"))
