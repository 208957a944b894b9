"""What a column of vectors costs over the bare array, in time and in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, Contenders, Options, Timing
from gpusmote import SMOTE, RandomOverSampler, RandomUnderSampler

BARE = "the same on a bare array"
_WIDTH, _CHUNK_ROWS = 768, 10_000


def _arrow(X: np.ndarray, is_fixed: bool = True, chunk_rows: int | None = None) -> Any:
    import pyarrow as pa

    if is_fixed:
        column = pa.FixedSizeListArray.from_arrays(X.ravel(), _WIDTH)
    else:
        column = pa.ListArray.from_arrays(np.arange(len(X) + 1) * _WIDTH, X.ravel())
    step = chunk_rows or len(X)
    chunks = [column[start : start + step] for start in range(0, len(X), step)]
    return pa.table({"embedding": pa.chunked_array(chunks)})


def _polars(X: np.ndarray, **layout: Any) -> Any:
    import polars as pl

    return pl.from_arrow(_arrow(X, **layout), rechunk=False)


FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "Arrow fixed_size_list": _arrow,
    "Arrow list in chunks": functools.partial(_arrow, is_fixed=False, chunk_rows=_CHUNK_ROWS),
    "polars Array": _polars,
    "polars List in chunks": functools.partial(_polars, is_fixed=False, chunk_rows=_CHUNK_ROWS),
}


def _contenders(sampler: type, form: str, n: int) -> Contenders:
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n, _WIDTH), np.float32), rng.permutation(n) < n // 50
    resample = sampler(random_state=0).fit_resample
    return {
        OURS: functools.partial(resample, FORMS[form](X), y),
        BARE: functools.partial(resample, X, y),
    }


def _ratios(timings: dict[str, Timing]) -> dict[str, Any]:
    ours, bare = timings[OURS], timings[BARE]
    facts = {"time over the array's": round(ours.seconds / bare.seconds, 2)}
    if ours.peak_bytes and bare.peak_bytes:
        facts["memory over the array's"] = round(ours.peak_bytes / bare.peak_bytes, 2)
    return facts


def cases(options: Options) -> Iterator[Case]:
    n = options.rows(200_000)
    for sampler in (SMOTE, RandomOverSampler, RandomUnderSampler):
        for form in FORMS:
            yield Case(
                f"{sampler.__name__}, {n:,} x {_WIDTH}, {form}",
                functools.partial(_contenders, sampler, form, n),
                group=sampler.__name__,
                target="within 25% of the array's time and memory",
                budget=5.0,
                derive=_ratios,
            )
