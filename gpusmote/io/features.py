"""Turns stored rows into a sampler's X, and what the sampler makes back into the file's terms."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.containers import Table, as_table
from gpusmote.containers.frames.arrow import NUMBERS_KEY
from gpusmote.devices import Cpu
from gpusmote.io.notices import Refusal, listed, say
from gpusmote.io.source import Source
from gpusmote.schema import assign_roles
from gpusmote.schema.selection import select_columns

_SPARK_VECTOR = {"type", "size", "indices", "values"}


class FileFeatures:
    """X has the source's columns. Those in :attr:`copied` keep their stored cells."""

    def __init__(self, source: Source) -> None:
        self.source, self.names = source, source.features
        #: The columns for the sampler's ``exclude``: the excluded ones, and the target.
        self.copied = list(dict.fromkeys([*source.roles.excluded, *source.roles.targets]))
        empty = source.measured(source.empty().select(self.names))
        self._types = dict(zip(self.names, empty.schema.types, strict=True))
        schema = as_table(empty, Cpu(), "X").schema
        text = [self.names[i] for i in schema.text]
        #: The columns of equal-length lists of numbers.
        self.vectors = [self.names[i] for i in schema.widths]
        #: These can only be copied, as the random samplers copy every column.
        self._records = [name for name in text if pa.types.is_nested(self._types[name])]
        if clash := [name for name in source.roles.numeric if name in text]:
            raise Refusal(f"--numeric names {listed(clash)}, which does not hold numbers")
        declared = set(source.roles.categorical).intersection(self.names)
        if clash := [name for name in self.vectors if name in declared]:
            raise Refusal(f"--categorical names {listed(clash)}, which holds vectors")
        every = declared.union(text).difference(self._records)
        self.categories = [name for name in self.names if name in every]
        # A sampler knows these for categories, whatever they look like, by a dictionary type.
        self._encoded = {name for name in declared if not pa.types.is_dictionary(self._types[name])}
        # The source has settled what names decide, as `--numeric` asks, so the sampler must not.
        by_name = {self.names[i] for i in assign_roles(schema).by_name}
        self._numbers = sorted(by_name - every)

    def as_input(self, stored: pa.Table) -> pa.Table:
        self._refuse_records()
        features = stored.select(self.names)
        measured = self.source.measured(features)
        if measured is features and not self._encoded and not self._numbers:
            return stored
        columns = dict(zip(stored.column_names, stored.columns, strict=True))
        columns |= zip(self.names, measured.columns, strict=True)
        for name in self._encoded:
            columns[name] = pc.dictionary_encode(columns[name])
        metadata = {NUMBERS_KEY: json.dumps(self._numbers)}
        return pa.Table.from_arrays(list(columns.values()), list(columns), metadata=metadata)

    def _refuse_records(self) -> None:
        for name in self._records:
            kind = self._types[name]
            if pa.types.is_struct(kind) and {field.name for field in kind} == _SPARK_VECTOR:
                raise Refusal(
                    f"{name!r} holds Spark ML's vectors. In Spark, convert it with "
                    "pyspark.ml.functions.vector_to_array; or name it in --exclude."
                )
        if self._records:
            raise Refusal(f"{listed(self._records)} holds lists or records; name it in --exclude")

    def values(self, X: pa.Table) -> pa.Table:
        """The features of some rows that a sampler made, as the source's ``typed`` gives them."""
        table = X.select(self.names)
        if self._encoded:
            table = pa.Table.from_arrays(table.columns, schema=pa.schema(self._types))
        return self.source.restored(table)

    def header(self, stored: pa.Table) -> Table:
        """Some rows as a table that knows which of its numbers are measured."""
        table = as_table(self.as_input(stored), Cpu(), "X")
        copied = select_columns(table.schema, self.copied, "exclude")
        return table.with_schema(assign_roles(table.schema, copied))

    def vector_widths(self, stored: pa.Table) -> list[int]:
        """The length of the vectors in each such column. Raises if a row has another, or none."""
        if not self.vectors:
            return []
        table = as_table(self.source.measured(stored.select(self.names)), Cpu(), "X")
        for position in table.schema.widths:
            table.check_vectors(position)
        return list(table.schema.widths.values())

    def note_missing(self, X: pa.Table) -> None:
        categories = set(self.categories)
        numbers = X.select([name for name in self.names if name not in categories])
        columns = zip(numbers.column_names, numbers.columns, strict=True)
        if names := [name for name, column in columns if any(_has_gaps(column))]:
            say(
                f"missing numbers are kept, in {listed(names)}: the search fills each from a "
                "random row of its class, and a new row lacks what its seed row lacks. --missing "
                "raise refuses them"
            )


def _has_gaps(column: Any) -> Iterator[bool]:
    """For each chunk, whether it has a null or a NaN."""
    for chunk in column.chunks:
        if pa.types.is_nested(chunk.type):
            chunk = pc.list_flatten(chunk, recursive=True)
        is_float = pa.types.is_floating(chunk.type)
        yield bool(chunk.null_count or (is_float and np.isnan(chunk.to_numpy()).any()))
