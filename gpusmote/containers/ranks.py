"""What torch.distributed knows of the other processes, if the user has started it."""

from __future__ import annotations

import sys
from typing import Any


def own_rank() -> tuple[int, int] | None:
    """This process's rank and the world size in the default group; None if there is no group."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()


def from_all_ranks(value: str) -> list[str]:
    """Each rank's ``value``. Every rank of the default group must make this call."""
    distributed = sys.modules["torch.distributed"]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values
