"""Ways to see what the product does on any kind of GPU, through CuPy's public names."""

import contextlib

import numpy as np

from tests.reference import same_bits


class _Kernel:
    def __init__(self, kernel, before):
        vars(self).update(_kernel=kernel, _before=before)

    def __setattr__(self, name, value):
        setattr(self._kernel, name, value)

    def __call__(self, *args, **kwargs):
        self._before()
        self._kernel(*args, **kwargs)


def before_each_launch(cupy, monkeypatch, callback):
    """Call `callback(name)` before each launch of a raw kernel that is loaded from now on."""
    load = cupy.RawModule

    class Module:
        def __init__(self, **arguments):
            self._module = load(**arguments)

        def get_function(self, name):
            return _Kernel(self._module.get_function(name), lambda: callback(name))

    monkeypatch.setattr(cupy, "RawModule", Module)


def allocate_each_array(cupy, monkeypatch):
    """Give each array a `cudaMalloc` of its own, so that a sanitizer knows where it ends.

    This turns off CuPy's pool, and the arena, which the product installs by `using_allocator`.
    Returns the function that puts the pool back.
    """
    before = cupy.cuda.get_allocator()
    cupy.cuda.set_allocator(None)
    monkeypatch.setattr(cupy.cuda, "using_allocator", contextlib.nullcontext)
    return lambda: cupy.cuda.set_allocator(before)


def assert_same_bits(found, expected):
    """Compare two sequences of arrays, of which the first may be on a GPU."""
    for ours, theirs in zip(found, expected, strict=True):
        assert same_bits(ours if isinstance(ours, np.ndarray) else ours.get(), theirs)
