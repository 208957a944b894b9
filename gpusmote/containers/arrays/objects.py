"""Python objects, in an array or in lists. Each column's type is read from its cells.

A column of only ``int`` cells holds integers, and a mix of ``int`` and ``float`` holds floats.
Cells of ``bool``, ``Decimal``, ``date``, ``timedelta`` and naive ``datetime`` are read as those
types. Anything else but a vector is text. Decimals, and integers of more than 64 bits, are
interpolated in float64, so they are good to about 15 digits.
"""

from __future__ import annotations

import datetime
import functools
import math
import numbers
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers.arrays.dense import ListTable
from gpusmote.containers.base import RowSource
from gpusmote.containers.frames.base import TEXT, Frame, Storage
from gpusmote.containers.frames.table import FrameTable
from gpusmote.containers.vectors.base import VectorColumn
from gpusmote.containers.vectors.objects import object_vectors
from gpusmote.devices import Array, Device
from gpusmote.schema import Type
from gpusmote.schema.levels import by_value, comparing, exact_array, factorize, is_missing

_TIMES = {datetime.date: "M8[D]", datetime.datetime: "M8[us]", datetime.timedelta: "m8[us]"}


class ObjectNumbers(NamedTuple):
    """A column of objects as numbers, and the way back."""

    values: np.ndarray
    missing: np.ndarray | None
    restore: Callable[[np.ndarray], np.ndarray]
    type: Type

    @property
    def storage(self) -> Storage:
        return Storage(self.type, self.values.dtype.name, is_rounded=True)


def as_numbers(cells: np.ndarray) -> ObjectNumbers | None:
    """The numbers that these objects stand for; None if some are text, or anything else."""
    if isinstance(cells[0], str) or object_vectors(cells):
        return None
    types = set(map(type, cells))
    if len(types) == 1 and isinstance(cells[0], (int, float)):
        return _present_numbers(cells, types)
    cells = np.fromiter(by_value(cells.tolist()), object, len(cells))
    missing = np.fromiter(map(is_missing, cells), bool, len(cells))
    present = cells[~missing]
    found = _present_numbers(present, set(map(type, present)))
    if found is None or not missing.any():
        return found
    values = np.zeros(len(cells), found.values.dtype)
    values[~missing] = found.values
    return found._replace(values=values, missing=missing)


def _present_numbers(cells: np.ndarray, types: set[type]) -> ObjectNumbers | None:
    def all_are(*wanted: type) -> bool:
        return all(issubclass(t, wanted) and t is not np.timedelta64 for t in types)

    def by(convert: Callable[[Any], Any]) -> Callable[[np.ndarray], np.ndarray]:
        return lambda values: np.fromiter(map(convert, values.tolist()), object, len(values))

    if types and all_are(bool, np.bool_):
        return ObjectNumbers(cells.astype(bool), None, by(bool), Type.FLAG)
    if types and all_are(numbers.Integral):
        values = exact_array(by(int)(cells))
        values = values.astype(float) if values.dtype == object else values
        return ObjectNumbers(values, None, by(round), Type.INTEGER)
    if all_are(numbers.Real):
        return ObjectNumbers(cells.astype(float), None, by(float), Type.NUMBER)
    if all_are(Decimal, int):
        exponents = {Decimal(cell).as_tuple().exponent for cell in cells} - {"F"}  # infinity's
        places = -min(map(int, {0, *exponents}))
        restore = by(lambda value: Decimal(f"{value:.{places}f}"))
        return ObjectNumbers(cells.astype(float), None, restore, Storage.of_decimals(places).type)
    unit = _TIMES.get(types.pop()) if len(types) == 1 else None
    if unit and not any(getattr(cell, "tzinfo", None) for cell in cells):
        ticks = cells.astype(unit).view(np.int64)
        return ObjectNumbers(ticks, None, lambda made: made.view(unit).astype(object), Type.TIME)
    return None


class ObjectFrame(Frame):
    """An object array of any shape. With ``as_list``, nested lists come back."""

    as_one_column = RowSource.as_one_column

    def __init__(self, array: np.ndarray, device: Device, as_list: bool = False) -> None:
        self.array, self.device, self.shape, self._as_list = array, device, array.shape, as_list
        self._flat = array.reshape(*array.shape[:1], math.prod(array.shape[1:]))
        if as_list:
            self.as_one_column, self.as_floats = ListTable.as_one_column, "float()"

    @functools.cached_property
    def _numbers(self) -> list[Any]:
        return [as_numbers(cells) for cells in self._flat.T]

    def column(self, position: int) -> Any:
        return self._flat[:, position]

    def storage(self, position: int) -> Storage:
        found = self._numbers[position]
        return found.storage if found else TEXT

    def as_vectors(self, position: int) -> VectorColumn | None:
        return object_vectors(self.column(position))

    def read(self, position: int) -> tuple[Array, Array | None]:
        return self._numbers[position][:2]

    def write(self, position: int, values: Array) -> Any:
        return self._numbers[position].restore(values)

    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        return (column if extra is None else np.concatenate([column, extra]))[rows]

    def join(self, columns: list[Any]) -> Any:
        return self._restore(np.stack(columns, axis=1).reshape(-1, *self.shape[1:]))

    def codes(self, position: int) -> tuple[Array, int]:
        levels, codes = factorize(self.column(position), self.device)
        return codes, len(levels)

    def take(self, rows: np.ndarray) -> Any:
        return self._restore(self.array[rows])

    @functools.cached_property
    def cell_bytes(self) -> int:
        return 32 * len(self.storages)  # Each cell is a pointer and a Python float.

    def _restore(self, array: np.ndarray) -> Any:
        return array.tolist() if self._as_list else array


class ObjectTable(FrameTable):
    """Its labels stay the objects that they are."""

    def label_codes(self) -> tuple[np.ndarray, np.ndarray]:
        with comparing("y"):
            return factorize(self.frame.column(0), self.device)
