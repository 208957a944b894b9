"""Reads the column of groups by the rule for labels, keeping four bytes for each row."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.classes import key_values, refuse_misspelled, says_missing
from gpusmote.io.notices import Refusal
from gpusmote.io.source import Source


def read_groups(source: Source) -> np.ndarray | None:
    """Each row's group as a code, in order of first appearance. None if no column is named."""
    name, encoded = source.roles.group, []
    if name is None:
        return None
    for start, batch in source.scan("reading groups", [name]):
        values = key_values(source, batch)
        if pa.types.is_nested(values.type):
            raise Refusal(f"--groups names {name!r}, which is {values.type}, not one value a row")
        if (row := pc.index(says_missing(source, name, values), True).as_py()) >= 0:
            cell = batch[0][row].as_py()
            advice = f"; if {cell!r} is a group, name the column in --categorical too"
            raise Refusal(
                f"data row {source.numbers[start + row] + 1:,} has no group in {name!r}. Remove "
                "such rows, or give each a group of its own"
                f"{advice if isinstance(cell, str) and cell.strip() else ''}."
            )
        encoded.append(values.dictionary_encode())
    chunks = pa.chunked_array(encoded).unify_dictionaries().chunks
    refuse_misspelled(source, name, chunks[0].dictionary, "groups")
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
