"""Shortlists from FAISS's flat indexes, through the same pointer calls on the GPU and the CPU.

FAISS aborts the process on an unsupported architecture, on one resources object used by two
threads, after a fork and on most CUDA errors. So a GPU is first proved by a kernel of our own
(:mod:`~gpusmote.devices.discovery`, which also refuses a forked child), its architecture and free
memory are checked, and each GPU's resources are used under a lock.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.devices.base import Array, Device, size_text
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.engines.base import Engine, Jobs, Points, ranges

MOST_NEIGHBORS = 2048  # that a GPU index returns
_OLDEST_ARCHITECTURE = 70
_TEMPORARY_BYTES = 512 << 20
_HEADROOM_BYTES = 1 << 30  # cuBLAS's handle, and distance tiles that overflow the temporary memory
_STARTING_BYTES = 256 << 20  # FAISS aborts if cuBLAS cannot start
_WORK_PER_CALL = {False: 4e9, True: 2e12}  # multiply-adds, on the CPU and on a GPU


@functools.cache
def _import_problem() -> str | None:
    try:
        import faiss  # noqa: F401
    except Exception as error:  # missing CUDA libraries raise RuntimeError
        return f"FAISS cannot be imported ({error})"
    return None


def faiss_problem(device: Device, index_bytes: int = 0) -> str | None:
    """Why FAISS cannot hold an index of that size on ``device``, or None if it can."""
    if (problem := _import_problem()) or not isinstance(device, Cuda):
        return problem
    import faiss

    if not hasattr(faiss, "StandardGpuResources"):
        return "the installed FAISS is a CPU build; uninstall faiss-cpu and reinstall faiss-gpu"
    if faiss.get_num_gpus() <= device.ordinal:
        return f"FAISS does not find {device.name}"
    architecture = int(device.xp.cuda.Device(device.ordinal).compute_capability)
    if architecture < _OLDEST_ARCHITECTURE:
        return f"FAISS is not built for this GPU (sm_{architecture})"
    # The points, a job's rows and queries, and an index that is copied as it grows.
    needed = 5 * index_bytes + _TEMPORARY_BYTES + _HEADROOM_BYTES
    if device.free_bytes() < needed:
        return f"FAISS needs {size_text(needed)} free on {device.name}"
    return None


@functools.cache
def _resources(ordinal: int) -> tuple[Any, threading.Lock]:
    import faiss

    resources = faiss.StandardGpuResources()
    resources.setTempMemory(_TEMPORARY_BYTES)
    resources.setPinnedMemory(0)  # only device pointers are passed
    os.register_at_fork(after_in_child=functools.partial(_abandon, weakref.ref(resources)))
    return resources, threading.Lock()


def _abandon(reference: Any) -> None:
    """Keep a forked child from destroying the resources when it exits, which would abort it."""
    if (resources := reference()) is not None:
        resources.thisown = False


@contextlib.contextmanager
def gpu_resources(device: Cuda, index_bytes: int) -> Iterator[Any]:
    """The GPU's FAISS resources, for this thread alone and on its current stream."""
    import faiss

    xp = device.xp
    resources, lock = _resources(device.ordinal)
    with lock:
        # FAISS allocates outside CuPy's pool, so the pool may have to give some back.
        if xp.cuda.runtime.memGetInfo()[0] < 2 * index_bytes + _TEMPORARY_BYTES + _HEADROOM_BYTES:
            xp.get_default_memory_pool().free_all_blocks()
            if (free := xp.cuda.runtime.memGetInfo()[0]) < _STARTING_BYTES:
                raise MemoryError(
                    f"FAISS cannot run in the {size_text(free)} that {device.name} has free. "
                    "Pass engine='native'."
                )
        stream = xp.cuda.get_current_stream()
        resources.setDefaultStream(device.ordinal, faiss.cast_integer_to_cudastream_t(stream.ptr))
        try:
            yield resources
        finally:
            # The next call would wait on this stream, which its owner may have destroyed by then.
            resources.setDefaultStream(device.ordinal, faiss.cast_integer_to_cudastream_t(0))


@contextlib.contextmanager
def one_openmp_thread() -> Iterator[None]:
    """Keep CPU FAISS off OpenMP's pool, which hangs in a forked child."""
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


def pointer(array: Array) -> Any:
    """FAISS's pointer to a contiguous float32 or int64 array, which the caller keeps alive."""
    import faiss

    if not array.flags.c_contiguous or array.dtype not in (np.float32, np.int64):
        raise TypeError("FAISS takes only contiguous float32 and int64 arrays.")
    address = array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr
    if array.dtype == np.float32:
        return faiss.cast_integer_to_float_ptr(address)
    return faiss.cast_integer_to_idx_t_ptr(address)


class Faiss(Engine):
    """One ``IndexFlatL2`` or ``GpuIndexFlatL2`` for each job, which is a class unless pruned."""

    name = "faiss"
    spare = 10

    def __init__(self, device: Device) -> None:
        super().__init__(device, np.float32)
        self.group_rows = 16384 if device.is_gpu else 1024  # an index for each must pay its way
        self.block_rows = self.group_rows

    def shortlist(self, points: Points, jobs: Jobs, m: int, ceiling: Array) -> tuple[Array, Array]:
        device, xp = self.device, self.device.xp
        values = xp.empty((len(jobs.queries), m), np.float32)
        ids = xp.empty(values.shape, np.int64)
        with self._resources(points) as resources:
            for part, spans in jobs.each():
                candidates = device.upload(ranges(*spans.T))
                queries = points.coords[device.upload(jobs.queries[part])]
                index = self._index(resources, points.coords[candidates])
                try:
                    self._search(index, 1, queries, values[part], ids[part])
                finally:
                    index.reset()  # while the resources are ours: a traceback may keep the index
                ids[part] = xp.where(ids[part] < 0, -1, candidates[ids[part]])
                del index
        return xp.where(ids < 0, np.inf, values.astype(np.float64)), ids

    def _resources(self, points: Points) -> Any:
        if isinstance(self.device, Cuda):
            return gpu_resources(self.device, points.coords.nbytes)
        return contextlib.nullcontext()

    def _index(self, resources: Any, rows: Array) -> Any:
        import faiss

        if isinstance(self.device, Cuda):
            config = faiss.GpuIndexFlatConfig()
            config.device, config.use_cuvs = self.device.ordinal, False
            index = faiss.GpuIndexFlatL2(resources, rows.shape[1], config)
        else:
            index = faiss.IndexFlatL2(rows.shape[1])
        index.add_c(len(rows), pointer(rows))
        return index

    def _search(self, index: Any, share: float, queries: Array, values: Array, ids: Array) -> None:
        """Search an index, of which a query reads that ``share``, in calls of bounded length."""
        size = _WORK_PER_CALL[self.device.is_gpu] / (share * index.ntotal * queries.shape[1])
        workers = 1 if self.device.is_gpu else self.device.threads
        size = max(256, min(int(size), -(-len(queries) // workers)))

        def search(start: int) -> None:
            some, out_values, out_ids = (a[start : start + size] for a in (queries, values, ids))
            with one_openmp_thread():
                index.search_c(
                    len(some), pointer(some), ids.shape[1], pointer(out_values), pointer(out_ids)
                )

        self.device.map(search, range(0, len(queries), size), "neighbours")
