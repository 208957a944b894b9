"""Gives the category columns of all pieces one set of codes, whatever levels each knows of."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from gpusmote.containers import Table, as_table
from gpusmote.containers.levels import comparing, is_missing
from gpusmote.dask.classes import GrowingClasses, Piece, are_among
from gpusmote.dask.graph import later
from gpusmote.dask.pieces import join
from gpusmote.devices import Cpu
from gpusmote.devices.base import size_text
from gpusmote.devices.threads import host_memory
from gpusmote.neighbors.metric import level_profiles

_TALLIES_PER_SUM = 8
_BYTES_PER_CELL = 16  # At the least, the client holds two copies of a code, and its winning row.

#: The code of each level of a column, by its :func:`_key`.
Codebook = dict[Hashable, int]


class _Column(NamedTuple):
    """A column of one piece, in codes of its own, and the value that each code stands for."""

    codes: np.ndarray
    levels: list[Any]


class Categories:
    """On the client, the measured category columns of the classes that grow, as codes."""

    def __init__(self, classes: GrowingClasses) -> None:
        self._classes, self._positions = classes, classes.table.measured_categories
        self._codebooks: list[Codebook] = [{} for _ in self._positions]
        self._levels: list[list[Any]] = [[] for _ in self._positions]
        _check_room(sum(len(group.rows) for group in classes.groups), len(self._positions))
        found = classes.on_each(_read_piece, [group.rows for group in classes.groups])
        codes = [
            np.column_stack([self._recoded(j, column) for j, column in enumerate(columns)])
            for columns in found
        ]
        rows = np.concatenate([group.rows for group in classes.groups])
        self._rows, first = np.unique(rows, return_index=True)
        self._codes = np.concatenate(codes)[first]

    def _recoded(self, j: int, column: _Column) -> np.ndarray:
        codebook, shared = self._codebooks[j], []
        for level in column.levels:
            shared.append(codebook.setdefault(_key(level), len(codebook)))
            if len(codebook) > len(self._levels[j]):
                self._levels[j].append(level)
        return np.array(shared, np.int32)[column.codes]

    def holds(self, position: int, rows: np.ndarray) -> bool:
        return position in self._positions and are_among(rows, self._rows)

    def codes(self, rows: np.ndarray) -> np.ndarray:
        return self._codes[self._rows.searchsorted(rows)]

    def cells(self, position: int, rows: np.ndarray) -> list[Any]:
        j = self._positions.index(position)
        return [self._levels[j][code] for code in self.codes(rows)[:, j]]

    def profiles(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The :func:`level_profiles` of these levels, among all the rows of X."""
        return level_profiles(self._tallies())

    def _tallies(self) -> list[np.ndarray]:
        """For each column, the rows of each level and class. Each partition counts its own."""
        X, target, graph = self._classes.X, self._classes.target, self._classes.graph
        codebooks = graph.add(dict(zip(self._positions, self._codebooks, strict=True)))
        examples, n_classes = graph.add(X.examples), len(target.classes)
        tallies = [
            graph.add(later(_tally, part, examples, codebooks, target.codes[span], n_classes))
            for part, span in zip(X.parts, X.spans(), strict=True)
        ]
        while len(tallies) > 1:
            starts = range(0, len(tallies), _TALLIES_PER_SUM)
            tallies = [graph.add(later(_sum, *tallies[i : i + _TALLIES_PER_SUM])) for i in starts]
        return graph.compute(tallies)[0]


def _check_room(n_rows: int, n_columns: int) -> None:
    size = _BYTES_PER_CELL * n_rows * n_columns
    if size > host_memory():
        raise MemoryError(
            f"A vote on {n_columns:,} columns of {n_rows:,} rows would take over "
            f"{size_text(size)}, but the client has {size_text(host_memory())}. Use SMOTE, which "
            "gives a new row its seed's categories, or give the client more memory."
        )


def _key(level: Any) -> Hashable:
    return None if is_missing(level) else level


def _read_column(table: Table, position: int, rows: np.ndarray) -> _Column:
    with comparing(f"column {table.column_name(position)}"):
        codes = table.device.download(table.codes(position)[0])[rows]
    _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
    return _Column(codes.astype(np.min_scalar_type(len(first))), table.cells(position, rows[first]))


def _read_piece(piece: Piece, held: Any, rows: np.ndarray) -> list[_Column]:
    table, places = piece.roles.table(held), piece.numbers.searchsorted(rows)
    with table.scope():
        return [_read_column(table, position, places) for position in table.measured_categories]


def _tally(
    part: Any, examples: Any, codebooks: dict[int, Codebook], classes: np.ndarray, n_classes: int
) -> list[np.ndarray]:
    """Levels that no growing class has are never measured, and are not counted."""
    table = as_table(join(part, examples) if len(examples) else part, Cpu(), "X")
    tallies = []
    for position, codebook in codebooks.items():
        with table.scope():
            codes, levels = _read_column(table, position, np.arange(len(part)))
        other = len(codebook)
        shared = np.array([codebook.get(_key(level), other) for level in levels])
        cells = shared[codes] * n_classes + classes
        tally = np.bincount(cells, minlength=(other + 1) * n_classes)
        tallies.append(tally.reshape(-1, n_classes)[:other])
    return tallies


def _sum(*tallies: list[np.ndarray]) -> list[np.ndarray]:
    return [np.sum(column, axis=0) for column in zip(*tallies, strict=True)]
