"""What the layers above may ask of a user's container."""

from __future__ import annotations

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gpusmote.devices import Array, Block, Device, Parents
from gpusmote.devices.cpu import is_packed
from gpusmote.schema import Schema, Type
from gpusmote.schema.levels import comparing, factorize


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


def slices(rows: Any, size: int) -> Iterator[Any]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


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
    #: For advice: the code that makes a table of a one-dimensional X, and numbers of text.
    as_one_column = "X.reshape(-1, 1)"
    as_floats = ".astype(float)"

    @functools.cached_property
    def n_rows(self) -> int:
        return self.shape[0]

    @functools.cached_property
    def n_features(self) -> int:
        """The number of the user's columns, which positions count."""
        return math.prod(self.shape[1:])

    def scope(self) -> Any:
        """A context in which work is ordered after the caller's, on the caller's stream."""
        return self.device.scope()

    @functools.cached_property
    def untyped_schema(self) -> Schema:
        """The columns that are no features, which is all that copying rows needs to know.

        It reads no cell, whereas a container may have to read whole columns to give their types.
        """
        row_shape = tuple(self.shape[1:]) if len(self.shape) > 2 else ()
        return Schema(self.n_features, row_shape=row_shape)

    @functools.cached_property
    def schema(self) -> Schema:
        """The columns, with the roles that their types give them, or those of a call."""
        return self.untyped_schema

    def with_schema(self, schema: Schema) -> Self:
        """The same rows, read and assembled by the roles in ``schema``."""
        if schema is self.schema:
            return self
        table = copy.copy(self)
        table.schema = schema
        return table

    def marking_labels(self, y: Table) -> Self:
        """The same, with that role for each form of ``y``, if the container usually holds one."""
        return self

    def check_vectors(self, position: int) -> None:
        """Raise unless every cell of a column of vectors has the same count of numbers."""
        return None

    @abstractmethod
    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        """The Python values of a text or category column in a few rows."""

    @abstractmethod
    def gather(self, rows: np.ndarray) -> Array:
        """The number columns of some rows as floats, with NaN for a null."""

    def borrow(self, rows: np.ndarray) -> Array:
        """:meth:`gather` for reading only, which may save a copy."""
        return self.gather(rows)

    @abstractmethod
    def codes(self, position: int) -> tuple[Array, int]:
        """A category column as codes from 0 on this device, and their number. Null is a level."""

    def codes_of(self, positions: Sequence[int]) -> tuple[Array, tuple[int, ...]]:
        """The same for several columns, as one matrix of int32."""

        def read(position: int) -> tuple[Array, int]:
            with comparing(f"column {self.schema.spell(position)}"):
                return self.codes(position)

        columns, levels = zip(*map(read, positions), strict=True)
        return self.device.xp.stack([column.astype(np.int32) for column in columns], axis=1), levels

    def row_bytes(self) -> int:
        """About how much memory a row of output takes."""
        return 8 * self.n_features


class Table(RowSource):
    """X or y in the user's container, of which it makes more.

    The data is never written to, and no output shares writable memory with it. A cell that is a
    Python object is the same object in the output, as it is in a deep copy by pandas.
    """

    #: Whether a framework allocates the output, from memory that it holds for itself.
    framework_allocates = False
    #: Whether output that is made now must carry a gradient.
    differentiable = False
    #: Whether :meth:`assemble` would copy host blocks unless their columns are contiguous.
    by_column = False

    @property
    @abstractmethod
    def columns(self) -> list[Columns]:
        """The number columns, by type.

        A lone block that spans all of X may hold category columns too, if they are numbers.
        """

    @property
    def block_places(self) -> list[Any]:
        """For each entry of :attr:`columns`, its places among the schema's ``width`` columns."""
        if not self.schema.widths:
            return [columns.positions for columns in self.columns]
        numeric, places = self.schema.numeric, self.schema.numeric_places
        return [places[np.isin(numeric, columns.positions)] for columns in self.columns]

    def gather(self, rows: np.ndarray) -> Array:
        device, index = self.device, self.device.upload(rows)
        parts = []
        for block, _, missing in self.columns:
            part = device.gather(block, index)
            parts.append(part if missing is None else device.xp.where(missing[index], np.nan, part))
        if len(parts) == 1 and parts[0].shape[1] == self.schema.n_numbers:
            return parts[0]
        if not parts:
            return device.xp.empty((len(rows), 0))
        positions = np.concatenate([columns.positions for columns in self.columns])
        order = positions.argsort(kind="stable")
        order = order[np.isin(positions[order], self.schema.numeric)]
        joined = parts[0] if len(parts) == 1 else device.xp.concatenate(parts, axis=1)
        if np.array_equal(order, np.arange(len(positions))):
            return joined
        return device.xp.take(joined, device.upload(order), axis=1)

    def whole_numbers(self) -> np.ndarray:
        """For each number that :meth:`gather` gives, whether its column holds only whole ones."""
        rounded = [c.positions for c in self.columns if "float" not in c.block.kind]
        # A block of floats may also hold integer columns, as that of a sparse frame does.
        typed = self.schema.of_type(Type.FLAG, Type.INTEGER)
        return np.isin(self.schema.numeric, np.concatenate([typed, *rounded]))

    def borrow(self, rows: np.ndarray) -> Array:
        """All rows of the host's floats are lent as they are."""
        if len(rows) == self.n_rows and not self.device.is_gpu and len(self.columns) == 1:
            (data, kind), _, missing = self.columns[0]
            ready = (
                kind == "float64"
                if self.sparse
                else kind in ("float32", "float64") and is_packed(data)
            )
            whole = missing is None and data.shape[1] == self.schema.n_numbers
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

    def with_labels(self, output: Any, y: Table) -> Any:
        """Some output of this table, with their ``y`` in each column that is a form of y."""
        return output

    @abstractmethod
    def take(self, rows: np.ndarray | Array) -> Any:
        """The user's kind of container, with these rows (a host array, or one of this device)."""

    def extend(self, rows: np.ndarray, counts: np.ndarray) -> Any:
        """The user's kind of container, with every row and then ``counts[i]`` times ``rows[i]``."""
        return self.take(np.append(np.arange(self.n_rows), np.repeat(rows, counts)))

    def can_split(self, size: int) -> bool:
        """Whether batches of ``size`` rows are quicker to cut from one output than to make each."""
        return True

    def pack_rows(self) -> None:
        """Get ready to make rows from parents that are scattered, as those of a batch are."""
        return None

    def split(self, output: Any, size: int) -> Iterable[Any]:
        """Some output of this table, ``size`` rows at a time. An edit to one affects no other."""
        return slices(output, size)

    def empty_blocks(self, n: int) -> list[Array]:
        """Room for ``n`` rows of each entry of :attr:`columns`, to fill and :meth:`assemble`."""
        return [columns.block.empty(n, self.device.xp) for columns in self.columns]

    @abstractmethod
    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        """The user's kind of container, from a filled array for each entry of :attr:`columns`.

        Category columns that are in no block take their values from the lineage's donors.
        """
