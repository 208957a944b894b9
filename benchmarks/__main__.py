"""Time gpusmote beside its peers. `python -m benchmarks publish` writes the published tables."""

from __future__ import annotations

import argparse
import dataclasses
import itertools
import json
import re
import sys
from pathlib import Path

from benchmarks import machine, publish, running, tables
from benchmarks.harness import Options, Result

CPU_SUITES = [*publish.PUBLISHED, "comparison"]
SUITES = [*CPU_SUITES, "gpu"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all but gpu)")
    add("-k", "--cases", type=re.compile, default="", metavar="REGEX", help="run matching cases")
    add("--only", action="append", default=[], metavar="NAME", help="run contenders so named")
    add("--data", type=Path, metavar="DIR", help="the folder of real data sets")
    add("--json", type=Path, metavar="FILE", help="write every timing here, after each case")
    add("--quick", action="store_true", help="tiny sizes, to check that the benchmarks run")
    add("--budget", type=float, metavar="SECONDS", help="time for each contender in each case")
    add("--list", action="store_true", help="name the cases and run none")
    return parser


def main(argv: list[str]) -> int:
    if argv[:1] == ["publish"]:
        return publish.main(argv[1:])
    parser = _parser()
    args = parser.parse_args(argv)
    if unknown := [suite for suite in args.suites if suite not in SUITES]:
        parser.error(f"no suite is named {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if args.data and not args.data.is_dir():
        parser.error(f"--data: {args.data} is not a folder")
    options = Options(args.quick, args.data, args.budget, args.only)
    selected = running.select(args.suites or CPU_SUITES, args.cases, options)
    if not selected:
        parser.error(f"no case matches {args.cases.pattern!r}; --list names them")
    if args.list:
        print("\n".join(f"{suite}: {case.name}" for suite, case in selected))
        return 0

    done: dict[str, list[Result]] = {}
    for suite, result in running.run(selected, options):
        done.setdefault(suite, []).append(result)
        description = machine.describe()  # Peers load their BLAS libraries late.
        if args.json:
            suites = {name: list(map(dataclasses.asdict, some)) for name, some in done.items()}
            record = {"machine": description, "quick": args.quick, "suites": suites}
            args.json.write_text(json.dumps(record, indent=1, default=str) + "\n")
    print("\n".join(tables.markdown(suite, results) for suite, results in done.items()))
    print(machine.as_markdown(description))
    return running.has_failure(itertools.chain(*done.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
