"""Shortlists from FAISS's flat indexes, through the same pointer calls on the GPU and the CPU."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.devices.base import Array, Device, ceil_div
from gpusmote.devices.cuda import Cuda
from gpusmote.neighbors.engines.base import Engine, Jobs, Points
from gpusmote.neighbors.engines.faiss_gpu import Resources, gpu_problem
from gpusmote.neighbors.engines.fused import MOST_GROUPS

MOST_NEIGHBORS = 2048  # A GPU index returns no more neighbours than this.
# One call does this many multiply-adds, on the CPU and on a GPU.
_WORK_PER_CALL = {False: 4e9, True: 2e12}


@functools.cache
def _import_problem() -> str | None:
    try:
        import faiss  # noqa: F401
    except Exception as error:  # missing CUDA libraries raise RuntimeError
        return f"FAISS cannot be imported ({error})"
    return None


def faiss_problem(device: Device) -> str | None:
    """Why FAISS cannot run on ``device``, or None if it can."""
    if (problem := _import_problem()) or not isinstance(device, Cuda):
        return problem
    return gpu_problem(device)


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


def _positions(device: Device, spans: np.ndarray) -> Array:
    """The positions in some (start, stop) spans, made on the device so that few bytes go there."""
    xp, ends = device.xp, (spans[:, 1] - spans[:, 0]).cumsum()
    table = device.upload(np.stack([ends, spans[:, 1] - ends]).astype(np.int64))
    places = xp.arange(int(ends[-1]))
    return places + device.take(table[1], xp.searchsorted(table[0], places, side="right"))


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
        self._open: Resources | None = None

    def speed(self, dims: int) -> float:
        return 4000 / max(dims, 32) if self.device.is_gpu else super().speed(dims)

    @property
    def set_up_seconds(self) -> float:
        """What a call that uses FAISS pays once, as measured since this engine's first use."""
        return self._open.seconds if self._open else 0.0

    def close(self) -> None:
        # The output, or another engine, may need the temporary memory before the call ends.
        if self._open:
            self._open.close()
        self._open = None

    def shortlist(self, points: Points, jobs: Jobs, m: int, ceiling: Array) -> tuple[Array, Array]:
        device, xp = self.device, self.device.xp
        values = xp.empty((len(jobs.queries), m), np.float32)
        ids = xp.empty(values.shape, np.int64)
        for part, spans in jobs.each():
            if len(spans) == 1 and not spans[0, 0]:  # The index's labels are then the positions.
                candidates, rows = None, points.coords[: spans[0, 1]]
            else:
                candidates = _positions(device, spans)
                rows = device.take(points.coords, candidates)
            queries = device.take(points.coords, jobs.queries[part])
            index = self._index(rows)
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

    def _resources(self, device: Cuda) -> Resources:
        self._open = self._open or Resources.of_call(device)
        return self._open

    def _temporary_bytes(self, resources: Resources, index: Any, k: int, queries: int) -> int:
        """What a GPU index needs to search for that many queries at once."""
        return resources.flat_bytes(queries, index.ntotal, index.d, k)

    def _index(self, rows: Array) -> Any:
        import faiss

        if isinstance(self.device, Cuda):
            config = faiss.GpuIndexFlatConfig()
            config.device, config.use_cuvs = self.device.ordinal, False
            index = faiss.GpuIndexFlatL2(self._resources(self.device).handle, rows.shape[1], config)
        else:
            index = faiss.IndexFlatL2(rows.shape[1])
        index.add_c(len(rows), pointer(rows))
        return index

    def search_index(
        self, index: Any, share: float, queries: Array, values: Array, ids: Array
    ) -> None:
        """Search an index, of which a query reads that ``share``, in calls of bounded size."""
        size = _WORK_PER_CALL[self.device.is_gpu] / (share * index.ntotal * queries.shape[1])
        workers = 1 if self.device.is_gpu else self.device.threads
        size = max(256, min(int(size), ceil_div(len(queries), workers)))
        if isinstance(self.device, Cuda):
            resources = self._resources(self.device)
            needs = functools.partial(self._temporary_bytes, resources, index, ids.shape[1])
            size = resources.reserve(min(size, len(queries)), needs)

        def search(start: int) -> None:
            some, out_values, out_ids = (a[start : start + size] for a in (queries, values, ids))
            with one_openmp_thread():
                index.search_c(
                    len(some), pointer(some), ids.shape[1], pointer(out_values), pointer(out_ids)
                )

        self.device.map(search, range(0, len(queries), size), "neighbours")
