"""The names, types, widths and roles of a table's columns, as one frozen value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Any

import numpy as np

_LISTED_COLUMNS = 10


def grouped(positions: Iterable[int], key: Callable[[int], Hashable]) -> dict[Any, list[int]]:
    """The positions that have each key, in the order given."""
    found: dict[Any, list[int]] = {}
    for position in positions:
        found.setdefault(key(position), []).append(position)
    return found


class Type(StrEnum):
    """What a column holds, whatever its library calls that. A vector has its numbers' type."""

    #: Floats and decimal fractions, and the numbers of an array, whose columns are all alike.
    NUMBER = auto()
    INTEGER = auto()
    FLAG = auto()
    #: Timestamps, dates, periods, durations and times of day.
    TIME = auto()
    #: A type that says that it holds categories, whatever they look like.
    CATEGORY = auto()
    #: Text, and anything else that cannot be read as numbers.
    TEXT = auto()


class Role(StrEnum):
    """What a call does with a column."""

    #: These three are measured and interpolated.
    NUMBER = auto()
    TIME = auto()
    VECTOR = auto()
    #: It is measured. A new row has its seed's value, or the winner of a vote.
    CATEGORY = auto()
    #: It is not measured. A new row has its seed's value.
    COPIED = auto()
    #: It is a form of y, so it is not measured, and it follows y in the output.
    LABEL = auto()


@dataclass(frozen=True)
class Schema:
    """The columns of a table, by position. Every list of positions is ascending.

    Only what differs from a column of plain numbers is stored. So ``Schema(n)`` describes an array
    of numbers, and costs nothing for each column.

    One-hot groups are not stored, since they depend on which rows are read: a vote reads only the
    classes that grow, and a report reads all. Both ask :mod:`gpusmote.schema.one_hot`.
    """

    n_columns: int
    names: Sequence[Any] | None = None
    #: The type of each column whose type is not ``NUMBER``.
    types: Mapping[int, Type] = field(default_factory=dict)
    #: The width of each column of vectors.
    widths: Mapping[int, int] = field(default_factory=dict)
    #: The columns whose role is ``CATEGORY``.
    categories: Sequence[int] = ()
    #: The columns that are not measured. Those that are a form of y or a stored index are among
    #: them, and are never served to a model as features.
    unmeasured: Sequence[int] = ()
    labels: Sequence[int] = ()
    index: Sequence[int] = ()
    #: For each form of y, the container's own rule that makes it agree with a new y.
    label_forms: Mapping[int, Any] = field(default_factory=dict, compare=False)
    #: The columns whose role only their name decided.
    by_name: Sequence[int] = ()
    #: The shape of a row that has several axes, as a window or an image has. Each cell is a column.
    row_shape: tuple[int, ...] = ()

    def by_type(self) -> Schema:
        """The same columns with the roles of their types alone, so that none is unmeasured."""
        return replace(self, categories=self.text, unmeasured=(), labels=(), index=(), by_name=())

    def without(self, copied: Sequence[int] = (), labels: Sequence[int] = ()) -> Schema:
        """The same, with some columns left out of the distance: ``copied`` ones, and forms of y."""
        unmeasured = {*self.unmeasured, *copied, *labels}
        return replace(
            self,
            categories=[position for position in self.categories if position not in unmeasured],
            unmeasured=sorted(unmeasured),
            labels=sorted({*self.labels, *labels}),
        )

    def role(self, position: int) -> Role:
        if position in self.unmeasured:
            return Role.LABEL if position in self.labels else Role.COPIED
        if position in self.categories:
            return Role.CATEGORY
        if position in self.widths:
            return Role.VECTOR
        return Role.TIME if self.types.get(position) is Type.TIME else Role.NUMBER

    def of_type(self, *types: Type) -> list[int]:
        """The columns of these types, which cannot include ``NUMBER``."""
        return [position for position, type in self.types.items() if type in types]

    def spell(self, position: int) -> str:
        """How messages name a column."""
        return str(position) if self.names is None else repr(self.names[position])

    def listed(self, positions: Sequence[int]) -> str:
        """How messages name some columns. Only the first few are spelled."""
        spelled = ", ".join(map(self.spell, positions[:_LISTED_COLUMNS]))
        return spelled + (", ..." if len(positions) > _LISTED_COLUMNS else "")

    @functools.cached_property
    def text(self) -> list[int]:
        """The columns whose type cannot be interpolated: text, categories and ragged vectors."""
        ragged = [position for position, width in self.widths.items() if not width]
        return sorted(self.of_type(Type.TEXT, Type.CATEGORY) + ragged)

    @functools.cached_property
    def not_interpolated(self) -> list[int]:
        """The categories and the unmeasured columns, whose new cells are some real row's."""
        return sorted([*self.categories, *self.unmeasured])

    @functools.cached_property
    def times(self) -> list[int]:
        """The columns whose role is ``TIME``. Each counts in a unit of its own."""
        return sorted(set(self.of_type(Type.TIME)).difference(self.not_interpolated))

    @functools.cached_property
    def vectors(self) -> list[int]:
        """The columns whose role is ``VECTOR``."""
        return sorted(self.widths.keys() - self.not_interpolated)

    @property
    def is_mixed(self) -> bool:
        """Whether ``scale="auto"`` standardises the numbers, unless the metric is the cosine.

        Beside categories or times, numbers have no common unit. Those of a vector share one.
        """
        return bool(self.categories or self.times) and not self.vectors

    @functools.cached_property
    def width(self) -> int:
        """How many columns the table would have with its measured vectors spread out."""
        return self.n_columns + sum(self.widths[position] - 1 for position in self.vectors)

    @functools.cached_property
    def n_numbers(self) -> int:
        """How many numbers of a row are measured and interpolated."""
        return self.width - len(self.categories) - len(self.unmeasured)

    @functools.cached_property
    def numeric(self) -> np.ndarray:
        """For each of those numbers, the position of its column.

        A column of vectors is there once for each of its numbers.
        """
        positions = np.arange(self.n_columns)
        if self.categories or self.unmeasured:
            positions = np.delete(positions, self.not_interpolated)
        if self.widths:
            positions = positions.repeat([self.widths.get(p, 1) for p in positions.tolist()])
        positions.flags.writeable = False
        return positions

    @property
    def numeric_places(self) -> np.ndarray:
        """Where each entry of :attr:`numeric` would be among the :attr:`width` columns."""
        return np.arange(len(self.numeric)) + np.searchsorted(self.not_interpolated, self.numeric)

    @functools.cached_property
    def angles(self) -> list[np.ndarray]:
        """The sets of numbers that each have an angle and a length, by place in :attr:`numeric`.

        Each vector is one. In a table with no vector, all numbers but the times are one.
        """
        if self.vectors:
            return [np.flatnonzero(self.numeric == position) for position in self.vectors]
        places = np.flatnonzero(~np.isin(self.numeric, self.times))
        return [places] if len(places) else []
