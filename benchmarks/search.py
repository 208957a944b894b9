"""What pruning saves and costs, how time grows, and the approximate engine."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import data, peers
from benchmarks.harness import OURS, Case, Contenders, Facts, Options, Timing
from gpusmote.neighbors.search import certificate

_GROWTH = {f"{OURS} {data.short(n)}": n for n in (10_000, 100_000, 1_000_000)}
_UNPRUNED, _IVF = f"{OURS} with no trial", f"{OURS} ivf"


def cases(options: Options) -> Iterator[Case]:
    yield Case(
        "SMOTEENN, 200k x 32, 20k, clustered", partial(_smoteenn, options), target="10x", budget=5
    )
    for kind in ("clustered", "low-rank"):
        yield Case(
            f"growth with minority rows x 32, {kind}",
            partial(_growth, options, kind),
            target="each step under 30",
            derive=_steps,
        )
    for rows, features in ((20_000, 128), (50_000, 32), (50_000, 8)):
        yield Case(
            f"the pruning trial, {data.short(rows)} minority rows x {features}, noise",
            partial(_trial, options, rows, features),
            target="with / without at most 1.1",
            budget=3,
            derive=lambda t: {"with / without": t[OURS].seconds / t[_UNPRUNED].seconds},
        )
    for kind, rows in (("clustered", 200_000), ("noise", 50_000)):
        name = f"ivf, {data.short(rows)} minority rows x 32, {kind}"
        yield Case(name, partial(_ivf, options, kind, rows), target="recall 0.95")


def all_seeds(options: Options, kind: str, rows: int, features: int) -> tuple[Any, Any]:
    """Data whose time, under ``sampling_strategy="100%"``, is the search of ``rows`` rows."""
    rows = options.rows(rows)
    return data.generate(kind, [rows + 1, rows], features)


def without_pruning(call: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        with mock.patch.object(certificate, "_TRIAL_PAIRS", math.inf):
            return call()

    return run


def _doubled(X: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    return peers.ours("SMOTE", X, y, sampling_strategy="100%")


def _smoteenn(options: Options) -> Contenders:
    X, y = data.generate("clustered", data.two_classes(options, 200_000, 20_000), 32)
    return peers.lineup("SMOTEENN", X, y, plugins=())


def _growth(options: Options, kind: str) -> Contenders:
    return {name: _doubled(*all_seeds(options, kind, n, 32)) for name, n in _GROWTH.items()}


def _steps(timings: dict[str, Timing]) -> dict[str, float]:
    small, middle, large = (timings[name].seconds for name in _GROWTH)
    return {"100k / 10k": middle / small, "1M / 100k": large / middle}


def _trial(options: Options, rows: int, features: int) -> Contenders:
    call = _doubled(*all_seeds(options, "noise", rows, features))
    return {OURS: call, _UNPRUNED: without_pruning(call)}


def _ivf(options: Options, kind: str, rows: int) -> Contenders:
    import faiss  # noqa: F401

    X, y = all_seeds(options, kind, rows, 32)
    exact, rough = (
        peers.our_sampler("SMOTE", sampling_strategy="100%", engine=name)
        for name in ("auto", "ivf")
    )

    def approximate() -> Facts:
        rough.fit_resample(X, y)
        return Facts(recall_=float(rough.recall_))

    return {_IVF: approximate, f"{OURS} exact": partial(exact.fit_resample, X, y)}
