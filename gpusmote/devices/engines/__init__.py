"""Engines shortlist neighbours in low precision. This module chooses among them."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.engines.base import RANGE_BITS, Engine, Jobs, Points, Wants, cut, ranges
from gpusmote.devices.engines.blas import Blas, SparseBlas
from gpusmote.devices.engines.direct import Direct
from gpusmote.devices.engines.faiss import MOST_NEIGHBORS, Faiss, faiss_problem
from gpusmote.devices.engines.fused import Fused, TensorCores
from gpusmote.devices.engines.ivf import Ivf
from gpusmote.devices.engines.tournament import POSITION_BITS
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
    "own_ladder",
    "ranges",
    "winners",
]

NAMES = ("auto", "faiss", "native", "tensor", "ivf")
_TREE_DIMS = 5  # on 100,000 Gaussian rows the tree wins at 5, and pruned BLAS at 6
_MOST_FAISS_POOLS = 16  # each index allocates and frees GPU memory, which waits for the device
# The tensor kernel for older cards has not run on real hardware, so it stays a choice.
_PROVEN_TENSOR_CORES = 80


class Size(NamedTuple):
    """How much work a search is."""

    rows: int
    dims: int
    pools: int
    queries: int
    pairs: int
    k: int


def _quickest(size: Size) -> type[Engine]:
    """The native CPU engine with the least estimated time. The constants are nanoseconds."""
    rows, dims, pools, queries, pairs, k = size
    # The share of lists that float32 cannot settle, and that need exact distances.
    unsettled = 1 if dims <= 2 else min(1, (dims + 8) * k * k / 20_000)
    prepared = (10 + 2.5 * dims) * rows + (50 + 2.5 * dims) * unsettled * queries * k + 80_000
    times: dict[type[Engine], float] = {Blas: pairs * (0.3 + 0.016 * dims) + prepared}
    if rows < 1 << POSITION_BITS:
        halved = dims >= 2 * rows and 2 * queries > rows
        times[Direct] = pairs * (1.5 + (0.016 if halved else 0.032) * dims)
    if dims <= _TREE_DIMS:
        times[Tree] = 120 * rows + 50 * (dims - 1) * queries * (k + 3) + 50_000 * pools
    return min(times, key=times.__getitem__)


@functools.cache
def winners(ordinal: int) -> dict[tuple[int, ...], str]:
    """The names of the engines that won races on a GPU, by the shape of the search."""
    return {}


def own_ladder(device: Cuda) -> list[Engine]:
    """The project's own kernels that ``auto`` may use on this GPU, fastest first."""
    native: list[Engine] = [Fused(device, np.float32), Fused(device, np.float64)]
    if device.card.architecture < _PROVEN_TENSOR_CORES:
        return native
    return [TensorCores(device), *native]


def ladder(name: str, device: Device, size: Size, sparse: bool) -> list[Engine]:
    """The engines for one search: the named one first, and the most precise one last."""
    rows, dims, pools, *_, k = size
    if sparse:
        return [SparseBlas(device, np.float64)]

    native: list[Engine]
    if isinstance(device, Cuda):
        native = own_ladder(device)[-2:]
    elif (kind := _quickest(size)) is Direct:
        native = [Direct(device, bare=True), Direct(device, bare=False)]
    elif kind is Tree:
        native = [Tree(device)]
    else:
        native = [Blas(device, np.float32), Blas(device, np.float64)]

    if name == "tensor":
        if not isinstance(device, Cuda):
            raise ValueError("engine='tensor' runs only on a GPU. Pass device='cuda'.")
        return [TensorCores(device), *native]
    if name == "native" or (name == "auto" and not device.is_gpu):
        return native
    if name == "auto" and pools > _MOST_FAISS_POOLS:
        problem: str | None = "there are too many classes"
    else:
        problem = faiss_problem(device, 4 * rows * dims)
    if not problem and k + Faiss.spare > MOST_NEIGHBORS:
        problem = f"FAISS finds at most {MOST_NEIGHBORS - Faiss.spare - 1} neighbours"
    if not problem:
        return [Ivf(device), *native] if name == "ivf" else [Faiss(device), native[-1]]
    if name == "auto" and isinstance(device, Cuda):
        return own_ladder(device)
    raise RuntimeError(
        f"engine={name!r} cannot run: {problem}. Pass engine='native', or run `gpusmote doctor`."
    )
