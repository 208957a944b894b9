"""The stand-in's devices, streams, events, memory pool and runtime calls."""

import contextlib
import itertools
import weakref

from .machine import KernelFault, cuda_error, machine

_handles = itertools.count(0x1000, 0x10)
_addresses = itertools.count(1 << 44, 1 << 44)
_owned = weakref.WeakValueDictionary()
_LIMITS = {
    "MultiProcessorCount": 4,
    "MaxThreadsPerBlock": 1024,
    "MaxThreadsPerMultiProcessor": 2048,
    "MaxSharedMemoryPerBlock": 48 << 10,
    "WarpSize": 32,
    "ClockRate": 50_000_000,  # This makes four multiprocessors about as fast as a large card.
    "SingleToDoublePrecisionPerfRatio": 2,
}


def _ordinal(device):
    machine.start()
    if not 0 <= device < machine.device_count:
        raise cuda_error(101)  # cudaErrorInvalidDevice
    return device


class Device:
    def __init__(self, device=None):
        self.id = machine.device if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        outer = machine.device
        self.use()
        machine.thread.outer_devices.append(outer)
        return self

    def __exit__(self, *error):
        machine.thread.device = machine.thread.outer_devices.pop()

    def use(self):
        setDevice(self.id)
        return self

    def synchronize(self):
        with self:
            deviceSynchronize()

    @property
    def compute_capability(self):
        _ordinal(self.id)
        return machine.compute_capability

    @property
    def attributes(self):
        _ordinal(self.id)
        reserved = 1024 * (int(machine.compute_capability) >= 80)
        return {
            **_LIMITS,
            "MaxSharedMemoryPerBlockOptin": machine.shared_size,
            "MaxSharedMemoryPerMultiprocessor": machine.shared_size + reserved,
        }

    @property
    def mem_info(self):
        with self:
            return memGetInfo()


class _BaseStream:
    done = True

    def __init__(self, ptr, device_id):
        self.ptr, self.device_id = ptr, device_id

    def __eq__(self, other):
        return isinstance(other, _BaseStream) and self.ptr == other.ptr

    def __hash__(self):
        return self.ptr

    def __cuda_stream__(self):
        return 0, self.ptr

    def __enter__(self):
        self.use()
        machine.thread.entered_streams.append((machine.device, self))
        return self

    def __exit__(self, *error):
        """Back to the stream of the enclosing `with`: CuPy forgets one chosen by `use()`."""
        device, _ = machine.thread.entered_streams.pop()
        machine.thread.streams[device] = dict(machine.thread.entered_streams).get(
            device, Stream.null
        )

    def use(self):
        if self.device_id not in (-1, machine.device):
            raise RuntimeError(f"This stream was not created on device {machine.device}")
        machine.thread.streams[machine.device] = self
        return self

    def synchronize(self):
        machine.syncs.append("Stream.synchronize")

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        if not isinstance(event, Event):
            raise TypeError(f"an Event is needed, not {type(event)}")
        machine.log_wait(self.ptr, event._stream)


class Stream(_BaseStream):
    def __init__(self, null=False, non_blocking=False, ptds=False, priority=None):
        super().__init__(*((0, -1) if null else (next(_handles), machine.device)))

    @classmethod
    def from_external(cls, obj):
        if not hasattr(obj, "__cuda_stream__"):
            raise TypeError(f"{type(obj)} does not implement the CUDA stream protocol")
        _, ptr = obj.__cuda_stream__()
        return ExternalStream(ptr)


Stream.null = Stream(null=True)


class ExternalStream(_BaseStream):
    def __init__(self, ptr, device_id=-1):
        super().__init__(ptr, device_id)


def get_current_stream(device_id=-1):
    return machine.thread.streams.get(machine.device if device_id < 0 else device_id, Stream.null)


class Event:
    done = True

    def __init__(self, block=False, disable_timing=False, interprocess=False):
        machine.start()
        self._stream = None

    def record(self, stream=None):
        self._stream = machine.stream() if stream is None else stream.ptr

    def synchronize(self):
        machine.syncs.append("Event.synchronize")


class Memory:
    """An entry in a device's accounts, with an address that stands for no real memory."""

    def __init__(self, size, pooled=False):
        self.ptr, self.size, self.device_id = next(_addresses), size, machine.device
        self.pieces, _owned[self.ptr] = weakref.WeakSet(), self
        device, charge = self.device_id, size + -size % 512
        with machine.lock:
            in_pool, unpooled = POOL.used_bytes(), machine.unpooled_bytes[device]
            limit = machine.pool_limit[device]
            if not pooled and charge > memGetInfo()[0]:
                raise cuda_error(2)  # cudaErrorMemoryAllocation
            if pooled and in_pool + charge > min(machine.memory_size - unpooled, limit or 2**63):
                from cupy.cuda.memory import OutOfMemoryError

                raise OutOfMemoryError(charge, in_pool, limit)
            _charge(device, charge, pooled)
            machine.peak_bytes[device] = max(machine.peak_bytes[device], machine.used_bytes[device])
            machine.pool_bytes[device] = max(machine.pool_bytes[device], POOL.used_bytes())
            machine.allocations += [size] * bool(size)
        weakref.finalize(self, _charge, device, -charge, pooled).atexit = False


def _charge(device, size, pooled):
    with machine.lock:
        machine.used_bytes[device] += size
        machine.unpooled_bytes[device] += 0 if pooled else size


class UnownedMemory:
    """A piece of a `Memory`, which may overlap no other piece that is alive."""

    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self.size, self.device_id, self._owner = ptr, size, device_id, owner
        whole = _owned.get(ptr >> 44 << 44)
        if whole is None or ptr + size > whole.ptr + whole.size or ptr % 256:
            raise KernelFault("this is not an aligned piece of live device memory")
        if any(ptr < other.ptr + other.size and other.ptr < ptr + size for other in whole.pieces):
            raise KernelFault("two live arrays were given the same memory")
        whole.pieces.add(self)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class MemoryPool:
    """Like CuPy's, it keeps freed memory, which the device then does not report as free."""

    def malloc(self, size):
        return MemoryPointer(Memory(size, pooled=True), 0)

    def used_bytes(self):
        return machine.used_bytes[machine.device] - machine.unpooled_bytes[machine.device]

    def total_bytes(self):
        return machine.pool_bytes[machine.device]

    def free_bytes(self):
        return self.total_bytes() - self.used_bytes()

    def free_all_blocks(self, stream=None):
        machine.pool_bytes[machine.device] = self.used_bytes()

    def get_limit(self):
        return machine.pool_limit[machine.device]

    def set_limit(self, size=None, fraction=None):
        machine.pool_limit[machine.device] = size or int((fraction or 0) * machine.memory_size)


POOL = MemoryPool()


def get_allocator():
    default = POOL.malloc if machine.foreign_bytes is None else _foreign_malloc
    return machine.thread.allocator or default


@contextlib.contextmanager
def using_allocator(allocator):
    thread, outer = machine.thread, machine.thread.allocator
    thread.allocator = allocator
    try:
        yield
    finally:
        thread.allocator = outer


def _foreign_malloc(size):
    return POOL.malloc(size)


def ctxGetCurrent():
    if not machine.started or machine.forked:
        from cupy.cuda.driver import CUDADriverError

        raise CUDADriverError.__new__(CUDADriverError)  # Its message would need a driver.
    return 1


def is_available():
    return machine.device_count > 0


def getDeviceCount():
    machine.start()
    return machine.device_count


def getDevice():
    return machine.device


def setDevice(device):
    machine.thread.device = _ordinal(device)


def deviceSynchronize():
    machine.syncs.append("deviceSynchronize")


def memGetInfo():
    held = max(machine.pool_bytes[machine.device], machine.foreign_bytes or 0)
    held += machine.unpooled_bytes[machine.device]
    return max(machine.memory_size - held, 0), machine.memory_size


def driverGetVersion():
    return 13000


def runtimeGetVersion():
    return 13000


def getDeviceProperties(device):
    major, minor = divmod(int(Device(device).compute_capability), 10)
    return {
        "name": b"Emulated GPU",
        "major": major,
        "minor": minor,
        "totalGlobalMem": machine.memory_size,
        "multiProcessorCount": _LIMITS["MultiProcessorCount"],
    }
