"""Engines shortlist neighbours in low precision. This module chooses among them."""

from __future__ import annotations

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.engines.base import RANGE_BITS, Engine, Jobs, Points, Wants, cut, ranges
from gpusmote.devices.engines.blas import Blas, SparseBlas
from gpusmote.devices.engines.faiss import MOST_NEIGHBORS, Faiss, faiss_problem
from gpusmote.devices.engines.fused import Fused, TensorCores
from gpusmote.devices.engines.ivf import Ivf
from gpusmote.devices.engines.tree import Tree

__all__ = [
    "NAMES",
    "RANGE_BITS",
    "Blas",
    "Engine",
    "Ivf",
    "Jobs",
    "Points",
    "Wants",
    "cut",
    "ladder",
    "ranges",
]

NAMES = ("auto", "faiss", "native", "tensor", "ivf")
_TREE_DIMS = 5  # on 100,000 Gaussian rows the tree wins at 5, and pruned BLAS at 6
_MOST_FAISS_POOLS = 16  # each index allocates and frees GPU memory, which waits for the device


def ladder(
    name: str, device: Device, *, rows: int, dims: int, pools: int, k: int, sparse: bool
) -> list[Engine]:
    """The engines for one search: the named one first, and the most precise one last."""
    if sparse:
        return [SparseBlas(device, np.float64)]

    native: list[Engine]
    if isinstance(device, Cuda):
        native = [Fused(device, np.float32), Fused(device, np.float64)]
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
