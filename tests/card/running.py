"""Runs stages, each in a process of its own, and keeps the file of their results up to date."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from .stages import RESULTS

ROOT = Path(__file__).parents[2]
_KEPT_CHARACTERS = 20_000  # This holds the Python stack and the C stack of an abort.


def write(path, content):
    """The file is replaced by a rename, so it is whole whenever the process is killed."""
    partial = Path(f"{path}.partial")
    partial.write_text(json.dumps(content, indent=1) + "\n")
    partial.replace(path)


def _exit_status(command, seconds, log):
    """The command's exit status, or None if it ran out of time. No child of it is left running."""
    process = subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
    )
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(
            subprocess.TimeoutExpired
        ):  # A hung driver can outlast the signal.
            process.wait(1)


def _verdict(stage, exit_status, results):
    if exit_status is None and stage.fills_the_time and not results.get("failures"):
        return "passed in part" if results.get("passed") else "skipped"
    if exit_status is None:
        return "out of time"
    if exit_status < 0:
        return f"aborted ({signal.strsignal(-exit_status)})"
    if exit_status > 0:
        return "failed"
    return "skipped" if results.get("passed") == 0 else "passed"


def run_stage(stage, seconds):
    """What a stage did in at most that long."""
    if stage.obstacle:
        return {"status": "skipped", "reason": stage.obstacle}
    start, results = time.monotonic(), {}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+b") as log:
        file = Path(folder, "results.json")
        command = [str(file) if word == RESULTS else word for word in stage.command]
        exit_status = _exit_status(command, seconds, log)
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):  # It ended too soon.
            results = json.loads(file.read_text())
        log.seek(0)
        output = log.read().decode(errors="replace")[-_KEPT_CHARACTERS:]
    return {
        "status": _verdict(stage, exit_status, results),
        "seconds": round(time.monotonic() - start, 1),
        "results": results,
        "output": "" if exit_status == 0 else output,
    }


def run_stages(stages, record, path, deadline):
    """Add each stage's outcome to `record`, and save that at `path`.

    `deadline`, by `time.monotonic`, ends the time of earlier work. Each stage adds its own to it.
    """
    record["stages"] |= {stage.name: {"status": "not run"} for stage in stages}
    write(path, record)
    for stage in stages:
        deadline += stage.seconds
        outcome = record["stages"][stage.name] = run_stage(stage, deadline - time.monotonic())
        write(path, record)
        print(f"{outcome.get('seconds', 0):5.0f} s  {stage.name}: {outcome['status']}", flush=True)


def went_well(record):
    statuses = {outcome["status"] for outcome in record["stages"].values()}
    return statuses <= {"passed", "passed in part", "skipped"}
