"""Says what to do about text in a column that a method would have to treat as numbers."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Protocol

import numpy as np

from gpusmote.errors import Either, Message
from gpusmote.schema.columns import Schema, Type
from gpusmote.schema.levels import is_missing
from gpusmote.schema.names import role_of_name

_INSPECTED_ROWS = 200
# A column of up to this many values may hold codes, and one of over this many holds measurements.
_FEW_CODES, _MANY_NUMBERS = 5, 20
# Measurements have at most this many distinct cells that are no number.
_FEW_MARKS = 3
_GAP_MARKS = {"", "-", "--", ".", "?", "<na>", "#n/a", "missing", "n/a", "na", "none", "null"}


class Cells(Protocol):
    """What these checks need of a table."""

    as_floats: str

    @property
    def schema(self) -> Schema: ...

    @property
    def n_rows(self) -> int: ...

    def cells(self, position: int, rows: np.ndarray) -> list[Any]: ...


def refuse_numbers_as_text(table: Cells, text: Collection[int], method: str) -> None:
    """Raise if one of these text columns holds numbers, which would pass for categories.

    A column that is named like a code is meant as a category, so it may hold them.
    """
    names = table.schema.names
    text = [position for position in text if not (names and role_of_name(names[position]))]
    if numbers := _number_columns(table, text):
        advice = Message(
            "Then {how} {exclude}.",
            how=Either("give it a category type, or name it in", "name it in --categorical or"),
        )
        raise TypeError(_numbers_message(table, numbers, method, advice))
    for position in _untyped(table, text):
        if _spells_vector(table.cells(position, np.array([0]))[0]):
            raise TypeError(
                Message(
                    "{method} needs numbers, and {X} holds vectors as text in column {column}, "
                    "as a CSV file leaves them. {parse}, or name the column in {exclude}.",
                    method=method,
                    column=table.schema.spell(position),
                    parse=Either(
                        "Parse each cell, with json.loads if it has commas", "Store them as lists"
                    ),
                )
            )


def refuse_text(table: Cells, text: Collection[int], method: str, for_codes: str = "") -> None:
    """Raise if there are text columns, which a method was not told to take as categories.

    ``for_codes`` says how to tell it so, if it can take any.
    """
    if numbers := _number_columns(table, text):
        raise TypeError(_numbers_message(table, numbers, method, for_codes))
    if text:
        raise TypeError(
            Message(
                "{method} cannot treat text or categories as numbers, and {X} has them in "
                "column {columns}. {advice}",
                method=method,
                columns=table.schema.listed(sorted(text)),
                advice=for_codes or Message("Use {SMOTE}."),
            )
        )


def _untyped(table: Cells, text: Collection[int]) -> list[int]:
    """Those of the columns that have no category type."""
    return [p for p in sorted(text) if table.schema.types.get(p) is not Type.CATEGORY]


def _numbers_message(table: Cells, columns: dict[int, int], method: str, for_codes: str) -> str:
    return Message(
        "{method} needs numbers, and {X} holds them as text in column {columns}. Convert such a "
        "column {how}, after replacing any cell that is no number."
        + (" {which} may instead be codes. {for_codes}" if for_codes else ""),
        method=method,
        columns=table.schema.listed(list(columns)),
        how=Either(f"with {table.as_floats}", "to numbers"),
        which="Its few values" if min(columns.values()) <= _FEW_CODES else "They",
        for_codes=for_codes,
    )


def _number_columns(table: Cells, text: Collection[int]) -> dict[int, int]:
    """The text columns that spell numbers, each with the count of its values in a sample."""
    rows = np.unique(np.linspace(0, table.n_rows - 1, _INSPECTED_ROWS).astype(np.int64))
    found = {}
    for position in _untyped(table, text):
        cells = table.cells(position, rows)
        if any(isinstance(cell, (complex, np.complexfloating, np.longdouble)) for cell in cells):
            raise TypeError(
                f"X has complex or extended-precision numbers in column "
                f"{table.schema.spell(position)}. Use floats of up to 64 bits."
            )
        if _spell_numbers(cells):
            found[position] = len(set(map(str, cells)))
    return found


def _spell_numbers(cells: list[Any]) -> bool:
    """Whether some cells are text, and all read as numbers but for marks such as "n/a"."""
    if not any(isinstance(cell, (str, bytes)) for cell in cells):
        return False
    spellings = {
        cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
        for cell in cells
        if not is_missing(cell)
    }
    numbers = set(filter(_is_number, spellings))
    words = {word for word in spellings - numbers if word.strip().lower() not in _GAP_MARKS}
    if len(numbers) > _MANY_NUMBERS:
        return len(words) <= _FEW_MARKS
    return bool(numbers) and not words


def _spells_vector(cell: Any) -> bool:
    """Whether a cell is a list or an array of several numbers, not all whole, as it is printed."""
    if not (isinstance(cell, str) and cell.startswith("[") and cell.endswith("]") and "." in cell):
        return False
    items = cell[1:-1].replace(",", " ").replace("...", " ").split()
    # Two numbers in brackets may be an interval, which is a category.
    return len(items) > 2 and all(map(_is_number, items))


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
