"""Times contenders side by side.

A suite is a module of this package, named in ``__main__.SUITES``, with one function::

    def cases(options: Options) -> Iterator[Case]:
        def setup():                        # called only if the case is selected; not timed
            X, y = make_data(options.rows(1_000_000))
            return {OURS: lambda: ..., BASELINE: lambda: ..., "another peer": lambda: ...}

        yield Case("1M x 8", setup, group="clustered", target="4x imbalanced-learn")

Contenders whose names start with ``OURS`` are ours, and each gets a row of the table; all others
are peers. ``setup`` may instead be a generator that yields the dict once and then cleans up. A
contender or a setup that raises ``ImportError`` or :class:`Unavailable` is reported as unavailable.
A contender may return :class:`Facts`, as :func:`run_process` does.
"""

from __future__ import annotations

import contextlib
import gc
import inspect
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import machine

OURS = "gpusmote"
NUMBA = f"{OURS} + Numba"
BASELINE = "imbalanced-learn"

Contenders = dict[str, Callable[[], Any]]

_ROUNDS = 5
_CALLS_PER_TURN = 20
_SHORT_CALL = 0.2  # seconds; a shorter first call is always followed by a warm one


class Unavailable(Exception):
    """A contender or a case cannot run here. The message says why."""


class Facts(dict[str, Any]):
    """Returned by a contender, for the table's notes. ``peak_bytes`` replaces the measured peak."""


@dataclass(frozen=True)
class Options:
    quick: bool = False
    #: The folder of real data sets.
    data: Path | None = None
    #: Seconds for each contender in each case, if not the case's own.
    budget: float | None = None
    #: Parts of the names of the contenders to run. Empty means all.
    only: Sequence[str] = ()

    def rows(self, full: int, least: int = 50) -> int:
        """A size: a hundredth of it, but at least ``least``, under ``--quick``."""
        return min(full, max(least, full // 100)) if self.quick else full


@dataclass(frozen=True)
class Case:
    name: str
    setup: Callable[[], Contenders | Iterator[Contenders]]
    #: Geometric means are taken over each group, and over the suite.
    group: str = ""
    #: What is aimed at, in words.
    target: str = ""
    #: Seconds for each contender. One whose first call takes longer is called only once.
    budget: float = 1.0
    #: Further figures for the notes, from the timings of the contenders that ran.
    derive: Callable[[dict[str, Timing]], dict[str, Any]] | None = None
    #: Waits for a device, after each call and before the clock is read.
    sync: Callable[[], Any] = lambda: None
    #: Contenders whose first call compiles code, so that it never counts, however long it takes.
    compiling: Collection[str] = ()


@dataclass
class Timing:
    #: The median, or None with a ``problem``.
    seconds: float | None = None
    samples: list[float] = field(default_factory=list)
    #: Whether the only sample is the first call.
    cold: bool = False
    #: How far the first call raised the resident memory of the process.
    peak_bytes: int | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    #: "unavailable: ..." or "failed: ...".
    problem: str | None = None


@dataclass
class Result:
    case: str
    group: str
    target: str
    timings: dict[str, Timing] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None


def run_case(case: Case, options: Options) -> Result:
    """Set a case up, race its contenders, and clean up."""
    result = Result(case.name, case.group, case.target)
    budget = options.budget or (case.budget / 20 if options.quick else case.budget)
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        try:
            made = case.setup()
            if inspect.isgenerator(made):
                made = stack.enter_context(contextlib.contextmanager(lambda: made)())
        except (ImportError, Unavailable) as error:
            result.problem = _problem(error)
            return result
        chosen = {
            name: call
            for name, call in made.items()
            if not options.only or any(part in name for part in options.only)
        }
        result.timings = race(chosen, budget, case)
    if case.derive:
        with contextlib.suppress(KeyError):  # it needs a contender that did not run
            result.facts = case.derive({n: t for n, t in result.timings.items() if t.seconds})
    return result


def race(contenders: Contenders, budget: float, case: Case) -> dict[str, Timing]:
    """Let the contenders take turns, each until it has spent its budget.

    A contender's first call measures memory and warms it up. Its time counts only if it was the
    last call too.
    """
    timings = {name: Timing() for name in contenders}
    first, spent = {}, dict.fromkeys(contenders, 0.0)

    def call(name: str) -> float:
        start = time.perf_counter()
        try:
            returned = contenders[name]()
            case.sync()
        except Exception as error:
            timings[name].problem = _problem(error)
            return float("inf")
        seconds = time.perf_counter() - start
        if isinstance(returned, Facts):
            timings[name].facts.update(returned)
        return seconds

    for name, timing in timings.items():
        gc.collect(2 if budget > _SHORT_CALL else 1)  # a full one outlasts a short case
        machine.settle()
        before = machine.reset_peak()
        spent[name] = first[name] = call(name)
        if not timing.problem and (first[name] < _SHORT_CALL or name in case.compiling):
            spent[name] = 0.0
        if before is not None:
            timing.peak_bytes = max(0, machine.peak() - before)

    for _ in range(_ROUNDS):
        for name in [name for name in contenders if spent[name] < budget]:
            machine.settle()
            turn_ends = spent[name] + budget / _ROUNDS
            for _ in range(_CALLS_PER_TURN):
                timings[name].samples.append(call(name))
                spent[name] += timings[name].samples[-1]
                if spent[name] >= turn_ends:
                    break

    for name, timing in timings.items():
        if timing.problem:
            timings[name] = Timing(problem=timing.problem)
        else:
            timing.cold = not timing.samples
            timing.samples = timing.samples or [first[name]]
            timing.seconds = statistics.median(timing.samples)
            timing.peak_bytes = timing.facts.pop("peak_bytes", timing.peak_bytes)
    return timings


def run_process(command: Sequence[Any]) -> Facts:
    """Run a command to its end, as a contender, and give its peak resident memory."""
    # The peak that `wait4` reports starts from the parent's, so read the child's own.
    peak = 0
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log) as child,
    ):
        while child.poll() is None:
            time.sleep(0.005)
            peak = max(peak, machine.peak(child.pid))
        if child.returncode:
            log.seek(0)
            last_line = log.read().strip().rpartition("\n")[2]
            missing = last_line.startswith("ModuleNotFoundError")
            raise (Unavailable if missing else RuntimeError)(last_line)
    return Facts(peak_bytes=peak or None)


def _problem(error: Exception) -> str:
    reason = str(error).strip().partition("\n")[0][:120]
    if isinstance(error, (ImportError, Unavailable)):
        return f"unavailable: {reason}"
    return f"failed: {type(error).__name__}: {reason}"
