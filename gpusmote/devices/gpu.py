"""A GPU's streams, memory and transfers, through CuPy. ``cuda.py`` adds its kernels.

GPU data is processed on the caller's current stream. If X and y come from different libraries, each
stays on its own library's stream.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpusmote.devices import memory, threads, transfer
from gpusmote.devices.base import Array, Block, Device, as_words
from gpusmote.devices.memory import Arena, current_call, memory_errors

T = TypeVar("T")
_WORK_ARRAYS = 16  # A tile's float64 arrays that are alive at once are well under this many.
_LEGACY_STREAM = 1  # This is the handle cudaStreamLegacy.


class _Stream(NamedTuple):
    """The CUDA stream protocol, which only torch's newest streams speak themselves."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class _Visits(threading.local):
    """This thread's open ``on_stream`` blocks, outermost first: the device and the stream left."""

    open: tuple[tuple[Gpu, Any], ...] = ()


_visits = _Visits()


class Card(NamedTuple):
    """What does not change about a GPU."""

    architecture: int
    processors: int
    #: The most shared memory that a block may have.
    shared_bytes: int
    #: The shared memory of a multiprocessor.
    processor_shared_bytes: int
    #: Multiply-adds a second.
    float32_rate: float
    float64_rate: float


@functools.cache
def _card(ordinal: int) -> Card:
    import cupy

    device = cupy.cuda.Device(ordinal)
    found = device.attributes
    architecture, processors = int(device.compute_capability), found["MultiProcessorCount"]
    sizes = found["MaxSharedMemoryPerBlockOptin"], found["MaxSharedMemoryPerMultiprocessor"]
    rate = processors * (64 if architecture <= 80 else 128) * 1e3 * found["ClockRate"]
    ratio = found["SingleToDoublePrecisionPerfRatio"]
    return Card(architecture, processors, *sizes, rate, rate / ratio)


@dataclass(frozen=True)
class Gpu(Device):
    """One GPU. Its methods must be called inside :meth:`scope`."""

    ordinal: int = 0
    #: From this many up, numbers travel in fewer bytes, which is worth a launch to widen them.
    fewest_narrowed: int = 4096
    is_gpu = True
    draw_rows = 1 << 20

    @functools.cached_property
    def tile(self) -> int:
        """Sized from the memory that is free when it is first needed."""
        with self.scope():
            return max(1 << 10, min(self.free_bytes() // (8 * _WORK_ARRAYS), 1 << 26))

    @functools.cached_property
    def card(self) -> Card:
        return _card(self.ordinal)

    @property
    def name(self) -> str:
        return f"cuda:{self.ordinal}"

    @functools.cached_property
    def xp(self) -> Any:
        import cupy

        return cupy

    def kernel_slices(self, n: int, width: int) -> list[slice]:
        return [slice(0, n)]

    def scope(self) -> Any:
        # X and y have a device object each, and y must not inherit a stream that X moved to.
        if _visits.open:
            visits = [visit for visit in _visits.open if visit[0].ordinal == self.ordinal]
            if visits and all(device is not self for device, _ in visits):
                return self.on_stream(visits[0][1])
        return self._on_this_gpu()

    @contextlib.contextmanager
    def _on_this_gpu(self) -> Iterator[None]:
        with memory_errors(self.name), self.xp.cuda.Device(self.ordinal):
            yield

    @contextlib.contextmanager
    def on_stream(self, stream: Any) -> Iterator[None]:
        """:meth:`scope` on another stream. ``with stream`` alone undoes the caller's ``use()``."""
        with self._on_this_gpu():
            before, outer = self.xp.cuda.get_current_stream(), _visits.open
            try:
                _visits.open = (*outer, (self, before))
                with stream:
                    yield
            finally:
                _visits.open = outer
                before.use()

    def foreign_stream(self, handle: int) -> Any:
        """Another library's stream, where 0 is the legacy default one."""
        if not handle and os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0") != "0":
            handle = _LEGACY_STREAM  # CuPy would take 0 for its own per-thread stream
        return self.xp.cuda.Stream.from_external(_Stream(handle))

    def wait_for(self, handle: int) -> None:
        """Order later work on the current stream after what is queued on a foreign stream."""
        ours, theirs = self.xp.cuda.get_current_stream(), self.foreign_stream(handle)
        if ours != theirs:
            ours.wait_event(theirs.record())

    def map(self, task: Callable[[Any], T], items: Sequence[Any], label: str = "") -> list[T]:
        return threads.run(task, items, 1, label if self.progress else "")

    def free_bytes(self, wanted: int = 0) -> int:
        arena = self._open_arena()
        spare = arena.free_bytes() if arena else 0
        allocator = arena.outer if arena else self.xp.cuda.get_allocator()
        return spare + memory.free_bytes(self.xp, allocator, max(0, wanted - spare))

    def _arena_key(self) -> tuple[int, int]:
        return self.ordinal, self.xp.cuda.get_current_stream().ptr

    def _open_arena(self) -> Arena | None:
        """This call's arena for the current stream, if it has one."""
        return current_call.held.get(self._arena_key())

    def work_space(self) -> Any:
        if not current_call.depth:
            return contextlib.nullcontext()
        arena = current_call.kept(self._arena_key(), lambda: Arena(self.xp, self.ordinal))
        return self.xp.cuda.using_allocator(arena.allocate)

    def expect(self, n_bytes: int) -> None:
        if arena := self._open_arena():
            arena.expected_bytes = n_bytes

    def make_room(self, n_bytes: int) -> None:
        arena = self._open_arena()
        if arena and memory.free_bytes(self.xp, arena.outer, n_bytes) < n_bytes:
            arena.drop_empty_slabs()

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def upload(self, array: Any, rows: np.ndarray | slice | None = None) -> Array:
        if isinstance(rows, slice):
            return self._send(array[rows])
        if rows is not None:
            return transfer.send(self, array, rows)
        if not isinstance(array, np.ndarray):
            return array
        if array.dtype.names:
            return self._send(as_words(array))
        narrow = _narrowed(array) if array.size >= self.fewest_narrowed else array
        there = self._send(narrow)
        if narrow is array:
            return there
        if narrow.dtype.kind != "f":
            return there.astype(array.dtype)
        # CuPy's own cast would flush subnormal numbers.
        return self.gather(Block(there, narrow.dtype.name), self.xp.arange(len(array)))

    def _send(self, array: np.ndarray) -> Array:
        if not array.dtype.isnative:
            return transfer.send(self, array, None)
        if array.flags.f_contiguous and not array.flags.c_contiguous:
            # A frame keeps its columns apart, and a GPU is far quicker to transpose them.
            columns = self._send(array.T.reshape(-1))
            return self.xp.ascontiguousarray(columns.reshape(array.shape[::-1]).T)
        if array.nbytes <= transfer.PIECE_BYTES:  # This goes through pinned memory, with no wait.
            return self.xp.asarray(array, order="C")
        return transfer.send(self, array, None)

    def download(self, array: Array, out: np.ndarray | None = None) -> np.ndarray:
        if out is None and isinstance(array, np.ndarray):
            return array
        if out is None and array.nbytes <= transfer.PIECE_BYTES:
            return array.get()
        out = np.empty(array.shape, array.dtype) if out is None else out
        transfer.receive(self, self.xp.ascontiguousarray(array), out)
        return out


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Row numbers, codes or a matrix of float64 in a narrower type, if that holds them exactly."""
    if array.dtype in (np.int32, np.int64) and array.min() >= 0:
        return array.astype(np.min_scalar_type(array.max()))
    if array.dtype == np.float64 and array.ndim == 2:
        with np.errstate(all="ignore"):
            for dtype in (np.float16, np.float32):
                # The first few rows nearly always show that a type is too narrow.
                if all((some.astype(dtype) == some).all() for some in (array[:8], array)):
                    return array.astype(dtype)
    return array
