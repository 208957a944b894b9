"""torch tensors and JAX arrays, seen as NumPy or CuPy arrays with no copy.

On a GPU, the framework allocates each output and the kernels write into a DLPack view of it. Memory
from CuPy's pool would be reused as soon as the tensor was dropped: torch ignores ``record_stream``
on foreign memory, and XLA lets go of a buffer once its last use is queued, not done.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import operator
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, cast

import numpy as np

from gpusmote.containers.arrays.dense import ArrayTable
from gpusmote.containers.base import Lineage, Table, slices
from gpusmote.devices import Array, Device
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.discovery import open_gpu
from gpusmote.devices.kernels import C_TYPES

_DLPACK_CUDA = 2
_ALIGNMENT = 64  # JAX copies a host buffer that is not aligned to this many bytes.
_GPU_ALIGNMENT = 256  # XLA aligns its own GPU buffers to this many bytes.


def place_watcher(*tables: Table) -> Callable[[], Hashable]:
    """A quick function whose result changes when the caller or the data moves to another place.

    The place is the current stream, and for torch also the data's address and autograd's state.
    A table, and what was worked out from it, is valid only in the place where it was made.
    """
    # Tables that share a stream ask for it once.
    getters: dict[Hashable, Callable[[], Hashable]] = {}
    for table in tables:
        if isinstance(table, TorchTable):
            getters |= table.place_getters()
        elif isinstance(table, ArrayTable) and isinstance(table.device, Cuda):
            getters["CuPy", table.device.name] = _cupy_stream_getter(table.device)
    calls = list(getters.values())
    return lambda: tuple(map(operator.call, calls))


def _cupy_stream_getter(device: Cuda) -> Callable[[], int]:
    current_stream, ordinal = device.xp.cuda.get_current_stream, device.ordinal
    return lambda: current_stream(ordinal).ptr


def _kind(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in (*C_TYPES, "complex64", "complex128"):
        raise TypeError(f"Tensors of dtype {name} are not supported. Cast to a wider type first.")
    return name


class TensorTable(ArrayTable):
    """An array that belongs to a framework."""

    @property
    def framework_allocates(self) -> bool:  # type: ignore[override]
        return self.device.is_gpu

    def empty_blocks(self, n: int) -> list[Array]:
        return [self.empty(n).reshape(n, self.n_features)]

    def take(self, rows: np.ndarray | Array) -> Any:
        if not self.device.is_gpu:
            return super().take(rows)
        out = self.empty(len(rows))
        self.array.take(self.device.xp.asarray(rows), axis=0, out=out)
        return self.restore(out)

    def extend(self, rows: np.ndarray, counts: np.ndarray) -> Any:
        if self.differentiable:  # Only `take` carries the gradient.
            return Table.extend(self, rows, counts)
        return super().extend(rows, counts)


class TorchTable(TensorTable):
    """A torch tensor. GPU work runs on torch's current stream, like one of its own operations."""

    def __init__(self, tensor: Any, host: Device) -> None:
        self.tensor, self._torch = tensor, sys.modules["torch"]
        self._check()
        kind, device = _kind(tensor.dtype), tensor.device
        self.device = host if device.type == "cpu" else open_gpu(device.index, host)
        self._ordinal = device.index  # torch finds a stream much sooner by this than by the device.
        self._lent: dict[int, Any] = {}
        with self.scope() if self.device.is_gpu else contextlib.nullcontext():
            array = self._view(tensor.detach().resolve_conj().resolve_neg())
        super().__init__(array, self.device, kind)

    def _check(self) -> None:
        tensor, torch = self.tensor, self._torch
        if tensor.device.type not in ("cpu", "cuda"):
            raise TypeError(
                f"Tensors on {tensor.device.type!r} are not supported. Call .cpu() or .cuda()."
            )
        if tensor.layout != torch.strided or tensor.is_nested:
            raise TypeError("Sparse and nested tensors are not supported. Pass a dense tensor.")
        # DLPack exports the null pointer of a wrapper without complaint.
        if (
            type(tensor) is not torch.Tensor
            and tensor.numel()
            and tensor.data_ptr() in (0, tensor.storage_offset() * tensor.element_size())
        ):
            raise TypeError(
                f"A {type(tensor).__name__} with no memory of its own is not supported. Pass the "
                "plain tensor that it stands for, such as a DTensor's full_tensor()."
            )
        if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            raise TypeError("Resampling cannot carry a forward-mode gradient. Use backward().")

    def _view(self, tensor: Any) -> Array:
        if tensor.dtype == self._torch.bfloat16:
            tensor = tensor.view(self._torch.uint16)
        return self.device.xp.from_dlpack(tensor)

    @property
    def differentiable(self) -> bool:  # type: ignore[override]
        return self.tensor.requires_grad and self._torch.is_grad_enabled()

    def stream(self) -> int:
        """The handle of torch's current stream on the tensor's GPU."""
        return self._torch.cuda.current_stream(self._ordinal).cuda_stream

    def place_getters(self) -> dict[Hashable, Callable[[], Hashable]]:
        """The parts of the tensor's place, by name. See :func:`place_watcher`."""
        tensor = self.tensor
        getters: dict[Hashable, Callable[[], Hashable]] = {
            ("address", id(tensor)): tensor.data_ptr,
            ("requires_grad", id(tensor)): functools.partial(getattr, tensor, "requires_grad"),
            "inference mode": self._torch.is_inference_mode_enabled,
        }
        if self.device.is_gpu:
            getters["torch", self.device.name] = self.stream
        return getters

    def can_split(self, size: int) -> bool:
        # Views would share one graph, which the first backward pass frees. They would also miss
        # the optimiser's latest steps.
        return not self.tensor.requires_grad

    def split(self, output: Any, size: int) -> Iterable[Any]:
        """Each view counts its own edits, so an edit to one spoils no other's backward pass.

        On the host each has a storage of its own too, which is what a pickle or a DataLoader's
        worker sends. On a GPU they must share torch's, or ``record_stream`` would ignore them.
        """
        if self.device.is_gpu:
            return (view.data for view in output.split(size))  # `data` starts a count of its own.
        return map(self.restore, slices(self._view(output), size))

    def scope(self) -> Any:
        return self._on_stream() if self.device.is_gpu else self.device.scope()

    @contextlib.contextmanager
    def _on_stream(self) -> Iterator[None]:
        device = cast(Cuda, self.device)
        stream = device.foreign_stream(self.stream())
        with self._torch.cuda.device(self.tensor.device), device.on_stream(stream):
            yield

    def empty(self, n: int) -> Array:
        shape = (n, *self.shape[1:])
        if not self.device.is_gpu:
            return np.empty(shape, self.array.dtype)
        tensor = self._torch.empty(shape, dtype=self.tensor.dtype, device=self.tensor.device)
        self._lent[tensor.data_ptr()] = tensor
        return self._view(tensor)

    def restore(self, array: Array) -> Any:
        if self.device.is_gpu:
            return self._lent.pop(array.data.ptr)
        tensor = self._torch.from_numpy(array)
        return tensor.view(self._torch.bfloat16) if self.kind == "bfloat16" else tensor

    def take(self, rows: np.ndarray | Array) -> Any:
        if self.differentiable:
            return self.tensor[self._torch.from_dlpack(self.device.xp.array(rows, np.int64))]
        return super().take(rows)

    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        made = super().assemble(blocks, lineage)
        if not self.differentiable:
            return made
        from gpusmote.containers.arrays.gradients import attach

        return attach(made, self.tensor, lineage, self.schema.not_interpolated)


class JaxTable(TensorTable):
    """A JAX array. GPU work runs on CuPy's current stream, which DLPack orders with XLA's."""

    def __init__(self, data: Any, host: Device) -> None:
        self._jax = sys.modules["jax"]
        if isinstance(data, self._jax.core.Tracer):
            raise TypeError(
                "Resampling cannot run under jax.jit, grad or vmap, so it cannot carry a JAX "
                "gradient. Resample outside them; provenance_ then has the parents and steps "
                "from which to rebuild the rows inside."
            )
        kind, self._dtype = _kind(data.dtype), data.dtype
        if len(data.devices()) != 1:
            raise ValueError(
                f"A JAX array is spread over {len(data.devices())} devices. Put it on one with "
                "jax.device_put."
            )
        (self._device,) = data.devices()
        if self._device.platform == "cpu":
            self.device, array = host, np.asarray(data)
        else:
            self.device = self._open_gpu(data, host)
            with self.scope():
                array = self.device.xp.from_dlpack(data)
            self._in_flight: collections.deque[Any] = collections.deque()
            # Copies of this table with other roles share the token, so the last of them drains.
            self._token = _Token()
            weakref.finalize(self._token, _drain, self._in_flight, array).atexit = False
        super().__init__(self._bits(array), self.device, kind)

    def _open_gpu(self, data: Any, host: Device) -> Device:
        kind, ordinal = data.__dlpack_device__() if self._device.platform == "gpu" else (None, None)
        if kind != _DLPACK_CUDA:
            raise TypeError(
                f"JAX arrays must be on the CPU or in a CUDA GPU's memory, not on {self._device}."
            )
        return open_gpu(ordinal, host)

    @staticmethod
    def _bits(array: Array) -> Array:
        return array.view(np.uint16) if array.dtype.name == "bfloat16" else array

    def _full_width(self) -> Any:
        """A context in which JAX does not narrow the data's type, which may date from x64 mode."""
        if self._dtype.itemsize >= 8:
            for module in (self._jax, sys.modules.get("jax.experimental")):
                if hasattr(module, "enable_x64"):
                    return cast(Any, module).enable_x64(True)
        return contextlib.nullcontext()

    def _allocate(self, shape: tuple[int, ...]) -> Any:
        """A JAX array on the data's device alone. A mesh would put a copy on each of its own."""
        jax = self._jax
        meshed = hasattr(jax, "set_mesh") and not jax.sharding.get_abstract_mesh().empty
        empty = getattr(jax.lax, "empty", None) or jax.numpy.empty  # which fills in zeros
        no_mesh = jax.set_mesh(None) if meshed else contextlib.nullcontext()
        with no_mesh, jax.default_device(self._device), self._full_width():
            return empty(shape, self._dtype)

    def can_split(self, size: int) -> bool:
        return not self.device.is_gpu or size * self.row_bytes() % _GPU_ALIGNMENT == 0

    def split(self, output: Any, size: int) -> Iterable[Any]:
        """JAX's own slices are copies, so each view is cut outside JAX and then handed to it."""
        if not self.device.is_gpu:
            return map(self.restore, slices(np.asarray(output), size))

        def restore(view: Array) -> Any:
            with self.scope():
                return self.restore(view)

        with self.scope():
            return map(restore, slices(self.device.xp.from_dlpack(output), size))

    def empty(self, n: int) -> Array:
        shape = (n, *self.shape[1:])
        if self.device.is_gpu:
            return self._bits(self.device.xp.from_dlpack(self._allocate(shape)))
        size = n * self.row_bytes()
        room = np.empty(size + _ALIGNMENT, np.uint8)
        return np.ndarray(shape, self.array.dtype, room, -room.ctypes.data % _ALIGNMENT)

    def restore(self, array: Array) -> Any:
        array = array.view(self._dtype)
        if not self.device.is_gpu:
            with self._full_width():
                return self._jax.device_put(array, self._device, may_alias=True)
        # XLA would reuse the memory of a dropped output while a kernel has yet to write to it.
        while self._in_flight and self._in_flight[0][0].done:
            self._in_flight.popleft()
        self._in_flight.append((self.device.xp.cuda.get_current_stream().record(), array))
        with self._full_width():
            return self._jax.numpy.from_dlpack(array)


class _Token:
    """An object that can be weakly referenced."""


def _drain(in_flight: collections.deque[Any], source: Array) -> None:
    """Keep ``source`` and the outputs from XLA until the kernels that use them have run."""
    for event, _ in in_flight:
        if not event.done:
            event.synchronize()
