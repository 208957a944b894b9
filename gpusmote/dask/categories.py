"""Gives the category columns of all pieces one set of codes, whatever levels each knows of."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers import Table, as_table
from gpusmote.dask.classes import GrowingClasses, Piece, are_among
from gpusmote.dask.graph import later
from gpusmote.dask.pieces import join
from gpusmote.devices import Cpu
from gpusmote.devices.threads import host_memory
from gpusmote.errors import check_memory
from gpusmote.neighbors.distance.columns import CategoryCodes, profiled, tally
from gpusmote.schema.levels import comparing, merge_levels

_TALLIES_PER_SUM = 8
_BYTES_PER_CELL = 16  # At the least, the client holds two copies of a code, and its winning row.


class _Column(NamedTuple):
    """A column of one piece, in codes of its own, and the value that each code stands for."""

    codes: np.ndarray
    levels: list[Any]


class Categories:
    """On the client, the measured category columns of the classes that grow, as codes."""

    def __init__(self, classes: GrowingClasses) -> None:
        self._classes, self._positions = classes, classes.table.schema.categories
        _check_room(sum(len(group.rows) for group in classes.groups), len(self._positions))
        found = classes.on_each(_read_piece, [group.rows for group in classes.groups])
        self._levels, codes = [], []
        for pieces in zip(*found, strict=True):
            levels, shared = merge_levels([piece.levels for piece in pieces])
            self._levels.append(levels)
            recoded = [own[piece.codes] for own, piece in zip(shared, pieces, strict=True)]
            codes.append(np.concatenate(recoded, dtype=np.int32))
        rows = np.concatenate([group.rows for group in classes.groups])
        self._rows, first = np.unique(rows, return_index=True)
        self._codes = np.column_stack(codes)[first]

    def holds(self, position: int, rows: np.ndarray) -> bool:
        return position in self._positions and are_among(rows, self._rows)

    def codes(self, rows: np.ndarray) -> np.ndarray:
        return self._codes[self._rows.searchsorted(rows)]

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        j = self._positions.index(position)
        return [self._levels[j][code] for code in self.codes(rows)[:, j]]

    def profiled(self, rows: np.ndarray) -> CategoryCodes:
        """Some rows under the value difference metric, for which all the rows of X count."""
        return profiled(self.codes(rows), self._tallies)

    @functools.cached_property
    def _tallies(self) -> list[np.ndarray]:
        """For each column, the rows of each level and class. Each partition counts its own."""
        X, target, graph = self._classes.X, self._classes.target, self._classes.graph
        levels = graph.add(dict(zip(self._positions, self._levels, strict=True)))
        examples, n_classes = graph.add(X.examples), len(target.classes)
        tallies = [
            graph.add(later(_tally, part, examples, levels, target.codes[span], n_classes))
            for part, span in zip(X.parts, X.spans(), strict=True)
        ]
        while len(tallies) > 1:
            starts = range(0, len(tallies), _TALLIES_PER_SUM)
            tallies = [graph.add(later(_sum, *tallies[i : i + _TALLIES_PER_SUM])) for i in starts]
        return graph.compute(tallies)[0]


def _check_room(n_rows: int, n_columns: int) -> None:
    check_memory(
        _BYTES_PER_CELL * n_rows * n_columns,
        host_memory(),
        "the client",
        "A vote on {n_columns:,} columns of {n_rows:,} rows would take over",
        "Use {SMOTE}, which gives a new row its seed's categories, or give the client more memory.",
        n_columns=n_columns,
        n_rows=n_rows,
    )


def _read_column(table: Table, position: int, rows: np.ndarray) -> _Column:
    with comparing(f"column {table.schema.spell(position)}"):
        codes = table.device.download(table.codes(position)[0])[rows]
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    return _Column(codes.astype(np.min_scalar_type(len(first))), table.cells(position, rows[first]))


def _read_piece(piece: Piece, held: Any, rows: np.ndarray) -> list[_Column]:
    table, places = piece.table(held), piece.numbers.searchsorted(rows)
    with table.scope():
        return [_read_column(table, position, places) for position in table.schema.categories]


def _tally(
    part: Any, examples: Any, known: dict[int, list[Any]], classes: np.ndarray, n_classes: int
) -> list[np.ndarray]:
    """Levels that no growing class has are never measured, and are not counted."""
    table = as_table(join(part, examples) if len(examples) else part, Cpu(), "X")
    tallies = []
    for position, wanted in known.items():
        with table.scope():
            codes, own = _read_column(table, position, np.arange(len(part)))
        levels, (wanted_codes, own_codes) = merge_levels([wanted, own])
        tallies.append(tally(own_codes[codes], classes, len(levels), n_classes)[wanted_codes])
    return tallies


def _sum(*tallies: list[np.ndarray]) -> list[np.ndarray]:
    return [np.sum(column, axis=0) for column in zip(*tallies, strict=True)]
