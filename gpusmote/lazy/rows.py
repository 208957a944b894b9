"""A Dask array, frame or series, seen as numbered rows in partitions."""

from __future__ import annotations

import itertools
import zlib
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof

from gpusmote import statistics
from gpusmote.containers import is_instance, is_lazy

_MARKED_ROWS = 8


class _Survey(NamedTuple):
    rows: int
    #: A checksum of a few rows, which changes if they are shuffled or drawn afresh.
    mark: int
    bytes: int


class Rows:
    """Reads a collection once, to number its rows. Errors call it ``role``."""

    def __init__(self, data: Any, role: str) -> None:
        if isinstance(data, da.Array):
            whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
            parts = whole_rows.to_delayed().ravel().tolist()
        else:
            parts = data.to_delayed()
        surveys = dask.compute(*map(dask.delayed(_survey), parts))
        self.meta = empty(data)
        self.edges = np.cumsum([0, *(survey.rows for survey in surveys if survey.rows)])
        self.shape = (int(self.edges[-1]), *self.meta.shape[1:])
        self.bytes = sum(survey.bytes for survey in surveys)
        self.parts = [
            dask.delayed(_unchanged)(part, survey, role)
            for part, survey in zip(parts, surveys, strict=True)
            if survey.rows
        ]

    def take(self, rows: np.ndarray | range) -> Delayed:
        """Some ascending rows, in one container. Each partition gives up only those."""
        if isinstance(rows, range):
            cuts = np.clip(self.edges - rows.start, 0, len(rows))
        else:
            cuts = rows.searchsorted(self.edges)
        pieces = []
        for i in np.flatnonzero(np.diff(cuts)).tolist():
            some, first = rows[cuts[i] : cuts[i + 1]], int(self.edges[i])
            local = (
                slice(some.start - first, some.stop - first)
                if isinstance(some, range)
                else some - first
            )
            pieces.append(dask.delayed(pick)(self.parts[i], local))
        return dask.delayed(_join)(pieces)

    def spans(self) -> list[range]:
        return [range(*ends) for ends in itertools.pairwise(self.edges.tolist())]

    def like(self, parts: list[Delayed], spans: list[range]) -> Any:
        """A collection of this kind, whose partitions are these consecutive spans of rows."""
        pairs = zip(parts, spans, strict=True)
        if _is_array(self.meta):
            return da.concatenate(
                [da.from_delayed(p, (len(s), *self.shape[1:]), meta=self.meta) for p, s in pairs]
            )
        import dask.dataframe as dd

        numbered = [dask.delayed(_numbered)(part, span) for part, span in pairs]
        divisions = [*(span.start for span in spans), spans[-1].stop - 1]
        with dask.config.set({"dataframe.convert-string": False}):
            return dd.from_delayed(numbered, _numbered(self.meta, range(0)), tuple(divisions))


def collection(data: Any, role: str) -> Any:
    """``data`` as a Dask array, frame or series of dense partitions."""
    if not is_lazy(data) and _is_array(data):
        return da.asarray(data if hasattr(data, "shape") else np.asarray(data))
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


def _join(pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if _is_array(pieces[0]):
        return np.concatenate(pieces)
    from dask.dataframe.dispatch import concat  # which also unites categories

    return concat(pieces, ignore_index=True)


def _numbered(part: Any, span: range) -> Any:
    part = part.copy(deep=False)
    part.index = span
    return part


def _survey(part: Any) -> _Survey:
    some = pick(part, statistics.evenly(len(part), _MARKED_ROWS))
    if not _is_array(some):
        from dask.dataframe.dispatch import hash_object_dispatch

        some = hash_object_dispatch(some, index=False).values
    content = repr(some.tolist()).encode() if some.dtype.kind in "OT" else some.tobytes()
    return _Survey(len(part), zlib.crc32(content), sizeof(part))


def _unchanged(part: Any, before: _Survey, role: str) -> Any:
    if _survey(part)[:2] != before[:2]:
        raise ValueError(
            f"{role} gave other rows, or another order, when it was computed again, so rows and "
            "labels would not match. Call .persist() on the data, or save it, before resampling."
        )
    return part
