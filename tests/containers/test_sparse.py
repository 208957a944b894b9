"""Sparse data gives what dense data gives, in memory proportional to its non-zeros."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.svm import SVC

import gpusmote as g
from tests.samplers.helpers import SAMPLERS, blobs, same_bits


@pytest.fixture(autouse=True, params=[0, 8], ids=["sparse search", "dense search"])
def _both_searches(request, monkeypatch):
    monkeypatch.setattr("gpusmote.neighbors.cpu.sparse._CELLS_PER_STORED", request.param)


def thinned(dtype=np.float64):
    X, y = blobs(d=12)
    X *= np.random.default_rng(1).random(X.shape) < 0.4
    X[:, 0] = 1 + np.arange(len(X)) % 3
    return (np.abs(X) * 20).astype(dtype), y


def tf_idf(n, d, per_row):
    rng = np.random.default_rng(0)
    terms = (d ** rng.random(n * per_row)).astype(np.int32) - 1  # a few terms are very common
    rows = np.repeat(np.arange(n, dtype=np.int32), per_row)
    return sparse.csr_array((rng.random(len(terms)), (rows, terms)), (n, d)), np.arange(n) % 10 == 0


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, bool])
@pytest.mark.parametrize("name", ["SMOTE", "SMOTENC", "SMOTEN", "Borderline2", "SMOTEENN"])
def test_dtypes(name, dtype):
    X, y = thinned(dtype)
    X_res, _ = SAMPLERS[name]().fit_resample(sparse.csr_array(X), y)
    assert same_bits(X_res.toarray(), SAMPLERS[name]().fit_resample(X, y)[0])


@pytest.mark.parametrize(
    "options", [{"scale": "standard"}, {"scale": "robust"}, {"metric": "cosine"}]
)
@pytest.mark.parametrize("name", ["SMOTE", "ADASYN", "ENN"])
def test_scales_and_cosine(name, options):
    X, y = thinned()
    X[:, 0] += np.random.default_rng(0).random(len(X))
    X_res, _ = SAMPLERS[name](**options).fit_resample(sparse.csr_array(X), y)
    np.testing.assert_allclose(X_res.toarray(), SAMPLERS[name](**options).fit_resample(X, y)[0])


@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.lil_matrix, sparse.csc_matrix])
def test_formats_come_back(kind):
    X, y = thinned()
    X_res, y_res = g.SMOTE(random_state=0).fit_resample(kind(X), kind(np.eye(3)[y]))
    assert type(X_res) is type(y_res) is kind
    assert same_bits(X_res.toarray(order="C"), g.SMOTE(random_state=0).fit_resample(X, y)[0])


def test_repeated_and_unsorted_cells_are_left_as_they_were():
    X, y = thinned()
    n, d = X.shape
    cells = np.hstack([X[:, ::-1], X[:, ::-1]]).ravel() / 2
    messy = sparse.csr_array((cells, np.tile(np.arange(d)[::-1], 2 * n), np.arange(n + 1) * 2 * d))
    before = messy.indices.copy()
    for name in ("SMOTE", "SVMSMOTE", "KMeansSMOTE"):
        X_res, _ = SAMPLERS[name]().fit_resample(messy, y)
        assert X_res.indices.dtype == np.int32  # scikit-learn's estimators take no other
        assert same_bits(X_res.toarray(), SAMPLERS[name]().fit_resample(X, y)[0])
    assert same_bits(messy.indices, before)


def test_nan_is_located():
    X, y = thinned()
    row = np.flatnonzero(y == 1)[4]
    X[row, 7] = np.nan
    with pytest.raises(ValueError, match=f"row {row}, column 7"):
        g.SMOTE().fit_resample(sparse.csr_array(X), y)


def test_the_cpu_serves_sparse_data(cupy):
    X, y = thinned()
    sampler = g.SMOTE(device="cuda")
    sampler.fit_resample(sparse.csr_array(X), y)
    assert sampler.device_ == "cpu"


@pytest.mark.parametrize(
    "sampler",
    [
        g.SMOTE(n_jobs=1),
        g.SMOTE(n_jobs=1, metric="cosine"),
        g.TomekLinks(n_jobs=1),
        g.RandomOverSampler(n_jobs=1),
    ],
)
def test_tf_idf_memory(sampler):
    X, y = tf_idf(3000, 100_000, 30)
    tracemalloc.start()
    try:
        sampler.fit_resample(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60e6  # the minority alone would be 240 MB if dense


def test_too_many_sparse_categories_are_refused():
    with pytest.raises(ValueError, match="dense cells"):
        g.SMOTEN().fit_resample(*tf_idf(1000, 100_000, 5))


def mixed_frames():
    pd = pytest.importorskip("pandas")
    X, y = thinned()
    types = [np.float64, np.float32, bool, np.int64] * 2
    dense = pd.DataFrame({j: X[:, j].astype(t) for j, t in enumerate(types)})
    dense[3] *= 2**53 + 1
    dense["count"] = pd.array(X[:, 8].astype(int), "Int64")
    dense.loc[np.flatnonzero(y == 0)[0], "count"] = None
    dense["city"] = np.array(["Oslo", "Lima"])[np.arange(len(y)) % 2]
    stored = {j: pd.SparseDtype(t, t(0)) for j, t in enumerate(types)}
    return pd, dense, dense.astype(stored | {0: pd.SparseDtype(float, 20.0)}), y


@pytest.mark.parametrize(
    "sampler",
    [
        g.SMOTENC("auto", random_state=0),
        g.SMOTENC([2, 9], random_state=0),
        g.SMOTEN(random_state=0),
        g.SMOTE(metric="cosine", random_state=0),
        g.RandomOverSampler(random_state=0),
        g.RandomUnderSampler(random_state=0),
    ],
)
def test_frames_of_mixed_sparse_and_dense_columns(sampler):
    pd, dense, X, y = mixed_frames()
    if type(sampler) is g.SMOTE:
        dense, X = (frame.drop(columns=["city", 3]) for frame in (dense, X))
    X_res, _ = sampler.fit_resample(X, y)
    assert X_res.dtypes.equals(X.dtypes)
    pd.testing.assert_frame_equal(
        X_res.astype(dense.dtypes),
        sampler.fit_resample(dense, y)[0],
        check_exact=type(sampler) is not g.SMOTE,
    )


def test_a_few_sparse_columns_come_back_sparse():
    pd, dense, X, y = mixed_frames()
    X, dense = X[[1, "count"]], dense[[1, "count"]]
    X_res, _ = g.SMOTE(random_state=0).fit_resample(X, y)
    expected = g.SMOTE(random_state=0).fit_resample(dense, y)[0]
    pd.testing.assert_frame_equal(X_res, expected.astype(X.dtypes), check_exact=True)


def test_a_large_frame_with_nan_as_its_fill_value_is_refused():
    pd = pytest.importorskip("pandas")
    column = pd.arrays.SparseArray(np.r_[1.0, np.full(99_999, np.nan)])
    X = pd.DataFrame(dict.fromkeys(range(200), column))
    with pytest.raises(ValueError, match=r"fill value is not 0.*fillna\(0\)"):
        g.SMOTE().fit_resample(X, np.arange(len(X)) % 9 == 0)


def test_the_default_svm_has_the_sparse_fit_and_takes_sparse_rows():
    X, y = thinned()
    X = sparse.csr_array(X)
    sampler, plain = g.SVMSMOTE(random_state=0), SVC().fit(X, y)
    sampler.fit_resample(X, y)
    svm = sampler.svm_estimator_
    assert isinstance(svm, SVC) and not sparse.issparse(svm.support_vectors_)
    np.testing.assert_array_equal(svm.support_, plain.support_)
    np.testing.assert_array_equal(svm.predict(X), plain.predict(X))
    np.testing.assert_allclose(svm.decision_function(X), plain.decision_function(X), atol=1e-6)
