"""Tables whose columns each have a type of their own.

Number columns are read into one block for each storage type, and written back from the filled
blocks. Whatever a block cannot hold (text, a null, a decimal's last digits) is never rebuilt: it is
picked from the user's own column, which keeps its type, its levels and its bits. A
:class:`Frame` supplies the few operations on one library's columns.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gpusmote.containers.base import Columns, Lineage, Table
from gpusmote.containers.frames.base import Frame, Storage
from gpusmote.containers.vectors.base import ListColumn
from gpusmote.devices import Array, Block
from gpusmote.errors import Message
from gpusmote.schema import Schema, Type
from gpusmote.schema.columns import grouped
from gpusmote.schema.levels import comparing, exact_array, factorize
from gpusmote.schema.names import role_of_name


class FrameTable(Table):
    """Any library's frame, read and assembled by the roles of its columns."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.device, self.shape = frame, frame.device, frame.shape
        self.names = frame.names
        self.as_one_column, self.as_floats = frame.as_one_column, frame.as_floats

    @functools.cached_property
    def untyped_schema(self) -> Schema:
        names, index = self.names or self.frame.series_names, self.frame.stored_index()
        return replace(super().untyped_schema, names=names, unmeasured=index, index=index)

    @functools.cached_property
    def schema(self) -> Schema:
        frame, widths = self.frame, {}
        types = [storage.type for storage in frame.storages]
        for position, vectors in frame.vectors.items():
            types[position] = Storage.of_numbers(vectors.kind).type
            widths[position] = 0 if vectors.fault else vectors.width
        for position in self._named_floats - self.fraction_rows.keys():
            types[position] = Type.INTEGER
        for position in frame.marked_as_numbers:
            types[position] = Type.NUMBER
        listed = {position: type for position, type in enumerate(types) if type is not Type.NUMBER}
        schema = replace(self.untyped_schema, types=listed, widths=widths)
        return replace(schema, categories=sorted(set(schema.text).difference(schema.unmeasured)))

    @functools.cached_property
    def _named_floats(self) -> set[int]:
        """The columns of floats or decimal fractions that are named like ids or codes."""
        named = [p for p, name in enumerate(self.untyped_schema.names or ()) if role_of_name(name)]
        return {position for position in named if self.frame.storages[position].type is Type.NUMBER}

    @functools.cached_property
    def fraction_rows(self) -> dict[int, int]:
        """For each of those columns that has a fraction, the first row with one.

        The others hold whole numbers, which one gap is enough to make floats.
        """
        found = {}
        with self.scope():
            for position in self._named_floats:
                values, _ = self.frame.read(position)
                has_fraction = self.device.xp.floor(values) < values
                if has_fraction.any():
                    found[position] = int(has_fraction.argmax())
        return found

    def with_schema(self, schema: Schema) -> Self:
        if schema is vars(self).get("schema"):
            return self
        table = type(self)(self.frame)  # A copy would keep blocks that were read for other roles.
        table.schema = schema
        return table

    def scope(self) -> Any:
        return self.frame.scope()

    def carry_index(self, rows: np.ndarray, *outputs: Any) -> None:
        self.frame.carry_index(rows, *outputs)

    def codes(self, position: int) -> tuple[Array, int]:
        return self.frame.codes(position)

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        return self.frame.items(self.frame.rows_of(position, self.device.upload(rows)))

    def check_vectors(self, position: int) -> None:
        vectors = self.frame.vectors[position]
        if fault := vectors.fault or vectors.content_fault:
            what = "{X}" if len(self.shape) == 1 else "Column {column} of {X}"
            other = "." if self.n_features == 1 else ", or name the column in {exclude}."
            raise ValueError(
                Message(
                    what + " has {fault}. Each row needs a vector of the same length. Mend or "
                    "drop such rows" + other,
                    column=self.schema.spell(position),
                    fault=fault,
                )
            )

    @property
    def by_column(self) -> bool:  # type: ignore[override]
        if self.device.is_gpu or self.schema.vectors:
            return False
        return not all(self.frame.takes_block(c.positions, self.n_rows) for c in self.columns)

    def _family(self, position: int) -> Hashable:
        """Columns share a block if they agree in this. Times have no part in a row's length."""
        storage = self.frame.storages[position]
        return storage.kind, storage.family, storage.type is Type.TIME

    def _block_positions(self) -> list[list[int]]:
        """The positions of the number columns, block by block. A vector is a block of its own."""
        positions, vectors = dict.fromkeys(self.schema.numeric.tolist()), self.schema.widths
        return list(grouped(positions, lambda p: p if p in vectors else self._family(p)).values())

    @functools.cached_property
    def columns(self) -> list[Columns]:
        return list(map(self._read_block, self._block_positions()))

    def _read_block(self, positions: list[int]) -> Columns:
        frame, first = self.frame, positions[0]
        if vectors := frame.vectors.get(first):
            self.check_vectors(first)
            values, nulls = vectors.values
            return Columns(Block(values, values.dtype.name), [first] * vectors.width, nulls)
        if (whole := frame.read_block(positions)) is not None:
            return whole
        xp, kind = self.device.xp, str(frame.storages[first].kind)
        data, missing = xp.empty((len(positions), self.n_rows), kind), None
        for j, position in enumerate(positions):
            data[j], nulls = frame.read(position)
            if nulls is not None:
                missing = xp.zeros(data.shape, bool) if missing is None else missing
                missing[j] = nulls
        return Columns(Block(data.T, kind), positions, None if missing is None else missing.T)

    def _write_block(self, columns: Columns, block: Array, lineage: Lineage) -> dict[int, Any]:
        """The library's columns, by position, from a filled block."""
        frame, ((data, _), positions, missing) = self.frame, columns
        if vectors := frame.vectors.get(positions[0]):
            return {positions[0]: vectors.write_rows(block, lineage)}
        made = {}
        for j, values in enumerate(self._transposed(block)):
            position = positions[j]
            if missing is None and not frame.storages[position].is_rounded:
                made[position] = frame.write(position, values)
            else:
                made[position] = self._patch(position, data[:, j], values, lineage.parents.seed)
        return made

    def _patch(self, position: int, given: Array, values: Array, seed: Array) -> Any:
        """A column of ``values``, with the seed's own cell wherever a value is still the seed's."""
        frame, xp, bits = self.frame, self.device.xp, f"u{values.itemsize}"
        changed = values.view(bits) != given[seed].view(bits)
        column, length = frame.column(position), self.n_rows
        if len(seed) < length:  # Picking joins its column to the new values, so a batch cuts it.
            column, length, seed = frame.rows_of(position, seed), len(seed), xp.arange(len(seed))
        rows = xp.where(changed, changed.cumsum() + (length - 1), seed)
        return frame.pick(column, rows, frame.write(position, values[changed]))

    def _from_donors(self, lineage: Lineage) -> dict[int, Any]:
        """The columns of some output rows that are not interpolated, by position."""
        return {
            position: self._copied(position, lineage.donor_rows(j))
            for j, position in enumerate(self.schema.not_interpolated)
        }

    def _copied(self, position: int, rows: Array) -> Any:
        """Some rows of any column. Arrow and polars pick lists far more slowly than NumPy."""
        vectors = self.frame.vectors.get(position)
        if isinstance(vectors, ListColumn) and not (vectors.fault or self.device.is_gpu):
            return vectors.take(rows)
        return self.frame.rows_of(position, rows)

    def take(self, rows: np.ndarray | Array) -> Any:
        if (whole := self.frame.take(rows)) is not None:
            return whole
        return self.frame.join([self._copied(p, rows) for p in range(self.n_features)])

    def can_split(self, size: int) -> bool:
        return self.frame.has_cheap_slices

    def pack_rows(self) -> None:
        """Columnar libraries' blocks are copies anyway, so they may as well be laid out by row."""
        for i, columns in enumerate(self.columns if self.frame.has_cheap_slices else ()):
            if columns.positions[0] not in self.frame.vectors:
                data, kind = columns.block
                self.columns[i] = columns._replace(block=Block(np.ascontiguousarray(data), kind))

    def assemble(self, blocks: list[Array], lineage: Lineage) -> Any:
        made, whole = self._from_donors(lineage), []
        for columns, block in zip(self.columns, blocks, strict=True):
            if self.frame.takes_block(columns.positions, len(block)):
                whole.append((block, columns.positions))
            else:
                made |= self._write_block(columns, block, lineage)
        return self.frame.join_blocks(made, whole)

    def _transposed(self, block: Array) -> Array:
        device = self.device
        if device.is_gpu or block.flags.f_contiguous:
            return device.xp.ascontiguousarray(block.T)
        out = np.empty(block.shape[::-1], block.dtype)
        device.map(lambda part: np.copyto(out[:, part], block[part].T), device.slices(*block.shape))
        return out

    def row_bytes(self) -> int:
        return self.frame.cell_bytes + self._vector_bytes()

    def _vector_bytes(self) -> int:
        vectors = self.frame.vectors.values()
        return sum(each.width * np.dtype(each.kind).itemsize for each in vectors if not each.fault)

    def label_values(self) -> Array:
        if not self.n_features or any(storage.kind is None for storage in self.frame.storages):
            return np.empty((self.n_rows, self.n_features), object)
        if len(self.columns) == 1 and self.columns[0].missing is None:
            return self.columns[0].block.data
        return self.gather(np.arange(self.n_rows))

    def label_codes(self) -> tuple[np.ndarray, np.ndarray]:
        storage = self.frame.storages[0]
        if storage.kind and not storage.is_rounded and storage.type is not Type.TIME:
            values, nulls = self.frame.read(0)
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
