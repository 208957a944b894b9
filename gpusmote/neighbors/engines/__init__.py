"""Engines shortlist neighbours in low precision. This module chooses among them.

Only ``"ivf"`` can change a result. On a GPU, ``"auto"`` starts from FAISS if that is installed and
has room, and races it against our own kernel (``gpu/race.py``). Our own kernel is ``"tensor"``, or
``"native"`` below compute capability 8.0.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.discovery import warn_once
from gpusmote.errors import Message, Setting
from gpusmote.neighbors.engines import faiss_gpu
from gpusmote.neighbors.engines.base import Engine
from gpusmote.neighbors.engines.blas import Blas, SparseBlas
from gpusmote.neighbors.engines.faiss import MOST_NEIGHBORS, Faiss, faiss_problem
from gpusmote.neighbors.engines.fused import Fused, TensorCores
from gpusmote.neighbors.engines.ivf import Ivf
from gpusmote.neighbors.engines.tree import Tree

NAMES = ("auto", "faiss", "native", "numba", "tensor", "ivf")
# FAISS gets at most this many pools: each index allocates and frees GPU memory, which is a wait.
_MOST_FAISS_POOLS = 16
# The tensor kernel for older cards has not run on real hardware, so it stays a choice.
_PROVEN_TENSOR_CORES = 80


class Size(NamedTuple):
    """How much work a search is."""

    rows: int
    dims: int
    pools: int
    k: int
    #: Whether, on the CPU, a tree would search it faster than products.
    suits_a_tree: bool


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
    if sparse:
        return [SparseBlas(device, np.float32), SparseBlas(device, np.float64)]

    native: list[Engine]
    if isinstance(device, Cuda):
        native = [Fused(device, np.float32), Fused(device, np.float64)]
    elif size.suits_a_tree:
        native = [Tree(device)]
    else:
        native = [Blas(device, np.float32), Blas(device, np.float64)]

    if name in ("faiss", "ivf"):
        _require_faiss(name, device, size)
        return [Ivf(device), *native] if name == "ivf" else [Faiss(device), native[-1]]
    if name == "tensor":
        if not isinstance(device, Cuda):
            raise ValueError(Message("{engine:tensor} runs only on a GPU. Pass {device:cuda}."))
        return [TensorCores(device), *native]
    if name == "auto" and isinstance(device, Cuda):
        return [Faiss(device), native[-1]] if _suits_faiss(device, size) else own_ladder(device)
    return native


def _search_problem(device: Device, size: Size) -> str | None:
    """Why FAISS cannot do this search, however much memory is free."""
    if size.k + Faiss.spare > MOST_NEIGHBORS:
        return f"FAISS finds at most {MOST_NEIGHBORS - Faiss.spare - 1} neighbours"
    return faiss_problem(device)


def _suits_faiss(device: Cuda, size: Size) -> bool:
    """Whether FAISS would start quickly, and without the memory that the user has cached."""
    if faiss_gpu.faiss_delay(device) or size.pools > _MOST_FAISS_POOLS:
        return False
    has_room = faiss_gpu.free_bytes(device) >= faiss_gpu.needed_bytes(size.rows, size.dims)
    return has_room and not _search_problem(device, size)


def _require_faiss(name: str, device: Device, size: Size) -> None:
    if problem := _search_problem(device, size):
        template = (
            "{setting} cannot run: {problem}. Pass {engine:native}, or run `gpusmote doctor`."
        )
        raise RuntimeError(Message(template, setting=Setting("engine", name), problem=problem))
    if isinstance(device, Cuda):
        faiss_gpu.require_room(device, faiss_gpu.needed_bytes(size.rows, size.dims))
    if delay := faiss_gpu.faiss_delay(device):
        template = (
            "FAISS will be slow to start: {delay}. Keep CUDA_CACHE_PATH on a disk that lasts, so "
            "that they are compiled once, or pass {engine:auto}, which does without FAISS here."
        )
        warn_once(Message(template, delay=delay))
