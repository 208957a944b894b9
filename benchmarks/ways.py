"""SMOTE on Shuttle through each way in, at its own size and at ten times that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks import peers, real_data
from benchmarks.harness import BASELINE, OURS, Case, Contenders, Options


def _arrays(X: np.ndarray, y: np.ndarray) -> Contenders:
    return peers.lineup("SMOTE", X, y)


def _pandas(X: np.ndarray, y: np.ndarray) -> Contenders:
    return peers.lineup("SMOTE", *peers.as_pandas(X, y))


def _polars(X: np.ndarray, y: np.ndarray) -> Contenders:
    """The peer gets pandas, since it gives no polars frame back."""
    import polars as pl

    ours = peers.ours("SMOTE", pl.from_numpy(X, orient="row"), pl.Series("label", y))
    return _pandas(X, y) | {OURS: ours}


def _batches(X: np.ndarray, y: np.ndarray) -> Contenders:
    """The search and one shuffled epoch. The peer resamples, and indexes what it has stored."""
    resample = peers.theirs("SMOTE", X, y)

    def stored() -> None:
        X_res, y_res = resample()
        order = np.random.default_rng(0).permutation(len(y_res))
        batches = (order[start : start + 256] for start in range(0, len(order), 256))
        peers.drain((X_res[rows], y_res[rows]) for rows in batches)

    sampler = peers.our_sampler("SMOTE")
    return {OURS: lambda: peers.drain(sampler.batches(X, y, 256)), BASELINE: stored}


def _dask(X: np.ndarray, y: np.ndarray) -> Contenders:
    """Four chunks on the threaded scheduler. The peer computes them, and then resamples."""
    import dask
    import dask.array as da

    import gpusmote.dask.resample  # noqa: F401  (No contender's imports are timed.)

    rows = len(X) // 4 + 1
    lazy = da.from_array(X, (rows, -1)), da.from_array(y, rows)
    dask.compute(*lazy)
    ours, theirs = peers.ours("SMOTE", *lazy), peers.their_sampler("SMOTE")
    return {
        OURS: lambda: dask.compute(*ours()),
        BASELINE: lambda: theirs.fit_resample(*dask.compute(*lazy)),
    }


_WAYS = {"NumPy": _arrays, "pandas": _pandas, "polars": _polars, "batches": _batches, "Dask": _dask}


def cases(options: Options) -> Iterator[Case]:
    for times, title in ((1, "Shuttle"), (10, "Shuttle x 10")):
        for name, way in _WAYS.items():
            yield Case(f"{title}, {name}", partial(_setup, options, times, way), title)


def _setup(options: Options, times: int, way: Callable[..., Contenders]) -> Contenders:
    return way(*real_data.repeated("Shuttle", times, options))
