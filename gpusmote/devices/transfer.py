"""Moves large arrays between the host and a GPU, in pieces and on several threads.

The driver passes ordinary host memory through a buffer of its own, at the speed of one core's copy.
A fresh output also has its pages mapped as they are first written. Threads share both costs, and
let one piece be gathered while another is on its way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpusmote.devices import threads
from gpusmote.devices.base import Array
from gpusmote.devices.cpu import take_rows

if TYPE_CHECKING:
    from gpusmote.devices.gpu import Gpu

PIECE_BYTES = 1 << 22
_MOST_THREADS = 8


def send(device: Gpu, data: Any, rows: np.ndarray | None, out: Array) -> None:
    """Fill ``out`` with some rows of a host array of any layout, or with all of them."""

    def move(part: slice, stream: Any) -> None:
        piece = data[part] if rows is None else take_rows(data, rows[part])
        piece = np.ascontiguousarray(piece, out.dtype)
        out[part].set(piece, stream)
        stream.synchronize()

    _in_pieces(device, out, move)


def fetch(device: Gpu, array: Array, out: np.ndarray) -> None:
    """Copy a contiguous array of the device into a host array of any layout."""

    def move(part: slice, stream: Any) -> None:
        if out.flags.c_contiguous:
            array[part].get(stream, out=out[part])
        else:
            out[part] = array[part].get(stream)

    _in_pieces(device, array, move)


def _in_pieces(device: Gpu, array: Array, move: Callable[[slice, Any], None]) -> None:
    cuda, step = device.xp.cuda, max(1, PIECE_BYTES * len(array) // max(1, array.nbytes))
    parts = [slice(start, start + step) for start in range(0, len(array), step)]
    if len(parts) <= 1:
        move(slice(None), cuda.get_current_stream())
        return

    def task(part: slice) -> None:
        with cuda.Device(device.ordinal):
            move(part, cuda.Stream(non_blocking=True))

    device.synchronize()  # The pieces travel on other streams.
    threads.run(task, parts, min(device.threads, _MOST_THREADS), "")
