"""Regression and multilabel targets, with their samplers."""

import functools

import numpy as np

from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.smoter import SMOTER
from tests.samplers.battery import X

METHODS = {"SMOTER": SMOTER, "MLSMOTE": MLSMOTE}
TARGETS = {
    "SMOTER": (X[:, 0] - 0.5) ** 3,
    "MLSMOTE": (X[:, [0, 1, 3, 0, 3]] > [-0.5, 0, 0.5, 2, 2.2]).astype(np.int64),
}


def make(name, **params):
    return METHODS[name](random_state=0, k_neighbors=4, **params)


@functools.cache
def reference(name, dtype=np.float64):
    sampler = make(name, device="cpu")
    output = sampler.fit_resample(X.astype(dtype), TARGETS[name].astype(dtype))
    assert len(output[0]) > len(X) + 10
    return *output, sampler
