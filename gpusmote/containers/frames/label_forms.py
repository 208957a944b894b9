"""Recognises the columns of a dataset that say what y says, and makes them follow a new y.

A *form* is a function that takes a column of output, which has the seed rows' cells, and the
output's y as a matrix. It gives the column that agrees with that y, and changes no cell that does.

A column is recognised by its values. It may hold y's own numbers, one label of a matrix, or a list
of each row's labels. If most values of y repeat, it may also be anything that y decides, such as a
class's name. Any other function of a continuous y, such as its logarithm, needs ``exclude``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.containers.frames import arrow
from gpusmote.containers.vectors.arrow import arrow_vectors
from gpusmote.devices import Cpu
from gpusmote.schema.levels import factorize

# A form is a name, or has an entry for each label. Larger cells, such as images, are never read.
_BYTES_PER_LABEL = 32

Form = Callable[[Any, np.ndarray], Any]


class LabelForms:
    """Finds the form of a column, given y as a matrix with a row for each row."""

    def __init__(self, y: np.ndarray) -> None:
        self._y = y

    def might_hold(self, start: Any) -> bool:
        """Whether a column could be a form of y, going by its first rows."""
        n_labels = len(self._values[0]) if self._repeats else 1
        if start.nbytes > len(start) * _BYTES_PER_LABEL * max(n_labels, self._y.shape[1], 32):
            return False
        first = LabelForms(self._y[: len(start)])
        if _is_constant(start) or first._exact_form(start):
            return True
        return self._repeats and first._decides(start)

    def form_of(self, column: Any) -> Form | None:
        if form := self._exact_form(column):
            return form
        # What y decides is another spelling of it, such as a class's name or its one-hot vector.
        if not (self._repeats and self._decides(column)):
            return None
        keys, first_rows, _ = self._values
        cells = column.take(first_rows).combine_chunks()
        return None if _is_constant(cells) else partial(_looked_up, slice(None), keys, cells)

    def _exact_form(self, column: Any) -> Form | None:
        y = self._y
        if y.dtype.kind not in "biuf":
            is_flat = not arrow.is_nested(column.type)
            return _copied if is_flat and np.array_equal(column.to_numpy(), y[:, 0]) else None
        numbers = _numbers(column)
        if numbers is not None and numbers.shape == y.shape and _agree(numbers, y).all():
            return as_numbers
        if y.shape[1] == 1:
            return None
        if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
            return self._list_of_labels(column)
        return None if arrow.is_nested(column.type) else self._one_label(column)

    def _one_label(self, column: Any) -> Form | None:
        """The form of a column of two values, which say whether a row has one of y's labels."""
        codes, n_levels = arrow.codes(column)
        for has_label in (codes == 0, codes == 1) if n_levels == 2 else ():
            if (label := self._label_by_rows.get(_packed(has_label))) is not None:
                cells = column.take([has_label.argmin(), has_label.argmax()]).combine_chunks()
                return partial(_looked_up, slice(label, label + 1), np.arange(2), cells)
        return None

    def _list_of_labels(self, column: Any) -> Form | None:
        """The form of a column that lists the numbers or names of each row's labels."""
        lists = column.combine_chunks()
        item = lists.type.value_type
        if not (pa.types.is_integer(item) or item in (pa.string(), pa.large_string())):
            return None
        items = lists.flatten().unique()
        if not 0 < len(items) <= self._y.shape[1]:
            return None
        labels = [self._label_by_rows.get(_packed(rows), -1) for rows in _members(lists, items).T]
        return None if -1 in labels else partial(_listed, labels, items)

    @cached_property
    def _label_by_rows(self) -> dict[bytes, int]:
        return {_packed(rows): label for label, rows in enumerate((self._y != 0).T)}

    @cached_property
    def _values(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct rows of y as ascending keys, the first row of each, and each row's index."""
        keys, codes = factorize(_keys(self._y), Cpu())
        return keys, np.unique(codes, return_index=True)[1], codes

    @cached_property
    def _repeats(self) -> bool:
        """Whether most values of y repeat. If not, y decides nearly any column by chance."""
        return bool(np.median(np.bincount(self._values[2])) > 1)

    def _decides(self, column: Any) -> bool:
        """Whether rows of equal y have equal cells."""
        _, first_rows, codes = self._values
        return column.equals(column.take(first_rows[codes]))


def _is_constant(column: Any) -> bool:
    return column.equals(column.take(np.zeros(len(column), np.int64)))


def _packed(flags: np.ndarray) -> bytes:
    return np.packbits(flags).tobytes()


def _keys(y: np.ndarray) -> np.ndarray:
    """One value that can be sorted for each row of y, which is one column or all 0s and 1s."""
    if y.shape[1] == 1:
        return y[:, 0]
    packed = np.ascontiguousarray(np.packbits(y != 0, axis=1))
    return packed.view(f"S{packed.shape[1]}")[:, 0]


def _numbers(column: Any) -> np.ndarray | None:
    """A column of numbers or vectors as a matrix. None for any other, or if it has a null."""
    if kind := arrow.storage(column.type).kind:
        values, nulls = arrow.read(column, kind)
        return values[:, None] if nulls is None else None
    vectors = arrow_vectors(column, Cpu())
    if vectors is None or vectors.fault or vectors.values[1] is not None:
        return None
    return vectors.values[0][np.arange(len(column))]


def _agree(numbers: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Which numbers are equal to y, once the wider of two types of float has been narrowed."""
    floats = [values.dtype for values in (numbers, y) if values.dtype.kind == "f"]
    if not floats:
        return numbers == y
    narrow = min(floats, key=lambda dtype: dtype.itemsize)
    with np.errstate(over="ignore"):
        return numbers.astype(narrow) == y.astype(narrow)


def _members(lists: Any, items: Any) -> np.ndarray:
    """For each list and item, whether the list has the item."""
    found = np.zeros((len(lists), len(items)), bool)
    rows = np.repeat(np.arange(len(lists)), lists.value_lengths().fill_null(0).to_numpy())
    found[rows, pc.index_in(lists.flatten(), items).to_numpy()] = True
    return found


def _replaced(column: Any, where: np.ndarray, cells: Any) -> Any:
    """The column with these cells, in order, in the rows where a mask is true."""
    rows = np.where(where, len(column) + where.cumsum() - 1, np.arange(len(column)))
    return pa.concat_arrays([*column.chunks, cells]).take(rows)


# These are the forms.


def _copied(column: Any, y: np.ndarray) -> Any:
    """A y that is no number is a class, which a new row has from its seed row."""
    return column


def as_numbers(column: Any, y: np.ndarray) -> Any:
    """The column holds y's own numbers, though perhaps in another type."""
    numbers = _numbers(column)
    assert numbers is not None
    wanted = y.round() if y.dtype.kind == "f" and numbers.dtype.kind != "f" else y
    numbers = np.where(_agree(numbers, y), numbers, wanted.astype(numbers.dtype))
    if vectors := arrow_vectors(column, Cpu()):
        return vectors.write(numbers, None)
    return arrow.write(np.ascontiguousarray(numbers[:, 0]), column.type)


def _looked_up(part: slice, keys: np.ndarray, cells: Any, column: Any, y: np.ndarray) -> Any:
    """The cell that goes with some columns of y. A new number gets that of the nearest known."""
    wanted = _keys(y[:, part])
    if wanted.dtype.kind != "S":
        return cells.take((keys[:-1] / 2 + keys[1:] / 2).searchsorted(wanted))
    places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
    is_known = keys[places] == wanted
    return _replaced(column, is_known, cells.take(places[is_known]))


def _listed(labels: list[int], items: Any, column: Any, y: np.ndarray) -> Any:
    """Lists that have each of the items where y has the label that it stands for."""
    order = np.argsort(labels)
    items, wanted = items.take(order), y[:, np.take(labels, order)] != 0
    differs = (_members(column.combine_chunks(), items) != wanted).any(axis=1)
    offsets = np.append(0, wanted[differs].sum(axis=1).cumsum())
    lists = pa.LargeListArray.from_arrays(offsets, items.take(wanted[differs].nonzero()[1]))
    return _replaced(column, differs, lists.cast(column.type))
