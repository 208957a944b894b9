"""Moving from imbalanced-learn is a change of import."""

import inspect

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import gpusmote as g
from tests.samplers.helpers import blobs

pytest.importorskip("imblearn")
from imblearn import combine, over_sampling, under_sampling
from imblearn.over_sampling.base import BaseOverSampler
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling.base import BaseCleaningSampler, BaseUnderSampler
from imblearn.utils import estimator_checks

THEIRS = {
    name: getattr(module, name)
    for module in (over_sampling, under_sampling, combine)
    for name in module.__all__
}
BASES = (BaseOverSampler, BaseUnderSampler, BaseCleaningSampler)
for name, theirs in THEIRS.items():  # the class-count checks skip a class that is none of these
    for base in BASES:
        if issubclass(theirs, base):
            base.register(getattr(g, name))


def make(kind, **parameters):
    needs = {
        "SMOTENC": {"categorical_features": [0]},
        "KMeansSMOTE": {"kmeans_estimator": 12},
        "ClusterCentroids": {"voting": "soft"},  # as imbalanced-learn checks its own
        "InstanceHardnessThreshold": {"estimator": LogisticRegression(), "cv": 2},
    }
    sampler = kind(**needs.get(kind.__name__, {}), **parameters)
    return sampler.set_params(random_state=0) if "random_state" in sampler.get_params() else sampler


@pytest.mark.parametrize("module", [over_sampling, under_sampling, combine])
def test_its_module_paths_have_all_its_names(module):
    ours = getattr(g, module.__name__.removeprefix("imblearn."))
    assert set(ours.__all__) >= set(module.__all__)
    assert all(getattr(ours, name) is getattr(g, name) for name in ours.__all__)


def test_the_whole_family_is_compared():
    assert len(THEIRS) == 21
    assert sum(issubclass(getattr(g, name), BASES) for name in THEIRS) == 19


@pytest.mark.filterwarnings("ignore:.*so every row of that class is a seed")
@pytest.mark.parametrize("name", THEIRS)
def test_estimator_checks(name):
    sampler, ran = make(getattr(g, name)), set()
    for estimator, check in estimator_checks.estimator_checks_generator(sampler):
        # Its one column cannot be both a number and a category; imbalanced-learn's fails it too.
        if (name, check.func.__name__) != ("SMOTENC", "check_samplers_string"):
            check(estimator)
            ran.add(check.func.__name__)
    assert ran >= {"check_samplers_sparse", "check_samplers_pandas", "check_samplers_pandas_sparse"}


@pytest.mark.parametrize("name", THEIRS)
def test_signatures(name):
    ours = inspect.signature(getattr(g, name)).parameters
    for position, parameter in enumerate(inspect.signature(THEIRS[name]).parameters.values()):
        mine = ours[parameter.name]
        assert (mine.default, mine.kind) == (parameter.default, parameter.kind)
        assert parameter.kind == parameter.KEYWORD_ONLY or list(ours)[position] == parameter.name


@pytest.mark.parametrize("name", THEIRS)
def test_fitted_attributes(name):
    pd = pytest.importorskip("pandas")
    X, y = blobs((120, 60), gap=1.0)
    X = pd.DataFrame(X.round(1), columns=list("abcd"))
    ours, theirs = make(getattr(g, name)), make(THEIRS[name])
    ours.fit_resample(X, y)
    theirs.fit_resample(X, y)
    for attribute in vars(theirs):
        assert attribute.startswith("_") or hasattr(ours, attribute), attribute
    assert ours.get_feature_names_out().tolist() == list("abcd")
    if name not in combine.__all__:
        assert ours.sampling_strategy_ == theirs.sampling_strategy_


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("TomekLinks", {}),
        ("TomekLinks", {"sampling_strategy": "all"}),
        ("EditedNearestNeighbours", {}),
        ("EditedNearestNeighbours", {"kind_sel": "mode", "n_neighbors": 4}),
        ("EditedNearestNeighbours", {"sampling_strategy": [1]}),
    ],
)
def test_cleaning_keeps_the_same_rows(name, parameters, seed):
    X, y = blobs((900, 200, 400), d=(2, 6, 30)[seed], gap=0.4, seed=seed)
    ours, theirs = getattr(g, name)(**parameters), THEIRS[name](**parameters)
    np.testing.assert_array_equal(ours.fit_resample(X, y)[0], theirs.fit_resample(X, y)[0])
    np.testing.assert_array_equal(ours.sample_indices_, theirs.sample_indices_)


@pytest.mark.parametrize("m", [5, 10])
def test_borderline_finds_the_same_rows_in_danger(m):
    X, y = blobs((900, 200, 400))
    ours, theirs = g.BorderlineSMOTE(m_neighbors=m), over_sampling.BorderlineSMOTE(m_neighbors=m)
    ours.fit_resample(X, y)
    theirs.fit_resample(X, y)
    np.testing.assert_equal(ours.in_danger_indices, theirs.in_danger_indices)


@pytest.mark.parametrize(
    "name",
    ["BorderlineSMOTE", "RandomOverSampler", "RandomUnderSampler", "SMOTEENN", "SMOTETomek"],
)
def test_a_random_state_instance_gives_the_same_rows(name):
    X, y = blobs()
    ours, theirs = (
        kind(random_state=np.random.RandomState(5)).fit_resample(X, y)[0]
        for kind in (getattr(g, name), THEIRS[name])
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("name", THEIRS)
def test_the_same_index_comes_back(name):
    pd = pytest.importorskip("pandas")
    X, y = blobs((120, 60), gap=1.0)
    X, y = pd.DataFrame(X.round(1), [f"row {i}" for i in range(len(y))]), pd.Series(y)
    ours = make(getattr(g, name))
    (X_res, y_res), (X_theirs, _) = ours.fit_resample(X, y), make(THEIRS[name]).fit_resample(X, y)
    assert type(X_res.index) is type(X_theirs.index) and X_res.index.equals(y_res.index)
    kept = name == "RandomUnderSampler"
    assert X_res.index.equals(X.index[ours.sample_indices_] if kept else pd.RangeIndex(len(X_res)))


def test_its_pipeline_resamples_only_in_fit():
    from sklearn.dummy import DummyClassifier

    X, y = blobs()
    model = make_pipeline(g.ADASYN(), DummyClassifier()).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), np.full((len(X), 3), 1 / 3))
