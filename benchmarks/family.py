"""Each method through arrays and frames, small and large, and on Adult."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data, peers
from benchmarks.harness import OURS, Case, Contenders, Options

#: Methods whose time goes on something other than the neighbour search.
_NOT_SEARCH = {"SVMSMOTE", "KMeansSMOTE", "RandomOverSampler", "RandomUnderSampler"}
#: Rows and minority rows of the large case. Each method gets what its slowest peer can bear.
LARGE = {
    "SMOTE": (200_000, 20_000),
    "SMOTENC": (50_000, 5_000),
    "SMOTEN": (20_000, 2_000),
    "SVMSMOTE": (10_000, 1_000),
    **dict.fromkeys(["BorderlineSMOTE", "ADASYN", "KMeansSMOTE"], (100_000, 10_000)),
    **dict.fromkeys(["RandomOverSampler", "RandomUnderSampler"], (1_000_000, 100_000)),
    **dict.fromkeys(["TomekLinks", "EditedNearestNeighbours"], (40_000, 4_000)),
    **dict.fromkeys(["SMOTEENN", "SMOTETomek"], (20_000, 2_000)),
}
_ON_ADULT = {"SMOTENC": "10x", "SMOTEN": "50x", "ADASYN": "3x", "TomekLinks": "3x"}


def cases(options: Options) -> Iterator[Case]:
    for method, size, frames in itertools.product(peers.METHODS, ("small", "large"), (False, True)):
        rows, minority = (1_000, 100) if size == "small" else LARGE[method]
        yield Case(
            f"{method}, {data.short(rows)} rows, {'frames' if frames else 'arrays'}",
            partial(_generated, method, data.two_classes(options, rows, minority), frames),
            f"{size}, {'other work' if method in _NOT_SEARCH else 'mostly search'}",
            budget=0.2 if size == "small" else 0.5,
        )
    for method, target in _ON_ADULT.items():
        yield Case(f"{method}, Adult", partial(_adult, options, method), "Adult", target)
    for kind in ("clustered", "noise"):
        name = f"ADASYN, 25k x 27, 3k minority, {kind}"
        yield Case(name, partial(_few_seed_rows, options, kind), target="3x")
    yield Case(
        "SMOTENC, 1M rows, 50k minority, a column of 10k levels",
        partial(_many_levels, options),
        target="a peak under 2,048 MiB",
    )


def suited(method: str, X: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
    """X with the category columns that a method needs, and the parameters that it needs."""
    if method == "SMOTEN":
        return data.binned(X[:, :8], 8).astype(np.int64, order="K"), {}
    if method == "SMOTENC":
        X = np.hstack([X, X]) if X.shape[1] == 1 else X
        categories = min(4, X.shape[1] // 2)
        return data.binned(X, categories), {"categorical_features": list(range(categories))}
    # At its default threshold imbalanced-learn finds no cluster to use, and raises.
    return X, {"cluster_balance_threshold": 0.01} if method == "KMeansSMOTE" else {}


def _generated(method: str, counts: list[int], frames: bool) -> Contenders:
    X, y = data.generate("clustered", counts, 20, np.float64)
    X, params = suited(method, X)
    if frames:
        return peers.frame_lineup(method, X, y, **params)
    return peers.lineup(method, X, y, ["+ intelex"], **params)


def _few_seed_rows(options: Options, kind: str) -> Contenders:
    X, y = data.generate(kind, data.two_classes(options, 25_000, 3_000), 27, np.float64)
    return peers.lineup("ADASYN", X, y, ["+ intelex"])


def _adult(options: Options, method: str) -> Contenders:
    if method not in ("SMOTENC", "SMOTEN"):
        return peers.lineup(method, *data.one_hot_adult(options), ["+ intelex"])
    X, y = data.adult(options)
    if method == "SMOTEN":
        return peers.lineup(method, X.iloc[:, data.ADULT_CATEGORIES], y)
    return peers.lineup(method, X, y, categorical_features=data.ADULT_CATEGORIES)


def _many_levels(options: Options) -> Contenders:
    X, y = data.generate("clustered", data.two_classes(options, 1_000_000, 50_000), 12, np.float64)
    X = data.binned(X, 3)
    X[:, 0] = np.random.default_rng(0).integers(0, 10_000, len(X))
    return {OURS: peers.ours("SMOTENC", X, y, categorical_features=[0, 1, 2])}
