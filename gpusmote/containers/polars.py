"""polars frames and series. They need no pyarrow."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import polars as pl

from gpusmote.containers.base import Columns, Lineage
from gpusmote.containers.frames import FrameTable, decimal_range
from gpusmote.containers.levels import factorize
from gpusmote.containers.polars_vectors import PolarsVectors, item_type, read_numbers
from gpusmote.containers.vectors import VectorColumn
from gpusmote.devices import Array, Block, Device
from gpusmote.devices.kernels import C_TYPES

_PLAIN = {name.title().replace("Ui", "UI"): name for name in C_TYPES} | {"Boolean": "bool"}
_TIMES = {"Date": "int32", "Datetime": "int64", "Duration": "int64", "Time": "int64"}
_ROUNDED = dict.fromkeys(("Decimal", "Int128", "UInt128"), "float64")
_KINDS = _PLAIN | _TIMES | _ROUNDED
# Under this many rows, polars splits an array faster than a call for each column does.
_FEW_ROWS = 2000
_LAST_TIME = 86_400 * 10**9 - 1


class PolarsTable(FrameTable):
    """A null and a NaN stay apart."""

    names: list[str]
    as_one_column = "X.to_frame()"
    as_floats = ".cast(float)"

    def __init__(self, data: Any, device: Device) -> None:
        self.device, self.shape = device, data.shape
        self.frame = data if len(self.shape) == 2 else data.to_frame()
        self.names, self.dtypes = self.frame.columns, self.frame.dtypes
        self._types = [type(dtype).__name__ for dtype in self.dtypes]

    def column(self, position: int) -> Any:
        return self.frame.to_series(position)

    def kind(self, position: int) -> str | None:
        return _KINDS.get(self._types[position])

    def as_vectors(self, position: int) -> VectorColumn | None:
        kind = _PLAIN.get(type(item_type(self.dtypes[position])).__name__)
        return PolarsVectors(self.column(position), kind, self.device) if kind else None

    def is_rounded(self, position: int) -> bool:
        return self._types[position] in _ROUNDED

    def is_temporal(self, position: int) -> bool:
        return self._types[position] in _TIMES

    def read(self, position: int) -> tuple[Array, Array | None]:
        column = self.column(position)
        if self._types[position] not in _PLAIN:
            column = column.cast(pl.Float64) if self.is_rounded(position) else column.to_physical()
        return read_numbers(column)

    @functools.cached_property
    def _is_one_array(self) -> bool:
        """Whether polars can convert the frame in one call, rather than a call for each column."""
        is_alike = len(set(self._types)) == 1 and self._types[0] in _PLAIN
        return is_alike and not self.categorical and not any(self.frame.null_count().row(0))

    def read_block(self, positions: list[int]) -> Columns:
        if self._is_one_array:
            return Columns(Block(self.frame.to_numpy(), str(self.kinds[0])), positions)
        return super().read_block(positions)

    def write(self, position: int, values: Array) -> Any:
        dtype, name = self.dtypes[position], self._types[position]
        if name == "Decimal":
            values = values.clip(*decimal_range(dtype.precision or 38, dtype.scale))
        elif name == "Time":
            values = values.clip(0, _LAST_TIME)
        elif name in _ROUNDED:
            top = 2.0**127 * (1 - 2**-50)
            values = np.rint(values).clip(*((-top, top) if name == "Int128" else (0, 2 * top)))
        column = pl.Series(self.names[position], values)
        return column if name in _PLAIN else column.cast(dtype)

    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        if self._is_one_array and len(blocks[0]) < _FEW_ROWS:
            return self._restore(pl.Series(blocks[0]).arr.to_struct(self.names).struct.unnest())
        return super().assemble(blocks, lineage)

    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        return (column if extra is None else pl.concat([column, extra])).gather(rows)

    def items(self, column: Any) -> list[Any]:
        return column.to_list()

    def join(self, columns: list[Any]) -> Any:
        return self._restore(pl.DataFrame(dict(zip(self.names, columns, strict=True))))

    def codes(self, position: int) -> tuple[Array, int]:
        column = self.column(position)
        if column.dtype == pl.Object:
            levels, codes = factorize(np.fromiter(column, object, len(column)), self.device)
            return codes, len(levels)
        if column.dtype == pl.String:
            column = column.cast(pl.Enum(column.unique().drop_nulls()))
        elif column.dtype.is_float():
            column = column.fill_nan(None)
        if self._types[position] in ("Enum", "Categorical"):
            ranks = column.to_physical().cast(pl.Int64) + 1
        else:
            ranks = column.rank("dense")
        levels, codes = factorize(ranks.fill_null(0).to_numpy(), self.device)
        return codes, len(levels)

    def join_chunks(self) -> None:
        in_place = self.sound_vectors()
        columns = enumerate(self.frame.get_columns())
        self.frame = pl.DataFrame([c if p in in_place else c.rechunk() for p, c in columns])

    def take(self, rows: np.ndarray) -> Any:
        if self.vectors:
            return self.join([self.copied(position, rows) for position in range(self.n_features)])
        return self._restore(self.frame[rows] if len(rows) else self.frame.clear())

    def row_bytes(self) -> int:
        return int(self.frame.estimated_size()) // self.n_rows + 1

    def _restore(self, frame: Any) -> Any:
        return frame if len(self.shape) == 2 else frame.to_series()
