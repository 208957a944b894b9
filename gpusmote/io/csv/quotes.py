"""Cuts CSV text into blocks of whole rows, with their quotes checked and in RFC 4180's form.

pyarrow splits the blocks. Left to itself, it would take all the rows after a stray quote for one
cell, keep the quotes of a cell that follows a space, and drop the backslashes of ``C:\\data``.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import TextIO

#: A quote that is still open after this many characters is taken to be a stray.
LONGEST_CELL = 1 << 24
#: A quote, and all up to the end of the line that has the next one.
_STRAY = re.compile(r'"[^"]*.*')


class StrayQuote(Exception):
    """Has the text above a quote that is out of place, and what follows it."""


class Quotes:
    """With ``backslashes``, as Spark writes, a quote in a cell follows one and is not doubled."""

    def __init__(self, separator: str, backslashes: bool) -> None:
        self._backslashes = backslashes
        edge = rf"{re.escape(separator)}\r\n"
        at_start, after_space, at_end = f"(?<![^{edge}])", f"(?<=[{edge}] )", f"(?![^{edge}])"
        inside = r'[^"\\]*+(?:\\[\s\S][^"\\]*+)*' if backslashes else '[^"]*+(?:""[^"]*+)*'
        plain_inside = r'[^"\\]*+' if backslashes else inside
        # This is text with no quote, a quoted cell that needs no change, or the quote in 5" disk.
        plain = f'[^"]++|{at_start}"{plain_inside}"{at_end}[^"]*+|(?!{at_start}|{after_space})"'
        self._plain = re.compile(f"(?:{plain}){{1,1000}}")  # The limit bounds the matcher's memory.
        self._closed = re.compile(f'"({inside})" *{at_end}')
        self._open = re.compile(rf'"{inside}\Z')
        #: By size and number, the length of each block that needed no change when it was checked.
        self._checked: dict[tuple[int, int], int] = {}

    def blocks(self, text: TextIO, size: int) -> Iterator[str]:
        """Each has ``size`` characters, and goes on to the end of a row."""
        for number in itertools.count():
            if length := self._checked.get((size, number)):
                yield text.read(length)
            elif start := text.read(size) + text.readline():
                block, is_changed = self._completed(start, text)
                if not is_changed:
                    self._checked[size, number] = len(block)
                yield block
            else:
                return

    def _completed(self, block: str, text: TextIO) -> tuple[str, bool]:
        """The block with the rest of its last cell, and whether any cell had to be rewritten."""
        if '"' not in block:
            return block, False
        pieces, copied, position = [], 0, 0
        while position < len(block):
            if plain := self._plain.match(block, position):
                position = plain.end()
            elif cell := self._closed.match(block, position):
                pieces += [block[copied:position].removesuffix(" "), self._standard(cell[1])]
                copied = position = cell.end()
            elif self._may_close(block, position) and (more := _read_to_quote(text)):
                block += more
            else:
                raise StrayQuote(block[:position], _STRAY.findall(block, position)[0])
        return "".join([*pieces, block[copied:]]), bool(pieces)

    def _may_close(self, block: str, position: int) -> bool:
        return len(block) - position < LONGEST_CELL and bool(self._open.match(block, position))

    def _standard(self, inside: str) -> str:
        if self._backslashes:
            inside = re.sub(r'\\(["\\])', r"\1", inside).replace('"', '""')
        return f'"{inside}"'


def _read_to_quote(text: TextIO) -> str:
    """The next lines, up to the first that has a quote."""
    lines, size = [], 0
    while size < LONGEST_CELL and (line := text.readline()):
        lines.append(line)
        size += len(line)
        if '"' in line:
            break
    return "".join(lines)
