"""Finds out whether a GPU can be used, and picks the device for a job."""

from __future__ import annotations

import functools
import os
import re
import warnings
from typing import Any

import numpy as np

from gpusmote.devices.base import Device
from gpusmote.devices.cpu import Cpu
from gpusmote.devices.cuda import Cuda

#: Multiply-adds of search a CPU thread that take about as long as starting CUDA, a second or so.
WORTH_A_TRIP = 3e10
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg", r"C:\Windows\System32\nvcuda.dll")


def check_name(device: Any) -> None:
    """Raise unless ``device`` is one of the accepted names."""
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}.")


def gpu_present() -> bool:
    """Whether the machine shows this process an NVIDIA driver. Starts no CUDA."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(os.path.exists(path) for path in _DRIVER_FILES)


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
    except Exception as error:
        return f"CUDA does not work here ({type(error).__name__}: {error})"
    return None


def gpu_problem(ordinal: int | None = None) -> str | None:
    """Why that GPU (default: the current one) cannot be used, or None if it can."""
    if _first_user.cache_info().currsize and _first_user() != os.getpid():
        return "CUDA does not survive a fork; start worker processes with 'spawn'"
    if (problem := _probe(ordinal)) is None:
        _first_user()
    return problem


def open_gpu(ordinal: int | None, host: Device) -> Cuda:
    """That GPU (default: the current one)."""
    if problem := gpu_problem(ordinal):
        raise RuntimeError(
            f"The GPU cannot be used: {problem}. Run `gpusmote doctor` to see what to install, "
            "or pass host data with device='cpu'."
        )
    import cupy

    ordinal = cupy.cuda.Device().id if ordinal is None else ordinal
    with cupy.cuda.Device(ordinal):
        idle_bytes = cupy.get_default_memory_pool().free_bytes()
    return Cuda(host.threads, host.progress, ordinal, idle_bytes)


@functools.cache
def _warn_once(problem: str) -> None:
    warnings.warn(
        f"This machine has a GPU, but gpusmote is using the CPU: {problem}. "
        "Run `gpusmote doctor`, or pass device='cpu'.",
        RuntimeWarning,
        stacklevel=2,
    )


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
    return None if name == "auto" else open_gpu(ordinal, data_device)


def device_for(work: float, host: Device) -> Device:
    """A GPU if there is one and ``work`` multiply-adds repay the trip, else the host."""
    if work < WORTH_A_TRIP * host.threads or not gpu_present():
        return host
    if problem := gpu_problem():
        _warn_once(problem)
        return host
    return open_gpu(None, host)
