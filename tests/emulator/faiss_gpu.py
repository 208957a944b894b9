"""A `faiss` module whose GPU indexes are the installed FAISS's CPU indexes on emulated memory.

The real wheel runs under `tests.hostcuda`, where its memory, errors and rounding are tested. This
stand-in serves only where that cannot: on a second GPU, on cards that the wheel does not suit, and
in the emulator's logs of transfers and waits. It takes no memory. It checks its caller's stream
and pointers.
"""

import types
from dataclasses import dataclass

import faiss as real
import numpy as np

from . import memory
from .machine import Operation, machine


class FaissAbort(BaseException):
    """Real FAISS would abort, race or corrupt memory here, so no `except Exception` may see it."""


class StandardGpuResources:
    def __init__(self):
        self.streams = {}

    def setDefaultStream(self, device, stream):
        self.streams[device] = stream

    def getDefaultStream(self, device):
        return self.streams.get(device)

    def setTempMemory(self, size):
        pass

    def setPinnedMemory(self, size):
        pass


@dataclass(slots=True)
class _Config:
    device: int = 0
    use_cuvs: bool = False


class _GpuIndex:
    def __init__(self, resources, index, config):
        self._resources, self._index, self._device = resources, index, config.device

    def __getattr__(self, name):
        return getattr(self._index, name)

    def _start(self, name):
        stream = machine.stream(self._device)
        if self._resources.getDefaultStream(self._device) != stream:
            raise FaissAbort(f"{name} is not on CuPy's current stream, and would race with it")
        machine.operations.append(Operation(f"faiss.{name}", stream, self._device))

    def _matrix(self, pointer, shape, dtype=np.float32):
        """The device memory behind a SWIG pointer."""
        allocation = memory.containing(int(pointer), np.prod(shape) * np.dtype(dtype).itemsize)
        if allocation is None or (allocation.dtype, allocation.device) != (dtype, self._device):
            raise FaissAbort(f"device {self._device} has no {shape} matrix of {dtype} there")
        return allocation.view(int(pointer), shape, dtype)

    def add_c(self, n, x):
        self._start("add")
        self._index.add(self._matrix(x, (n, self.d)))

    def search_c(self, n, x, k, distances, labels):
        self._start("search")
        out = {"D": self._matrix(distances, (n, k)), "I": self._matrix(labels, (n, k), np.int64)}
        self._index.search(self._matrix(x, (n, self.d)), k, **out)


class GpuIndexFlatL2(_GpuIndex):
    def __init__(self, resources, d, config):
        super().__init__(resources, real.IndexFlatL2(d), config)


class GpuIndexIVFFlat(_GpuIndex):
    nprobe = 1

    def __init__(self, resources, d, nlist, metric, config):
        index = real.IndexIVFFlat(real.IndexFlat(d, metric), d, nlist, metric)
        super().__init__(resources, index, config)

    def train_c(self, n, x):
        self._start("train")
        rows = self._matrix(x, (n, self.d))
        machine.log_download(rows, "faiss.train")  # FAISS's k-means takes host data.
        self._index.train(rows)

    def search_c(self, *args):
        self._index.nprobe = self.nprobe
        super().search_c(*args)


_STAND_INS = {
    "cast_integer_to_cudastream_t": int,
    "StandardGpuResources": StandardGpuResources,
    "GpuIndexFlatConfig": _Config,
    "GpuIndexFlatL2": GpuIndexFlatL2,
    "GpuIndexIVFFlatConfig": _Config,
    "GpuIndexIVFFlat": GpuIndexIVFFlat,
}


def _get_num_gpus():
    return machine.device_count if machine.faiss_gpu else 0


def _lookup(name):
    if name in _STAND_INS and machine.faiss_gpu:
        return _STAND_INS[name]
    if name in _STAND_INS or "gpu" in name.lower():
        raise AttributeError(f"the emulated faiss has no attribute {name!r}")
    return getattr(real, name)


faiss = types.ModuleType("faiss")
vars(faiss).update(__spec__=real.__spec__, __getattr__=_lookup, get_num_gpus=_get_num_gpus)
