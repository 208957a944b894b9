"""The contenders on a CPU: our samplers, and imbalanced-learn's with three neighbour searches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

import gpusmote
from benchmarks.harness import BASELINE, OURS, Contenders, Unavailable

#: Each method, and its module in imbalanced-learn.
METHODS = {
    **dict.fromkeys(["SMOTE", "SMOTENC", "SMOTEN", "BorderlineSMOTE", "ADASYN"], "over_sampling"),
    **dict.fromkeys(["SVMSMOTE", "KMeansSMOTE", "RandomOverSampler"], "over_sampling"),
    **dict.fromkeys(["RandomUnderSampler", "TomekLinks"], "under_sampling"),
    "EditedNearestNeighbours": "under_sampling",
    **dict.fromkeys(["SMOTEENN", "SMOTETomek"], "combine"),
}
#: The other under-samplers, which only the suite of real data sets times.
OTHER_UNDER = [
    *("RepeatedEditedNearestNeighbours", "AllKNN", "NeighbourhoodCleaningRule"),
    *("OneSidedSelection", "CondensedNearestNeighbour", "NearMiss"),
    *("InstanceHardnessThreshold", "ClusterCentroids"),
]
_MODULES = METHODS | dict.fromkeys(OTHER_UNDER, "under_sampling")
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


def _faiss() -> Any:
    import faiss

    def search(rows: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
        index = faiss.IndexFlatL2(rows.shape[1])
        index.add(rows)
        return index.search(queries, k)[1]

    return functools.partial(Neighbors, search)


PLUGINS = {"+ intelex": _intelex, "+ FAISS": _faiss}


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
    """A seeded sampler. ``k`` sets the neighbours of whichever search the method is built on."""
    params = dict(params)
    k = params.pop("k", None)
    sampler = home(method)(**params)
    if method in ("SMOTEENN", "SMOTETomek"):
        sampler.smote = _build(home, "SMOTE", {"k": k, **params})
    for name in {"k_neighbors", "n_neighbors"} & set(vars(sampler)) if k else ():
        setattr(sampler, name, k)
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
    import imblearn

    sampler = _build(lambda name: getattr(getattr(imblearn, _MODULES[name]), name), method, params)
    if neighbors and method == "SMOTEENN":
        sampler.enn = their_sampler("EditedNearestNeighbours", sampling_strategy="all")
    for part in (sampler, getattr(sampler, "smote", None), getattr(sampler, "enn", None)):
        for name in ("k_neighbors", "m_neighbors", "n_neighbors"):
            if neighbors and hasattr(part, name):
                setattr(part, name, neighbors(n_neighbors=getattr(part, name) + 1))
    return sampler


def ours(method: str, X: Any, y: Any, **params: Any) -> Callable[[], Any]:
    return functools.partial(our_sampler(method, **params).fit_resample, X, y)


def with_numba(method: str, X: Any, y: Any, **params: Any) -> Contenders:
    """Our sampler as the default install runs it, and with the Numba tree loaded."""

    def prepare() -> Callable[[], Any]:
        import numba  # noqa: F401

        ours("TomekLinks", np.eye(2), np.arange(2), engine="numba")()  # This loads or compiles.
        return ours(method, X, y, engine="numba", **params)

    return {OURS: ours(method, X, y, **params), f"{OURS} + Numba": prepared(prepare)}


def theirs(method: str, X: Any, y: Any, plugin: Any = None, **params: Any) -> Callable[[], Any]:
    def prepare() -> Callable[[], Any]:
        sampler = their_sampler(method, plugin and plugin(), **params)
        return functools.partial(sampler.fit_resample, X, y)

    return prepared(prepare)


def lineup(method: str, X: Any, y: Any, plugins: Any = tuple(PLUGINS), **params: Any) -> Contenders:
    """Our sampler, imbalanced-learn's as shipped, and the latter with each plug-in it can take."""
    field = {OURS: ours(method, X, y, **params), BASELINE: theirs(method, X, y, **params)}
    for name in plugins if method in _TAKE_NEIGHBORS else ():
        field[name] = theirs(method, X, y, PLUGINS[name], **params)
    return field


def as_pandas(X: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    import pandas as pd

    return pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="label")


def as_polars(X: np.ndarray, y: np.ndarray) -> tuple[Any, Any]:
    import polars as pl

    return pl.from_numpy(X, orient="row"), pl.Series("label", y)


def frame_lineup(method: str, X: np.ndarray, y: np.ndarray, **params: Any) -> Contenders:
    """Our sampler on pandas and on polars, and imbalanced-learn's on pandas."""
    field = lineup(method, *as_pandas(X, y), plugins=(), **params)
    return {
        f"{OURS} pandas": field.pop(OURS),
        f"{OURS} polars": prepared(lambda: ours(method, *as_polars(X, y), **params)),
        **field,
    }
