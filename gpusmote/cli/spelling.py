"""The ways in which text spells values. Each can read a column, and write new values to match."""

from __future__ import annotations

import contextlib
import datetime
import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.cli import duck

#: What stands for "no value" among numbers, dates and flags. In a text column these are text.
_MISSING = ("NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "None", "Null", "\\N", "?", "-", ".", "")
_MISSING_SET = pa.array(sorted({form for m in _MISSING for form in (m, m.lower(), m.upper())}))
_SPACES = " \u00a0\u202f"
_UNIT = f"[{_SPACES}]?[$€£¥₹%][{_SPACES}]?"
_DAYS = ["%Y-%m-%d", "%Y/%m/%d"] + [
    form + year
    for form in (
        "%d/%m/",
        "%m/%d/",
        "%d.%m.",
        "%d-%m-",
        "%m-%d-",
        "%d-%b-",
        "%d %b ",
        "%b %d, ",
        "%d %B ",
        "%B %d, ",
    )
    for year in ("%Y", "%y")
]
_TIMES = ["", " %I:%M %p", " %I:%M:%S %p"] + [
    f"{gap}%H:%M{seconds}{zone}"
    for gap in " T"
    for seconds in ("", ":%S", ":%S.%f")
    for zone in ("", "Z", "+00:00")
]


def present(text: Any) -> Any:
    """Cells without the spaces around them, and null where they say that there is no value."""
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(trimmed, _MISSING_SET), None, trimmed)


@dataclass(frozen=True)
class Spelling:
    """Plain text, which is its own value."""

    def fits(self, cells: Any) -> Any:
        """Which of these :func:`present` cells are spelled in this way."""
        return pc.is_valid(cells)

    def read(self, text: Any) -> Any:
        return text

    def write(self, values: Any) -> Any:
        return values


TEXT = Spelling()


@dataclass(frozen=True)
class Number(Spelling):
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
class Flag(Spelling):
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
class Moment(Spelling):
    """Dates or times in one ``strptime`` format."""

    form: str

    def fits(self, cells: Any) -> Any:
        return pc.is_valid(duck.apply("try_strptime", cells, self.form))

    def read(self, text: Any) -> Any:
        unit = "us" if "%f" in self.form else "s"
        kind = pa.timestamp(unit, "UTC" if self.form.endswith(("Z", "+00:00")) else None)
        moments = duck.apply("try_strptime", present(text), self.form)
        return moments.cast(kind if "%M" in self.form else pa.date32())

    def write(self, values: Any) -> Any:
        return duck.apply("strftime", values.cast(pa.timestamp("us")), self.form)


def spellings(cell: str, marks: str, date_format: str | None) -> list[Spelling]:
    """The spellings that a column which starts with this cell might have."""
    if cell.lower() in ("true", "false"):
        case = str.upper if cell.isupper() else str.lower if cell.islower() else str.title
        return [Flag(case("true"), case("false"))]
    if date_format and _is_moment(cell, date_format):
        return [Moment(date_format)]
    if re.fullmatch(r"\w{1,9}[-/. ]\w{1,9}(?:[-/. ]|, )\d{1,4}([ T].*)?", cell):
        days = [day for day in _DAYS if _is_moment(re.split(r"[ T]\d+:", cell)[0], day)]
        forms = [day + time for day in days for time in _TIMES if _is_moment(cell, day + time)]
        if forms:
            return list(map(Moment, forms))
    before, after = re.match(f"[-+]?({_UNIT})", cell), re.search(f"{_UNIT}$", cell)
    units = before[1] if before else "", after[0] if after else ""
    return [Number(mark, *units) for mark in marks]


def _is_moment(cell: str, form: str) -> bool:
    try:
        return bool(datetime.datetime.strptime(cell, form))
    except ValueError:
        return False
