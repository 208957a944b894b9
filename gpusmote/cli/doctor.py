"""``gpusmote doctor``. This process starts no CUDA, so it survives whatever it finds."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from typing import Any

from gpusmote.cli.versions import versions

_SECONDS = 300  # A check may take this long, since a first run compiles kernels.
_TENSOR_ARCHITECTURE = 75
_OLDEST_FOR_CUDA_13 = 75  # Its compiler rejects older architectures, whatever the driver.
_INSTALL = (
    "pip install '.[gpu]' in a clone of gpusmote ('.[gpu-cuda12]' for a CUDA 12 driver, or for a "
    "V100 or an older card)"
)


def run(options: argparse.Namespace) -> int:
    installed, found = versions(), _in_subprocess("probe")
    broken = "gpu" not in found
    if broken:
        crash = f"the probe failed: {found['detail']}"
        found = {"driver": False, "gpu": None, "gpu_problem": crash, "faiss_problem": crash}
        found |= {"architecture": None, "faiss_delay": None}
    advice = _advice(found, installed)
    if not options.json:
        _print_findings(found, installed)

    def check(label: str, device: str, *arguments: str) -> dict[str, Any]:
        result = {"device": device} | _in_subprocess(*arguments)
        if not options.json:
            _line(label, f"{'ok' if result['ok'] else 'FAILED'} on {device}: {result['detail']}")
        return result

    checks = [
        {"engine": engine} | check(engine, device, "engine", engine, device)
        for engine, device in _engines(found, installed).items()
    ]
    if failed := [each["engine"] for each in checks if not each["ok"]]:
        working = "device='cpu'" if "native" in failed else "engine='native'"
        advice.append(f"{', '.join(failed)} failed: pass {working} until that is mended.")
    files = check("files", "cpu", "files") if {"pyarrow", "duckdb"} <= installed.keys() else None
    if not (files and files["ok"]):
        advice.append("To resample files, pip install '.[cli]' in a clone of gpusmote.")

    lacks_gpu = (options.require_gpu or found["driver"]) and not found["gpu"]
    ok = not (broken or failed or lacks_gpu or (files and not files["ok"]))
    if options.json:
        results = {"advice": advice, "checks": checks, "files": files, "ok": ok}
        print(json.dumps({"versions": installed} | found | results, indent=2))
    else:
        print("", *advice or ["Everything works."], sep="\n")
    return 0 if ok else 1


def _engines(found: dict[str, Any], installed: dict[str, str]) -> dict[str, str]:
    """Each engine that should work here, and the device on which to check it."""
    gpu, engines = found["gpu"], ["native"]
    if not (found["faiss_problem"] or found["faiss_delay"]):
        engines += ["faiss", "ivf"]
    if gpu and gpu["architecture"] >= _TENSOR_ARCHITECTURE:
        engines.append("tensor")
    devices = dict.fromkeys(engines, gpu["device"] if gpu else "cpu")
    return devices | {"numba": "cpu"} if "numba" in installed else devices


def _in_subprocess(*arguments: str) -> dict[str, Any]:
    # -P keeps the working folder off the path, so that no script there is taken for a library.
    command = [sys.executable, "-P", "-m", "gpusmote.cli.checks", *arguments]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        return {"ok": False, "detail": f"no answer in {_SECONDS} s"}
    if not done.returncode:
        return json.loads(done.stdout.splitlines()[-1])
    last = done.stderr.strip().rpartition("\n")[2]
    ending = f"killed by signal {-done.returncode}. " if done.returncode < 0 else ""
    return {"ok": False, "detail": f"{ending}{last}".strip()}


def _advice(found: dict[str, Any], installed: dict[str, str]) -> list[str]:
    advice = []
    cupys = [name for name in installed if name.startswith("cupy")]
    is_old = found["architecture"] is not None and found["architecture"] < _OLDEST_FOR_CUDA_13
    if len(cupys) > 1:
        advice.append(f"{' and '.join(cupys)} clash: uninstall them, then {_INSTALL}.")
    if found["gpu"]:
        if problem := found["faiss_problem"]:
            remedy = "pip install faiss-gpu" if "import" in problem else f"note that {problem}"
            advice.append(
                f"The native engine needs no FAISS. For engine='faiss' or 'ivf', {remedy}."
            )
        elif found["faiss_delay"] and any(name.startswith("faiss") for name in installed):
            advice.append(
                f"FAISS was not checked: {found['faiss_delay']}. engine='auto' does without it."
            )
    elif not found["driver"]:
        advice.append(
            "No NVIDIA driver is visible, so gpusmote runs on the CPU, with the same results. If "
            "there is a GPU, check CUDA_VISIBLE_DEVICES, and start a container with --gpus all."
        )
        if not cupys:
            advice.append(f"For a GPU, also {_INSTALL}.")
    elif is_old and cupys == ["cupy-cuda13x"]:
        advice.append(
            f"CUDA 13 cannot compile for this GPU (sm_{found['architecture']}), whatever the "
            "driver: pip uninstall cupy-cuda13x, then pip install '.[gpu-cuda12]' in a clone of "
            "gpusmote."
        )
    else:
        first = f"pip uninstall {cupys[0]}, then " if len(cupys) == 1 else ""
        advice.append(f"The GPU cannot be used. Match CuPy to the driver: {first}{_INSTALL}.")
    if {"faiss-cpu", "faiss-gpu"} <= installed.keys():
        advice.append("faiss-cpu overwrites faiss-gpu: uninstall both, then pip install faiss-gpu.")
    return advice


def _print_findings(findings: dict[str, Any], installed: dict[str, str]) -> None:
    packages = [f"{name} {version}" for name, version in installed.items()]

    def named(prefix: str) -> str:
        return ", ".join(each for each in packages if each.startswith(prefix)) or "not installed"

    gpu = findings["gpu"]
    _line("Versions", ", ".join(p for p in packages if not p.startswith(("cupy", "faiss"))))
    _line("CuPy", named("cupy"))
    if findings["faiss_problem"]:
        _line("FAISS", f"{named('faiss')}; not usable: {findings['faiss_problem']}")
    elif findings["faiss_delay"]:
        _line("FAISS", f"{named('faiss')}; not checked on this GPU")
    else:
        _line("FAISS", named("faiss"))
    about = "{name}, sm_{architecture}, {memory_gib} GiB, CUDA {driver_cuda} ({device} of {count})"
    _line("GPU", about.format(**gpu) if gpu else f"none usable: {findings['gpu_problem']}")


def _line(label: str, text: str) -> None:
    print(f"{label:<9}{text}", flush=True)
