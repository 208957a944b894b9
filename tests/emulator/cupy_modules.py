"""Assembles the stand-in's `cupy` package. A name is in it only if the real one has it."""

import inspect
import types

import numpy as np

from . import arrays, build, cuda, operations, raw, real

# Functions that look at shapes and types only.
_DESCRIBE = (
    "shape ndim size result_type can_cast isscalar iscomplexobj isrealobj isfortran "
    "may_share_memory shares_memory min_scalar_type"
)


def _describing(function):
    return lambda *args: function(*(getattr(arg, "_values", arg) for arg in args))


def _derived(original, numpy_module):
    """Stand-ins for all that a CuPy module shares with its NumPy namesake."""
    for name, theirs in vars(original).items():
        ours = vars(numpy_module).get(name, ...)
        if name.startswith("_") or ours is ... or inspect.ismodule(theirs):
            continue
        if theirs is ours or isinstance(theirs, float):
            yield name, theirs
        elif name in _DESCRIBE.split():
            yield name, _describing(ours)
        elif isinstance(theirs, real.cupy.ufunc):
            yield name, operations.ufunc(name)
        elif callable(theirs) and not isinstance(theirs, type):
            yield name, operations.function(name, theirs, ours)


def _module(name, original, *sources, derived=(), **members):
    """A module with `members`, and with whatever else both `original` and a source define."""
    module = types.ModuleType(name)
    module.__spec__, module.__path__ = original.__spec__, []
    vars(module).update(derived)
    for source in sources:
        defined = (
            key
            for key, value in vars(source).items()
            if getattr(value, "__module__", None) == source.__name__ and not key.startswith("_")
        )
        vars(module).update({key: getattr(source, key) for key in defined if key in vars(original)})
    vars(module).update(members)
    return module


def _get_array_module(*args):
    return cupy if any(isinstance(arg, arrays.ndarray) for arg in args) else np


_runtime = _module(
    "cupy.cuda.runtime",
    real.cupy.cuda.runtime,
    cuda,
    CUDARuntimeError=real.cupy.cuda.runtime.CUDARuntimeError,
)
_memory = _module(
    "cupy.cuda.memory",
    real.cupy.cuda.memory,
    cuda,
    OutOfMemoryError=real.cupy.cuda.memory.OutOfMemoryError,
)
_driver = _module(
    "cupy.cuda.driver",
    real.cupy.cuda.driver,
    cuda,
    CUDADriverError=real.cupy.cuda.driver.CUDADriverError,
)
_compiler = _module(
    "cupy.cuda.compiler", real.cupy.cuda.compiler, CompileException=build.CompileException
)
_cuda = _module(
    "cupy.cuda",
    real.cupy.cuda,
    cuda,
    runtime=_runtime,
    memory=_memory,
    driver=_driver,
    compiler=_compiler,
)
_linalg = _module("cupy.linalg", real.cupy.linalg, derived=_derived(real.cupy.linalg, np.linalg))
cupy = _module(
    "cupy",
    real.cupy,
    *(arrays, operations, raw),
    derived=_derived(real.cupy, np),
    __version__=real.cupy.__version__,
    ndarray=arrays.ndarray,
    cuda=_cuda,
    linalg=_linalg,
    is_available=cuda.is_available,
    get_array_module=_get_array_module,
    get_default_memory_pool=lambda: cuda.POOL,
)
MODULES = {m.__name__: m for m in (cupy, _linalg, _cuda, _runtime, _memory, _driver, _compiler)}
