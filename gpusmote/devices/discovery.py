"""Finds out whether a GPU can be used, and picks the device for a job.

GPU data stays on its GPU. For host data, ``device="auto"`` estimates the whole call on each device
(``workload.py``), and adds what the process has yet to pay for starting CUDA and compiling kernels.
It leaves a nearly full GPU alone, and warns once of one that is present but cannot be used.

CUDA does not survive a fork, so a forked child of a process that has used a GPU is refused one.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.cpu import Cpu
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.workload import Workload
from gpusmote.errors import Either, Message

# About how long it takes to start CUDA, and to import CuPy where CUDA has started.
_START_SECONDS, _IMPORT_SECONDS = 1.5, 0.5
_LEAST_FREE_BYTES = 1 << 28
_OLDEST_FOR_CUDA_13 = 75
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", r"C:\Windows\System32\nvcuda.dll")
_UNUSED_GPU = (
    "This machine has a GPU, but gpusmote is using the CPU: {problem}. "
    "Run `gpusmote doctor`, or pass {device:cpu}."
)


def check_name(device: Any) -> None:
    """Raise unless ``device`` is one of the accepted names."""
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        template = "{device} must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {value}."
        raise ValueError(Message(template, value=repr(device)))


def gpu_present() -> bool:
    """Whether the machine shows this process an NVIDIA driver. Starts no CUDA."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(os.path.exists(path) for path in _DRIVER_FILES)


@dataclass
class _History:
    """What one process has spent on starting a GPU, and has lost by not starting one."""

    compiled_seconds: float = 0.0
    #: The time that a GPU would have saved since the process last took one, or tried to.
    forgone_seconds: float = 0.0


@functools.cache
def _history(pid: int) -> _History:
    return _History()


@functools.cache
def _first_user() -> int:
    """The process that first used CUDA through this module."""
    return os.getpid()


@functools.cache
def _prove(ordinal: int) -> None:
    """Run a kernel. A failure is not remembered, since a full GPU may have room later."""
    device = Cuda(ordinal=ordinal)
    with device.scope():
        one = device.upload(np.zeros(1, np.int64))
        device.take(one, one)


def _probe(ordinal: int | None) -> str | None:
    """Why that GPU cannot be used, or None. If it is only full, this raises a MemoryError."""
    if _first_user.cache_info().currsize and _first_user() != os.getpid():
        return "CUDA does not survive a fork; start worker processes with 'spawn'"
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({error})"
    except Exception as error:
        return f"CuPy fails to start ({error}); is CUPY_CACHE_DIR writable?"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        if (ordinal or 0) >= count:
            return f"CUDA finds {count} GPU(s), so there is no cuda:{ordinal or 0}"
        _prove(cupy.cuda.Device().id if ordinal is None else ordinal)
    except MemoryError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        return _too_old(cupy, ordinal) or f"CUDA does not work here ({cause})"
    _first_user()
    return None


def _too_old(cupy: Any, ordinal: int | None) -> str | None:
    """What to do if the installed CUDA has dropped this GPU's architecture."""
    with contextlib.suppress(Exception):
        architecture = int(cupy.cuda.Device(ordinal).compute_capability)
        if architecture < _OLDEST_FOR_CUDA_13 and cupy.cuda.runtime.runtimeGetVersion() >= 13000:
            return (
                f"CUDA 13 cannot compile for this GPU (sm_{architecture}); uninstall cupy-cuda13x "
                "and install the gpu-cuda12 extra"
            )
    return None


def gpu_problem(ordinal: int | None = None) -> str | None:
    """Why that GPU (default: the current one) cannot be used, or None if it can."""
    try:
        return _probe(ordinal)
    except MemoryError as error:
        return f"it is full ({type(error).__name__}: {error})"


def open_gpu(ordinal: int | None, host: Device) -> Cuda:
    """That GPU (default: the current one)."""
    if problem := _probe(ordinal):
        raise RuntimeError(
            Message(
                "The GPU cannot be used: {problem}. Run `gpusmote doctor` to see what to install, "
                "or pass {data}{device:cpu}.",
                problem=problem,
                data=Either("host data with "),
            )
        )
    import cupy

    return Cuda(host.threads, host.progress, cupy.cuda.Device().id if ordinal is None else ordinal)


def _for_host_data(ordinal: int | None, host: Device) -> Cuda:
    """That GPU, for a call in which bytes on the bus count for more than launches."""
    return replace(open_gpu(ordinal, host), fewest_narrowed=128)


def named_device(name: str, data_device: Device) -> Device | None:
    """The device that ``name`` and the data's own decide; None if it depends on the job."""
    if name == "cpu":
        return Cpu(data_device.threads, data_device.progress)
    ordinal = int(name[5:]) if name.startswith("cuda:") else None
    if isinstance(data_device, Cuda):
        if ordinal not in (None, data_device.ordinal):
            raise ValueError(
                f"X is on {data_device.name} but device={name!r}. Move X, or pass device='auto'."
            )
        return data_device
    return None if name == "auto" else _for_host_data(ordinal, data_device)


def _start_seconds() -> float:
    """What is left to do before a GPU can work. Finding that out starts nothing."""
    if _first_user.cache_info().currsize:
        return 0.0 if _first_user() == os.getpid() else _START_SECONDS
    if cupy := sys.modules.get("cupy"):
        # It raises if nothing has initialised the driver, or if there is none.
        with contextlib.suppress(Exception):
            if cupy.cuda.driver.ctxGetCurrent():
                return 0.0
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return 0.0 if cupy else _IMPORT_SECONDS
    return _START_SECONDS


def note_compiled(work: Workload) -> None:
    """Record that a GPU is doing such work, so that its kernels cost nothing from now on."""
    history = _history(os.getpid())
    history.compiled_seconds = max(history.compiled_seconds, work.compile_seconds())


def device_for(work: Workload, host: Device) -> Device:
    """A GPU if there is one and it would finish this work on host data sooner, else the host.

    Many calls, as in a search for parameters, may repay a start that none of them would alone.
    """
    saved = work.cpu_seconds(host.threads) - work.gpu_seconds()
    if saved <= 0 or not gpu_present():
        return host
    history = _history(os.getpid())  # A forked worker does not inherit its parent's.
    history.forgone_seconds += saved
    compiling = max(0.0, work.compile_seconds() - history.compiled_seconds)
    if history.forgone_seconds < _start_seconds() + compiling:
        return host
    history.forgone_seconds = 0.0  # A start that fails takes time too, and must be earned again.
    try:
        if problem := _probe(None):
            warn_once(Message(_UNUSED_GPU, problem=problem))
            return host
        gpu = _for_host_data(None, host)
        with gpu.scope():  # On a card that others have filled, tiles would be too small to gain.
            return gpu if gpu.free_bytes(_LEAST_FREE_BYTES) >= _LEAST_FREE_BYTES else host
    except MemoryError:
        return host


@functools.cache
def warn_once(message: str) -> None:
    """Warn of something about this machine, which a process need hear only once."""
    warnings.warn(message, RuntimeWarning, stacklevel=2)
