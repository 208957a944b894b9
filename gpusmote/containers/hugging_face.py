"""Hugging Face datasets and their columns, which are Arrow tables with features and a format."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.containers import as_table
from gpusmote.containers.arrow import ArrowTable, is_nested
from gpusmote.containers.arrow_vectors import MOST_ITEMS
from gpusmote.containers.base import Table
from gpusmote.containers.vectors import ListColumn, VectorColumn
from gpusmote.devices import Device

_ROWS_AT_ONCE, _FEWEST_CHUNK_ROWS = 8192, 16
# A column is compared with y in these first rows before all of it is read.
_FIRST_ROWS = 64


def _stored_rows(dataset: Any) -> Any:
    """The rows of a dataset in its own order, as an Arrow table."""
    view = dataset.with_format("arrow")
    parts = []
    for start in range(0, max(len(view), 1), _ROWS_AT_ONCE):
        part = view[start : start + _ROWS_AT_ONCE]
        # After a shuffle or a selection, each row arrives as a chunk of its own.
        is_scattered = any(c.num_chunks * _FEWEST_CHUNK_ROWS > len(c) for c in part.columns)
        # Large cells, such as images, may be more than one chunk can hold.
        can_join = is_scattered and part.nbytes <= MOST_ITEMS
        parts.append(part.combine_chunks() if can_join else part)
    return pa.concat_tables(parts)


def _holds_class_labels(feature: Any) -> bool:
    inner = getattr(feature, "feature", None)
    return _holds_class_labels(inner) if inner else isinstance(feature, datasets.ClassLabel)


def _host_labels(y: Table) -> np.ndarray:
    """A y in any container as an array: flat for one label a row, and else a matrix."""
    with y.scope():
        if y.n_features == 1 and not y.vector_columns():
            classes, codes = y.label_codes()
            return classes.take(codes)
        values = y.gather(np.arange(y.n_rows))
        return values.toarray() if y.sparse else y.device.download(values)


class DatasetTable(ArrowTable):
    """The stored values are read, whatever the format. Output is in memory, with that format."""

    as_floats = ".cast_column(name, datasets.Value('float64'))"

    def __init__(self, dataset: Any, device: Device) -> None:
        super().__init__(_stored_rows(dataset), device)
        self._features, self._format, self._split = dataset.features, dataset.format, dataset.split
        self._credits = {
            name: getattr(dataset.info, name)
            for name in ("description", "citation", "homepage", "license")
        }
        self._names = self.data.column_names
        shown = self._names if self._format["output_all_columns"] else self._format["columns"]
        self._hidden = {p for p, name in enumerate(self._names) if name not in shown}

    def has_category_type(self, position: int) -> bool:
        return _holds_class_labels(self._features[self._names[position]])

    def kind(self, position: int) -> str | None:
        return None if self.has_category_type(position) else super().kind(position)

    def as_vectors(self, position: int) -> VectorColumn | None:
        return None if self.has_category_type(position) else super().as_vectors(position)

    def leave_out_labels(self, y: Table) -> None:
        """The labels are known by their values, since y is often a list or an array of them."""
        if self.n_features > 1:
            labels = _host_labels(y)
            self.label_columns = [p for p in range(self.n_features) if self._holds(p, labels)]

    def _holds(self, position: int, labels: np.ndarray) -> bool:
        column, vectors = self.column(position), self.vectors.get(position)
        if labels.ndim == 2:
            if vectors is None or vectors.fault or vectors.width != labels.shape[1]:
                return False
            return np.array_equal(vectors.values[0][np.arange(self.n_rows)], labels)
        if is_nested(column.type):
            return False
        return all(
            np.array_equal(column[:n].to_numpy(), labels[:n]) for n in (_FIRST_ROWS, self.n_rows)
        )

    def with_labels(self, output: Any, y: Any) -> Any:
        if not self.label_columns:
            return output
        labels, columns = _host_labels(as_table(y, self.device, "y")), _stored_rows(output).columns
        for position in self.label_columns:
            vectors, kind = self.vectors.get(position), super().kind(position)
            if isinstance(vectors, ListColumn):
                columns[position] = vectors.write(labels.astype(vectors.kind), None)
            elif kind:
                values = labels if kind.startswith("float") else labels.round()
                columns[position] = self.write(position, values.astype(kind))
        return self.join(columns)

    def declare(
        self, categorical: Sequence[int] | None, method: str, excluded: Sequence[int] = ()
    ) -> None:
        """Columns that the format hides, and that of the labels, are excluded too."""
        unmeasured = sorted({*excluded, *self._hidden, *self.label_columns})
        super().declare(categorical, method, unmeasured)

    def join(self, columns: list[Any]) -> Any:
        # Cached results of `map` go by fingerprint. The input's, which its schema may hold, must
        # not carry over, and a random one saves hashing all the rows.
        dataset = datasets.Dataset(
            pa.Table.from_arrays(columns, schema=self.data.schema.remove_metadata()),
            datasets.DatasetInfo(features=self._features, **self._credits),
            self._split,
            fingerprint=uuid.uuid4().hex[:16],
        )
        shown = self._format["columns"]
        # Naming all columns would hide those that the user adds later.
        dataset.set_format(**self._format | {"columns": None if shown == self._names else shown})
        return dataset

    def take(self, rows: Any) -> Any:
        return self.join([self.copied(position, rows) for position in range(self.n_features)])


class ColumnTable(DatasetTable):
    """A ``Column``, which comes back as the column of a dataset that has no other."""

    as_one_column = "X.source.select_columns(X.column_name)"

    def __init__(self, column: Any, device: Device) -> None:
        self.name, path, dataset = column.column_name, [column.column_name], column.source
        while isinstance(dataset, datasets.Column):
            path.insert(0, dataset.column_name)
            dataset = dataset.source
        values = _stored_rows(dataset.with_format("arrow").select_columns(path[0])).column(0)
        values = pc.struct_field(values, path[1:]) if path[1:] else values
        info = datasets.DatasetInfo(features=datasets.Features({self.name: column.features}))
        alone = datasets.Dataset(pa.table({self.name: values}), info, fingerprint=uuid.uuid4().hex)
        if self.name in dataset.format["columns"] or path[1:]:
            alone.set_format(dataset.format["type"], **dataset.format["format_kwargs"])
        super().__init__(alone, device)
        self.shape = (len(values),)

    def join(self, columns: list[Any]) -> Any:
        return datasets.Column(super().join(columns), self.name)


def is_transformed(column: Any) -> bool:
    """Whether a column's values are computed by the user's function, and are not those stored."""
    if isinstance(column, datasets.Column):
        return is_transformed(column.source)
    return column.format["type"] == "custom"
