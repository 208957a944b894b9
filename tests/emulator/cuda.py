"""The stand-in's devices, streams, events, memory pool and runtime calls."""

import itertools

from .machine import cuda_error, machine

_handles = itertools.count(0x1000, 0x10)
_LIMITS = {
    "MultiProcessorCount": 4,
    "MaxThreadsPerBlock": 1024,
    "MaxThreadsPerMultiProcessor": 2048,
    "MaxSharedMemoryPerBlock": 48 << 10,
    "WarpSize": 32,
    "ClockRate": 1_500_000,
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


class MemoryPool:
    """Like CuPy's, it keeps freed memory, which the device then does not report as free."""

    def malloc(self, size):
        raise NotImplementedError("the stand-in knows this only as the default allocator")

    def used_bytes(self):
        return machine.used_bytes[machine.device]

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
    return POOL.malloc if machine.foreign_bytes is None else _foreign_malloc


def _foreign_malloc(size):
    raise NotImplementedError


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
