"""Device memory: aligned, poisoned, guarded on both sides and counted.

An allocation lives as long as any NumPy view of its buffer does. Each array has a buffer of its
own. The allocators of `cuda.py` only keep the accounts.
"""

import ctypes
import math
import weakref
from collections import namedtuple

import numpy as np

from . import asan, cuda
from .machine import KernelFault, machine

_ALIGNMENT = 512  # CuPy's pool rounds addresses and sizes to this
_GUARD = 256
_POISON = 0x7FF5  # the same bytes as POISON in host/block.h
_POISONED_ENDS = 1 << 24  # in units of poison; the middle of a larger buffer is never paged in
_live = {}


class Allocation(namedtuple("Allocation", "ptr nbytes dtype device buffer")):
    def guards(self):
        return self.ptr - _GUARD, self.ptr + self.nbytes

    def overrun(self):
        """Whether something wrote just outside. The sanitizer, when on, reports that itself."""
        fresh = _POISON.to_bytes(2, "little") * _GUARD
        return not asan.ENABLED and any(
            ctypes.string_at(at, _GUARD) != fresh[at % 2 :][:_GUARD] for at in self.guards()
        )

    def view(self, ptr, shape, dtype, strides=None, order=None):
        buffer = self.buffer()
        return np.ndarray(shape, dtype, buffer, ptr - buffer.ctypes.data, strides, order)


def check_dtype(dtype):
    dtype = np.dtype(dtype)
    if not dtype.isnative or (dtype.char not in "?bhilqBHILQefdFD" and dtype.name != "bfloat16"):
        raise ValueError(f"Unsupported dtype {dtype}")
    return dtype


def allocate(shape, dtype, order="C"):
    """A NumPy array over new memory of the current device."""
    dtype, device = check_dtype(dtype), machine.device
    shape = np.broadcast_shapes(shape)
    nbytes = math.prod(shape) * dtype.itemsize
    pointer = cuda.get_allocator()(nbytes)
    if pointer.mem.size < nbytes or pointer.mem.device_id != device:
        raise KernelFault("an allocator gave too little memory, or that of another device")
    buffer = np.empty((nbytes + 2 * _GUARD + _ALIGNMENT) // 2 + 1, np.uint16)
    buffer[:_POISONED_ENDS] = buffer[_POISONED_ENDS:][-_POISONED_ENDS:] = _POISON
    start = buffer.ctypes.data + _GUARD
    allocation = Allocation(start + -start % _ALIGNMENT, nbytes, dtype, device, weakref.ref(buffer))
    _live[id(buffer)] = allocation
    weakref.finalize(buffer, _free, id(buffer), pointer).atexit = False
    for guard in allocation.guards():
        asan.forbid(guard, _GUARD)
    return allocation.view(allocation.ptr, shape, dtype, order=order)


def _free(key, pointer):
    for guard in _live.pop(key).guards():
        asan.allow(guard, _GUARD)


def owner(array):
    """The allocation that a NumPy array is a view of, or None."""
    while array is not None and id(array) not in _live:
        array = getattr(array, "base", None)
    return _live.get(id(array))


def containing(ptr, nbytes):
    """The live allocation that holds this whole range, or None."""
    for allocation in _live.copy().values():
        if allocation.ptr <= ptr and ptr + nbytes <= allocation.ptr + allocation.nbytes:
            return allocation
    return None
