"""Data, samplers and brute-force references that share no code with the product."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import gpusmote as g

OVER = {
    "SMOTE": lambda **p: g.SMOTE(random_state=0, **p),
    "SMOTENC": lambda **p: g.SMOTENC([2], random_state=0, **p),
    "SMOTEN": lambda **p: g.SMOTEN(random_state=0, **p),
    "Borderline1": lambda **p: g.BorderlineSMOTE(random_state=0, **p),
    "Borderline2": lambda **p: g.BorderlineSMOTE(random_state=0, kind="borderline-2", **p),
    "ADASYN": lambda **p: g.ADASYN(random_state=0, **p),
    "SVMSMOTE": lambda **p: g.SVMSMOTE(random_state=0, **p),
    "KMeansSMOTE": lambda **p: g.KMeansSMOTE(
        random_state=0, kmeans_estimator=3, cluster_balance_threshold=0.1, **p
    ),
    "RandomOver": lambda **p: g.RandomOverSampler(random_state=0, **p),
    "Shrinkage": lambda **p: g.RandomOverSampler(random_state=0, shrinkage=0.5, **p),
}
SAMPLERS = OVER | {
    "RandomUnder": lambda **p: g.RandomUnderSampler(random_state=0, **p),
    "Tomek": lambda **p: g.TomekLinks(**p),
    "ENN": lambda **p: g.EditedNearestNeighbours(**p),
    "RepeatedENN": lambda **p: g.RepeatedEditedNearestNeighbours(**p),
    "AllKNN": lambda **p: g.AllKNN(**p),
    "NCR": lambda **p: g.NeighbourhoodCleaningRule(**p),
    "OSS": lambda **p: g.OneSidedSelection(random_state=0, **p),
    "CNN": lambda **p: g.CondensedNearestNeighbour(random_state=0, **p),
    "NearMiss1": lambda **p: g.NearMiss(**p),
    "NearMiss2": lambda **p: g.NearMiss(version=2, **p),
    "NearMiss3": lambda **p: g.NearMiss(version=3, n_neighbors_ver3=9, **p),
    "Hardness": lambda **p: g.InstanceHardnessThreshold(
        estimator=RandomForestClassifier(3), cv=2, random_state=0, **p
    ),
    "Centroids": lambda **p: g.ClusterCentroids(voting="soft", random_state=0, **p),
    "Medoids": lambda **p: g.ClusterCentroids(voting="hard", random_state=0, **p),
    "SMOTEENN": lambda **p: g.SMOTEENN(random_state=0, **p),
    "SMOTETomek": lambda **p: g.SMOTETomek(random_state=0, **p),
}


def blobs(counts=(70, 20, 30), d=4, gap=0.7, seed=0):
    """Overlapping classes in shuffled order, with no ties."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return rng.normal(size=(len(y), d)) + gap * y[:, None], y


def squared(X):
    return ((X[:, None] - X[None]) ** 2).sum(axis=2)


def nearest(distances, row, pool, k):
    """The k nearest others of a row in a pool, ties to the lower row number."""
    return sorted((r for r in pool if r != row), key=lambda r: (distances[row, r], r))[:k]


def count_other_class(X, y, k):
    """How many of each row's k nearest are of another class."""
    distances, every = squared(X), range(len(y))
    return np.array([(y[nearest(distances, r, every, k)] != y[r]).sum() for r in every])


def vote(values):
    """The commonest value, and in a tie the earliest."""
    return max(values, key=list(values).count)


def _unless_emptied(kept, y, rows):
    return [r for r in rows if kept[r] or not kept[y == y[r]].any()]


def tomek_kept(distances, y, classes):
    apart = distances + np.diag(np.full(len(y), np.inf))
    is_nearest = apart == apart.min(axis=1, keepdims=True)
    is_nearest &= ~(is_nearest & (y[:, None] == y)).any(axis=1, keepdims=True)
    linked = (is_nearest & is_nearest.T).any(axis=1)
    return _unless_emptied(~linked | ~np.isin(y, list(classes)), y, range(len(y)))


def enn_kept(distances, y, classes, k=3, kind="all"):
    def agrees(row):
        order = np.lexsort((y, y != y[row], distances[row]))
        around = sorted(y[order[order != row][:k]])
        return {vote(around)} == {y[row]} if kind == "mode" else set(around) == {y[row]}

    kept = np.array([y[r] not in classes or agrees(r) for r in range(len(y))])
    return _unless_emptied(kept, y, np.argsort(y, kind="stable"))


def children(sampler):
    """The seed, neighbour and step of each new row."""
    p = sampler.provenance_
    return p.seed[p.synthetic], p.neighbor[p.synthetic], p.step[p.synthetic]


def blend(X, p):
    return X[p.seed] + p.step[:, None] * (X[p.neighbor] - X[p.seed])


def same_bits(a, b):
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
