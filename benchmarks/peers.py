"""The contenders on a CPU: our samplers, and imbalanced-learn's with and without intelex."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

import gpusmote
from benchmarks import real_data
from benchmarks.harness import BASELINE, NUMBA, OURS, Contenders, Options, Unavailable

_TAKE_NEIGHBORS = {"SMOTE", "BorderlineSMOTE", "ADASYN", "SVMSMOTE", "KMeansSMOTE"}
_TAKE_NEIGHBORS |= {"EditedNearestNeighbours", "SMOTEENN", "SMOTETomek"}
_TAKE_NEIGHBORS |= {"RepeatedEditedNearestNeighbours", "NeighbourhoodCleaningRule"}


class Neighbors(BaseEstimator):
    """A function of (rows, queries, k), as the neighbours object that imbalanced-learn takes."""

    def __init__(self, search: Callable[..., np.ndarray], n_neighbors: int, n_jobs: Any = None):
        self.search, self.n_neighbors, self.n_jobs = search, n_neighbors, n_jobs

    def fit(self, X: np.ndarray, y: Any = None) -> Neighbors:
        self.rows_ = X
        return self

    def kneighbors(self, X: np.ndarray, return_distance: bool = False) -> np.ndarray:
        return self.search(self.rows_, X, self.n_neighbors)

    kneighbors_graph = kneighbors  # looked for, but never called


def _intelex() -> Any:
    from sklearnex.neighbors import NearestNeighbors

    return NearestNeighbors


def prepared(prepare: Callable[[], Callable[[], Any]]) -> Callable[[], Any]:
    """The contender that ``prepare`` returns, so that imports and conversions are not timed."""
    try:
        return prepare()
    except (ImportError, Unavailable) as error:
        reason = str(error)

    def unavailable() -> None:
        raise Unavailable(reason)

    return unavailable


def _build(home: Callable[[str], Any], method: str, params: dict[str, Any]) -> Any:
    """A seeded sampler."""
    sampler = home(method)(**params)
    if method in ("SMOTEENN", "SMOTETomek"):
        sampler.smote = _build(home, "SMOTE", params)
    if "random_state" in vars(sampler):
        sampler.random_state = 0
    return sampler


def our_sampler(method: str, **params: Any) -> Any:
    sampler = _build(functools.partial(getattr, gpusmote), method, params)
    sampler.device = params.get("device", "cpu")
    if sampler.device == "cpu" and "engine" not in params:
        sampler.engine = "native"  # "auto" would take up Numba part of the way through a suite.
    return sampler


def their_sampler(method: str, neighbors: Any = None, **params: Any) -> Any:
    """imbalanced-learn's sampler, with each search that it lets a user replace by ``neighbors``."""
    from imblearn import combine, over_sampling, under_sampling

    classes = vars(combine) | vars(over_sampling) | vars(under_sampling)
    sampler = _build(classes.__getitem__, method, params)
    if neighbors and method == "SMOTEENN":
        sampler.enn = their_sampler("EditedNearestNeighbours", sampling_strategy="all")
    for part in (sampler, getattr(sampler, "smote", None), getattr(sampler, "enn", None)):
        for name in ("k_neighbors", "m_neighbors", "n_neighbors"):
            if neighbors and hasattr(part, name):
                setattr(part, name, neighbors(n_neighbors=getattr(part, name) + 1))
    return sampler


def ours(method: str, X: Any, y: Any, **params: Any) -> Callable[[], Any]:
    return functools.partial(our_sampler(method, **params).fit_resample, X, y)


def _with_numba(method: str, X: Any, y: Any, **params: Any) -> Callable[[], Any]:
    import numba  # noqa: F401

    ours("TomekLinks", np.eye(2), np.arange(2), engine="numba")()  # This loads or compiles.
    return ours(method, X, y, engine="numba", **params)


def theirs(method: str, X: Any, y: Any, plugin: Any = None, **params: Any) -> Callable[[], Any]:
    def prepare() -> Callable[[], Any]:
        sampler = their_sampler(method, plugin and plugin(), **params)
        return functools.partial(sampler.fit_resample, X, y)

    return prepared(prepare)


def lineup(method: str, X: Any, y: Any, **params: Any) -> Contenders:
    """Our sampler, and imbalanced-learn's as shipped and, if it can take them, with intelex's."""
    field = {OURS: ours(method, X, y, **params), BASELINE: theirs(method, X, y, **params)}
    if method in _TAKE_NEIGHBORS and not sparse.issparse(X):
        field["+ intelex"] = theirs(method, X, y, _intelex, **params)
    return field


def on_real_data(options: Options, name: str, method: str, **params: Any) -> Contenders:
    """The same on a public data set, and ours with Numba loaded where that could matter."""
    X, y = real_data.load(name, options)
    field = lineup(method, X, y, **params)
    if name in real_data.NARROW and "engine" in getattr(gpusmote, method)().get_params():
        field[NUMBA] = prepared(lambda: _with_numba(method, X, y, **params))
    return field


def drain(batches: Iterable[Any]) -> None:
    for _ in batches:
        pass


def as_pandas(X: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    import pandas as pd

    return pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="label")
