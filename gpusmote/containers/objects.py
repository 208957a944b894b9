"""Python objects, in an array or in lists. Each column's type is read from its cells."""

from __future__ import annotations

import datetime
import functools
import numbers
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers.arrays import ListTable
from gpusmote.containers.frames import FrameTable
from gpusmote.containers.levels import by_value, comparing, exact_array, factorize, is_missing
from gpusmote.containers.object_vectors import object_vectors
from gpusmote.containers.vectors import VectorColumn
from gpusmote.devices import Array, Device

_TIMES = {datetime.date: "M8[D]", datetime.datetime: "M8[us]", datetime.timedelta: "m8[us]"}


class Numbers(NamedTuple):
    """A column of objects as numbers, and the way back."""

    values: np.ndarray
    missing: np.ndarray | None
    restore: Callable[[np.ndarray], np.ndarray]
    is_time: bool = False


def as_numbers(cells: np.ndarray) -> Numbers | None:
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


def _present_numbers(cells: np.ndarray, types: set[type]) -> Numbers | None:
    def all_are(*wanted: type) -> bool:
        return all(issubclass(t, wanted) and t is not np.timedelta64 for t in types)

    def by(convert: Callable[[Any], Any]) -> Callable[[np.ndarray], np.ndarray]:
        return functools.partial(_each, convert)

    if types and all_are(bool, np.bool_):
        return Numbers(cells.astype(bool), None, by(bool))
    if types and all_are(numbers.Integral):
        values = exact_array(by(int)(cells))
        return Numbers(values.astype(float) if values.dtype == object else values, None, by(round))
    if all_are(numbers.Real):
        return Numbers(cells.astype(float), None, by(float))
    if all_are(Decimal, int):
        exponents = {Decimal(cell).as_tuple().exponent for cell in cells} - {"F"}  # infinity's
        places = -min(map(int, {0, *exponents}))
        return Numbers(cells.astype(float), None, by(functools.partial(_decimal, places)))
    unit = _TIMES.get(types.pop()) if len(types) == 1 else None
    if unit and not any(getattr(cell, "tzinfo", None) for cell in cells):
        ticks = cells.astype(unit).view(np.int64)
        return Numbers(ticks, None, functools.partial(_times, unit), is_time=True)
    return None


def _each(convert: Callable[[Any], Any], values: np.ndarray) -> np.ndarray:
    return np.fromiter(map(convert, values.tolist()), object, len(values))


def _decimal(places: int, value: float) -> Decimal:
    return Decimal(f"{value:.{places}f}")


def _times(unit: str, values: np.ndarray) -> np.ndarray:
    return values.view(unit).astype(object)


class ObjectTable(FrameTable):
    """An object array of any shape. With ``as_list``, nested lists come back."""

    def __init__(self, array: np.ndarray, device: Device, as_list: bool = False) -> None:
        self.array, self.device, self.shape, self._as_list = array, device, array.shape, as_list
        self.dtypes = [array.dtype] * self.n_features
        self._flat = array.reshape(*array.shape[:1], self.n_features)
        if as_list:
            self.as_one_column, self.as_floats = ListTable.as_one_column, "float()"

    @functools.cached_property
    def _numbers(self) -> list[Any]:
        return [as_numbers(cells) for cells in self._flat.T]

    def column(self, position: int) -> Any:
        return self._flat[:, position]

    def kind(self, position: int) -> str | None:
        found = self._numbers[position]
        return found.values.dtype.name if found else None

    def as_vectors(self, position: int) -> VectorColumn | None:
        return object_vectors(self.column(position))

    def is_rounded(self, position: int) -> bool:
        return True

    def is_temporal(self, position: int) -> bool:
        return bool(self.kinds[position]) and self._numbers[position].is_time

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

    def label_codes(self) -> tuple[np.ndarray, np.ndarray]:
        with comparing("y"):
            return factorize(self.column(0), self.device)

    def take(self, rows: np.ndarray) -> Any:
        return self._restore(self.array[rows])

    def row_bytes(self) -> int:
        return 32 * self.n_features + self.vector_bytes()  # a pointer and a Python float

    def _restore(self, array: np.ndarray) -> Any:
        return array.tolist() if self._as_list else array
