"""Threads, BLAS limits, memory and progress bars on the host."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


@functools.cache
def _usable_cpus(pid: int) -> int:
    import joblib

    return joblib.cpu_count()  # allows for affinity and for a container's quota


def thread_count(n_jobs: int | None) -> int:
    """Threads for ``n_jobs``. joblib and torchrun share out CPUs through ``OMP_NUM_THREADS``."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    usable = _usable_cpus(os.getpid())
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit():
        usable = min(usable, int(share))
    return max(1, usable if n_jobs is None else usable + 1 + n_jobs)


@functools.cache
def host_memory() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    if not hasattr(os, "sysconf"):
        return 2**47  # all that a process can address
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


class _SerialBlas:
    """Holds BLAS to one thread while any call is inside. The setting is process-wide."""

    def __init__(self) -> None:
        from threadpoolctl import ThreadpoolController

        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._inside = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = self._blas.limit(limits=1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


@functools.cache
def serial_blas() -> _SerialBlas:
    """A context in which BLAS uses one thread, so that :func:`run` can use them all."""
    return _SerialBlas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.cache_clear)  # its lock may be held


@contextlib.contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[], Any]]:
    """Yields a function to call after each step. A bar shows after a second, given a label."""
    if not label:
        yield lambda: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total, delay=1, leave=False, unit="tile") as bar:
        yield bar.update


def interruptibly(step: Callable[[], T]) -> T:
    """``step()``, a long call into compiled code, with Ctrl-C answered at once.

    Nothing can stop such a call, so an interrupted one runs to its end in the background.
    """
    if threading.current_thread() is not threading.main_thread():
        return step()
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(step())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while not outcome.done():
        wait([outcome], 0.1)
    thread.join()
    return outcome.result()


def run(task: Callable[[Any], T], items: Sequence[Any], threads: int, label: str) -> list[T]:
    """``task`` of each item, on this thread and ``threads - 1`` others.

    Threads last for one call, so nothing is left to break in a fork. An error or Ctrl-C stops
    them after their current item.
    """
    if len(items) <= 1:
        return list(map(task, items))
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    waiting, lock = iter(range(len(items))), threading.Lock()

    def work(done: Callable[[], Any]) -> None:
        try:
            while not errors:
                with lock:
                    index = next(waiting, None)
                if index is None:
                    return
                results[index] = task(items[index])
                done()
        except BaseException as error:
            errors.append(error)

    with progress_bar(label, len(items)) as done:
        others = [
            threading.Thread(target=work, args=(done,)) for _ in range(min(threads, len(items)) - 1)
        ]
        try:
            for thread in others:
                thread.start()
        except BaseException as error:
            errors.append(error)
        work(done)
        for thread in filter(threading.Thread.is_alive, others):
            thread.join()
    if errors:
        raise errors.pop(0)
    return results
