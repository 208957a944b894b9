"""Launches the kernels in ``gpusmote.kernels`` through CuPy, on the current stream."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpusmote.devices import kernels, threads
from gpusmote.devices.base import Array, Block, Device, Features, Lottery, Parents

T = TypeVar("T")
THREADS = 256  # as in kernels/common.cuh
_WARP = 32
_PACKS_PER_BLOCK = 4 * THREADS
_STRIP = 8  # as in kernels/matmul.cu
_MOST_PINNED_BYTES = 1 << 24
_LEGACY_STREAM = 1  # cudaStreamLegacy


class _Stream(NamedTuple):
    """The CUDA stream protocol, which only torch's newest streams speak themselves."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class _Visits(threading.local):
    """This thread's open ``on_stream`` blocks, outermost first: the device and the stream left."""

    open: tuple[tuple[Cuda, Any], ...] = ()


_visits = _Visits()


@dataclass(frozen=True)
class Cuda(Device):
    """One GPU. Its methods must be called inside :meth:`scope`."""

    ordinal: int = 0
    tile: int = 1 << 24
    draw_rows = 1 << 20

    @property
    def name(self) -> str:
        return f"cuda:{self.ordinal}"

    @property
    def xp(self) -> Any:
        import cupy

        return cupy

    def scope(self) -> Any:
        # X and y have a device object each, and y must not inherit a stream that X moved to.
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

    def free_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        limit = pool.get_limit()
        return int(min(free, limit - pool.used_bytes()) if limit else free)

    def upload(self, array: np.ndarray) -> Array:
        if array.nbytes <= _MOST_PINNED_BYTES:
            return self.xp.asarray(array, order="C")
        # `asarray` copies through pinned host memory of up to twice the size, which CuPy keeps.
        source = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        out = self.xp.empty(source.shape, source.dtype)
        out.set(source)
        self.xp.cuda.get_current_stream().synchronize()
        return out

    def download(self, array: Array, out: np.ndarray | None = None) -> np.ndarray:
        return array.get(out=out)

    def launch(self, name: str, grid: tuple[int, ...], *args: Any) -> None:
        """Launch a kernel. Python ints arrive as 64-bit integers, and floats as doubles."""
        if all(grid):
            exact = {int: np.int64, float: np.float64}
            values = tuple(exact[type(a)](a) if type(a) in exact else a for a in args)
            kernels.kernel(name, self.ordinal)(grid, (THREADS,), values)

    def _each(self, name: str, n_threads: int, *args: Any) -> None:
        self.launch(name, (-(-n_threads // THREADS),), *args)

    def gather(self, block: Block, rows: Array) -> Array:
        out = self.xp.empty((len(rows), block.data.shape[1]), np.float64)
        self._each(_typed("gather", block), out.size, *_layout(block.data), rows, len(rows), out)
        return out

    def distances(self, features: Features, queries: Array, ids: Array) -> Array:
        values, codes, profiles, penalty = features
        out = self.xp.empty(ids.shape, np.float64)
        self._each(
            "distances",
            ids.size,
            *(*_with_width(values), *_with_width(codes), float(penalty), *_with_width(profiles)),
            *(queries, self.xp.ascontiguousarray(ids), *ids.shape, out),
        )
        return out

    def smallest(self, distances: Array, ids: Array, k: int) -> tuple[Array, Array]:
        xp = self.xp
        given = xp.ascontiguousarray(distances), xp.ascontiguousarray(ids)
        out = xp.empty((len(ids), k), np.float64), xp.empty((len(ids), k), np.int64)
        self._each("smallest", len(ids) * _WARP, *given, *ids.shape, k, *out)
        return out

    def matmul(self, left: Array, right: Array) -> Array:
        left, right = self.xp.ascontiguousarray(left), self.xp.ascontiguousarray(right)
        out = self.xp.empty((len(left), right.shape[1]), np.float64)
        n_threads = -(-len(left) // _STRIP) * right.shape[1]
        self._each("matmul", n_threads, left, *left.shape, *_with_width(right), out)
        return out

    def draw(self, tables: Lottery, rows: range | Array) -> Parents:
        n = len(rows)
        out = Parents(*(self.xp.empty(n, t) for t in (np.int64, np.int64, np.float64, np.int64)))
        self._each(
            "draw",
            n,
            *((None, rows.start) if isinstance(rows, range) else (rows, 0)),
            *(n, tables.broods, np.int32(len(tables.broods)), tables.seeds),
            *(*_with_width(tables.neighbors), *tables[3:], *out),
        )
        return out

    def interpolate(self, block: Block, parents: Parents, out: Array) -> None:
        data, row_stride, column_stride, width = _layout(block.data)
        sizes = (data.data.ptr, out.data.ptr, row_stride * out.itemsize, width * out.itemsize)
        pack = next(
            n
            for n in kernels.pack_sizes(block.kind)
            if n == 1 or (column_stride == 1 and not any(s % (n * out.itemsize) for s in sizes))
        )
        block_rows = max(1, _PACKS_PER_BLOCK * pack // width)
        self.launch(
            f"interpolate<{kernels.C_TYPES[block.kind]}, {pack}>",
            (-(-len(out) // block_rows),),
            *(data, row_stride, column_stride, np.int32(width // pack)),
            *(*parents[:3], len(out), np.int32(block_rows), out),
        )

    def adjust(
        self, block: Block, parents: Parents, factor: Array | None, shift: Array | None, out: Array
    ) -> None:
        args = *_layout(block.data), *parents[:3], len(out), factor, shift, out
        self._each(_typed("adjust", block), out.size, *args)

    def stretch(self, block: Block, parents: Parents) -> Array:
        n = len(parents.seed)
        factor = self.xp.empty(n, np.float64)
        self._each(_typed("stretch", block), n, *_layout(block.data), *parents[:3], n, factor)
        return factor

    def vote(self, codes: Array, voters: Array) -> Array:
        n, k = voters.shape
        donors = self.xp.empty((n, codes.shape[1]), np.int64)
        self._each("vote", donors.size, *_with_width(codes), voters, n, np.int32(k), donors)
        return donors

    def adopt(self, data: Array, columns: Array, donors: Array, slot: Array, out: Array) -> None:
        bits = f"u{out.itemsize}"
        self._each(
            f"adopt<u{8 * out.itemsize}>",
            len(out) * len(columns),
            *(*_layout(data.view(bits)), columns, len(columns), donors, slot),
            *(len(out), out.view(bits)),
        )


def _typed(name: str, block: Block) -> str:
    return f"{name}<{kernels.C_TYPES[block.kind]}>"


def _layout(data: Array) -> tuple[Array, int, int, int]:
    """The array, its two strides in elements, and its width."""
    return data, data.strides[0] // data.itemsize, data.strides[1] // data.itemsize, data.shape[1]


def _with_width(array: Array | None) -> tuple[Array | None, int]:
    return array, 0 if array is None else array.shape[1]
