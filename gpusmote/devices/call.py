"""Holds what lasts for one call by the user: work space, uploaded rows and FAISS's resources."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class _Call(threading.local):
    """A context manager for this thread's call. A call inside another is part of the outer one."""

    def __init__(self) -> None:
        self.depth = 0
        self.held: dict[Hashable, Any] = {}

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1
        while self.held and not self.depth:
            _, last = self.held.popitem()
            if hasattr(last, "close"):
                last.close()


current = _Call()


def kept(key: Hashable, make: Callable[[], T]) -> T:
    """``make()``, at most once in this call. Outside a call, nothing is kept.

    When the call ends, even by an error, what it kept is dropped, the latest first. An object that
    has a ``close`` method is closed.
    """
    if not current.depth:
        return make()
    if key not in current.held:
        current.held[key] = make()
    return current.held[key]
