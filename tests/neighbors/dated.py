"""A table with a time column."""

import numpy as np

from tests.dependencies import optional
from tests.samplers.helpers import blobs

pd = optional("pandas")


def dated(counts=(300, 100)):
    """Two clusters in one column, two more numbers, and whole days that have no bearing on them."""
    X, y = blobs(counts, 3, gap=0.3)
    rng = np.random.default_rng(1)
    X = X * [0.1, 1, 2] + np.outer(rng.integers(0, 2, len(y)), [10, 0, 0])
    return X, rng.integers(19_000, 20_000, len(y)).astype("M8[D]"), y


def as_pandas(X, times):
    return pd.DataFrame(X, columns=list("abc")).assign(when=times)
