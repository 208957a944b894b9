"""Reads the column of groups, keeping four bytes for each row."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.columnar.parquet_types import storage
from gpusmote.io.csv.cell_formats import present
from gpusmote.io.notices import Refusal
from gpusmote.io.source import Source


def read_groups(source: Source) -> np.ndarray | None:
    """Each row's group as a code, in order of first appearance. None if no column is named."""
    name, encoded = source.roles.group, []
    if name is None:
        return None
    for start, batch in source.numbered_batches([name]):
        values = storage(batch[0]).combine_chunks()
        if pa.types.is_nested(values.type):
            raise Refusal(f"--groups names {name!r}, which is {values.type}, not one value a row")
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if source.is_text:
            values = pc.utf8_trim_whitespace(values)
        reads_marks = source.is_text and name not in source.roles.categorical
        missing = pc.is_null(present(values) if reads_marks else values, nan_is_null=True)
        if missing.true_count:
            row = pc.index(missing, True).as_py()
            mark = values[row].as_py() if reads_marks else None
            other = (
                f"; if {mark!r} is a group, name the column in --categorical too" if mark else ""
            )
            raise Refusal(
                f"data row {source.numbers[start + row] + 1:,} has no group in {name!r}. Remove "
                f"such rows, or give each a group of its own{other}."
            )
        encoded.append(values.dictionary_encode())
    chunks = pa.chunked_array(encoded).unify_dictionaries().chunks
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
