"""The command keeps what each stage did, however the stage ends, and says what ran it."""

import dataclasses
import json
import os
import re
import subprocess
import sys
import time

import pytest

from benchmarks import gpu
from benchmarks.harness import Options, Result, Timing
from tests import emulator
from tests.card import tables
from tests.card.running import ROOT, run_stages, went_well
from tests.card.stages import DESCRIBE, RESULTS, Stage, stages

pytestmark = pytest.mark.skipif(not emulator.SUPPORTED, reason="needs x86-64 Linux")

ABORTING_TESTS = """
import os, pytest
def test_passes(): pass
def test_skips(): pytest.skip()
def test_fails(): assert "these" == "those"
def test_aborts(): os.abort()
def test_is_not_reached(): pass
"""
# Its child would hold the card after the stage, and holds a lock until it is killed.
HANGING = """
import fcntl, os, sys, time
if not os.fork():
    lock = open(sys.argv[1], "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
time.sleep(600)
"""


def card(*arguments, environment=None):
    command = [sys.executable, "-m", "tests.card", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_the_limits_add_up_to_less_than_eight_minutes():
    every = [DESCRIBE, *stages(quick=False)]
    assert sum(stage.seconds for stage in every) <= 8 * 60 - 15  # Python has to start and end.
    files = {word for stage in every for word in stage.command if word.startswith("tests/")}
    assert files and all((ROOT / file).exists() for file in files)


@pytest.mark.parametrize("stage", [s for s in stages(False) if "benchmarks" in s.command])
def test_each_pattern_of_a_timing_stage_names_a_case(stage):
    names = [case.name for case in gpu.cases(Options())]
    for pattern in stage.command[stage.command.index("-k") + 1].split("|^"):
        assert any(re.match(pattern, name) for name in names), pattern


def test_an_abort_or_a_hang_loses_one_stage(tmp_path):
    fcntl = pytest.importorskip("fcntl")
    (tests := tmp_path / "test_aborting.py").write_text(ABORTING_TESTS)
    path, lock, record = tmp_path / "card.json", tmp_path / "lock", {"stages": {}}
    pytest_options = ["-p", "tests.card.progress", "--progress", RESULTS, "--rootdir", tmp_path]
    copy = "import shutil, sys; shutil.copy(*sys.argv[1:])"
    chosen = [
        Stage("hangs", 2, [sys.executable, "-c", HANGING, lock]),
        Stage("aborts", 120, [sys.executable, "-m", "pytest", *pytest_options, tests]),
        Stage("cannot run", 1, ["no-such-program"], "it is missing"),
        Stage("reads the file", 1, [sys.executable, "-c", copy, path, RESULTS]),
    ]
    run_stages(chosen, record, path, time.monotonic())

    assert json.loads(path.read_text()) == record and not went_well(record)
    _, aborted, _, last = record["stages"].values()
    statuses = ["out of time", "aborted (Aborted)", "skipped"]
    assert [outcome["status"] for outcome in record["stages"].values()] == [*statuses, "passed"]
    assert [o["status"] for o in last["results"]["stages"].values()] == [*statuses, "not run"]
    results = aborted["results"]
    assert (results["selected"], results["passed"], results["skipped"]) == (5, 1, 1)
    assert "those" in results["failures"]["test_aborting.py::test_fails"]
    assert results["running"].endswith("test_aborts") and "Aborted" in aborted["output"]
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.mark.slow
def test_under_emulation_the_file_says_that_no_card_ran(emulated, tmp_path):
    path, chosen = tmp_path / "card.json", ["--stage", "a nearly full card"]
    done = card("-o", path, *chosen, environment=emulator.environment())
    record = json.loads(path.read_text())
    assert done.returncode == 0, record
    assert (record["real_card"], record["warning"]) == (False, tables.NO_CARD)
    assert record["card"]["name"] == "Emulated GPU" and "numpy" in record["machine"]["versions"]
    assert record["stages"]["a nearly full card"]["results"]["passed"] > 0
    assert tables.NO_CARD in card("tables", path).stdout


def test_with_no_gpu_it_says_so_and_runs_nothing(tmp_path):
    path = tmp_path / "card.json"
    done = card("-o", path, environment=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 1 and "No GPU can be used" in done.stderr
    record = json.loads(path.read_text())
    assert not record["real_card"] and list(record["stages"]) == [DESCRIBE.name]
    assert tables.NO_CARD in tables.markdown(record)


@pytest.mark.parametrize(("real_card", "quick"), [(True, False), (True, True), (False, False)])
def test_only_a_real_cards_timings_at_full_size_reach_the_tables(real_card, quick):
    timed = Result("a case", "", "", {"gpusmote auto": Timing(0.002), "torch": Timing(0.005)})
    outcome = {"status": "passed", "results": {"suites": {"gpu": [dataclasses.asdict(timed)]}}}
    record = {"real_card": real_card, "quick": quick, "card": {"name": "A card"}, "machine": {}}
    record |= {"date": "a day", "commit": "abc", "sources": "def", "stages": {"warm": outcome}}
    text = tables.markdown(record)
    assert "# A card" in text and "Commit abc" in text and "| warm | passed |" in text
    assert ("torch 5 ms | 2.50x" in text) == (real_card and not quick)
