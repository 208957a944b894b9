"""Inputs that defeat a low-precision search: far values, ties, and heavy categories."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import data, peers
from benchmarks.harness import BASELINE, OURS, Case, Contenders, Options


def _months(rng: np.random.Generator, n: int) -> Any:
    X = rng.normal(size=(n, 12))
    X[:, 0] = 1.7e12 + rng.integers(0, 12, n) * 30 * 86_400_000
    return X


def _far_clusters(rng: np.random.Generator, n: int) -> Any:
    return rng.normal(size=(n, 12)) + 1e9 * rng.normal(size=(20, 12))[rng.integers(0, 20, n)]


def _one_hot(rng: np.random.Generator, n: int) -> Any:
    return np.hstack([np.eye(100)[rng.integers(0, 100, n)] for _ in range(3)])


def _largest_float(rng: np.random.Generator, n: int) -> Any:
    X = rng.normal(size=(n, 20))
    X[3, 4] = np.finfo(float).max
    return X


def _sentinels(rng: np.random.Generator, n: int) -> Any:
    X = rng.normal(size=(n, 12))
    X[:, :2][rng.random((n, 2)) < 0.3] = 2**31 - 1
    return X


def _no_shared_column(rng: np.random.Generator, n: int) -> Any:
    weights = rng.random((n, 5)) + 0.1
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return sparse.csr_matrix((weights.ravel(), np.arange(5 * n), np.arange(0, 5 * n + 1, 5)))


_INPUTS = {
    "x 12, one of 12 months in milliseconds": (60_000, _months),
    "x 12, far-apart clusters": (30_000, _far_clusters),
    "x 300, three one-hot columns": (40_000, _one_hot),
    "x 20, one cell at the largest float64": (45_000, _largest_float),
    "x 12, sentinels in two columns": (60_000, _sentinels),
    "TF-IDF rows that share no column": (30_000, _no_shared_column),
}


def _heavy_category(rng: np.random.Generator, n: int) -> Any:
    numbers = rng.normal(size=(n, 2))
    numbers[rng.random(n) < 0.1, 0] = 2**31 - 1
    return numbers, rng.integers(0, 2000, (n, 1))


def _many_levels(rng: np.random.Generator, n: int) -> Any:
    return rng.integers(0, 2, (n, 1)), rng.integers(0, [100, 150, 300, 4000], (n, 4))


#: Each gives numbers and category codes. The peer gets the one-hot table.
_MIXED_INPUTS = {
    "with a sentinel and a category of 2,000 levels": (8_000, _heavy_category),
    "with four categories of 100 to 4,000 levels": (20_000, _many_levels),
}


def cases(options: Options) -> Iterator[Case]:
    for share in (1, 10):
        for name, (rows, make) in _INPUTS.items():
            setup = partial(_setup, make, options.rows(rows // share))
            yield Case(f"{data.short(rows // share)} {name}", setup, target="faster than the peer")
        for name, (rows, make) in _MIXED_INPUTS.items():
            setup = partial(_mixed, make, options.rows(rows // share))
            title = f"ENN, {data.short(rows // share)} {name}"
            yield Case(title, setup, target="faster than the peer")
        rows = 40_000 // share
        name = f"SMOTEN, {data.short(rows)} x 6 in {rows // 20:,} classes"
        yield Case(name, partial(_classes, options.rows(rows, 400)), target="under 300 MiB")


def _setup(make: Any, n: int) -> Contenders:
    X, y = make(np.random.default_rng(0), n), (np.arange(n) % 3 == 0).astype(np.int64)
    return peers.lineup("SMOTE", X, y, plugins=())


def _mixed(make: Any, n: int) -> Contenders:
    import pandas as pd

    numbers, codes = make(np.random.default_rng(0), n)
    categories = pd.DataFrame(codes).add_prefix("c").astype("category")
    X = pd.DataFrame(numbers).add_prefix("x").join(categories)
    y, method = (np.arange(n) % 3 == 0).astype(np.int64), "EditedNearestNeighbours"
    one_hot = np.ascontiguousarray(pd.get_dummies(X), float)
    return {OURS: peers.ours(method, X, y), BASELINE: peers.theirs(method, one_hot, y)}


def _classes(n: int) -> Contenders:
    rng = np.random.default_rng(0)
    y = np.append(np.arange(n // 2) % (n // 20), rng.integers(0, n // 20, n - n // 2))
    return peers.lineup("SMOTEN", rng.integers(0, 10, (n, 6)), y)
