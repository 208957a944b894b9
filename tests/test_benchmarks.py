"""The harness reports what happened, and the suites and their peers do the job they claim."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks import data, gpu_peers, harness, machine, tables
from benchmarks.__main__ import main
from benchmarks.harness import BASELINE, OURS, Case, Facts, Options, Result, Timing, run_case

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_contenders_take_turns_and_a_slow_one_runs_once(monkeypatch):
    clock, calls = [0.0], []
    monkeypatch.setattr(harness.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(machine, "settle", lambda: None)

    def costing(name, *seconds):
        def call():
            clock[0] += seconds[min(calls.count(name), len(seconds) - 1)]
            calls.append(name)

        return call

    field = {"a": costing("a", 0.5, 0.25), "b": costing("b", 9, 0.5), "c": costing("c", 2)}
    timings = run_case(Case("", lambda: field, compiling={"b"}), Options()).timings
    assert "".join(calls) == "abcabab"
    assert {n: (t.seconds, t.cold) for n, t in timings.items()} == {
        "a": (0.25, False),
        "b": (0.5, False),
        "c": (2, True),
    }


def test_missing_failing_and_unselected_contenders_and_clean_up():
    events = []

    def setup():
        yield {
            "x fine": lambda: Facts(recall=0.5),
            "x missing": lambda: __import__("no_such_peer"),
            "x broken": lambda: 1 / 0,
            "other": lambda: events.append("ran"),
        }
        events.append("cleaned")

    timings = run_case(Case("", setup, budget=0.001), Options(only=["x "])).timings
    assert events == ["cleaned"]
    assert timings["x fine"].facts == {"recall": 0.5}
    assert timings["x missing"] == Timing(problem="unavailable: No module named 'no_such_peer'")
    assert timings["x broken"].problem.startswith("failed: ZeroDivisionError")


@linux_only
def test_peak_memory_is_each_contenders_own():
    child = "import time; block = b'x' * 2**26; time.sleep(0.3)"
    field = {
        "large": lambda: np.ones(2**24),
        "small": lambda: None,
        "child": lambda: harness.run_process([sys.executable, "-c", child]),
    }
    timings = run_case(Case("", lambda: field, budget=1e-6), Options()).timings
    peaks = {name: timing.peak_bytes / 2**20 for name, timing in timings.items()}
    assert peaks == pytest.approx({"large": 128, "small": 0, "child": 75}, abs=20)


def test_settling_waits_for_a_busy_thread(monkeypatch):
    readings = iter([0, 1, 1, 2, 2, 2, "unread"])
    monkeypatch.setattr(time, "process_time", readings.__next__)
    machine.settle(patience=60)
    assert list(readings) == ["unread"]


def test_ratios_and_their_geometric_means():
    def result(ours, baseline, other):
        timings = {OURS: Timing(ours), BASELINE: Timing(baseline), "other": Timing(other)}
        return Result("case", "group", "", timings)

    text = tables.markdown("suite", [result(1, 2, 0.5), result(2, 16, 4)])
    assert "| 2 s | 2.00x | other 500 ms | 0.50x |" in text
    assert "| group | 4.00x | 2.00x | 1.00x | 0.50x |" in text


@pytest.mark.parametrize("kind", ["noise", "clustered", "low-rank"])
def test_generated_data_is_repeatable_and_has_the_stated_structure(kind):
    X, y = data.generate(kind, [3000, 100], 32)
    assert (X.dtype, np.bincount(y).tolist()) == (np.float32, [3000, 100])
    np.testing.assert_array_equal(X, data.generate(kind, [3000, 100], 32)[0])
    distances = np.sort(cdist(X[:50], X), axis=1)
    contrast = np.median(distances[:, 1]) / np.median(distances)
    low, high = {"noise": (0.55, 1), "clustered": (0.25, 0.45), "low-rank": (0, 0.2)}[kind]
    assert low < contrast < high


def test_the_cupy_peer_is_smote(cupy, faiss):
    X, y = data.generate("noise", [60, 20], 8)
    made = gpu_peers.cupy_smote(cupy.asarray(X), cupy.asarray(y), gpu_peers.faiss_search())
    assert_is_smote(X, y, *(array.get() for array in made))


def assert_is_smote(X, y, X_out, y_out):
    """Each new row of class 1 lies between a row and one of its five nearest."""
    assert np.bincount(y_out).tolist() == [(y == 0).sum()] * 2
    rows, new = X[y == 1], X_out[len(X) :]
    between, to_new = cdist(rows, rows), cdist(new, rows)
    nearest = between.argsort(axis=1)[:, 1:6]
    detour = to_new[:, :, None] + to_new[:, nearest] - np.take_along_axis(between, nearest, 1)
    assert detour.min(axis=(1, 2)).max() < 1e-5
    assert np.median(to_new.min(axis=1)) > 0.1


def run_quickly(folder, *arguments):
    result = folder / "result.json"
    assert not main([*arguments, "--quick", "--budget", "1e-6", "--json", str(result)])
    return json.loads(result.read_text())


@pytest.mark.needs("imblearn", "pandas", "polars", "pyarrow")
@pytest.mark.parametrize(
    ("suite", "cases"),
    [
        ("smote", "Phoneme"),
        ("samplers", "SMOTENC|SMOTETomek, White|NearMiss, Landsat"),
        ("hard", "10k TF-IDF|noise|Shuttle|Adult"),
        ("ways", "Shuttle, (polars|batches)"),
    ],
)
def test_suites_run(suite, cases, tmp_path, capsys, shared_data):
    only = "--only", OURS, "--only", BASELINE, "--data", str(shared_data)
    record = run_quickly(tmp_path, suite, "-k", cases, *only)
    assert record["machine"]["versions"]["numpy"] == np.__version__
    printed = capsys.readouterr().out
    for result in record["suites"][suite]:
        assert result["timings"]
        timings = result["timings"]
        assert all(timings[name]["seconds"] for name in timings if name != harness.NUMBA)
        assert result["case"] in printed


def test_the_gpu_suite_runs(cupy, tmp_path):
    cases = "^1k.*clustered, float32"
    record = run_quickly(tmp_path, "gpu", "-k", cases, "--only", "native", "--only", "auto")
    assert record["machine"]["gpu"]
    (result,) = record["suites"]["gpu"]
    assert [bool(timing["seconds"]) for timing in result["timings"].values()] == [True, True]


def test_the_gpu_suite_says_when_there_is_no_gpu():
    command = [sys.executable, "-m", "benchmarks", "gpu", "-k", "HIGGS"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    assert re.search(r"HIGGS.*\| unavailable: ", done.stdout), done.stderr


@pytest.mark.needs("matplotlib")
def test_saved_figures_fill_the_marked_tables_and_nothing_else(tmp_path):
    def case(name, group="", **seconds):
        names = {"ours": OURS, "numba": harness.NUMBA, "base": BASELINE, "other": "+ intelex"}
        timings = {names[key]: {"seconds": value} for key, value in seconds.items()}
        return {"case": name, "group": group, "target": "", "timings": timings}

    suites = {
        "smote": [case("Flights", ours=0.2, numba=0.05, base=0.6, other=0.1), case("Shuttle")],
        "samplers": [case("a", "AllKNN", ours=1, base=20), case("b", "AllKNN", ours=1, base=2)],
    }
    results, page = tmp_path / "benchmarks" / "results", tmp_path / "docs" / "performance.md"
    results.mkdir(parents=True)
    page.parent.mkdir()
    (results / "cpu.json").write_text(json.dumps({"machine": machine.describe(), "suites": suites}))
    marked = "before\n<!-- table: {} -->\nstale\n<!-- end -->\nafter\n"
    page.write_text("".join(map(marked.format, ["smote", "samplers", "losses"])))
    (tmp_path / "README.md").write_text(marked.format("unknown"))

    for _ in range(2):
        assert not main(["publish", "--tables-only", "--root", str(tmp_path)])
    text = page.read_text()
    assert "| Flights | 200 ms | 3.0 | 0.50 | 2.0 |" in text
    assert "| `AllKNN` | 2.0 to 20 |" in text
    assert "| SMOTE, Flights | 200 ms | intelex | 0.50 |" in text
    assert "stale" not in text and "Shuttle" not in text
    assert text.count("before\n<!--") == text.count("-->\nafter") == 3
    assert (tmp_path / "README.md").read_text() == marked.format("unknown")
    assert "| Flights (+ Numba) | 50 ms |" in (results / "cpu.md").read_text()
    assert (page.parent / "images" / "speed.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.needs("pandas")
def test_compare_and_the_fits_by_hand_agree(tmp_path, shared_data):
    record = run_quickly(tmp_path, "comparison", "-k", "Adult, log", "--data", str(shared_data))
    (result,) = record["suites"]["comparison"]
    ours, by_hand = (timing["facts"]["f1"] for timing in result["timings"].values())
    assert ours == pytest.approx(by_hand)
