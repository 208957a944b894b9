"""Reads a parameter that chooses columns by position, by name or by a mask."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from gpusmote.schema.columns import Schema, grouped


def select_columns(schema: Schema, selection: Any, parameter: str) -> list[int]:
    """The ascending positions that ``selection`` chooses.

    ``categorical_features`` is read as imbalanced-learn reads it: a whole number is a position
    even where it is also a name. Any other parameter may be None, or one column with no list
    around it. A repeated name chooses every column of that name.

    Where a row has several axes, only a mask is taken. It broadcasts to a row's shape, or is flat
    with an entry for each cell.
    """
    like_imblearn = parameter == "categorical_features"
    if not like_imblearn and selection is None:
        return []
    if shape := schema.row_shape:
        if (cells := _masked_cells(shape, selection)) is not None:
            return cells
        if schema.n_columns > shape[-1]:  # A position would not say along which axis it counts.
            raise ValueError(
                f"Each row of X has shape {shape}, so {parameter} must be a boolean mask of that "
                f"shape, or one that broadcasts to it. For example, numpy.arange({shape[-1]}) == "
                f"{shape[-1] - 1} selects the last entry of the last axis."
            )
    if not like_imblearn and isinstance(selection, (str, int, np.integer)):
        selection = [selection]
    chosen, n = _as_list(selection, parameter, like_imblearn), schema.n_columns
    if chosen and all(isinstance(flag, bool) for flag in chosen):
        if len(chosen) != n:
            raise ValueError(f"{parameter} has {len(chosen)} flags for {n} columns.")
        return np.flatnonzero(chosen).tolist()

    names = schema.names or ()
    by_name = grouped(range(len(names)), lambda position: names[position])
    found, unknown = set(), []
    for column in chosen:
        if isinstance(column, int) and -n <= column < n:
            if not like_imblearn and by_name.get(column, [column % n]) != [column % n]:
                raise ValueError(
                    f"{parameter} has {column}, which is one column's position and another's "
                    f"name. Pass a mask, such as X.columns.isin([{column}]) for the name."
                )
            found.add(column % n)
        elif column in by_name:
            found.update(by_name[column])
        else:
            unknown.append(column)
    if unknown:
        has = f"{n} columns with no names" if schema.names is None else list(by_name)[:50]
        raise ValueError(f"{parameter} names {unknown}, but X has {has}.")
    return sorted(found)


def _masked_cells(shape: tuple[int, ...], selection: Any) -> list[int] | None:
    """The cells that a mask chooses in a row of several axes. None if it is no such mask."""
    with contextlib.suppress(ValueError):  # It is ragged, or does not broadcast.
        mask = np.asarray(selection)
        if not mask.size:
            return []
        if mask.dtype == bool and mask.ndim:
            is_flat = mask.shape == (math.prod(shape),)
            return np.flatnonzero(mask if is_flat else np.broadcast_to(mask, shape)).tolist()
    return None


def _as_list(selection: Any, parameter: str, takes_auto: bool) -> list[Any]:
    try:
        # Iterating over a list keeps tuples whole: they name the columns of a MultiIndex.
        given = selection if isinstance(selection, (list, set)) else np.array(selection, object)
        chosen = [column.item() if isinstance(column, np.generic) else column for column in given]
        hash(tuple(chosen))
    except TypeError:
        other = "'auto'" if takes_auto else "None"
        raise ValueError(
            f"{parameter} must be {other}, or a list of column positions, names or booleans; "
            f"got {selection!r}."
        ) from None
    return chosen
