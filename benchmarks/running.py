"""Selects the cases of some suites, and runs them one after another."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Iterable, Iterator

from benchmarks import tables
from benchmarks.harness import OURS, Case, Options, Result, run_case


def select(suites: list[str], pattern: re.Pattern[str], options: Options) -> list[tuple[str, Case]]:
    """Each matching case, after its suite."""
    return [
        (suite, case)
        for suite in suites
        for case in importlib.import_module(f"benchmarks.{suite}").cases(options)
        if pattern.search(case.name)
    ]


def run(selected: list[tuple[str, Case]], options: Options) -> Iterator[tuple[str, Result]]:
    """Each result, after its suite. Its rows go to the standard error as it ends."""
    for number, (suite, case) in enumerate(selected, 1):
        result = run_case(case, options)
        for row in tables.rows(result):
            print(f"[{number}/{len(selected)}]", " | ".join(row.cells), file=sys.stderr)
        yield suite, result


def has_failure(results: Iterable[Result]) -> bool:
    """Whether gpusmote itself raised an error in some case."""
    return any(
        name.startswith(OURS) and (timing.problem or "").startswith("failed")
        for result in results
        for name, timing in result.timings.items()
    )
