"""Finds neighbours among the rows of a table, for many pools at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpusmote.devices import Device
from gpusmote.devices.discovery import device_for, named_device
from gpusmote.measure import Measure
from gpusmote.neighbors import Query, Searcher, without_self

#: On the CPU and on a GPU: a larger pool is searched alone, with a trial and pruning of its own.
_SHARED_POOL_ROWS = {False: 3000, True: 32768}
_BATCH_CELLS = {False: 1 << 22, True: 1 << 26}


class Request(NamedTuple):
    """Asks for the nearest others in ``pool`` of each of ``rows``, which are in it. Both ascend."""

    rows: np.ndarray
    pool: np.ndarray
    #: How many: a number, or a scikit-learn style neighbours object that is to find them.
    neighbors: Any
    #: The distance between two categories, if it is not the metric's own.
    mismatch: float | None = None

    @property
    def k(self) -> int:
        """The neighbours that each row gets: fewer than asked where the pool is too small."""
        return min(neighbor_count(self.neighbors), len(self.pool) - 1)


def neighbor_count(neighbors: Any) -> int:
    """An object's ``n_neighbors`` counts the row itself, as in imbalanced-learn."""
    return neighbors.n_neighbors - 1 if hasattr(neighbors, "kneighbors") else int(neighbors)


class Finder:
    """Serves requests on the chosen device and engine."""

    def __init__(self, measure: Measure, device: str, engine: str) -> None:
        self.measure, self.searcher = measure, Searcher(engine)
        table = measure.table
        self._engine = engine
        if table.sparse and engine not in ("auto", "native"):
            raise ValueError(f"engine={engine!r} needs dense data; sparse X takes engine='native'.")
        if engine == "tensor" and device == "auto":
            device = "cuda"
        self._device = table.home if table.sparse else named_device(device, table.home)

    @property
    def device(self) -> Device:
        """Where the searches ran."""
        return self._device or self.measure.home

    def nearest(self, requests: Sequence[Request]) -> list[np.ndarray]:
        """For each request, the row numbers of each row's neighbours, nearest first."""
        own = [i for i, r in enumerate(requests) if not hasattr(r.neighbors, "kneighbors")]
        if self._device is None and own:
            pairs = sum(len(requests[i].rows) * len(requests[i].pool) for i in own)
            self._device = device_for(pairs * self.measure.table.n_features, self.measure.home)
        found: dict[int, np.ndarray] = {}
        for batch in self._batches(requests, own):
            found.update(zip(batch, self._search([requests[i] for i in batch]), strict=True))
        return [found[i] if i in found else self._ask_object(r) for i, r in enumerate(requests)]

    def _batches(self, requests: Sequence[Request], which: list[int]) -> Iterator[list[int]]:
        """Small pools share a search, and with it its launches and round trips."""
        is_gpu, table = self.device.is_gpu, self.measure.table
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

    def _search(self, requests: list[Request]) -> list[np.ndarray]:
        pools = np.concatenate([r.pool for r in requests])
        edges = np.cumsum([0, *(len(r.pool) for r in requests)])
        space = self.measure.space(pools, edges, requests[0].mismatch)
        if space is None:
            return [self._search([request])[0] for request in requests]
        asked = [start + _positions(r) for start, r in zip(edges, requests, strict=False)]
        rows = np.concatenate(asked)
        query = Query(rows, max(r.k for r in requests) + 1, edges, np.arange(len(requests)))
        ids = pools.take(without_self(self.searcher.nearest(space, query, self.device), rows))
        stops = np.cumsum([len(some) for some in asked]).tolist()
        return [
            ids[stop - len(r.rows) : stop, : r.k] for stop, r in zip(stops, requests, strict=True)
        ]

    def host_values(self, rows: np.ndarray) -> Any:
        """Some rows as the metric sees them, in float64 on the host, for an outside estimator."""
        return self.measure.home.download(self.measure.values(rows)).astype(np.float64, copy=False)

    def _ask_object(self, request: Request) -> np.ndarray:
        from sklearn.base import clone

        if len(self.measure.table.categorical):
            raise ValueError(
                "A neighbours object cannot measure categories. Pass the number of neighbours."
            )
        values, positions = self.host_values(request.pool), _positions(request)
        estimator = clone(request.neighbors, safe=False)
        estimator.n_neighbors = request.k + 1
        estimator.fit(values)
        ids = np.asarray(estimator.kneighbors(values[positions], return_distance=False))
        if ids.shape != (len(positions), request.k + 1) or ids.min() < 0:
            raise ValueError(
                f"{type(estimator).__name__}.kneighbors did not return {request.k + 1} neighbours "
                "for every row."
            )
        return request.pool.take(without_self(ids, positions))


def _positions(request: Request) -> np.ndarray:
    if len(request.rows) == len(request.pool):
        return np.arange(len(request.pool))
    return request.pool.searchsorted(request.rows)
