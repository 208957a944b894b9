"""The samplers and data behind the stored files. A case must not change once it has been stored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

import gpusmote as g

BATCH_SIZE = 16


def numbers(counts=(60, 18, 12)):
    """Overlapping classes. ``RandomState``'s uniform draws have the same bits in every NumPy."""
    draws = np.random.RandomState(0)
    y = draws.permutation(np.repeat(np.arange(len(counts)), counts))
    return draws.random_sample((len(y), 3)) + y[:, None] / 4, y


def sparse_numbers():
    X, y = numbers()
    return sparse.csr_array(X * (X > 0.3)), y


def clusters():
    """Three far-apart clusters of unequal spread in the minority, and a fourth in the majority."""
    X, cluster = numbers((70, 10, 10, 10))
    X *= np.array([1, 1, 1.1, 1.3])[cluster, None]
    return X + 100 * np.eye(4, 3)[cluster], (cluster > 0) * 1


def many_rows():
    """More rows than ``scale`` samples, which alternate between two kinds."""
    X, y = numbers((131_032, 40))
    X[1::2, 0] *= 1000
    return X, y


def shops():
    """Two numbers, a category whose levels are too many to win a vote, and a one-hot group."""
    X, y = numbers()
    one_hot = np.eye(5)[(X[:, 2] * 1000).astype(int) % 5]
    return np.column_stack([X[:, :2], np.arange(len(y)) // 2, one_hot]), y


def words():
    X, y = numbers()
    return (X * [3, 5, 40]).astype(int).astype("U2"), np.array(["ok", "fraud", "lost"])[y]


def frame_with_text():
    X, y = numbers()
    frame = pytest.importorskip("pandas").DataFrame(X[:, :2], columns=["height", "width"])
    return frame.assign(city=np.array(["Oslo", "Rome", "Lima"])[(X[:, 2] * 2).astype(int)]), y


def frame_with_times():
    X, y = numbers()
    frame = pytest.importorskip("pandas").DataFrame(X[:, :2], columns=["height", "width"])
    return frame.assign(when=(X[:, 2] * 10**15).astype(np.int64).view("M8[ns]")), y


def frame_with_gaps():
    frame, y = frame_with_text()
    return frame.assign(height=frame["height"].mask(frame["width"] < 0.2), id=range(len(y))), y


class Case(NamedTuple):
    make: Callable
    data: Callable = numbers
    #: Whether every release must make the same new rows. Stored positions hold in either case.
    pinned: bool = True
    #: A class that older outputs lack, since cleaning was then allowed to empty one.
    spared: int | None = None


def case(method, data=numbers, pinned=True, **params):
    return Case(lambda: method(**{"random_state": 0} | params), data, pinned)


CASES = {
    "SMOTE": case(g.SMOTE),
    "SMOTE, RandomState": Case(lambda: g.SMOTE(random_state=np.random.RandomState(1))),
    "SMOTE, Generator": Case(lambda: g.SMOTE(random_state=np.random.default_rng(1))),
    "SMOTE, percentage": case(g.SMOTE, sampling_strategy="250%"),
    "SMOTE, cosine": case(g.SMOTE, metric="cosine"),
    "SMOTE, scale": case(g.SMOTE, scale="robust"),
    "SMOTE, no new rows": case(g.SMOTE, sampling_strategy={1: 18}),
    "SMOTE, sampled scale": case(
        g.SMOTE, many_rows, False, scale="standard", sampling_strategy={1: 60_000}
    ),
    "SMOTE, times": case(g.SMOTE, frame_with_times, False),
    "SMOTE, mixed": case(g.SMOTE, frame_with_gaps, False, exclude=["id"], missing="keep"),
    "SMOTER": case(g.SMOTER, bins=[0.5, 1.5]),
    "SMOTENC, frame": case(g.SMOTENC, frame_with_text, False, categorical_features="auto"),
    "SMOTENC, shops": case(g.SMOTENC, shops, False, categorical_features=[2, 3, 4, 5, 6, 7]),
    "SMOTEN": case(g.SMOTEN, words, False),
    "BorderlineSMOTE": case(g.BorderlineSMOTE),
    "BorderlineSMOTE, 2": case(g.BorderlineSMOTE, kind="borderline-2"),
    "ADASYN": case(g.ADASYN),
    "SVMSMOTE": case(g.SVMSMOTE),
    "SVMSMOTE, sparse": case(g.SVMSMOTE, sparse_numbers),
    "KMeansSMOTE": case(g.KMeansSMOTE, clusters, False, kmeans_estimator=4),
    "RandomOverSampler": case(g.RandomOverSampler),
    "RandomOverSampler, shrinkage": case(g.RandomOverSampler, shrinkage=0.5),
    "RandomUnderSampler": case(g.RandomUnderSampler),
    "RandomUnderSampler, RandomState": Case(
        lambda: g.RandomUnderSampler(random_state=np.random.RandomState(1))
    ),
    "TomekLinks": Case(g.TomekLinks),
    "EditedNearestNeighbours": Case(g.EditedNearestNeighbours, spared=1),
    "NearMiss": Case(g.NearMiss),
    "CondensedNearestNeighbour": case(g.CondensedNearestNeighbour),
    "ClusterCentroids": case(g.ClusterCentroids, pinned=False),
    "SMOTEENN": case(g.SMOTEENN),
    "SMOTETomek": case(g.SMOTETomek),
    "SMOTETomek, sparse SVM": case(g.SMOTETomek, sparse_numbers, smote=g.SVMSMOTE(random_state=0)),
}
OVER_SAMPLERS = [name for name, one in CASES.items() if hasattr(one.make(), "batches")]
#: Only these rows of an output are stored, which keeps the files small.
SOME = slice(-180, None, 5)


def columns(X):
    """Any container's columns as NumPy arrays, which load with no other library."""
    if hasattr(X, "columns"):
        return [np.array(X[name].to_numpy().tolist()) for name in X.columns]
    return list((X.toarray() if sparse.issparse(X) else X).T.copy())


def served(batches):
    """The columns of X, and y, over one pass."""
    parts = [(*columns(X), y) for X, y in batches]
    return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
