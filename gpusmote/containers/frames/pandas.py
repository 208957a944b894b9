"""pandas frames and series. Columns go by position, so names may repeat or be of any type."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpusmote.containers.arrays.objects import as_numbers
from gpusmote.containers.base import Columns
from gpusmote.containers.frames.base import CATEGORY, TEXT, Frame, Storage
from gpusmote.containers.vectors.base import VectorColumn
from gpusmote.containers.vectors.objects import object_vectors
from gpusmote.devices import Array, Block, Device
from gpusmote.devices.kernels import C_TYPES
from gpusmote.schema import Type
from gpusmote.schema.columns import grouped
from gpusmote.schema.levels import by_value

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # before pandas 3
    create_dataframe_from_blocks = None

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_TWO_DIMENSIONAL = (pd.DatetimeTZDtype, pd.PeriodDtype)
_NAT = np.iinfo(np.int64).min


def _arrow() -> Any:
    return importlib.import_module("gpusmote.containers.frames.arrow")


@functools.lru_cache(64)
def _numpy_storage(dtype: np.dtype) -> Storage:
    """The dtype is the family, since pandas takes a block of one dtype with no copy."""
    family = (dtype,) if dtype.isnative else None
    if dtype.kind in "mM":
        return Storage(Type.TIME, "int64", family=family)
    return Storage.of_numbers(dtype.name)._replace(family=family) if dtype.name in C_TYPES else TEXT


def _is_plain(dtype: Any) -> bool:
    """Whether pandas holds such columns side by side, in one NumPy array of numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind != "O" and dtype.isnative


class PandasFrame(Frame):
    """Output has a fresh range index. NumPy columns of one dtype are read and returned as views."""

    def __init__(self, data: Any, device: Device) -> None:
        self.data, self.device, self.shape = data, device, data.shape
        self.dtypes = data.dtypes.tolist() if data.ndim == 2 else [data.dtype]
        self.names = data.columns.tolist() if data.ndim == 2 else None
        if data.ndim == 1 and data.name is not None:
            self.series_names = [data.name]
        self._objects: dict[int, Any] = {}
        self._rows: dict[int, Any] = {}

    def column(self, position: int) -> Any:
        series = self.data.iloc[:, position] if self.data.ndim == 2 else self.data
        return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array

    def storage(self, position: int) -> Storage:
        dtype = self.dtypes[position]
        if isinstance(dtype, np.dtype):
            if dtype.kind != "O":
                return _numpy_storage(dtype)
            found = self._objects[position] = as_numbers(self.column(position))
            return found.storage if found else TEXT
        if isinstance(dtype, pd.SparseDtype):
            return Storage.of_numbers(dtype.subtype.name) if dtype.subtype.name in C_TYPES else TEXT
        if isinstance(dtype, pd.ArrowDtype):
            return _arrow().storage(dtype.pyarrow_dtype)
        if isinstance(dtype, _TWO_DIMENSIONAL):
            return Storage(Type.TIME, "int64")
        if issubclass(dtype.construct_array_type(), _MASKED):
            return Storage.of_numbers(dtype.numpy_dtype.name)
        return CATEGORY if isinstance(dtype, pd.CategoricalDtype) else TEXT

    def as_vectors(self, position: int) -> VectorColumn | None:
        dtype = self.dtypes[position]
        if isinstance(dtype, pd.ArrowDtype):
            return _arrow().arrow_vectors(self.column(position).__arrow_array__(), self.device)
        is_object = isinstance(dtype, np.dtype) and dtype.kind == "O"
        return object_vectors(self.column(position)) if is_object else None

    def read(self, position: int) -> tuple[Array, Array | None]:
        if position in self._objects:
            return self._objects[position][:2]
        column = self.column(position)
        dtype = column.dtype
        if isinstance(dtype, pd.ArrowDtype):
            return _arrow().read(column.__arrow_array__(), self.storages[position].kind)
        if isinstance(column, _MASKED):
            values, nulls = column.to_numpy(dtype.numpy_dtype, na_value=0), column.isna()
        elif dtype.kind in "biuf":
            return np.asarray(column, self.storages[position].kind), None
        else:
            values = column.view(np.int64)
            nulls = values == _NAT
        return values, nulls if nulls.any() else None

    def read_block(self, positions: list[int]) -> Columns | None:
        dtype, kind = self.dtypes[positions[0]], str(self.storages[positions[0]].kind)
        if not _is_plain(dtype):
            return None
        is_whole = len(positions) == len(self.dtypes)
        some = self.data if is_whole else self.data.take(positions, axis=1)
        data = some.to_numpy().reshape(self.shape[0], -1).view(kind)
        return Columns(Block(data, kind), positions, data == _NAT if dtype.kind in "mM" else None)

    def write(self, position: int, values: Array) -> Any:
        dtype = self.dtypes[position]
        if position in self._objects:
            return self._objects[position].restore(values)
        if isinstance(dtype, np.dtype):
            return values.astype(dtype, copy=False)
        if isinstance(dtype, pd.ArrowDtype):
            return pd.arrays.ArrowExtensionArray(_arrow().write(values, dtype.pyarrow_dtype))
        if isinstance(dtype, pd.SparseDtype):
            return pd.arrays.SparseArray(values, dtype=dtype)
        if isinstance(dtype, pd.PeriodDtype):
            return pd.arrays.PeriodArray(values, dtype=dtype)
        if isinstance(dtype, pd.DatetimeTZDtype):
            return pd.array(values.view(dtype.base)).tz_localize("UTC").tz_convert(dtype.tz)
        return dtype.construct_array_type()(values, np.zeros(len(values), bool))

    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        if extra is None:
            return column.take(rows)
        if isinstance(column, np.ndarray):
            return np.concatenate([column, extra]).take(rows)
        return pd.concat([pd.Series(column, copy=False), pd.Series(extra)]).array.take(rows)

    @functools.cached_property
    def _in_chunks(self) -> set[int]:
        """The positions of the columns that are in several Arrow chunks, like Parquet's text."""
        unchunked = np.dtype, pd.SparseDtype
        others = (p for p, dtype in enumerate(self.dtypes) if not isinstance(dtype, unchunked))
        return {
            position
            for position in others
            if isinstance(column := self.column(position), pd.arrays.ArrowExtensionArray)
            and column.__arrow_array__().num_chunks > 1
        }

    def rows_of(self, position: int, rows: Array) -> Any:
        if position not in self._in_chunks:
            return super().rows_of(position, rows)
        if position not in self._rows:
            self._rows[position] = _arrow().ArrowRows(self.column(position).__arrow_array__())
        return self.dtypes[position].__from_arrow__(self._rows[position].take(rows))

    def items(self, column: Any) -> list[Any]:
        is_time = isinstance(column, np.ndarray) and column.dtype.kind in "mM"
        return (pd.Series(column) if is_time else column).tolist()  # NumPy's nanoseconds are ints

    def codes(self, position: int) -> tuple[Array, int]:
        column = self.column(position)
        if isinstance(column.dtype, pd.ArrowDtype):
            return _arrow().codes(column.__arrow_array__())
        if isinstance(column, np.ndarray) and column.dtype == object:
            column = np.fromiter(by_value(column.tolist()), object, len(column))
        codes, levels = pd.factorize(column)
        return codes + 1, len(levels) + 1  # the first is for nulls

    def takes_block(self, positions: Sequence[int], n_rows: int) -> bool:
        return _is_plain(self.dtypes[positions[0]])

    def join(self, columns: list[Any]) -> Any:
        return self.join_blocks(dict(enumerate(columns)), [])

    def join_blocks(self, columns: dict[int, Any], blocks: list[tuple[Array, Any]]) -> Any:
        # A piece is a column, or an array with a row for each of several, and their places.
        pieces = [(block.view(self.dtypes[places[0]]).T, places) for block, places in blocks]
        pieces += [(_as_piece(column), [position]) for position, column in columns.items()]
        if self.data.ndim == 1:
            ((array, _),) = pieces
            return self._series(array[0] if array.ndim == 2 else array)
        index = pd.RangeIndex(pieces[0][0].shape[-1])
        if create_dataframe_from_blocks:
            pieces = [(array, np.array(places)) for array, places in pieces]
            frame = create_dataframe_from_blocks(pieces, index, self.data.columns.view())
        else:
            by_place = {
                place: pd.Series(array[j] if array.ndim == 2 else array, index, array.dtype)
                for array, places in pieces
                for j, place in enumerate(places)
            }
            frame = pd.DataFrame(dict(sorted(by_place.items())), copy=False)
            frame.columns = self.data.columns.view()
        if self.data.attrs:
            frame.attrs = self.data.attrs
        return frame

    def _series(self, column: Any) -> Any:
        return pd.Series(column, dtype=self.dtypes[0], name=self.data.name, copy=False)

    def take(self, rows: np.ndarray) -> Any:
        if self.data.ndim == 1:
            return self._series(self.rows_of(0, rows))
        if self._in_chunks:
            others = [p for p, dtype in enumerate(self.dtypes) if not _is_plain(dtype)]
            blocks = [(block[rows], positions) for block, positions in self._plain_blocks]
            return self.join_blocks({p: self.rows_of(p, rows) for p in others}, blocks)
        # For all rows in order, pandas' `take` would share the input's memory.
        is_all = len(rows) == len(self.data) and np.array_equal(rows, np.arange(len(rows)))
        frame = self.data.copy() if is_all else self.data.take(rows)
        frame.index, frame.columns = pd.RangeIndex(len(rows)), self.data.columns.view()
        return frame

    @functools.cached_property
    def _plain_blocks(self) -> list[tuple[np.ndarray, list[int]]]:
        """The columns of each NumPy dtype, side by side."""
        plain = [position for position, dtype in enumerate(self.dtypes) if _is_plain(dtype)]
        found = grouped(plain, self.dtypes.__getitem__)
        return [(self.data.iloc[:, some].to_numpy(), some) for some in found.values()]

    def carry_index(self, rows: np.ndarray, *outputs: Any) -> None:
        index = self.data.index.take(rows)
        for output in outputs:
            if isinstance(output, (pd.DataFrame, pd.Series)):
                output.index = index


def _as_piece(column: Any) -> Any:
    """A column as pandas keeps it: NumPy columns and time columns have two dimensions."""
    if not hasattr(column, "dtype"):  # Vectors of an Arrow type arrive as Arrow's own arrays.
        return pd.arrays.ArrowExtensionArray(column)
    is_2d = isinstance(column, np.ndarray) or isinstance(column.dtype, _TWO_DIMENSIONAL)
    return column.reshape(1, -1) if is_2d else column
