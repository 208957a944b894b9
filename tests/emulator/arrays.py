"""The stand-in's device array: a NumPy array that the host cannot touch without saying so.

`operations.py` adds the methods and operators that compute.
"""

import sys
from types import SimpleNamespace

import numpy as np

from . import memory
from .cuda import Device
from .machine import LEGACY_STREAM, machine

DLPACK_CUDA = 2


class ndarray:
    __module__ = "cupy"
    __slots__ = ("__weakref__", "_allocation", "_values")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, shape, dtype=float, *, order="C"):
        self._values = memory.allocate(shape, dtype, order)
        self._allocation = memory.owner(self._values)

    shape = property(lambda self: self._values.shape)
    strides = property(lambda self: self._values.strides)
    dtype = property(lambda self: self._values.dtype)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    itemsize = property(lambda self: self._values.itemsize)
    nbytes = property(lambda self: self._values.nbytes)
    T = property(lambda self: wrap(self._values.T))
    mT = property(lambda self: wrap(self._values.mT))
    device = property(lambda self: Device(self._allocation.device))

    @property
    def flags(self):
        flags = self._values.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def data(self):
        ptr = self._values.ctypes.data if self._allocation.nbytes else 0
        return SimpleNamespace(ptr=ptr, device=self.device, device_id=self._allocation.device)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    # Indexing. Where CuPy wraps an index that is out of range, NumPy's IndexError stands.

    def __getitem__(self, key):
        key, gathers = _index(key)
        if gathers:
            machine.log_operation("take")
            return wrap(local(self)[key].copy())
        return wrap(self._values[key])

    def __setitem__(self, key, value):
        (key, _), target = _index(key), local(self)
        value = cast(operand(value), self.dtype)
        machine.log_operation("put")
        if len(key) == 2 and np.ndim(key[0]) == 1 and key[0].dtype.kind != "b":
            # Any value may win at a repeated index. NumPy keeps the last, so keep the first.
            value = np.broadcast_to(value, key[0].shape + self.shape[1:])[::-1]
            key = key[0][::-1]
        with np.errstate(all="ignore"):
            target[key] = value

    # Ways to the host

    def _download(self, cause):
        machine.log_download(self._values, cause)
        return self._values

    def get(self, stream=None, order="C", out=None, blocking=True):
        if out is None:
            return self._download("get").copy(order)
        _check_pair(out, self)
        out[...] = self._download("get")
        return out

    def set(self, arr, stream=None):
        _check_pair(arr, self, host_layout_matters=False)
        machine.log_upload(arr)
        local(self)[...] = arr

    def item(self):
        return self._download("item").item()

    def tolist(self):
        return self._download("tolist").tolist()

    def tobytes(self, order="C"):
        return self._download("tobytes").tobytes(order)

    def __bool__(self):
        return bool(self._download("bool"))

    def __int__(self):
        return int(self._download("int"))

    def __float__(self):
        return float(self._download("float"))

    def __format__(self, spec):
        return format(self._download("format"), spec)

    def __repr__(self):
        return repr(self._values)

    def __reduce__(self):
        return array, (self.get(),)

    def __deepcopy__(self, memo=None):
        with self.device:
            return self.copy()

    __copy__ = __deepcopy__

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    # Sharing with other libraries

    @property
    def __cuda_array_interface__(self):
        return {
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "strides": None if self.flags.c_contiguous else self.strides,
            "data": (self.data.ptr, False),
            "stream": machine.stream() or 1,
            "version": 3,
        }

    def __dlpack_device__(self):
        return DLPACK_CUDA, self._allocation.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """A capsule that only the stand-in's `from_dlpack` can open.

        Like CuPy, it takes the current device's stream for the producer's, wherever the array is.
        """
        if stream != -1 and (stream or LEGACY_STREAM) != (machine.stream() or LEGACY_STREAM):
            machine.log_wait(stream, machine.stream())
        return SimpleNamespace(values=self._values)

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        # NumPy hands its scalars to comparisons as 0-d arrays.
        inputs = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
        return getattr(getattr(sys.modules["cupy"], ufunc.__name__), method)(*inputs, **options)

    def __array_function__(self, function, types, args, kwargs):
        module = sys.modules.get(function.__module__.replace("numpy", "cupy", 1))
        twin = getattr(module, function.__name__, None)
        return twin(*args, **kwargs) if twin else NotImplemented


def wrap(values):
    """A device array of these values, which are copied unless they are in device memory."""
    values = np.asarray(values)
    memory.check_dtype(values.dtype)
    if allocation := memory.owner(values):
        result = object.__new__(ndarray)
        result._values, result._allocation = values, allocation
    else:
        result = ndarray(values.shape, values.dtype, order="F" if values.flags.fnc else "C")
        result._values[...] = values
    return result


def local(array):
    """The values of a device array, for work on the current device."""
    if not isinstance(array, ndarray):
        raise TypeError(f"Unsupported type {type(array)}: a CuPy array is needed")
    if array._allocation.device != machine.device:
        raise ValueError(
            f"The device where the array resides ({array._allocation.device}) is different from "
            f"the current device ({machine.device})"
        )
    return array._values


def operand(value):
    """A scalar, or the values of a device array. Lists and NumPy arrays are refused."""
    return value if isinstance(value, int | float | complex | np.generic) else local(value)


def flush(values):
    """What a kernel compiled with -ftz=true makes of these values."""
    if not isinstance(values, np.ndarray | np.generic) or values.dtype != np.float32:
        return values
    bits = values.view(np.uint32)
    subnormal = ((bits & 0x7F800000) == 0) & ((bits & 0x007FFFFF) != 0)
    return np.where(subnormal, np.copysign(0, values), values) if subnormal.any() else values


def cast(values, dtype):
    """An array's conversion on the device. Python scalars are left to NumPy's rules."""
    if not isinstance(values, np.ndarray) or dtype is None or values.dtype == dtype:
        return values
    with np.errstate(all="ignore"):
        return flush(flush(values).astype(memory.check_dtype(dtype)))


def _index(key):
    """A NumPy index that yields an array, and whether it has arrays in it."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, list | np.ndarray):
            part = array(part, dtype=None if np.size(part) else int)
        if isinstance(part, ndarray):
            part = local(part)
            if part.dtype == bool:
                machine.syncs.append("boolean mask")
        parts.append(part)
    if not any(part is ... for part in parts):
        parts.append(...)
    return tuple(parts), any(isinstance(part, np.ndarray) for part in parts)


def _check_pair(host, device, host_layout_matters=True):
    if not isinstance(host, np.ndarray):
        raise TypeError("Only numpy.ndarray can be copied to or from cupy.ndarray")
    if host.dtype != device.dtype:
        raise TypeError(f"{host.dtype} array cannot be copied to or from {device.dtype} array")
    if host.shape != device.shape:
        raise ValueError(f"Shape mismatch: {host.shape} and {device.shape}")
    if not (host if host_layout_matters else device._values).flags.forc:
        raise RuntimeError("The target of a copy between host and device must be contiguous")


# Ways onto the device


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = _from_interface(obj.__cuda_array_interface__)
    if isinstance(obj, list | tuple) and obj and all(isinstance(x, ndarray) for x in obj):
        obj = wrap(np.stack([local(x) for x in obj]))
    if not isinstance(obj, ndarray):
        host = np.array(obj, dtype, order=order, ndmin=ndmin)
        result = wrap(host)
        machine.log_upload(host)
        machine.pinned_bytes = max(machine.pinned_bytes, 1 << (host.nbytes - 1).bit_length())
        return result
    copy = True if copy or obj._allocation.device != machine.device else None
    values = np.array(cast(obj._values, dtype), copy=copy, order=order, ndmin=ndmin)
    if values is obj._values:
        return obj
    machine.log_operation("copy")
    return wrap(values)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K")


def asanyarray(a, dtype=None, order=None):
    return asarray(a, dtype, order)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    if hasattr(a, "__cuda_array_interface__"):
        return (a if isinstance(a, ndarray) else asarray(a)).get(stream, order, out)
    return np.asarray(a, order=order)


def _from_interface(interface):
    ptr, shape, dtype = interface["data"][0], interface["shape"], interface["typestr"]
    if 0 in shape:
        return ndarray(shape, dtype)
    allocation = memory.containing(ptr, 1)
    if allocation is None:
        raise ValueError("__cuda_array_interface__ does not point into live device memory")
    return wrap(allocation.view(ptr, shape, dtype, interface.get("strides")))


def from_dlpack(array, *, device=None, copy=None):
    kind, ordinal = array.__dlpack_device__()
    if kind != DLPACK_CUDA:
        raise BufferError("CuPy can take only CUDA arrays through DLPack")
    with Device(ordinal):
        capsule = array.__dlpack__(stream=machine.stream() or LEGACY_STREAM, max_version=(1, 0))
    result = wrap(capsule.values)
    return result.__copy__() if copy else result
