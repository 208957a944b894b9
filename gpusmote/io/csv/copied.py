"""Finds the CSV columns that are only copied, and whose cells a type would merge or change."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.csv.cell_formats import CellFormat, Number
from gpusmote.io.source import Source

#: Beside each other, as 3.9 and 3.10 are, these show that a last zero is more than padding.
_ONE_DECIMAL, _LAST_ZERO = r"[.,]\d$", r"[.,]\d+0$"


def needing_text(source: Source, cell_formats: dict[str, CellFormat]) -> set[str]:
    """The columns in which two different cells have one value, or a last zero counts.

    Each value has one standard cell, which its format writes. So of two cells with one value, at
    least one is irregular, and only the irregular cells need to be held in memory.
    """
    if not cell_formats:
        return set()
    irregular: dict[str, list[Any]] = {name: [] for name in cell_formats}
    patterns: dict[str, set[str]] = {name: set() for name in cell_formats}
    for batch in source.batches(list(cell_formats)):
        for name, cell_format in cell_formats.items():
            cells = batch[name].unique().drop_null()
            differs = pc.not_equal(_standard(cells, cell_format), cells).fill_null(True)
            irregular[name].append(cells.filter(differs))
            if isinstance(cell_format, Number) and not cell_format.whole:
                for pattern in (_ONE_DECIMAL, _LAST_ZERO):
                    if pc.match_substring_regex(cells, pattern).true_count:
                        patterns[name].add(pattern)

    found, twins = set(), {}
    for name, parts in irregular.items():
        standard = _standard(pa.chunked_array(parts).unique(), cell_formats[name])
        if len(patterns[name]) == 2 or len(standard.unique()) < len(standard):
            found.add(name)
        elif len(standard):
            twins[name] = standard
    if twins:
        for batch in source.batches(list(twins)):
            found |= {n for n in twins if pc.any(pc.is_in(twins[n], batch[n].unique())).as_py()}
    return found


def _standard(cells: Any, cell_format: CellFormat) -> Any:
    return pa.chunked_array([cell_format.write(cell_format.read(cells))]).combine_chunks()
