"""Shows notes, progress and errors, all on standard error."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from gpusmote.io.notices import Listener, without_secrets

_LOG_SECONDS = 10


class Console(Listener):
    def say(self, text: str) -> None:
        """One line, in which nothing from a file can steer a terminal."""
        line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in without_secrets(text))
        print(f"gpusmote: {line}", file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def progress(
        self, label: str, total: int | None, unit: str
    ) -> Iterator[Callable[[int], object]]:
        """Counts on a bar in a terminal, and else in a line now and then."""
        if sys.stderr.isatty():
            from tqdm import tqdm

            with tqdm(
                desc=label, total=total, unit=f" {unit}", unit_scale=True, leave=False
            ) as bar:
                yield bar.update
            return
        done, last = 0, time.monotonic()

        def count(rows: int) -> None:
            nonlocal done, last
            done += rows
            if time.monotonic() - last >= _LOG_SECONDS:
                last = time.monotonic()
                self.say(f"{label}: {done:,}{f' of {total:,}' if total else ''} {unit}")

        yield count
