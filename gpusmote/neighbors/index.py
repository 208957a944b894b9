"""Finds neighbours among the rows of a table, for many pools at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusmote.devices import Array, Cpu, Device
from gpusmote.devices.discovery import device_for, named_device
from gpusmote.neighbors import Dispatcher, Query, Space
from gpusmote.neighbors.metric import Distance

#: On the CPU and on a GPU: a larger pool is searched alone, with a trial and pruning of its own.
_SHARED_POOL_ROWS = {False: 3000, True: 32768}
_BATCH_CELLS = {False: 1 << 22, True: 1 << 26}


class Request(NamedTuple):
    """Asks for the nearest others in ``pool`` of each of ``rows``, which ascend.

    The rows need not be in the pool. A tie goes to the row that comes first in the pool.
    """

    rows: np.ndarray
    pool: np.ndarray
    #: How many: a number, or a scikit-learn style neighbours object that is to find them.
    neighbors: Any
    #: The distance between two categories, if it is not the metric's own.
    mismatch: float | None = None
    #: The space of the pool, if the caller has it and the rows are all in it.
    space: Space | None = None

    @property
    def k(self) -> int:
        """The neighbours that each row gets: fewer than asked where the pool is too small."""
        k, size = neighbor_count(self.neighbors), len(self.pool)
        return k if k < size else size - bool(np.isin(self.rows, self.pool).any())


class Found(NamedTuple):
    """The answers to some requests, one below another, on the table's device."""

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


def is_neighbors_object(neighbors: Any) -> bool:
    """Whether a neighbours parameter is an object that searches, and not a number."""
    return hasattr(neighbors, "kneighbors")


def neighbor_count(neighbors: Any) -> int:
    """An object's ``n_neighbors`` counts the row itself, as in imbalanced-learn."""
    return neighbors.n_neighbors - 1 if is_neighbors_object(neighbors) else int(neighbors)


class NeighborIndex:
    """Serves requests on the chosen device and engine."""

    def __init__(self, distance: Distance, device: str, engine: str) -> None:
        self.distance, self.dispatcher = distance, Dispatcher(engine)
        table = distance.table
        self._engine = engine
        if table.sparse and engine not in ("auto", "native"):
            raise ValueError(f"engine={engine!r} needs dense data; sparse X takes engine='native'.")
        if engine == "tensor" and device == "auto":
            device = "cuda"
        self._device = table.device if table.sparse else named_device(device, table.device)

    @property
    def device(self) -> Device:
        """Where the searches ran."""
        return self._device or self.distance.device

    def usage(self) -> Usage:
        return Usage(self.device.name, self.dispatcher.engine, self.dispatcher.recall)

    def kneighbors(
        self, queries: np.ndarray, pool: np.ndarray, k: int, return_distance: bool = False
    ) -> Any:
        """The ``k`` nearest others in ``pool`` of each query, after their distances if so asked.

        ``queries`` and ``pool`` are ascending row numbers, and the answer is on the host.
        """
        request, device = Request(queries, pool, k), self.distance.device
        (found,) = self.search([request], return_distance)
        neighbors = device.download(found.neighbors)
        return (device.download(found.distances), neighbors) if return_distance else neighbors

    def nearest(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """For each request, the row numbers of each row's neighbours, nearest first."""
        answers = {}
        for found in self.search(requests):
            neighbors, start = self.distance.device.download(found.neighbors), 0
            for i in found.requests:
                stop = start + len(requests[i].rows)
                answers[i], start = neighbors[start:stop, : requests[i].k], stop
        return [answers[i] for i in range(len(requests))]

    def search(self, requests: Sequence[Request], distances: bool = False) -> Iterator[Found]:
        """The same, left on the table's device. Requests that share a search share an array."""
        own = [i for i, r in enumerate(requests) if not is_neighbors_object(r.neighbors)]
        if self._device is None and own:
            pairs = sum(len(requests[i].rows) * len(requests[i].pool) for i in own)
            self._device = device_for(
                pairs * self.distance.table.schema.width, self.distance.device
            )
        for batch in self._batches(requests, own):
            if found := self._search([requests[i] for i in batch], distances):
                yield Found(batch, *found)
            else:  # Pools of extreme values are each rescaled alone.
                yield from (Found([i], *self._search([requests[i]], distances)) for i in batch)
        for i in sorted(set(range(len(requests))).difference(own)):
            yield Found([i], self.distance.device.upload(self.ask_object(requests[i])[1]))

    def _batches(self, requests: Sequence[Request], which: list[int]) -> Iterator[list[int]]:
        """Small pools share a search, and with it its launches and round trips."""
        is_gpu, table = self.device.is_gpu, self.distance.table
        room = _BATCH_CELLS[is_gpu] * 8 // max(8, table.row_bytes())
        batch: list[int] = []
        rows = 0
        for i in which:
            size = len(requests[i].pool)
            if size > _SHARED_POOL_ROWS[is_gpu] or self._engine == "ivf":
                yield [i]
                continue
            if batch and (
                rows + size > room or requests[i].mismatch != requests[batch[0]].mismatch
            ):
                yield batch
                batch, rows = [], 0
            batch.append(i)
            rows += size
        if batch:
            yield batch

    def _search(self, requests: list[Request], distances: bool) -> tuple[Array, ...]:
        """The neighbours and, if asked, their distances; nothing if these cannot share a space."""
        device, layout = self.distance.device, _lay_out(requests)
        device.keep(layout.rows)
        space = requests[0].space if len(requests) == 1 else None
        if space is None:
            space = self.distance.space(layout.rows, layout.request_edges, requests[0].mismatch)
        if space is None:
            return ()
        query = layout.query
        ids = self.dispatcher.nearest(space, query, self.device)
        found = [device.others(ids, query.rows, layout.rows)]
        if distances:
            found.append(_distances(space, query, ids))
        if layout.order is None:
            return tuple(found)
        return tuple(device.take(array, device.upload(layout.order)) for array in found)

    def host_values(self, rows: np.ndarray) -> Any:
        """Some rows as the metric sees them, in float64 on the host, for an outside estimator."""
        values = self.distance.device.download(self.distance.coordinates(rows))
        return values.astype(np.float64, copy=False)

    def ask_object(self, request: Request, distances: bool = False) -> tuple[Any, np.ndarray]:
        """On the host, the distances (if so asked) and neighbours that a request's object finds."""
        from sklearn.base import clone

        if self.distance.table.schema.categories:
            raise ValueError(
                "A neighbours object cannot measure categories. Pass the number of neighbours."
            )
        layout, size = _lay_out([request]), len(request.pool)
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


class _Layout(NamedTuple):
    """Some requests as one query. Each pool is followed by its queries from outside it, if any."""

    rows: np.ndarray
    request_edges: np.ndarray
    query: Query
    #: For each requested row, which of the query's it is; None if they are in one order.
    order: np.ndarray | None


def _lay_out(requests: list[Request]) -> _Layout:
    segments: list[np.ndarray] = []
    pools, request_edges, positions = [], [0], []
    for rows, pool, *_ in requests:
        start, outside = request_edges[-1], rows[:0]
        if rows is pool or np.array_equal(rows, pool):
            places = np.arange(start, start + len(pool))
        else:
            places = _places(rows, pool)
            is_outside = pool.take(places, mode="clip") != rows
            outside = rows[is_outside]
            places[is_outside] = len(pool) + np.arange(len(outside))
            places += start
        own = [pool, outside] if len(outside) else [pool]
        pools += [len(segments)] * len(own)
        segments += own
        request_edges.append(start + len(pool) + len(outside))
        positions.append(places)

    asked, order = joined(positions), None
    if not _ascends(asked):
        ascending = np.sort(asked)
        asked, order = ascending, ascending.searchsorted(asked)
    k, edges = max(r.k for r in requests), np.cumsum([0, *map(len, segments)])
    query = Query(asked, k + 1, edges, np.array(pools), order_only=True)
    return _Layout(joined(segments), np.array(request_edges), query, order)


def _ascends(numbers: np.ndarray) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())


def _places(rows: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Where each row is in the pool. For a row that is not there, the answer is arbitrary."""
    if _ascends(pool):
        # A pool that is every row up to its last needs no looking up.
        return rows.copy() if pool[-1] == len(pool) - 1 else pool.searchsorted(rows)
    if (last := pool.max()) < 2 * len(pool):
        places = np.zeros(last + 1, np.int64)
        places[pool] = np.arange(len(pool))
        return places.take(rows, mode="clip")
    order = pool.argsort()
    return order.take(pool[order].searchsorted(rows), mode="clip")


def joined(arrays: list[np.ndarray]) -> np.ndarray:
    """Arrays of row numbers, one after another. A lone one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0, np.int64), *arrays])


def _distances(space: Space, query: Query, ids: Array) -> Array:
    """The distances to the ``others`` among ``ids``. Those of the search itself may be bounds."""
    device, xp = space.device, space.device.xp
    others, queries = (
        device.others(ids, query.rows, np.arange(len(space))),
        device.upload(query.rows),
    )
    parts = device.slices(len(others), others.shape[1])
    squares = device.map(lambda part: space.distances(queries[part], others[part]), parts)
    with np.errstate(over="ignore"):
        return xp.ldexp(xp.sqrt(xp.concatenate(squares)), -space.exponent)
