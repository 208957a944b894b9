"""A Dask array, frame or series, seen as numbered rows in partitions."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.core import Array
from dask.task_spec import Task

from gpusmote.containers import is_instance, is_lazy
from gpusmote.dask import pieces
from gpusmote.dask.graph import Graph, later
from gpusmote.dask.pieces import is_array, join, pick
from gpusmote.dask.spill import Spilled, join_spilled
from gpusmote.dask.survey import (
    Mark,
    PartitionSummary,
    Surveyed,
    example_rows,
    joined_index_mark,
    mark,
    unchanged,
)
from gpusmote.devices.base import ceil_div

#: A partition is cut for at most this many others at once, or tasks would grow as their square.
_MOST_OUTPUTS = 16


class Parts:
    """Consecutive rows in partitions, each of which is at hand (``is_kept``) or made by a task."""

    def __init__(self, graph: Graph, parts: list[Any], sizes: list[int], is_kept: bool) -> None:
        self.graph, self.parts, self.is_kept = graph, parts, is_kept
        self.edges = np.cumsum([0, *sizes])
        #: Whether the pieces that :meth:`take` joins wait on disk.
        self.spills = False

    @functools.cached_property
    def _shared(self) -> list[Any]:
        """Each partition under a key, so that it is made once for all the pieces cut from it."""
        return [self._keyed(part) for part in self.parts]

    def spans(self) -> list[range]:
        return [range(*ends) for ends in itertools.pairwise(self.edges.tolist())]

    def take(self, rows: np.ndarray | range) -> Any:
        """Some ascending rows in one container, or the call for it. No whole partition travels."""
        if isinstance(rows, range):
            cuts = np.clip(self.edges - rows.start, 0, len(rows))
        else:
            cuts = rows.searchsorted(self.edges)
        found = []
        for i in np.flatnonzero(cuts[1:] != cuts[:-1]).tolist() or [0]:
            some, first = rows[cuts[i] : cuts[i + 1]], int(self.edges[i])
            if isinstance(some, range):
                local: Any = slice(some.start - first, some.stop - first)
            else:
                local = some - first
            found.append(self._call(pick, self._shared[i], local))
        if len(found) == 1:
            return found[0]
        if not self.spills:
            return self._call(join, *map(self._keyed, found))
        return later(join_spilled, *(self._keyed(later(Spilled, piece)) for piece in found))

    def fetch(self, rows: np.ndarray) -> Any:
        """The same, in this process."""
        found = self.take(rows)
        return found if self.is_kept else self.graph.compute([found])[0]

    def take_each(self, selections: list[np.ndarray]) -> list[Any]:
        """A container, or the call for it, for each of some lists of rows in any order."""
        taken = []
        if len(selections) <= _MOST_OUTPUTS or self.is_kept:
            for selection in selections:
                rows, order = np.unique(selection, return_inverse=True)
                taken.append(self._call(pick, self.take(rows), order))
            return taken
        # The rows of several selections are first brought together, in as many partitions.
        step = ceil_div(len(selections), _MOST_OUTPUTS)
        for start in range(0, len(selections), step):
            some = selections[start : start + step]
            rows = np.unique(np.concatenate(some))
            shares = np.array_split(rows, len(some))
            parts, sizes = [self.take(share) for share in shares], list(map(len, shares))
            together = Parts(self.graph, parts, sizes, is_kept=False)
            together.spills = self.spills
            taken += together.take_each([rows.searchsorted(selection) for selection in some])
        return taken

    def _call(self, function: Any, *args: Any) -> Any:
        return function(*args) if self.is_kept else later(function, *args)

    def _keyed(self, work: Any) -> Any:
        return work if self.is_kept else self.graph.add(work)


class Collection(Parts):
    """A collection whose partitions have been surveyed. Errors call it ``role``.

    If all were sent, and take no more than ``room`` bytes, they are kept and not read again. All
    get the dtypes that they would have together, which ``meta`` then has.
    """

    def __init__(self, graph: Graph, meta: Any, role: str, parts: Surveyed, room: int) -> None:
        self.refs = refs = [ref for ref, survey in parts if survey.rows]
        surveys = [survey for _, survey in parts if survey.rows]
        self.index_mark = joined_index_mark(surveys)
        self.bytes = sum(survey.bytes for survey in surveys)
        contents = [survey.content for survey in surveys]
        #: The partitions as the survey read them, if it sent them all.
        self.sent = None if any(isinstance(c, Mark) for c in contents) else contents
        is_kept = self.sent is not None and self.bytes <= room
        super().__init__(graph, contents, [survey.rows for survey in surveys], is_kept)
        if not is_kept:
            marks = [c if isinstance(c, Mark) else mark(c) for c in contents]
            self.parts = [later(unchanged, *pair, role) for pair in zip(refs, marks, strict=True)]
        self.shape = (int(self.edges[-1]), *meta.shape[1:])
        self.meta = meta
        #: A few rows that show what each column holds, and their numbers. There may be none.
        self.examples, self.example_rows = meta, np.empty(0, np.int64)
        if any(survey.examples is not None for survey in surveys):
            self._unite_dtypes(surveys)
            self._choose_examples(surveys)

    def _unite_dtypes(self, surveys: list[PartitionSummary]) -> None:
        if is_array(self.meta):
            return
        heads = [self.meta if s.examples is None else s.examples for s in surveys]
        self.meta = pieces.common_meta(self.meta, heads)
        meta = self._keyed(self.meta)
        self.parts = [self._call(pieces.cast, part, meta) for part in self.parts]

    def _choose_examples(self, surveys: list[PartitionSummary]) -> None:
        shown = [i for i, survey in enumerate(surveys) if survey.examples is not None]
        examples = self._joined([surveys[i].examples for i in shown])
        numbers = np.concatenate([self.edges[i] + surveys[i].positions for i in shown])
        chosen = example_rows(examples)
        self.examples, self.example_rows = pick(examples, chosen), numbers[chosen]

    def _joined(self, parts: Sequence[Any]) -> Any:
        if not is_array(self.meta):
            parts = [pieces.cast(part, self.meta) for part in parts]
        return join(*parts, ignore_index=True)

    def whole(self) -> Any:
        """All rows, in this process."""
        if self.sent is not None:
            return self._joined(self.sent) if self.sent else self.meta
        return self._joined(self.graph.compute(self.parts))

    def like(self, parts: list[Any], spans: list[range]) -> Any:
        """A collection of this kind, whose partitions are these consecutive spans of rows."""
        graph, trailing, name = self.graph, self.shape[1:], self.graph.new_name("smote")
        calls = list(map(_as_call, parts))
        if is_array(self.meta):
            refs = [graph.add(c, (name, i, *[0] * len(trailing))) for i, c in enumerate(calls)]
            chunks = tuple(map(len, spans)), *((size,) for size in trailing)
            return Array(graph.needed_for(refs).data, name, chunks, meta=self.meta)
        calls = [later(_indexed, *pair) for pair in zip(calls, spans, strict=True)]
        divisions = (*(span.start for span in spans), spans[-1].stop - 1)
        return _frame(graph, calls, _indexed(self.meta, range(0)), divisions)

    def with_own_index(self, parts: list[Any]) -> Any:
        """A frame or series of this kind, whose partitions keep their index labels."""
        unknown = (None,) * (len(parts) + 1)
        return _frame(self.graph, list(map(_as_call, parts)), self.meta, unknown)

    def beside(self, parts: list[Any], y: Collection, y_parts: list[Any]) -> tuple[Any, Any]:
        """The same, and a y that has those labels too.

        Both come from one collection of pairs. Dask then matches their rows by position, where it
        would otherwise shuffle them by labels that may repeat.
        """
        both = zip(map(_as_call, parts), map(_as_call, y_parts), strict=True)
        pairs = self.with_own_index([later(_paired, *pair) for pair in both])
        X_out, y_out = (
            pairs.map_partitions(operator.getitem, i, meta=meta, enforce_metadata=False)
            for i, meta in enumerate(_paired(self.meta, y.meta))
        )
        return X_out, y_out


def collection(data: Any, role: str) -> Any:
    """``data`` as a Dask array, frame or series of dense partitions."""
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        raise TypeError(f"Beside a Dask X, {role} must be dense. Pass {role}.toarray().")
    if not is_lazy(data) and is_array(data):
        return da.asarray(data if hasattr(data, "shape") else np.asarray(data), chunks=-1)
    if not is_lazy(data):
        import dask.dataframe as dd

        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_pandas(data, 1, sort=False)
    meta = getattr(data, "_meta", None)  # Dask documents this name, for its kind of partition.
    dense = isinstance(meta, np.ndarray) or is_instance(meta, "cupy", "ndarray")
    if not hasattr(data, "to_delayed") or (is_array(meta) and not (dense and data.ndim)):
        raise TypeError(
            f"{role} must be a Dask frame, series or array of dense rows; got a "
            f"{type(data).__name__} of {type(meta).__name__}."
        )
    if dense and np.isnan(data.shape[1:]).any():
        return data.copy().compute_chunk_sizes()
    return data


def _frame(graph: Graph, calls: list[Task], meta: Any, divisions: tuple[Any, ...]) -> Any:
    import dask.dataframe as dd

    refs = [graph.add(call) for call in calls]
    keys = [ref.key for ref in refs]
    return dd.from_graph(graph.needed_for(refs), meta, divisions, keys, "smote")


def _as_call(part: Any) -> Task:
    # A task that changes its input in place must not reach the rows that the graph holds.
    return part if isinstance(part, Task) else later(_copy, part)


def _copy(part: Any) -> Any:
    return part.copy()


def _indexed(part: Any, index: Any) -> Any:
    part = part.copy(deep=False)
    part.index = index
    return part


def _paired(X: Any, y: Any) -> tuple[Any, Any]:
    return X, _indexed(y, X.index)
