"""What the layers above may ask of a user's container."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers.levels import factorize
from gpusmote.containers.selection import select_columns
from gpusmote.containers.stray_text import refuse_numbers_as_text, stray_text_message
from gpusmote.devices import Array, Block, Device, Parents
from gpusmote.devices.cpu import is_packed


class Columns(NamedTuple):
    """Columns of one number type: their values, their positions in X, and their nulls, if any.

    The numbers of a vector all have the position of its column.
    """

    block: Block
    positions: Sequence[int]
    missing: Array | None = None


@dataclass
class Lineage:
    """Where some output rows come from. Its arrays are on the table's device."""

    #: Draws the rows' parents, which not every container needs.
    draw: Callable[[], Parents]
    #: For each slot and category column, the row that gives its value.
    donors: Array | None
    #: Whether new rows were rescaled to a length between their parents'.
    cosine: bool
    xp: Any

    @functools.cached_property
    def parents(self) -> Parents:
        return self.draw()

    def donor_rows(self, j: int) -> Array:
        """For each output row, the row of X that has its value of the j-th category column."""
        seed, _, _, slot = self.parents
        return seed if self.donors is None else self.xp.where(slot < 0, seed, self.donors[slot, j])


class RowSource(ABC):
    """Numbered rows that can be read and measured, which is all that a plan needs of X.

    Methods that touch data must be called inside :meth:`scope`.
    """

    #: Where the data is, and where output goes.
    device: Device
    #: As the user sees it: one entry for a series, two or more otherwise.
    shape: tuple[int, ...]
    names: list[Any] | None = None
    #: Whether the one block is a SciPy CSR array with sorted indices.
    sparse = False
    #: The ascending positions of the columns that are not interpolated, as set by :meth:`declare`.
    categorical: Sequence[int] = ()
    #: Those among them that are not measured either.
    excluded: Sequence[int] = ()
    #: The positions of the columns that are y itself, as found by :meth:`leave_out_labels`.
    label_columns: Sequence[int] = ()
    #: For advice: the code that makes a table of a one-dimensional X, and numbers of text.
    as_one_column = "X.reshape(-1, 1)"
    as_floats = ".astype(float)"

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    @functools.cached_property
    def n_features(self) -> int:
        """The number of the user's columns, which positions count. See also :attr:`width`."""
        return math.prod(self.shape[1:])

    def scope(self) -> Any:
        """A context in which work is ordered after the caller's, on the caller's stream."""
        return self.device.scope()

    def column_name(self, position: int) -> str:
        return str(position) if self.names is None else repr(self.names[position])

    def text_columns(self) -> list[int]:
        """The positions of the columns that cannot be interpolated: text, categories, objects."""
        return []

    def vector_columns(self) -> list[int]:
        """The positions of the columns of vectors. Ragged ones are among the text columns too."""
        return []

    def vector_width(self, position: int) -> int:
        """The count of numbers in each cell of such a column. Raises unless there is one count."""
        raise NotImplementedError

    def has_category_type(self, position: int) -> bool:
        """Whether a column's type says that it holds categories, whatever they look like."""
        return False

    def time_columns(self) -> list[int]:
        """The positions of the number columns that count time, each in a unit of its own.

        The columns of an array share one unit, which therefore changes no neighbour.
        """
        return []

    @abstractmethod
    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        """The Python values of a text or category column in a few rows."""

    def positions(self, selection: Any, parameter: str = "categorical_features") -> list[int]:
        """The ascending positions of the columns that a parameter's value selects."""
        return select_columns(self, selection, parameter)

    def leave_out_labels(self, y: Table) -> None:
        """Measure no column that is ``y`` itself, where a container usually holds its labels."""
        return None

    def declare(
        self, categorical: Sequence[int] | None, method: str, excluded: Sequence[int] = ()
    ) -> None:
        """Say which columns ``method`` takes as categories or only copies, before any is read.

        With None, the categories are the columns of text and of category types.
        """
        text = sorted(set(self.text_columns()).difference(excluded))
        for position in sorted(set(self.vector_columns()).difference(excluded, categorical or ())):
            self.vector_width(position)
        if categorical is None:
            refuse_numbers_as_text(self, text, method)
            categorical = text
        self.categorical, self.excluded = sorted({*categorical, *excluded}), excluded
        if stray := sorted(set(text).difference(categorical)):
            raise TypeError(stray_text_message(self, stray, method))

    @property
    def measured_categories(self) -> list[int]:
        """The positions of the category columns that count in a distance."""
        return sorted(set(self.categorical).difference(self.excluded))

    @property
    def numeric(self) -> np.ndarray:
        """For each number that is measured and interpolated, the position of its column.

        That of a column of vectors is there once for each of its numbers.
        """
        positions = np.delete(np.arange(self.n_features), np.array(self.categorical, np.int64))
        if not (widths := self._measured_widths()):
            return positions
        return np.repeat(positions, [widths.get(position, 1) for position in positions.tolist()])

    def _measured_widths(self) -> dict[int, int]:
        measured = (p for p in self.vector_columns() if p not in self.categorical)
        return {position: self.vector_width(position) for position in measured}

    @property
    def width(self) -> int:
        """The number of columns that X would have with its measured vectors spread out."""
        return self.n_features + sum(width - 1 for width in self._measured_widths().values())

    @property
    def numeric_places(self) -> np.ndarray:
        """Where each entry of :attr:`numeric` would be among those columns."""
        numeric = self.numeric
        return np.arange(len(numeric)) + np.searchsorted(self.categorical, numeric)

    @abstractmethod
    def gather(self, rows: np.ndarray) -> Array:
        """The number columns of some rows as floats, with NaN for a null."""

    def borrow(self, rows: np.ndarray) -> Array:
        """:meth:`gather` for reading only, which may save a copy."""
        return self.gather(rows)

    @abstractmethod
    def codes(self, position: int) -> tuple[Array, int]:
        """A category column as codes from 0 on this device, and their number. Null is a level."""

    def row_bytes(self) -> int:
        """About how much memory a row of output takes."""
        return 8 * self.n_features


class Table(RowSource):
    """X or y in the user's container, of which it makes more. The data is never written to."""

    #: Whether a framework allocates the output, from memory that it holds for itself.
    framework_allocates = False
    #: Whether output that is made now must carry a gradient.
    differentiable = False

    @property
    def by_column(self) -> bool:
        """Whether :meth:`assemble` would copy host blocks unless their columns are contiguous."""
        return False

    @property
    @abstractmethod
    def columns(self) -> list[Columns]:
        """The number columns, by type.

        A lone block that spans all of X may hold category columns too, if they are numbers.
        """

    @property
    def block_places(self) -> list[Any]:
        """For each entry of :attr:`columns`, its places among the :attr:`width` columns."""
        if not self.vector_columns():
            return [columns.positions for columns in self.columns]
        numeric, places = self.numeric, self.numeric_places
        return [places[np.isin(numeric, columns.positions)] for columns in self.columns]

    def gather(self, rows: np.ndarray) -> Array:
        device, index = self.device, self.device.upload(rows)
        parts = []
        for block, _, missing in self.columns:
            part = device.gather(block, index)
            parts.append(part if missing is None else device.xp.where(missing[index], np.nan, part))
        if len(parts) == 1 and parts[0].shape[1] == self.width - len(self.categorical):
            return parts[0]
        if not parts:
            return device.xp.empty((len(rows), 0))
        positions = np.concatenate([columns.positions for columns in self.columns])
        order = positions.argsort(kind="stable")
        order = order[np.isin(positions[order], self.numeric)]
        joined = device.xp.concatenate(parts, axis=1)
        if np.array_equal(order, np.arange(len(positions))):
            return joined
        return device.xp.take(joined, device.upload(order), axis=1)

    def borrow(self, rows: np.ndarray) -> Array:
        """All rows of the host's floats are lent as they are."""
        if len(rows) == self.n_rows and not self.device.is_gpu and len(self.columns) == 1:
            (data, kind), _, missing = self.columns[0]
            ready = (
                kind == "float64"
                if self.sparse
                else kind in ("float32", "float64") and is_packed(data)
            )
            whole = missing is None and data.shape[1] == self.width - len(self.categorical)
            if ready and whole and (rows[1:] > rows[:-1]).all():
                return data
        return self.gather(rows)

    @abstractmethod
    def label_values(self) -> Array:
        """The values of a ``y``, with a row for each row: on this device, or on the host."""

    def label_codes(self) -> tuple[np.ndarray, np.ndarray]:
        """The ascending labels of a one-column ``y``, and each row's index there, on the host."""
        return factorize(self.label_values().reshape(-1), self.device)

    def carry_index(self, rows: np.ndarray, *outputs: Any) -> None:
        """Give ``outputs``, which hold these rows, their labels in this table's index, if any."""
        return None

    def join_chunks(self) -> None:
        """Prepare for many small outputs, each of which might otherwise join whole columns."""
        return None

    def with_labels(self, output: Any, y: Any) -> Any:
        """Some output of this table, with their ``y`` in each of the :attr:`label_columns`."""
        return output

    @abstractmethod
    def take(self, rows: np.ndarray | Array) -> Any:
        """The user's kind of container, with these rows (a host array, or one of this device)."""

    def extend(self, rows: np.ndarray, counts: np.ndarray) -> Any:
        """The user's kind of container, with every row and then ``counts[i]`` times ``rows[i]``."""
        return self.take(np.append(np.arange(self.n_rows), np.repeat(rows, counts)))

    def empty_blocks(self, n: int) -> list[Array]:
        """Room for ``n`` rows of each entry of :attr:`columns`, to fill and :meth:`assemble`."""
        return [columns.block.empty(n, self.device.xp) for columns in self.columns]

    @abstractmethod
    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        """The user's kind of container, from a filled array for each entry of :attr:`columns`.

        Category columns that are in no block take their values from the lineage's donors.
        """
