"""cuDF frames and series, and those of ``cudf.pandas``. Their features stay on the GPU.

A ``cudf.pandas`` frame is read as pandas if cuDF cannot hold it, or if it has a column of nested
lists, or of an Arrow type other than numbers and text.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from gpusmote.containers.base import Columns
from gpusmote.containers.frames.base import CATEGORY, TEXT, Frame, Storage, decimal_range
from gpusmote.containers.libraries import is_accelerated
from gpusmote.containers.vectors.base import VectorColumn
from gpusmote.containers.vectors.cudf import cudf_vectors, read_numbers
from gpusmote.devices import Array, Block, Device
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.discovery import gpu_problem, open_gpu
from gpusmote.schema import Type


def _is_decimal(dtype: Any) -> bool:
    return hasattr(dtype, "precision") and hasattr(dtype, "scale")


class CudfFrame(Frame):
    """Output has a fresh range index."""

    def __init__(self, data: Any, device: Device) -> None:
        self.data, self.device, self.shape = data, device, data.shape
        self._cudf: Any = sys.modules["cudf"]
        self.names = data.columns.tolist() if data.ndim == 2 else None
        if data.ndim == 1 and data.name is not None:
            self.series_names = [data.name]
        self._columns = [data] if self.names is None else [data[name] for name in self.names]
        self.dtypes = [column.dtype for column in self._columns]

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """cuDF works on the default stream, whatever CuPy's current one is."""
        stream = self.device.xp.cuda.Stream.null
        with cast(Cuda, self.device).on_stream(stream):
            yield
            stream.synchronize()

    def column(self, position: int) -> Any:
        return self._columns[position]

    def storage(self, position: int) -> Storage:
        dtype = self.dtypes[position]
        if _is_decimal(dtype):
            return Storage.of_decimals(dtype.scale)
        if getattr(dtype, "kind", "") in ("m", "M"):
            return Storage(Type.TIME, "int64")
        stored = getattr(dtype, "numpy_dtype", dtype)
        if isinstance(stored, np.dtype) and stored.kind in "biuf":
            return Storage.of_numbers(stored.name)
        return CATEGORY if str(dtype) == "category" else TEXT

    def as_vectors(self, position: int) -> VectorColumn | None:
        return cudf_vectors(self._columns[position], self.device)

    def read(self, position: int) -> tuple[Array, Array | None]:
        column, storage = self._columns[position], self.storages[position]
        if getattr(column.dtype, "tz", None):
            column = column.dt.tz_convert(None)
        if storage.type is Type.TIME or storage.is_rounded:
            column = column.astype(storage.kind)
        return read_numbers(column, storage.kind)

    def read_block(self, positions: list[int]) -> Columns | None:
        is_plain = all(isinstance(d, np.dtype) and d.kind in "biuf" for d in self.dtypes)
        is_whole = is_plain and len(positions) == len(self.dtypes) > 1
        if is_whole and not any(column.null_count for column in self._columns):
            return Columns(Block(self.data.to_cupy(), str(self.storages[0].kind)), positions)
        return None

    def write(self, position: int, values: Array) -> Any:
        dtype = self.dtypes[position]
        if _is_decimal(dtype):  # the cast drops digits, so add half of the last one
            half = self.device.xp.copysign(0.5 * 10.0**-dtype.scale, values)
            low, high = decimal_range(dtype.precision, dtype.scale)
            values = (values + half).clip(low, high)
        column = self._cudf.Series(values, nan_as_null=False)
        if getattr(dtype, "tz", None):
            return column.astype(dtype.base).dt.tz_localize("UTC").dt.tz_convert(str(dtype.tz))
        return column.astype(dtype)

    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        if extra is not None and len(extra):
            column = self._cudf.concat([column, extra], ignore_index=True)
        return column.reset_index(drop=True).take(rows).reset_index(drop=True)

    def items(self, column: Any) -> list[Any]:
        return column.to_arrow().to_pylist()

    def join(self, columns: list[Any]) -> Any:
        if len(self.shape) == 1:
            columns[0].name = self.data.name
            return columns[0]
        frame = self._cudf.DataFrame(dict(enumerate(columns)))
        frame.columns = self.data.columns
        return frame

    def codes(self, position: int) -> tuple[Array, int]:
        codes, levels = self._columns[position].factorize()
        return codes.astype(np.int32) + 1, len(levels) + 1  # the first is for nulls

    def take(self, rows: np.ndarray | Array) -> Any:
        return self.data.take(self.device.xp.asarray(rows)).reset_index(drop=True)

    def carry_index(self, rows: np.ndarray, *outputs: Any) -> None:
        index = self.data.index.take(self.device.upload(rows))
        for output in outputs:
            if isinstance(output, (self._cudf.DataFrame, self._cudf.Series)):
                output.index = index
            elif is_accelerated(output):
                output.index = _as_proxy(index)


class AcceleratedFrame(CudfFrame):
    """The cuDF object behind a ``cudf.pandas`` frame or series. Output is wrapped again."""

    def join(self, columns: list[Any]) -> Any:
        return _as_proxy(super().join(columns))

    def take(self, rows: np.ndarray | Array) -> Any:
        return _as_proxy(super().take(rows))

    def needs_pandas(self, position: int) -> bool:
        """Whether only pandas' table reads a column: matrices, or Arrow's times and other types."""
        dtype = self.dtypes[position]
        if hasattr(dtype, "pyarrow_dtype"):
            return dtype.kind not in "biufU"
        return hasattr(dtype, "element_type") and position not in self.vectors


def accelerated_frame(data: Any, host: Device) -> AcceleratedFrame | None:
    """The frame behind a ``cudf.pandas`` frame or series, unless it has to be read as pandas."""
    if gpu_problem():
        return None
    try:
        on_gpu = data.as_gpu_object()
    except Exception:
        # cuDF refuses repeated names, periods, mixed objects and more, with errors of many types.
        # cudf.pandas itself falls back to pandas on any of them.
        return None
    frame = AcceleratedFrame(on_gpu, open_gpu(None, host))
    return None if any(map(frame.needs_pandas, range(len(frame.dtypes)))) else frame


def _as_proxy(data: Any) -> Any:
    return sys.modules["cudf.pandas"].as_proxy_object(data)
