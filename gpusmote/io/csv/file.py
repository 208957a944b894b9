"""Splits one CSV file into a header and cells of text. DuckDB finds the separator and splits."""

from __future__ import annotations

import argparse
import contextlib
import glob
import io
import itertools
import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.csv import duck, line_ends
from gpusmote.io.notices import Refusal, listed
from gpusmote.io.source import (
    Part,
    batch_rows,
    fold,
    matches,
    multilabel_advice,
    refuse_repeats,
    target_names,
)

_MOST_TITLE_LINES, _MOST_REJECTS = 50, 10_000
_LINE_BYTES, _LINE_BYTES_PER_COLUMN = 2_000_000, 1000
#: Quotes are those of RFC 4180 and there are no comments: a wrong guess at either loses data.
_DIALECT = """$path, compression=$compression, skip=$skip, encoding=$encoding, quote=$quote,
    escape=$quote, comment=''"""
_GZIP_MAGIC = b"\x1f\x8b"
_SNIFF = f"""SELECT Delimiter, Columns FROM sniff_csv({_DIALECT}, header=true, all_varchar=true,
    ignore_errors=true, strict_mode=false, sample_size=2048)"""
_READ = f"""FROM read_csv({_DIALECT}, delim=$separator, columns=$columns, header=false,
    auto_detect=false, hive_partitioning=false, allow_quoted_nulls=false,
    max_line_size=$line_bytes, store_rejects=true, rejects_limit={_MOST_REJECTS})"""
_REJECTS = "SELECT line, csv_line, error_message FROM reject_errors ORDER BY line"


class Unsplit(Refusal):
    """The file could not be split into a header and rows."""


class EmptyFile(Refusal):
    """The file has not even a header."""


class CsvFile:
    """If ``verbatim``, a space after each separator is kept. ``scratch`` gives a private folder."""

    def __init__(
        self, part: Part, options: argparse.Namespace, scratch: Callable[[], Path], verbatim: bool
    ) -> None:
        self.part, self._scratch, self._verbatim = part, scratch, verbatim
        self._has_header, self._skipped = not options.no_header, options.skip_lines
        #: The name by which the header is known, unless it is the first line in any case.
        target = target_names(options)[0]
        self._target = target if self._has_header and not matches(target, part.keys) else None
        try:
            self._open(part.path.absolute(), options.encoding)
        except Unsplit:
            if not self.mend_line_ends():
                raise

    def mend_line_ends(self) -> bool:
        """If the file mixes CRLF and LF, read a copy from now on, and say so."""
        if self._file != self.part.path.absolute():
            return False
        with self._connect(), self._text() as text:
            if not line_ends.are_mixed(text):
                return False
        copy = self._scratch() / "rows.csv"
        with self._connect(), self._text() as text:
            line_ends.copy_with_lf(text, copy)
        self._open(copy, "utf-8")
        return True

    def _open(self, file: Path, encoding: str) -> None:
        """Find the separator and the columns."""
        self._file, pattern = file, glob.escape(str(file))
        with file.open("rb") as start:  # Objects in a bucket often have no extension to say so.
            self._is_gzip = start.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        self._settings: dict[str, Any] = {"path": pattern, "encoding": encoding}
        self._settings["compression"] = "gzip" if self._is_gzip else "auto"
        with self._connect() as connection:
            found = connection.execute("FROM glob(?)", [pattern]).fetchall()
            if [Path(name) for (name,) in found] != [file]:
                raise Refusal(f"{file} has both a backslash and *, ? or [ in its name; rename it")
            self._find_header(connection)
        with contextlib.closing(self._cells()) as tables:
            if not (first := next(tables, None)):
                raise Unsplit(f"{self.part.name}: a quote is out of place, in or above the header")
        cells = [column[0].as_py() or "" for column in first.columns]
        if self._target and not matches(self._target, cells):
            raise Unsplit(f"{self.part.name}: its header cannot be read; remove what is above it")
        if self._target and self._target.isdecimal() and _looks_like_row(cells):
            raise Refusal(
                f"{self.part.name}: the line with {self._target!r} looks like data, not a header. "
                "Pass --no-header, and name columns by their position, from 0. If that line is a "
                "header after all, pass --skip-lines 1 too."
            )
        #: Whether a space follows each separator, and so is no part of a value.
        self._spaced = not self._verbatim and all(cell.startswith(" ") for cell in cells[1:])
        #: The header's cells, and the columns' names. A column with none is named by its position.
        self.header = [cell.lstrip(" ") for cell in cells] if self._spaced else cells
        if not self._has_header:
            self.header = list(map(str, range(len(cells))))
        unnamed = {i: f"column{i}" for i, name in enumerate(self.header) if not name.strip()}
        self.names = [unnamed.get(i, name) for i, name in enumerate(self.header)]
        self.unnamed = list(unnamed.values())
        refuse_repeats(self.part.name, self.names)

    @contextlib.contextmanager
    def _connect(self) -> Iterator[Any]:
        try:
            with duck.connect() as connection:
                yield connection
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
            raise Unsplit(f"{self.part.name}: {self._cause(str(error))}") from None

    def _text(self) -> io.TextIOWrapper:
        stream = pa.input_stream(self._file, "gzip" if self._is_gzip else "detect")
        return io.TextIOWrapper(stream, self._settings["encoding"], newline="")

    def _cause(self, fault: str) -> str:
        """DuckDB's account of a fault, without its advice on options that only it has."""
        text = re.split(r"Possible (?:fixes|Solution)|The search space|\n\s*file = ", fault)[0]
        if re.search(r"not \S+ encoded|codec can't decode|start with BOM", text):
            encoding = self._settings["encoding"]
            return f"the text is not {encoding}; pass --encoding, or save the file as CSV UTF-8"
        if "invalid state" in text:
            return "a quote is out of place"
        return " ".join(text.removeprefix("Invalid Input Error: ").split())

    def _find_header(self, connection: Any) -> None:
        """The header is the first line that has the target among other cells."""
        with self._text() as text:
            top = [text.readline(1 << 20) for _ in range(self._skipped + _MOST_TITLE_LINES)]
        self.has_bom = top[0].startswith("\ufeff")
        # DuckDB skips rows, and a title's cell may span lines.
        above = [0, *itertools.accumulate(end for _, end in line_ends.row_ends(top))]
        top[: self._skipped] = ["\n"] * self._skipped
        filled = [i for i, line in enumerate(top) if line.strip("\ufeff,;|\t \r\n")]
        if not filled:
            raise EmptyFile(f"{self.part.name} is empty")
        target = self._target
        named = [i for i in filled if target and fold(target) in fold(top[i].replace('""', '"'))]
        skips = sorted({above[filled[0]], *named, *(above[i] for i in named)})
        widest: list[str] = []
        # A stray quote hides the separator. Found without quotes, it lets reading name the line.
        for quote, skip in itertools.product(['"', ""], skips):
            self._settings |= {"skip": skip, "quote": '"'}
            found = connection.execute(_SNIFF, self._settings | {"quote": quote})
            self.separator, columns = found.fetchone()
            names = [column["name"] for column in columns]  # made up, where a cell is empty
            names = [n for n in names if not re.fullmatch(r"column\d+", n) or n in top[skip]]
            self._width = len(columns)
            if not target or (len(names) > 1 and matches(target, names)):
                #: The header's row, from 1, if text above it is left out.
                self.below_title = skip + 1 if skip > filled[0] else None
                self._refuse_rows_above(top[:skip])
                return
            widest = max(widest, names, key=len)
        raise Unsplit(
            f"{self.part.name} has no header with {target!r} and other columns, separated by "
            f"commas, semicolons, tabs or bars; it starts with {listed(widest, 40)}. If it has no "
            "header, pass --no-header and name columns by their position, from 0"
            f"{multilabel_advice(str(target))}."
        )

    def _refuse_rows_above(self, lines: list[str]) -> None:
        """A line as full as the header, with a number in it, is a row and not a title."""
        for number, line in enumerate(lines, 1):
            cells = [cell for part in line.split(self.separator) if (cell := part.strip('" \r\n'))]
            has_number = any(re.fullmatch(r"[-+]?[\d.,]*\d", cell) for cell in cells)
            if has_number and len(cells) >= self._width:
                raise Refusal(
                    f"{self.part.name}: line {number} looks like data, but the header is line "
                    f"{len(lines) + 1}. Move the header to the top, or remove what is above it; "
                    "if there is no header, pass --no-header."
                )

    def _cells(self) -> Generator[pa.Table, None, None]:
        """The header and all below it, but for empty rows."""
        columns = {f"c{i}": "VARCHAR" for i in range(self._width)}
        # DuckDB's batches are a few of its longest lines, and each costs time for every column.
        line_bytes = max(_LINE_BYTES, _LINE_BYTES_PER_COLUMN * self._width)
        settings = self._settings | {"separator": self.separator, "columns": columns}
        settings["line_bytes"] = line_bytes
        size = batch_rows(pa.schema([(name, pa.string()) for name in columns]))
        with self._connect() as connection:
            for batch in _stream(connection, settings, size):
                empty = pa.repeat(True, len(batch))
                for column in batch.columns:
                    blank = pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
                    if not (empty := pc.and_(empty, blank)).true_count:
                        break
                yield pa.table(batch.filter(pc.invert(empty)) if empty.true_count else batch)
            # Empty rows of another width are among DuckDB's rejects, and alone are forgiven.
            rejects = connection.execute(_REJECTS).fetchall()
            for line, text, fault in rejects:
                if text.replace(self.separator, "").strip() or len(rejects) >= _MOST_REJECTS:
                    raise Unsplit(f"{self.part.name}, line {line:,}: {self._cause(fault)}")

    def rows(self) -> Iterator[pa.Table]:
        for number, table in enumerate(self._cells()):
            if self._has_header and not number:
                table = table.slice(1)
            columns = table.columns
            if self._spaced:
                columns = [pc.utf8_ltrim(column, " ") for column in columns]
            if len(table):
                yield pa.Table.from_arrays(columns, self.names)


def _looks_like_row(cells: list[str]) -> bool:
    """Whole numbers may name columns, but not with fractions or repeats, or in no order."""
    cells = [cell.strip() for cell in cells if cell.strip()]
    has_fraction = any(re.fullmatch(r"[-+]?\d*[.,]\d+", cell) for cell in cells)
    if all(re.fullmatch(r"[-+]?\d+", cell) for cell in cells):
        numbers = list(map(int, cells))
        # A target is often moved to one end.
        if not any(run == sorted(run) for run in (numbers[1:], numbers[:-1])):
            return True
    return has_fraction or len(set(cells)) < len(cells)


def _stream(connection: Any, settings: dict[str, Any], size: int) -> Any:
    """Settings go in as variables, since a query with parameters is run to its end at once."""
    for name, value in settings.items():
        connection.execute(f'SET VARIABLE "{name}" = ?', [value])
    return connection.sql(re.sub(r"\$(\w+)", r"getvariable('\1')", _READ)).to_arrow_reader(size)
