"""What the commands ask of an input file, whatever its format."""

from __future__ import annotations

import bisect
import contextlib
import copy
import dataclasses
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from gpusmote.io.notices import Refusal, listed, progress
from gpusmote.io.options import FileOptions
from gpusmote.schema import Schema, assign_roles

BATCH_BYTES = 16 << 20
#: Each column costs some time in each batch, so a table with more columns gets larger batches.
_COLUMNS_PER_BATCH = 2048
#: A batch that is this full does not wait for the next rows, which would hold both in memory.
_FULL_ENOUGH = 0.9

#: Ascending row numbers.
Numbers = range | np.ndarray
NumberedBatches = Generator[tuple[int, pa.Table], None, None]


class Part(NamedTuple):
    """One file of the input."""

    #: What the user calls it, and where it can be read. These differ for an object in a bucket.
    name: str
    path: Path
    format: str
    #: The values that ``key=value`` folders give its rows.
    keys: dict[str, str | None]

    @contextlib.contextmanager
    def read_as(self, kind: str) -> Iterator[str]:
        """Yields the path. A failure to read it becomes a refusal that names the file."""
        try:
            yield str(self.path.absolute())
        except (pa.ArrowException, OSError) as error:
            raise Refusal(f"{self.name} cannot be read as {kind}: {str(error).strip()}") from None


class Roles(NamedTuple):
    """The columns that have a role, from the options or the file, as the file spells them."""

    #: One column, unless the target is multilabel.
    targets: list[str]
    categorical: list[str]
    excluded: list[str]
    numeric: list[str]
    #: The column of groups, which is excluded too.
    group: str | None


class Source(ABC):
    """Rows that can be read many times, in batches.

    A batch holds cells as they are *stored*. For CSV that is text, from which :meth:`typed` gets
    values and into which :meth:`stored` puts them. In other formats the two are the same.
    """

    #: What messages call it.
    name: str
    schema: pa.Schema
    n_rows: int
    roles: Roles
    #: The columns that are excluded because they were taken as ids.
    ids: Sequence[str] = ()
    #: Those that are categories because of their names.
    codes: Sequence[str] = ()
    #: Whether the method only copies rows. A doubt about a column then stops nothing.
    only_copies = False
    #: Whether cells are text, in which the spaces around a label do not count.
    is_text = False
    #: All rows, if they make only one batch, which is then read only once.
    _whole: pa.Table | None = None
    #: The input's rows that it has, unless it has them all.
    _only: np.ndarray | None = None

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """All rows in order, with those columns or all."""
        if self._whole is None:
            every = self._read_batches(columns)
        else:
            every = iter([self._whole.select(columns) if columns else self._whole])
        if (only := self._only) is None:
            return every
        return filter(len, (among(only, batch, start)[1] for start, batch in _numbered(every)))

    def scan(self, label: str, columns: Sequence[str] = ()) -> NumberedBatches:
        """Each batch, after the count of the rows before it. Progress is shown under ``label``."""
        with progress(label, self.n_rows) as count:
            for start, batch in _numbered(self.batches(columns)):
                yield start, batch
                count(len(batch))

    def read_all(self) -> pa.Table:
        return concatenated([batch for _, batch in self.scan("reading")])

    def only(self, is_wanted: np.ndarray) -> Self:
        """The same source with some of its rows."""
        some, rows = copy.copy(self), self.numbers_of(np.flatnonzero(is_wanted))
        some._only = rows.astype(np.uint32) if int(self.numbers[-1]) < 2**32 else rows
        some.n_rows = len(rows)
        return some

    @property
    def numbers(self) -> Numbers:
        """Each row's number in the input."""
        return range(self.n_rows) if self._only is None else self._only

    def numbers_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._only is None else self._only[rows].astype(np.int64)

    @abstractmethod
    def _read_batches(self, columns: Sequence[str] | None) -> Iterator[pa.Table]: ...

    def _keep_if_whole(self, batch: pa.Table | None) -> None:
        if batch is not None and len(batch) == self.n_rows:
            self._whole = batch

    def typed(self, table: pa.Table) -> pa.Table:
        """The values of stored cells."""
        return table

    def keys(self, column: pa.Table) -> pa.ChunkedArray:
        """The values by which one stored column's cells are the same label or group."""
        return self.typed(column)[0]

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
        return pa.Table.from_batches([], self.schema)

    @property
    def features(self) -> list[str]:
        left_out = {*self.roles.targets, *self.roles.excluded}
        return [name for name in self.schema.names if name not in left_out]

    @property
    def undeclared(self) -> list[str]:
        """The features that have no role yet."""
        declared = {*self.roles.categorical, *self.roles.numeric}
        return [name for name in self.features if name not in declared]

    def _assign(self, options: FileOptions, targets: list[str], index: Sequence[str] = ()) -> None:
        """Set :attr:`roles` from the options. The columns of a stored ``index`` are excluded."""
        refuse_repeats(self.name, self.schema.names)
        names = dict.fromkeys(self.schema.names)
        self.only_copies = options.method.startswith("random-")
        group = None if options.groups is None else self._column("--groups", options.groups, names)
        self.roles = roles = Roles(
            list(dict.fromkeys(self._column("--target", name, names) for name in targets)),
            self._columns("--categorical", options.categorical),
            self._columns("--exclude", [*options.exclude, *index]),
            self._columns("--numeric", options.numeric),
            group,
        )
        if group in roles.targets:
            raise Refusal(f"the target {group!r} cannot be the column of groups too")
        if group is not None and group not in roles.excluded:
            roles.excluded.append(group)
        if both := [name for name in roles.targets if name in roles.excluded]:
            raise Refusal(f"the target {listed(both)} cannot be excluded")

    def _assign_by_name(self, by_type: Schema) -> None:
        """Apply the library's rule for roles to the features, which ``by_type`` describes."""
        names, undeclared = self.features, set(self.undeclared)
        # No name decides for a column that has no type listed, so this spares the declared ones.
        types = {i: type for i, type in by_type.types.items() if names[i] in undeclared}
        schema = assign_roles(dataclasses.replace(by_type, types=types))
        ids = [names[i] for i in schema.unmeasured]
        codes = [names[i] for i in schema.by_name if i not in schema.unmeasured]
        self.roles.excluded.extend(ids)
        self.roles.categorical.extend(codes)
        self.ids, self.codes = [*self.ids, *ids], codes

    def _columns(self, option: str, given: list[str]) -> list[str]:
        """Each entry is one name, or several with commas between them."""
        names = dict.fromkeys(self.schema.names)
        return [
            self._column(option, name, names)
            for entry in given
            for name in ([entry] if matches(entry, names) else entry.split(","))
        ]

    def _column(self, option: str, name: str, names: Collection[str]) -> str:
        found = matches(name, names)
        if len(found) == 1:
            return found[0]
        if found:
            raise Refusal(f"{option} {name!r} could mean any of {listed(found)}")
        advice = multilabel_advice(name) if option == "--target" else ""
        raise Refusal(
            f"{option} names {name!r}, but the columns of {self.name} are "
            f"{listed(self.schema.names, 40)}{advice}"
        )


def _numbered(batches: Iterable[pa.Table]) -> Iterator[tuple[int, pa.Table]]:
    start = 0
    for batch in batches:
        yield start, batch
        start += len(batch)


def among(rows: Numbers, batch: pa.Table, start: int) -> tuple[slice, pa.Table]:
    """Which of some distinct ``rows`` lie in a batch that begins at ``start``, and those rows."""
    first, last = (bisect.bisect_left(rows, edge) for edge in (start, start + len(batch)))
    if last - first < len(batch):
        batch = batch.take(np.asarray(rows[first:last], np.int64) - start)
    return slice(first, last), batch


def target_names(options: FileOptions) -> list[str]:
    return options.target.split(",") if options.method == "mlsmote" else [options.target]


def multilabel_advice(target: str) -> str:
    return ". For several label columns, pass --method mlsmote" if "," in target else ""


def matches(name: str, names: Collection[str]) -> list[str]:
    """That very name, or else those that differ from it only in letter case and spacing."""
    return [name] if name in names else [other for other in names if fold(other) == fold(name)]


def fold(text: str) -> str:
    return " ".join(text.casefold().split())


def refuse_repeats(name: str, columns: Iterable[str]) -> None:
    if twice := [column for column, count in Counter(columns).items() if count > 1]:
        raise Refusal(f"{name} has more than one column named {listed(twice)}")


def refuse_other_columns(
    first: str, ours: Iterable[str], other: str, theirs: Iterable[str], optional: Iterable[str] = ()
) -> None:
    """Two parts must have the same columns, in any order."""
    if odd := set(ours).symmetric_difference(theirs).difference(optional):
        raise Refusal(f"only one of {first} and {other} has {listed(sorted(odd))}")


def partition_keys(parts: Sequence[Part], stored: Collection[str]) -> dict[str, pa.Array]:
    """Each key's text for each part, but for the keys that are ``stored`` as columns too."""
    keys = dict.fromkeys(key for part in parts for key in part.keys)
    return {
        key: pa.array([part.keys.get(key) for part in parts], pa.string())
        for key in keys
        if key not in stored
    }


def joined(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """The same rows, with the tables of small files joined into batches."""
    most_rows, most_bytes = batch_rows(schema), batch_bytes(schema)
    waiting: list[pa.Table] = []
    filled = 0.0
    for table in tables:
        share = max(len(table) / most_rows, table.get_total_buffer_size() / most_bytes)
        if waiting and filled + share > 1:
            yield concatenated(waiting)
            waiting, filled = [], 0.0
        waiting.append(table)
        filled += share
        if filled >= _FULL_ENOUGH:
            yield concatenated(waiting)
            waiting, filled = [], 0.0
    if waiting:
        yield concatenated(waiting)


def concatenated(batches: Sequence[pa.Table]) -> pa.Table:
    return batches[0] if len(batches) == 1 else pa.concat_tables(batches).combine_chunks()


def rows_like(table: pa.Table) -> int:
    """How many rows like these make a batch. Types do not show how long lists and texts are."""
    fitting = batch_bytes(table.schema) * len(table) // max(1, table.nbytes)
    return max(1, min(batch_rows(table.schema), fitting))


def batch_bytes(schema: pa.Schema) -> int:
    return BATCH_BYTES * max(_COLUMNS_PER_BATCH, len(schema)) // _COLUMNS_PER_BATCH


def batch_rows(schema: pa.Schema) -> int:
    """How many rows make a batch, at 8 bytes a number and a guess for anything else."""

    def size(kind: pa.DataType) -> int:
        if pa.types.is_fixed_size_list(kind):
            return kind.list_size * size(kind.value_type)
        return 8 if pa.types.is_primitive(kind) else 32

    return max(1, min(1 << 18, batch_bytes(schema) // max(1, sum(map(size, schema.types)))))
