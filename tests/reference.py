"""Slow, plain statements of what the product must compute, and awkward data to try them on."""

import numpy as np


def nearest(pool, k, queries=None):
    """Each query's k nearest other rows: float64 sums from left to right, ties to the lower row."""
    pool = np.asarray(pool, np.float64)
    found = []
    for row in range(len(pool)) if queries is None else queries:
        distance = np.cumsum((pool - pool[row]) ** 2, axis=1)[:, -1]
        order = np.argsort(distance, kind="stable")
        found.append(order[order != row][:k])
    return np.array(found)


def imbalanced(counts=(300, 40), d=6, dtype=np.float64, seed=0):
    """Shuffled Gaussian rows, with ``counts[c]`` of class c."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return (rng.normal(size=(len(y), d)) + y[:, None] * 0.5).astype(dtype), y


def awkward(name, n, d, seed=0):
    """Rows of a kind that trips a low-precision search."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n, d))
    side = rng.integers(0, 2, (n, 1))
    first_column = np.arange(d) == 0
    return {
        "noise": lambda: noise.astype(np.float32),
        "clusters": lambda: noise + 12 * rng.normal(size=(12, d))[rng.integers(0, 12, n)],
        "grid": lambda: rng.integers(0, 3, (n, d)).astype(float),
        "duplicates": lambda: noise[rng.zipf(1.5, n) % (n // 3)],
        "two values": lambda: noise[side.ravel()],
        "one-hot": lambda: np.eye(d)[rng.integers(0, d, n)] + np.eye(d)[rng.integers(0, d, n)],
        "offset": lambda: noise + 1.7e9 * first_column,
        "far clusters": lambda: noise + 1e5 * side,
        "very far clusters": lambda: noise + 1e11 * rng.integers(0, 4, (n, 1)),
        "constant columns": lambda: np.where(np.arange(d) % 2, 1e300, noise),
        "outlier": lambda: np.where(np.arange(n)[:, None] == 5, 1e30, noise),
        "heavy tails": lambda: rng.standard_cauchy((n, d)) ** 3,
        "subnormal": lambda: (noise * 1e-41).astype(np.float32),
        "float32 limit": lambda: (np.tanh(noise) * 3.4e38).astype(np.float32),
    }[name]()


AWKWARD = [
    *("noise", "clusters", "grid", "duplicates", "two values", "one-hot", "offset"),
    *("far clusters", "very far clusters", "constant columns", "outlier", "heavy tails"),
    *("subnormal", "float32 limit"),
]


def same_bits(a, b):
    """Whether two host arrays have one dtype, one shape and the same bytes."""
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
