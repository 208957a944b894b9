"""What a library of columns supplies to become a container.

A subclass of :class:`Frame` sets three attributes and writes seven methods. It says what type each
column has, and how to read, write, pick and join columns. It knows nothing of roles or plans.

To add a library:

1. Subclass :class:`Frame`. ``tests/containers/test_new_container.py`` has a whole example, for a
   dict of arrays. An array type subclasses ``ArrayTable`` instead.
2. Return ``FrameTable(frame)`` for it from ``_frame_table`` in ``containers/__init__.py``. Test for
   its type with ``is_instance(data, "library", "Class")``, which imports nothing.

The samplers, ``batches`` and ``report`` then take it. ``Pipeline``, ``ResampledClassifier`` and
``compare`` also need scikit-learn to read it, which takes ``__len__``, ``shape``, ``__array__`` and
indexing by rows.
"""

from __future__ import annotations

import collections
import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers.base import Columns
from gpusmote.containers.vectors.base import VectorColumn
from gpusmote.devices import Array, Device
from gpusmote.schema import Type
from gpusmote.schema.names import is_unnamed_index


class Storage(NamedTuple):
    """How a column is read."""

    type: Type
    #: The NumPy type in which it is interpolated, or None unless its cells are numbers.
    kind: str | None = None
    #: Whether ``write`` may fail to give back what ``read`` was given, as for decimals.
    is_rounded: bool = False
    #: Columns of one kind share a block if they also agree in this.
    family: Hashable = None

    @staticmethod
    @functools.cache
    def of_numbers(kind: str) -> Storage:
        """The storage of plain floats, integers or booleans."""
        if kind == "bool":
            return Storage(Type.FLAG, kind)
        return Storage(Type.INTEGER if "int" in kind else Type.NUMBER, kind)

    @staticmethod
    def of_decimals(places: int) -> Storage:
        return Storage(Type.NUMBER if places > 0 else Type.INTEGER, "float64", is_rounded=True)


TEXT, CATEGORY = Storage(Type.TEXT), Storage(Type.CATEGORY)


def decimal_range(precision: int, scale: int) -> tuple[float, float]:
    """The floats that can be cast to a decimal type without overflow."""
    top = (10**precision - 1) / 10**scale * (1 - 2**-50)
    return -top, top


class Frame(ABC):
    """One library's frame, or its series as a frame of one column. Columns go by position."""

    device: Device
    shape: tuple[int, ...]
    names: list[Any] | None = None

    @abstractmethod
    def column(self, position: int) -> Any:
        """The library's own column."""

    @abstractmethod
    def storage(self, position: int) -> Storage:
        """The column's type. Anything that is no number, time or category is ``TEXT``.

        The others are such as ``Storage.of_numbers("float32")``, ``Storage(Type.TIME, "int64")``
        and ``CATEGORY``.
        """

    @abstractmethod
    def read(self, position: int) -> tuple[Array, Array | None]:
        """A number column's values, with no fraction for a null, and its nulls if it has some."""

    @abstractmethod
    def write(self, position: int, values: Array) -> Any:
        """The reverse of :meth:`read`, with no nulls."""

    @abstractmethod
    def codes(self, position: int) -> tuple[Array, int]:
        """A column as codes from 0, and their number. Null is a level."""

    @abstractmethod
    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        """Some rows of a column. Row numbers run on into ``extra``, a column of the same type."""

    @abstractmethod
    def join(self, columns: list[Any]) -> Any:
        """The user's kind of container around a column for each position."""

    # These defaults suit a library that has no lists, index or stream of its own.

    #: For advice: the code that makes a frame of a series, and numbers of text.
    as_one_column, as_floats = "X.to_frame()", ".astype(float)"
    #: For a named series that has no ``names``, a list of its name, which may decide its role.
    series_names: list[Any] | None = None
    #: The columns that are marked as plain numbers, so that their names decide nothing.
    marked_as_numbers: Sequence[int] = ()

    def stored_index(self) -> list[int]:
        """The columns that were the index of a frame, before it was converted or saved."""
        names = self.names or ()
        found = [position for position, name in enumerate(names) if is_unnamed_index(name)]
        # In a CSV file the index comes first with no name, which Arrow and polars leave empty.
        if len(names) > 1 and names[0] == "" and self.storages[0].type is not Type.NUMBER:
            found.insert(0, 0)
        return found

    def items(self, column: Any) -> list[Any]:
        """A column's Python values."""
        return column.tolist()

    def as_vectors(self, position: int) -> VectorColumn | None:
        """A ``TEXT`` column as vectors, if it holds lists of numbers."""
        return None

    def scope(self) -> Any:
        """A context in which work is ordered after the library's."""
        return self.device.scope()

    def carry_index(self, rows: np.ndarray, *outputs: Any) -> None:
        """Give ``outputs``, which hold these rows, their labels in this frame's index."""
        return None

    # These shortcuts only save time, where the library handles many columns in one call.

    #: Whether ``output[start:stop]`` gives a container like any other, with no copy.
    has_cheap_slices = False

    def rows_of(self, position: int, rows: Array) -> Any:
        """Some rows of one of this frame's columns."""
        return self.pick(self.column(position), rows)

    def take(self, rows: Array) -> Any:
        """The user's kind of container with these rows, or None to pick each column in turn."""
        return None

    def read_block(self, positions: list[int]) -> Columns | None:
        """Some columns that share a block, or None to read each in turn."""
        return None

    def takes_block(self, positions: Sequence[int], n_rows: int) -> bool:
        """Whether :meth:`join_blocks` takes the block of these columns as it is."""
        return False

    def join_blocks(self, columns: dict[int, Any], blocks: list[tuple[Array, Any]]) -> Any:
        """:meth:`join` for some columns by position, and such blocks with their positions."""
        return self.join([columns[position] for position in range(len(columns))])

    # What follows is worked out from the rest, once.

    @functools.cached_property
    def storages(self) -> list[Storage]:
        return list(map(self.storage, range(int(np.prod(self.shape[1:])))))

    @functools.cached_property
    def vectors(self) -> dict[int, VectorColumn]:
        """The columns of vectors, by position."""
        text = [p for p, storage in enumerate(self.storages) if storage == TEXT]
        return {position: found for position in text if (found := self.as_vectors(position))}

    @functools.cached_property
    def cell_bytes(self) -> int:
        """About how much memory a row takes, apart from the numbers of its vectors."""
        counts = collections.Counter(storage.kind or "int64" for storage in self.storages)
        return sum(np.dtype(kind).itemsize * count for kind, count in counts.items())
