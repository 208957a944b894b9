"""Reads the target column, keeping one or two bytes for each row.

Labels and groups are keys, and one rule reads both. Keys are compared by value, so 7 is 7.0. Text
that usually means "no value" is missing, and two keys that differ only in spelling are an error.
In a column that ``--categorical`` names, all text is taken as it is.
"""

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
from gpusmote.io.notices import Refusal, listed, say
from gpusmote.io.source import Source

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
            values = key_values(source, batch.select([name]))
            is_missing |= np.asarray(says_missing(source, name, values))
            if _is_read_as_text(source, name, values):
                has_plus |= bool(pc.equal(values, "+").true_count)
                is_dash |= np.asarray(pc.equal(values, "-").fill_null(False))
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
    for start, batch in source.scan("reading labels", [name]):
        values = _labels(source, batch, start)
        found = values.unique()
        _refuse_too_many(name, len(found))
        codes = pc.index_in(values, found).to_numpy()
        distinct.append(found)
        batch_codes.append(codes.astype(np.min_scalar_type(len(found) - 1)))
        counts.append(np.bincount(codes))
        first_rows.append(start + pc.index_in(found, values).to_numpy().astype(np.int64))
    every = pa.concat_arrays(distinct)
    labels = Labels(as_table(every, Cpu(), "y"), np.concatenate(counts))
    _refuse_too_many(name, len(labels.classes))
    _refuse_marks(source, name, every)
    refuse_misspelled(source, name, every.unique(), "classes")
    ends = np.cumsum([len(found) for found in distinct])
    recodings = np.split(labels.codes, ends[:-1])
    codes = np.concatenate(list(map(np.take, recodings, batch_codes)))
    _, earliest = np.unique(labels.codes, return_index=True)
    return Classes(labels, codes, np.concatenate(first_rows)[earliest])


def _refuse_too_many(name: str, n_classes: int) -> None:
    if n_classes > MOST_CLASSES:
        raise Refusal(
            f"the target {name!r} has over {MOST_CLASSES:,} distinct values, so it is not a column "
            "of classes; for a regression target, use --method smoter"
        )


def key_values(source: Source, column: pa.Table) -> Any:
    """The values of one stored column, with null for a cell of text that is blank."""
    values = storage(source.keys(column)).combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if source.is_text and pa.types.is_string(values.type):
        values = pc.utf8_trim_whitespace(values)
        values = pc.if_else(pc.equal(values, ""), None, values)
    return values


def _is_read_as_text(source: Source, name: str, values: Any) -> bool:
    return values.type in (pa.string(), pa.large_string()) and name not in source.roles.categorical


def says_missing(source: Source, name: str, values: Any) -> Any:
    """Which of a column's keys are missing, or are text that says so."""
    is_text = _is_read_as_text(source, name, values)
    return pc.is_null(present(values) if is_text else values, nan_is_null=True)


def _labels(source: Source, batch: pa.Table, start: int) -> Any:
    values = key_values(source, batch)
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


def _refuse_marks(source: Source, name: str, labels: Any) -> None:
    for label in labels.filter(says_missing(source, name, labels)).to_pylist():
        if not (label == "-" and "+" in labels.to_pylist()):
            raise Refusal(
                f"the target {name!r} has {label!r}, which usually means that a row has no label. "
                "Pass --drop-unlabelled, or name the target in --categorical if it is a class."
            )


def refuse_misspelled(source: Source, name: str, distinct: Any, plural: str) -> None:
    """Refuse keys that differ only in case, spaces, quotes, closing punctuation or idle zeros."""
    if not _is_read_as_text(source, name, distinct):
        return
    plain = pc.replace_substring_regex(pc.utf8_lower(distinct), r"[\s\pZ]+", " ")
    plain = pc.utf8_trim(pc.utf8_rtrim(plain, " .,;"), "'\" ")
    plain = pc.replace_substring_regex(plain, r"^0*(\d+)(\.0+)?$", r"\1")
    firsts = distinct.take(pc.index_in(plain, plain))
    if (i := pc.index(pc.equal(firsts, distinct), False).as_py()) >= 0:
        raise Refusal(
            f"the column {name!r} has both {firsts[i].as_py()!r} and {distinct[i].as_py()!r}. "
            f"Spell them alike, or name the column in --categorical if they are different {plural}."
        )
