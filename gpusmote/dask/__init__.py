"""Resampling of Dask arrays and frames.

X is read three times: to count, to search, and for the output. Text columns add a read, and
``SMOTEN`` one more. With no cluster, a small X is kept in memory, and read only once more, to check
its order. The client holds y and the plan, and sees only a few rows of X.

The plan takes ``8 * (k + 1)`` bytes for each row of a growing class, and a vote 8 more for each
column that is not interpolated. It travels inside the graph, so Dask may warn of a large graph.

Each worker applies ``device`` to itself, so the client needs no GPU. ``n_jobs`` gives the threads
of one task, by default 1, and ``progress`` shows nothing.
"""

from __future__ import annotations

from typing import Any

from gpusmote.core import strategy
from gpusmote.core.traits import Traits


def fit_resample(sampler: Any, X: Any, y: Any, groups: Any) -> tuple[Any, Any]:
    """Resample lazily, if the sampler searches within a class or not at all."""
    if not _stays_within_class(sampler.traits):
        adds_rows = sampler.traits.sampling_type == strategy.OVER
        others = "SMOTE or RandomOverSampler" if adds_rows else "RandomUnderSampler"
        raise TypeError(
            f"{type(sampler).__name__} cannot take a Dask collection, since it needs the rows of "
            f"X in one place. Use {others}, or call .compute() on X and y if they fit in memory."
        )
    from gpusmote.dask.resample import resample  # This imports dask.array, which takes a while.

    return resample(sampler, X, y, groups)


def _stays_within_class(traits: Traits) -> bool:
    if traits.sampling_type != strategy.OVER:
        return traits.within_class and not traits.measures
    # Ranges and label sets depend on all of y, which the client has. Each is then searched alone.
    return traits.within_class or traits.target != "classes"
