"""Finds neighbours among the rows of a table, for many pools at once.

Host rows go to a GPU once for a call, in their own type, and every search and step reads that copy
(``distance/mirror.py``). A method that searches within a class sends only the classes that grow.
Rows that do not fit go in tiles. Labels, row numbers, category codes and a few scalars of GPU data
visit the host. Its other values do not, unless an outside estimator needs them.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpusmote.containers import Table
from gpusmote.devices import Array, Cpu, Device, current_call
from gpusmote.devices.discovery import device_for, named_device, note_compiled
from gpusmote.devices.memory import drop_tracebacks
from gpusmote.devices.workload import Workload
from gpusmote.errors import Message
from gpusmote.neighbors import Dispatcher, Query, Space
from gpusmote.neighbors.distance.metric import Distance
from gpusmote.neighbors.distance.mirror import Mirror
from gpusmote.neighbors.engines.faiss import faiss_problem
from gpusmote.neighbors.request import (
    Request,
    extent_of,
    is_neighbors_object,
    lay_out,
    union,
)
from gpusmote.neighbors.search.dispatch import bytes_per_row, usual_bytes_per_row
from gpusmote.neighbors.search.query import count_below

T = TypeVar("T")
#: On the CPU and on a GPU: a larger pool is searched alone, with a trial and pruning of its own.
_SHARED_POOL_ROWS = {False: 3000, True: 32768}
_BATCH_CELLS = {False: 1 << 22, True: 1 << 26}


class Found(NamedTuple):
    """The answers to some requests, one below another, on the index's ``data_device``."""

    #: The numbers of those requests.
    requests: list[int]
    #: Row numbers. Where a pool is too small to fill a row, the query's own follow.
    neighbors: Array
    distances: Array | None = None


class Usage(NamedTuple):
    """What ran the searches so far."""

    device: str
    #: None if there was no search.
    engine: str | None
    #: The lowest recall that an approximate search measured.
    recall: float


class NeighborIndex:
    """Serves requests on the chosen device and engine.

    Inside ``with index``, the device is current, and its new arrays are the call's work space.
    """

    def __init__(self, distance: Distance, device: str, engine: str) -> None:
        self.distance, self.dispatcher = distance, Dispatcher(engine)
        table = distance.table
        self._engine = engine
        if table.sparse and engine not in ("auto", "native"):
            raise ValueError(f"engine={engine!r} needs dense data; sparse X takes engine='native'.")
        if device == "auto":
            device = {"tensor": "cuda", "numba": "cpu"}.get(engine, device)
        if engine == "numba" and device != "cpu":
            raise ValueError(Message("{engine:numba} runs only on the CPU. Pass {device:cpu}."))
        named = table.device if table.sparse else named_device(device, table.device)
        #: Where the searches run.
        self.device = named or table.device
        self._is_chosen = self._is_named = named is not None
        self._read_from(None)
        #: Whether a later step of the call will search this table's rows and those made from them.
        self.has_next_step = False
        self._depth, self._scopes = 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        if not self._depth:
            self._enter_device()
        self._depth += 1

    def __exit__(self, *error: Any) -> None:
        self._depth -= 1
        if not self._depth:
            self._scopes.__exit__(*error)

    def _enter_device(self) -> None:
        if self.mirror:  # The scope of the table's own device is open already.
            self._scopes.enter_context(self.mirror.device.scope())
        self._scopes.enter_context(self.data_device.work_space())

    def usage(self) -> Usage:
        return Usage(self.device.name, self.dispatcher.engine, self.dispatcher.recall)

    def choose_device(self, queries: int, pairs: int, n_read: int, new_rows: int = 0) -> Device:
        """The device for all searches. Under "auto", the size of the first one decides."""
        table = self.distance.table
        if self.has_next_step:
            n_read = table.n_rows
            queries, pairs = queries + n_read + new_rows, pairs + (n_read + new_rows) ** 2
        work = Workload(queries, pairs, table.schema.width, table.row_bytes(), n_read, new_rows)
        if not self._is_chosen:
            self.device, self._is_chosen = device_for(work, table.device), True
            if self._engine in ("faiss", "ivf"):
                with self.device.scope():
                    if faiss_problem(self.device):  # It may be a build for the CPU alone.
                        self.device = table.device
        if self.device.is_gpu:
            note_compiled(work)
        return self.device

    def with_fallback(self, work: Callable[[], T]) -> T:
        """``work()``, and once more on the CPU if a GPU that "auto" chose runs out of memory.

        That happens where processes share a card, since each sees the same memory as free.
        """
        before = sys.exception()
        try:
            return work()
        except MemoryError as error:
            if not self.device.is_gpu:
                raise
            drop_tracebacks(error, before)
            self._read_from(None)
            if self._is_named:
                raise
        current_call.release()
        self.device, self.dispatcher = self.distance.device, Dispatcher(self._engine)
        return work()

    def _read_from(self, mirror: Mirror | None) -> None:
        #: The copy of host rows on a GPU, if there is one.
        self.mirror = mirror
        #: The distance that searches use: the table's own, or the same on that mirror.
        self.searched = self.distance.on(mirror) if mirror else self.distance
        #: Where the rows that are searched lie, and where answers are left.
        self.data_device = self.searched.device

    def get_ready(
        self, queries: int, pairs: int, k: int, rows: list[np.ndarray] | None, new_rows: int = 0
    ) -> None:
        """Choose a device for a search, unless one is chosen, and send it the host rows that fit.

        The search reads the arrays of ``rows``, or all rows. Call this inside ``with index``.
        """
        table = self.distance.table
        is_settled = self.mirror and self.mirror.rows is None
        if is_settled or table.device.is_gpu or (self._is_chosen and not self.device.is_gpu):
            return
        held = None if rows is None else union(rows, table.n_rows)
        n_read = table.n_rows if held is None else len(held)
        device = self.choose_device(queries, pairs, n_read, new_rows)
        if not (device.is_gpu and isinstance(table, Table)):
            return
        if self.mirror and self.mirror.holds(held):
            return
        is_whole = self.has_next_step or 2 * n_read > table.n_rows
        n_searched = n_read if rows is None else max(map(len, rows))
        self._send(table, device, None if is_whole else held, n_searched, k)

    def _send(
        self, table: Table, device: Device, rows: np.ndarray | None, n_searched: int, k: int
    ) -> None:
        """Mirror some rows, if they fit beside the search of ``n_searched``. Else tiles will go."""
        self._scopes.close()
        self._read_from(None)
        copied = (table.n_rows if rows is None else len(rows)) * table.row_bytes()
        width = table.schema.width
        needed = 2 * copied + n_searched * (8 * width + 2 * bytes_per_row(width, k))
        with device.scope(), device.work_space():
            if needed <= device.free_bytes(needed):
                device.expect(2 * copied + n_searched * usual_bytes_per_row(3 * width, k))
                self._read_from(Mirror(table, device, rows))
        self._enter_device()

    def kneighbors(
        self, queries: np.ndarray, pool: np.ndarray, k: int, return_distance: bool = False
    ) -> Any:
        """The ``k`` nearest others in ``pool`` of each query, after their distances if so asked.

        ``queries`` and ``pool`` are ascending row numbers, and the answer is on the host.
        """
        request = Request(queries, pool, k)
        if not (len(queries) and request.k):
            none = np.empty((len(queries), request.k), np.int64)
            return (none.astype(np.float64), none) if return_distance else none
        if return_distance and is_neighbors_object(k):
            return self.ask_object(request, distances=True)
        with self:
            (found,) = self.search([request], return_distance)
            neighbors = self.data_device.download(found.neighbors)
            if not return_distance:
                return neighbors
            return self.data_device.download(found.distances), neighbors

    def nearest(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """For each request, the row numbers of each row's neighbours, nearest first."""
        answers = {}
        with self:
            for found in self.search(requests):
                neighbors, start = self.data_device.download(found.neighbors), 0
                for i in found.requests:
                    stop = start + len(requests[i].rows)
                    answers[i], start = neighbors[start:stop, : requests[i].k], stop
        return [answers[i] for i in range(len(requests))]

    def search(self, requests: Sequence[Request], distances: bool = False) -> list[Found]:
        """The same, left on the ``data_device``. Requests that share a search share an array.

        Call this inside ``with index``.
        """
        outside = [i for i, asked in enumerate(requests) if is_neighbors_object(asked.neighbors)]
        own = sorted(set(range(len(requests))).difference(outside))
        if own:
            self.get_ready(*extent_of([requests[i] for i in own]))
        answers = []
        for batch in self._batches(requests, own):
            answers += self._search(requests, batch, distances)
        for i in outside:
            answers.append(Found([i], self.data_device.upload(self.ask_object(requests[i])[1])))
        return answers

    def within_segments(self, space: Space, edges: np.ndarray, queries: Array, k: int) -> Array:
        """For some ascending rows of a space, the ``k`` nearest others in each one's segment.

        Rows and answers are positions in the space, and are on its device. Where a segment is too
        small to fill a list, the query's own position follows.
        """
        device, xp = space.device, space.device.xp
        is_large = np.flatnonzero(np.diff(edges) > _SHARED_POOL_ROWS[self.device.is_gpu])
        cuts = np.unique([0, *is_large, *is_large + 1, len(edges) - 1])
        starts = count_below(queries, edges[cuts]) if len(cuts) > 2 else [0, len(queries)]
        answers = []
        for i, (first, last) in enumerate(itertools.pairwise(cuts.tolist())):
            low, asked = int(edges[first]), queries[starts[i] : starts[i + 1]]
            if not len(asked):
                continue
            rows = xp.arange(low, int(edges[last]))
            some = space if len(rows) == len(space) else space.take(rows)
            own_edges, asked = edges[first : last + 1] - low, asked - low if low else asked
            query = Query(asked, k + 1, own_edges, np.arange(last - first))
            answers.append(device.others(self._nearest(some, query), asked, rows))
        return answers[0] if len(answers) == 1 else xp.concatenate(answers)

    def from_outside(self, space: Space, size: int, k: int) -> Array:
        """For each row of a space after the first ``size``, the ``k`` nearest among those."""
        queries, edges = space.device.xp.arange(size, len(space)), np.array([0, size, len(space)])
        return self._nearest(space, Query(queries, k, edges, np.zeros(2, np.int64)))

    def _nearest(self, space: Space, query: Query) -> Array:
        return self.dispatcher.nearest(space, query, self.device)

    def _batches(self, requests: Sequence[Request], which: list[int]) -> list[list[int]]:
        """Small pools share a search, and with it its launches and round trips."""
        is_gpu, table = self.device.is_gpu, self.distance.table
        room = _BATCH_CELLS[is_gpu] * 8 // max(8, table.row_bytes())
        alone: list[list[int]] = []
        shared: list[list[int]] = []
        rows, mismatch = 0, None
        for i in which:
            size = len(requests[i].pool)
            if size > _SHARED_POOL_ROWS[is_gpu] or self._engine == "ivf":
                alone.append([i])
            elif shared and rows + size <= room and requests[i].mismatch == mismatch:
                shared[-1].append(i)
                rows += size
            else:
                shared.append([i])
                rows, mismatch = size, requests[i].mismatch
        return alone + shared

    def _search(
        self, requests: Sequence[Request], which: list[int], distances: bool
    ) -> list[Found]:
        """The answers to some of the requests, from one search if they can share a space."""
        device, layout = self.data_device, lay_out([requests[i] for i in which])
        rows, query, first = device.upload(layout.rows), layout.query, requests[which[0]]
        space = self.searched.space(rows, layout.request_edges, first.mismatch)
        if space is None:  # Pools of extreme values are each rescaled alone.
            return [self._search(requests, [i], distances)[0] for i in which]
        if first.groups is not None:
            asked = query.on(device).rows
            found = [rows.take(self.within_segments(space, query.edges, asked, query.k - 1))]
        else:
            ids = self._nearest(space, query)
            found = [device.others(ids, query.rows, rows)]
            found += [_distances(space, query, ids)] if distances else []
        if layout.order is not None:
            found = [device.take(array, layout.order) for array in found]
        return [Found(which, *found)]

    def host_values(self, rows: np.ndarray) -> Any:
        """Some rows as the metric sees them, in float64 on the host, for an outside estimator."""
        with self.distance.device.work_space():
            values = self.distance.device.download(self.distance.coordinates(rows))
        return values.astype(np.float64, copy=False)

    def ask_object(self, request: Request, distances: bool = False) -> tuple[Any, np.ndarray]:
        """On the host, the distances (if so asked) and neighbours that a request's object finds."""
        from sklearn.base import clone

        advice = "Pass the number of neighbours."
        if self.distance.table.schema.categories:
            raise ValueError(f"A neighbours object cannot measure categories. {advice}")
        if request.groups is not None:
            raise ValueError(f"A neighbours object cannot search within groups. {advice}")
        layout, size = lay_out([request]), len(request.pool)
        values, positions = self.host_values(layout.rows), layout.query.rows
        estimator = clone(request.neighbors, safe=False)
        estimator.n_neighbors = asked = min(request.k + 1, size)
        estimator.fit(values[:size])
        answer = estimator.kneighbors(values[positions], return_distance=distances)
        ids = np.asarray(answer[1] if distances else answer)
        if ids.shape != (len(positions), asked) or ids.min() < 0:
            raise ValueError(
                f"{type(estimator).__name__}.kneighbors did not return {asked} neighbours "
                "for every row."
            )
        ids = np.pad(ids, ((0, 0), (0, request.k + 1 - asked)), constant_values=-1)
        order = slice(None) if layout.order is None else layout.order
        found = Cpu().others(ids, positions, layout.rows)[order]
        if not distances:
            return None, found
        # The nearest is the query itself or a copy of it, at no distance.
        return np.array(answer[0], np.float64)[order, 1:], found


def _distances(space: Space, query: Query, ids: Array) -> Array:
    """The distances to the ``others`` among ``ids``."""
    device, xp = space.device, space.device.xp
    queries = query.on(device).rows
    others = device.others(ids, queries, xp.arange(len(space)))
    with np.errstate(over="ignore"):
        return xp.ldexp(xp.sqrt(listed_distances(space, queries, others)), -space.exponent)


def listed_distances(space: Space, rows: Array, lists: Array) -> Array:
    """The exact squared distances from each of some rows to the rows in its list."""
    device = space.device
    parts = device.kernel_slices(len(rows), 8 * lists.shape[1])
    if len(parts) <= 1:
        return space.distances(rows, lists)
    return device.xp.concatenate(device.map(lambda p: space.distances(rows[p], lists[p]), parts))
