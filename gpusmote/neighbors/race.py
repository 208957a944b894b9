"""Times FAISS against the project's own kernel. No engine changes the answer, only the time."""

from __future__ import annotations

from gpusmote.neighbors.certificate import midpoints
from gpusmote.neighbors.engines import Engine, winners
from gpusmote.neighbors.gpu import GpuSearch
from gpusmote.neighbors.gpu_space import GpuSpace
from gpusmote.neighbors.query import Query

# With fewer multiply-adds than this, a search would be over by the end of its race.
_LONG_SEARCH = 1e10
_NARROWEST = 32  # Narrower rows take as long as these, since selection is then most of the work.
_SLICE = 1 / 32
_MOST_QUERIES = 4096  # Their lists, in parts, fill the largest card.


def faster(space: GpuSpace, query: Query, first: list[Engine], rival: list[Engine]) -> list[Engine]:
    """Whichever ladder of engines starts faster on a slice of a long search; else the ``first``.

    The process remembers the winner for searches of about that shape on that GPU.
    """
    shape = int(query.sizes.max()).bit_length(), space.dims.bit_length(), query.k.bit_length()
    known = winners(space.device.ordinal)
    if shape not in known and query.pairs * max(space.dims, _NARROWEST) >= _LONG_SEARCH:
        count = min(_MOST_QUERIES, int(len(query.rows) * _SLICE) + 1)
        some = query._replace(rows=query.rows[midpoints(len(query.rows), count)])
        times = [GpuSearch(space, some).seconds(ladder[0]) for ladder in (first, rival)]
        known[shape] = (rival if times[1] < times[0] else first)[0].name
    if known.get(shape) != rival[0].name:
        return first
    first[0].close()
    return rival
