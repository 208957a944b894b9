"""polars frames and series. They need no pyarrow."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from gpusmote.containers.base import Columns
from gpusmote.containers.frames.base import CATEGORY, TEXT, Frame, Storage, decimal_range
from gpusmote.containers.vectors.base import VectorColumn
from gpusmote.containers.vectors.polars import PolarsVectors, nested_types, read_numbers
from gpusmote.devices import Array, Block, Device
from gpusmote.devices.kernels import C_TYPES
from gpusmote.schema import Type
from gpusmote.schema.levels import factorize

_PLAIN = {name.title().replace("Ui", "UI"): name for name in C_TYPES} | {"Boolean": "bool"}
_TIMES = {"Date": "int32", "Datetime": "int64", "Duration": "int64", "Time": "int64"}
_WIDE_INTEGERS = ("Int128", "UInt128")
_STORAGES = (
    {name: Storage.of_numbers(kind) for name, kind in _PLAIN.items()}
    | {name: Storage(Type.TIME, kind) for name, kind in _TIMES.items()}
    | dict.fromkeys(_WIDE_INTEGERS, Storage.of_decimals(0))
    | dict.fromkeys(("Categorical", "Enum"), CATEGORY)
)
# Under this many rows, polars splits an array faster than a call for each column does.
_FEW_ROWS = 2000
_LAST_TIME = 86_400 * 10**9 - 1


class PolarsFrame(Frame):
    """A null and a NaN stay apart."""

    names: list[str]
    as_floats = ".cast(float)"
    has_cheap_slices = True

    def __init__(self, data: Any, device: Device) -> None:
        self.device, self.shape = device, data.shape
        self.data = data if len(self.shape) == 2 else data.to_frame()
        self.names, self.dtypes = self.data.columns, self.data.dtypes
        self._types = [type(dtype).__name__ for dtype in self.dtypes]
        self._joined: dict[int, Any] = {}

    def column(self, position: int) -> Any:
        return self.data.to_series(position)

    def storage(self, position: int) -> Storage:
        if self._types[position] == "Decimal":
            return Storage.of_decimals(self.dtypes[position].scale)
        return _STORAGES.get(self._types[position], TEXT)

    def as_vectors(self, position: int) -> VectorColumn | None:
        kind = _PLAIN.get(type(nested_types(self.dtypes[position])[-1]).__name__)
        return PolarsVectors(self.column(position), kind, self.device) if kind else None

    def read(self, position: int) -> tuple[Array, Array | None]:
        column = self.column(position)
        if self._types[position] not in _PLAIN:
            is_rounded = self.storages[position].is_rounded
            column = column.cast(pl.Float64) if is_rounded else column.to_physical()
        return read_numbers(column)

    @functools.cached_property
    def _is_one_array(self) -> bool:
        """Whether polars can convert the frame in one call, rather than a call for each column."""
        is_alike = len(set(self._types)) == 1 and self._types[0] in _PLAIN
        return is_alike and not any(self.data.null_count().row(0))

    def read_block(self, positions: list[int]) -> Columns | None:
        if len(positions) < len(self.names) or not self._is_one_array:
            return None
        return Columns(Block(self.data.to_numpy(), str(self.storages[0].kind)), positions)

    def write(self, position: int, values: Array) -> Any:
        dtype, name = self.dtypes[position], self._types[position]
        if name == "Decimal":
            values = values.clip(*decimal_range(dtype.precision or 38, dtype.scale))
        elif name == "Time":
            values = values.clip(0, _LAST_TIME)
        elif name in _WIDE_INTEGERS:
            top = 2.0**127 * (1 - 2**-50)
            values = np.rint(values).clip(*((-top, top) if name == "Int128" else (0, 2 * top)))
        column = pl.Series(self.names[position], values)
        return column if name in _PLAIN else column.cast(dtype)

    def takes_block(self, positions: Sequence[int], n_rows: int) -> bool:
        return n_rows < _FEW_ROWS and len(positions) == len(self.names) and self._is_one_array

    def join_blocks(self, columns: dict[int, Any], blocks: list[tuple[Array, Any]]) -> Any:
        if not blocks:
            return super().join_blocks(columns, blocks)
        return self._restore(pl.Series(blocks[0][0]).arr.to_struct(self.names).struct.unnest())

    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        return (column if extra is None else pl.concat([column, extra])).gather(rows)

    def items(self, column: Any) -> list[Any]:
        return column.to_list()

    def join(self, columns: list[Any]) -> Any:
        return self._restore(pl.DataFrame(dict(zip(self.names, columns, strict=True))))

    def codes(self, position: int) -> tuple[Array, int]:
        column = self.column(position)
        if column.dtype == pl.String:
            column = column.cast(pl.Enum(column.unique(maintain_order=True).drop_nulls()))
        elif column.dtype.is_float():
            column = column.fill_nan(None)
        if column.dtype == pl.Object:
            keys = np.fromiter(column, object, len(column))
        elif self._types[position] in ("Enum", "Categorical"):
            keys = column.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        else:
            keys = column.rank("dense").fill_null(0).to_numpy()
        levels, codes = factorize(keys, self.device)
        return codes, len(levels)

    def rows_of(self, position: int, rows: Array) -> Any:
        """The chunks are joined once, here and in :meth:`take`. polars would do so in each call."""
        if position not in self._joined:
            self._joined[position] = self.column(position).rechunk()
        return self._joined[position].gather(rows)

    def take(self, rows: np.ndarray) -> Any:
        if self.vectors:
            return None
        self.data = self.data.rechunk()
        return self._restore(self.data[rows] if len(rows) else self.data.clear())

    @functools.cached_property
    def cell_bytes(self) -> int:
        vectors = sum(
            self.column(p).estimated_size() for p, v in self.vectors.items() if not v.fault
        )
        return int(self.data.estimated_size() - vectors) // self.shape[0] + 1

    def _restore(self, frame: Any) -> Any:
        return frame if len(self.shape) == 2 else frame.to_series()
