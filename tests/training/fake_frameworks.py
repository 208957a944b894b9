"""Strict fakes of frameworks' GPU tensors, over the CuPy stand-in."""

import contextlib
import sys
from types import SimpleNamespace as Names

import numpy as np


def host(array):
    array = getattr(array, "array", array)
    return array if isinstance(array, np.ndarray) else array.get()


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(host(ours), theirs, strict=True)


def work(emulated):
    return emulated.launches + emulated.operations


def fake_torch(cupy, monkeypatch):
    """torch's rules for CUDA tensors, as in its `Tensor.__dlpack__`."""
    state = Names(device=0, stream=0)

    class Tensor:
        layout, is_nested, requires_grad = "strided", False, False

        def __init__(self, array, dtype=None, allocated=False):
            self.array, self.dtype = array, dtype or f"torch.{array.dtype}"
            self.device, self.allocated = Names(type="cuda", index=array.device.id), allocated

        detach = resolve_conj = resolve_neg = lambda self: self
        data = property(lambda self: self)

        def split(self, size):
            parts = [self.array[start : start + size] for start in range(0, len(self.array), size)]
            return [Tensor(part, self.dtype, self.allocated) for part in parts or [self.array]]

        def data_ptr(self):
            return self.array.data.ptr

        def view(self, dtype):
            return Tensor(self.array.view(dtype.removeprefix("torch.")))

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

        def __dlpack__(self, *, stream, max_version):
            assert self.dtype != "torch.bfloat16", "CuPy may lack the type"
            assert self.device.index == state.device, "torch exports from its current device only"
            assert stream == (state.stream or 1), "the work is not on torch's stream"
            return self.array.__dlpack__()

    @contextlib.contextmanager
    def use(device):
        outer, state.device = state.device, device.index
        yield
        state.device = outer

    def empty(shape, dtype, device):
        with cupy.cuda.Device(device.index):
            name = dtype.removeprefix("torch.").replace("bfloat16", "uint16")
            return Tensor(cupy.empty(shape, name), dtype, allocated=True)

    fake = Names(
        **{name: f"torch.{name}" for name in ("bfloat16", "uint16")},
        Tensor=Tensor,
        strided="strided",
        empty=empty,
        state=state,
        is_inference_mode_enabled=lambda: False,
        cuda=Names(device=use, current_stream=lambda device: Names(cuda_stream=state.stream)),
        autograd=Names(forward_ad=Names(unpack_dual=lambda tensor: Names(tangent=None))),
    )
    monkeypatch.setitem(sys.modules, "torch", fake)
    return fake
