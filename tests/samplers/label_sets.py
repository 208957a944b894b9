"""Multilabel rows of which some are copies."""

import numpy as np
import pytest
from scipy import sparse


def tagged(counts=(150, 90, 60, 14, 0, 9), n=240, seed=0):
    """Rows, and labels with these counts that follow their features loosely."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    scores = X @ rng.normal(size=(4, len(counts))) + 2 * rng.normal(size=(n, len(counts)))
    return X, (scores.argsort(axis=0).argsort(axis=0) < counts).astype(np.int64)


def rows_with_copies(kind):
    (X, y), pd = tagged(), pytest.importorskip("pandas")
    paths = pd.DataFrame({"path": [f"images/{i}.png" for i in range(len(y))]})
    return {
        "paths": paths,
        "paths in an array": paths.to_numpy(str),
        "paths and a constant": paths.assign(width=224.0),
        "paths and a flag": paths.assign(is_large=X[:, 0] > 0),
        "repeated rows": X[np.arange(len(X)) % 12],
        "small integers": (3 * X).astype(np.int8),
        "sparse counts": sparse.csr_array((2 * X).astype(np.int32)),
    }[kind], y
