"""What the estimators inside samplers get to see, and what comes of their results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from gpusmote import SVMSMOTE, ClusterCentroids, InstanceHardnessThreshold
from tests.samplers.helpers import blobs, children
from tests.samplers.people import encoding_pipeline, people

pd = pytest.importorskip("pandas")

FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize("kind", ["dates", "standard", "robust", "sparse"])
def test_an_svm_finds_the_border_beside_a_date_or_a_year(kind):
    X, y = blobs((300, 100), gap=2)
    days = np.random.default_rng(1).integers(0, 30, len(y))
    if kind == "dates":
        X = pd.DataFrame(X).assign(when=pd.to_datetime(days, unit="D", origin="2024"))
    else:
        X = np.column_stack([X, 2020 + days % 5])
    scale = {"dates": None, "sparse": "standard"}.get(kind, kind)
    sampler = SVMSMOTE(scale=scale, random_state=0)
    sampler.fit_resample(sparse.csr_array(X) if kind == "sparse" else X, y)
    numbers = np.column_stack([np.asarray(X)[:, :4], days if kind == "dates" else days % 5])
    border = SVC().fit(StandardScaler().fit_transform(numbers), y).support_
    seeds = np.unique(children(sampler)[0])
    assert len(seeds) < 40 and np.isin(seeds, border).mean() > 0.75


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_centres_come_back_in_the_units_of_x(container):
    X, y = blobs((60, 20))
    X = X * [1, 10, 100, 1] + [0, 5, 0, 2024]
    sampler = ClusterCentroids(sampling_strategy={0: 1}, voting="soft", scale="standard")
    centre = sparse.csr_array(sampler.fit_resample(container(X), y)[0]).toarray()[0]
    assert_allclose(centre, X[y == 0].mean(axis=0))


@pytest.mark.parametrize("dtype", [bool, np.uint8, int, "boolean"])
@pytest.mark.parametrize("kind", ["frame", "sparse frame", "array", "sparse"])
def test_a_centre_has_the_flags_of_its_nearest_row(kind, dtype):
    X, y = people()
    X = pd.get_dummies(X, dtype=dtype)
    if kind == "sparse frame" and dtype != "boolean":
        X = pd.get_dummies(people()[0], dtype=dtype, sparse=True)
    elif kind in ("array", "sparse"):
        X = X.astype(int).to_numpy()
    cells, sampler = np.asarray(X, float), ClusterCentroids(voting="soft", random_state=0)
    made = sampler.fit_resample(sparse.csr_array(X) if kind == "sparse" else X, y)[0]
    made = made.toarray() if kind == "sparse" else np.asarray(made, float)
    nearest = cells[sampler.provenance_.seed]
    assert_array_equal(made[:, 2:], nearest[:, 2:])
    assert (made[:, 1] != nearest[:, 1]).any()


def assert_keeps_the_easiest(estimator, X, y, seen=None, **params):
    ease = cross_val_predict(
        estimator, X if seen is None else seen, y, cv=FOLDS, method="predict_proba"
    )[:, 0]
    sampler = InstanceHardnessThreshold(estimator=estimator, cv=FOLDS, **params)
    X_res, y_res = sampler.fit_resample(X, y)
    kept = sampler.sample_indices_[y_res == 0]
    assert type(X_res) is type(X)
    assert_allclose(np.sort(ease[kept]), np.sort(ease[y == 0])[-y.sum() :])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", ["pandas", "polars", "objects", "ids", "excluded", "texts"])
def test_an_estimator_with_an_encoder_gets_x_as_given(kind):
    X, y = people()
    if kind == "polars":
        X = pytest.importorskip("polars").from_pandas(X)
    if kind == "objects":
        assert_keeps_the_easiest(encoding_pipeline([2, 3]), X.to_numpy(), y)
    elif kind == "ids":
        X = X.assign(store_id=X["age"] % 3)
        assert_keeps_the_easiest(encoding_pipeline(["job", "town", "store_id"]), X, y)
    elif kind == "excluded":
        assert_keeps_the_easiest(encoding_pipeline(), X.assign(leak=y), y, X, exclude="leak")
    elif kind == "texts":
        texts = ("job_" + X["job"] + " " + X["town"]).tolist()
        assert_keeps_the_easiest(make_pipeline(CountVectorizer(), LogisticRegression()), texts, y)
    else:
        assert_keeps_the_easiest(encoding_pipeline(), X, y)


def test_so_does_one_that_reads_categories_in_a_way_of_its_own():
    X, y = people()
    X = X.astype({"job": "category", "town": "category"})
    assert_keeps_the_easiest(HistGradientBoostingClassifier(max_iter=5), X, y)
    dummies = make_pipeline(FunctionTransformer(pd.get_dummies), LogisticRegression(max_iter=1000))
    assert_keeps_the_easiest(dummies, X, y)


def test_one_that_needs_numbers_gets_them_and_an_encoders_error_is_not_hidden():
    X, y = people()
    for steps in ([StandardScaler()], [FunctionTransformer(np.tanh)]):
        sampler = InstanceHardnessThreshold(estimator=make_pipeline(*steps, LogisticRegression()))
        assert len(sampler.fit_resample(X, y)[0]) == 2 * y.sum()
    with pytest.raises(ValueError, match="column"):
        InstanceHardnessThreshold(estimator=encoding_pipeline(["absent"])).fit_resample(X, y)
