"""Finds the columns of whole numbers that are dates, such as 20240131."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpusmote.io.csv.cell_formats import DIGITS_ONLY, Moment, century_doubt, present
from gpusmote.io.notices import Refusal, say
from gpusmote.io.options import FileOptions
from gpusmote.io.source import Source

_TIMES = ["", "%H", "%H%M", "%H%M%S"]
_FORMS = [
    *(day + time for day in ("%Y%m%d", "%d%m%Y", "%m%d%Y") for time in _TIMES),
    *("%y%m%d", "%d%m%y", "%m%d%y", "%Y%m", "%m%Y", "%y%m%d%H%M", "%y%m%d%H%M%S"),
]
#: Each field's width and pattern. Years are narrowed so that few numbers pass by chance.
_FIELDS = {
    "%Y": (4, r"((1[6-9]|2[01])\d\d|9999)"),
    "%y": (2, r"\d\d"),
    "%m": (2, "(0[1-9]|1[0-2])"),
    "%d": (2, "(0[1-9]|[12][0-9]|3[01])"),
    "%j": (3, r"[0-3]\d\d"),
    "%H": (2, "([01][0-9]|2[0-3])"),
    "%M": (2, r"[0-5]\d"),
    "%S": (2, r"[0-5]\d"),
}
#: These first rows rule out nearly every column of numbers, at little cost.
_TRIAL_ROWS = 1024
#: So do this many of their distinct values, which are tried for all columns at once.
_FIRST_VALUES = 48
#: No more distinct cells than this are remembered, among the dates and among the others.
_MOST_KEPT = 1000
#: Fewer distinct numbers than this may all be dates by chance.
_CONVINCING = 5
#: A column with this many dates for each other number is one of dates, with faults.
_DATES_PER_FAULT = 4


@dataclass(frozen=True)
class DigitDate(Moment):
    """Dates in digits alone. Unless ``padded``, they have lost a leading zero, as numbers do."""

    padded: bool = True

    @functools.cached_property
    def width(self) -> int:
        return sum(_FIELDS[field][0] for field in re.findall("%.", self.form))

    def write(self, values: Any) -> Any:
        text = super().write(values)
        return text if self.padded else pc.utf8_ltrim(text, "0")

    def spelled(self, cells: Any) -> tuple[Any, Any]:
        """The cells in full, and which have each field in its range, as February 31 has."""
        digits = _digits(cells)
        is_short = pc.equal(pc.binary_length(digits), self.width - 1)
        digits = pc.if_else(is_short, pc.utf8_lpad(digits, self.width, "0"), digits)
        pattern = re.sub("%.", lambda field: _FIELDS[field[0]][1], self.form)
        return digits, pc.match_substring_regex(digits, f"^{pattern}$")

    def _parse(self, cells: Any) -> Any:
        digits, matches = self.spelled(cells)
        if not pc.any(matches).as_py():  # so that plain numbers never need DuckDB
            return pa.nulls(len(cells), pa.timestamp("us"))
        return super()._parse(pc.if_else(matches, digits, None))


def _digits(cells: Any) -> Any:
    """The cells without the ".0" that pandas adds to whole numbers when one is missing."""
    return pc.replace_substring_regex(cells, r"\.0$", "")


def _widths(cells: Any) -> set[int]:
    return set(pc.binary_length(_digits(cells)).unique().to_pylist())


class _Candidate:
    """How well one form fits a column."""

    def __init__(self, cell_format: DigitDate) -> None:
        self.cell_format = cell_format
        self.dates: set[str] = set()
        self.others: set[str] = set()
        self.widths: set[int] = set()
        #: A date whose century is in doubt, if there is one.
        self.doubtful: str | None = None

    def add(self, cells: Any) -> None:
        fits = self.cell_format.fits(cells)
        dates, others = cells.filter(fits), cells.filter(pc.invert(fits))
        for kept, found in ((self.dates, dates), (self.others, others)):
            if len(kept) < _MOST_KEPT:
                kept.update(found[:_MOST_KEPT].to_pylist())
        if len(dates):
            self.widths.update(_widths(dates))
            self.doubtful = self.doubtful or self.cell_format.century_in_doubt(dates)

    @property
    def is_hopeless(self) -> bool:
        """One more number than dates is allowed for, since a file may start with a placeholder."""
        return len(self.others) > len(self.dates) + 1

    @property
    def is_plausible(self) -> bool:
        return len(self.dates) >= max(1, _DATES_PER_FAULT * len(self.others))

    @property
    def is_coincidence(self) -> bool:
        """Whether these are ordinary numbers of five or six digits, which happen to fit."""
        if self.cell_format.width != 6:
            return False
        if max(self.widths) < 6:
            return True
        # Air pressures such as 101325 would all be Octobers, in years far apart.
        digits = [date.removesuffix(".0").zfill(6) for date in self.dates]
        starts, ends = {date[:2] for date in digits}, {date[-2:] for date in digits}
        is_narrow = len(starts) == 1 and min(starts) >= "10"
        return self.cell_format.order.endswith("y") and is_narrow and len(ends) >= _CONVINCING


def find_digit_dates(
    source: Source, names: list[str], as_text: Callable[[Any], Any], options: FileOptions
) -> dict[str, DigitDate]:
    """The format of each of those columns that holds dates. ``as_text`` gives their cells."""
    if not (names and source.n_rows):
        return {}
    given = [form for form in options.date_format if DIGITS_ONLY.fullmatch(form)]
    forms = [DigitDate(f, first_year=options.first_year) for f in dict.fromkeys(given + _FORMS)]
    batches = source.batches(names)
    first = next(batches)
    hopeful = _first_candidates(first, as_text, forms)
    for batch in itertools.chain([first], batches):
        for part in (batch[:_TRIAL_ROWS], batch[_TRIAL_ROWS:]):
            for name in list(hopeful):
                hopeful[name] = _narrowed(hopeful[name], present(as_text(part[name].unique())))
                if not hopeful[name]:
                    del hopeful[name]
        if not hopeful:
            break
    found = {}
    for name, candidates in hopeful.items():
        with contextlib.suppress(Refusal) if source.only_copies else contextlib.nullcontext():
            if cell_format := _decide(name, candidates, given):
                found[name] = cell_format
                say(f"{name!r} holds dates, written {cell_format.form}; --numeric overrules that")
    return found


def _first_candidates(
    batch: pa.Table, as_text: Callable[[Any], Any], forms: list[DigitDate]
) -> dict[str, list[_Candidate]]:
    """By column, the forms that its first values leave. A wide table cannot try each in turn."""
    samples = [as_text(column[:_TRIAL_ROWS].unique()[:_FIRST_VALUES]) for column in batch.columns]
    cells = present(pa.concat_arrays(samples))
    column_of = np.repeat(np.arange(len(samples)), list(map(len, samples)))
    column_of, cells = column_of[cells.is_valid().to_numpy(False)], cells.drop_null()
    totals = np.bincount(column_of, minlength=len(samples))
    lengths = pc.binary_length(_digits(cells)).to_numpy()
    names, found = batch.column_names, defaultdict(list)
    for form in forms:
        tried = np.flatnonzero((lengths == form.width) | (lengths == form.width - 1))
        fits = tried[form.spelled(cells.take(tried))[1].to_numpy(False)]
        dates = np.bincount(column_of[fits], minlength=len(samples))
        for position in np.flatnonzero(totals - dates <= dates + 1):
            found[position].append(_Candidate(form))
    return {names[position]: found[position] for position in sorted(found)}


def _narrowed(candidates: list[_Candidate], cells: Any) -> list[_Candidate]:
    cells = cells.drop_null()
    lengths = _widths(cells)
    for candidate in candidates:
        if lengths & {candidate.cell_format.width, candidate.cell_format.width - 1}:
            candidate.add(cells)
        else:
            candidate.others.update(cells[: len(candidate.dates) + 2].to_pylist())
    return [candidate for candidate in candidates if not candidate.is_hopeless]


def _decide(name: str, candidates: list[_Candidate], given: list[str]) -> DigitDate | None:
    plausible = [candidate for candidate in candidates if candidate.is_plausible]
    named = [candidate for candidate in plausible if candidate.cell_format.form in given]
    if not named and all(candidate.is_coincidence for candidate in plausible):
        return None
    fitting = [candidate for candidate in named or plausible if not candidate.others]
    if not fitting:
        closest = min(named or plausible, key=lambda candidate: len(candidate.others))
        form, fault = closest.cell_format.form, min(closest.others)
        fact = f"looks like dates, written {form}, but has {fault!r}"
        raise _doubt(name, fact, "Correct that cell")
    best = fitting[0]
    forms = " or ".join(repr(candidate.cell_format.form) for candidate in fitting)
    if not named and not best.cell_format.form.startswith("%Y%m%d"):
        example = min(best.dates)
        if len(best.dates) == 1:  # nothing lies between equal values
            return None
        if len(fitting) > 1:
            fact = f"has dates such as {example!r}, whose order of day, month and year is in doubt"
            raise _doubt(name, fact, f"Pass --date-format {forms}")
        if "%y" in best.cell_format.form or len(best.dates) < _CONVINCING:
            fact = f"has {example!r}, which could be a date or a number"
            raise _doubt(name, fact, f"Pass --date-format {forms}")
    if best.doubtful:
        raise _doubt(name, *century_doubt(best.doubtful))
    return dataclasses.replace(best.cell_format, padded=best.widths == {best.cell_format.width})


def _doubt(name: str, fact: str, remedy: str) -> Refusal:
    return Refusal(
        f"column {name!r} {fact}. {remedy}, or name the column in --numeric, --categorical or "
        "--exclude."
    )
