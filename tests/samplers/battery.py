"""The rows and containers of the batteries that every sampler passes."""

import numpy as np
import pytest
from scipy import sparse

from tests.samplers.helpers import blobs

X, y = blobs()
X[:, 2] = np.random.default_rng(1).integers(0, 4, len(X))  # SMOTENC's category
X[::3, 1] = 0
NAMES = list("abcd")


def library(name):
    return pytest.importorskip(name)


def sparse_frame():
    pd = library("pandas")
    return pd.DataFrame(X, columns=NAMES).astype(pd.SparseDtype(float, 0)), pd.Series(y)


CONTAINERS = {
    "fortran": lambda: (np.asfortranarray(X), y[:, None]),
    "3d": lambda: (X.reshape(-1, 2, 2), y),
    "list": lambda: (X.tolist(), y.tolist()),
    "object": lambda: (X.astype(object), y.astype(object)),
    "csr_matrix": lambda: (sparse.csr_matrix(X), y),
    "csc_array": lambda: (sparse.csc_array(X), y),
    "pandas": lambda: (library("pandas").DataFrame(X, columns=NAMES), library("pandas").Series(y)),
    "pandas_sparse": sparse_frame,
    "polars": lambda: (library("polars").DataFrame(X, NAMES), library("polars").Series("y", y)),
    "pyarrow": lambda: (library("pyarrow").table(list(X.T), NAMES), library("pyarrow").array(y)),
}


def plain(data, dtype):
    values = data.toarray() if sparse.issparse(data) else np.asarray(data)
    return np.ascontiguousarray(values, dtype).reshape(len(values), -1).squeeze()
