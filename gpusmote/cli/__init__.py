"""The ``gpusmote`` command. Nothing heavy is imported until the arguments are understood."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import warnings
from collections.abc import Sequence
from typing import Any

from gpusmote.cli.arguments import parse
from gpusmote.cli.wording import explain
from gpusmote.io.notices import say, stop_handlers


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A failure is one line on standard error.

    The status is 0 if the outputs are complete, 1 after a failure, 2 if the arguments were not
    understood, and 129, 130 or 143 after SIGHUP, SIGINT or SIGTERM. ``GPUSMOTE_TRACEBACK=1`` shows
    a traceback.
    """
    options = parse(argv)
    if argv is None:  # The process is ours, and OpenBLAS's own threads would only spin in it.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with contextlib.ExitStack() as restoring, warnings.catch_warnings():
            for stop_signal in stop_handlers():
                restoring.callback(signal.signal, stop_signal, signal.signal(stop_signal, _stop))
            warnings.showwarning = _show_warning
            return importlib.import_module(f"gpusmote.cli.{options.command}").run(options)
    except KeyboardInterrupt as stop:
        number = signal.Signals(stop.args[0] if stop.args else signal.SIGINT)
        say(f"error: stopped by {number.name}")
        return 128 + number
    except Exception as error:
        if os.environ.get("GPUSMOTE_TRACEBACK"):
            raise
        say(f"error: {explain(error)}")
        return 1


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    say(f"warning: {explain(message)}")


def _stop(number: int, _: Any) -> None:
    """Unwind as on Ctrl-C, which removes hidden files and stops process 1 of a container too."""
    raise KeyboardInterrupt(number)
