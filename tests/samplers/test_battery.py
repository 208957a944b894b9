"""The promises that every sampler keeps, in every container and on every device."""

import copy
import functools
import pickle

import numpy as np
import pytest
from scipy import sparse

from tests.samplers.battery import CONTAINERS, NAMES, X, library, plain, y
from tests.samplers.helpers import OVER, SAMPLERS, blend, same_bits

X.flags.writeable = y.flags.writeable = False


@functools.cache
def reference(name, dtype=np.float64):
    sampler = SAMPLERS[name](device="cpu")
    return *sampler.fit_resample(X.astype(dtype), y), sampler


@pytest.mark.parametrize("name", SAMPLERS)
def test_rows_follow_their_provenance(name):
    X_res, y_res, sampler = reference(name)
    p = pickle.loads(pickle.dumps(sampler)).provenance_
    assert same_bits(y_res, y[p.seed])
    assert same_bits(X_res[~p.synthetic], X[p.seed[~p.synthetic]])
    assert (p.neighbor == p.seed)[~p.synthetic].all() and not p.step[~p.synthetic].any()
    numeric = {"SMOTENC": [0, 1, 3], "SMOTEN": [], "Shrinkage": [], "Centroids": []}
    numeric = numeric.get(name, range(4))
    np.testing.assert_allclose(X_res[:, numeric], blend(X, p)[:, numeric], atol=1e-14)
    assert sampler.device_ == "cpu" and sampler.n_features_in_ == 4
    if name in OVER:
        assert same_bits(X_res[: len(X)], X)
        assert y_res[len(y) :].tolist() == [1] * 50 + [2] * 40
        assert p.synthetic.tolist() == [False] * len(X) + [True] * 90


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", SAMPLERS)
def test_the_container_comes_back_with_the_same_bits(name, container):
    X_in, y_in = CONTAINERS[container]()
    before, sampler = copy.deepcopy(X_in), SAMPLERS[name]()
    if (name, container) == ("SMOTENC", "3d"):
        sampler.set_params(categorical_features=[[False, False], [True, False]])
    if name == "Shrinkage" and container in ("csr_matrix", "csc_array", "pandas_sparse"):
        with pytest.raises(ValueError, match="would make sparse X dense"):
            sampler.fit_resample(X_in, y_in)
        return
    X_res, y_res = sampler.fit_resample(X_in, y_in)
    assert type(X_res) is type(X_in) and type(y_res) is type(y_in)
    assert np.shape(X_res)[1:] == np.shape(X_in)[1:]
    assert same_bits(plain(X_res, float), reference(name)[0])
    assert same_bits(plain(y_res, y.dtype), reference(name)[1])
    assert same_bits(plain(X_in, float), plain(before, float))
    if container.startswith("p"):
        assert sampler.feature_names_in_.tolist() == NAMES


@pytest.mark.parametrize("name", SAMPLERS)
def test_threads_do_not_change_the_result(name):
    assert same_bits(SAMPLERS[name](n_jobs=1).fit_resample(X, y)[0], reference(name)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", SAMPLERS)
def test_gpu_arrays_stay_there_with_the_same_bits(name, dtype, cupy):
    sampler = SAMPLERS[name]()
    X_res, y_res = sampler.fit_resample(cupy.asarray(X.astype(dtype)), cupy.asarray(y))
    X_cpu, y_cpu, on_cpu = reference(name, dtype)
    assert sampler.device_.startswith("cuda")
    assert same_bits(X_res.get(), X_cpu) and same_bits(y_res.get(), y_cpu)
    assert all(map(same_bits, sampler.provenance_, on_cpu.provenance_))


@pytest.mark.parametrize("container", ["object", "pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("name", SAMPLERS)
def test_host_data_gets_the_same_bits_from_a_gpu(name, container, cupy):
    X_in, y_in = CONTAINERS[container]()
    sampler = SAMPLERS[name](device="cuda")
    X_res, _ = sampler.fit_resample(X_in, y_in)
    assert type(X_res) is type(X_in) and sampler.device_.startswith("cuda")
    assert same_bits(plain(X_res, float), reference(name)[0])


@pytest.mark.parametrize("name", OVER)
def test_balanced_data_comes_back_unchanged(name):
    rows = np.r_[np.flatnonzero(y == 1), np.flatnonzero(y == 2)[:20]]
    for container in (np.array, sparse.csr_array, library("pandas").DataFrame):
        X_res, y_res = OVER[name]().fit_resample(container(X[rows]), y[rows])
        assert same_bits(plain(X_res, float), X[rows]) and same_bits(y_res, y[rows])
