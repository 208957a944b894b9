"""A cuML estimator gets GPU rows where they are. A stand-in does its work with scikit-learn."""

import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster, svm

from gpusmote import SVMSMOTE, KMeansSMOTE
from tests.emulator import machine

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
from tests.containers import fake_cudf  # noqa: E402

OUTPUTS = {
    "cupy": lambda array: sys.modules["cupy"].asarray(array),
    "cudf": lambda array: fake_cudf.Series.of(pd.Series(array)),
    "numpy": np.asarray,
}


class Base:
    """Like cuML's, it is no scikit-learn estimator, and its results are in ``output_type``."""

    def __init__(self, *, output_type="cupy"):
        self.output_type = output_type

    def get_params(self, deep=True):
        return {"output_type": self.output_type}

    def _read(self, X):
        cupy = sys.modules["cupy"]
        self.given_, self.place_ = X, (cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr)
        self.last_sync_ = machine.syncs[-1:]
        return cupy.asnumpy(X)

    def _write(self, array):
        return OUTPUTS[self.output_type](array.astype(np.int32))


class SVC(Base):
    def fit(self, X, y):
        support = svm.SVC().fit(self._read(X), y).support_
        # With several classes, cuML lists a row once for each pair of classes that it supports.
        self.support_ = self._write(np.append(support, support[::-2]))
        return self


class KMeans(Base):
    def fit_predict(self, X):
        return self._write(cluster.KMeans(3, random_state=0).fit_predict(self._read(X)))


@pytest.fixture(params=["svm_estimator", "kmeans_estimator"])
def resample(request, cupy, monkeypatch):
    """Resamples with the stand-in, checks the rows against the CPU's, and returns the stand-in."""
    monkeypatch.setitem(sys.modules, "cuml", types.SimpleNamespace(Base=Base))
    monkeypatch.setitem(sys.modules, "cudf", fake_cudf.module)
    kind, stand_in, twin = {
        "svm_estimator": (SVMSMOTE, SVC, svm.SVC()),
        "kmeans_estimator": (KMeansSMOTE, KMeans, cluster.KMeans(3, random_state=0)),
    }[request.param]

    def run(place, output_type="cupy", **params):
        rng = np.random.default_rng(0)
        y = rng.permutation(np.repeat([0, 1], [120, 30]))
        X, y = rng.normal(size=(150, 16)) + y[:, None], np.array(["ok", "fraud"])[y]
        expected = kind(random_state=0, **params, **{request.param: twin}).fit_resample(X, y)[0]
        sampler = kind(random_state=0, engine="native", **params)
        sampler.set_params(**{request.param: stand_in(output_type=output_type)})
        given = place(X)
        machine.clear()
        found = sampler.fit_resample(given, y)[0]
        downloaded = machine.transferred("to_host", "f") / X.nbytes
        assert_array_equal(found if isinstance(found, np.ndarray) else found.get(), expected)
        return getattr(sampler, request.param + "_"), downloaded

    return run


@pytest.mark.parametrize("output_type", OUTPUTS)
@pytest.mark.parametrize("scale", [None, "standard"])
def test_gpu_rows_are_given_where_they_are(resample, cupy, request, output_type, scale):
    if output_type == "cudf":
        request.getfixturevalue("emulated")  # The stand-in for cuDF holds the emulator's arrays.
    estimator, _ = resample(cupy.asarray, output_type, scale=scale)
    assert isinstance(estimator.given_, cupy.ndarray)


@pytest.mark.parametrize("scale", [None, "standard"])
def test_gpu_rows_do_not_visit_the_host(resample, cupy, emulated, scale):
    # The stand-in itself downloads them once, and KMeansSMOTE a sample of each cluster.
    assert resample(cupy.asarray, scale=scale)[1] < 1.25


def test_the_estimator_works_on_the_default_stream(resample, cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        estimator, _ = resample(cupy.asarray)
        assert cupy.cuda.get_current_stream() == stream
    assert estimator.place_ == (0, 0)


def test_rows_of_another_stream_are_finished_first(resample, cupy, emulated):
    with cupy.cuda.Stream(non_blocking=True):
        assert resample(cupy.asarray)[0].last_sync_ == ["Stream.synchronize"]


def test_rows_of_another_gpu_reach_the_first_through_the_host(resample, cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        estimator, _ = resample(cupy.asarray)
    assert (type(estimator.given_), estimator.place_) == (np.ndarray, (0, 0))


def test_host_rows_are_given_as_they_are(resample):
    estimator, _ = resample(np.asarray, "numpy", device="cpu")
    assert type(estimator.given_) is np.ndarray
