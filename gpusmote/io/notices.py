"""What reading and writing have to tell: refusals, notes and progress. A listener shows them."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NoReturn

#: The places in a URL that can hold a secret: ``user:password@``, and a query.
_PASSWORD = re.compile(r"://[^/@\s]*:\S*@")
_QUERY = re.compile(r"(://[^?\s]*\?)[\w-]+=\S*")

#: A context that gives a function to count the work that is done.
Progress = AbstractContextManager[Callable[[int], object]]


class Refusal(Exception):
    """An error about a file or an option."""


class Listener:
    """Takes notes and progress, and shows none."""

    def say(self, text: str) -> None:
        pass

    def progress(self, label: str, total: int | None, unit: str) -> Progress:
        return contextlib.nullcontext(lambda _: None)


# The last one listens. It is shared by all threads, since files are read and written on several.
_listeners = [Listener()]


@contextlib.contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def say(text: str) -> None:
    _listeners[-1].say(text)


def progress(label: str, total: int | None, unit: str = "rows") -> Progress:
    return _listeners[-1].progress(label, total, unit)


def abandon(cause: str, status: int) -> NoReturn:
    """End the process without unwinding, which would publish an unfinished upload."""
    try:
        say(f"error: {cause}")
    finally:
        os._exit(status)


def cause_of(error: object) -> str:
    """Another library's error in one line."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()) or type(error).__name__


def without_secrets(text: str) -> str:
    return _QUERY.sub(r"\1***", _PASSWORD.sub("://***@", text))


def listed(names: Iterable[object], most: int = 12) -> str:
    quoted = list(map(repr, names))
    return ", ".join(quoted[:most]) + f" and {len(quoted) - most} more" * (len(quoted) > most)
