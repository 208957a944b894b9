"""What the command has to tell: refusals, notes and progress, all on standard error."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

#: The places in a URL that can hold a secret: ``user:password@``, and a query.
_PASSWORD = re.compile(r"://[^/@\s]*:\S*@")
_QUERY = re.compile(r"(://[^?\s]*\?)[\w-]+=\S*")
_LOG_SECONDS = 10
_STOPS = "SIGINT", "SIGTERM", "SIGHUP"


class Refusal(Exception):
    """An error about a file or an option."""


def say(text: str) -> None:
    """One line, in which nothing from a file can steer a terminal."""
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in without_secrets(text))
    print(f"gpusmote: {line}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(
    label: str, total: int | None, unit: str = "rows"
) -> Iterator[Callable[[int], object]]:
    """Yields a function that counts work: on a bar in a terminal, else in a line now and then."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(desc=label, total=total, unit=f" {unit}", unit_scale=True, leave=False) as bar:
            yield bar.update
        return
    done, last = 0, time.monotonic()

    def count(rows: int) -> None:
        nonlocal done, last
        done += rows
        if time.monotonic() - last >= _LOG_SECONDS:
            last = time.monotonic()
            say(f"{label}: {done:,}{f' of {total:,}' if total else ''} {unit}")

    yield count


def stop_handlers() -> dict[int, Any]:
    """The handlers of those requests to stop that this thread may take over and give back.

    A signal that is ignored, as under nohup, is left so, and so is one that C code handles.
    """
    if threading.current_thread() is not threading.main_thread():
        return {}
    found = {s.value: signal.getsignal(s) for s in signal.Signals if s.name in _STOPS}
    return {number: given for number, given in found.items() if given not in (signal.SIG_IGN, None)}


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
    more = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more
