"""The command line of `python -m tests.card`."""

import argparse
import datetime
import hashlib
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests import card

from . import tables
from .running import ROOT, run_stage, run_stages, went_well, write
from .stages import DESCRIBE, stages


def _parser():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "python -m tests.card", description=card.__doc__, formatter_class=formatter
    )
    add, names = parser.add_argument, [stage.name for stage in stages(quick=True)]
    add("-o", "--output", type=Path, default="card.json", metavar="FILE", help="default: card.json")
    add("--stage", action="append", choices=names, metavar="NAME", help=f"run only this of {names}")
    add("--quick", action="store_true", help="tiny sizes, to check that the stages run")
    commands = parser.add_subparsers(dest="command")
    printer = commands.add_parser("tables", help="print files of results as Markdown")
    printer.add_argument("files", type=Path, nargs="+", metavar="FILE")
    return parser


def _commit():
    """The commit, with "-dirty" after local changes. None for a copy that has no history."""
    if not shutil.which("git") or not (ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or None


def _sources():
    """A digest of the product's code, which tells two runs apart where the commit cannot."""
    files = sorted([*ROOT.glob("gpusmote/**/*.py"), *ROOT.glob("kernels/*.cu*")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _run(path, names, quick):
    deadline = time.monotonic() + DESCRIBE.seconds
    record = {
        "real_card": False,
        "card": None,
        "date": datetime.date.today().isoformat(),
        "commit": _commit(),
        "sources": _sources(),
        "quick": quick,
        "machine": {},
        "stages": {DESCRIBE.name: {"status": "not run"}},
    }
    write(path, record)
    # Nothing can run without this stage, so a slow start may take from the next one's time.
    described = record["stages"][DESCRIBE.name] = run_stage(DESCRIBE, 4 * DESCRIBE.seconds)
    record |= described.pop("results")
    if not record["real_card"]:
        record = {"warning": tables.NO_CARD, **record, "quick": True}
        print(tables.NO_CARD)
    if not record["card"]:
        write(path, record)
        sys.exit(described["output"] or f"Finding the card: {described['status']}.")
    chosen = [stage for stage in stages(record["quick"]) if not names or stage.name in names]
    run_stages(chosen, record, path, deadline)
    print(f"The results are in {path}.")
    return 0 if went_well(record) else 1


def main():
    parser = _parser()
    args = parser.parse_args()
    if args.command == "tables":
        print("\n".join(tables.markdown(json.loads(file.read_text())) for file in args.files))
        return 0
    if not args.output.parent.is_dir():
        parser.error(f"--output: {args.output.parent} is not a folder")
    # A stage is in a session of its own, so it must be stopped from here.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return _run(args.output, args.stage, args.quick)


if __name__ == "__main__":
    sys.exit(main())
