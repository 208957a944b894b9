"""The ways in which text spells values. Each can read a column, and write new values to match."""

from __future__ import annotations

import contextlib
import datetime
import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.csv import duck
from gpusmote.io.options import FileOptions

#: What stands for "no value" among numbers, dates and flags. In a text column these are text.
_MISSING = ("NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "None", "Null", "\\N", "?", "-", ".", "")
_MISSING_SET = pa.array(sorted({form for m in _MISSING for form in (m, m.lower(), m.upper())}))
_SPACES = " \u00a0\u202f"
_UNIT = f"[{_SPACES}]?[$€£¥₹%][{_SPACES}]?"
_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y-%b-%d", "%Y %b %d", "%Y %B %d", "%Y%b%d"]
_YEAR_LAST = [
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y", "%d%b%Y"),
]
_DAYS = [
    *(form.replace("%Y", year) for form in _YEAR_FIRST + _YEAR_LAST for year in ("%Y", "%y")),
    *("%y.%m.%d", "%m.%d.%y", "%Y%m%d"),
]
_TIMES = ["", " %I:%M %p", " %I:%M:%S %p"] + [
    gap + time for gap in " T" for time in ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H%M%S")
]
#: A cell that may be one of those dates, with or without a time. Digits alone are not.
_DATE_LIKE = (
    r"(\w{1,9}[-/. ]\w{1,9}(?:[-/. ]|, )\d{1,4}|\d{1,4}[A-Za-z]{3}\d{1,4}|\d{8}(?=[ T]))([ T].*)?"
)
#: A format whose dates look like whole numbers.
DIGITS_ONLY = re.compile("(%[YymdjHMS])+")
#: strptime reads two digits as a year from 1969 to 2068. From this year on, that is unlikely.
_FIRST_DOUBTFUL_YEAR = 2040
#: Every hundred years between 1901 and 2099 have this many days.
_CENTURY = datetime.timedelta(36_525)
_ZONE = r" ?(?:Z|UTC|[-+][01]\d(?::?[0-5]\d)?)$"
#: A time and the zone after it, but not a span such as "31/01/2024 10:00-11:00".
_ZONED = rf"(?!.* \d+:\d\d ?-\d\d:\d\d$)(.*(?:\d:\d\d|T\d{{6}})(?:\.\d+| [AP]M)?)({_ZONE})"


def present(text: Any) -> Any:
    """Cells without the spaces around them, and null where they say that there is no value."""
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(trimmed, _MISSING_SET), None, trimmed)


@dataclass(frozen=True)
class CellFormat:
    """Plain text, which is its own value."""

    def fits(self, cells: Any) -> Any:
        """Which of these :func:`present` cells are spelled in this way."""
        return pc.is_valid(cells)

    def read(self, text: Any) -> Any:
        return text

    def write(self, values: Any) -> Any:
        return values

    def rounded(self, values: Any) -> Any:
        """New values, moved to the nearest that this format can show."""
        return values


TEXT = CellFormat()


@dataclass(frozen=True)
class Number(CellFormat):
    """Numbers with one decimal mark, digits grouped or not, and perhaps a currency sign or %."""

    mark: str = "."
    before: str = ""
    after: str = ""
    whole: bool = False

    @property
    def _grouping(self) -> str:
        return f"[{',' if self.mark == '.' else '.'}'\u2019{_SPACES}]"

    def fits(self, cells: Any) -> Any:
        group, mark, sign = self._grouping, f"[{self.mark}]", "[-+\u2212]?"
        grouped = rf"[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
        number = rf"((\d+|{grouped})({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?|inf|infinity"
        before = rf"({sign}\Q{self.before}\E|\Q{self.before}\E{sign})"
        return pc.match_substring_regex(cells, rf"(?i)^{before}({number})\Q{self.after}\E$")

    def read(self, text: Any) -> Any:
        kind = pa.int64() if self.whole else pa.float64()
        if self.mark == ".":
            with contextlib.suppress(pa.ArrowInvalid):
                return text.cast(kind)
        digits = present(text)
        for unit in filter(None, (self.before, self.after)):
            digits = pc.replace_substring(digits, unit, "")
        digits = pc.replace_substring_regex(digits, rf"^\+|{self._grouping}", "")
        digits = pc.replace_substring(pc.replace_substring(digits, "\u2212", "-"), ",", ".")
        return digits.cast(kind)

    def write(self, values: Any) -> Any:
        text = values.cast(pa.string())
        if self.mark != ".":
            text = pc.replace_substring(text, ".", self.mark)
        if self.before or self.after:
            text = pc.binary_join_element_wise(self.before, text, self.after, "")
        return text


@dataclass(frozen=True)
class Flag(CellFormat):
    """True and false, in any letter case."""

    true: str
    false: str

    def fits(self, cells: Any) -> Any:
        return pc.is_in(pc.utf8_lower(cells), pa.array(["true", "false"]))

    def read(self, text: Any) -> Any:
        return pc.equal(pc.utf8_lower(present(text)), "true")

    def write(self, values: Any) -> Any:
        return pc.if_else(values, self.true, self.false)


@dataclass(frozen=True)
class Moment(CellFormat):
    """Dates or times in one ``strptime`` format.

    With a ``zone``, each time is followed by its own, and new times are written in this one.
    ``first_year`` is the earliest that a year of two digits may mean.
    """

    form: str
    zone: str = ""
    first_year: int | None = None

    @property
    def order(self) -> str:
        """The order of day, month and year, such as "dmy"."""
        return "".join(re.findall("%([dmy])", re.sub("%[bB]", "%m", self.form).replace("%Y", "%y")))

    def fits(self, cells: Any) -> Any:
        fits = pc.is_valid(self._parse(cells))
        # DuckDB would read the 24 of 24-01-31 as the year 24, and the 1 of 1/2/24 as 2001.
        if "%Y" in self.form:
            return pc.and_(fits, pc.match_substring_regex(cells, r"\d{4}"))
        if self.form.startswith("%y"):
            return pc.and_(fits, pc.match_substring_regex(cells, r"^\d\d"))
        return fits

    def century_in_doubt(self, cells: Any) -> str | None:
        """The first of these cells whose year is as likely to be past as to be decades ahead."""
        if "%y" not in self.form or self.first_year:
            return None
        late = cells.filter(pc.greater_equal(pc.year(self._parse(cells)), _FIRST_DOUBTFUL_YEAR))
        return late[0].as_py() if len(late) else None

    def rounded(self, values: Any) -> Any:
        if self.order in ("ym", "my"):
            return pc.round_temporal(values, unit="month")
        return values

    def read(self, text: Any) -> Any:
        kind = pa.timestamp(self._unit, "UTC" if self.zone else None)
        values = self._parse(present(text))
        if "%y" in self.form and self.first_year:
            year = pc.year(values)
            early, late = pc.less(year, self.first_year), pc.greater(year, self.first_year + 99)
            values = pc.if_else(early, pc.add(values, _CENTURY), values)
            values = pc.if_else(late, pc.subtract(values, _CENTURY), values)
        return values.cast(kind if re.search("%[HI]", self.form) else pa.date32())

    def write(self, values: Any) -> Any:
        values = values.cast(pa.timestamp("ns" if self._unit == "ns" else "us"))
        if not self.zone:
            return duck.apply("strftime", values, self.form)
        # The zone is not put in the format: DuckDB 1.5 garbles what follows %n.
        local = duck.apply("strftime", pc.add_checked(values, _ahead(self.zone)), self.form)
        return pc.binary_join_element_wise(local, self.zone, "")

    @property
    def _unit(self) -> str:
        return "ns" if "%n" in self.form else "us" if "%f" in self.form else "s"

    def _parse(self, cells: Any) -> Any:
        if not self.zone:
            return duck.apply("try_strptime", cells, self.form)
        # Not by DuckDB's %z, with which version 1.5 rounds nanoseconds.
        zones = pc.struct_field(pc.extract_regex(cells, f"(?P<zone>{_ZONE})"), "zone")
        seen = zones.unique().drop_null()
        ahead = pa.array(map(_ahead, seen.to_pylist()), pa.duration("s"))
        local = duck.apply("try_strptime", pc.replace_substring_regex(cells, _ZONE, ""), self.form)
        return pc.subtract_checked(local, ahead.take(pc.index_in(zones, seen)))


def century_doubt(cell: str) -> tuple[str, str]:
    """The fact and the remedy, for a message about such a cell."""
    remedy = "Pass --first-year, the earliest year that two digits may mean, such as 1930 or 2000"
    return f"has {cell!r}, whose century is in doubt", remedy


def _ahead(zone: str) -> datetime.timedelta:
    """How far ahead of UTC a zone such as "+01:00", "-05" or "Z" is."""
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    ahead = datetime.timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
    return -ahead if "-" in zone else ahead


def cell_formats(cell: str, marks: str, options: FileOptions) -> list[CellFormat]:
    """The formats that a column which starts with this cell might have."""
    if cell.lower() in ("true", "false"):
        case = str.upper if cell.isupper() else str.lower if cell.islower() else str.title
        return [Flag(case("true"), case("false"))]
    if moments := _moments(cell, options):
        return moments
    before, after = re.match(f"[-+]?({_UNIT})", cell), re.search(f"{_UNIT}$", cell)
    units = before[1] if before else "", after[0] if after else ""
    return [Number(mark, *units) for mark in marks]


def _moments(cell: str, options: FileOptions) -> list[CellFormat]:
    given = [f.replace("%n", "%f") for f in options.date_format if not DIGITS_ONLY.fullmatch(f)]
    zone = ""
    if zoned := re.match(_ZONED, cell):
        cell, zone = zoned[1], zoned[2]
        given = [re.sub(f" ?%[zZ]$|{_ZONE}", "", form) for form in given]
    # Python reads six decimals at most. DuckDB reads nine, as %n.
    cell, finer = re.subn(r"(:\d\d\.\d{6})\d{1,3}$", r"\1", cell)
    forms = [form for form in given if _is_moment(cell, form)][:1]
    if not forms and (date := re.fullmatch(_DATE_LIKE, cell)):
        days = [day for day in _DAYS if _is_moment(date[1], day)]
        forms = [day + time for day in days for time in _TIMES if _is_moment(cell, day + time)]
    forms = [form.replace("%f", "%n") if finer else form for form in forms]
    return [Moment(form, zone, options.first_year) for form in forms]


def _is_moment(cell: str, form: str) -> bool:
    try:
        return bool(datetime.datetime.strptime(cell, form))
    except ValueError:
        return False
