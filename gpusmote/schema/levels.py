"""Turns labels and categories into codes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpusmote.devices import Array, Device
from gpusmote.errors import Message

_SAMPLE = 1024
_SCALARS = (np.number, np.bool_)


def factorize(values: Array, device: Device) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a 1-D array in order, and each entry's index among them, on the host.

    NaNs make one level. Objects that cannot be ordered stay in order of appearance.
    """
    values = device.download(values)
    if values.dtype.kind in "iub":
        low, high = int(values.min()), int(values.max())
        if high - low < 1 << 16:
            return _small_integers(values, low, high)
    return _objects(values) if values.dtype.kind in "OT" else _sortable(values)


def merge_levels(parts: list[list[Any]]) -> tuple[list[Any], list[np.ndarray]]:
    """The distinct levels of several parts of a column, and the index there of each part's own."""
    levels, codes = _objects(np.fromiter(itertools.chain(*parts), object))
    edges = np.cumsum([len(part) for part in parts])
    return levels.tolist(), np.split(codes.astype(np.int64), edges[:-1])


@contextlib.contextmanager
def comparing(what: str) -> Iterator[None]:
    """Name ``what`` if its library cannot tell its values apart."""
    try:
        yield
    except (TypeError, NotImplementedError) as error:
        other = "name the column in {exclude}"
        if what == "y":
            other = "stack one-hot vectors with numpy.stack; for multilabel ones, use MLSMOTE"
        raise TypeError(
            Message(
                "The values of {what} cannot be compared, as is the case for lists and records. "
                "Convert them to text or numbers. Or " + other + ".",
                what=what,
            )
        ) from error


def _small_integers(values: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts the values, where others must be sorted."""
    # The cast keeps the lowest bits, and the subtraction wraps around in the same way.
    codes = values.astype(np.min_scalar_type(high - low))
    codes -= np.array(low, values.dtype).astype(codes.dtype)
    present = np.ones(high - low + 1, bool) if high - low < 2 else np.bincount(codes) > 0
    if not present.all():
        codes = (present.cumsum() - 1).astype(codes.dtype).take(codes)
    return np.array([low + i for i in np.flatnonzero(present).tolist()], values.dtype), codes


def _sortable(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorts a sample and what it missed, rather than every value."""
    levels = np.unique(values[:: max(1, len(values) // _SAMPLE)])
    codes = levels.searchsorted(values)
    missed = levels.take(codes, mode="clip") != values
    if missed.any():
        levels = np.union1d(levels, values[missed])
        codes = levels.searchsorted(values)
    return levels, codes.astype(np.min_scalar_type(len(levels) - 1))


def _objects(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    items = by_value(values.tolist())
    distinct = dict.fromkeys(items)
    present = [value for value in distinct if not is_missing(value)]
    with contextlib.suppress(TypeError):
        present = sorted(present)
    index = dict.fromkeys(distinct, len(present)) | {value: i for i, value in enumerate(present)}
    levels = np.fromiter(present + [None] * (len(present) < len(distinct)), object)
    code_type = np.min_scalar_type(len(levels) - 1)
    return levels, np.fromiter(map(index.__getitem__, items), code_type, len(items))


def by_value(cells: Sequence[Any]) -> Sequence[Any]:
    """The cells, with each array or tensor of no dimensions replaced by the value that it holds.

    Equal tensors hash differently, so each would otherwise be a level of its own.
    """
    arrays = {
        kind
        for kind in set(map(type, cells))
        if hasattr(kind, "ndim") and hasattr(kind, "item") and not issubclass(kind, np.generic)
    }
    if not arrays:
        return cells
    return [cell.item() if type(cell) in arrays and cell.ndim == 0 else cell for cell in cells]


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    unequal = value != value
    if isinstance(unequal, (bool, np.bool_)):
        return value is None or bool(unequal)
    return unequal is value


def exact_array(cells: np.ndarray) -> np.ndarray:
    """An object array as numbers if all its cells are of one number type that holds them."""
    types = set(map(type, cells.ravel()))
    only = types.pop() if len(types) == 1 else object
    if only in (int, float, bool) or (only is not np.timedelta64 and issubclass(only, _SCALARS)):
        for dtype in (np.int64, np.uint64) if only is int else (only,):
            with contextlib.suppress(OverflowError):
                return cells.astype(dtype)
    return cells
