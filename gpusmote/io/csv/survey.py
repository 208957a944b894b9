"""Decides how a CSV column is spelled, from every one of its cells, and refuses to guess."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.csv.cell_formats import (
    TEXT,
    CellFormat,
    Flag,
    Moment,
    Number,
    cell_formats,
    century_doubt,
    present,
)
from gpusmote.io.notices import Refusal
from gpusmote.io.options import FileOptions
from gpusmote.schema import Type
from gpusmote.schema.names import role_of_name

#: Digits, with at most signs, a currency or a short unit around them.
_NUMBER_LIKE = (
    r"^([^\pL\d<>]*|[A-Z]{3} )\d[\d.,' \pZ]*([eE][-+]?\d+)?([^\pL\d+]*|( |[.,]\d+)\pL{1,3})$"
)
_DOTTED_DATE = r"(\d{4}\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d{4})$"
#: A fraction that is not zero, and that cannot be a group of thousands.
_PLAIN_DECIMAL = re.compile(r"-?[0-9]+\.(?!0+$|[0-9]{3}$)[0-9]+")
#: The starts of the formats in which day and month could change places.
_IS_DAY_FIRST = {"%d/%m": True, "%d-%m": True, "%m/%d": False, "%m-%d": False}
#: The first cell that matches each of these is remembered.
_TRAITS = {
    ".": r"\.",
    ",": ",",
    "exponent": "[eEfF]",
    "zero": r"^[-+]?0\d+$",
    "unpadded": r"^[-+]?([1-9]|0$)",
    "plus": r"^\+",
    "long": r"^[-+]?\d{16,}$",
    "date-sized": r"^\d{5,14}(\.0)?$",
}


class ColumnSurvey:
    """What has been seen of one column."""

    def __init__(self, name: str, options: FileOptions) -> None:
        self.name, self._options = name, options
        #: The decimal marks that it may have.
        self._marks = {"point": ".", "comma": ",", None: ".,"}[options.decimal]
        #: The formats that fit every cell so far, or None until there is a value.
        self.fitting: list[CellFormat] | None = None
        #: The first cell that says, in so many words, that it has no value.
        self.gap: str | None = None
        self._example = ""
        self._misfit: tuple[int, str] = (0, "")
        self._traits: dict[str, str] = {}
        self._lengths: set[int] = set()
        self._dated = self._overflows = False
        #: Whether it is named like an id or a code, and no number in it has had a fraction.
        self.is_whole_key = role_of_name(name) is not None
        #: Distinct cells that look like numbers, less those that do not.
        self._number_surplus = 0
        #: By format, a cell whose century is in doubt.
        self._doubtful: dict[CellFormat, str] = {}

    def add(self, text: Any, first_row: int) -> None:
        self._narrow(text, first_row)
        if self.is_whole_key and self.fitting and isinstance(self.fitting[0], Number):
            values = self.fitting[0].read(text)
            self.is_whole_key = not pc.any(pc.less(pc.floor(values), values)).as_py()

    def _narrow(self, text: Any, first_row: int) -> None:
        """Drop the formats that these cells do not fit."""
        is_decimal = self.fitting == [Number()] and "." in self._traits
        if is_decimal or (self.fitting is None and self._starts_with_decimal(text)):
            with contextlib.suppress(pa.ArrowInvalid):  # the usual case, at a fraction of the cost
                self._number_surplus += len(text.cast(pa.float64()))
                if not is_decimal:
                    self.fitting = [Number()]
                    self._example = self._traits["."] = text[0].as_py()
                return
        distinct = text.unique().drop_null()
        cells = present(distinct)
        if cells.null_count and self.gap is None:
            self.gap = distinct.filter(cells.is_null())[0].as_py().strip()
        cells = cells.drop_null()
        if not len(cells):
            return
        if self.fitting is None:
            self._example = self._typical(cells)
            self.fitting = cell_formats(self._example, self._marks, self._options)
            self._dated = isinstance(self.fitting[0], Moment)
        misfits = {s: cells.filter(pc.invert(s.fits(cells))) for s in self.fitting}
        self.fitting = [cell_format for cell_format, odd in misfits.items() if not len(odd)]
        if self.fitting:
            self._number_surplus += len(cells)
            self._note_traits(cells)
            for fit in self.fitting:
                if isinstance(fit, Moment) and (late := fit.century_in_doubt(cells)):
                    self._doubtful.setdefault(fit, late)
            return
        n_numbers = pc.match_substring_regex(cells, _NUMBER_LIKE).true_count
        self._number_surplus += n_numbers - (len(cells) - n_numbers)
        if misfits:
            cell = min(misfits.values(), key=len)[0]
            self._misfit = first_row + pc.index(present(text), cell).as_py(), cell.as_py()

    def _starts_with_decimal(self, text: Any) -> bool:
        """Whether the first cell leaves no format but a number with a point, and none has a +."""
        if "." not in self._marks or self._options.date_format:
            return False
        is_decimal = _PLAIN_DECIMAL.fullmatch(text[0].as_py() or "")
        return bool(is_decimal) and not pc.any(pc.starts_with(text, "+")).as_py()

    def _typical(self, cells: Any) -> str:
        """The first of these distinct cells, unless it is a stray among dates."""
        first, middle = cells[0].as_py(), cells[len(cells) // 2].as_py()
        ours, others = (cell_formats(cell, ".", self._options) for cell in (first, middle))
        stray = not isinstance(ours[0], Moment) and any(
            isinstance(s, Moment) and pc.mean(s.fits(cells)).as_py() > 0.5 for s in others
        )
        return middle if stray else first

    def _note_traits(self, cells: Any) -> None:
        for trait in _TRAITS.keys() - self._traits.keys():
            if len(found := cells.filter(pc.match_substring_regex(cells, _TRAITS[trait]))):
                self._traits[trait] = found[0].as_py()
        self._lengths.update(pc.binary_length(cells).unique().to_pylist())
        if "long" in self._traits:
            long = cells.filter(pc.match_substring_regex(cells, _TRAITS["long"]))
            try:
                Number(whole=True).read(long)
            except pa.ArrowInvalid:
                self._overflows = True

    @property
    def mark(self) -> str | None:
        """The decimal mark, if this column leaves no doubt of it."""
        only = self.fitting[0] if self.fitting and len(self.fitting) == 1 else None
        return only.mark if isinstance(only, Number) else None

    @property
    def is_code(self) -> bool:
        """Whether these are digits with leading zeros, as postcodes are."""
        telling = self._traits.keys() - {"long", "plus", "date-sized", "unpadded"}
        return bool(self.fitting) and telling == {"zero"} and not self._dated

    @property
    def is_number(self) -> bool:
        return any(isinstance(cell_format, Number) for cell_format in self.fitting or ())

    @property
    def likely_type(self) -> Type:
        """What the column holds, before any doubt is settled."""
        if self.fitting and isinstance(self.fitting[0], Flag):
            return Type.FLAG
        if not self.is_number or self.is_code:
            return Type.TIME if self._dated and self.fitting else Type.TEXT
        is_whole = self.is_whole_key or not self._traits.keys() & {".", ",", "exponent"}
        return Type.INTEGER if is_whole else Type.NUMBER

    def decide(self, file_marks: set[str], day_first: set[bool], numeric: bool) -> CellFormat:
        """The one format, given what other columns show and whether ``--numeric`` names this."""
        if self.fitting is None:
            return TEXT
        if not self.fitting:
            if self._number_surplus >= 0 or self._dated or numeric:
                row, cell = self._misfit
                if not self._dated and re.match(_DOTTED_DATE, self._example):
                    fact = f"has {self._example!r}, which is neither a number nor a known date"
                    raise self._doubt(fact, "Pass --date-format, such as '%Y.%m.%d'")
                kind = "dates" if self._dated else "numbers"
                fact = f"looks like {kind}, but has {cell!r} in data row {row + 1:,}"
                raise self._doubt(fact, "Correct that cell")
            return TEXT
        numbers = [s for s in self.fitting if isinstance(s, Number)]
        if numbers:
            return self._number(numbers, file_marks, numeric)
        moments = [s for s in self.fitting if isinstance(s, Moment)]
        if not moments:
            return self.fitting[0]
        moment = self._moment(moments, day_first)
        if moment in self._doubtful:
            raise self._doubt(*century_doubt(self._doubtful[moment]))
        return moment

    def _moment(self, moments: list[Moment], day_first: set[bool]) -> Moment:
        """Other columns can show whether days precede months, but not where the year is."""
        orders = {moment.order for moment in moments}
        if len(orders) == 1:
            return moments[0]
        if "ymd" not in orders and len(day_first) == 1:
            order = "dmy" if True in day_first else "mdy"
            return next(moment for moment in moments if moment.order == order)
        parts = {"d": "day", "m": "month", "y": "year"}
        first = " or ".join(parts[order[0]] for order in sorted(orders))
        forms = " or ".join(repr(moment.form) for moment in moments)
        raise self._doubt(
            f"has dates such as {self._example!r}, whose order is in doubt: {first} could come "
            "first",
            f"Pass --date-format {forms}",
        )

    @property
    def day_first(self) -> set[bool]:
        """Whether days come before months, in each format that fits and has that choice."""
        starts = [fit.form[:5] for fit in self.fitting or () if isinstance(fit, Moment)]
        return {_IS_DAY_FIRST[start] for start in starts if start in _IS_DAY_FIRST}

    def _number(self, numbers: list[Number], file_marks: set[str], numeric: bool) -> CellFormat:
        marked = self._traits.get(".") or self._traits.get(",")
        if len(numbers) > 1 and marked:
            numbers = [number for number in numbers if {number.mark} == file_marks]
            if not numbers:
                raise self._doubt(
                    f"has {marked!r}, which could be a decimal or thousands",
                    "Pass --decimal point or --decimal comma",
                )
        whole = not self._traits.keys() & {numbers[0].mark, "exponent"}
        if self.is_code and not numeric:
            if len(self._lengths) == 1 or not self.has("unpadded"):
                return TEXT
            raise self._doubt(
                f"has {self._traits['zero']!r}, which could be a code or a number",
                "Name it in --numeric",
            )
        if whole and self._overflows:
            raise self._doubt("has whole numbers beyond 64 bits", "Shorten them")
        return dataclasses.replace(numbers[0], whole=whole)

    def has(self, trait: str) -> bool:
        return trait in self._traits

    def _doubt(self, fact: str, remedy: str) -> Refusal:
        return Refusal(
            f"column {self.name!r} {fact}. {remedy}, or name the column in --categorical or "
            "--exclude."
        )
