"""Under ``engine="auto"``, a large search starts from FAISS and may give way to our own kernel.

No engine changes the answer, only the time. The first search of each shape times both, and the
process keeps the faster. Our kernel also takes over if FAISS runs out of memory.
"""

from __future__ import annotations

import contextlib
import time

import numpy as np

from gpusmote.devices import Array
from gpusmote.devices.base import ceil_div
from gpusmote.neighbors.engines import own_ladder, winners
from gpusmote.neighbors.engines.base import Engine, Points
from gpusmote.neighbors.engines.faiss import Faiss
from gpusmote.neighbors.gpu.search import GpuSearch
from gpusmote.neighbors.gpu.space import GpuSpace
from gpusmote.neighbors.search.certificate import midpoints
from gpusmote.neighbors.search.query import Query

_SLICES = 16  # A race is run on one of this many slices of the queries.
_MOST_QUERIES = 4096  # Their lists, in parts, fill the largest card.


def search(space: GpuSpace, query: Query, with_faiss: list[Engine]) -> tuple[str, Array, Array]:
    """The name of the engine that searched, the squared distances and the positions."""
    own = own_ladder(space.device)
    with contextlib.suppress(MemoryError), space.device.scope(), contextlib.closing(with_faiss[0]):
        if _faiss_wins(space, query, with_faiss, own):
            return with_faiss[0].name, *GpuSearch(space, query).run(with_faiss)
    return own[0].name, *GpuSearch(space, query).run(own)


def _faiss_wins(space: GpuSpace, query: Query, with_faiss: list[Engine], own: list[Engine]) -> bool:
    known = winners(space.device.ordinal)
    sizes = len(query.rows), int(query.sizes.max()), len(query.pools), space.dims, query.k
    shape = tuple(size.bit_length() for size in sizes)
    if shape not in known:
        is_faster = _seconds(space, query, with_faiss) <= _seconds(space, query, own)
        known[shape] = (with_faiss if is_faster else own)[0].name
    return known[shape] == with_faiss[0].name


def _seconds(space: GpuSpace, query: Query, engines: list[Engine]) -> float:
    """An estimate of the time in which these engines would end their first round.

    One query from each pool shows the fixed costs, such as filling an index. A slice of all queries
    shows what each further query adds, of which pruning may save most.
    """
    n = len(query.rows)
    firsts = np.unique(query.starts)[:-1]
    some = np.union1d(firsts, midpoints(n, min(_MOST_QUERIES, ceil_div(n, _SLICES))))
    # The first pass compiles and loads kernels, which a process does only once.
    for _ in range(2):
        start, rehearsal = time.perf_counter(), GpuSearch(space, query)
        engine, share = rehearsal.rehearse(engines)
        points = rehearsal.space.points(engine, rehearsal.space.centre(query.rows), None)
        space.device.synchronize()
        preparing = time.perf_counter() - start
        fixed = _attempt_seconds(rehearsal, engine, points, firsts)
        added = max(0.0, _attempt_seconds(rehearsal, engine, points, some) - fixed)
    slices = (n - len(firsts)) / max(1, len(some) - len(firsts))
    set_up = engines[0].set_up_seconds if isinstance(engines[0], Faiss) else 0.0
    return set_up + preparing + fixed + added * slices * share


def _attempt_seconds(like: GpuSearch, engine: Engine, points: Points, which: np.ndarray) -> float:
    # It is a new search, since an engine would gain from the distances that another has found.
    search, start = GpuSearch(like.space, like.query), time.perf_counter()
    search.attempt(engine, points, which, like.query.k + engine.spare)
    return time.perf_counter() - start
