"""Says what to do about text in a column that a method would have to treat as numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpusmote.containers.levels import is_missing

if TYPE_CHECKING:
    from gpusmote.containers.base import RowSource

_INSPECTED_ROWS, _INSPECTED_COLUMNS, _FEW_CODES = 200, 10, 5


def stray_text_message(table: RowSource, stray: list[int], method: str) -> str:
    """The error for the text columns ``stray``, whose advice depends on what they hold."""
    shown = stray[:_INSPECTED_COLUMNS]
    rows = np.unique(np.linspace(0, table.n_rows - 1, _INSPECTED_ROWS).astype(np.int64))
    cells = {position: table.cells(position, rows) for position in shown if table.n_rows}
    numbers = [position for position in cells if _spell_numbers(cells[position])]
    listed = ", ".join(map(table.column_name, numbers or shown))
    listed += ", ..." if len(stray) > len(shown) else ""
    as_categories = (
        "Add it to categorical_features."
        if len(table.categorical)
        else "Use SMOTENC for numbers and categories, or SMOTEN for categories alone."
    )
    if not numbers:
        return (
            f"{method} cannot treat text or categories as numbers, and X has them in "
            f"column {listed}. {as_categories}"
        )
    message = (
        f"{method} needs numbers, and X holds them as text in column {listed}. Convert such a "
        f"column with {table.as_floats}, after replacing any cell that is no number."
    )
    if any(len(set(map(str, cells[position]))) <= _FEW_CODES for position in numbers):
        message += f" Its few values may instead be codes of categories. {as_categories}"
    return message


def _spell_numbers(cells: list[Any]) -> bool:
    """Whether some of these cells are text, and most read as numbers. A few may be like "n/a"."""

    def is_number(cell: Any) -> bool:
        try:
            float(cell)
        except (TypeError, ValueError):
            return False
        return True

    present = [cell for cell in cells if not is_missing(cell)]
    has_text = any(isinstance(cell, (str, bytes)) for cell in present)
    return has_text and 2 * sum(map(is_number, present)) > len(present)
