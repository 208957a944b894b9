"""Reads CSV files as one data set. Cells stay text until their values are asked for."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.csv.cell_formats import TEXT, CellFormat, Number
from gpusmote.io.csv.copied import needing_text
from gpusmote.io.csv.file import CsvFile, EmptyFile, UsesBackslashes
from gpusmote.io.csv.survey import ColumnSurvey
from gpusmote.io.digit_dates import find_digit_dates
from gpusmote.io.notices import Refusal, progress, say
from gpusmote.io.options import FileOptions
from gpusmote.io.source import (
    Part,
    Source,
    joined,
    partition_keys,
    refuse_other_columns,
    target_names,
)
from gpusmote.schema import Schema
from gpusmote.schema.names import is_unnamed_index


class CsvSource(Source):
    """If ``verbatim``, the output is CSV too, so columns that are only copied need no type."""

    is_text = True

    def __init__(self, name: str, parts: list[Part], options: FileOptions, verbatim: bool) -> None:
        self.name = name
        #: Whether the target holds numbers, and so may not fall back on being text.
        self._needs_numbers = options.method in ("smoter", "mlsmote")
        files = [CsvFile(part, options, verbatim) for part in parts]
        try:
            self._scan(files, options, verbatim)
        except UsesBackslashes:
            for file in files:
                file.backslashes = True
            self._scan(files, options, verbatim)

    def _scan(self, files: list[CsvFile], options: FileOptions, verbatim: bool) -> None:
        """Find the columns, their roles and their formats."""
        self.files: list[CsvFile] = []
        for file in files:
            with contextlib.suppress(EmptyFile):  # Spark writes one for an empty partition.
                file.read_header()
                self.files.append(file)
        if not self.files:
            raise Refusal(f"{self.name} is empty")
        first = self.files[0]
        # A first column with no name is an index, which pandas may have written to only some files.
        unnamed = [name for name in first.unnamed if all(name in f.names for f in self.files)]
        dropped = {name for file in self.files for name in file.unnamed[:1]} - set(unnamed)
        dropped &= {"column0"}
        for file in self.files[1:]:
            refuse_other_columns(first.part.name, first.names, file.part.name, file.names, dropped)
        names = [name for name in first.names if name not in dropped]
        #: The header's cells, of which some may be empty.
        self.header = first.header[len(first.names) - len(names) :]
        self._keys = partition_keys([file.part for file in self.files], names)
        self.schema = pa.schema([(name, pa.string()) for name in [*names, *self._keys]])
        self._assign(options, target_names(options), [*unnamed, *filter(is_unnamed_index, names)])
        self.roles.categorical.extend(name for name in self.undeclared if name in self._keys)
        surveys = self._survey(options, verbatim)
        if dropped:
            say("a first column with no name is in only some files, and is left out")
        if first.below_title:
            say(f"the header is line {first.below_title}; what is above it is left out")
        features = set(self.features)
        for name in [survey.name for survey in surveys if survey.fitting is None]:
            if name in features:
                self.roles.excluded.append(name)
            elif name in unnamed:  # only a separator at the end of each line
                self.schema = self.schema.remove(self.schema.names.index(name))
                self.roles.excluded.remove(name)
                self._whole = None
        names, likely = self.features, {survey.name: survey.likely_type for survey in surveys}
        types = {i: likely[name] for i, name in enumerate(names) if name in likely}
        self._assign_by_name(Schema(len(names), names, types))
        self._gaps = {survey.name: survey.gap for survey in surveys if survey.gap}
        #: What the cells of each column mean, and the format in which they are read for the output.
        self._meanings = self._find_formats(surveys, options)
        self.cell_formats = self._meanings | dict.fromkeys(self._kept_text(surveys, verbatim), TEXT)
        self._take_codes(surveys)

    def _read_batches(self, columns: Sequence[str] | None) -> Iterator[pa.Table]:
        names = columns or self.schema.names
        stored = [name for name in names if name not in self._keys]

        def tables() -> Iterator[pa.Table]:
            for number, file in enumerate(self.files):
                for rows in file.rows(stored or file.names[:1]):
                    for key, values in self._keys.items():
                        rows = rows.append_column(key, pa.repeat(values[number], len(rows)))
                    yield rows.select(names)

        return joined(tables(), self.schema)

    def _survey(self, options: FileOptions, verbatim: bool) -> list[ColumnSurvey]:
        """Read the whole file once, to count its rows and look at every cell."""
        copied = self._declared - {self.roles.group} if verbatim else set()
        names = [name for name in self.schema.names if name not in copied]
        surveys = [ColumnSurvey(name, options) for name in names]
        self.n_rows, batch = 0, None
        with progress("checking", None) as count, ThreadPoolExecutor(pa.cpu_count()) as pool:
            for batch in self.batches():
                cells = [batch[name] for name in names]
                list(pool.map(ColumnSurvey.add, surveys, cells, itertools.repeat(self.n_rows)))
                self.n_rows += len(batch)
                count(len(batch))
        self._keep_if_whole(batch)
        return surveys

    @property
    def _declared(self) -> set[str]:
        return {*self.roles.categorical, *self.roles.excluded}

    def _find_formats(
        self, surveys: list[ColumnSurvey], options: FileOptions
    ) -> dict[str, CellFormat]:
        """Choose each column's format, with what the others show of decimal marks and dates."""
        declared, undeclared = self._declared, set(self.undeclared)
        numbers = [s.name for s in surveys if s.is_number and s.has("date-sized")]
        numbers = [name for name in numbers if name in undeclared]
        digit_dates = find_digit_dates(self, numbers, lambda cells: cells, options)
        measured = [survey for survey in surveys if survey.name not in declared]
        marks = {survey.mark for survey in measured if survey.mark}
        orders = {first for s in measured if len(s.day_first) == 1 for first in s.day_first}
        others = [survey for survey in surveys if survey.name not in digit_dates]
        found = {survey.name: self._format_of(survey, marks, orders) for survey in others}
        return dict.fromkeys(self.schema.names, TEXT) | digit_dates | found

    def _format_of(self, survey: ColumnSurvey, marks: set[str], orders: set[bool]) -> CellFormat:
        """A doubt is an error only in a column that is interpolated. Any other stays text."""
        name, roles = survey.name, self.roles
        # With nothing else to go by, 1.234 is a decimal, unless semicolons hint otherwise.
        usual = set() if survey.has(",") or self.files[0].separator == ";" else {"."}
        try:
            return survey.decide(marks or usual, orders, name in roles.numeric)
        except Refusal:
            is_label = name in roles.targets and not self._needs_numbers
            if self.only_copies or is_label or name in self._declared:
                return TEXT
            raise

    def _kept_text(self, surveys: list[ColumnSurvey], verbatim: bool) -> set[str]:
        """The categories and copied columns whose cells a type would change."""
        kept, typed, declared = set(), {}, self._declared
        for survey in [survey for survey in surveys if survey.name in declared]:
            name, meaning = survey.name, self._meanings[survey.name]
            # As a category 1.10 is not 1.1, and as an id +44 is not 44.
            is_whole = meaning == Number(whole=True) or (name in self.codes and meaning == Number())
            if verbatim or survey.has("plus") or (name in self.roles.categorical and not is_whole):
                kept.add(name)
            elif name not in self.roles.numeric and meaning != TEXT:
                typed[name] = meaning
        return kept | needing_text(self, typed)

    def _take_codes(self, surveys: list[ColumnSurvey]) -> None:
        """Digits with leading zeros are categories, as postcodes are."""
        undeclared = set(self.undeclared)
        for name in [survey.name for survey in surveys if survey.is_code]:
            if self.cell_formats[name] == TEXT and name in undeclared:
                self.roles.categorical.append(name)
                say(f"{name!r} has leading zeros, so it is a category; --numeric overrules that")

    def keys(self, column: pa.Table) -> pa.ChunkedArray:
        (name,) = column.column_names
        if name != self.roles.group:
            return super().keys(column)
        return column[0] if name in self.roles.categorical else self._meanings[name].read(column[0])

    def typed(self, table: pa.Table) -> pa.Table:
        return pa.table(
            {name: self.cell_formats[name].read(table[name]) for name in table.column_names}
        )

    def stored(self, table: pa.Table) -> pa.Table:
        """A missing value is spelled as the column's first one is."""
        columns = {name: self.cell_formats[name].write(table[name]) for name in table.column_names}
        for name in self._gaps.keys() & columns.keys():
            if self.cell_formats[name] != TEXT:
                is_missing = pc.is_null(table[name], nan_is_null=True)
                columns[name] = pc.if_else(is_missing, self._gaps[name], columns[name])
        return pa.table(columns)

    def restored(self, table: pa.Table) -> pa.Table:
        return pa.table(
            {name: self.cell_formats[name].rounded(table[name]) for name in table.column_names}
        )

    def measured(self, table: pa.Table) -> pa.Table:
        """Categories that differ only in spaces, or as the codes 7 and 7.0 do, are made one."""
        columns = {}
        for name, column in zip(table.column_names, self.typed(table).columns, strict=True):
            if self.cell_formats[name] == TEXT:
                keys = pc.utf8_trim_whitespace(column).fill_null("")
                if name in self.codes:
                    keys = self._meanings[name].read(keys)
                column = column.take(pc.index_in(keys, keys))
            columns[name] = column
        return pa.table(columns)
