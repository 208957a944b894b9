"""SMOTE on the first GPU, with device data and with host data. Needs CuPy; peers are optional."""

from __future__ import annotations

import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import joblib
import numpy as np

from benchmarks import data, gpu_peers, peers, real_data
from benchmarks.harness import BASELINE, OURS, Case, Contenders, Facts, Options, Timing, Unavailable
from gpusmote.core.executor import Executor
from gpusmote.devices import Cpu
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.discovery import gpu_problem, open_gpu
from gpusmote.neighbors.engines.faiss import faiss_problem
from gpusmote.neighbors.search import certificate

_SHAPES = [*data.SHAPES, (10_000_000, 32, 500_000), (2_000_000, 128, 200_000)]
_ENGINES = [f"{OURS} {engine}" for engine in ("auto", "native", "faiss")]
_DEVICES = [f"{OURS} device={device}" for device in ("auto", "cuda", "cpu")]
_HOST_CALLS = [("SMOTE", "pandas"), ("SMOTEENN", "pandas"), ("SMOTE", "NumPy")]
_ALL_THREADS, _ONE_THREAD = f"{OURS} on all threads", "one thread"
_REAL_FRAMES = ("Phoneme", "Shuttle", "Flights", "Adult, one-hot")
_TORCH, _FLASH, _FAISS = "torch", "FlashLib + torch", "FAISS + CuPy"
_PLUGGED, _CUML, _COPY = "+ GPU neighbours", "+ cuML", "a copy on the device"
#: The largest class that a peer is given: beyond it, one call would take much of the suite's time.
_MOST_ROWS = {BASELINE: 100_000, _PLUGGED: 200_000, _CUML: 500_000, _TORCH: 500_000}
_OTHER_METHODS = {
    "SMOTE, exclude and missing": ("SMOTE", {"exclude": [0], "missing": "keep"}),
    **{name: (name, {}) for name in ("RepeatedEditedNearestNeighbours", "NearMiss")},
    **{name: (name, {}) for name in ("NeighbourhoodCleaningRule", "CondensedNearestNeighbour")},
}


def cases(options: Options) -> Iterator[Case]:
    shapes = data.shapes(options, _SHAPES)
    for kind, dtype, name in itertools.product(
        ("clustered", "noise"), ("float32", "float64"), shapes
    ):
        make = partial(data.generate, kind, *shapes[name], dtype)
        yield _case(f"{name}, {kind}, {dtype}", partial(_race, make), kind, derive=_against_plain)
    for name in real_data.NARROW | real_data.WIDE:
        yield _case(name, partial(_race, partial(_real, name, options)), "real")
    yield from _host_cases(options, shapes)
    higgs = data.two_classes(options, 7_260_000, 1_460_000)
    for kind in ("clustered", "noise"):
        race = partial(_race, partial(data.generate, kind, higgs, 28))
        yield _case(f"the HIGGS shape, 7.26M x 28, 1.46M, {kind}", race, target="under 1 s")
    shape = partial(data.generate, "clustered", higgs, 28)
    yield _case("host work on the HIGGS shape", partial(_host_work, shape), target="under 40 ms")
    for rows, minority in ((200_000, 20_000), (1_000_000, 50_000)):
        make = partial(data.generate, "clustered", data.two_classes(options, rows, minority), 32)
        name = f"{data.short(rows)} x 32, {data.short(minority)}, clustered"
        yield _case(f"SMOTEENN, {name}", partial(_smoteenn, make))
        yield _case(f"an epoch of batches of 1,024, {name}", partial(_epoch, make))
    make = partial(data.generate, "clustered", data.two_classes(options, 200_000, 20_000), 32)
    for name, (method, params) in _OTHER_METHODS.items():
        yield _case(f"{name}, 200k x 32, 20k", partial(_beside_the_cpu, make, method, params))
    yield from _cold_cases(options)
    yield _case("to the GPU and back, 2M x 32", partial(_transfers, options.rows(2_000_000)))
    pairs = options.rows(200_000) ** 2
    yield _case(
        "all pairs of 200k x 128, noise",
        partial(_all_pairs, options),
        target="2e12 pairs/s on an H100",
        derive=lambda timings: {f"{n}: pairs/s": pairs / t.seconds for n, t in timings.items()},
    )
    for rows, features, minority in ((10_000_000, 32, 50_000), (2_000_000, 128, 20_000)):
        counts = data.two_classes(options, rows, minority)
        yield _case(
            f"generation alone, {data.short(rows)} x {features}",
            partial(_generation, counts, features),
            target="0.8x the copy",
        )


def _cold_cases(options: Options) -> Iterator[Case]:
    for method, minority, target in (
        ("SMOTE", 492, "under 1 s of compiling"),
        ("SMOTE", 200_000, "under 3 s of compiling"),
        ("EditedNearestNeighbours", 12_000, ""),
    ):
        name = f"a first call in a new process, {method}, {data.short(minority)} minority rows"
        first_call = partial(_first_call, method, options.rows(minority))
        yield Case(name, first_call, target=target, budget=1e-3)


def _host_cases(options: Options, shapes: dict[str, list[Any]]) -> Iterator[Case]:
    """From the host to the host, which is how most users call a sampler."""
    small = [name for name, (counts, width) in shapes.items() if sum(counts) * width < 1e8]
    inputs = {name: partial(data.generate, "clustered", *shapes[name]) for name in small}
    inputs |= {name: partial(real_data.load, name, options) for name in _REAL_FRAMES}
    for (method, container), (name, make) in itertools.product(_HOST_CALLS, inputs.items()):
        yield _case(
            f"{method} from {container} to {container}, {name}",
            partial(_from_the_host, make, method, container),
            "host",
            target="auto within 20% of the better device",
            derive=_against_the_cpu,
        )


def _from_the_host(make: Callable[[], Any], method: str, container: str) -> Contenders:
    X, y = peers.as_pandas(*make()) if container == "pandas" else make()
    return {
        name: _naming_the_engine(peers.our_sampler(method, device=name.split("=")[1]), X, y)
        for name in _DEVICES
    }


def _transfers(rows: int) -> Contenders:
    """Shows whether the threads in ``devices/transfer.py`` gain."""
    X = np.ones((rows, 32), np.float32)

    def there_and_back(device: Cuda) -> np.ndarray:
        with device.scope():
            return device.download(device.upload(X))

    threads = {_ALL_THREADS: joblib.cpu_count(), _ONE_THREAD: 1}
    return {name: partial(there_and_back, open_gpu(0, Cpu(n))) for name, n in threads.items()}


def _naming_the_engine(sampler: Any, X: Any, y: Any) -> Callable[[], Facts]:
    def run() -> Facts:
        sampler.fit_resample(X, y)
        return Facts({"ran on": sampler.device_, "engine": sampler.engine_})

    return run


def _against_the_cpu(timings: dict[str, Timing]) -> dict[str, float]:
    if not all(name in timings for name in _DEVICES):
        return {}
    auto, cuda, cpu = (timings[name].seconds for name in _DEVICES)
    return {"cpu / cuda": cpu / cuda, "auto / the better device": auto / min(cpu, cuda)}


def _real(name: str, options: Options) -> tuple[np.ndarray, np.ndarray]:
    X, y = real_data.load(name, options)
    return X.astype(np.float32), y


def _case(name: str, prepare: Callable[[], Contenders], group: str = "", **more: Any) -> Case:
    def setup() -> Iterator[Contenders]:
        if problem := gpu_problem(0):
            raise Unavailable(problem)
        yield {n: call if n == BASELINE else _weighed(call) for n, call in prepare().items()}
        _release()

    compiling = {OURS, *_ENGINES, *_DEVICES[:2], _TORCH, _FLASH, _FAISS, _PLUGGED, _CUML, _COPY}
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
        elif isinstance(returned := call(), Facts):
            facts.update(returned)
        return facts

    return run


def _engines(X: Any, y: Any, method: str = "SMOTE", **params: Any) -> Contenders:
    def prepare(engine: str) -> Callable[[], Any]:
        if engine == "faiss" and (problem := faiss_problem(open_gpu(0, Cpu()))):
            raise Unavailable(problem)
        sampler = peers.our_sampler(method, device="cuda", engine=engine, **params)
        return _naming_the_engine(sampler, X, y)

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
            return cupy.from_dlpack(gpu_peers.cdist_search(*_tensors(rows), k, *_tensors(queries)))

    def search(rows: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
        return find(cupy.asarray(rows), cupy.asarray(queries), k).get()

    return partial(peers.Neighbors, search)


def _cuml_neighbors() -> Any:
    from cuml.neighbors import NearestNeighbors

    return NearestNeighbors


def _race(make: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Contenders:
    import cupy

    host = make()
    X, y = map(cupy.asarray, host)
    rivals = {
        BASELINE: lambda: peers.theirs("SMOTE", *host),
        _PLUGGED: lambda: peers.theirs("SMOTE", *host, _gpu_neighbors),
        _CUML: lambda: peers.theirs("SMOTE", *host, _cuml_neighbors),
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
        "FlashLib / auto": (_FLASH, _ENGINES[0]),
    }
    return {
        label: timings[a].seconds / timings[b].seconds
        for label, (a, b) in pairs.items()
        if a in timings and b in timings
    }


def _host_work(make: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Contenders:
    """A call's time less its waits for kernels. Copies to and from the host count as its work."""
    import cupy

    call, download = peers.ours("SMOTE", *map(cupy.asarray, make()), device="cuda"), Cuda.download
    waits, times = [], []

    def wait(_: Cuda) -> None:
        start = time.perf_counter()
        _sync()
        waits.append(time.perf_counter() - start)

    def wait_and_download(device: Cuda, *args: Any) -> np.ndarray:
        wait(device)
        return download(device, *args)

    def run() -> Facts:
        waits.clear()
        with mock.patch.multiple(Cuda, synchronize=wait, download=wait_and_download):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start - sum(waits))
        return Facts({"host work in ms": 1e3 * float(np.median(times[1:] or times))})

    return {OURS: run}


def _beside_the_cpu(make: Callable[[], Any], method: str, params: dict[str, Any]) -> Contenders:
    import cupy

    X, y = make()
    if "missing" in params:
        X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    return {
        OURS: peers.ours(method, cupy.asarray(X), cupy.asarray(y), device="cuda", **params),
        "our CPU path": peers.ours(method, X, y, **params),
    }


def _smoteenn(make: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Contenders:
    import cupy

    host = make()
    field = _engines(*map(cupy.asarray, host), method="SMOTEENN")
    field[_CUML] = peers.theirs("SMOTEENN", *host, _cuml_neighbors)
    if len(host[0]) <= _MOST_ROWS[_PLUGGED]:
        field[_PLUGGED] = peers.theirs("SMOTEENN", *host, _gpu_neighbors)
    return field


def _epoch(make: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Contenders:
    """Fresh batches, against torch's shuffling and indexing of rows that are stored already."""
    import cupy

    X, y = map(cupy.asarray, make())
    sampler = peers.our_sampler("SMOTE", device="cuda")
    batches = sampler.batches(X, y, 1024)

    def stored() -> Callable[[], Any]:
        return partial(gpu_peers.torch_epoch, *_tensors(*sampler.fit_resample(X, y)), 1024)

    return {_ENGINES[0]: lambda: sum(1 for _ in batches), _TORCH: peers.prepared(stored)}


def _first_call(method: str, minority: int) -> Contenders:
    """Two new processes: one with no kernels cached, and one with those that the first left."""
    if problem := gpu_problem(0):
        raise Unavailable(problem)

    def run() -> Facts:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-m", "benchmarks.cold", method, str(minority)]
            environment = os.environ | {"CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
            _, cold = map(float, subprocess.check_output(command, env=environment).split())
            start, warm = map(float, subprocess.check_output(command, env=environment).split())
            modules = len(list(Path(cache).glob("*.cubin")))
        return Facts(
            {
                "starting CUDA in s": start,
                "first call in s": cold,
                "of which compiling": cold - warm,
                "modules": modules,
            }
        )

    return {f"{OURS} both processes": run}


def _all_pairs(options: Options) -> Contenders:
    import cupy

    rows = options.rows(200_000)
    X, y = map(cupy.asarray, data.generate("noise", [rows + 1, rows], 128))
    # With a new row for each seed, a GPU searches every seed.
    engines = _engines(X, y, sampling_strategy={1: len(X)})
    without_pruning = mock.patch.object(certificate, "_TRIAL_PAIRS", math.inf)
    return {name: without_pruning(call) for name, call in engines.items()} | {
        _FLASH: peers.prepared(
            lambda: partial(gpu_peers.flash_search, *_tensors(X[y == 1]), gpu_peers.K + 1)
        )
    }


def _generation(counts: list[int], features: int) -> Contenders:
    """Drawing and writing the new rows of a ready plan, against copying as many bytes."""
    import cupy

    sampler = peers.our_sampler("SMOTE", device="cuda")
    X, y = map(cupy.asarray, data.generate("clustered", counts, features))
    with sampler.prepare(X, y) as problem:
        plan = sampler.plan(problem)
    make = partial(Executor(problem.container, plan).take, range(len(X), len(plan)))
    source, target = make(), make()
    # This is the driver's own copy. CuPy's `copy` is a kernel that reaches about half of its rate.
    return {
        OURS: make,
        _COPY: partial(target.data.copy_from_device_async, source.data, source.nbytes),
    }
