"""Splits one CSV file into a header and cells of text."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpusmote.io.csv.header import SEPARATORS, find_header
from gpusmote.io.csv.quotes import Quotes, StrayQuote
from gpusmote.io.notices import Refusal
from gpusmote.io.options import FileOptions
from gpusmote.io.source import Part, batch_bytes, batch_rows, matches, refuse_repeats, target_names
from gpusmote.io.storage import foreign
from gpusmote.io.storage.names import compression_of

_MOST_TITLE_LINES = 50
_GZIP_MAGIC = b"\x1f\x8b"
_BOM = "\ufeff"


class EmptyFile(Refusal):
    """The file has not even a header."""


class UsesBackslashes(Exception):
    """A file turned out to escape its quotes as Spark does, so all are to be read again."""


class CsvFile:
    """If ``verbatim``, a space after each separator is kept."""

    def __init__(self, part: Part, options: FileOptions, verbatim: bool) -> None:
        self.part, self._options, self._verbatim = part, options, verbatim
        #: Whether a quote inside a cell follows a backslash, and is not doubled.
        self.backslashes = False
        with part.path.open("rb") as start:  # Objects in a bucket often have no extension.
            is_gzip = start.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        self._compression = "gzip" if is_gzip else compression_of(part.name)

    def read_header(self) -> None:
        """Find the separator and the columns."""
        name, options = self.part.name, self._options
        with self._open() as text:
            lines = [text.readline() for _ in range(options.skip_lines + _MOST_TITLE_LINES)]
        self.has_bom, lines[0] = lines[0].startswith(_BOM), lines[0].removeprefix(_BOM)
        lines[: options.skip_lines] = ["\n"] * options.skip_lines
        foreign.refuse_by_start(name, "".join(lines))
        target = target_names(options)[0]
        is_named = not options.no_header and not matches(target, self.part.keys)
        separators = options.separator or SEPARATORS
        found = find_header(name, lines, target if is_named else None, separators, self.backslashes)
        if not found:
            raise EmptyFile(f"{name} is empty")
        self._first_line, self.separator, cells = found
        self._quotes = Quotes(self.separator, self.backslashes)
        #: The header's line, from 1, if text above it is left out.
        self.below_title = found.line + 1 if "".join(lines[: found.line]).strip() else None
        line = lines[found.line]
        is_spaced = line.count(self.separator) == line.count(f"{self.separator} ")
        self._trims = is_spaced and not self._verbatim
        self.names = positions = list(map(str, range(len(cells))))
        with contextlib.closing(self._tables(positions, block_size=1)) as tables:
            first = next(tables)
        #: The header's cells, and the columns' names. A column with none is named by its position.
        self.header = positions if options.no_header else [c[0].as_py() or "" for c in first]
        unnamed = {i: f"column{i}" for i, cell in enumerate(self.header) if not cell.strip()}
        self.names = [unnamed.get(i, cell) for i, cell in enumerate(self.header)]
        self.unnamed = list(unnamed.values())
        refuse_repeats(name, self.names)

    def rows(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Those columns of the rows below the header, in batches."""
        schema = pa.schema(dict.fromkeys(self.names, pa.string()))
        size, start = batch_rows(schema), 0 if self._options.no_header else 1
        # Half of a batch's bytes are left for the cells' offsets.
        for table in self._tables(names, block_size=batch_bytes(schema) // 2):
            yield from (table.slice(row, size) for row in range(start, len(table), size))
            start = 0

    @contextlib.contextmanager
    def _open(self) -> Iterator[TextIO]:
        name, encoding = self.part.name, self._options.encoding
        try:
            with self.part.read_as("CSV") as path:
                stream = pa.input_stream(path, self._compression)
                with io.TextIOWrapper(stream, encoding, newline="") as text:
                    yield text
        except UnicodeError:
            raise Refusal(
                f"{name}: the text is not {encoding}. Pass --encoding, such as cp1252 or utf-16 "
                "for a file from Windows, or save the file as CSV UTF-8."
            ) from None

    def _tables(self, names: Sequence[str], block_size: int) -> Generator[pa.Table, None, None]:
        """The header and all below it, but for empty rows."""
        line = self._first_line + 1
        with self._open() as text:
            text.read(len(_BOM) if self.has_bom else 0)
            for _ in range(self._first_line):
                text.readline()
            try:
                for block in self._quotes.blocks(text, block_size):
                    table = self._split(block, line, names)
                    if _empty_rows(table).true_count:  # They may have text in other columns.
                        table = self._split(block, line, self.names)
                        table = table.filter(pc.invert(_empty_rows(table))).select(names)
                    if self._trims:
                        table = pa.table([pc.utf8_ltrim(cells, " ") for cells in table], names)
                    if len(table):
                        yield table
                    line += _count_lines(block)
            except StrayQuote as stray:
                above, row = stray.args
                cause = "a quote is out of place"
                raise self._fault(line + _count_lines(above), row, cause) from None

    def _split(self, block: str, line: int, names: Sequence[str]) -> pa.Table:
        """Those columns of a block that starts at that line of the file."""
        misfits = []

        def on_misfit(row: Any) -> str:
            if not row.text.replace(self.separator, "").strip():
                return "skip"
            misfits.append(row)
            return "error"

        data = block.encode()
        try:
            return csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(use_threads=False, block_size=len(data), column_names=self.names),
                csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_misfit
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=names,
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            if not misfits:
                raise
        row = misfits[0]
        if found := re.search(rf"(?<![^\r\n]){re.escape(row.text)}(?![^\r\n])", block):
            line += _count_lines(block[: found.start()])
        cause = f"the row should have {row.expected_columns} cells, and has {row.actual_columns}"
        raise self._fault(line, row.text, cause)

    def _fault(self, line: int, row: str, cause: str) -> Exception:
        if '\\"' in row and not self.backslashes:
            return UsesBackslashes()
        return Refusal(f"{self.part.name}, line {line:,}: {cause}, in {row.strip()[:60]!r}")


def _empty_rows(table: pa.Table) -> pa.Array:
    empty = pa.repeat(True, len(table))
    for column in table.itercolumns():
        blank = pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
        if not (empty := pc.and_(empty, blank.combine_chunks())).true_count:
            break
    return empty


def _count_lines(text: str) -> int:
    return text.count("\n") or text.count("\r")
