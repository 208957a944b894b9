"""SMOTE on the first GPU, device to device. Needs CuPy; every peer is optional."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data, gpu_peers, peers, search
from benchmarks.harness import BASELINE, OURS, Case, Contenders, Facts, Options, Timing, Unavailable
from gpusmote.devices import Cpu
from gpusmote.devices.discovery import gpu_problem, open_gpu
from gpusmote.devices.engines.faiss import faiss_problem
from gpusmote.executor import Executor

_SHAPES = [*data.SHAPES, (10_000_000, 32, 500_000), (2_000_000, 128, 200_000)]
_ENGINES = [f"{OURS} {engine}" for engine in ("native", "tensor", "faiss")]
_TORCH, _FLASH, _FAISS = "torch", "FlashLib + torch", "FAISS + CuPy"
_PLUGGED, _COPY = "+ GPU neighbours", "a copy on the device"
#: The largest class that a peer is given: beyond it, one call would take much of the suite's time.
_MOST_ROWS = {BASELINE: 100_000, _PLUGGED: 200_000, _TORCH: 500_000}


def cases(options: Options) -> Iterator[Case]:
    shapes = data.shapes(options, _SHAPES)
    for kind, dtype, name in itertools.product(
        ("clustered", "noise"), ("float32", "float64"), shapes
    ):
        make = partial(data.generate, kind, *shapes[name], dtype)
        yield _case(f"{name}, {kind}, {dtype}", partial(_race, make), kind, derive=_against_plain)
    yield _case("one-hot Adult", partial(_race, partial(data.one_hot_adult, options, "float32")))
    higgs = data.two_classes(options, 7_260_000, 1_460_000)
    for kind in ("clustered", "noise"):
        race = partial(_race, partial(data.generate, kind, higgs, 28))
        yield _case(f"the HIGGS shape, 7.26M x 28, 1.46M, {kind}", race, target="under 1 s")
    pairs = options.rows(200_000) ** 2
    yield _case(
        "all pairs of 200k x 128, noise",
        partial(_all_pairs, options),
        target="1e12 pairs/s on an H100",
        derive=lambda timings: {f"{n}: pairs/s": pairs / t.seconds for n, t in timings.items()},
    )
    for rows, features, minority in ((10_000_000, 32, 50_000), (2_000_000, 128, 20_000)):
        counts = data.two_classes(options, rows, minority)
        yield _case(
            f"generation alone, {data.short(rows)} x {features}",
            partial(_generation, counts, features),
            target="0.7x the copy",
        )


def _case(name: str, prepare: Callable[[], Contenders], group: str = "", **more: Any) -> Case:
    def setup() -> Iterator[Contenders]:
        if problem := gpu_problem(0):
            raise Unavailable(problem)
        yield {n: call if n == BASELINE else _weighed(call) for n, call in prepare().items()}
        _release()

    compiling = {OURS, *_ENGINES, _TORCH, _FLASH, _FAISS, _PLUGGED, _COPY}
    return Case(name, setup, group, budget=0.15, sync=_sync, compiling=compiling, **more)


def _sync() -> None:
    sys.modules["cupy"].cuda.Device(0).synchronize()


def _release() -> None:
    sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
    if "torch" in sys.modules:
        sys.modules["torch"].cuda.empty_cache()


def _weighed(call: Callable[[], Any]) -> Callable[[], Any]:
    """Report device memory as the peak. Pools keep what they took, so it shows after the call."""
    facts, memory = Facts(), sys.modules["cupy"].cuda.runtime.memGetInfo

    def run() -> Facts:
        if not facts:
            _release()
            before = memory()[0]
            held = call()
            facts["peak_bytes"] = max(0, before - memory()[0])
            del held
        else:
            call()
        return facts

    return run


def _engines(X: Any, y: Any, **params: Any) -> Contenders:
    def prepare(engine: str) -> Callable[[], Any]:
        if engine == "faiss" and (problem := faiss_problem(open_gpu(0, Cpu()))):
            raise Unavailable(problem)
        return peers.ours("SMOTE", X, y, device="cuda", engine=engine, **params)

    return {name: peers.prepared(partial(prepare, name.split()[1])) for name in _ENGINES}


def _tensors(*arrays: Any) -> list[Any]:
    import torch

    if not torch.cuda.is_available():
        raise Unavailable("torch finds no GPU")
    return [torch.from_dlpack(array) for array in arrays]


def _faiss_search() -> Callable[..., Any]:
    if problem := faiss_problem(open_gpu(0, Cpu())):  # or FAISS would abort the process
        raise Unavailable(problem)
    return gpu_peers.faiss_search()


def _gpu_neighbors() -> Any:
    """imbalanced-learn's plug-in: FAISS's GPU search, or else torch's."""
    import cupy

    try:
        find = _faiss_search()
    except Unavailable:
        _tensors()

        def find(rows: Any, queries: Any, k: int) -> Any:
            return cupy.from_dlpack(gpu_peers.cdist_search(*_tensors(rows), k))

    return partial(peers.Neighbors, lambda rows, _, k: find(*[cupy.asarray(rows)] * 2, k).get())


def _race(make: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Contenders:
    import cupy

    host = make()
    X, y = map(cupy.asarray, host)
    rivals = {
        BASELINE: lambda: peers.theirs("SMOTE", *host),
        _PLUGGED: lambda: peers.theirs("SMOTE", *host, _gpu_neighbors),
        _TORCH: lambda: partial(gpu_peers.torch_smote, *_tensors(X, y), gpu_peers.cdist_search),
        _FLASH: lambda: partial(gpu_peers.torch_smote, *_tensors(X, y), gpu_peers.flash_search),
        _FAISS: lambda: partial(gpu_peers.cupy_smote, X, y, _faiss_search()),
    }
    largest = np.sort(np.bincount(host[1]))[-2]
    return _engines(X, y) | {
        name: peers.prepared(prepare)
        for name, prepare in rivals.items()
        if largest <= _MOST_ROWS.get(name, largest)
    }


def _against_plain(timings: dict[str, Timing]) -> dict[str, float]:
    pairs = {
        "faiss / plain FAISS": (_ENGINES[2], _FAISS),
        "FlashLib / tensor": (_FLASH, _ENGINES[1]),
    }
    return {
        label: timings[a].seconds / timings[b].seconds
        for label, (a, b) in pairs.items()
        if a in timings and b in timings
    }


def _all_pairs(options: Options) -> Contenders:
    import cupy

    X, y = map(cupy.asarray, search.all_seeds(options, "noise", 200_000, 128))
    engines = _engines(X, y, sampling_strategy="100%")
    return {name: search.without_pruning(call) for name, call in engines.items()} | {
        _FLASH: peers.prepared(
            lambda: partial(gpu_peers.flash_search, *_tensors(X[y == 1]), gpu_peers.K + 1)
        )
    }


def _generation(counts: list[int], features: int) -> Contenders:
    """Drawing and writing the new rows of a ready plan, against copying as many bytes."""
    import cupy

    sampler = peers.our_sampler("SMOTE", device="cuda")
    X, y = map(cupy.asarray, data.generate("clustered", counts, features))
    with sampler._open(X, y) as (opened, targets):
        plan = sampler._plan(opened, targets)
    make = partial(Executor(opened.table, plan).take, range(len(X), len(plan)))
    return {OURS: make, _COPY: make().copy}
