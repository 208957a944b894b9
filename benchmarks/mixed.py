"""Tables with text columns, and with missing numbers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data, peers, real_data
from benchmarks.harness import BASELINE, OURS, Case, Contenders, Options

_METHODS = ["BorderlineSMOTE", "ADASYN", "TomekLinks", "EditedNearestNeighbours"]
_METHODS += ["SMOTEENN", "SMOTETomek"]
_MISSING_SHARE = 0.1


def cases(options: Options) -> Iterator[Case]:
    yield Case("Adult, SMOTE", partial(_beside_smotenc, options), target="as fast as our SMOTENC")
    for method in _METHODS:
        setup = partial(_beside_one_hot, options, method)
        yield Case(f"Adult, {method}", setup, "text", "5x imbalanced-learn on the one-hot table")
    for name in ("Adult", "Shuttle", "Flights", "Sentence embeddings"):
        setup = partial(_beside_imputed, options, name)
        yield Case(f"{name}, a tenth of the numbers missing", setup, "gaps", "at least 0.83x")


def _beside_smotenc(options: Options) -> Contenders:
    X, y = data.adult(options)
    return {
        OURS: peers.ours("SMOTE", X, y),
        "our SMOTENC": peers.ours("SMOTENC", X, y, categorical_features="auto"),
    }


def _beside_one_hot(options: Options, method: str) -> Contenders:
    return {
        OURS: peers.ours(method, *data.adult(options)),
        BASELINE: peers.theirs(method, *data.one_hot_adult(options)),
    }


def _beside_imputed(options: Options, name: str) -> Contenders:
    X, y = data.adult(options) if name == "Adult" else real_data.load(name, options)
    gappy, imputed = _with_gaps(X)
    return {
        OURS: peers.ours("SMOTE", gappy, y, missing="keep"),
        "our SMOTE, imputed beforehand": peers.ours("SMOTE", imputed, y),
    }


def _with_gaps(X: Any) -> tuple[Any, Any]:
    """X with some numbers missing, and with medians in their place."""
    if not isinstance(X, np.ndarray):
        numbers = X.select_dtypes("number")
        tables = _with_gaps(numbers.to_numpy(float))
        return tuple(X.assign(**dict(zip(numbers, table.T, strict=True))) for table in tables)
    gaps = np.random.default_rng(0).random(X.shape) < _MISSING_SHARE
    gappy = np.where(gaps, np.nan, X)
    return gappy, np.where(gaps, np.nanmedian(gappy, axis=0), X)
