"""Engines shortlist neighbours in low precision. This module chooses among them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.engines.base import RANGE_BITS, Engine, Jobs, Points, Wants, cut, ranges
from gpusmote.devices.engines.blas import Blas, SparseBlas
from gpusmote.devices.engines.direct import POSITION_BITS, Direct
from gpusmote.devices.engines.faiss import MOST_NEIGHBORS, Faiss, faiss_problem
from gpusmote.devices.engines.fused import Fused, TensorCores
from gpusmote.devices.engines.ivf import Ivf
from gpusmote.devices.engines.tree import Tree

__all__ = [
    "NAMES",
    "RANGE_BITS",
    "Engine",
    "Ivf",
    "Jobs",
    "Points",
    "Size",
    "Wants",
    "cut",
    "ladder",
    "ranges",
]

NAMES = ("auto", "faiss", "native", "tensor", "ivf")
_TREE_DIMS = 5  # on 100,000 Gaussian rows the tree wins at 5, and pruned BLAS at 6
_SETTLED_DIMS = 200  # beyond which float32 is too coarse to order most lists
_MOST_FAISS_POOLS = 16  # each index allocates and frees GPU memory, which waits for the device


class Size(NamedTuple):
    """How much work a search is."""

    rows: int
    dims: int
    pools: int
    queries: int
    pairs: int
    k: int


def _is_short(size: Size) -> bool:
    """Whether the direct engine's dearer pairs cost less than what it saves, in nanoseconds."""
    rows, dims, pools, queries, pairs, k = size
    row = 150 if dims <= _TREE_DIMS else 10 + 2.5 * dims
    entry = 150 + 2.5 * dims * (dims > _SETTLED_DIMS)
    saved = rows * row + queries * (k + Engine.spare) * entry + 100_000 * pools
    return pairs * (2.5 + 0.016 * dims) < saved and rows < 1 << POSITION_BITS


def ladder(name: str, device: Device, size: Size, sparse: bool) -> list[Engine]:
    """The engines for one search: the named one first, and the most precise one last."""
    rows, dims, pools, *_, k = size
    if sparse:
        return [SparseBlas(device, np.float64)]

    native: list[Engine]
    if isinstance(device, Cuda):
        native = [Fused(device, np.float32), Fused(device, np.float64)]
    elif name in ("auto", "native") and _is_short(size):
        native = [Direct(device, bare=True), Direct(device, bare=False)]
    elif dims <= _TREE_DIMS:
        native = [Tree(device)]
    else:
        native = [Blas(device, np.float32), Blas(device, np.float64)]

    if name == "tensor":
        if not isinstance(device, Cuda):
            raise ValueError("engine='tensor' runs only on a GPU. Pass device='cuda'.")
        return [TensorCores(device), *native]
    if name == "native" or (name == "auto" and (not device.is_gpu or pools > _MOST_FAISS_POOLS)):
        return native
    problem = faiss_problem(device, 4 * rows * dims)
    if not problem and k + Faiss.spare > MOST_NEIGHBORS:
        problem = f"FAISS finds at most {MOST_NEIGHBORS - Faiss.spare - 1} neighbours"
    if not problem:
        return [Ivf(device), *native] if name == "ivf" else [Faiss(device), native[-1]]
    if name == "auto":
        return native
    raise RuntimeError(
        f"engine={name!r} cannot run: {problem}. Pass engine='native', or run `gpusmote doctor`."
    )
