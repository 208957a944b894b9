"""The workers that Dask will use: how many tasks they run at once, and in how much memory."""

from __future__ import annotations

from typing import Any

import dask.local
import dask.threaded
from dask.base import get_scheduler

from gpusmote.containers import is_instance
from gpusmote.devices.threads import host_memory, thread_count
from gpusmote.errors import check_memory

_USABLE = 0.8  # Dask pauses a worker at this share of its memory limit.


class Cluster:
    """The current ``distributed`` cluster, or else this machine."""

    def __init__(self) -> None:
        scheduler = get_scheduler()
        client: Any = getattr(scheduler, "__self__", None)
        #: Whether tasks run on this machine, and whether they have a thread for each of its CPUs.
        self.is_local = scheduler in (None, dask.local.get_sync, dask.threaded.get)
        self.is_default = scheduler is None and dask.config.get("num_workers", None) is None
        self._workers: dict[str, Any] = {}
        self.client: Any = client if is_instance(client, "distributed", "Client") else None
        if self.client is not None:
            # `scheduler_info` lists only a few workers, and older versions cannot ask it for more.
            self._workers = client.sync(client.scheduler.identity)["workers"]
        self._sizes = [
            (worker["nthreads"], worker["memory_limit"] or host_memory())
            for worker in self._workers.values()
        ] or [(thread_count(None), host_memory())]
        #: Each worker's address once for each of its threads; none if there is no cluster.
        self.slots = [
            address
            for thread in range(max(threads for threads, _ in self._sizes))
            for address, worker in self._workers.items()
            if thread < worker["nthreads"]
        ]
        self.threads = sum(threads for threads, _ in self._sizes)

    def require(self, what: str, shared: int, each: int, tasks: int) -> None:
        """Raise unless any worker can hold ``shared`` bytes, and ``each`` for its running tasks."""
        for threads, memory in self._sizes:
            check_memory(
                shared + each * min(threads, tasks),
                _USABLE * memory,
                f"a worker of {threads} thread(s)",
                "{what} must fit in one worker, and needs about",
                "Give workers more memory or fewer threads, or leave the class out of "
                "{sampling_strategy}.",
                what=what,
            )
