"""The only layer that knows of frames, tensors and sparse matrices.

A framework is recognised only if the user has already imported it. Anything else that has Arrow's
stream interface is read once, into memory, and comes back as an Arrow table. To return a library's
own type instead, see :mod:`gpusmote.containers.frames.base`.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpusmote.containers.arrays.dense import ArrayTable, ListTable
from gpusmote.containers.arrays.objects import ObjectFrame, ObjectTable
from gpusmote.containers.arrays.tensors import JaxTable, TorchTable
from gpusmote.containers.base import Columns, Lineage, RowSource, Table
from gpusmote.containers.frames.table import FrameTable
from gpusmote.containers.libraries import is_accelerated, is_instance, is_lazy
from gpusmote.devices import Device
from gpusmote.devices.discovery import open_gpu
from gpusmote.schema.levels import by_value, exact_array

__all__ = [
    "Columns",
    "Lineage",
    "RowSource",
    "Table",
    "as_table",
    "is_instance",
    "is_lazy",
    "read_once",
    "refuse_lazy",
]

_ARROW = ("Table", "RecordBatch", "ChunkedArray", "Array")
_FRAMES = ("DataFrame", "Series")
_ROWS = (list, tuple, np.ndarray)


def refuse_lazy(data: Any, role: str) -> None:
    if is_lazy(data):
        raise TypeError(
            f"{role} is a Dask collection, which only fit_resample takes, and only with a Dask X. "
            "If it fits in memory, call .compute() on it first."
        )


def read_once(data: Any) -> Any:
    """``data``, or an Arrow table of its rows if Arrow's stream interface is the only way to them.

    A stream may give its rows only once, so a caller that opens X twice calls this first.
    """
    if not hasattr(type(data), "__arrow_c_stream__") or is_instance(data, "pyarrow", *_ARROW):
        return data
    if any(is_instance(data, module, *_FRAMES) for module in ("pandas", "polars", "cudf")):
        return data
    if not importlib.util.find_spec("pyarrow"):
        raise TypeError(f"Reading a {type(data).__name__} needs pyarrow. Run: pip install pyarrow")
    from gpusmote.containers.frames.arrow import read_stream

    return read_stream(data)


def as_table(data: Any, host: Device, role: str) -> Table:
    """The table around ``data``, which errors call ``role``."""
    if is_instance(data, "cupy", "ndarray"):
        return ArrayTable(data, open_gpu(data.device.id, host))
    if is_instance(data, "torch", "Tensor"):
        return TorchTable(data, host)
    if is_instance(data, "jax", "Array"):
        return JaxTable(data, host)
    refuse_lazy(data, role)
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        from gpusmote.containers.arrays.sparse import SparseTable

        return SparseTable(data, host)
    if isinstance(data, (list, tuple, range)):
        return _list_table(data, host, role)
    data = read_once(data)
    if (table := _frame_table(data, host, role)) is not None:
        # The stored index of y, of groups or of weights is no part of their values.
        index = () if role == "X" else table.untyped_schema.index
        if 0 < len(index) < table.n_features:
            return as_table(_without(data, table, index), host, role)
        return table
    if np.ma.isMaskedArray(data) and np.ma.is_masked(data):
        raise ValueError(f"{role} has masked values. Fill them in, or drop their rows.")
    if hasattr(data, "__array__"):
        return _array_table(np.asarray(data), host, role)
    raise TypeError(
        f"{role} must be an array, a tensor, a frame, a sparse matrix or a list; "
        f"got {type(data).__name__}."
    )


def _without(data: Any, table: Table, positions: Sequence[int]) -> Any:
    """A frame of any library, less some of its columns."""
    kept = [name for p, name in enumerate(table.names or ()) if p not in positions]
    if is_instance(data, "datasets.arrow_dataset", "Dataset"):
        return data.select_columns(kept)
    return data.select(kept) if is_instance(data, "pyarrow", *_ARROW) else data[kept]


def _array_table(array: np.ndarray, host: Device, role: str) -> Table:
    if array.dtype.names and array.ndim == 1:
        raise TypeError(f"{role} is a structured array. Pass pandas.DataFrame({role}).")
    is_typed = array.dtype != object
    return ArrayTable(array, host) if is_typed else ObjectTable(ObjectFrame(array, host))


def _list_table(data: Any, host: Device, role: str) -> Table:
    """``np.asarray`` alone would turn mixed cells into text, and large integers into floats."""
    ragged = f"The rows of {role} are not all of one length."
    if role == "y":
        ragged += " For lists of labels, use scikit-learn's MultiLabelBinarizer and then MLSMOTE."
    alike = all(isinstance(row, np.ndarray) and row.dtype == data[0].dtype for row in data)
    try:
        array = np.array(data) if alike else np.array(by_value(data), object)
    except ValueError as error:
        raise ValueError(ragged) from error
    if array.dtype == object:
        array = exact_array(array)
    if array.dtype != object:
        return ListTable(array, host)
    if array.ndim == 1 and any(issubclass(t, _ROWS) for t in set(map(type, array))):
        raise ValueError(ragged)
    return ObjectTable(ObjectFrame(array, host, as_list=True))


def _frame_table(data: Any, host: Device, role: str) -> Table | None:
    if is_accelerated(data):
        from gpusmote.containers.frames.cudf import accelerated_frame

        if (on_gpu := accelerated_frame(data, host)) is not None:
            return FrameTable(on_gpu)
    if is_instance(data, "pandas", *_FRAMES):
        from gpusmote.containers.frames.pandas import PandasFrame
        from gpusmote.containers.frames.pandas_sparse import SparseFrameTable, is_mostly_sparse

        frame = PandasFrame(data, host)
        is_sparse = role != "y" and is_mostly_sparse(frame)
        return SparseFrameTable(frame) if is_sparse else FrameTable(frame)
    if is_instance(data, "polars", *_FRAMES):
        from gpusmote.containers.frames.polars import PolarsFrame

        return FrameTable(PolarsFrame(data, host))
    if is_instance(data, "pyarrow", *_ARROW):
        from gpusmote.containers.frames.arrow import ArrowFrame

        return FrameTable(ArrowFrame(data, host))
    if is_instance(data, "cudf", *_FRAMES):
        from gpusmote.containers.frames.cudf import CudfFrame

        return FrameTable(CudfFrame(data, open_gpu(None, host)))
    if is_instance(data, "datasets.arrow_dataset", "Dataset"):
        from gpusmote.containers.frames.hugging_face import DatasetFrame, DatasetTable

        return DatasetTable(DatasetFrame(data, host))
    if is_instance(data, "datasets.arrow_dataset", "Column"):
        from gpusmote.containers.frames.hugging_face import (
            ColumnFrame,
            DatasetTable,
            is_transformed,
        )

        if is_transformed(data):
            return _list_table(list(data), host, role)
        return DatasetTable(ColumnFrame(data, host))
    if is_instance(data, "datasets.dataset_dict", "DatasetDict"):
        raise TypeError(f"{role} is a DatasetDict. Pass one of its splits: {list(data)}.")
    if is_instance(data, "datasets.iterable_dataset", "IterableDataset"):
        raise TypeError(
            f"{role} is an IterableDataset, but all rows are needed at once. Pass "
            f"Dataset.from_list(list({role}), {role}.features)."
        )
    if is_instance(data, "polars", "LazyFrame"):
        raise TypeError(f"{role} is a LazyFrame. Call .collect() on it first.")
    return None
