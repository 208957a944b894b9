"""Warnings that point at the caller's own line."""

from __future__ import annotations

import inspect
import warnings

#: A frame of contextlib lies between `prepare` and its caller.
_INSIDE = ("gpusmote", "contextlib")


def warn(message: str | Warning) -> None:
    """Give a warning in the name of the nearest caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _INSIDE:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
