"""Finds a CSV file's header and separator in its first lines."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpusmote.io.csv.quotes import LONGEST_CELL
from gpusmote.io.notices import Refusal, listed
from gpusmote.io.source import matches, multilabel_advice

SEPARATORS = ",;\t|"


class Header(NamedTuple):
    """The first row, which has data if the file has no header."""

    #: Its index among the lines.
    line: int
    separator: str
    cells: list[str]


def find_header(
    name: str, lines: list[str], target: str | None, separators: str, backslashes: bool
) -> Header | None:
    """The first line that has the target among other cells or, with no target, any text."""
    csv.field_size_limit(LONGEST_CELL)

    def rows(start: int, separator: str) -> Iterator[list[str]]:
        escape = "\\" if backslashes else None
        return csv.reader(
            lines[start:], delimiter=separator, escapechar=escape, skipinitialspace=True
        )

    def fitness(header: Header) -> tuple[int, int]:
        """How many rows are as wide, and how many separators cannot be decimal commas."""
        width, separator = len(header.cells), header.separator
        n_alike = sum(len(row) == width for row in rows(header.line, separator))
        n_decimal = len(re.findall(r"\d,\d", lines[header.line])) if separator == "," else 0
        return n_alike if width > 1 else 0, width - n_decimal

    filled = [i for i, line in enumerate(lines) if line.strip(f"{separators} \r\n")]
    for start in filled:
        found = [Header(start, each, next(rows(start, each))) for each in separators]
        if target:
            found = [header for header in found if _has_target(header.cells, target)]
        if found:
            header = max(found, key=fitness) if found[1:] else found[0]
            _refuse_data(name, lines, header, target)
            return header
    if not filled:
        return None
    widest = max((next(rows(filled[0], each)) for each in separators), key=len)
    raise Refusal(
        f"{name} has no header with {target!r} and other columns; it starts with "
        f"{listed([cell[:80] for cell in widest], 40)}. If that is not split rightly, pass "
        "--separator. If it has no header, pass --no-header and name columns by their position, "
        f"from 0{multilabel_advice(str(target))}."
    )


def _has_target(cells: list[str], target: str) -> bool:
    names = [cell for cell in cells if cell.strip()]
    return len(names) > 1 and bool(matches(target, names))


def _refuse_data(name: str, lines: list[str], header: Header, target: str | None) -> None:
    """Refuse a header that is a row of data, or that has one above it."""
    for number, line in enumerate(lines[: header.line], 1):
        cells = [cell for part in line.split(header.separator) if (cell := part.strip('" \r\n'))]
        has_number = any(re.fullmatch(r"[-+]?[\d.,]*\d", cell) for cell in cells)
        if has_number and len(cells) >= len(header.cells):
            raise Refusal(
                f"{name}: line {number} looks like data, but the header is line "
                f"{header.line + 1}. Move the header to the top, or remove what is above it; "
                "if there is no header, pass --no-header."
            )
    if target and target.isdecimal() and _looks_like_row(header.cells):
        raise Refusal(
            f"{name}: the line with {target!r} looks like data, not a header. Pass --no-header, "
            "and name columns by their position, from 0. If that line is a header after all, pass "
            "--skip-lines 1 too."
        )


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
