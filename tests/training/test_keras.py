"""The Keras recipe of docs/training.md. Each backend needs a process of its own."""

import importlib.util

import pytest

from tests.processes import run

pytestmark = pytest.mark.needs("keras")

SCRIPT = """
import itertools

import keras
import numpy as np

from tests.training.helpers import X, joined, smote, y

# A model that never learns, so that an epoch's loss tells which rows it had.
model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
model.compile(keras.optimizers.SGD(0.0), "mse")
batches = smote()
endless = (batch for epoch in itertools.count() for batch in batches)
history = model.fit(
    endless, steps_per_epoch=len(batches), epochs=3, shuffle=False, validation_data=(X, y)
)

reference = smote()
epochs = [joined(reference) for _ in range(3)]
losses = [np.mean((rows.sum(axis=1) - labels) ** 2) for rows, labels in epochs]
np.testing.assert_allclose(history.history["loss"], losses, rtol=1e-5)
"""


@pytest.mark.skipif(importlib.util.find_spec("keras") is None, reason="needs Keras")
@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_an_epoch_of_keras_is_an_epoch_of_batches(backend, monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    run("-c", SCRIPT)
