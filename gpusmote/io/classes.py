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
from gpusmote.io.csv.cell_formats import present
from gpusmote.io.notices import Refusal, listed, progress, say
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

    def y_of(self, rows: np.ndarray) -> np.ndarray:
        return self.labels.classes[self.codes[rows]]

    def rows_of(self, codes: list[int]) -> np.ndarray:
        """The rows of these classes, and one of each other, so that every class keeps its code."""
        is_wanted = np.isin(np.arange(len(self.first_rows)), codes)[self.codes]
        is_wanted[self.first_rows] = True
        return np.flatnonzero(is_wanted)

    def strata(self) -> np.ndarray:
        return self.codes


def labelled(source: Source) -> Source:
    """The source without the rows that have no label, or text that says that they have none."""
    names, lacks, dashes, has_plus = source.roles.targets, [], [], False
    for batch in source.batches(names):
        is_missing, is_dash = np.zeros((2, len(batch)), bool)
        for name in names:
            values = _values(source, batch.select([name]))
            if (
                values.type in (pa.string(), pa.large_string())
                and name not in source.roles.categorical
            ):
                has_plus |= bool(pc.equal(values, "+").true_count)
                is_dash |= np.asarray(pc.equal(values, "-").fill_null(False))
                values = present(values)
            is_missing |= np.asarray(pc.is_null(values, nan_is_null=True))
        lacks.append(is_missing)
        dashes.append(is_dash)
    # Beside "+", a dash is a class.
    is_labelled = ~np.concatenate(lacks) | (np.concatenate(dashes) & has_plus)
    if not is_labelled.any():
        raise Refusal(f"no row has a label in {listed(names)}")
    say(f"left out {source.n_rows - np.count_nonzero(is_labelled):,} rows that have no label")
    return source if is_labelled.all() else source.only(is_labelled)


def read_classes(source: Source) -> Classes:
    """Each batch is coded by itself, and :class:`Labels` merges the batches' distinct labels."""
    name = source.roles.targets[0]
    distinct, batch_codes, counts, first_rows = [], [], [], []
    with progress("reading labels", source.n_rows) as count:
        for start, batch in source.numbered_batches([name]):
            values = _labels(source, batch, start)
            found = values.unique()
            _refuse_too_many(name, len(found))
            codes = pc.index_in(values, found).to_numpy()
            distinct.append(found)
            batch_codes.append(codes.astype(np.min_scalar_type(len(found) - 1)))
            counts.append(np.bincount(codes))
            first_rows.append(start + pc.index_in(found, values).to_numpy().astype(np.int64))
            count(len(batch))
    labels = Labels(as_table(pa.concat_arrays(distinct), Cpu(), "y"), np.concatenate(counts))
    _refuse_too_many(name, len(labels.classes))
    if name not in source.roles.categorical:
        _refuse_misspelled(name, [c for c in labels.classes.tolist() if isinstance(c, str)])
    recodings = np.split(
        labels.codes, np.cumsum([len(found) for found in distinct[:-1]], dtype=int)
    )
    codes = np.concatenate(list(map(np.take, recodings, batch_codes)))
    _, earliest = np.unique(labels.codes, return_index=True)
    return Classes(labels, codes, np.concatenate(first_rows)[earliest])


def _refuse_too_many(name: str, n_classes: int) -> None:
    if n_classes > MOST_CLASSES:
        raise Refusal(
            f"the target {name!r} has over {MOST_CLASSES:,} distinct values, so it is not a column "
            "of classes; for a regression target, use --method smoter"
        )


def _values(source: Source, column: pa.Table) -> Any:
    """The values of one stored column, with null for a cell of text that is blank."""
    values = storage(source.typed(column)[0]).combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if source.is_text and pa.types.is_string(values.type):
        values = pc.utf8_trim_whitespace(values)
        values = pc.if_else(pc.equal(values, ""), None, values)
    return values


def _labels(source: Source, batch: pa.Table, start: int) -> Any:
    values = _values(source, batch)
    if pa.types.is_nested(values.type):
        raise Refusal(
            f"the target {source.roles.targets[0]!r} is {values.type}, not one label a row; for "
            "vectors of 0s and 1s, use --method mlsmote"
        )
    missing = pc.is_null(values, nan_is_null=True)
    if missing.true_count:
        raise Refusal(
            f"data row {start + pc.index(missing, True).as_py() + 1:,} has no label in "
            f"{source.roles.targets[0]!r}; give it one, or pass --drop-unlabelled"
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


def _refuse_misspelled(name: str, labels: list[str]) -> None:
    """Refuse text that says there is no label, or that differs from another only in spelling."""
    first: dict[str, str] = {}
    for label, value in zip(labels, present(pa.array(labels, pa.string())), strict=True):
        is_sign = label == "-" and "+" in labels
        if not (value.is_valid or is_sign):
            raise Refusal(
                f"the target {name!r} has {label!r}, which usually means that a row has no label. "
                "Pass --drop-unlabelled, or name the target in --categorical if it is a class."
            )
        other = first.setdefault(fold(label).rstrip(".,;").strip("'\" "), label)
        if other != label:
            raise Refusal(
                f"the target {name!r} has both {other!r} and {label!r}. Spell them alike, or name "
                "the target in --categorical if they are different classes."
            )
