import json
import re
import subprocess

import pytest

from gpusmote.cli import checks, doctor

GPU = {"device": "cuda:0", "architecture": 70}


@pytest.mark.needs("duckdb", "pyarrow")
@pytest.mark.slow
def test_with_no_gpu(command):
    outcome = command("doctor", "--require-gpu")
    assert outcome.status == 1
    assert "GPU      none usable" in outcome.out
    assert "native   ok on cpu" in outcome.out
    assert "files    ok on cpu" in outcome.out
    assert "FAILED" not in outcome.out
    assert "runs on the CPU" in outcome.out


@pytest.mark.slow
def test_every_engine_on_a_gpu(command, gpu_subprocesses, faiss):
    outcome = command("doctor", "--json", "--require-gpu")
    found = {check["engine"]: (check["device"], check["ok"]) for check in outcome.summary["checks"]}
    assert found.pop("numba", ("cpu", True)) == ("cpu", True)
    assert found == dict.fromkeys(["native", "faiss", "ivf", "tensor"], ("cuda:0", True))
    assert outcome.status == 0


@pytest.mark.needs("duckdb", "numba", "pyarrow")
@pytest.mark.slow
def test_libraries_that_are_installed_but_broken(command, tmp_path, monkeypatch):
    for name in ("duckdb", "faiss", "numba"):
        (tmp_path / f"{name}.py").write_text(f"raise ImportError('{name} is broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    outcome = command("doctor")
    assert outcome.status == 1
    assert re.search("files +FAILED.*duckdb is broken", outcome.out)
    assert re.search("numba +FAILED.*numba is broken", outcome.out)
    assert "native   ok" in outcome.out


def test_a_check_notices_wrong_bits(cupy, monkeypatch):
    from gpusmote.devices.cuda import Cuda

    real = Cuda.interpolate

    def skewed(self, block, parents, out):
        real(self, block, parents._replace(step=parents.step * 0.999), out)

    monkeypatch.setattr(Cuda, "interpolate", skewed)
    assert not checks.check("native", "cuda:0")["ok"]


USUAL = {"driver": True, "gpu": None, "gpu_problem": None, "faiss_problem": None}
USUAL |= {"architecture": None, "faiss_delay": None}


def answering(monkeypatch, answer):
    """Each check's process prints what ``answer`` gives for its name, unless that is a process."""

    def run(command, **_):
        kind, *arguments = command[command.index("gpusmote.cli.checks") + 1 :]
        found = answer(arguments[0] if kind == "engine" else kind)
        is_process = isinstance(found, subprocess.CompletedProcess)
        return found if is_process else subprocess.CompletedProcess([], 0, json.dumps(found), "")

    monkeypatch.setattr(subprocess, "run", run)


def test_an_abort_is_reported(command, monkeypatch):
    aborted = subprocess.CompletedProcess([], -6, "", "noise\nFaiss assertion failed\n")
    answering(monkeypatch, lambda name: USUAL if name == "probe" else aborted)
    found = command("doctor", "--json").summary["checks"][1]
    assert (found["ok"], found["detail"]) == (False, "killed by signal 6. Faiss assertion failed")


@pytest.mark.parametrize(
    ("probe", "installed", "failing", "status", "advice"),
    [
        ({"driver": False}, [], "", 0, "runs on the CPU"),
        ({"driver": False}, ["duckdb", "pyarrow"], "files", 1, ".[cli]"),
        ({}, [], "", 1, ".[gpu]"),
        ({}, [], "", 1, "'.[gpu-cuda12]' for a CUDA 12 driver, or for a V100"),
        ({"architecture": 75}, ["cupy-cuda13x"], "", 1, "driver: pip uninstall cupy-cuda13x, then"),
        ({"architecture": 70}, ["cupy-cuda12x"], "", 1, "Match CuPy to the driver"),
        ({"gpu": GPU, "faiss_problem": "FAISS cannot be imported"}, [], "", 0, "install faiss-gpu"),
        ({"gpu": GPU}, ["faiss-cpu", "faiss-gpu"], "", 0, "uninstall both"),
        ({"gpu": GPU}, ["numba"], "numba", 1, "numba failed: pass engine='native'"),
        ({"gpu": GPU}, ["pyarrow"], "files", 0, ".[cli]"),
        ({"gpu": GPU}, [], "faiss", 1, "faiss failed: pass engine='native'"),
    ],
)
def test_advice(command, monkeypatch, probe, installed, failing, status, advice):
    def answer(name):
        return USUAL | probe if name == "probe" else {"ok": name != failing, "detail": ""}

    answering(monkeypatch, answer)
    monkeypatch.setattr(doctor, "versions", lambda: dict.fromkeys(installed, "1"))
    outcome = command("doctor", "--json")
    assert outcome.status == status
    assert advice in " ".join(outcome.summary["advice"])


def test_a_v100_is_told_to_take_cuda_12(command, emulated, monkeypatch):
    def reject(ordinal):
        raise RuntimeError("nvrtc: error: invalid value for --gpu-architecture (-arch)")

    emulated.compute_capability = "70"
    monkeypatch.setattr(checks.discovery, "_prove", reject)
    monkeypatch.setattr(checks.discovery, "gpu_present", lambda: True)
    monkeypatch.setattr(doctor, "versions", lambda: {"cupy-cuda13x": "14"})
    passed = {"ok": True, "detail": ""}
    answering(monkeypatch, lambda name: checks.probe() if name == "probe" else passed)
    outcome = command("doctor")
    assert outcome.status == 1
    assert "(sm_70), whatever the driver: pip uninstall cupy-cuda13x" in outcome.out
    assert "'.[gpu]'" not in outcome.out


@pytest.mark.parametrize(
    ("architecture", "engines"),
    [("90", ["native", "faiss", "ivf", "tensor"]), ("120", ["native", "tensor"])],
)
def test_faiss_is_tried_only_where_it_has_machine_code(
    command, emulated, faiss, monkeypatch, architecture, engines
):
    emulated.compute_capability = architecture
    monkeypatch.setattr(checks.discovery, "_prove", lambda ordinal: None)  # No kernel need run.
    monkeypatch.setattr(doctor, "versions", lambda: {"faiss-gpu": "1"})
    passed = {"ok": True, "detail": ""}
    answering(monkeypatch, lambda name: checks.probe() if name == "probe" else passed)
    outcome = command("doctor", "--json")
    assert outcome.status == 0
    assert [check["engine"] for check in outcome.summary["checks"]] == engines
    is_explained = "FAISS was not checked" in " ".join(outcome.summary["advice"])
    assert is_explained == ("faiss" not in engines)
