"""Shortlists from FAISS's flat indexes, through the same pointer calls on the GPU and the CPU.

FAISS aborts the process on an unsupported architecture, on one resources object used by two
threads, after a fork and on most CUDA errors. So a GPU is first proved by a kernel of our own
(:mod:`~gpusmote.devices.discovery`, which also refuses a forked child), its architecture and free
memory are checked, and each search has resources of its own, which it frees when it ends.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.devices.base import Array, Device, ceil_div, size_text
from gpusmote.devices.cuda import Cuda
from gpusmote.neighbors.engines.base import Engine, Jobs, Points, ranges
from gpusmote.neighbors.engines.fused import MOST_GROUPS

MOST_NEIGHBORS = 2048  # A GPU index returns no more neighbours than this.
_OLDEST_ARCHITECTURE = 70
# A flat search takes up to two tiles of 512 MiB, and what overflows its temporary memory is
# allocated and freed on every call. The first size holds them; the second is for a fuller card.
_TEMPORARY_BYTES, _LEAST_TEMPORARY_BYTES = 1280 << 20, 512 << 20
# This leaves room for cuBLAS's handle, and for distance tiles that overflow the temporary memory.
_HEADROOM_BYTES = 1 << 30
_STARTING_BYTES = 256 << 20  # FAISS aborts if cuBLAS cannot start
# One call does this many multiply-adds, on the CPU and on a GPU.
_WORK_PER_CALL = {False: 4e9, True: 2e12}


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
    architecture = device.card.architecture
    if architecture < _OLDEST_ARCHITECTURE:
        return f"FAISS is not built for this GPU (sm_{architecture})"
    # The points, a job's rows and queries, and an index that is copied as it grows.
    needed = 5 * index_bytes + _LEAST_TEMPORARY_BYTES + _HEADROOM_BYTES
    if device.free_bytes(needed) < needed:
        return f"FAISS needs {size_text(needed)} free on {device.name}"
    return None


def gpu_resources(device: Cuda, index_bytes: int) -> Any:
    """New FAISS resources for the GPU, on its current stream."""
    import faiss

    xp, beside = device.xp, 2 * index_bytes + _HEADROOM_BYTES
    # FAISS allocates outside CuPy's pool, so the pool may have to give some back.
    if (free := xp.cuda.runtime.memGetInfo()[0]) < beside + _TEMPORARY_BYTES:
        xp.get_default_memory_pool().free_all_blocks()
        free = xp.cuda.runtime.memGetInfo()[0]
    if free < _STARTING_BYTES + _LEAST_TEMPORARY_BYTES:
        raise MemoryError(
            f"FAISS cannot run in the {size_text(free)} that {device.name} has free. "
            "Pass engine='native'."
        )
    resources = faiss.StandardGpuResources()
    has_room = free >= beside + _TEMPORARY_BYTES
    resources.setTempMemory(_TEMPORARY_BYTES if has_room else _LEAST_TEMPORARY_BYTES)
    resources.setPinnedMemory(0)  # only device pointers are passed
    stream = faiss.cast_integer_to_cudastream_t(xp.cuda.get_current_stream().ptr)
    resources.setDefaultStream(device.ordinal, stream)
    return resources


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
        if device.is_gpu:
            self.most_groups = MOST_GROUPS
        self._open: Any = None

    def speed(self, dims: int) -> float:
        return 4000 / max(dims, 32) if self.device.is_gpu else super().speed(dims)

    def close(self) -> None:
        self._open = None

    def shortlist(self, points: Points, jobs: Jobs, m: int, ceiling: Array) -> tuple[Array, Array]:
        device, xp = self.device, self.device.xp
        values = xp.empty((len(jobs.queries), m), np.float32)
        ids = xp.empty(values.shape, np.int64)
        for part, spans in jobs.each():
            if len(spans) == 1 and not spans[0, 0]:  # The index's labels are then the positions.
                candidates, rows = None, points.coords[: spans[0, 1]]
            else:
                candidates = device.upload(ranges(*spans.T))
                rows = device.take(points.coords, candidates)
            queries = device.take(points.coords, jobs.queries[part])
            index = self._index(self._resources(points), rows)
            try:
                self.search_index(index, 1, queries, values[part], ids[part])
            finally:
                index.reset()  # A traceback may keep the index.
            if candidates is not None:
                ids[part] = xp.where(ids[part] < 0, -1, candidates[ids[part]])
        return self._lists(values, ids)

    def _lists(self, values: Array, ids: Array) -> tuple[Array, Array]:
        """FAISS's answer in the form that :meth:`shortlist` returns."""
        if self.device.is_gpu:
            return self.device.smallest(values, ids, ids.shape[1])
        return np.where(ids < 0, np.inf, values.astype(np.float64)), ids

    def _resources(self, points: Points) -> Any:
        if self._open is None and isinstance(self.device, Cuda):
            self._open = gpu_resources(self.device, points.coords.nbytes)
        return self._open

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

    def search_index(
        self, index: Any, share: float, queries: Array, values: Array, ids: Array
    ) -> None:
        """Search an index, of which a query reads that ``share``, in calls of bounded length."""
        size = _WORK_PER_CALL[self.device.is_gpu] / (share * index.ntotal * queries.shape[1])
        workers = 1 if self.device.is_gpu else self.device.threads
        size = max(256, min(int(size), ceil_div(len(queries), workers)))

        def search(start: int) -> None:
            some, out_values, out_ids = (a[start : start + size] for a in (queries, values, ids))
            with one_openmp_thread():
                index.search_c(
                    len(some), pointer(some), ids.shape[1], pointer(out_values), pointer(out_ids)
                )

        self.device.map(search, range(0, len(queries), size), "neighbours")
