"""The checks of ``gpusmote doctor``. Each runs in a process of its own, which FAISS may abort.

``python -m gpusmote.cli.checks probe``, ``files`` or ``engine NAME DEVICE`` ends its output with
one line of JSON.
"""

from __future__ import annotations

import functools
import json
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpusmote.cli import main
from gpusmote.devices import Cpu, discovery
from gpusmote.devices.cuda import Cuda
from gpusmote.neighbors.engines.faiss import faiss_problem
from gpusmote.neighbors.engines.faiss_gpu import faiss_delay

LEAST_RECALL = 0.9


def probe() -> dict[str, Any]:
    """What can be used, and why the rest cannot."""
    problem = discovery.gpu_problem()
    device = Cpu() if problem else discovery.open_gpu(None, Cpu())
    delay = faiss_delay(device)
    return {
        "driver": discovery.gpu_present(),
        "gpu": None if problem else _describe(device),
        "gpu_problem": problem,
        "architecture": _architecture(),
        "faiss_problem": None if delay else faiss_problem(device),
        "faiss_delay": delay,
    }


def _architecture() -> int | None:
    """The first GPU's architecture, which CUDA can tell even if it cannot compile for it."""
    try:
        return Cuda(ordinal=0).card.architecture
    except Exception:  # CuPy is missing or CUDA does not start, which `gpu_problem` reports.
        return None


def _describe(device: Any) -> dict[str, Any]:
    runtime = device.xp.cuda.runtime
    found = runtime.getDeviceProperties(device.ordinal)
    return {
        "device": device.name,
        "name": found["name"].decode(),
        "architecture": found["major"] * 10 + found["minor"],
        "memory_gib": round(found["totalGlobalMem"] / 2**30, 1),
        "count": runtime.getDeviceCount(),
        "driver_cuda": "{}.{}".format(*divmod(runtime.driverGetVersion() // 10, 100)),
    }


def check(engine: str, device: str) -> dict[str, Any]:
    """Compare an engine with the CPU's own, and that with a plain scan."""
    from gpusmote import SMOTE

    # Below about 2,000 rows "ivf" builds no index, and a GPU's own kernel needs as many: a smaller
    # class is scanned.
    large = {"ivf": 2200, "native": 600 if device == "cpu" else 3200}
    rng, n, k = np.random.default_rng(0), large.get(engine, 600), 5
    X = rng.normal(size=(3 * n, 16)) + 4 * rng.normal(size=(8, 16))[rng.integers(8, size=3 * n)]
    X, y = X.astype(np.float32), (np.arange(3 * n) >= n).astype(np.int64)
    smote = functools.partial(SMOTE, sampling_strategy={0: n + 500}, random_state=0, k_neighbors=k)
    sampler = smote(device=device, engine=engine)
    given = X if device == "cpu" else discovery.open_gpu(None, Cpu()).upload(X)
    rows = sampler.fit_resample(given, y)[0]
    rows = rows if device == "cpu" else rows.get()

    seed, neighbor = (column[len(X) :] for column in sampler.provenance_[:2])
    distances = np.array([((X[:n].astype(np.float64) - row) ** 2).sum(axis=1) for row in X[seed]])
    nearest = distances.argsort(axis=1)[:, 1 : k + 1]
    recall = float((nearest == neighbor[:, None]).any(axis=1).mean())
    if engine == "ivf":
        return {"ok": recall >= LEAST_RECALL, "detail": f"recall {recall:.3f}"}
    expected = smote(device="cpu").fit_resample(X, y)[0]
    if recall < 1 or rows.tobytes() != expected.tobytes():
        return {"ok": False, "detail": "its rows differ from the CPU's, or from a plain scan's"}
    same = "" if device == "cpu" else ", and the same bits as the CPU"
    return {"ok": True, "detail": f"exact neighbours{same}"}


def files() -> dict[str, Any]:
    """Run the command from CSV to Parquet and back. If it fails, end with its error."""
    # Dates in this form are read by DuckDB, and the rest by pyarrow.
    rows = [f"{i / 7},{'AB'[i % 2]},{i + 1:02}/01/2020,{int(i < 10)}" for i in range(30)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{name}" for name in ("in.csv", "balanced.parquet", "out.csv")]
        Path(paths[0]).write_text("\n".join(["number,town,day,label", *rows]))
        for source, output in pairwise(paths):
            if main(["resample", source, output, "--target=label", "--device=cpu"]):
                sys.exit(1)
        n_rows = len(Path(paths[-1]).read_text().splitlines()) - 1
    return {"ok": n_rows == 40, "detail": f"30 rows became {n_rows}, through CSV and Parquet"}


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    checks: dict[str, Any] = {"probe": probe, "engine": check, "files": files}
    print(json.dumps(checks[name](*arguments)))
