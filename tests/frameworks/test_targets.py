"""Regression and multilabel targets as tensors, in a Dataset, and on Dask."""

import pytest
from numpy.testing import assert_array_equal

from tests.samplers.test_target_battery import METHODS, TARGETS, X, make, reference


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "float32"])
@pytest.mark.parametrize("framework", ["torch", "jax.numpy"])
def test_labels_come_back_as_the_same_kind_of_tensor(framework, dtype):
    xp = pytest.importorskip(framework)
    y = xp.asarray(TARGETS["MLSMOTE"].tolist(), dtype=getattr(xp, dtype))
    y_res = make("MLSMOTE").fit_resample(X, y)[1]
    assert type(y_res) is type(y) and y_res.dtype == y.dtype
    assert_array_equal(y_res.tolist(), reference("MLSMOTE")[1])


@pytest.mark.parametrize("name", METHODS)
def test_a_dataset_serves_the_rows_of_fit_resample(name):
    pytest.importorskip("torch")
    from gpusmote.torch import ResampledDataset

    dataset = ResampledDataset(make(name), X, TARGETS[name])
    assert_array_equal([dataset[i][1].tolist() for i in range(len(dataset))], reference(name)[1])


@pytest.mark.parametrize("name", METHODS)
def test_dask_input_is_refused(name):
    da = pytest.importorskip("dask.array")
    with pytest.raises(TypeError, match=r"(?i)compute"):
        make(name).fit_resample(da.from_array(X, 50), da.from_array(TARGETS[name].round(), 50))
