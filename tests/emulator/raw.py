"""The stand-in's RawModule: checks a launch as CuPy does not, then runs it on the host."""

import ctypes
import itertools
import re
import threading
import zlib

import numpy as np

from . import build, memory
from .arrays import local, ndarray
from .machine import KernelFault, Launch, machine

_GRID_LIMITS, _BLOCK_LIMITS, _MAX_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024
_MAX_SHARED = 48 << 10
_one_at_a_time = threading.Lock()


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=None):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.options, self.name_expressions = code, options, name_expressions

    def get_function(self, name):
        unmangled = re.search(rf'extern "C"[^;{{]*\b{re.escape(name)}\s*\(', self.code)
        if not unmangled and name not in (self.name_expressions or ()):
            raise KernelFault(f'{name} is neither extern "C" nor in name_expressions')
        defines = [option for option in self.options if option.startswith("-D")]
        options = (f"-D__CUDA_ARCH__={machine.compute_capability}0", *defines)
        return _Kernel(name, *build.kernel(self.code, name, options))


class _Kernel:
    def __init__(self, name, library, shared):
        self.name, self._library, self._device = name, library, machine.device
        self._static_bytes = sum(size for _, size in shared)
        self.max_dynamic_shared_size_bytes = _MAX_SHARED - self._static_bytes
        if self._static_bytes > _MAX_SHARED:
            raise build.CompileException(f"{name} uses too much shared data")
        self._shared = (ctypes.c_size_t * (2 * len(shared) + 1))(*itertools.chain(*shared))
        library.emu_parameters.restype = ctypes.POINTER(ctypes.c_int * 3)
        listed = itertools.takewhile(lambda parameter: parameter[2], library.emu_parameters())
        self._parameters = [(pointer, chr(kind), size) for pointer, kind, size in listed]

    def __call__(self, grid, block, args, *, shared_mem=0):
        allowed = self.max_dynamic_shared_size_bytes
        if shared_mem > allowed or allowed + self._static_bytes > machine.shared_size:
            self._fail(f"{shared_mem} bytes of dynamic shared memory, of {allowed} asked for")
        if machine.device != self._device:
            self._fail(f"loaded on device {self._device}, launched on device {machine.device}")
        shape = self._dimensions(grid, _GRID_LIMITS) + self._dimensions(block, _BLOCK_LIMITS)
        if np.prod(block) > _MAX_THREADS:
            self._fail(f"block {block} has more than {_MAX_THREADS} threads")
        if not isinstance(args, tuple) or len(args) != len(self._parameters):
            self._fail(f"takes a tuple of {len(self._parameters)} arguments, not {len(args)}")
        values = [self._pack(args, position) for position in range(len(args))]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        machine.launches.append(
            Launch(self.name, machine.stream(), self._device, grid, block, shared_mem)
        )
        # The order of threads differs from launch to launch, but not from run to run.
        seed = ctypes.c_uint64(zlib.crc32(f"{self.name} {len(machine.launches)}".encode()))
        with _one_at_a_time:
            fault = build.scheduler().launch(
                *(self._library.emu_entry, addresses, (ctypes.c_uint * 6)(*shape)),
                *(self._shared, ctypes.c_size_t(shared_mem), seed),
            )
        if fault:
            self._fail(fault.decode())
        for position, arg in enumerate(args):
            if isinstance(arg, ndarray) and arg._allocation.overrun():
                self._fail(f"wrote outside argument {position}")

    def _fail(self, problem):
        raise KernelFault(f"{self.name}: {problem}")

    def _dimensions(self, sizes, limits):
        if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
            self._fail(f"grid and block are tuples of one to three sizes, not {sizes!r}")
        if not all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=False)):
            self._fail(f"launch sizes {sizes} are not between 1 and {limits}")
        return (*sizes, 1, 1)[:3]

    def _pack(self, args, position):
        """The bytes of one argument, as an array."""
        arg, (is_pointer, kind, size) = args[position], self._parameters[position]
        expected = (
            f"argument {position} must be {'an array of' if is_pointer else 'a'} {kind}{size}"
        )
        if not is_pointer and kind == "V":
            return self._pack_struct(arg, size, expected)
        if not is_pointer:
            # CuPy passes Python's bool, int and float as bool, long long and double.
            value = np.array(arg) if isinstance(arg, int | float | np.generic) else None
            if value is None or (value.dtype.kind, value.itemsize) != (kind, size):
                self._fail(f"{expected}, not {type(arg)}")
            return value
        if arg is None:
            return np.array(0, np.uintp)
        if not isinstance(arg, ndarray) or not _points_to(arg.dtype, kind, size):
            self._fail(f"{expected}, not {type(arg)} of {getattr(arg, 'dtype', None)}")
        if not local(arg).flags.c_contiguous and not _strides_follow(arg, args[position + 1 :]):
            self._fail(f"argument {position} is not contiguous, and its strides do not follow it")
        return np.array(arg.data.ptr, np.uintp)

    def _pack_struct(self, arg, size, expected):
        """CuPy passes a NumPy array of one element by value. Its uint64 fields are pointers."""
        if not isinstance(arg, np.ndarray) or not arg.dtype.names or arg.nbytes != size:
            self._fail(f"{expected}, not {arg!r}")
        for name in arg.dtype.names:
            if arg[name].dtype == np.uint64 and arg[name]:
                allocation = memory.containing(int(arg[name]), 0)
                if allocation is None or allocation.device != self._device:
                    self._fail(f"the field {name} does not point into this device's live memory")
        return arg


def _points_to(dtype, kind, size):
    if kind == "V":  # a struct around one number, or a vector
        return size == dtype.itemsize or (size >= 8 and size % dtype.itemsize == 0)
    if dtype.name in ("float16", "bfloat16"):  # NVRTC has no type for these without headers
        dtype = np.dtype(np.uint16)
    return kind == "*" or (dtype.kind, dtype.itemsize) == (kind, size)


def _strides_follow(array, later):
    """Whether the next arguments are this array's strides, counted in elements."""
    return len(later) >= array.ndim and all(
        isinstance(arg, int | np.integer) and (size == 1 or arg * array.itemsize == stride)
        for arg, size, stride in zip(later, array.shape, array.strides, strict=False)
    )
