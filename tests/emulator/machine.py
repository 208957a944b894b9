"""The emulated machine: its settings, its current device and streams, and a log of its work."""

import os
import threading
from collections import Counter, namedtuple

Launch = namedtuple("Launch", "name stream device grid block shared_bytes")
Operation = namedtuple("Operation", "name stream device")
Transfer = namedtuple("Transfer", "direction dtype nbytes")
Wait = namedtuple("Wait", "stream on device")

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
#: The most shared memory that a block may have, by architecture.
SHARED_KIB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227}


class KernelFault(AssertionError):
    """A launch did something that is an error, or undefined, on a GPU."""


def cuda_error(status):
    """The real CuPy's exception for a cudaError_t."""
    from cupy_backends.cuda.api.runtime import CUDARuntimeError

    return CUDARuntimeError(status)


class _ThreadState(threading.local):
    def __init__(self):
        self.device = 0
        self.streams = {}
        self.allocator = None
        self.outer_devices = []
        self.entered_streams = []


class Machine:
    """What the `emulated` fixture gives.

    Settings: `device_count`, `memory_size` (bytes on each device), `compute_capability` ("80";
    kernels see it as __CUDA_ARCH__), `faiss_gpu` (False makes FAISS a CPU-only build) and
    `foreign_bytes` (a number makes CuPy allocate from another library's pool of that size).

    Logs, since the last `clear()`: `launches` of raw kernels, `operations` of CuPy and FAISS,
    `syncs` (the name of whatever made the host wait), `transfers` ("to_device" or "to_host"),
    `waits` (of one stream on another), `allocations` (the sizes asked of the pool or the driver),
    `peak_bytes` (by device) and `pinned_bytes` (the largest host buffer that CuPy would keep).
    """

    def __init__(self):
        self.lock = threading.RLock()
        # The second is the part of the first that came straight from the driver.
        self.used_bytes, self.unpooled_bytes = Counter(), Counter()
        self.reset()

    def reset(self):
        self.device_count = 2
        self.memory_size = 16 << 30
        self.compute_capability = "80"
        self.faiss_gpu = True
        self.foreign_bytes = None
        self.thread = _ThreadState()
        self.pool_bytes = self.used_bytes - self.unpooled_bytes
        self.pool_limit = Counter()
        self.pid = None
        self.clear()

    def clear(self):
        """Empty the logs."""
        self.launches, self.operations, self.syncs, self.transfers = [], [], [], []
        self.peak_bytes, self.pinned_bytes, self.waits = self.used_bytes.copy(), 0, []
        self.allocations = []

    def transferred(self, direction, kinds="biufcV"):
        """Bytes moved in one direction, in arrays whose dtype is of these kinds."""
        moves = (move for move in self.transfers if move.direction == direction)
        return sum(move.nbytes for move in moves if move.dtype.kind in kinds)

    @property
    def shared_size(self):
        """The most shared memory that a block can opt in to."""
        return SHARED_KIB.get(int(self.compute_capability), 64) << 10

    @property
    def started(self):
        """Whether anything has initialised CUDA."""
        return self.pid is not None

    @property
    def forked(self):
        return self.pid not in (None, os.getpid())

    def start(self):
        if self.forked:
            raise cuda_error(3)  # cudaErrorInitializationError
        if not self.device_count:
            raise cuda_error(100)  # cudaErrorNoDevice
        self.pid = os.getpid()

    @property
    def device(self):
        """The calling thread's current device."""
        self.start()
        return self.thread.device

    def stream(self, device=None):
        """The handle on which the calling thread's work is queued; 0 is the default stream."""
        stream = self.thread.streams.get(self.device if device is None else device)
        per_thread = os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0") != "0"
        return (stream.ptr if stream else 0) or (PER_THREAD_STREAM if per_thread else 0)

    def log_wait(self, stream, on):
        self.waits.append(Wait(stream or LEGACY_STREAM, on or LEGACY_STREAM, self.device))

    def log_operation(self, name):
        self.operations.append(Operation(name, self.stream(), self.device))

    def log_upload(self, array):
        self.transfers.append(Transfer("to_device", array.dtype, array.nbytes))

    def log_download(self, array, cause):
        self.start()
        self.transfers.append(Transfer("to_host", array.dtype, array.nbytes))
        self.syncs.append(cause)


machine = Machine()
