"""Columns whose cells are vectors of numbers.

Such a column keeps its one position in its table, and is a block of its own with a column for each
number. A library's lists are opened and closed level by level, so a cell may also be a matrix.

Arrow's and polars' numbers are read in place, also when sliced or in chunks. Booleans, chunks that
hold a null, chunks of under 256 KiB on average and Python objects are copied once. A null or empty
vector, or one of another length, is an error even under ``missing="keep"``, whereas a null or NaN
inside a vector is a missing value.
"""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.containers.base import Lineage
from gpusmote.containers.vectors.chunks import Chunks, stacked, take
from gpusmote.devices import Array, Device
from gpusmote.errors import Message, Row

#: The length that stands for a null, or for anything else that is no vector.
NO_VECTOR = -1


class VectorColumn(ABC):
    """One column of a table. Nothing is read until it is asked for."""

    #: The number type of the items.
    kind: str
    #: The shape of each cell. Like ``width`` and ``values``, it needs a column with no fault.
    shape: tuple[int, ...]
    #: A :attr:`fault` that only reading every number shows, if the type allows for that.
    content_fault: str | None = None

    @property
    @abstractmethod
    def fault(self) -> str | None:
        """Which row has no vector or one of another length, if any, in words that follow "has"."""

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    @abstractmethod
    def values(self) -> tuple[Array, Array | None]:
        """A row for each vector, with anything for a null number, and those nulls if any."""

    @abstractmethod
    def write_rows(self, values: Array, lineage: Lineage) -> Any:
        """The library's column, of the same type, from such rows of output."""


def length_fault(lengths: np.ndarray, per_row: int = 1) -> str | None:
    """The fault, if any, of lists of these lengths, of which each row has ``per_row``."""
    if not len(lengths) or lengths.min() == lengths.max() > 0:
        return None
    if (lengths <= 0).any():
        first = int(np.argmax(lengths <= 0))
        what = "a missing vector" if lengths[first] == NO_VECTOR else "an empty vector"
        return Message("{what} in {row}", what=what, row=Row(first // per_row))
    _, firsts, counts = np.unique(lengths, return_index=True, return_counts=True)
    usual = lengths[firsts[counts == counts.max()].min()]
    odd = int(np.argmax(lengths != usual))
    return Message(
        "a vector of length {length} in {row}, where the usual length is {usual}",
        length=lengths[odd],
        row=Row(odd // per_row),
        usual=usual,
    )


def runs(values: Array, nulls: Array | None, size: int) -> Iterator[tuple[Array, Array | None]]:
    """Some rows and their nulls, ``size`` at a time."""
    for i in range(0, len(values), size):
        yield values[i : i + size], None if nulls is None else nulls[i : i + size]


class ListColumn(VectorColumn):
    """Lists in Arrow's layout, ``depth`` levels deep in some ``chunks``, of one ``kind``."""

    def __init__(self, chunks: list[Any], depth: int, kind: str, device: Device) -> None:
        self.chunks, self.depth, self.kind, self.device = chunks, depth, kind, device

    @abstractmethod
    def lengths(self, lists: Any) -> np.ndarray:
        """The length of each list of a chunk, on the host, with ``NO_VECTOR`` for a null."""

    @abstractmethod
    def flatten(self, lists: Any) -> Any:
        """The items of a chunk's lists, one after another."""

    @abstractmethod
    def read_numbers(self, numbers: Any) -> tuple[Array, Array | None]:
        """The values of the innermost items, and their nulls if they have some."""

    @abstractmethod
    def write(self, values: Array, nulls: Array | None) -> Any:
        """The reverse of :attr:`values`."""

    def write_rows(self, values: Array, lineage: Lineage) -> Any:
        nulls = self.values[1]
        return self.write(values, None if nulls is None else nulls[lineage.parents.seed])

    def take(self, rows: np.ndarray) -> Any:
        """Some rows of a column on the host."""
        values, nulls = self.values
        n, out = len(values), np.empty((len(rows), self.width), self.kind)
        parts = values.parts if isinstance(values, Chunks) else [values]
        if len(rows) > n and np.array_equal(rows[:n], np.arange(n)):
            # An over-sampler's copies are quicker to take from the joined rows than from chunks.
            take(parts, rows[:n], out[:n], self.device)
            take([out[:n]], rows[n:], out[n:], self.device)
        else:
            take(parts, rows, out, self.device)
        return self.write(out, None if nulls is None else nulls[rows])

    @functools.cached_property
    def _opened(self) -> tuple[str | None, tuple[int, ...], list[Any]]:
        """The fault, the shape, and the innermost items of each chunk."""
        parts = [chunk for chunk in self.chunks if len(chunk)]
        shape: list[int] = []
        if not parts:  # With no rows there is no telling the length.
            return None, (1,) * self.depth, []
        for _ in range(self.depth):
            lengths = np.concatenate([self.lengths(part) for part in parts])
            if fault := length_fault(lengths, math.prod(shape)):
                return fault, (), []
            shape.append(int(lengths[0]))
            parts = [self.flatten(part) for part in parts]
        return None, tuple(shape), parts

    @property
    def fault(self) -> str | None:
        return self._opened[0]

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._opened[1]

    @functools.cached_property
    def values(self) -> tuple[Array, Array | None]:
        xp, width = self.device.xp, self.width
        read = [self.read_numbers(part) for part in self._opened[2]]
        if not read:
            return xp.empty((0, width), self.kind), None
        values = stacked([numbers.reshape(-1, width) for numbers, _ in read])
        if all(nulls is None for _, nulls in read):
            return values, None
        marks = [xp.zeros(len(some), bool) if nulls is None else nulls for some, nulls in read]
        return values, xp.concatenate(marks).reshape(-1, width)
