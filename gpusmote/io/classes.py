"""Reads the target column, keeping one or two bytes for each row."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.containers import as_table
from gpusmote.core.targets.base import Labels
from gpusmote.devices import Cpu
from gpusmote.io.columnar.parquet_types import storage
from gpusmote.io.notices import Refusal, progress
from gpusmote.io.source import Source, fold

MOST_CLASSES = 65_536


class Classes(NamedTuple):
    #: The classes and the size of each. It knows nothing of single rows.
    labels: Labels
    #: Each row's index among the classes, and the first row of each class.
    codes: np.ndarray
    first_rows: np.ndarray

    @property
    def y(self) -> np.ndarray:
        return self.labels.classes[self.codes]


def read_classes(source: Source) -> Classes:
    name, seen, parts, first_rows, start = source.roles.targets[0], None, [], [], 0
    counts = np.zeros(MOST_CLASSES, np.int64)
    with progress("reading labels", source.n_rows) as count:
        for batch in source.batches([name]):
            values = _labels(source, batch, start)
            known = values[:0] if seen is None else seen
            # Arrow keeps values in the order in which it meets them, so no code changes.
            seen = pa.chunked_array([known, values]).unique()
            fresh = seen[len(known) :]
            if len(seen) > MOST_CLASSES:
                raise Refusal(
                    f"the target {name!r} has over {MOST_CLASSES:,} distinct values, so it is "
                    "not a column of classes; for a regression target, use --method smoter"
                )
            if len(fresh):
                first_rows.append(start + pc.index_in(fresh, values).to_numpy().astype(np.int64))
            parts.append(
                pc.index_in(values, seen).to_numpy().astype(np.min_scalar_type(len(seen) - 1))
            )
            counts[: len(seen)] += np.bincount(parts[-1], minlength=len(seen))
            start += len(batch)
            count(len(batch))
    assert seen is not None
    if source.is_text and name not in source.roles.categorical:
        _refuse_lookalikes(name, seen)
    labels = Labels(as_table(seen, Cpu(), "y"), repeats=counts[: len(seen)])
    order = labels.codes.argsort()
    codes = np.concatenate([labels.codes.take(part) for part in parts])
    return Classes(labels, codes, np.concatenate(first_rows)[order])


def _labels(source: Source, batch: pa.Table, start: int) -> Any:
    values = storage(source.typed(batch)[0]).combine_chunks()
    if pa.types.is_nested(values.type):
        raise Refusal(
            f"the target {source.roles.targets[0]!r} is {values.type}, not one label a row; for "
            "vectors of 0s and 1s, use --method mlsmote"
        )
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if source.is_text and pa.types.is_string(values.type):
        values = pc.utf8_trim_whitespace(values)
        values = pc.if_else(pc.equal(values, ""), None, values)
    missing = pc.is_null(values, nan_is_null=True)
    if missing.true_count:
        raise Refusal(
            f"data row {start + pc.index(missing, True).as_py() + 1:,} has no label in "
            f"{source.roles.targets[0]!r}; remove that row, or give it one"
        )
    if pa.types.is_floating(values.type):
        with contextlib.suppress(pa.ArrowInvalid):  # which also makes 0.0 and -0.0 one class
            return values.cast(pa.int64())
        whole = pc.equal(values, pc.floor(values))
        raise Refusal(
            f"the target {source.roles.targets[0]!r} is continuous (it has "
            f"{values[max(0, pc.index(whole, False).as_py())]}), so it is not a column of classes; "
            "for a regression target, use --method smoter"
        )
    return values


def _refuse_lookalikes(name: str, labels: Any) -> None:
    first: dict[str, Any] = {}
    for label in labels.to_pylist():
        if (other := first.setdefault(fold(str(label)), label)) != label:
            raise Refusal(
                f"the target {name!r} has both {other!r} and {label!r}. Spell them alike, or name "
                "the target in --categorical if they are different classes."
            )
