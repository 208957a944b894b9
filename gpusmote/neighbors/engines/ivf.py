"""Approximate shortlists from a FAISS inverted-file index, for classes of millions of rows.

FAISS trains the index on the host, so up to 81,920 sampled rows of a class are copied there.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusmote.devices.base import Array
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.threads import interruptibly
from gpusmote.neighbors.engines.base import Jobs, Points
from gpusmote.neighbors.engines.faiss import MOST_NEIGHBORS, Faiss, one_openmp_thread, pointer
from gpusmote.neighbors.engines.faiss_gpu import Resources

_TRAINING_ROWS = 40  # Each list is trained on this many rows. FAISS warns below 39.
_TRAINING_ROUNDS = 6


def _fill(index: Any, sample: Array, rows: Array) -> None:
    with one_openmp_thread():
        index.train_c(len(sample), pointer(sample))
        index.add_c(len(rows), pointer(rows))


class Ivf(Faiss):
    """Searches the ``probes`` lists nearest to each query, inside :meth:`indexing`."""

    name = "ivf"
    spare = 3
    lists = probes = 1

    @contextlib.contextmanager
    def indexing(self, points: Points, size: int) -> Iterator[None]:
        """Index the first ``size`` points."""
        import faiss

        device, dims = self.device, points.dims
        # With no more lists than a GPU can probe, probing them all is always possible.
        self.lists = max(1, min(int(size**0.5), size // _TRAINING_ROWS, MOST_NEIGHBORS))
        chosen = device.xp.linspace(0, size - 1, min(size, self.lists * _TRAINING_ROWS))
        sample = device.take(points.coords, chosen.astype(np.int64))
        if isinstance(device, Cuda):
            resources = self._resources(device)
            # Adding a row is a search for its list. FAISS itself bounds the rows added at once.
            resources.reserve(size, lambda rows: resources.ivf_bytes(rows, self.lists, 1, dims, 1))
            config = faiss.GpuIndexIVFFlatConfig()
            config.device, config.use_cuvs = device.ordinal, False
            index = faiss.GpuIndexIVFFlat(
                resources.handle, dims, self.lists, faiss.METRIC_L2, config
            )
        else:
            index = faiss.IndexIVFFlat(faiss.IndexFlatL2(dims), dims, self.lists)
        index.cp.niter = _TRAINING_ROUNDS
        if device.is_gpu:
            _fill(index, sample, points.coords[:size])
        else:
            interruptibly(functools.partial(_fill, index, sample, points.coords[:size]))
        self._ivf: Any = index
        try:
            yield
        finally:
            # A traceback may keep the index, so it is emptied. On a full GPU even that can fail,
            # since it allocates. Dropping the index then frees it, and the search still counts.
            with contextlib.suppress(RuntimeError):
                index.reset()
            del index, self._ivf

    def _temporary_bytes(self, resources: Resources, index: Any, k: int, queries: int) -> int:
        return resources.ivf_bytes(queries, self.lists, self.probes, index.d, k)

    def shortlist(self, points: Points, jobs: Jobs, m: int, ceiling: Array) -> tuple[Array, Array]:
        xp = self.device.xp
        queries = self.device.take(points.coords, jobs.queries)
        values, ids = xp.empty((len(queries), m), np.float32), xp.empty((len(queries), m), np.int64)
        self._ivf.nprobe = self.probes
        self.search_index(self._ivf, self.probes / self.lists, queries, values, ids)
        return self._lists(values, ids)
