"""Finds the CSV columns that are only copied, and whose cells a type would merge or change."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.cli.source import Source
from gpusmote.cli.spelling import Number, Spelling

#: Beside each other, as 3.9 and 3.10 are, these show that a last zero is more than padding.
_ONE_DECIMAL, _LAST_ZERO = r"[.,]\d$", r"[.,]\d+0$"


def needing_text(source: Source, spellings: dict[str, Spelling]) -> set[str]:
    """The columns in which two different cells have one value, or a last zero counts.

    Each value has one standard cell, which its spelling writes. So of two cells with one value, at
    least one is irregular, and only the irregular cells need to be held in memory.
    """
    if not spellings:
        return set()
    irregular: dict[str, list[Any]] = {name: [] for name in spellings}
    patterns: dict[str, set[str]] = {name: set() for name in spellings}
    for batch in source.batches(list(spellings)):
        for name, spelling in spellings.items():
            cells = batch[name].unique().drop_null()
            differs = pc.not_equal(_standard(cells, spelling), cells).fill_null(True)
            irregular[name].append(cells.filter(differs))
            if isinstance(spelling, Number) and not spelling.whole:
                patterns[name] |= {
                    pattern
                    for pattern in (_ONE_DECIMAL, _LAST_ZERO)
                    if pc.match_substring_regex(cells, pattern).true_count
                }

    found, twins = set(), {}
    for name, parts in irregular.items():
        standard = _standard(pa.chunked_array(parts).unique(), spellings[name])
        if len(patterns[name]) == 2 or len(standard.unique()) < len(standard):
            found.add(name)
        elif len(standard):
            twins[name] = standard
    if twins:
        for batch in source.batches(list(twins)):
            found |= {n for n in twins if pc.any(pc.is_in(twins[n], batch[n].unique())).as_py()}
    return found


def _standard(cells: Any, spelling: Spelling) -> Any:
    return pa.chunked_array([spelling.write(spelling.read(cells))]).combine_chunks()
