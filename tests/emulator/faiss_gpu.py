"""A `faiss` module with strict stand-ins for the GPU classes. The rest is the installed FAISS."""

import contextlib
import threading
import time
import types
from dataclasses import dataclass, field

import faiss as real
import numpy as np

from . import cuda, memory
from .machine import Operation, machine

_MAX_SELECTION = 2048
_FLOAT_MAX = np.finfo(np.float32).max
_QUERY_TILE = 512
_ALIGNMENT, _STACK_START = 256, 16
_ADD_PAGE_BYTES, _MOST_ADDED_AT_ONCE, _ADD_PAGE_ROWS = 256 << 20, 512 << 10, 32 << 10


class FaissAbort(BaseException):
    """Real FAISS would abort, race or corrupt memory here, so no `except Exception` may see it."""


@dataclass
class _StreamHandle:
    ptr: int


def _check_int(*values):
    """SWIG takes Python's int, and none of NumPy's."""
    for value in values:
        if not isinstance(value, int):
            raise TypeError(f"FAISS needs an int, not {type(value)}")


def get_num_gpus():
    return machine.device_count if machine.faiss_gpu else 0


def cast_integer_to_cudastream_t(x):
    _check_int(x)
    return _StreamHandle(x) if x else None


def _by_card(up_to_4_gib, up_to_8_gib, larger):
    """Bytes, from sizes in MiB that depend on the card's memory."""
    total = machine.memory_size
    return (up_to_4_gib if total <= 4 << 30 else up_to_8_gib if total <= 8 << 30 else larger) << 20


def _stack_bytes(*sizes):
    return sum(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)


def flat_search_bytes(n, rows, d, k):
    """The temporary arrays of `runDistance`."""
    if not rows:
        return 0
    preferred = 1024 if d <= 32 else 512
    tile_rows = min(preferred, n)
    tile_columns = min(_by_card(512, 768, 1024) // 8 // preferred, rows)
    entries = tile_rows * -(-rows // tile_columns) * k
    return _stack_bytes(4 * n, *2 * [4 * tile_rows * tile_columns, 4 * entries, 8 * entries])


def ivf_search_bytes(n, nlist, nprobe, d, k):
    """Those of `IVFFlat::search`, beside the coarse search's and then the scan's."""
    probes = n * nprobe
    scan = _stack_bytes(4 * probes * k, 8 * probes * k)
    held = _stack_bytes(4 * probes, 8 * probes, 4 * probes * d)
    return held + max(flat_search_bytes(n, nlist, d, nprobe), scan)


class StandardGpuResources:
    thisown = True  # SWIG's: whether Python destroys the C++ object

    def __init__(self):
        self._streams, self._started, self._busy = {}, False, threading.Lock()
        self._temporary, self._logs = _by_card(512, 1024, 1536), False

    def setTempMemory(self, size):
        _check_int(size)
        size = min(size, _by_card(512, 1024, 1536))
        if self._started:
            self._allocate(size)
        self._temporary = size

    def _allocate(self, size):
        if size > cuda.memGetInfo()[0]:
            raise RuntimeError(f"StandardGpuResources: alloc fail of {size} bytes")

    def _start(self):
        with self._exclusive():
            machine.start()
            if not self._started:
                self._allocate(self._temporary)
            self._started = True

    def _use(self, size):
        """What does not fit the temporary memory is allocated beside it."""
        if size > max(0, self._temporary - _STACK_START):
            self._allocate(self._temporary + size)
            if self._logs:
                print(f"StandardGpuResources: alloc fail of {size} bytes (no temp space)")

    def setLogMemoryAllocations(self, enable):
        self._logs = enable

    def noTempMemory(self):
        self.setTempMemory(0)

    def setPinnedMemory(self, size):
        _check_int(size)
        if self._started:
            raise FaissAbort("setPinnedMemory after the resources were first used")

    def getDefaultStream(self, device):
        _check_int(device)
        self._start()

    def setDefaultStream(self, device, stream):
        _check_int(device)
        if not isinstance(stream, _StreamHandle | None):
            raise TypeError("the stream must come from cast_integer_to_cudastream_t")
        with self._exclusive():
            self._streams[device] = stream.ptr if stream else 0

    @contextlib.contextmanager
    def _exclusive(self):
        if machine.forked:
            raise FaissAbort("FAISS's GPU classes used after a fork")
        if not self._busy.acquire(blocking=False):
            raise FaissAbort("one resources object used by two threads at once")
        try:
            if threading.active_count() > 1:
                time.sleep(0.001)  # gives an unguarded thread the time to collide
            yield
        finally:
            self._busy.release()


@dataclass(slots=True)
class GpuIndexFlatConfig:
    device: int = field(default=0, init=False)
    use_cuvs: bool = field(default=False, init=False)


class GpuIndexIVFFlatConfig(GpuIndexFlatConfig):
    __slots__ = ()


class _GpuIndex:
    def __init__(self, resources, d, config):
        _check_int(d, config.device)
        if not 0 <= config.device < machine.device_count:
            raise RuntimeError(f"Invalid GPU device {config.device}")
        if int(machine.compute_capability) < 70:
            raise FaissAbort("no kernel image for this architecture")
        resources._start()
        self._resources, self._device, self.d, self.ntotal = resources, config.device, d, 0

    @contextlib.contextmanager
    def _working(self, name):
        with self._resources._exclusive():
            stream = machine.stream(self._device)
            if self._resources._streams.get(self._device) != stream:
                raise FaissAbort(f"{name} is not on CuPy's current stream, and would race with it")
            machine.operations.append(Operation(f"faiss.{name}", stream, self._device))
            yield

    def _matrix(self, pointer, rows, columns, dtype):
        """The device memory behind a SWIG pointer."""
        _check_int(rows, columns)
        dtype = np.dtype(dtype)
        c_type = "'float *'" if dtype == np.float32 else "'long *'"
        if c_type not in repr(pointer):
            raise TypeError(f"expected a {c_type} from one of FAISS's casts, not {pointer!r}")
        allocation = memory.containing(int(pointer), rows * columns * dtype.itemsize)
        if allocation is None:
            raise FaissAbort(f"no live device allocation holds {rows} x {columns} {dtype} there")
        if (allocation.dtype, allocation.device) != (dtype, self._device):
            raise FaissAbort(
                f"expected {dtype} on device {self._device}, "
                f"not {allocation.dtype} on device {allocation.device}"
            )
        return allocation.view(int(pointer), (rows, columns), dtype)

    def add_c(self, n, x, /):
        with self._working("add"):
            # Shuffled, so that ties come in no useful order.
            order = np.random.default_rng(n).permutation(n)
            self._add(self._matrix(x, n, self.d, np.float32)[order], order + self.ntotal)
            self.ntotal += n

    def search_c(self, n, x, k, distances, labels):
        if not 0 < k <= _MAX_SELECTION:
            raise RuntimeError(f"GPU index only supports min/max-K selection up to 2048, not {k}")
        with self._working("search"):
            self._resources._use(self._search_bytes(n, k))
            queries = self._matrix(x, n, self.d, np.float32)
            distances = self._matrix(distances, n, k, np.float32)
            labels = self._matrix(labels, n, k, np.int64)
            distances[...], labels[...] = _FLOAT_MAX, -1
            for first in range(0, n, _QUERY_TILE):
                tile = slice(first, first + _QUERY_TILE)
                self._search(queries[tile], distances[tile], labels[tile])

    def reset(self):
        with self._resources._exclusive():
            self._reset()
            self.ntotal = 0


class GpuIndexFlatL2(_GpuIndex):
    """CPU FAISS takes direct differences on small problems, so the GPU's formula is spelt out."""

    is_trained = True

    def __init__(self, resources, d, config=None, /):
        super().__init__(resources, d, config or GpuIndexFlatConfig())
        self._reset()

    def _reset(self):
        self._rows, self._ids = np.empty((0, self.d), np.float32), np.empty(0, np.int64)

    def _add(self, rows, ids):
        self._rows, self._ids = np.vstack([self._rows, rows]), np.append(self._ids, ids)

    def _search_bytes(self, n, k):
        return flat_search_bytes(n, self.ntotal, self.d, k)

    @np.errstate(all="ignore")
    def _search(self, queries, distances, labels):
        k = min(labels.shape[1], self.ntotal)
        partial = np.square(self._rows).sum(axis=1) - 2 * (queries @ self._rows.T)
        nearest = np.argsort(partial, axis=1)[:, :k]
        partial = np.take_along_axis(partial, nearest, axis=1)
        found = partial < _FLOAT_MAX
        whole = np.maximum(partial + np.square(queries).sum(axis=1, keepdims=True), 0)
        np.copyto(distances[:, :k], whole, where=found)
        np.copyto(labels[:, :k], self._ids[nearest], where=found)


class GpuIndexIVFFlat(_GpuIndex):
    def __init__(self, resources, d, nlist, metric=real.METRIC_L2, config=None, /):
        _check_int(nlist, metric)
        super().__init__(resources, d, config or GpuIndexIVFFlatConfig())
        self._index = real.IndexIVFFlat(real.IndexFlat(d, metric), d, nlist, metric)
        self.nlist, self.nprobe, self.cp = nlist, 1, self._index.cp

    is_trained = property(lambda self: self._index.is_trained)

    def train_c(self, n, x):
        with self._working("train"):
            rows = self._matrix(x, n, self.d, np.float32)
            machine.log_download(rows, "faiss.train")  # FAISS's k-means takes host data
            self._index.train(rows)

    def _reset(self):
        self._index.reset()

    def _add(self, rows, ids):
        is_paged = rows.nbytes > _ADD_PAGE_BYTES or len(rows) > _MOST_ADDED_AT_ONCE
        page = min(len(rows), _ADD_PAGE_BYTES // (4 * self.d), _ADD_PAGE_ROWS)
        n = page if is_paged else len(rows)
        self._resources._use(ivf_search_bytes(n, self.nlist, 1, self.d, 1))
        self._index.add_with_ids(rows, ids)

    def _search_bytes(self, n, k):
        return ivf_search_bytes(n, self.nlist, min(self.nprobe, self.nlist), self.d, k)

    def _search(self, queries, distances, labels):
        _check_int(self.nprobe)
        if not 0 < self.nprobe <= _MAX_SELECTION:
            raise RuntimeError(f"GPU IVF index only supports nprobe up to 2048, not {self.nprobe}")
        self._index.nprobe = self.nprobe
        self._index.search(queries, labels.shape[1], D=distances, I=labels)


STAND_INS = {
    member.__name__: member
    for member in (
        *(cast_integer_to_cudastream_t, StandardGpuResources),
        *(GpuIndexFlatConfig, GpuIndexFlatL2, GpuIndexIVFFlatConfig, GpuIndexIVFFlat),
    )
}


def _lookup(name):
    if name in STAND_INS and machine.faiss_gpu:
        return STAND_INS[name]
    if name in STAND_INS or "gpu" in name.lower():
        raise AttributeError(f"the emulated faiss has no attribute {name!r}")
    return getattr(real, name)


faiss = types.ModuleType("faiss")
vars(faiss).update(__spec__=real.__spec__, __getattr__=_lookup, get_num_gpus=get_num_gpus)
