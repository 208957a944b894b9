"""Reads Parquet and Arrow files, whose columns have types, as one data set."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.containers import as_table
from gpusmote.containers.frames.arrow import index_columns, is_nested
from gpusmote.devices import Cpu
from gpusmote.io.columnar import parquet_types, schemas
from gpusmote.io.columnar.ipc import IpcFile
from gpusmote.io.columnar.levels import Levels
from gpusmote.io.columnar.parquet import ParquetFile
from gpusmote.io.digit_dates import DigitDate, find_digit_dates
from gpusmote.io.notices import Refusal, listed, say
from gpusmote.io.options import FileOptions
from gpusmote.io.source import Part, Source, batch_rows, joined, partition_keys, target_names
from gpusmote.schema import Schema, Type

_File = ParquetFile | IpcFile


class ColumnarSource(Source):
    """With ``fixed_levels``, as an Arrow output needs, no batch has a dictionary of its own."""

    def __init__(
        self, name: str, parts: list[Part], options: FileOptions, fixed_levels: bool
    ) -> None:
        self.name = name
        files = [IpcFile(part) if part.format == "arrow" else ParquetFile(part) for part in parts]
        # The writer of a part with no rows could only guess at its types.
        self._files = files = [file for file in files if file.n_rows] or files[:1]
        self.n_rows = sum(file.n_rows for file in files)
        varied = schemas.differing([file.schema for file in files]) if files[1:] else set()
        stored = schemas.merged(
            [file.part.name for file in files], [_without_guesses(file, varied) for file in files]
        )
        self._fields = dict(zip(stored.names, stored, strict=True))
        keys = partition_keys([file.part for file in files], stored.names)
        self._keys = {key: _as_integers(values) for key, values in keys.items()}
        self._fields |= {key: pa.field(key, values.type) for key, values in self._keys.items()}
        # Each row group may have levels of its own, and together they may outgrow a narrow index.
        is_narrow = any(pa.types.is_dictionary(t) and t.bit_width < 32 for t in stored.types)
        self._levels = self._find_levels() if fixed_levels or is_narrow or files[1:] else {}
        for column, levels in self._levels.items():
            self._fields[column] = self._fields[column].with_type(levels.type)
        self.schema = pa.schema(self._fields.values(), stored.metadata)

        targets = target_names(options)
        self._assign(options, targets, [n for n in index_columns(stored) if n not in targets])
        self._assign_implied_roles(set(self._keys).union(*(file.categories for file in files)))
        if self.n_rows <= batch_rows(self.schema):
            self._keep_if_whole(next(self.batches(), None))
        self._dates = self._find_dates(options)
        extensions = {f.name for f in self.schema if isinstance(f.type, pa.BaseExtensionType)}
        #: The columns that a sampler sees in another type.
        self._converted = extensions.union(self._dates)

    def _find_levels(self) -> dict[str, Levels]:
        names = [name for name, field in self._fields.items() if pa.types.is_dictionary(field.type)]
        found: dict[str, list[pa.Array]] = {name: [] for name in names}
        for file in self._files:
            stored = [f for f in file.schema if f.name in found and pa.types.is_dictionary(f.type)]
            for batch in file.batches(pa.schema(stored)) if stored else ():
                for name, column in zip(batch.schema.names, batch.columns, strict=True):
                    if not found[name] or found[name][-1] != column.dictionary:
                        found[name].append(column.dictionary)
        return {name: Levels(self._fields[name].type, each) for name, each in found.items()}

    def _find_dates(self, options: FileOptions) -> dict[str, DigitDate]:
        """The features that are stored as numbers but are dates, such as 20240131."""
        small = self._files[0].small_numbers
        names = [n for n in self.undeclared if n not in small and _may_be_dates(self._fields[n])]
        return find_digit_dates(self, [] if self.only_copies else names, _as_text, options)

    def _assign_implied_roles(self, marked: set[str]) -> None:
        """Make categories of the ``marked`` columns, and exclude the ids among the others."""
        ids, codes = [], []
        for field in map(self._fields.__getitem__, self.undeclared):
            extension = parquet_types.extension_name(field)
            if field.name in marked:
                self.roles.categorical.append(field.name)
                if pa.types.is_primitive(field.type):
                    codes.append(field.name)
            elif extension == parquet_types.UUID:
                ids.append(field.name)
            elif extension == parquet_types.JSON:
                self.roles.excluded.append(field.name)
            elif extension not in (None, parquet_types.PERIOD) and not is_nested(field.type):
                # Only for a period or a tensor is it known what lies between two stored values.
                self.roles.categorical.append(field.name)
        if codes:
            say(f"saved as categories or partitions: {listed(codes)}; --numeric overrules that")
        if ids == self.features:  # Nothing else is left to measure.
            self.roles.categorical.extend(ids)
        else:
            self.roles.excluded.extend(ids)
            self.ids = ids
        self._assign_by_name(self._types_by_value())

    def _types_by_value(self) -> Schema:
        """The features' schema. With no rows, every float that is named like an id seems whole."""
        names, schema = self.features, _schema_of(self.empty().select(self.features))
        whole = [
            p for p in schema.of_type(Type.INTEGER) if _may_have_fractions(self._fields[names[p]])
        ]
        types = dict(schema.types)
        for batch in self.batches([names[p] for p in whole]) if whole else ():
            for i in set(range(len(whole))).difference(_schema_of(batch).types):
                types.pop(whole[i], None)
        return dataclasses.replace(schema, types=types)

    def measured(self, table: pa.Table) -> pa.Table:
        if not self._converted:
            return table
        columns = list(map(parquet_types.storage, table.columns))
        for i, name in enumerate(table.column_names):
            if name in self._dates:
                columns[i] = self._dates[name].read(_as_text(columns[i]))
        return pa.Table.from_arrays(columns, table.column_names)

    def restored(self, table: pa.Table) -> pa.Table:
        if not self._converted:
            return table
        columns, names = table.columns, table.column_names
        for i, name in enumerate(names):
            if name in self._dates:
                columns[i] = self._dates[name].write(self._dates[name].rounded(columns[i]))
        return pa.Table.from_arrays(columns, schema=pa.schema([self._fields[n] for n in names]))

    def _read_batches(self, columns: Sequence[str] | None) -> Iterator[pa.Table]:
        schema = pa.schema([self._fields[name] for name in columns]) if columns else self.schema
        files = (self._read(number, schema) for number in range(len(self._files)))
        return joined(itertools.chain.from_iterable(files), schema)

    def _read(self, number: int, schema: pa.Schema) -> Iterator[pa.Table]:
        """Some columns of one file, in the data set's types."""
        file, start = self._files[number], 0
        present, spaced = set(file.schema.names), schemas.index_range(file.schema)
        # Where no stored column is wanted, one is read to count the rows.
        inside = [field for field in schema if field.name in present] or [file.schema.field(0)]
        for batch in filter(len, file.batches(pa.schema(inside))):
            rows, start = np.arange(start, start + len(batch)), start + len(batch)
            if batch.schema == schema and not self._levels:
                yield pa.Table.from_batches([batch], schema)
                continue
            arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
            arrays |= {key: pa.repeat(each[number], len(rows)) for key, each in self._keys.items()}
            if spaced:
                arrays[spaced["name"]] = pa.array(spaced["start"] + spaced["step"] * rows)
            absent = pa.nulls(len(rows))
            made = [self._conformed(arrays.get(f.name, absent), f, file) for f in schema]
            yield pa.Table.from_arrays(made, schema=schema)

    def _conformed(self, column: pa.Array, field: pa.Field, file: _File) -> pa.Array:
        if column.null_count == len(column) and column.type != field.type:
            column = pa.nulls(len(column))
        if field.name in self._levels:
            return self._levels[field.name].encode(column)
        if column.type == field.type:
            return column
        if pa.types.is_null(column.type):
            return pa.nulls(len(column), field.type)
        try:
            if pa.types.is_dictionary(column.type) and not pa.types.is_dictionary(field.type):
                return column.dictionary.cast(field.type).take(column.indices)
            return column.cast(field.type)
        except pa.ArrowException as error:
            raise Refusal(
                f"{field.name!r} is {field.type} in other files, which cannot hold its values in "
                f"{file.part.name}: {error}"
            ) from None


def _schema_of(rows: pa.Table) -> Schema:
    return as_table(rows, Cpu(), "X").schema


def _may_have_fractions(field: pa.Field) -> bool:
    return pa.types.is_floating(field.type) or getattr(field.type, "scale", 0) > 0


def _without_guesses(file: _File, names: set[str]) -> pa.Schema:
    """Its schema, with no type for those of these columns that hold only nulls.

    Their writer had to guess one: pandas takes floats, DuckDB integers and polars text.
    """
    fields = [field for field in file.schema if field.name in names]
    if not fields:
        return file.schema
    empty = {field.name for field in fields}
    for batch in file.batches(pa.schema(fields)):
        if not (empty := {name for name in empty if batch[name].null_count == len(batch)}):
            break
    fields = [pa.field(f.name, pa.null()) if f.name in empty else f for f in file.schema]
    return pa.schema(fields, file.schema.metadata)


def _as_integers(text: pa.Array) -> pa.Array:
    """Integers if that loses nothing, and else the text."""
    with contextlib.suppress(pa.ArrowInvalid):
        if text.cast(pa.int64()).cast(pa.string()) == text:
            return text.cast(pa.int64())
    return text


def _may_be_dates(field: pa.Field) -> bool:
    """pandas saves whole numbers as float64 when one is missing."""
    is_wide_integer = pa.types.is_integer(field.type) and field.type.bit_width >= 32
    is_number = is_wide_integer or pa.types.is_float64(field.type)
    return is_number and not parquet_types.extension_name(field)


def _as_text(numbers: Any) -> Any:
    """Whole numbers in digits, with no exponent, and a null for a NaN."""
    numbers = pc.if_else(pc.is_null(numbers, nan_is_null=True), None, numbers)
    with contextlib.suppress(pa.ArrowInvalid):
        numbers = numbers.cast(pa.int64())
    return numbers.cast(pa.string())
