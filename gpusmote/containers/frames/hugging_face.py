"""Hugging Face datasets and their columns, which are Arrow tables with features and a format.

- Output has the input's features and format. If it has interpolated rows it is in memory, with a
  new fingerprint and no cache file. Otherwise it is a ``select`` of the input.
- ``ClassLabel`` columns are categories, and columns that the format hides are excluded.
- A column that says what y says is not measured, and agrees with y in the output. See
  :mod:`~gpusmote.containers.frames.label_forms`.
- A dataset is read as it is stored, and its ``with_transform`` function carries over to the output.
  A ``Column`` under such a function is read as the list of the values that it shows.
"""

from __future__ import annotations

import functools
import uuid
from dataclasses import replace
from decimal import Decimal
from typing import Any, Self

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.containers.base import Table
from gpusmote.containers.frames.arrow import ArrowFrame
from gpusmote.containers.frames.base import CATEGORY, Storage
from gpusmote.containers.frames.label_forms import LabelForms, as_numbers
from gpusmote.containers.frames.table import FrameTable
from gpusmote.containers.vectors.arrow import MOST_ITEMS
from gpusmote.devices import Device
from gpusmote.schema import Schema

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
    """A y in any container as a matrix."""
    with y.scope():
        if y.n_features == 1 and not y.schema.widths:
            classes, codes = y.label_codes()
            if isinstance(classes[0], Decimal):
                classes = classes.astype(np.float64)
            return classes.take(codes)[:, None]
        values = y.gather(np.arange(y.n_rows))
        return values.toarray() if y.sparse else y.device.download(values)


class DatasetFrame(ArrowFrame):
    """The stored values are read, whatever the format. Output has that format.

    A shuffled dataset is a stored table and a list of row numbers. A column is copied into that
    order only when it is read, and output that only repeats or drops rows is another such list.
    """

    names: list[str]
    as_floats = ".cast_column(name, datasets.Value('float64'))"
    has_cheap_slices = False  # A slice of a dataset is a dict.

    def __init__(self, dataset: Any, device: Device) -> None:
        self._dataset, self._stored = dataset, dataset.with_format("arrow")
        # `data` has only the first rows, which give the types.
        super().__init__(self._stored[:_FIRST_ROWS], device)
        self.shape = dataset.shape
        self._read: dict[int, Any] = {}
        self._features, self._format, self._split = dataset.features, dataset.format, dataset.split
        self._credits = {
            name: getattr(dataset.info, name)
            for name in ("description", "citation", "homepage", "license")
        }
        shown = self.names if self._format["output_all_columns"] else self._format["columns"]
        #: The positions of the columns that the format hides.
        self.hidden = [p for p, name in enumerate(self.names) if name not in shown]

    def column(self, position: int) -> Any:
        if position not in self._read:
            alone = self._stored.select_columns(self.names[position])
            self._read[position] = _stored_rows(alone).column(0)
        return self._read[position]

    def storage(self, position: int) -> Storage:
        is_labels = _holds_class_labels(self._features[self.names[position]])
        return CATEGORY if is_labels else super().storage(position)

    def join(self, columns: list[Any]) -> Any:
        # Cached results of `map` go by fingerprint. The input's, which its schema may hold, must
        # not carry over, and a random one saves hashing all the rows.
        dataset = datasets.Dataset(
            pa.Table.from_arrays(columns, schema=self.data.schema.remove_metadata()),
            datasets.DatasetInfo(features=self._features, **self._credits),
            self._split,
            fingerprint=uuid.uuid4().hex[:16],
        )
        return self._with_format(dataset)

    def _with_format(self, dataset: Any) -> Any:
        shown = self._format["columns"]
        # Naming all columns would hide those that the user adds later.
        dataset.set_format(**self._format | {"columns": None if shown == self.names else shown})
        return dataset

    def take(self, rows: Any) -> Any:
        if self._dataset.list_indexes():  # A dataset with a search index refuses to select.
            return None
        return self._with_format(self._dataset.select(rows, keep_in_memory=True))


class ColumnFrame(DatasetFrame):
    """A ``Column``, which comes back as the column of a dataset that has no other."""

    as_one_column = "X.source.select_columns(X.column_name)"

    def __init__(self, column: Any, device: Device) -> None:
        self.name, path, dataset = column.column_name, [column.column_name], column.source
        while isinstance(dataset, datasets.Column):
            path.insert(0, dataset.column_name)
            dataset = dataset.source
        alone = dataset.with_format(None).select_columns(path[0])
        if path[1:]:
            table = pa.table({self.name: pc.struct_field(_stored_rows(alone).column(0), path[1:])})
            info = datasets.DatasetInfo(features=datasets.Features({self.name: column.features}))
            alone = datasets.Dataset(table, info, fingerprint=uuid.uuid4().hex)
        if self.name in dataset.format["columns"] or path[1:]:
            alone.set_format(dataset.format["type"], **dataset.format["format_kwargs"])
        super().__init__(alone, device)
        self.shape = (len(alone),)

    def join(self, columns: list[Any]) -> Any:
        return datasets.Column(super().join(columns), self.name)

    def take(self, rows: Any) -> Any:
        selected = super().take(rows)
        return None if selected is None else datasets.Column(selected, self.name)


class DatasetTable(FrameTable):
    """A dataset holds its labels, and its format may hide columns. Neither is measured."""

    frame: DatasetFrame

    @functools.cached_property
    def untyped_schema(self) -> Schema:
        return super().untyped_schema.without(self.frame.hidden)

    def marking_labels(self, y: Table) -> Self:
        """The labels are known by their values, since y is often a list or an array of them."""
        forms, marked = LabelForms(_host_labels(y)), type(self)(self.frame)
        found = {
            position: form
            for position, start in enumerate(self.frame.data.columns)
            if forms.might_hold(start) and (form := forms.form_of(self.frame.column(position)))
        }
        if len(found) < self.n_features:  # Otherwise X is a function of y, and is all there is.
            schema = self.untyped_schema.without(labels=list(found))
            marked.untyped_schema = replace(schema, label_forms=found)
        return marked

    def _vector_bytes(self) -> int:
        # Vectors that nothing has read will only be selected, which takes no room.
        return super()._vector_bytes() if "vectors" in vars(self.frame) else 0

    def with_labels(self, output: Any, y: Table) -> Any:
        if not self.schema.labels:
            return output
        labels, columns = _host_labels(y), _stored_rows(output).columns
        for position in self.schema.labels:
            # Batches that were pickled by 0.3.0 name no forms, and knew only that one.
            form = self.schema.label_forms.get(position, as_numbers)
            columns[position] = form(columns[position], labels)
        return self.frame.join(columns)


def is_transformed(column: Any) -> bool:
    """Whether a column's values are computed by the user's function, and are not those stored."""
    if isinstance(column, datasets.Column):
        return is_transformed(column.source)
    return column.format["type"] == "custom"
