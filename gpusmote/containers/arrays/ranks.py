"""What torch.distributed knows of the other processes, if the user has started it."""

from __future__ import annotations

import contextlib
import sys
from typing import Any


def own_rank() -> tuple[int, int] | None:
    """This process's rank and the world size in the default group; None if there is no group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()


def in_loader_worker() -> bool:
    """Whether this is a ``DataLoader``'s worker, which knows its rank but cannot reach the rest."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def from_all_ranks(value: str) -> list[str]:
    """Each rank's ``value``. Every rank of the default group must make this call."""
    distributed = sys.modules["torch.distributed"]
    values: list[Any] = [None] * distributed.get_world_size()
    with _on_own_gpu(sys.modules["torch"]):
        distributed.all_gather_object(values, value)
    return values


def _on_own_gpu(torch: Any) -> Any:
    """NCCL sends objects from the current GPU, which is 0 on all ranks until ``set_device``."""
    cuda, distributed = torch.cuda, torch.distributed
    if (bound := getattr(distributed.group.WORLD, "bound_device_id", None)) is not None:
        if bound.type == "cuda":
            return cuda.device(bound)
    elif cuda.is_initialized() and cuda.current_device() == 0 and not cuda.memory_reserved(0):
        usual = distributed.get_rank() % cuda.device_count()
        if cuda.memory_reserved(usual):
            return cuda.device(usual)
    return contextlib.nullcontext()
