"""SMOTER and MLSMOTE, beside our own SMOTE on the same seeds, and beside multismote."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import data, peers, real_data
from benchmarks.harness import OURS, Case, Contenders, Options, Timing
from gpusmote import SMOTE
from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.smoter import SMOTER

_SMOTE = "SMOTE, as many seeds"
_SHARED = {"random_state": 0, "device": "cpu", "small_classes": "shrink"}
_LIKE_SMOTE = "at most 2x the time of SMOTE"
_JITTER = 0.1  # A repeated row moves by this many standard deviations of each column.


def cases(options: Options) -> Iterator[Case]:
    for name, load, lineup in (("Abalone", _abalone, _smoter), ("Yeast", _yeast, _mlsmote)):
        for times in (1, 10):
            for container in ("arrays", "frames"):
                setup = partial(_real, options, load, lineup, times, container)
                title = f"{name}{' x 10' * (times > 1)}, {container}"
                yield Case(title, setup, name, _LIKE_SMOTE, derive=_cost)
    for container in ("arrays", "frames"):
        setup = partial(_generated, options, container)
        target = f"2x multismote, and {_LIKE_SMOTE}"
        yield Case(f"200k x 8, 20 labels, {container}", setup, "generated", target, derive=_cost)
    setup = partial(_many_labels, options)
    yield Case("200k x 8, 5,000 sparse labels", setup, "generated", _LIKE_SMOTE, derive=_cost)


def _cost(timings: dict[str, Timing]) -> dict[str, Any]:
    return {"time over SMOTE's": timings[OURS].seconds / timings[_SMOTE].seconds}


def _abalone(options: Options) -> tuple[np.ndarray, np.ndarray]:
    table = real_data.read_table(options, "abalone.csv")
    return table.iloc[:, 1:-1].to_numpy(float), table.iloc[:, -1].to_numpy(float)


def _yeast(options: Options) -> tuple[np.ndarray, np.ndarray]:
    table = real_data.read_table(options, "yeast.csv.gz", header=0)
    return table.iloc[:, :-14].to_numpy(float), table.iloc[:, -14:].to_numpy(np.int64)


def _real(
    options: Options, load: Callable[..., Any], lineup: Callable[..., Any], times: int, kind: str
) -> Contenders:
    X, y = load(options)
    rows = np.arange(options.rows(times * len(X), 500)) % len(X)
    noise = np.random.default_rng(0).normal(0, _JITTER * X.std(axis=0), (len(rows), X.shape[1]))
    noise[: len(X)] = 0
    return lineup(X[rows] + noise, y[rows], kind)


def _generated(options: Options, container: str) -> Contenders:
    """Label j is on the 1 / (2j) of the rows that lie furthest in a direction of its own."""
    X, _ = data.generate("clustered", [options.rows(200_000)], 8)
    scores = X @ np.random.default_rng(0).normal(size=(8, 20))
    y = scores.argsort(axis=0).argsort(axis=0) < len(X) / (2 * np.arange(1, 21))
    return _mlsmote(X, y.astype(np.int64), container)


def _many_labels(options: Options) -> Contenders:
    """Each row draws three labels, of which the j-th has a chance in proportion to 1 / j."""
    X, _ = data.generate("clustered", [options.rows(200_000)], 8)
    chances = 1 / np.arange(1, options.rows(5000) + 1)
    drawn = np.random.default_rng(0).choice(len(chances), 3 * len(X), p=chances / chances.sum())
    y = sparse.csr_array((np.ones(len(drawn), bool), (np.arange(len(drawn)) // 3, drawn)))
    return _mlsmote(X, y, "arrays")


def _call(sampler: Any, X: Any, y: Any, container: str) -> Callable[[], Any]:
    if container == "frames":
        import pandas as pd

        X, y = pd.DataFrame(X), pd.Series(y) if y.ndim == 1 else pd.DataFrame(y)
    return partial(sampler.fit_resample, X, y)


def _smoter(X: np.ndarray, y: np.ndarray, container: str) -> Contenders:
    sampler = SMOTER(**_SHARED)
    classes = np.digitize(y, sampler.fit(X, y).bins_)
    sizes = np.bincount(classes)
    final = {label: sizes[label] + count for label, count in sampler.sampling_strategy_.items()}
    return {
        OURS: _call(sampler, X, y, container),
        _SMOTE: _call(SMOTE(sampling_strategy=final, **_SHARED), X, classes, container),
    }


def _mlsmote(X: np.ndarray, y: Any, container: str) -> Contenders:
    """SMOTE gets a class for each rare label, with its rows, and other rows up to the size of X."""
    sampler, by_label = MLSMOTE(**_SHARED), sparse.csc_array(y)
    rare = by_label[:, list(sampler.fit(X, y).sampling_strategy_)]
    sizes = np.diff(rare.indptr)
    others = np.flatnonzero(rare.sum(axis=1) == 0)[: len(X) - rare.nnz]
    rows = np.append(others, rare.indices)
    classes = np.repeat(np.arange(len(sizes) + 1), [len(others), *sizes])
    order = rows.argsort(kind="stable")
    smote = SMOTE(sampling_strategy="100%", **_SHARED)
    field = {
        OURS: _call(sampler, X, y, container),
        _SMOTE: _call(smote, X[rows[order]], classes[order], container),
    }

    def multismote() -> Callable[[], Any]:
        from multismote import MultiSMOTE

        return _call(MultiSMOTE(random_state=0, n_jobs=-1), X, y, container)

    # multismote would make a sparse y dense.
    return field if sparse.issparse(y) else field | {"multismote": peers.prepared(multismote)}
