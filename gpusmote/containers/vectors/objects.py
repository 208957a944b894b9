"""Vectors that are Python objects: a column of arrays, lists, tuples or host tensors."""

from __future__ import annotations

import functools
import numbers
import sys
from typing import Any

import numpy as np

from gpusmote.containers.base import Lineage
from gpusmote.containers.libraries import is_instance
from gpusmote.containers.vectors.base import NO_VECTOR, VectorColumn, length_fault
from gpusmote.devices import Array, Cpu
from gpusmote.devices.kernels import C_TYPES
from gpusmote.errors import Message, Row
from gpusmote.schema.levels import is_missing


def _length(cell: Any) -> int:
    is_array = hasattr(cell, "__array__") and getattr(cell, "ndim", 0) > 0
    return len(cell) if is_array or isinstance(cell, (list, tuple)) else NO_VECTOR


def _is_tensor(cell: Any) -> bool:
    return is_instance(cell, "torch", "Tensor")


def object_vectors(cells: np.ndarray) -> ObjectVectors | None:
    """The column as vectors, if the first cell that holds anything is a sequence of numbers."""
    for cell in cells:
        if _length(cell) > 0:
            # A tensor that NumPy refuses must end in an error, and not pass for a category.
            array = _as_numbers(cell)
            array = np.empty(cell.shape) if array is None and _is_tensor(cell) else array
            return None if array is None else ObjectVectors(cells, cell, array)
        if _length(cell) == NO_VECTOR and not is_missing(cell):
            return None
    return None


def _as_numbers(cell: Any) -> np.ndarray | None:
    """A cell as an array, with NaN for a missing number; None if it holds anything else."""
    try:
        array = np.asarray(cell)
    except (ValueError, TypeError, RuntimeError):  # It is ragged, or a tensor that NumPy refuses.
        return None
    if array.dtype != object:
        return array if array.dtype.name in C_TYPES else None
    items = array.ravel().tolist()
    if array.ndim == 1 and all(_length(item) > 0 for item in items):  # Arrow gives a matrix so.
        return _as_numbers(items)
    items = [np.nan if is_missing(item) else item for item in items]
    if not all(isinstance(item, numbers.Real) for item in items):
        return None
    return np.array(items, float).reshape(array.shape)


class ObjectVectors(VectorColumn):
    """New cells are of the sort of ``example``, and of a number type that holds all cells."""

    def __init__(self, cells: np.ndarray, example: Any, as_array: np.ndarray) -> None:
        self._cells, self._example, self.shape = cells, example, as_array.shape
        self.kind = as_array.dtype.name

    @functools.cached_property
    def fault(self) -> str | None:
        return length_fault(np.fromiter(map(_length, self._cells), np.int64))

    @functools.cached_property
    def _stacked(self) -> np.ndarray | str:
        """The cells as one array, or what prevents that."""
        arrays: list[Any] = list(map(_as_numbers, self._cells))
        for row, array in enumerate(arrays):
            if array is None and _is_tensor(self._cells[row]):
                raise TypeError(
                    f"X has a tensor in row {row} that is on a GPU, requires grad or has a type "
                    "that NumPy lacks. Pass torch.stack(list(column)) as X instead."
                )
            if array is None:
                return Message("a vector that is not an array of numbers in {row}", row=Row(row))
            if array.shape != self.shape:
                return Message(
                    "an array of shape {shape} in {row}, and others of {usual}",
                    shape=array.shape,
                    row=Row(row),
                    usual=self.shape,
                )
        kind = np.result_type(*{array.dtype for array in arrays}).name
        return np.array(arrays, kind).reshape(-1, self.width)

    @property
    def content_fault(self) -> str | None:  # type: ignore[override]
        return self._stacked if isinstance(self._stacked, str) else None

    @property
    def values(self) -> tuple[Array, Array | None]:
        return self._stacked, None

    def write_rows(self, values: Array, lineage: Lineage) -> Any:
        """Rows that are still their seed's get its own cell, with its types and its marks."""
        seed, given, bits = lineage.parents.seed, self.values[0], f"u{values.itemsize}"
        changed = np.empty(len(seed), bool)
        for part in Cpu().slices(*values.shape):
            changed[part] = (values[part].view(bits) != given[seed[part]].view(bits)).any(axis=1)
        cells, new = self._cells[seed], np.flatnonzero(changed)
        cells[new] = self._as_cells(values[new])
        return cells

    def _as_cells(self, values: np.ndarray) -> np.ndarray:
        cells: Any = values.reshape(-1, *self.shape)
        if isinstance(self._example, (list, tuple)):
            cells = cells.tolist()
            cells = map(tuple, cells) if isinstance(self._example, tuple) else cells
        elif _is_tensor(self._example):
            cells = sys.modules["torch"].from_numpy(cells).unbind()
        return np.fromiter(cells, object, len(values))
