"""How much memory the current GPU has for CuPy, beside the other libraries that cache it."""

from __future__ import annotations

import sys
from typing import Any


def free_bytes(cupy: Any, allocator: Any, wanted: int) -> int:
    """The most that an allocator could give. If ``wanted`` seems too much, this looks further."""
    pool = cupy.get_default_memory_pool()
    own_pool = allocator == pool.malloc

    def visible() -> int:
        free, limit = cupy.cuda.runtime.memGetInfo()[0], pool.get_limit()
        if not own_pool:
            return int(free)
        free += pool.free_bytes()
        return int(min(free, limit - pool.used_bytes()) if limit else free)

    if (free := visible()) >= wanted:
        return free
    _empty_torch_cache()
    if own_pool:
        return visible()
    # Another allocator, such as the RMM that cuDF installs, may hold free memory that nothing
    # reports. Asking it for memory is the only way to find out.
    pool.free_all_blocks()
    free = visible()
    while wanted > free and not _can_allocate(allocator, wanted):
        wanted = wanted * 3 // 4
    return max(wanted, free)


def _empty_torch_cache() -> None:
    """What torch has freed is lost to every other library until it is told to let go."""
    torch = sys.modules.get("torch")
    if torch is not None and hasattr(torch.cuda, "empty_cache"):
        torch.cuda.empty_cache()


def _can_allocate(allocator: Any, size: int) -> bool:
    try:
        allocator(size)
    except (MemoryError, RuntimeError):  # torch's allocator raises the second.
        return False
    return True
