"""The rows and samplers that the tests of batches share."""

import numpy as np

import gpusmote
from gpusmote import SMOTE

SAMPLERS = {
    "smote": lambda **kw: SMOTE(**kw),
    "few": lambda **kw: SMOTE(sampling_strategy={1: 33, 2: 19}, **kw),
    "percent": lambda **kw: SMOTE(sampling_strategy="150%", **kw),
    "cosine": lambda **kw: SMOTE(metric="cosine", **kw),
    "smotenc": lambda **kw: gpusmote.SMOTENC([3], **kw),
    "smoten": lambda **kw: gpusmote.SMOTEN(**kw),
    "adasyn": lambda **kw: gpusmote.ADASYN(**kw),
    "borderline": lambda **kw: gpusmote.BorderlineSMOTE(kind="borderline-2", **kw),
    "svm": lambda **kw: gpusmote.SVMSMOTE(**kw),
    "kmeans": lambda **kw: gpusmote.KMeansSMOTE(cluster_balance_threshold=0.05, **kw),
    "copies": lambda **kw: gpusmote.RandomOverSampler(**kw),
    "noise": lambda **kw: gpusmote.RandomOverSampler(shrinkage=0.5, **kw),
}


def make_data(dtype=np.float32):
    """101, 30 and 16 rows, so that a balanced epoch has 303. Column 3 can be a category."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [101, 30, 16]))
    X = rng.normal(size=(len(y), 4)) * 20
    X[:, 3] = rng.integers(1, 4, len(y))
    return X.astype(dtype), y


X, y = make_data()


def joined(batches, convert=np.asarray):
    return [np.concatenate([convert(part) for part in side]) for side in zip(*batches, strict=True)]


def rows(batches):
    """Each row with its label, as bytes."""
    return [a.tobytes() + b.tobytes() for batch in batches for a, b in zip(*batch, strict=True)]


def smote(batch_size=32, random_state=0, **options):
    return SMOTE(random_state=random_state).batches(X, y, batch_size, **options)
