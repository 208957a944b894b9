"""Sends a memory-mapped array to another process as the name of its file, not as its contents."""

from __future__ import annotations

from typing import Any

import numpy as np


class _Mapped:
    """Unpickles as the same view of the same file, read-only."""

    def __init__(self, *view: Any) -> None:
        self._view = view

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._view


def by_reference(data: Any) -> Any:
    """What to pickle in place of ``data``: itself, unless it is a view of a named file."""
    root = data
    while isinstance(root, np.ndarray) and isinstance(root.base, np.ndarray):
        root = root.base
    if not isinstance(root, np.memmap) or root.filename is None or root.mode == "c":
        return data
    offset = root.offset + data.ctypes.data - root.ctypes.data
    return _Mapped(root.filename, data.shape, data.dtype, offset, data.strides)


def _reopen(path: Any, shape: Any, dtype: np.dtype, offset: int, strides: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
