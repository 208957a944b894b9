"""What the harness asks of the machine: its description, its memory, and quiet."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.metadata
import os
import platform
import re
import sys
import time
from pathlib import Path
from typing import Any

import joblib
import threadpoolctl

import gpusmote

_PACKAGES = re.compile(
    r"numpy|scipy|scikit-learn.*|imbalanced-learn|faiss.*|cupy.*|torch|flashlib|pandas|polars"
    r"|pyarrow|duckdb|dask|numba"
)


def describe() -> dict[str, Any]:
    """The hardware, and the versions and BLAS kernels of what is installed and loaded."""
    model = re.search(r"model name\s*: (.*)", _read("/proc/cpuinfo"))
    installed = {(d.name or "").lower(): d.version for d in importlib.metadata.distributions()}
    return {
        "cpu": model[1] if model else platform.processor(),
        "cores": joblib.cpu_count(),
        "memory_bytes": _kibibytes("/proc/meminfo", "MemTotal"),
        "gpu": _gpu_name(),
        "system": f"{platform.system()} {platform.machine()}",
        "blas": [
            {key: pool.get(key) for key in ("prefix", "version", "architecture", "num_threads")}
            for pool in threadpoolctl.threadpool_info()
            if pool["user_api"] == "blas"
        ],
        "environment": {k: v for k, v in os.environ.items() if re.match("OPENBLAS|OMP_|MKL_", k)},
        "versions": {
            "python": platform.python_version(),
            "gpusmote": gpusmote.__version__,
            **{name: installed[name] for name in sorted(installed) if _PACKAGES.fullmatch(name)},
        },
    }


def as_markdown(description: dict[str, Any]) -> str:
    """A description as a list, less what is empty."""

    def words(value: Any) -> str:
        if isinstance(value, list):
            return "; ".join(map(words, value))
        if isinstance(value, dict):
            return ", ".join(f"{key} {part}" for key, part in value.items())
        return str(value)

    return "\n".join(f"- {key}: {words(value)}" for key, value in description.items() if value)


def _gpu_name() -> str | None:
    cupy = sys.modules.get("cupy")
    if cupy is None or not cupy.cuda.is_available():
        return None
    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()


def settle(patience: float = 0.5) -> None:
    """Wait until this process is idle: BLAS, OpenMP and TBB threads spin on after their work."""
    deadline, pause = time.perf_counter() + patience, 0.01
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def reset_peak() -> int | None:
    """Start the peak afresh from the resident size, and return that. None except on Linux."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # or freed pages would serve the next contender unseen
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return peak()


def peak(process: int | str = "self") -> int:
    """The most resident memory that a process has had, in bytes; 0 if unknown."""
    return _kibibytes(f"/proc/{process}/status", "VmHWM")


def _kibibytes(path: str, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", _read(path))
    return 1024 * int(found[1]) if found else 0


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
