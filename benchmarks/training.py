"""Training loops: ``batches``, ``BalancedSampler`` and ``SMOTELayer``.

The launches and waits of a GPU batch are counted in ``tests/training/test_batches_gpu.py``.
"""

from __future__ import annotations

import functools
import itertools
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, Contenders, Options, Timing, Unavailable
from benchmarks.peers import drain
from gpusmote import SMOTE
from gpusmote.devices.discovery import gpu_present

LOADER = "a weighted DataLoader"
STORED = "indexing a stored resample"
WEIGHTED = "WeightedRandomSampler"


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
        drain((X_res[rows], y_res[rows]) for rows in order.split(batch_size))

    return {OURS: lambda: drain(batches), LOADER: lambda: drain(loader), STORED: stored}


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
    return {OURS: lambda: drain(sampler), WEIGHTED: lambda: drain(weighted)}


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
        "10M labels, BalancedSampler",
        functools.partial(_row_numbers, n_labels),
        derive=functools.partial(_row_number_facts, n_labels),
    )
    n = options.rows(100_000, least=1000)
    for device in ("cpu", "cuda") if gpu_present() else ("cpu",):
        sync = functools.partial(_wait, device)
        for d, batch_size in itertools.product((32, 256), (256, 4096)):
            setup = functools.partial(_epochs, n, d, batch_size, device)
            yield Case(f"100k x {d}, batches of {batch_size:,}, {device}", setup, sync=sync)
        setup = functools.partial(_layer, 256, device)
        yield Case(f"256 x 512, SMOTELayer, 256 new rows, {device}", setup, sync=sync)
