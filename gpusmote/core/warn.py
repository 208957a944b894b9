"""Warnings that point at the caller's own line."""

from __future__ import annotations

import inspect
import warnings


def warn(message: str) -> None:
    """Give a UserWarning in the name of the nearest caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gpusmote":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
