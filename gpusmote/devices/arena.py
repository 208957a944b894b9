"""A call's work space on a GPU: a few large allocations, from which all temporary arrays are cut.

An allocation can be slow. Once cuDF is imported, each is a ``cudaMalloc`` and each release is a
wait. With an arena, a call costs the same under that allocator as under CuPy's pool.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

_ALIGNMENT = 512
# Freeing memory waits for the GPU, so a call may add this much to what lies idle in CuPy's pool.
_MOST_LEFT_BYTES = 1 << 20
_FIRST_SLAB_BYTES = _MOST_LEFT_BYTES - (1 << 16)


class _Lease:
    """Lives as long as the arrays that use a piece of a slab, and keeps that slab alive."""

    __slots__ = ("__weakref__", "slab")
    slab: Any


class Arena:
    """A CuPy allocator for one stream of the current GPU.

    Work on one stream runs in order, so a piece can be used again as soon as its array is dropped.
    An array that outlives the arena stays valid, and holds on to its slab.
    """

    def __init__(self, cupy: Any, ordinal: int) -> None:
        self._cuda, self._ordinal = cupy.cuda, ordinal
        self._place = ordinal, cupy.cuda.get_current_stream().ptr
        self._pool = cupy.get_default_memory_pool()
        self._idle_bytes = self._pool.free_bytes()
        #: The allocator that the caller had chosen.
        self.outer = cupy.cuda.get_allocator()
        #: Each slab, its size, and the (start, stop) of each of its pieces that is in use.
        self._slabs: list[tuple[Any, int, dict[Any, tuple[int, int]]]] = []
        self._total_bytes = 0
        #: Whether it has had more than its first, small slab.
        self.is_large = False
        #: How much the work ahead is expected to need, which sizes the next slab.
        self.expected_bytes = 0
        #: By the ``id`` of a host array that is alive, a weak reference to it and its copy.
        self.uploads: dict[int, tuple[weakref.ref[np.ndarray], Any]] = {}

    def allocate(self, size: int) -> Any:
        """A pointer to the first free piece that is large enough."""
        cuda = self._cuda
        # A user's estimator, or the container of y, may have moved to another stream or GPU.
        if not size or (cuda.runtime.getDevice(), cuda.get_current_stream().ptr) != self._place:
            return self.outer(size)
        size += -size % _ALIGNMENT
        for slab, length, taken in self._slabs:  # noqa: B007
            start = 0
            for begin, end in sorted(taken.values()):
                if begin - start >= size:
                    break
                start = end
            if start + size <= length:
                break
        else:
            (slab, _, taken), start = self._grow(size), 0
        lease = _Lease()
        lease.slab = slab
        taken[weakref.ref(lease, taken.pop)] = start, start + size
        piece = cuda.UnownedMemory(slab.ptr + start, size, lease, self._ordinal)
        return cuda.MemoryPointer(piece, 0)

    def _grow(self, size: int) -> tuple[Any, int, dict[Any, tuple[int, int]]]:
        """Add a slab for a piece of ``size``. Where there is room, it doubles the arena."""
        wanted = max(size, self.expected_bytes, self._total_bytes, _FIRST_SLAB_BYTES)
        self.expected_bytes, self.is_large = 0, wanted > _FIRST_SLAB_BYTES or bool(self._slabs)
        if self.is_large:  # The output, and FAISS, need room outside the arena.
            free = self._cuda.runtime.memGetInfo()[0] + self._pool.free_bytes()
            wanted = max(size, min(wanted, free // 3))
        try:
            slab = self._new_slab(wanted)
        except (MemoryError, RuntimeError):  # cudaMalloc and torch's allocator raise the second.
            self.drop_empty_slabs()
            slab, wanted = self.outer(size), size
        self._slabs.append((slab, wanted, {}))
        self._total_bytes += wanted
        return self._slabs[-1]

    def _new_slab(self, size: int) -> Any:
        # A pool can only be emptied as a whole, which would cost the caller its cached blocks. So
        # a large slab goes around CuPy's pool, unless the pool has that much idle or has a limit.
        pool = self._pool
        is_lacking = size > max(_FIRST_SLAB_BYTES, pool.free_bytes())
        if is_lacking and self.outer == pool.malloc and not pool.get_limit():
            return self._cuda.MemoryPointer(self._cuda.Memory(size), 0)
        return self.outer(size)

    def free_bytes(self) -> int:
        """How much of the slabs is not in use."""
        free = self._total_bytes
        for _, _, taken in self._slabs:
            for start, stop in list(taken.values()):
                free -= stop - start
        return free

    def drop_empty_slabs(self) -> None:
        self._slabs = [(slab, length, taken) for slab, length, taken in self._slabs if taken]
        self._total_bytes = sum(length for _, length, _ in self._slabs)

    def close(self) -> None:
        """Hand all memory back to the system, where other libraries can have it."""
        self.uploads.clear()
        self._slabs.clear()
        with self._cuda.Device(self._ordinal):
            if self._pool.free_bytes() > self._idle_bytes + _MOST_LEFT_BYTES:
                self._pool.free_all_blocks()
