"""A GPU's streams, memory and transfers, through CuPy. ``cuda.py`` adds its kernels."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpusmote.devices import call, memory, threads, transfer
from gpusmote.devices.arena import Arena
from gpusmote.devices.base import Array, Block, Device

T = TypeVar("T")
_WORK_ARRAYS = 16  # A tile's float64 arrays that are alive at once are well under this many.
# The driver sends this much pageable memory along with the command, and does not wait.
_MOST_INLINE_BYTES = 1 << 16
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
    #: From this many up, row numbers travel in fewer bytes, which is worth a launch to widen them.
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
        return self.xp.cuda.Device(self.ordinal)

    @contextlib.contextmanager
    def on_stream(self, stream: Any) -> Iterator[None]:
        """:meth:`scope` on another stream. ``with stream`` alone undoes the caller's ``use()``."""
        with self.xp.cuda.Device(self.ordinal):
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

    def _open_arena(self, create: bool = False) -> Arena | None:
        """This call's arena for the current stream. Outside a call there is none."""
        key, now = (self.ordinal, self.xp.cuda.get_current_stream().ptr), call.current
        if create and now.depth and key not in now.held:
            return call.kept(key, functools.partial(Arena, self.xp, self.ordinal))
        return now.held.get(key)

    def work_space(self) -> Any:
        arena = self._open_arena(create=True)
        return self.xp.cuda.using_allocator(arena.allocate) if arena else contextlib.nullcontext()

    def expect(self, n_bytes: int) -> None:
        if arena := self._open_arena():
            arena.expected_bytes = n_bytes

    def make_room(self, n_bytes: int) -> None:
        arena = self._open_arena()
        if arena and arena.is_large and memory.free_bytes(self.xp, arena.outer, n_bytes) < n_bytes:
            arena.uploads.clear()
            arena.drop_empty_slabs()

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def keep(self, array: np.ndarray, there: Array | None = None) -> Array:
        if not isinstance(array, np.ndarray):
            return array
        arena = self._open_arena(create=True)
        uploads, key = arena.uploads if arena else {}, id(array)
        if there is None and key in uploads:
            return uploads[key][1]
        if there is None:
            is_long = array.size >= self.fewest_narrowed and array.itemsize > 1
            there = self.upload_narrowed(array) if is_long else self.send(array)
        # The copy goes with its host array, or a search in many tiles would fill the GPU.
        uploads[key] = weakref.ref(array, functools.partial(uploads.pop, key)), there
        return there

    def fetch(self, rows: Array) -> np.ndarray:
        if isinstance(rows, np.ndarray):
            return rows
        found = self.download(rows.astype(np.int32)).astype(np.int64)
        self.keep(found, rows)
        return found

    def upload(self, array: Array) -> Array:
        if not isinstance(array, np.ndarray):
            return array
        if (arena := self._open_arena()) and id(array) in arena.uploads:
            return arena.uploads[id(array)][1]
        return self.send(array)

    def upload_narrowed(self, array: np.ndarray) -> Array:
        if array.dtype.kind != "f":
            narrow = array.astype(np.min_scalar_type(array.max(initial=0)), copy=False)
            return self.send(narrow).astype(array.dtype, copy=False)
        with np.errstate(all="ignore"):
            for dtype in (np.float32, np.float16):
                # The first few rows nearly always show that a type is too narrow.
                parts = (array[:8], array) if np.dtype(dtype).itemsize < array.itemsize else ()
                if parts and all((some.astype(dtype) == some).all() for some in parts):
                    array = array.astype(dtype)
        return self.gather(Block(self.send(array), array.dtype.name), self.xp.arange(len(array)))

    def send(self, array: np.ndarray) -> Array:
        """:meth:`upload` of a host array that cannot be there already."""
        if array.nbytes <= _MOST_INLINE_BYTES and array.flags.c_contiguous and array.dtype.isnative:
            out = self.xp.empty(array.shape, array.dtype)
            out.set(array)
            return out
        if array.nbytes <= transfer.PIECE_BYTES:  # This goes through pinned memory, with no wait.
            return self.xp.asarray(array, order="C")
        return self.upload_rows(array, None)

    def upload_rows(self, data: Any, rows: np.ndarray | None) -> Array:
        if rows is None and not isinstance(data, np.ndarray):
            rows = np.arange(len(data))  # Chunks can only be read by row numbers.
        if rows is None and data.flags.f_contiguous and not data.flags.c_contiguous:
            # A frame keeps its columns apart, and a GPU is far quicker to transpose them.
            columns = self.upload_rows(data.T.reshape(-1), None)
            return self.xp.ascontiguousarray(columns.reshape(data.shape[::-1]).T)
        shape = len(data if rows is None else rows), *data.shape[1:]
        out = self.xp.empty(shape, data.dtype.newbyteorder("="))
        transfer.send(self, data, rows, out)
        return out

    def upload_index(self, index: Array) -> Array | None:
        """Ascending distinct numbers for a kernel that takes null to mean 0, 1, 2, ..."""
        if not isinstance(index, np.ndarray):
            return index
        return None if index[-1] == len(index) - 1 else self.keep(index)

    def download(self, array: Array, out: np.ndarray | None = None) -> np.ndarray:
        if out is None and isinstance(array, np.ndarray):
            return array
        if out is None and array.nbytes <= transfer.PIECE_BYTES:
            return array.get()
        out = np.empty(array.shape, array.dtype) if out is None else out
        transfer.fetch(self, self.xp.ascontiguousarray(array), out)
        return out
