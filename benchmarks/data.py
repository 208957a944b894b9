"""The data that the suites share. README.md describes it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.harness import Options, Unavailable

#: Rows, features and minority rows.
SHAPES = [
    (1_000, 20, 100),
    (284_807, 30, 492),
    (1_000_000, 8, 100_000),
    (1_000_000, 32, 50_000),
    (200_000, 128, 20_000),
    (100_000, 768, 10_000),
]
LONG_TAIL = [round(20_000 / rank) for rank in range(1, 101)]
ADULT_CATEGORIES = [1, 3, 5, 6, 7, 8, 9, 13]

_CLUSTERS, _INTRINSIC, _CHUNK = 32, 6, 1 << 16


def generate(
    kind: str, counts: Sequence[int], features: int, dtype: Any = np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled rows, ``counts[c]`` of class c: "noise", "clustered" or "low-rank"."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    centres = rng.normal(0, 2, (_CLUSTERS, features)).astype(dtype)
    spreads = rng.uniform(0.5, 1.5, (_CLUSTERS, 1)).astype(dtype)
    bases = rng.normal(0, _INTRINSIC**-0.5, (_CLUSTERS, _INTRINSIC, features)).astype(dtype)
    shares = rng.dirichlet(np.ones(_CLUSTERS), len(counts)).cumsum(axis=1)
    X = np.empty((len(y), features), dtype)

    def fill(start: int) -> None:
        local, rows = np.random.default_rng([1, start]), X[start : start + _CHUNK]
        local.standard_normal(dtype=dtype, out=rows)
        if kind == "noise":
            return
        cluster = (local.random((len(rows), 1)) > shares[y[start : start + _CHUNK], :-1]).sum(1)
        if kind == "low-rank":
            rows *= 0.05
            for number, basis in enumerate(bases):
                members = np.flatnonzero(cluster == number)
                rows[members] += local.standard_normal((len(members), _INTRINSIC), dtype) @ basis
        rows *= spreads[cluster]
        rows += centres[cluster]

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(0, len(y), _CHUNK)))
    return X, y


def two_classes(options: Options, rows: int, minority: int) -> list[int]:
    """The counts of a majority and a minority class, shrunk under ``--quick``."""
    return [options.rows(rows - minority, 200), options.rows(minority, 30)]


def shapes(options: Options, listed: Sequence[tuple[int, int, int]]) -> dict[str, tuple[Any, int]]:
    """By name, the class counts and features of these shapes and of the long-tailed one."""
    named = {
        f"{short(rows)} x {features}, {short(few)}": (two_classes(options, rows, few), features)
        for rows, features, few in listed
    }
    return named | {"100 long-tailed classes x 32": ([options.rows(n, 8) for n in LONG_TAIL], 32)}


def short(n: int) -> str:
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if n % size == 0:
            return f"{n // size}{suffix}"
    return f"{n:,}"


def adult(options: Options) -> tuple[Any, Any]:
    """UCI Adult as a pandas frame with text columns, and its labels."""
    import pandas as pd

    files = [options.data / name for name in ("adult.data", "adult-test.csv") if options.data]
    if not files or not all(file.exists() for file in files):
        raise Unavailable("pass --data DIR, a folder with adult.data and adult-test.csv")
    parts = [pd.read_csv(file, header=None, skipinitialspace=True, comment="|") for file in files]
    table = pd.concat(parts, ignore_index=True).add_prefix("column ")
    table = table.iloc[: options.rows(len(table))]
    return table.iloc[:, :-1], table.iloc[:, -1].str.startswith(">").astype(np.int64)


def one_hot_adult(options: Options, dtype: Any = np.float64) -> tuple[np.ndarray, np.ndarray]:
    """Adult with its categories one-hot, and its numbers not scaled."""
    import pandas as pd

    X, y = adult(options)
    return np.ascontiguousarray(pd.get_dummies(X).to_numpy(dtype)), y.to_numpy()
