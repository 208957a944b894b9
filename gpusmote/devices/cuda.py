"""Launches the kernels in ``gpusmote.kernels`` through CuPy, on the current stream."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpusmote.devices import call, kernels, memory, threads, transfer
from gpusmote.devices.arena import Arena
from gpusmote.devices.base import Array, Block, Device, DrawTables, Features, Parents, ceil_div
from gpusmote.devices.cpu import less

T = TypeVar("T")
THREADS = 256  # A block has this many threads, as in kernels/common.cuh.
WARP = 32
_PACKS_PER_BLOCK = 4 * THREADS
_MOST_BLOCKS = 1024  # Kernels that end in atomics use no more, and still fill any card.
_WORK_ARRAYS = 16  # A tile's float64 arrays that are alive at once are well under this many.
# The driver sends this much pageable memory along with the command, and does not wait.
_MOST_INLINE_BYTES = 1 << 16
_LABELS_PER_BLOCK = 16 * THREADS
_SMALL = ("step_scale", "step_offset", "seed_order")  # These tables usually hold short numbers.
_LEGACY_STREAM = 1  # This is the handle cudaStreamLegacy.


class _Stream(NamedTuple):
    """The CUDA stream protocol, which only torch's newest streams speak themselves."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class _Visits(threading.local):
    """This thread's open ``on_stream`` blocks, outermost first: the device and the stream left."""

    open: tuple[tuple[Cuda, Any], ...] = ()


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
class Cuda(Device):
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

    def outside_work_space(self) -> Any:
        arena = self._open_arena()
        return self.xp.cuda.using_allocator(arena.outer) if arena else contextlib.nullcontext()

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
        uploads = arena.uploads if arena else {}
        if there is None and id(array) in uploads:
            return uploads[id(array)][1]
        if there is None:
            is_long = array.size >= self.fewest_narrowed and array.itemsize > 1
            there = self.upload_narrowed(array) if is_long else self.send(array)
        uploads[id(array)] = array, there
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

    def launch(self, name: str, grid: tuple[int, ...], *args: Any, shared_bytes: int = 0) -> None:
        """Launch a kernel. Python ints arrive as 64-bit integers, and floats as doubles."""
        if all(grid):
            kernel = kernels.kernel(name, self.ordinal, shared_bytes and self.card.shared_bytes)
            kernel(grid, (THREADS,), args, shared_mem=shared_bytes)

    def each(self, name: str, n_threads: int, *args: Any) -> None:
        """Launch a kernel with at least that many threads."""
        self.launch(name, (-(-n_threads // THREADS),), *args)

    def take(self, array: Array, rows: Array) -> Array:
        out = self.xp.empty((len(rows), *array.shape[1:]), array.dtype)
        self._take(array, self.xp.ascontiguousarray(self.upload(rows)), None, out)
        return out

    def extend(self, array: Array, rows: np.ndarray, counts: np.ndarray, out: Array) -> None:
        starts = len(array) + np.append(0, counts.cumsum())
        with self.work_space():
            runs = self.send(np.array([np.append(rows, 0), starts]))
        self._take(array, runs[0], runs[1], out)

    def _take(self, array: Array, rows: Array, starts: Array | None, out: Array) -> None:
        array, row_bytes = self.xp.ascontiguousarray(array), out.nbytes // max(1, len(out))
        sizes = array.data.ptr | out.data.ptr | row_bytes
        piece = 1 if sizes % 4 else 4 if sizes % 8 else 8
        args = array, row_bytes // piece, piece, rows, starts, len(rows), len(out), out
        self.each("take", out.nbytes // piece, *args)

    def count(self, codes: Array, n: int) -> np.ndarray:
        # CuPy's bincount would first compile two reductions, for a second each.
        counts = self.xp.zeros(n, np.int32)
        self.xp.add.at(counts, codes, np.int32(1))
        return self.download(counts).astype(np.int64)

    def offsets(self, values: Array) -> tuple[int, np.ndarray] | None:
        n, kind = len(values), values.dtype.kind.replace("b", "u")
        if kind not in "iu" and values.dtype.name not in ("float32", "float64"):
            return None
        blocks = min(1 + n // _LABELS_PER_BLOCK, _MOST_BLOCKS)
        header = 16 * blocks
        values, out = self.xp.ascontiguousarray(values), self.xp.empty(header + 2 * n, np.uint8)
        args = values, np.int32(ord(kind)), np.int32(values.itemsize), n, out
        self.launch("offsets", (blocks,), *args)
        found = self.download(out[: header + n])
        most, least = found[:header].view(np.uint64).reshape(blocks, 2).max(axis=0).tolist()
        least = 2**64 - 1 - least
        if most - least >= 1 << 16:
            return None
        low, bits = least - (kind != "u") * 2**63, found[header:]
        if most - least >= 1 << 8:
            bits = self.download(out[header + n :]).astype(np.uint16) << 8 | bits
        return low, less(bits, low)

    def level_codes(self, block: Block, columns: np.ndarray) -> tuple[Array, tuple[int, ...]]:
        """For some columns, int32 codes from 0 that are equal where the values are, and how many.

        All NaNs are one level. Which level gets which code may differ from call to call.
        """
        n, width = len(block.data), len(columns)
        slots, codes = 2 << n.bit_length(), self.xp.empty((n, width), np.int32)
        work = self.xp.zeros(width * (1 + slots), np.uint32)
        cells = *_layout(block.data)[:3], self.upload(columns), width, n
        self.each(_typed("find_levels", block), codes.size, *cells, slots, work, codes)
        self.each("share_levels", codes.size, width, n, codes)
        return codes, tuple(self.download(work[:width]).tolist())

    def deviations(self, values: Array) -> Array:
        n, width = values.shape
        work, out = self.xp.empty((width, n), np.float64), self.xp.empty(width, np.float64)
        self.launch("deviations", (width,), *_layout(values)[:3], n, work, out)
        return out

    def extent(self, values: Array, edges: np.ndarray, tiny: float) -> tuple[float, bool]:
        (n, width), pools = values.shape, len(edges) - 1
        block_rows = max(ceil_div(n, _MOST_BLOCKS), ceil_div(16 * THREADS, width))
        work = self.xp.zeros(3 + 2 * pools * width, np.uint64)
        self.launch(
            "extent",
            (ceil_div(n, block_rows),),
            *(self.xp.ascontiguousarray(values), n, width),
            *(self.upload(edges) if pools > 1 else None, pools, block_rows, tiny, work),
        )
        found = self.download(work[:2])
        return float(found.view(np.float64)[0]), pools > 1 and bool(found[1])

    def permutation(self, key: int, n: int) -> Array:
        tagged, mask = self.xp.empty(n, np.uint64), (1 << n.bit_length()) - 1
        self.each("shuffle", n, np.uint64(key), np.uint64(mask), n, tagged)
        return self.order(tagged, mask)

    def order(
        self, tagged: Array, mask: int, position: Array | None = None, edges: Array | None = None
    ) -> Array:
        """Sort keys in place, and return their bits under ``mask``; see ``kernels/untag.cu``."""
        n, groups = len(tagged), 0 if edges is None else len(edges) - 1
        order = self.xp.empty(n, np.int64)
        tagged.sort()
        self.each("untag", n + 1, tagged, n, np.uint64(mask), groups, order, position, edges)
        return order

    def others(self, ids: Array, queries: Array, rows: Array, values: Array | None = None) -> Array:
        """With ``values``, some entry becomes -1 unless all those are of an ordinary size."""
        out = self.xp.empty((len(ids), ids.shape[1] - 1), np.int64)
        args = ids, self.upload_index(queries), self.upload(rows), *out.shape
        self.each("others", out.size, *args, values, 0 if values is None else values.size, out)
        return out

    def gather(self, block: Block, rows: Array) -> Array:
        out = self.xp.empty((len(rows), block.data.shape[1]), np.float64)
        self.each(_typed("gather", block), out.size, *_layout(block.data), rows, len(rows), out)
        return out

    def distances(self, features: Features, queries: Array, ids: Array) -> Array:
        out = self.xp.empty(ids.shape, np.float64)
        pairs = queries, self.xp.ascontiguousarray(ids), *ids.shape
        self.each("distances", ids.size, rows_struct(features), *pairs, out)
        return out

    def smallest(self, distances: Array, ids: Array, k: int) -> tuple[Array, Array]:
        given = self.xp.ascontiguousarray(distances), self.xp.ascontiguousarray(ids)
        out = self.empty_lists(len(ids), k)
        runs = kernels.table(kernels.RUN, first=0, offset=0, length=ids.shape[1])
        self.merge(*given, runs, len(ids), None, out)
        return out

    def empty_lists(self, n: int, k: int) -> tuple[Array, Array]:
        return self.xp.empty((n, k), np.float64), self.xp.empty((n, k), np.int64)

    def merge(
        self,
        values: Array,
        ids: Array,
        runs: np.ndarray,
        count: int,
        index: Array | None,
        out: tuple[Array, Array],
    ) -> None:
        """:meth:`smallest` for lists of uneven length; see ``kernels/merge.cu``."""
        given = values, np.int32(values.itemsize), ids, np.int32(ids.itemsize)
        args = self.send(runs), len(runs), count, out[0].shape[1], index, *out
        self.each("merge", count * WARP, *given, *args)

    def upload_tables(self, tables: DrawTables) -> DrawTables:
        fields = tables.as_plain_arrays()._asdict()
        for name, field in fields.items():
            if field is not None:
                fields[name] = self.upload_narrowed(field) if name in _SMALL else self.upload(field)
        return DrawTables(**fields)

    def draw(self, tables: DrawTables, rows: range | Array) -> Parents:
        n = len(rows)
        seed, neighbor, step, slot = self.xp.empty((4, n), np.int64)
        out = Parents(seed, neighbor, step.view(np.float64), slot)
        self.each(
            "draw",
            n,
            *((None, rows.start) if isinstance(rows, range) else (rows, 0)),
            *(n, tables.class_plans, np.int32(len(tables.class_plans)), tables.seeds),
            *(tables.neighbors, tables.neighbors.shape[1], tables.step_scale, tables.seed_order),
            *(tables.picks, tables.steps, *out),
        )
        return out

    def interpolate(self, block: Block, parents: Parents, out: Array) -> None:
        data, row_stride, column_stride, width = _layout(block.data)
        # A pack needs adjacent columns, and a size that divides every row's address.
        addresses = data.data.ptr | out.data.ptr | (row_stride | width) * out.itemsize
        for pack in kernels.pack_sizes(block.kind):
            if column_stride == 1 and not addresses % (pack * out.itemsize):
                break
        block_rows = max(1, _PACKS_PER_BLOCK * pack // width)
        self.launch(
            f"interpolate<{kernels.C_TYPES[block.kind]}, {pack}>",
            (ceil_div(len(out), block_rows),),
            *(data, row_stride, column_stride, np.int32(width // pack)),
            *(*parents[:3], len(out), np.int32(block_rows), out),
        )

    def adjust(
        self, block: Block, parents: Parents, factor: Array | None, shift: Array | None, out: Array
    ) -> None:
        args = *_layout(block.data), *parents[:3], len(out), factor, shift, out
        self.each(_typed("adjust", block), out.size, *args)

    def cosine_factor(self, block: Block, parents: Parents) -> Array:
        n = len(parents.seed)
        factor = self.xp.empty(n, np.float64)
        self.each(_typed("cosine_factor", block), n, *_layout(block.data), *parents[:3], n, factor)
        return factor

    def vote(self, codes: Array, voters: Array) -> Array:
        n, k = voters.shape
        donors = self.xp.empty((n, codes.shape[1]), np.int64)
        self.each("vote", donors.size, codes, codes.shape[1], voters, n, np.int32(k), donors)
        return donors

    def in_turn(self, lacking: Array, gifts: Array) -> None:
        self.launch("in_turn", (1,), lacking, self.xp.ascontiguousarray(gifts), len(lacking))

    def copy_categories(
        self, data: Array, columns: Array, donors: Array | None, parents: Parents, out: Array
    ) -> None:
        bits = f"u{out.itemsize}"
        self.each(
            f"copy_categories<u{8 * out.itemsize}>",
            len(out) * len(columns),
            *(*_layout(data.view(bits)), columns, len(columns), donors),
            *(parents.seed, parents.slot, len(out), out.view(bits)),
        )

    def keep_gaps(self, block: Block, nulls: Array | None, parents: Parents, out: Array) -> None:
        marks = (None, 0, 0) if nulls is None else _layout(nulls)[:3]
        args = *_layout(block.data), *marks, *parents[:2], len(out), out
        self.each(_typed("keep_gaps", block), out.size, *args)


def rows_struct(
    features: Features,
    coordinates: Array | None = None,
    shares: Array | None = None,
    indicators: Array | None = None,
    dims: int = 0,
) -> np.ndarray:
    """Contiguous features as kernels take them. Their exact distance needs nothing else."""
    values, codes, profiles, penalty = features
    arrays = values, codes, profiles, shares
    widths = [0 if array is None else array.shape[1] for array in arrays]
    return kernels.pack(kernels.ROWS, *arrays, coordinates, indicators, *widths, dims, penalty)


def _typed(name: str, block: Block) -> str:
    return f"{name}<{kernels.C_TYPES[block.kind]}>"


def _layout(data: Array) -> tuple[Array, int, int, int]:
    """The array, its two strides in elements, and its width."""
    return data, data.strides[0] // data.itemsize, data.strides[1] // data.itemsize, data.shape[1]
