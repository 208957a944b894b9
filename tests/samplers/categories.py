"""Tables of categories, as text and as indicators."""

import numpy as np

from tests.dependencies import optional
from tests.samplers.helpers import blobs

pd = optional("pandas")
LEVELS = 7, 2, 6


def encoded(first=0):
    """Two numbers, two unrelated flags and three one-hot groups; and the categories behind them."""
    X, y = blobs((900, 300), 2)
    codes = np.random.default_rng(1).integers(0, (2, 2, *LEVELS), (len(y), 5))
    groups = [np.eye(n)[column][:, first:] for n, column in zip(LEVELS, codes.T[2:], strict=True)]
    return np.hstack([X, codes[:, :2], *groups]), codes, y


def typed(X, dtype):
    return pd.DataFrame(X).astype(dict.fromkeys(range(2, X.shape[1]), dtype)).rename(columns=str)
