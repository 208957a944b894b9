"""What FAISS needs on a GPU: machine code for the card, resources and temporary memory.

FAISS aborts the process on an unsupported architecture, on one resources object used by two
threads, after a fork and on most CUDA errors. So a GPU is first proved by a kernel of our own
(:mod:`~gpusmote.devices.discovery`, which also refuses a forked child), its architecture and free
memory are checked, and each call by the user has resources of its own. A failed ``cudaMalloc`` is
only a RuntimeError, which the device's scope turns into a MemoryError.

Beside its index, a search takes at most 1.25 GiB, or half of the free memory. Above compute
capability 9.0, the faiss-gpu wheel has no machine code, so ``engine="auto"`` does without FAISS.
"""

from __future__ import annotations

import bisect
import math
import time
from collections.abc import Callable

from gpusmote.devices import current_call, memory
from gpusmote.devices.base import Device, ceil_div
from gpusmote.devices.cuda import Cuda
from gpusmote.errors import check_memory

# The faiss-gpu wheel has machine code for these architectures and for those between them.
_OLDEST_ARCHITECTURE, _NEWEST_ARCHITECTURE = 70, 90
# For cards of up to each size: the most that FAISS's two tiles of distances take, and the most
# temporary memory that it is given. On the smaller two, it would accept no more.
_LIMITS = {
    4 << 30: (512 << 20, 512 << 20),
    8 << 30: (768 << 20, 1024 << 20),
    math.inf: (1024 << 20, 1280 << 20),
}
_LEAST_TEMPORARY_BYTES = 128 << 20  # With no room for this, FAISS is not started.
_STARTING_BYTES = 256 << 20  # FAISS aborts if cuBLAS cannot start.
_ENTRY_BYTES = 12  # A list holds a float32 distance and an int64 label for each neighbour.
_PADDING_BYTES = 4096  # FAISS rounds each of a dozen arrays up to 256 bytes.


def gpu_problem(device: Cuda) -> str | None:
    """Why FAISS, which can be imported, cannot run on this GPU."""
    import faiss

    if not hasattr(faiss, "StandardGpuResources"):
        return "the installed FAISS is a CPU build; uninstall faiss-cpu and reinstall faiss-gpu"
    if faiss.get_num_gpus() <= device.ordinal:
        return f"FAISS does not find {device.name}"
    architecture = device.card.architecture
    if architecture < _OLDEST_ARCHITECTURE:
        return f"FAISS is not built for this GPU (sm_{architecture})"
    return None


def needed_bytes(rows: int, dims: int) -> int:
    """The free memory without which FAISS is not started for an index of that size."""
    # This covers the points, a job's rows and queries, and an index that is copied as it grows.
    return 5 * (4 * rows * dims) + _STARTING_BYTES + _LEAST_TEMPORARY_BYTES


def faiss_delay(device: Device) -> str | None:
    """Why FAISS would be slow to start on ``device``, or None. This does not import FAISS."""
    if not isinstance(device, Cuda) or device.card.architecture <= _NEWEST_ARCHITECTURE:
        return None
    return (
        f"the faiss-gpu wheel has no machine code for this GPU (sm_{device.card.architecture}), "
        "so the driver must first compile its kernels, which may take minutes"
    )


def free_bytes(device: Cuda) -> int:
    """The most that FAISS could allocate. It uses no library's pool."""
    return int(device.xp.cuda.runtime.memGetInfo()[0])


def require_room(device: Cuda, needed: int) -> None:
    """Raise unless FAISS can have that much, for which the caches of pools may have to yield."""
    if free_bytes(device) < needed:
        memory.empty_caches(device.xp)
    check_memory(needed, free_bytes(device), device.name, "FAISS needs", "Pass {engine:native}.")


class Resources:
    """FAISS's streams, cuBLAS handle and temporary memory on one GPU."""

    def __init__(self, device: Cuda) -> None:
        import faiss

        require_room(device, _STARTING_BYTES)
        start, total = time.perf_counter(), device.xp.cuda.runtime.memGetInfo()[1]
        self._device, self._temporary_bytes = device, 0
        self._tiles_bytes, self._most_bytes = _LIMITS[min(n for n in _LIMITS if n >= total)]
        #: What an index is given.
        self.handle = faiss.StandardGpuResources()
        self.handle.setTempMemory(0)
        self.handle.setPinnedMemory(0)  # Only device pointers are passed.
        self.handle.getDefaultStream(device.ordinal)  # This makes the streams and starts cuBLAS.
        self._starting_seconds, self._reserving_seconds = time.perf_counter() - start, 0.0

    @classmethod
    def of_call(cls, device: Cuda) -> Resources:
        """Those of the user's call, set to the current stream."""
        import faiss

        resources = current_call.kept(("faiss", device.ordinal), lambda: cls(device))
        stream = faiss.cast_integer_to_cudastream_t(device.xp.cuda.get_current_stream().ptr)
        resources.handle.setDefaultStream(device.ordinal, stream)
        return resources

    @property
    def seconds(self) -> float:
        """How long it took to make them, and to allocate the latest temporary memory."""
        return self._starting_seconds + self._reserving_seconds

    def flat_bytes(self, queries: int, rows: int, dims: int, k: int) -> int:
        """The temporary memory of one flat search; see ``runDistance`` in FAISS's ``Distance.cu``.

        Each of two streams has a tile of float32 distances, and a list from each tile of the rows.
        """
        most_queries = 1024 if dims <= 32 else 512
        tile_queries = min(queries, most_queries)
        tile_rows = min(rows, self._tiles_bytes // (2 * 4 * most_queries))
        lists = ceil_div(rows, tile_rows) * k * _ENTRY_BYTES
        return 2 * tile_queries * (4 * tile_rows + lists) + 4 * queries + _PADDING_BYTES

    def ivf_bytes(self, queries: int, lists: int, probes: int, dims: int, k: int) -> int:
        """The temporary memory of one inverted-file search, which FAISS does not cut into tiles.

        A flat search finds the lists to probe. Each probe then has a centroid and k neighbours.
        """
        each_probe = 4 * dims + _ENTRY_BYTES * (1 + k)
        return self.flat_bytes(queries, lists, dims, probes) + queries * probes * each_probe

    def reserve(self, queries: int, needs: Callable[[int], int]) -> int:
        """Get temporary memory for as many of the ``queries`` as may be, and return how many.

        ``needs`` gives the bytes for a number of queries. FAISS takes what it needs whatever it
        was given, so only fewer queries at a time keep it within bounds.
        """
        wanted = min(needs(queries), self._most_bytes)
        if wanted > self._temporary_bytes:
            start = time.perf_counter()
            self.close()
            # On a full card, half is left for the lists and indexes that are still to come.
            self._temporary_bytes = min(wanted, free_bytes(self._device) // 2)
            self.handle.setTempMemory(self._temporary_bytes)
            self._reserving_seconds = time.perf_counter() - start
        return max(1, bisect.bisect(range(1, queries + 1), self._temporary_bytes, key=needs))

    def close(self) -> None:
        """Free the temporary memory. The rest is small, and goes when this object does."""
        self._temporary_bytes = 0
        self.handle.setTempMemory(0)
