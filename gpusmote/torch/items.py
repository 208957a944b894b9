"""Splits a batch, in any container, into the items that a ``DataLoader`` collates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse

from gpusmote.containers import is_instance
from gpusmote.devices.cuda import Cuda
from gpusmote.schema import Schema
from gpusmote.schema.levels import exact_array

_NUMBER_KINDS = "biufc"
_HUGGING_FACE = "datasets.arrow_dataset"


def features(batch: Any, schema: Schema, hidden: Sequence[str]) -> Sequence[Any]:
    """The rows of a batch of X, without the columns that are not measured."""
    if is_instance(batch, _HUGGING_FACE, "Dataset"):
        if batch.format["type"] == "custom":  # Only the user's transform knows what a row is.
            return records(batch, hidden)
        dropped = {*hidden, *(batch.column_names[position] for position in schema.unmeasured)}
        shown = [name for name in batch.format["columns"] if name not in dropped]
        return rows(batch.with_format("arrow")[:].select(shown))
    if not schema.unmeasured:
        return rows(batch)
    return rows(_columns(batch, np.delete(np.arange(schema.n_columns), schema.unmeasured).tolist()))


def _columns(batch: Any, kept: list[int]) -> Any:
    """Some columns of a table or a matrix. A row with more axes, such as an image, stays whole."""
    if is_instance(batch, "pyarrow", "Table", "RecordBatch"):
        return batch.select(kept)
    if sparse.issparse(batch):
        batch = batch.toarray()
    elif isinstance(batch, list):
        batch = np.array(batch, object)
    if isinstance(batch, np.ndarray) and batch.dtype == object and batch.ndim == 2:
        return exact_array(batch[:, kept])  # What is left may be nothing but numbers.
    return getattr(batch, "iloc", batch)[:, kept] if len(batch.shape) == 2 else batch


def rows(batch: Any) -> Sequence[Any]:
    """The rows of a batch: tensors if it holds numbers, and otherwise Python objects."""
    if is_instance(batch, _HUGGING_FACE, "Column"):
        batch = batch.source.with_format("arrow")[:][batch.column_name]
    if is_instance(batch, _HUGGING_FACE, "Dataset"):
        return features(batch, Schema(batch.num_columns), ())
    if is_instance(batch, "cudf", "DataFrame") or is_instance(batch, "cudf", "Series"):
        batch = _from_cudf(batch)
    if is_instance(batch, "cupy", "ndarray"):
        batch = _from_cupy(batch)
    if isinstance(batch, torch.Tensor):
        return batch.unbind()
    array = _as_array(batch)
    if array.dtype.kind in _NUMBER_KINDS:
        return _tensor(array).unbind()
    if array.dtype == object and array.ndim == 1:
        return [_cell(cell) for cell in array]
    if array.dtype == object and array.ndim == 2:
        return [_row(cells) for cells in array.tolist()]
    return array.tolist()


def _from_cudf(batch: Any) -> Any:
    """A CuPy array if a batch holds only numbers, with NaN for a null, and otherwise pandas."""
    columns = [batch] if batch.ndim == 1 else [batch[name] for name in batch.columns]
    if not all(getattr(column.dtype, "kind", "O") in "biuf" for column in columns):
        return batch.to_pandas()
    # cuDF would pass pandas' nullable types on to CuPy, which does not know them.
    types = [getattr(column.dtype, "numpy_dtype", column.dtype) for column in columns]
    if any(column.null_count for column in columns):
        types.append(np.float32)
    return batch.astype(np.result_type(*types)).to_cupy()


def _as_array(batch: Any) -> np.ndarray:
    """A batch as NumPy sees it, which is with each vector in a table as one object."""
    array = batch.toarray() if sparse.issparse(batch) else np.asarray(batch)
    if array.dtype != object or not is_instance(batch, "pandas", "DataFrame"):
        return array
    # pandas also gives objects for nullable numbers, and for booleans beside other numbers.
    is_number = np.array([dtype.kind in "biuf" for dtype in batch.dtypes])
    array = np.where(batch.isna().to_numpy(bool) & is_number, np.nan, array)
    if not is_number.all():
        return array
    return array.astype(np.result_type(np.float32, *{dtype.type for dtype in batch.dtypes}))


def records(batch: Any, hidden: Sequence[str] = ()) -> list[dict[Any, Any]]:
    """The rows of a table as dicts. Those of a Hugging Face dataset follow its format."""
    if is_instance(batch, _HUGGING_FACE, "Dataset"):
        formatted = batch[:]
        names = [name for name in column_names(formatted) or formatted if name not in hidden]
        columns = [formatted[name] for name in names]
    else:
        names = [name for name in column_names(batch) if name not in hidden]
        columns = [rows(batch[name]) for name in names]
    return [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]


def column_names(table: Any) -> list[Any]:
    """The names of a table's columns, and none for an array."""
    # An Arrow table's `columns` are the columns themselves.
    return list(getattr(table, "column_names", getattr(table, "columns", ())))


def hidden_names(X: Any, y: Any, schema: Schema) -> list[str]:
    """The columns that must not reach a model: a stored index, and those that hold labels."""
    every = column_names(X)
    names = [every[position] for position in (*schema.index, *schema.labels)]
    return [*names, y.column_name] if is_instance(y, _HUGGING_FACE, "Column") else names


def _vector(cell: Any) -> np.ndarray | None:
    """A cell's numbers as one array, if it is a vector or a matrix of them."""
    if not isinstance(cell, (np.ndarray, list)):
        return None
    try:
        # Arrow gives a matrix as an array of its rows.
        vector = np.array(list(cell)) if getattr(cell, "dtype", None) == "O" else np.asarray(cell)
    except ValueError:  # Its lists differ in length.
        return None
    return vector if vector.dtype.kind in _NUMBER_KINDS else None


def _cell(cell: Any) -> Any:
    vector = _vector(cell)
    return cell if vector is None else _tensor(vector)


def _row(cells: list[Any]) -> Any:
    """A row of vectors and numbers as one tensor. Any other row stays a list."""
    if not any(isinstance(cell, (np.ndarray, list)) for cell in cells):
        return cells
    parts = [cell if isinstance(cell, (int, float, np.number)) else _vector(cell) for cell in cells]
    if any(part is None for part in parts):
        return [_cell(cell) for cell in cells]
    # Python's numbers take the precision of the vectors beside them.
    dtype = np.result_type(*parts)
    return _tensor(np.concatenate([np.asarray(part, dtype).ravel() for part in parts]))


def _tensor(array: np.ndarray) -> Any:
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), "C"))


def _from_cupy(array: Any) -> Any:
    """A copy that torch owns: CuPy's pool reuses memory without regard to torch's streams."""
    device = Cuda(ordinal=array.device.id)
    # CuPy's export waits on the stream of the current GPU, whichever GPU has the array.
    with device.scope():
        tensor = torch.from_dlpack(array).clone()
        device.wait_for(torch.cuda.current_stream(device.name).cuda_stream)
    return tensor
