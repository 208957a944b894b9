"""Regression and multilabel targets as tensors, in a Dataset, and on Dask."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.samplers.targets import METHODS, TARGETS, X, make, reference

pytestmark = pytest.mark.needs("dask", "jax", "torch")


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "float32"])
@pytest.mark.parametrize("framework", ["torch", "jax.numpy"])
def test_labels_come_back_as_the_same_kind_of_tensor(framework, dtype):
    xp = pytest.importorskip(framework)
    y = xp.asarray(TARGETS["MLSMOTE"].tolist(), dtype=getattr(xp, dtype))
    y_res = make("MLSMOTE").fit_resample(X, y)[1]
    assert type(y_res) is type(y) and y_res.dtype == y.dtype
    assert_array_equal(y_res.tolist(), reference("MLSMOTE")[1])


def test_the_gradient_of_a_new_target_reaches_its_parents():
    y = pytest.importorskip("torch").tensor(TARGETS["SMOTER"].tolist(), requires_grad=True)
    sampler = make("SMOTER")
    sampler.fit_resample(X, y)[1].sum().backward()
    seed, neighbor, step, _ = sampler.provenance_
    expected = np.bincount(seed, 1 - step) + np.bincount(neighbor, step)
    assert_allclose(y.grad.numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("name", METHODS)
def test_a_dataset_serves_the_rows_of_fit_resample(name):
    pytest.importorskip("torch")
    from gpusmote.torch import ResampledDataset

    dataset = ResampledDataset(make(name), X, TARGETS[name])
    assert_array_equal([dataset[i][1].tolist() for i in range(len(dataset))], reference(name)[1])


@pytest.mark.parametrize("name", METHODS)
def test_dask_arrays_give_the_same_rows(name):
    da = pytest.importorskip("dask.array")
    outputs = make(name).fit_resample(da.from_array(X, 50), da.from_array(TARGETS[name], 50))
    for output, expected in zip(outputs, reference(name)[:2], strict=True):
        assert_array_equal(output.compute(), expected)
