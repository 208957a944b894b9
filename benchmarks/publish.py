"""Measures every published CPU figure, and writes the tables and the chart."""

from __future__ import annotations

import argparse
import compileall
import dataclasses
import json
import os
import re
from pathlib import Path
from typing import Any

import gpusmote
from benchmarks import chart, machine, running, tables
from benchmarks.harness import Options, Result, Timing
from benchmarks.summaries import Suites, summaries

#: The published suites, in the order in which they run, each with a pattern for its cases.
PUBLISHED = {
    "smote": "",
    "hard": "",
    "ways": "",
    "training": "cpu$|labels",
    "files": "^(csv|parquet), 1M|Shuttle, (AllKNN|NearMiss)$",
    "samplers": "",
}
_PAGES = ["README.md", "docs/performance.md"]
_MARKED = re.compile(r"<!-- table: (\w+) -->.*?<!-- end -->", re.DOTALL)
_BUDGET = 0.4
_PREAMBLE = """\
# Results on a CPU

`python -m benchmarks publish --data DIR` wrote this page. {machine}

A ratio is the peer's time over gpusmote's, so above 1 gpusmote is faster. Contenders take turns
on all cores until each has spent {budget} s, and a time is the median. A row is of the default
install unless it says "+ Numba". "+ intelex" is imbalanced-learn with the neighbours of
scikit-learn-intelex. [The benchmarks' README](../README.md) has the method and the data.

{description}
"""


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks publish", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"measure only some of {', '.join(PUBLISHED)}")
    add("--data", type=Path, metavar="DIR", help="the folder of real data sets")
    add("--tables-only", action="store_true", help="measure nothing, and write the saved figures")
    add("--root", type=Path, default=Path(__file__).parents[1], help="the checkout to write in")
    args = parser.parse_args(argv)
    if unknown := [suite for suite in args.suites if suite not in PUBLISHED]:
        parser.error(f"{unknown[0]!r} is not published; choose from {', '.join(PUBLISHED)}")
    saved = args.root / "benchmarks" / "results" / "cpu.json"
    if args.tables_only:
        if not saved.exists():
            parser.error(f"{saved} does not exist; measure first, with --data DIR")
        write(json.loads(saved.read_text()), args.root)
        return 0
    if not (args.data and args.data.is_dir()):
        parser.error("pass --data DIR, the folder of real data sets")
    if held := sorted({"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & set(os.environ)):
        parser.error(f"unset {' and '.join(held)}, which can hold the peers to slower kernels")

    # The command's imports are timed, and the peers' bytecode is compiled already.
    compileall.compile_dir(Path(gpusmote.__file__).parent, quiet=1)
    options, record, has_failed = Options(data=args.data, budget=_BUDGET), _kept(saved), False
    for suite in args.suites or PUBLISHED:
        selected = running.select([suite], re.compile(PUBLISHED[suite]), options)
        results = [result for _, result in running.run(selected, options)]
        has_failed |= running.has_failure(results)
        record["machine"] = machine.describe()
        record["suites"][suite] = [_as_saved(result) for result in results]
        saved.write_text(json.dumps(record, indent=1, default=str) + "\n")
        write(record, args.root)
    return has_failed


def _kept(saved: Path) -> dict[str, Any]:
    """The saved record, unless it is of other hardware or other versions."""
    if saved.exists():
        record, now = json.loads(saved.read_text()), machine.describe()
        if all(record["machine"][key] == now[key] for key in ("cpu", "cores", "versions")):
            return record
    return {"suites": {}}


def _as_saved(result: Result) -> dict[str, Any]:
    fields = dataclasses.asdict(result)
    for timing in fields["timings"].values():
        del timing["samples"]
    return fields


def _from_saved(fields: dict[str, Any]) -> Result:
    timings = {name: Timing(**timing) for name, timing in fields["timings"].items()}
    return Result(**fields | {"timings": timings})


def write(record: dict[str, Any], root: Path) -> None:
    """Write the full tables, the short ones between their markers, and the chart."""
    measured, hardware = record["suites"], record["machine"]
    suites: Suites = {
        suite: list(map(_from_saved, measured[suite])) for suite in PUBLISHED if suite in measured
    }
    short = summaries(suites, hardware)
    preamble = _PREAMBLE.format(
        machine=short["machine"], budget=_BUDGET, description=machine.as_markdown(hardware)
    )
    full = [tables.markdown(suite, results) for suite, results in suites.items()]
    (root / "benchmarks" / "results" / "cpu.md").write_text("\n".join([preamble, *full]))

    def filled(match: re.Match[str]) -> str:
        name = match[1]
        return (
            f"<!-- table: {name} -->\n\n{short[name]}\n\n<!-- end -->"
            if name in short
            else match[0]
        )

    for page in (root / name for name in _PAGES):
        page.write_text(_MARKED.sub(filled, page.read_text()))
    if ran := [result for result in suites.get("smote", []) if tables.ratio(result)]:
        title = f"SMOTE on {hardware['cores']} {hardware['cpu']} cores"
        chart.draw(ran, title, root / "docs" / "images" / "speed.png")
