"""Tables whose columns each have a type of their own.

Number columns are read into one block for each storage type, and written back from the filled
blocks. Whatever a block cannot hold (text, a null, a decimal's last digits) is never rebuilt: it is
picked from the user's own column, which keeps its type, its levels and its bits. A subclass
supplies only the few operations on its library's columns.
"""

from __future__ import annotations

import collections
import functools
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gpusmote.containers.base import Columns, Lineage, Table
from gpusmote.containers.levels import comparing, exact_array, factorize
from gpusmote.containers.vectors import ListColumn, VectorColumn
from gpusmote.devices import Array, Block


class FrameTable(Table):
    """A frame, or a series as a frame of one column."""

    #: Each column's type, in its library's terms.
    dtypes: Sequence[Any]

    @abstractmethod
    def column(self, position: int) -> Any:
        """The library's own column."""

    @abstractmethod
    def kind(self, position: int) -> str | None:
        """The number type in which a column is interpolated; None unless its cells are numbers."""

    @abstractmethod
    def read(self, position: int) -> tuple[Array, Array | None]:
        """A number column's values, with anything for a null, and its nulls if it has some."""

    @abstractmethod
    def write(self, position: int, values: Array) -> Any:
        """The reverse of :meth:`read`, with no nulls."""

    @abstractmethod
    def pick(self, column: Any, rows: Array, extra: Any = None) -> Any:
        """Some rows of a column. Row numbers run on into ``extra``, a column of the same type."""

    @abstractmethod
    def join(self, columns: list[Any]) -> Any:
        """The user's kind of container around a column for each position."""

    def as_vectors(self, position: int) -> VectorColumn | None:
        """A column that has no :meth:`kind` as vectors, if it holds lists of numbers."""
        return None

    def rows_of(self, position: int, rows: Array) -> Any:
        """Some rows of one of this table's columns."""
        return self.pick(self.column(position), rows)

    def items(self, column: Any) -> list[Any]:
        """A column's Python values."""
        return column.tolist()

    def is_rounded(self, position: int) -> bool:
        """Whether :meth:`write` may fail to give back what :meth:`read` was given."""
        return False

    def is_temporal(self, position: int) -> bool:
        """Whether a column holds timestamps, dates, periods, durations or times of day."""
        return getattr(self.dtypes[position], "kind", "") in ("m", "M")

    def family(self, position: int) -> Hashable:
        """Columns share a block if they agree in this."""
        return self.kinds[position]

    @property
    def by_column(self) -> bool:
        return not self.device.is_gpu and not self.vectors.keys() - set(self.categorical)

    @functools.cached_property
    def kinds(self) -> list[str | None]:
        return [self.kind(position) for position in range(self.n_features)]

    @functools.cached_property
    def vectors(self) -> dict[int, VectorColumn]:
        """The columns of vectors, by position."""
        others = (position for position, kind in enumerate(self.kinds) if kind is None)
        return {position: found for position in others if (found := self.as_vectors(position))}

    def vector_columns(self) -> list[int]:
        return list(self.vectors)

    def vector_width(self, position: int) -> int:
        vectors = self.vectors[position]
        if fault := vectors.fault or vectors.content_fault:
            is_series = len(self.shape) == 1
            raise ValueError(
                f"{'X' if is_series else f'Column {self.column_name(position)} of X'} has {fault}. "
                "Each row needs a vector of the same length. Mend or drop such rows"
                + ("." if self.n_features == 1 else ", or name the column in exclude.")
            )
        return vectors.width

    def text_columns(self) -> list[int]:
        sound = self.sound_vectors()
        return [p for p, kind in enumerate(self.kinds) if kind is None and p not in sound]

    def has_category_type(self, position: int) -> bool:
        return str(self.dtypes[position]).lower().startswith(("categor", "dictionary", "enum"))

    def time_columns(self) -> list[int]:
        return [p for p in self.numeric.tolist() if self.kinds[p] and self.is_temporal(p)]

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        return self.items(self.rows_of(position, self.device.upload(rows)))

    def families(self) -> list[list[int]]:
        """The positions of the number columns, block by block.

        No block reaches across a vector, so that a row's length is summed as in the bare array.
        """
        found: dict[Hashable, list[int]] = {}
        last_vector = None
        for position in dict.fromkeys(self.numeric.tolist()):
            if position in self.vectors:
                found[position], last_vector = [position], position
            else:
                found.setdefault((last_vector, self.family(position)), []).append(position)
        return list(found.values())

    @functools.cached_property
    def columns(self) -> list[Columns]:
        return [
            self._read_vectors(some[0]) if some[0] in self.vectors else self.read_block(some)
            for some in self.families()
        ]

    def _read_vectors(self, position: int) -> Columns:
        vectors, width = self.vectors[position], self.vector_width(position)
        values, nulls = vectors.values
        return Columns(Block(values, values.dtype.name), [position] * width, nulls)

    def read_block(self, positions: list[int]) -> Columns:
        """Some columns of one family."""
        xp, kind, shape = (
            self.device.xp,
            str(self.kinds[positions[0]]),
            (len(positions), self.n_rows),
        )
        data, missing = xp.empty(shape, kind), None
        for j, position in enumerate(positions):
            data[j], nulls = self.read(position)
            if nulls is not None:
                missing = xp.zeros(shape, bool) if missing is None else missing
                missing[j] = nulls
        return Columns(Block(data.T, kind), positions, None if missing is None else missing.T)

    def write_block(self, columns: Columns, block: Array, lineage: Lineage) -> dict[int, Any]:
        """The library's columns, by position, from a filled block."""
        (data, _), positions, missing = columns
        if vectors := self.vectors.get(positions[0]):
            return {positions[0]: vectors.write_rows(block, lineage)}
        made = {}
        for j, (position, values) in enumerate(
            zip(positions, self._transposed(block), strict=True)
        ):
            if missing is None and not self.is_rounded(position):
                made[position] = self.write(position, values)
            else:
                made[position] = self.patch(position, data[:, j], values, lineage.parents.seed)
        return made

    def patch(self, position: int, given: Array, values: Array, seed: Array) -> Any:
        """A column of ``values``, with the seed's own cell wherever a value is still the seed's."""
        xp, bits = self.device.xp, f"u{values.itemsize}"
        changed = values.view(bits) != given[seed].view(bits)
        column, length = self.column(position), self.n_rows
        if len(seed) < length:  # Picking joins its column to the new values, so a batch cuts it.
            column, length, seed = self.rows_of(position, seed), len(seed), xp.arange(len(seed))
        rows = xp.where(changed, changed.cumsum() + (length - 1), seed)
        return self.pick(column, rows, self.write(position, values[changed]))

    def voted(self, lineage: Lineage) -> dict[int, Any]:
        """The category columns of some output rows, by position."""
        return {
            position: self.copied(position, lineage.donor_rows(j))
            for j, position in enumerate(self.categorical)
        }

    def copied(self, position: int, rows: Array) -> Any:
        """Some rows of any column. Arrow and polars pick lists far more slowly than NumPy."""
        vectors = self.vectors.get(position)
        if isinstance(vectors, ListColumn) and not (vectors.fault or self.device.is_gpu):
            return vectors.take(rows)
        return self.rows_of(position, rows)

    def sound_vectors(self) -> set[int]:
        """The positions of the columns whose vectors all have one length."""
        return {position for position, vectors in self.vectors.items() if not vectors.fault}

    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        made = self.voted(lineage)
        for columns, block in zip(self.columns, blocks, strict=True):
            made |= self.write_block(columns, block, lineage)
        return self.join([made[position] for position in range(self.n_features)])

    def _transposed(self, block: Array) -> Array:
        device = self.device
        if device.is_gpu or block.flags.f_contiguous:
            return device.xp.ascontiguousarray(block.T)
        out = np.empty(block.shape[::-1], block.dtype)
        device.map(lambda part: np.copyto(out[:, part], block[part].T), device.slices(*block.shape))
        return out

    def row_bytes(self) -> int:
        counts = collections.Counter(self.kinds)
        cells = sum(np.dtype(kind or "int64").itemsize * count for kind, count in counts.items())
        return cells + self.vector_bytes()

    def vector_bytes(self) -> int:
        """How much memory the numbers of a row's vectors take."""
        return sum(vectors.row_bytes for vectors in self.vectors.values() if not vectors.fault)

    def label_values(self) -> Array:
        if not self.n_features or None in self.kinds:
            return np.empty((self.n_rows, self.n_features), object)
        if len(self.columns) == 1 and self.columns[0].missing is None:
            return self.columns[0].block.data
        return self.gather(np.arange(self.n_rows))

    def label_codes(self) -> tuple[np.ndarray, np.ndarray]:
        if self.kind(0) and not (self.is_rounded(0) or self.is_temporal(0)):
            values, nulls = self.read(0)
            if nulls is None:
                return factorize(values, self.device)
        # The library tells the labels apart, so that only one of each becomes a Python object.
        with comparing("y"):
            codes, count = self.codes(0)
        codes, example = self.device.download(codes), np.full(count, -1)
        example[codes] = np.arange(len(codes))
        used = example >= 0
        labels = self.cells(0, example[used])
        with comparing("y"):
            classes, ranks = factorize(exact_array(np.fromiter(labels, object)), self.device)
        return classes, ranks.take(used.cumsum() - 1).take(codes)


def decimal_range(precision: int, scale: int) -> tuple[float, float]:
    """The floats that can be cast to a decimal type without overflow."""
    top = (10**precision - 1) / 10**scale * (1 - 2**-50)
    return -top, top
