"""``engine="ivf"``: an inverted-file index, probed until a sample's recall is met."""

from __future__ import annotations

import numpy as np

from gpusmote.devices import Array
from gpusmote.neighbors.engines.base import Engine
from gpusmote.neighbors.engines.ivf import Ivf
from gpusmote.neighbors.gpu.search import search_for
from gpusmote.neighbors.search.certificate import Search
from gpusmote.neighbors.search.query import Query
from gpusmote.neighbors.search.space import Space

_RECALL = 0.96  # The sample must reach this recall, which leaves a margin for 0.95 over all rows.
_SAMPLE = 1000
_FEW_ROWS = 2048  # For so few rows, an index saves nothing.


def approximate(
    space: Space, query: Query, ivf: Ivf, exact: list[Engine]
) -> tuple[Array, Array, float]:
    """Distances, positions and the recall that was measured. Falls back on ``exact`` engines."""
    device, rows, size = space.device, query.rows, int(query.edges[1])
    if not query.one_pool or size <= max(_FEW_ROWS, query.k):
        return *search_for(space, query).run(exact), 1.0

    picks = np.sort(np.random.default_rng(0).choice(len(rows), min(len(rows), _SAMPLE), False))
    sample = query._replace(rows=rows[picks])
    furthest = search_for(space, sample).run(exact)[0][:, -1:]
    points = space.points(ivf, space.centre(rows), None)

    def ask(asked: Query) -> Search:
        search = search_for(space, asked)
        search.attempt(ivf, points, range(len(asked.rows)), query.k + ivf.spare)
        return search

    with ivf.indexing(points, size):
        ivf.probes = 1
        while True:
            # The first of the k is the query itself, and earns nothing.
            recall = float(device.download(ask(sample).distances[:, 1:] <= furthest).mean())
            if recall >= _RECALL or ivf.probes == ivf.lists:
                break
            ivf.probes = min(ivf.lists, ivf.probes + (ivf.probes + 1) // 2)
        found = ask(query) if recall >= _RECALL else None
    if found is None:  # float32 is too coarse for this data
        return *search_for(space, query).run(exact), 1.0

    short = np.flatnonzero(device.download(found.ids[:, -1] < 0))
    if len(short):
        index = device.upload(short)
        redone = search_for(space, query._replace(rows=rows[short])).run(exact)
        found.distances[index], found.ids[index] = redone
    return found.distances, found.ids, recall
