"""Samplers inside `torch.compile`, and gradients through gaps."""

import numpy as np
import pytest

import gpusmote as g
from tests.samplers.helpers import blobs

pytestmark = pytest.mark.needs("torch")

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("kind", [g.SMOTE, g.SMOTEENN, g.RandomUnderSampler])
def test_fit_resample_is_a_graph_break(kind):
    X, y = map(torch.as_tensor, blobs())

    def step(weight):
        rows, labels = kind(random_state=0).fit_resample(X * weight, y)
        return (rows.sum(dim=1) * labels).sum()

    results = []
    for run in (step, torch.compile(step, backend="eager")):
        weight = torch.ones(4, requires_grad=True)
        loss = run(weight)
        loss.backward()
        results.append((loss, weight.grad))
    torch.testing.assert_close(results[1], results[0])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_gradients_pass_missing_and_excluded_cells_to_the_seed(metric):
    X, y = blobs((14, 7))
    X[np.random.default_rng(0).random(X.shape) < 0.15] = np.nan
    is_present = torch.as_tensor(~np.isnan(X))
    sampler = g.SMOTE(random_state=0, missing="keep", exclude=[1], metric=metric)

    def resample(values):
        rows = torch.where(is_present, values, torch.nan)
        return sampler.fit_resample(rows, y)[0].nan_to_num()

    assert torch.autograd.gradcheck(resample, torch.tensor(np.nan_to_num(X), requires_grad=True))
