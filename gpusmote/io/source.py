"""What the commands ask of an input file, whatever its format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from gpusmote.io.console import Refusal, listed

BATCH_BYTES = 16 << 20


class Roles(NamedTuple):
    """The columns that have a role, from the options or the file, as the file spells them."""

    target: str
    categorical: list[str]
    excluded: list[str]
    numeric: list[str]


class Source(ABC):
    """Rows that can be read many times, in batches.

    A batch holds cells as they are *stored*. For CSV that is text, from which :meth:`typed` gets
    values and into which :meth:`stored` puts them. In other formats the two are the same.
    """

    path: Path
    #: Every file that is read.
    files: list[Path]
    schema: pa.Schema
    n_rows: int
    roles: Roles
    #: The columns that are excluded because they were taken as ids.
    ids: Sequence[str] = ()
    #: Whether labels were typed by someone, and so may be mistyped.
    is_text = False

    @abstractmethod
    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """All rows in order, with those columns or all."""

    def typed(self, table: pa.Table) -> pa.Table:
        """The values of stored cells."""
        return table

    def stored(self, table: pa.Table) -> pa.Table:
        """Values as this file would store them."""
        return table

    def measured(self, table: pa.Table) -> pa.Table:
        """The values of stored cells, as a sampler is to see them."""
        return self.typed(table)

    def restored(self, table: pa.Table) -> pa.Table:
        """What a sampler made of :meth:`measured` columns, as :meth:`typed` would give it."""
        return table

    def empty(self) -> pa.Table:
        """A batch of no rows."""
        return pa.table([pa.nulls(0, dtype) for dtype in self.schema.types], self.schema)

    @property
    def features(self) -> list[str]:
        left_out = {self.roles.target, *self.roles.excluded}
        return [name for name in self.schema.names if name not in left_out]

    @property
    def undeclared(self) -> list[str]:
        """The features that have no role yet."""
        declared = {*self.roles.categorical, *self.roles.numeric}
        return [name for name in self.features if name not in declared]

    @property
    def width(self) -> int:
        """The number of features, where one column may hold many."""
        return sum(getattr(self.schema.field(n).type, "list_size", 1) for n in self.features)

    def _assign(
        self, target: str, categorical: list[str], excluded: list[str], numeric: list[str]
    ) -> None:
        """Set :attr:`roles` from the options."""
        if twice := [name for name, count in Counter(self.schema.names).items() if count > 1]:
            raise Refusal(f"{self.path} has more than one column named {listed(twice)}")
        self.roles = roles = Roles(
            self._column("--target", target),
            self._columns("--categorical", categorical),
            self._columns("--exclude", excluded),
            self._columns("--numeric", numeric),
        )
        if roles.target in roles.excluded:
            raise Refusal(f"the target {roles.target!r} cannot be excluded")

    def _assign_ids(self, names: list[str]) -> None:
        """Exclude these ids. If they are all the features that there are, they are categories."""
        if names == self.features:
            self.roles.categorical.extend(names)
        else:
            self.roles.excluded.extend(names)
            self.ids = names

    def _columns(self, option: str, given: list[str]) -> list[str]:
        """Each entry is one name, or several with commas between them."""
        return [
            self._column(option, name)
            for entry in given
            for name in ([entry] if matches(entry, self.schema.names) else entry.split(","))
        ]

    def _column(self, option: str, name: str) -> str:
        found = matches(name, self.schema.names)
        if len(found) == 1:
            return found[0]
        if found:
            raise Refusal(f"{option} {name!r} could mean any of {listed(found)}")
        raise Refusal(
            f"{option} names {name!r}, but the columns of {self.path} are "
            f"{listed(self.schema.names, 40)}"
        )


def matches(name: str, names: Sequence[str]) -> list[str]:
    """That very name, or else those that differ from it only in letter case and spacing."""
    return [name] if name in names else [other for other in names if fold(other) == fold(name)]


def fold(text: str) -> str:
    return " ".join(text.casefold().split())


def batch_rows(schema: pa.Schema) -> int:
    """How many rows make a batch, at 8 bytes a number and a guess for anything else."""

    def size(kind: pa.DataType) -> int:
        if pa.types.is_fixed_size_list(kind):
            return kind.list_size * size(kind.value_type)
        return 8 if pa.types.is_primitive(kind) else 32

    return max(1, min(1 << 18, BATCH_BYTES // max(1, sum(map(size, schema.types)))))
