"""Times FAISS against the project's own kernel. No engine changes the answer, only the time."""

from __future__ import annotations

import contextlib
import time

from gpusmote.devices import Array
from gpusmote.devices.base import ceil_div
from gpusmote.neighbors.engines import Engine, Faiss, own_ladder, winners
from gpusmote.neighbors.gpu.search import GpuSearch
from gpusmote.neighbors.gpu.space import GpuSpace
from gpusmote.neighbors.search.query import Query

_SLICES = 16  # A race is run on one of this many slices of the queries.
_MOST_QUERIES = 4096  # Their lists, in parts, fill the largest card.


def search(space: GpuSpace, query: Query, with_faiss: list[Engine]) -> tuple[str, Array, Array]:
    """The name of the engine that searched, the squared distances and the positions."""
    with contextlib.closing(with_faiss[0]):
        engines = faster(space, query, with_faiss, own_ladder(space.device))
        return engines[0].name, *GpuSearch(space, query).run(engines)


def faster(space: GpuSpace, query: Query, first: list[Engine], rival: list[Engine]) -> list[Engine]:
    """Whichever ladder of engines would end its first round sooner, by its time on a slice.

    The process remembers the winner for searches of about that shape on that GPU.
    """
    n, known = len(query.rows), winners(space.device.ordinal)
    sizes = n, int(query.sizes.max()), len(query.pools), space.dims, query.k
    shape = tuple(size.bit_length() for size in sizes)
    if shape not in known:
        # Of several pools, the middle query is likely to be in a large one, where the work is.
        start, count = 0 if query.one_pool else n // 2, min(_MOST_QUERIES, ceil_div(n, _SLICES))
        some = query._replace(rows=query.rows[start : start + count])
        centre, slices = space.centre(some.rows), query.pairs / some.pairs
        times = [_seconds(space, some, centre, ladder[0], slices) for ladder in (first, rival)]
        known[shape] = (rival if times[1] < times[0] else first)[0].name
    if known[shape] != rival[0].name:
        return first
    first[0].close()
    return rival


def _seconds(space: GpuSpace, some: Query, centre: Array, engine: Engine, slices: float) -> float:
    """An estimate of the time to set the engine up, and to answer that many ``slices``."""
    points = space.points(engine, centre, None)
    # The first run compiles and loads kernels, which a process does once. The second is a new
    # search, since an engine would gain from the distances that the first has found.
    for _ in range(2):
        search, start = GpuSearch(space, some), time.perf_counter()
        search.attempt(engine, points, range(len(some.rows)), some.k + engine.spare)
    seconds = slices * (time.perf_counter() - start)
    return seconds + (engine.set_up_seconds if isinstance(engine, Faiss) else 0.0)
