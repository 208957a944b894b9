"""Reads CSV. DuckDB finds the separator and splits the cells, which stay text until asked for."""

from __future__ import annotations

import argparse
import contextlib
import glob
import io
import itertools
import re
import shutil
import tempfile
import weakref
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io import duck, line_ends
from gpusmote.io.cell_formats import TEXT, CellFormat, DateOptions, Number
from gpusmote.io.console import Refusal, listed, progress, say
from gpusmote.io.copied import needing_text
from gpusmote.io.digit_dates import find_digit_dates
from gpusmote.io.identifiers import is_id
from gpusmote.io.source import Source, batch_rows, fold, matches
from gpusmote.io.survey import Survey

_MOST_TITLE_LINES, _MOST_REJECTS = 50, 10_000
#: Quotes are those of RFC 4180 and there are no comments: a wrong guess at either loses data.
_DIALECT = "$path, skip=$skip, encoding=$encoding, quote=$quote, escape=$quote, comment=''"
_SNIFF = f"""SELECT Delimiter, Columns FROM sniff_csv({_DIALECT}, header=true, all_varchar=true,
    ignore_errors=true, strict_mode=false, sample_size=2048)"""
_READ = f"""FROM read_csv({_DIALECT}, delim=$separator, columns=$columns, header=false,
    auto_detect=false, hive_partitioning=false, allow_quoted_nulls=false,
    store_rejects=true, rejects_limit={_MOST_REJECTS})"""
_REJECTS = "SELECT line, csv_line, error_message FROM reject_errors ORDER BY line"


class _Unsplit(Refusal):
    """The file could not be split into a header and rows."""


class CsvSource(Source):
    """If ``verbatim``, the output is CSV too, so columns that are only copied need no type."""

    is_text = True

    def __init__(self, path: Path, options: argparse.Namespace, verbatim: bool) -> None:
        self.path, self.files = path, [path]
        try:
            self._scan(path.absolute(), options.encoding, options, verbatim)
        except _Unsplit:
            with self._connect(), self._text() as text:
                if not line_ends.are_mixed(text):
                    raise
            copy = Path(tempfile.mkdtemp(prefix="gpusmote-")) / "rows.csv"
            weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
            with self._connect(), self._text() as text:
                line_ends.copy_with_lf(text, copy)
            self._scan(copy, "utf-8", options, verbatim)

    def _scan(self, file: Path, encoding: str, options: argparse.Namespace, verbatim: bool) -> None:
        """Find the columns, their roles and their formats."""
        self._file, pattern = file, glob.escape(str(file))
        self._settings: dict[str, Any] = {"path": pattern, "encoding": encoding}
        with self._connect() as connection:
            found = connection.execute("FROM glob(?)", [pattern]).fetchall()
            if [Path(name) for (name,) in found] != [file]:
                raise Refusal(f"{file} has both a backslash and *, ? or [ in its name; rename it")
            self._find_header(connection, options.target)
        with contextlib.closing(self._cells()) as cells:
            if not (first := next(cells, None)):
                raise _Unsplit(f"{self.path}: a quote is out of place, in or above the header")
        #: The header's cells. A column that has none is named by its position.
        self.header = [column[0].as_py() or "" for column in first.columns]
        if not matches(options.target, self.header):
            raise _Unsplit(f"{self.path}: its header cannot be read; remove what is above it")
        #: Whether a space follows each separator, and so is no part of a value.
        self._spaced = not verbatim and all(name.startswith(" ") for name in self.header[1:])
        self.header = [name.lstrip(" ") for name in self.header] if self._spaced else self.header
        unnamed = {i: f"column{i}" for i, name in enumerate(self.header) if not name.strip()}
        self._names = [unnamed.get(i, name) for i, name in enumerate(self.header)]
        self.schema = pa.schema([(name, pa.string()) for name in self._names])
        excluded = [*options.exclude, *unnamed.values()]
        self._assign(options.target, options.categorical, excluded, options.numeric)
        surveys = self._survey(options, verbatim)
        if self._below_title:
            say(f"the header is line {self._below_title}; what is above it is left out")
        for name in [survey.name for survey in surveys if survey.fitting is None]:
            if name in self.features:
                self.roles.excluded.append(name)
            elif name in unnamed.values():  # only a separator at the end of each line
                self.schema = self.schema.remove(self.schema.names.index(name))
                self.roles.excluded.remove(name)
        types = {survey.name: survey.likely_type for survey in surveys}
        self._assign_ids([name for name in self.undeclared if is_id(name, types[name])])
        self.cell_formats = self._cell_formats(surveys, DateOptions.of(options), verbatim)

    @contextlib.contextmanager
    def _connect(self) -> Iterator[Any]:
        try:
            with duck.connect() as connection:
                yield connection
        except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
            raise _Unsplit(f"{self.path}: {self._cause(str(error))}") from None

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self._file), self._settings["encoding"], newline="")

    def _cause(self, fault: str) -> str:
        """DuckDB's account of a fault, without its advice on options that only it has."""
        text = re.split(r"Possible (?:fixes|Solution)|The search space|\n\s*file = ", fault)[0]
        if re.search(r"not \S+ encoded|codec can't decode|start with BOM", text):
            encoding = self._settings["encoding"]
            return f"the text is not {encoding}; pass --encoding, or save the file as CSV UTF-8"
        if "invalid state" in text:
            return "a quote is out of place"
        return " ".join(text.removeprefix("Invalid Input Error: ").split())

    def _find_header(self, connection: Any, target: str) -> None:
        """The header is the first line that has the target among other cells."""
        with self._text() as text:
            top = [text.readline(1 << 20) for _ in range(_MOST_TITLE_LINES)]
        filled = [i for i, line in enumerate(top) if line.strip("\ufeff,;|\t \r\n")]
        if not filled:
            raise Refusal(f"{self.path} is empty")
        self.has_bom = top[0].startswith("\ufeff")
        named = [i for i in filled if fold(target) in fold(top[i].replace('""', '"'))]
        # DuckDB skips rows, and a title's cell may span lines.
        above = [0, *itertools.accumulate(end for _, end in line_ends.row_ends(top))]
        skips = sorted({filled[0], *named, *(above[i] for i in named)})
        widest: list[str] = []
        # A stray quote hides the separator. Found without quotes, it lets reading name the line.
        for quote, skip in itertools.product(['"', ""], skips):
            self._settings |= {"skip": skip, "quote": '"'}
            found = connection.execute(_SNIFF, self._settings | {"quote": quote})
            self.separator, columns = found.fetchone()
            names = [column["name"] for column in columns]  # made up, where a cell is empty
            names = [n for n in names if n in top[skip] or not re.fullmatch(r"column\d+", n)]
            self._width = len(columns)
            if len(names) > 1 and matches(target, names):
                #: The header's row, from 1, if text above it is left out.
                self._below_title = skip + 1 if skip > filled[0] else None
                self._refuse_rows_above(top[:skip])
                return
            widest = max(widest, names, key=len)
        raise _Unsplit(
            f"{self.path} has no header with {target!r} and other columns, separated by commas, "
            f"semicolons, tabs or bars; it starts with {listed(widest, 40)}"
        )

    def _refuse_rows_above(self, lines: list[str]) -> None:
        """A line as full as the header, with a number in it, is a row and not a title."""
        for number, line in enumerate(lines, 1):
            cells = [cell for part in line.split(self.separator) if (cell := part.strip('" \r\n'))]
            has_number = any(re.fullmatch(r"[-+]?[\d.,]*\d", cell) for cell in cells)
            if has_number and len(cells) >= self._width:
                raise Refusal(
                    f"{self.path}: line {number} looks like data, but the header is line "
                    f"{len(lines) + 1}. Move the header to the top, or remove what is above it."
                )

    def _cells(self) -> Generator[pa.Table, None, None]:
        """The header and all below it, but for empty rows."""
        columns = {f"c{i}": "VARCHAR" for i in range(self._width)}
        settings = self._settings | {"separator": self.separator, "columns": columns}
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
                    raise _Unsplit(f"{self.path}, line {line:,}: {self._cause(fault)}")

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        for number, table in enumerate(self._cells()):
            rows = table.slice(0 if number else 1).rename_columns(self._names)
            if self._spaced:
                rows = pa.table({name: pc.utf8_ltrim(rows[name], " ") for name in self._names})
            if len(rows):
                yield rows.select(columns or self.schema.names)

    def _survey(self, options: argparse.Namespace, verbatim: bool) -> list[Survey]:
        """Read the whole file once, to count its rows and look at every cell."""
        marks = {"point": ".", "comma": ",", None: ".,"}[options.decimal]
        declared = {*self.roles.categorical, *self.roles.excluded}
        names = [name for name in self.schema.names if not (verbatim and name in declared)]
        surveys = [Survey(name, marks, DateOptions.of(options)) for name in names]
        self.n_rows = 0
        with progress("checking", None) as count, ThreadPoolExecutor(pa.cpu_count()) as pool:
            for batch in self.batches():
                cells = [batch[name] for name in names]
                list(pool.map(Survey.add, surveys, cells, itertools.repeat(self.n_rows)))
                self.n_rows += len(batch)
                count(len(batch))
        return surveys

    def _cell_formats(
        self, surveys: list[Survey], dates: DateOptions, verbatim: bool
    ) -> dict[str, CellFormat]:
        """Choose each column's format, with what the others show of decimal marks and dates."""
        declared, undeclared = {*self.roles.categorical, *self.roles.excluded}, set(self.undeclared)
        numbers = [s.name for s in surveys if s.is_number and s.has("date-sized")]
        numbers = [name for name in numbers if name in undeclared]
        digit_dates = find_digit_dates(self, numbers, lambda cells: cells, dates)
        measured = [survey for survey in surveys if survey.name not in declared]
        marks_seen = {survey.mark for survey in measured if survey.mark}
        orders = {first for s in measured if len(s.day_first) == 1 for first in s.day_first}
        cell_formats = dict.fromkeys(self.schema.names, TEXT) | digit_dates
        for survey in surveys:
            name = survey.name
            if name in digit_dates or (verbatim and name in declared):
                continue
            # With nothing else to go by, 1.234 is a decimal, unless semicolons hint otherwise.
            usual = set() if survey.has(",") or self.separator == ";" else {"."}
            try:
                cell_format = survey.decide(marks_seen or usual, orders, name in self.roles.numeric)
            except Refusal:
                if name in declared or name == self.roles.target:
                    continue
                raise
            # As a category 1.10 is not 1.1, and as an id +44 is not 44.
            lossy = name in self.roles.categorical and cell_format != Number(whole=True)
            if not (lossy or (name in declared and survey.has("plus"))):
                cell_formats[name] = cell_format
            if survey.is_code and cell_format == TEXT and name in undeclared:
                say(f"{name!r} has leading zeros, so it is a category; --numeric overrules that")
        copied = {
            name: cell_format
            for name, cell_format in cell_formats.items()
            if name in declared and name not in self.roles.numeric and cell_format != TEXT
        }
        return cell_formats | dict.fromkeys(needing_text(self, copied), TEXT)

    def typed(self, table: pa.Table) -> pa.Table:
        return pa.table(
            {name: self.cell_formats[name].read(table[name]) for name in table.column_names}
        )

    def stored(self, table: pa.Table) -> pa.Table:
        return pa.table(
            {name: self.cell_formats[name].write(table[name]) for name in table.column_names}
        )

    def restored(self, table: pa.Table) -> pa.Table:
        return pa.table(
            {name: self.cell_formats[name].rounded(table[name]) for name in table.column_names}
        )

    def measured(self, table: pa.Table) -> pa.Table:
        """Categories that differ only in the spaces around them take the first one's spelling."""
        columns = {}
        for name, column in zip(table.column_names, self.typed(table).columns, strict=True):
            if self.cell_formats[name] == TEXT:
                trimmed = pc.utf8_trim_whitespace(column).fill_null("")
                column = column.take(pc.index_in(trimmed, trimmed))
            columns[name] = column
        return pa.table(columns)


def _stream(connection: Any, settings: dict[str, Any], size: int) -> Any:
    """Settings go in as variables, since a query with parameters is run to its end at once."""
    for name, value in settings.items():
        connection.execute(f'SET VARIABLE "{name}" = ?', [value])
    return connection.sql(re.sub(r"\$(\w+)", r"getvariable('\1')", _READ)).to_arrow_reader(size)
