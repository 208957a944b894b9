"""A cuML estimator gets GPU rows where they are. A stand-in does its work with scikit-learn."""

import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import cluster, svm

from gpusmote import SVMSMOTE, KMeansSMOTE
from tests.emulator import machine
from tests.emulator.arrays import local, wrap

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
from tests.containers import fake_cudf  # noqa: E402

OUTPUTS = {
    "cupy": wrap,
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
        self.given_, self.place_ = X, (machine.device, machine.stream())
        self.last_sync_ = machine.syncs[-1:]
        return X if isinstance(X, np.ndarray) else local(X)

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
def resample(request, emulated, monkeypatch):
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
        emulated.clear()
        found = sampler.fit_resample(given, y)[0]
        downloaded = emulated.transferred("to_host", "f") / X.nbytes
        assert_array_equal(found if isinstance(found, np.ndarray) else found.get(), expected)
        return getattr(sampler, request.param + "_"), downloaded

    return run


@pytest.mark.parametrize("output_type", OUTPUTS)
@pytest.mark.parametrize("scale", [None, "standard"])
def test_gpu_rows_do_not_visit_the_host(resample, cupy, output_type, scale):
    estimator, downloaded = resample(cupy.asarray, output_type, scale=scale)
    assert isinstance(estimator.given_, cupy.ndarray)
    assert downloaded < 0.25  # KMeansSMOTE measures a sample of each cluster on the host.


def test_rows_of_another_stream_are_finished_first(resample, cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        estimator, _ = resample(cupy.asarray)
        assert cupy.cuda.get_current_stream() == stream
    assert (estimator.place_, estimator.last_sync_) == ((0, 0), ["Stream.synchronize"])


def test_rows_of_another_gpu_reach_the_first_through_the_host(resample, cupy):
    with cupy.cuda.Device(1):
        estimator, _ = resample(cupy.asarray)
    assert (type(estimator.given_), estimator.place_) == (np.ndarray, (0, 0))


def test_host_rows_are_given_as_they_are(resample):
    estimator, _ = resample(np.asarray, "numpy", device="cpu")
    assert type(estimator.given_) is np.ndarray
