"""What a call by the user holds on a GPU, how much room is left, and running out of it.

A call (``current_call``) holds its work space, its uploaded rows and FAISS's resources until the
user's outermost call ends. So the two steps of ``SMOTEENN`` share them.

The work space is an :class:`Arena`: a few large allocations, from which all temporary arrays are
cut. Once cuDF is imported, each allocation is a ``cudaMalloc`` and each release is a wait. With an
arena, a call costs the same under that allocator as under CuPy's pool. Outputs are allocated
outside the arena, or they would hold on to a slab.

A call hands its work space back to the system, so that training can have it. It leaves the blocks
that the user has cached in CuPy's pool, or in torch's, unless it cannot go on without them.
"""

from __future__ import annotations

import contextlib
import re
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from gpusmote.errors import Message

T = TypeVar("T")
_ALIGNMENT = 512
# Freeing memory waits for the GPU, so a call may leave this much idle in CuPy's pool.
_MOST_LEFT_BYTES = 1 << 20
_FIRST_SLAB_BYTES = _MOST_LEFT_BYTES - (1 << 16)
# CUDA's runtime and driver, cuBLAS, FAISS, torch and JAX all report a lack of memory as a
# RuntimeError. Only its text tells it from their other errors.
_OUT_OF_MEMORY = re.compile(
    r"out.of.memory|cudaErrorMemoryAllocation|ALLOC_FAILED|bad_alloc", re.IGNORECASE
)


@contextlib.contextmanager
def memory_errors(place: str) -> Iterator[None]:
    """Make any library's lack of memory in the block a MemoryError."""
    try:
        yield
    except RuntimeError as error:
        if not _OUT_OF_MEMORY.search(str(error)):
            raise
        template = "Work on {place} ran out of memory. Free some, or pass {device:cpu}."
        raise MemoryError(Message(template, place=place)) from error


def drop_tracebacks(error: BaseException | None, before: BaseException | None) -> None:
    """Free the arrays and indexes of the failed steps, which would live as long as the error.

    A notebook keeps its last error, and the next attempt would find the GPU still full. An error
    that the caller was handling ``before`` keeps its traceback.
    """
    while error is not None and error is not before:
        error.__traceback__ = None
        error = error.__context__


class _CurrentCall(threading.local):
    """A context manager for this thread's call. A call inside another is part of the outer one."""

    def __init__(self) -> None:
        self.depth = 0
        self.held: dict[Hashable, Any] = {}

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1
        if not self.depth:
            self.release()

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """``make()``, at most once in this call. Outside a call, nothing is kept."""
        if not self.depth:
            return make()
        if key not in self.held:
            self.held[key] = make()
        return self.held[key]

    def release(self) -> None:
        """Drop what was kept, the latest first, and close whatever can be closed."""
        while self.held:
            _, last = self.held.popitem()
            if hasattr(last, "close"):
                last.close()


current_call = _CurrentCall()


@dataclass
class _Lease:
    """Lives as long as the arrays that use a piece of a slab, and keeps the slab's memory alive."""

    memory: Any


class _Loan(NamedTuple):
    """A piece of a slab, which is in use until its lease is gone."""

    start: int
    stop: int
    lease: weakref.ref[_Lease]


@dataclass
class _Slab:
    memory: Any
    size: int
    pieces: list[_Loan] = field(default_factory=list)

    def in_use(self) -> list[_Loan]:
        """The pieces whose arrays are still alive, in order. The others are forgotten."""
        self.pieces = sorted(piece for piece in self.pieces if piece.lease() is not None)
        return self.pieces

    def first_gap(self, size: int) -> int | None:
        """Where a piece of that size could start, or None if there is no room."""
        start = 0
        for piece in self.in_use():
            if piece.start - start >= size:
                break
            start = piece.stop
        return start if start + size <= self.size else None


class Arena:
    """A CuPy allocator for one stream of the current GPU.

    Work on one stream runs in order, so a piece can be used again as soon as its array is dropped.
    An array that outlives the arena stays valid, and holds on to its slab.
    """

    def __init__(self, cupy: Any, ordinal: int) -> None:
        self._cuda, self._ordinal = cupy.cuda, ordinal
        self._place = ordinal, cupy.cuda.get_current_stream().ptr
        self._pool = cupy.get_default_memory_pool()
        self._has_users_cache = self._pool.free_bytes() > _MOST_LEFT_BYTES
        #: The allocator that the caller had chosen.
        self.outer = cupy.cuda.get_allocator()
        self._slabs: list[_Slab] = []
        #: How much the work ahead is expected to need, which sizes the next slab.
        self.expected_bytes = 0

    @property
    def total_bytes(self) -> int:
        return sum(slab.size for slab in self._slabs)

    def free_bytes(self) -> int:
        """How much of the slabs is not in use."""
        pieces = [piece for slab in self._slabs for piece in slab.in_use()]
        return self.total_bytes - sum(piece.stop - piece.start for piece in pieces)

    def allocate(self, size: int) -> Any:
        """A pointer to the first free piece that is large enough."""
        cuda = self._cuda
        # A user's estimator, or the container of y, may have moved to another stream or GPU.
        if not size or (cuda.runtime.getDevice(), cuda.get_current_stream().ptr) != self._place:
            return self.outer(size)
        size += -size % _ALIGNMENT
        slab, start = self._room_for(size)
        lease = _Lease(slab.memory)
        slab.pieces.append(_Loan(start, start + size, weakref.ref(lease)))
        piece = cuda.UnownedMemory(slab.memory.ptr + start, size, lease, self._ordinal)
        return cuda.MemoryPointer(piece, 0)

    def _room_for(self, size: int) -> tuple[_Slab, int]:
        """A slab and a start in it. A new slab doubles the arena, if the GPU has the room."""
        for slab in self._slabs:
            if (start := slab.first_gap(size)) is not None:
                return slab, start
        wanted = max(size, self.expected_bytes, self.total_bytes, _FIRST_SLAB_BYTES)
        self.expected_bytes = 0
        if wanted > _FIRST_SLAB_BYTES:  # The output, and FAISS, need room outside the arena.
            wanted = max(size, min(wanted, _visible_bytes(self._cuda, self._pool) // 3))
        try:
            slab = _Slab(self._new_memory(wanted), wanted)
        except (MemoryError, RuntimeError):  # cudaMalloc and torch's allocator raise the second.
            self.drop_empty_slabs()
            slab = _Slab(self.outer(size), size)
        self._slabs.append(slab)
        return slab, 0

    def _new_memory(self, size: int) -> Any:
        # What goes through CuPy's pool stays there until the whole pool is emptied. So only the
        # first, small slab does, and those that must count against a limit on the pool.
        is_first = not self._slabs and size <= _FIRST_SLAB_BYTES
        if is_first or self.outer != self._pool.malloc or self._pool.get_limit():
            return self.outer(size)
        return self._cuda.MemoryPointer(self._cuda.Memory(size), 0)

    def drop_empty_slabs(self) -> None:
        self._slabs = [slab for slab in self._slabs if slab.in_use()]

    def close(self) -> None:
        """Hand all memory back to the system, where other libraries can have it."""
        self._slabs.clear()
        with self._cuda.Device(self._ordinal):
            if not self._has_users_cache and self._pool.free_bytes() > _MOST_LEFT_BYTES:
                self._pool.free_all_blocks()


def _visible_bytes(cuda: Any, pool: Any) -> int:
    """What CuPy's pool could give: its idle blocks and the GPU's free memory, within its limit."""
    free, limit = cuda.runtime.memGetInfo()[0] + pool.free_bytes(), pool.get_limit()
    return int(min(free, limit - pool.used_bytes()) if limit else free)


def free_bytes(cupy: Any, allocator: Any, wanted: int) -> int:
    """The most that an allocator could give. If ``wanted`` seems too much, this looks further."""
    pool, runtime = cupy.get_default_memory_pool(), cupy.cuda.runtime
    if allocator == pool.malloc:
        if _visible_bytes(cupy.cuda, pool) < wanted:
            _empty_torch_cache()
        return _visible_bytes(cupy.cuda, pool)
    # Another allocator, such as the RMM that cuDF installs, may hold free memory that nothing
    # reports. Asking it for memory is the only way to find out.
    if runtime.memGetInfo()[0] < wanted and not _can_allocate(allocator, wanted):
        empty_caches(cupy)
        while runtime.memGetInfo()[0] < wanted and not _can_allocate(allocator, wanted):
            wanted = wanted * 3 // 4
    return max(wanted, int(runtime.memGetInfo()[0]))


def empty_caches(cupy: Any) -> None:
    """Hand the idle memory of CuPy's pool, and torch's, back to the system."""
    cupy.get_default_memory_pool().free_all_blocks()
    _empty_torch_cache()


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
