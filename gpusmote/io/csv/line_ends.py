"""Tells the line ends between CSV rows, which DuckDB needs all alike, from those inside cells."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

#: A quote at the start of a cell, what follows it, and the closing quote if the line has it.
_QUOTED = re.compile(r'(?<![^\ufeff,;|\t]) ?"(?:[^"]++|"")*+("?)')


def row_ends(lines: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each line, and whether a row ends with it."""
    inside = False
    for line in lines:
        if '"' in line:
            # A cell that an earlier line left open is read as if it opened here.
            closing_quotes = _QUOTED.findall('"' + line if inside else line)
            inside = bool(closing_quotes) and not closing_quotes[-1]
        yield line, not inside


def are_mixed(text: TextIO) -> bool:
    while text.read(1 << 20) and not isinstance(text.newlines, tuple):
        pass
    return isinstance(text.newlines, tuple)


def copy_with_lf(text: TextIO, path: Path) -> None:
    """Every row ends in LF, and every cell keeps its text."""
    with path.open("w", encoding="utf-8", newline="") as copy:
        copy.writelines(line.rstrip("\r\n") + "\n" if end else line for line, end in row_ends(text))
