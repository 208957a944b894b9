"""Moves large arrays between the host and a GPU, in pieces and on several threads.

The driver passes ordinary host memory through a buffer of its own, at the speed of one core's copy.
A fresh output also has its pages mapped as they are first written. Threads share both costs, and
let one piece be gathered while another is on its way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusmote.devices import threads
from gpusmote.devices.base import Array, Device
from gpusmote.devices.cpu import take_rows

PIECE_BYTES = 1 << 22
_MOST_THREADS = 8


def send(device: Device, data: Any, rows: np.ndarray | None) -> Array:
    """Some rows of a host array of any layout, or all of them, as a contiguous array of a GPU."""
    shape = len(data if rows is None else rows), *data.shape[1:]
    out = device.xp.empty(shape, data.dtype.newbyteorder("="))

    def move(part: slice, stream: Any) -> None:
        piece = data[part] if rows is None else take_rows(data, rows[part])
        piece = np.ascontiguousarray(piece, out.dtype)
        out[part].set(piece, stream)
        stream.synchronize()

    _in_pieces(device, out, move)
    return out


def receive(device: Device, array: Array, out: np.ndarray) -> None:
    """Copy a contiguous array of the device into a host array of any layout."""

    def move(part: slice, stream: Any) -> None:
        if out.flags.c_contiguous:
            array[part].get(stream, out=out[part])
        else:
            out[part] = array[part].get(stream)

    _in_pieces(device, array, move)


def _in_pieces(device: Device, array: Array, move: Callable[[slice, Any], None]) -> None:
    cuda, step = device.xp.cuda, max(1, PIECE_BYTES * len(array) // max(1, array.nbytes))
    parts = [slice(start, start + step) for start in range(0, len(array), step)]
    if len(parts) <= 1:
        move(slice(None), cuda.get_current_stream())
        return

    def task(part: slice) -> None:
        with cuda.Device(array.device.id):
            move(part, cuda.Stream(non_blocking=True))

    cuda.get_current_stream().synchronize()  # The pieces travel on other streams.
    threads.run(task, parts, min(device.threads, _MOST_THREADS), "")
