"""A Dask array, frame or series, seen as numbered rows in partitions."""

from __future__ import annotations

import itertools
import zlib
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.array.core import Array
from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef

from gpusmote.containers import is_instance, is_lazy
from gpusmote.dask.graph import Graph, later
from gpusmote.neighbors import statistics

_MARKED_GPU_ROWS = 1024  # A checksum is made on the host, so it reads only these of a GPU array.


class _Mark(NamedTuple):
    rows: int
    #: It changes if the rows are shuffled or drawn afresh.
    checksum: int


class Survey(NamedTuple):
    """What one read of a partition showed."""

    rows: int
    bytes: int
    #: The partition itself if it is small enough to send, and else its :func:`_mark`.
    content: Any


class Rows:
    """A collection whose partitions have been surveyed. Errors call it ``role``.

    If all were sent, and take no more than ``room`` bytes, they are kept and not read again.
    """

    def __init__(
        self, graph: Graph, meta: Any, role: str, parts: list[tuple[TaskRef, Survey]], room: int
    ) -> None:
        self._graph, self.meta = graph, meta
        parts = [(part, survey) for part, survey in parts if survey.rows]
        self.edges = np.cumsum([0, *(survey.rows for _, survey in parts)])
        self.shape = (int(self.edges[-1]), *meta.shape[1:])
        self.bytes = sum(survey.bytes for _, survey in parts)
        contents = [survey.content for _, survey in parts]
        self._sent = None if any(isinstance(c, _Mark) for c in contents) else contents
        self.is_kept = self._sent is not None and self.bytes <= room
        #: Each partition: itself, or the call that reads it.
        self.parts = contents
        if not self.is_kept:
            marks = [c if isinstance(c, _Mark) else _mark(c) for c in contents]
            self.parts = [
                later(_unchanged, part, mark, role)
                for (part, _), mark in zip(parts, marks, strict=True)
            ]

    def whole(self) -> Any:
        """All rows, in this process."""
        if self._sent is not None:
            return _join(*self._sent) if self._sent else self.meta
        return _join(*self._graph.compute([self._graph.add(part) for part in self.parts]))

    def take(self, rows: np.ndarray | range) -> Any:
        """Some ascending rows in one container, or the call for it. No whole partition travels."""
        if isinstance(rows, range):
            cuts = np.clip(self.edges - rows.start, 0, len(rows))
        else:
            cuts = rows.searchsorted(self.edges)
        pieces = []
        for i in np.flatnonzero(cuts[1:] != cuts[:-1]).tolist():
            some, first = rows[cuts[i] : cuts[i + 1]], int(self.edges[i])
            local = (
                slice(some.start - first, some.stop - first)
                if isinstance(some, range)
                else some - first
            )
            part = self.parts[i]
            pieces.append(pick(part, local) if self.is_kept else later(pick, part, local))
        if self.is_kept:
            return _join(*pieces)
        return pieces[0] if len(pieces) == 1 else later(_join, *map(self._graph.add, pieces))

    def spans(self) -> list[range]:
        return [range(*ends) for ends in itertools.pairwise(self.edges.tolist())]

    def like(self, parts: list[Any], spans: list[range]) -> Any:
        """A collection of this kind, whose partitions are these consecutive spans of rows."""
        graph, trailing, name = self._graph, self.shape[1:], self._graph.new_name("smote")
        # A task that changes its input in place must not reach the rows that the graph holds.
        calls = [part if isinstance(part, Task) else later(_copy, part) for part in parts]
        if _is_array(self.meta):
            refs = [graph.add(c, (name, i, *[0] * len(trailing))) for i, c in enumerate(calls)]
            chunks = tuple(map(len, spans)), *((size,) for size in trailing)
            return Array(graph.needed_for(refs).data, name, chunks, meta=self.meta)
        import dask.dataframe as dd

        refs = [graph.add(later(_numbered, *pair)) for pair in zip(calls, spans, strict=True)]
        divisions = (*(span.start for span in spans), spans[-1].stop - 1)
        meta, keys = _numbered(self.meta, range(0)), [ref.key for ref in refs]
        return dd.from_graph(graph.needed_for(refs), meta, divisions, keys, "smote")


class Wanted(NamedTuple):
    """A collection to survey."""

    data: Any
    parts: list[TaskRef]
    #: The most bytes of it that may be sent back.
    allowance: int
    #: The size of a row, if that is fixed.
    row_bytes: int | None


def survey(graph: Graph, *wanted: Wanted) -> list[list[tuple[TaskRef, Survey]]]:
    """Each partition of some collections, and what one pass over them all showed of it."""
    asked = []
    for data, refs, allowance, row_bytes in wanted:
        if isinstance(data, da.Array) and data.dtype.kind not in "OT" and data.nbytes <= allowance:
            asked += refs  # which saves a task for each
        else:
            asked += [graph.add(later(_survey, r, allowance // len(refs), row_bytes)) for r in refs]
    found = (
        result if isinstance(result, Survey) else Survey(len(result), result.nbytes, result)
        for result in graph.compute(asked)
    )
    return [[(ref, next(found)) for ref in one.parts] for one in wanted]


def collection(data: Any, role: str) -> Any:
    """``data`` as a Dask array, frame or series of dense partitions."""
    if not is_lazy(data) and _is_array(data):
        return da.asarray(data if hasattr(data, "shape") else np.asarray(data), chunks=-1)
    if not is_lazy(data):
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_pandas(data, 1, sort=False)
    meta = getattr(data, "_meta", None)
    dense = isinstance(meta, np.ndarray) or is_instance(meta, "cupy", "ndarray")
    if not hasattr(data, "to_delayed") or (_is_array(meta) and not (dense and data.ndim)):
        raise TypeError(
            f"{role} must be a Dask frame, series or array of dense rows; got a "
            f"{type(data).__name__} of {type(meta).__name__}."
        )
    if dense and np.isnan(data.shape[1:]).any():
        return data.copy().compute_chunk_sizes()
    return data


def empty(data: Any) -> Any:
    """A partition of a collection that has its columns and no rows."""
    return np.empty_like(data._meta, shape=(0, *data.shape[1:])) if _is_array(data) else data._meta


def pick(part: Any, rows: np.ndarray | slice) -> Any:
    return part[rows] if _is_array(part) else part.iloc[rows]


def _is_array(part: Any) -> bool:
    return not hasattr(part, "iloc") and not hasattr(part, "divisions")


def _join(*pieces: Any) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if _is_array(pieces[0]):
        return np.concatenate(pieces)
    from dask.dataframe.dispatch import concat  # which also unites categories

    return concat(list(pieces), ignore_index=True)


def _copy(part: Any) -> Any:
    return part.copy()


def _numbered(part: Any, span: range) -> Any:
    part = part.copy(deep=False)
    part.index = span
    return part


def _survey(part: Any, allowance: int, row_bytes: int | None) -> Survey:
    size = sizeof(part) if row_bytes is None else len(part) * row_bytes
    if size > allowance:
        return Survey(len(part), size, _mark(part))
    # A lone column may be a view that holds all of its frame in memory.
    return Survey(len(part), size, part.copy() if part.ndim == 1 else part)


def _mark(part: Any) -> _Mark:
    if not _is_array(part):
        from dask.dataframe.dispatch import hash_object_dispatch

        content = hash_object_dispatch(part, index=False).to_numpy()
    elif not isinstance(part, np.ndarray):
        content = part[statistics.evenly(len(part), _MARKED_GPU_ROWS)].tobytes()
    elif part.dtype.kind in "OT":
        content = repr(part.tolist()).encode()
    else:
        content = np.ascontiguousarray(part).view(np.uint8)
    return _Mark(len(part), zlib.crc32(content))


def _unchanged(part: Any, before: _Mark, role: str) -> Any:
    if _mark(part) != before:
        raise ValueError(
            f"{role} gave other rows, or another order, when it was computed again, so rows and "
            "labels would not match. Call .persist() on the data, or save it, before resampling."
        )
    return part
