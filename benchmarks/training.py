"""Training loops: ``batches``, ``BalancedSampler`` and ``SMOTELayer``, and the cost of tensors.

The launches and waits of a GPU batch are counted in ``tests/training/test_batches_gpu.py``.
"""

from __future__ import annotations

import functools
import tracemalloc
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, Contenders, Options, Timing, Unavailable
from gpusmote import SMOTE
from gpusmote.devices.discovery import gpu_present

LOADER = "DataLoader, WeightedRandomSampler"
STORED = "indexing a stored resample"
WEIGHTED = "WeightedRandomSampler"
BARE = "the same on a bare array"
_EPOCH_TARGETS = {
    ("cpu", 256): "10x the DataLoader; up to 32 features, level with indexing",
    ("cpu", 4096): "10x the DataLoader, and a third of indexing",
    ("cuda", 256): "faster than indexing",
    ("cuda", 4096): "faster than indexing",
}


def _data(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal rows, of which one in twenty is of the minority class."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((n, d), np.float32), (rng.permutation(n) < n // 20).astype(np.int64)


def _tensors(n: int, d: int, device: str) -> list[Any]:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise Unavailable("torch finds no GPU")
    return [torch.from_numpy(array).to(device) for array in _data(n, d)]


def _wait(device: str) -> None:
    if device == "cuda":
        import torch

        torch.cuda.synchronize()


def _drain(batches: Iterable[Any]) -> None:
    for _ in batches:
        pass


def _epochs(n: int, d: int, batch_size: int, device: str) -> Contenders:
    """One epoch each, of the same number of rows, with its shuffle."""
    import torch
    from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler

    X, y = _tensors(n, d, device)
    batches = SMOTE(random_state=0).batches(X, y, batch_size)
    X_res, y_res = SMOTE(random_state=0).fit_resample(X, y)
    weighted = WeightedRandomSampler((1 / y.bincount())[y].cpu(), len(y_res))
    loader = DataLoader(TensorDataset(X, y), batch_size, sampler=weighted)

    def stored() -> None:
        order = torch.randperm(len(y_res), device=device)
        _drain((X_res[rows], y_res[rows]) for rows in order.split(batch_size))

    return {OURS: lambda: _drain(batches), LOADER: lambda: _drain(loader), STORED: stored}


def _epoch_facts(n: int, timings: dict[str, Timing]) -> dict[str, Any]:
    ours, loader, stored = (timings[name].seconds or 0 for name in (OURS, LOADER, STORED))
    return {
        "rows a second": round(2 * (n - n // 20) / ours),
        "times the loader": round(loader / ours, 1),
        "times indexing": round(stored / ours, 2),
    }


def _labels(n: int) -> np.ndarray:
    return _data(n, 0)[1]


def _row_numbers(n: int) -> Contenders:
    """One epoch each, of the same number of row numbers."""
    import torch
    from torch.utils.data import WeightedRandomSampler

    from gpusmote.torch import BalancedSampler

    y = torch.from_numpy(_labels(n))
    sampler = BalancedSampler(y, random_state=0)
    weighted = WeightedRandomSampler((1 / y.bincount())[y], len(sampler))
    return {OURS: lambda: _drain(sampler), WEIGHTED: lambda: _drain(weighted)}


def _row_number_facts(n: int, timings: dict[str, Timing]) -> dict[str, Any]:
    """The memory is the peak of making the sampler and starting an epoch, beyond the labels."""
    from gpusmote.torch import BalancedSampler

    y = _labels(n)
    tracemalloc.start()
    try:
        sampler = BalancedSampler(y, random_state=0)
        next(iter(sampler))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return {"bytes a row": round(peak / len(sampler), 1), "bytes a label": round(peak / n, 1)}


def _calls(n: int, d: int, framework: str, device: str) -> Contenders:
    """``fit_resample`` on a framework's container, and on a bare array of the same memory."""
    if framework == "torch":
        X, y = _tensors(n, d, device)
    else:
        import jax

        X, y = jax.device_put(_data(n, d), jax.devices("cpu")[0])
    if device == "cuda":
        import cupy as xp
    else:
        xp = np
    bare, sampler = (xp.from_dlpack(X), xp.from_dlpack(y)), SMOTE(random_state=0, device=device)
    return {
        OURS: lambda: sampler.fit_resample(X, y),
        BARE: lambda: sampler.fit_resample(*bare),
    }


def _call_facts(timings: dict[str, Timing]) -> dict[str, Any]:
    return {"extra time": f"{(timings[OURS].seconds or 0) / (timings[BARE].seconds or 1) - 1:+.1%}"}


def _layer(n_new: int, device: str) -> Contenders:
    """``SMOTELayer`` on one batch of hidden features."""
    import torch

    from gpusmote.torch import SMOTELayer

    h, y = _tensors(256, 512, device)
    h.requires_grad_()
    layer = SMOTELayer(n_new)
    return {
        OURS: lambda: layer(h, y),
        f"{OURS} with backward": lambda: torch.autograd.grad(layer(h, y)[0].sum(), h),
    }


def cases(options: Options) -> Iterator[Case]:
    n_labels = options.rows(10_000_000, least=1000)
    yield Case(
        f"{n_labels:,} labels, BalancedSampler",
        functools.partial(_row_numbers, n_labels),
        group="sampler",
        target="2x WeightedRandomSampler, in 16 bytes a row of the epoch",
        derive=functools.partial(_row_number_facts, n_labels),
    )
    n = options.rows(100_000, least=1000)
    for device in ("cpu", "cuda") if gpu_present() else ("cpu",):
        sync = functools.partial(_wait, device)
        for d in (8, 32, 256):
            for batch_size in (256, 4096):
                yield Case(
                    f"{n:,} x {d}, batches of {batch_size:,}, {device}",
                    functools.partial(_epochs, n, d, batch_size, device),
                    group="batches",
                    target=_EPOCH_TARGETS[device, batch_size],
                    derive=functools.partial(_epoch_facts, n),
                    sync=sync,
                )
        for framework in ("torch", "JAX") if device == "cpu" else ("torch",):
            yield Case(
                f"{n:,} x 32, fit_resample, {framework}, {device}",
                functools.partial(_calls, n, 32, framework, device),
                group="tensors",
                target="within 10% of the bare array",
                derive=_call_facts,
                sync=sync,
            )
        for n_new in (64, 256):
            yield Case(
                f"256 x 512, SMOTELayer, {n_new} new rows, {device}",
                functools.partial(_layer, n_new, device),
                group="layer",
                target="under 2 ms forward on two cores",
                sync=sync,
            )
