"""The first pass over the partitions: their sizes, their dtypes and a checksum of each."""

from __future__ import annotations

import re
import zlib
from collections.abc import Hashable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from dask.task_spec import TaskRef

from gpusmote.containers import as_table
from gpusmote.dask.graph import Graph, later
from gpusmote.dask.pieces import dtypes_of, empty, is_array, pick
from gpusmote.devices import Cpu
from gpusmote.neighbors.distance import statistics
from gpusmote.schema.levels import is_missing
from gpusmote.schema.names import role_of_name

_MARKED_GPU_ROWS = 1024  # A checksum is made on the host, so it reads only these of a GPU array.


class Mark(NamedTuple):
    rows: int
    #: It changes if the rows are shuffled or drawn afresh.
    checksum: int


class IndexMark(NamedTuple):
    """The sum of the hashes of an index's labels, and that of each hash times its position."""

    labels: int = 0
    order: int = 0


class PartitionSummary(NamedTuple):
    """What one read of a partition showed."""

    rows: int
    bytes: int
    #: The partition itself if it is small enough to send, and else its :func:`mark`.
    content: Any
    index_mark: IndexMark = IndexMark()
    #: Its :func:`example_rows` and their positions, unless the collection's dtypes say it all.
    examples: Any = None
    positions: np.ndarray | None = None


#: Each partition of a collection, and what a read of it showed.
Surveyed = list[tuple[TaskRef, PartitionSummary]]


def survey(graph: Graph, wanted: list[tuple[Any, list[TaskRef], int]]) -> list[Surveyed]:
    """Read all the partitions of some collections, in one pass.

    Each collection comes with its partitions, and the most bytes of it that may be sent back.
    """
    asked: list[Any] = []
    for data, refs, allowance in wanted:
        if isinstance(data, da.Array) and data.dtype.kind not in "OT" and data.nbytes <= allowance:
            asked += refs  # This saves a task for each.
        else:
            meta = graph.add(empty(data))
            asked += [later(_survey, ref, meta, allowance // len(refs)) for ref in refs]
    found = (
        result
        if isinstance(result, PartitionSummary)
        else PartitionSummary(len(result), result.nbytes, result)
        for result in graph.compute(asked)
    )
    return [[(ref, next(found)) for ref in refs] for _, refs, _ in wanted]


def _survey(part: Any, meta: Any, allowance: int) -> PartitionSummary:
    size = part.nbytes if is_array(part) else sizeof(part)
    if size > allowance:
        content = mark(part)
    elif part.ndim == 1:  # A lone column may be a view that holds all of its frame in memory.
        content = part.copy()
    else:
        content = part
    summary = PartitionSummary(len(part), size, content, _index_mark(part))
    dtypes = dtypes_of(part)
    is_as_declared = is_array(part) or dtypes == dtypes_of(meta)
    is_plain = is_as_declared and not any(map(_holds_objects, dtypes))
    if not len(part) or (is_plain and not _fraction_rows(part)):
        return summary
    positions = example_rows(part)
    return summary._replace(examples=pick(part, positions), positions=positions)


def _index_mark(part: Any) -> IndexMark:
    if is_array(part):
        return IndexMark()
    from dask.dataframe.dispatch import hash_object_dispatch

    hashes = hash_object_dispatch(part.index, index=False).to_numpy()
    return IndexMark(int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64)))


def joined_index_mark(summaries: list[PartitionSummary]) -> IndexMark:
    """The mark of a whole collection, which does not depend on where it is cut."""
    labels = order = start = 0
    for summary in summaries:
        labels += summary.index_mark.labels
        order += summary.index_mark.order + start * summary.index_mark.labels
        start += summary.rows
    return IndexMark(labels % 2**64, order % 2**64)


def _fraction_rows(part: Any) -> list[int]:
    """The rows which show that a float column, though named like an id, is a measurement."""
    if not any(map(role_of_name, getattr(part, "columns", ()))):
        return []
    return list(getattr(as_table(part, Cpu(), "X"), "fraction_rows", {}).values())


def example_rows(part: Any) -> np.ndarray:
    """The first row, the :func:`_fraction_rows`, and a row for each form of cell among objects.

    Only its cells say whether a column of objects holds text, numbers, dates or vectors. Any
    rows that include these are read as the whole partition is.
    """
    rows = {0, *_fraction_rows(part)}
    for cells in _object_columns(part):
        if set(map(type, cells)) == {str}:  # This usual case needs no slow loop.
            continue
        first_rows: dict[Hashable, dict[Any, int]] = {}
        for row, cell in enumerate(cells):
            by_shape = first_rows.setdefault(_form(cell), {})
            if len(by_shape) < 2:  # Two shapes are enough to show that a column is ragged.
                by_shape.setdefault(_shape_of(cell), row)
        rows.update(row for by_shape in first_rows.values() for row in by_shape.values())
    return np.array(sorted(rows))


def _shape_of(cell: Any) -> tuple[int, ...]:
    """The shape of a vector, or () for any other cell."""
    return (len(cell),) if isinstance(cell, (list, tuple)) else tuple(getattr(cell, "shape", ()))


def _form(cell: Any) -> Any:
    """All but its shape that a table considers of a cell, to choose the type of a column."""
    if isinstance(cell, (str, bytes)):
        return str
    if isinstance(cell, int):
        return type(cell), cell < 0, max(63, cell.bit_length())
    if isinstance(cell, Decimal):
        return Decimal, cell.as_tuple().exponent
    if isinstance(cell, (list, tuple)):
        return type(cell), frozenset(map(type, cell))
    if getattr(cell, "ndim", 0):
        return type(cell), getattr(cell, "dtype", None)
    return type(cell), is_missing(cell), getattr(cell, "tzinfo", None) is None


def _holds_objects(dtype: Any) -> bool:
    """Whether cells are Python objects, or Arrow's lists or records."""
    return dtype.type in (np.object_, list, dict)


def _object_columns(part: Any) -> Iterator[np.ndarray]:
    for j, dtype in enumerate(dtypes_of(part)):
        if not _holds_objects(dtype):
            continue
        if is_array(part):
            yield from part.reshape(len(part), -1).T
        else:
            yield (part if part.ndim == 1 else part.iloc[:, j]).to_numpy()


def mark(part: Any) -> Mark:
    if not len(part):
        return Mark(0, 0)
    if not is_array(part):
        return Mark(len(part), _frame_checksum(part))
    if not isinstance(part, np.ndarray):
        content = part[statistics.evenly(len(part), _MARKED_GPU_ROWS)].tobytes()
    elif part.dtype.kind in "OT":
        content = _spelled(part.ravel())
    else:
        content = np.ascontiguousarray(part).view(np.uint8)
    return Mark(len(part), zlib.crc32(content))


def _frame_checksum(part: Any) -> int:
    from dask.dataframe.dispatch import hash_object_dispatch

    checksum = 0
    for cells in _object_columns(part):  # pandas cannot hash vectors, lists or records.
        checksum = zlib.crc32(_spelled(cells), checksum)
    others = [j for j, dtype in enumerate(dtypes_of(part)) if not _holds_objects(dtype)]
    if not others:
        return checksum
    if len(others) < len(dtypes_of(part)):
        part = part.iloc[:, others]
    return zlib.crc32(hash_object_dispatch(part, index=False).to_numpy(), checksum)


def _spelled(cells: np.ndarray) -> bytes:
    def brief(cell: Any) -> Any:
        is_vector = isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf"
        return zlib.crc32(cell.tobytes()) if is_vector else cell

    # An object that shows its address has another each time that it is read.
    return re.sub(r" at 0x\w+", "", repr([brief(cell) for cell in cells.tolist()])).encode()


def row_checksums(part: Any) -> list[int]:
    """A checksum of each row, wherever it stands in a partition."""
    holds_objects = any(map(_holds_objects, dtypes_of(part)))
    if not (is_array(part) or holds_objects):
        from dask.dataframe.dispatch import hash_object_dispatch

        return hash_object_dispatch(part, index=False).tolist()
    cells = part if is_array(part) else part.to_numpy(object)
    return [mark(cells[row : row + 1]).checksum for row in range(len(cells))]


def unchanged(part: Any, before: Mark, role: str) -> Any:
    """The partition, if it is the one that was surveyed."""
    if mark(part) != before:
        raise changed_error(role)
    return part


def changed_error(role: str) -> ValueError:
    return ValueError(
        f"{role} gave other rows, or another order, when it was computed again, so rows and labels "
        "would not match. Call .persist() on the table, or save it, before taking X and y from it."
    )
