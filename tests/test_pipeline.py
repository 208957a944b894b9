"""The pipeline against its steps run by hand. Its guards against leaks are in evaluation/."""

import doctest
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import __version__, config_context, pipeline
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import DBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpusmote.pipeline
from gpusmote import SMOTE, SMOTEENN, AllKNN, RandomUnderSampler, ResampledClassifier
from gpusmote.pipeline import Pipeline, make_pipeline
from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.smoter import SMOTER

RNG = np.random.default_rng(0)
y = RNG.permutation(np.repeat([0, 1], [150, 30]))
X = RNG.normal(size=(180, 4)) * [1, 2, 3, 4] + y[:, None]
WEIGHTS = np.arange(1.0, 181)


class Recorder(BaseEstimator):
    def fit(self, X, y, sample_weight=None, groups=None, X_val=None):
        self.X_, self.y_ = X, y
        self.weights_, self.groups_, self.X_val_ = sample_weight, groups, X_val
        return self

    def predict(self, X, hint=None):
        return X if hint is None else hint


class EveryOther(BaseEstimator):
    """Another library's sampler, which has neither ``fit`` nor provenance."""

    def __init__(self, traced=False):
        self.traced = traced

    def fit_resample(self, X, y, start=0):
        if self.traced:
            self.sample_indices_ = np.arange(len(y))[start::2]
        self.mark_ = RNG.random()
        return X[start::2].copy(), y[start::2].copy()


def over():
    return SMOTE(sampling_strategy=0.5, random_state=0)


def under():
    return RandomUnderSampler(random_state=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        make_pipeline(
            StandardScaler(), SMOTE(random_state=0, small_classes="shrink"), LogisticRegression()
        )
    ],
    expected_failed_checks=lambda _: dict.fromkeys(
        ["check_dont_overwrite_parameters", "check_estimators_overwrite_params"],
        "like scikit-learn's own, it fits its steps in place",
    ),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_examples_run():
    assert doctest.testmod(gpusmote.pipeline) == (0, 9)


@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
def test_samplers_act_in_fit_alone_wherever_they_are(method):
    model = make_pipeline(over(), StandardScaler(), None, under(), PCA(2), LogisticRegression())
    with pytest.raises(NotFittedError):
        getattr(model, method)(X)
    scaler, pca = StandardScaler(), PCA(2)
    X_res, y_res = over().fit_resample(X, y)
    X_res, y_res = under().fit_resample(scaler.fit_transform(X_res), y_res)
    last = LogisticRegression().fit(pca.fit_transform(X_res), y_res)
    seen = pca.transform(scaler.transform(X))
    assert_allclose(getattr(model.fit(X, y), method)(X), getattr(last, method)(seen))
    assert model.score(X, y, WEIGHTS) == last.score(seen, y, WEIGHTS)
    assert_allclose(model[:-1].transform(X), seen)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), last.predict(seen))


def test_it_has_the_methods_of_its_last_step():
    methods = ("predict", "fit_predict", "transform", "fit_transform", "fit_resample")
    for last, expected in [
        (LogisticRegression(), ["predict"]),
        (KMeans(), ["predict", "fit_predict", "transform", "fit_transform"]),
        (under(), ["transform", "fit_transform", "fit_resample"]),
        ("passthrough", ["transform", "fit_transform", "fit_resample"]),
    ]:
        assert [name for name in methods if hasattr(make_pipeline(over(), last), name)] == expected


@pytest.mark.parametrize("end", [[], ["passthrough"], [None]])
def test_only_fit_resample_returns_resampled_rows(end):
    model, scaled = make_pipeline(StandardScaler(), over(), *end), StandardScaler().fit_transform(X)
    expected = over().fit_resample(scaled, y)
    for got, wanted in zip(model.fit_resample(X, y), expected, strict=True):
        assert_array_equal(got, wanted)
    assert_array_equal(model.fit_transform(X, y), scaled)
    assert_array_equal(model.fit(X, y).transform(X), scaled)
    assert_allclose(model.inverse_transform(scaled), X)


def test_fit_predict_labels_the_rows_of_x():
    expected = KMeans(2, random_state=0).fit(over().fit_resample(X, y)[0]).predict(X)
    assert_array_equal(make_pipeline(over(), KMeans(2, random_state=0)).fit_predict(X, y), expected)
    with pytest.raises(TypeError, match=r"DBSCAN has no predict.*fit_resample"):
        make_pipeline(over(), DBSCAN()).fit_predict(X, y)
    found = make_pipeline(None, DBSCAN(3)).fit_predict(X, dbscan__sample_weight=y)
    assert_array_equal(found, DBSCAN(3).fit_predict(X, sample_weight=y))


@pytest.mark.parametrize("sampler", [AllKNN(), over(), under()], ids=repr)
def test_it_is_a_transformer_in_scikit_learns_pipeline(sampler):
    apart = X + 100 * y[:, None]
    model = pipeline.make_pipeline(make_pipeline(StandardScaler(), sampler), LogisticRegression())
    assert model.fit(apart, y).score(apart, y) == 1


def test_fit_transform_keeps_a_target_encoders_folds():
    ids = np.arange(180)[:, None]
    found = make_pipeline(TargetEncoder(), under()).fit_transform(ids, y)
    # Each id is unknown to the folds that encode it. Plain transform would give away its label.
    assert (found.shape, np.ptp(found) < 0.1) == ((180, 1), True)


def test_a_frozen_slice_is_a_transformer():
    fitted = make_pipeline(StandardScaler(), over(), Recorder()).fit(X, y)
    model = make_pipeline(FrozenEstimator(fitted[:-1]), Recorder()).fit(2 * X, y)
    assert_array_equal(model[-1].X_, StandardScaler().fit(X).transform(2 * X))


def test_a_transformer_may_resample_for_a_model_of_its_own():
    selector = SelectFromModel(ResampledClassifier(over(), LogisticRegression()), max_features=1)
    assert make_pipeline(selector, Recorder()).fit(X, y)[-1].X_.shape == (180, 1)


def test_no_default_is_inherited():
    model = Pipeline([("scale", StandardScaler()), ("last", Recorder())])
    assert model.transform_input is None
    assert_array_equal(model.fit(X, y, last__X_val=X[:9])[-1].X_val_, X[:9])
    model.set_params(transform_input=("X_val",)).fit(X, y, last__X_val=X[:9])
    assert_array_equal(model[-1].X_val_, model[0].transform(X[:9]))


def test_a_subclass_in_the_last_place_keeps_its_own_fit():
    class Marking(pipeline.Pipeline):
        def fit(self, X, y):
            self.marked_ = True
            return super().fit(X, y)

    assert make_pipeline(over(), Marking([("last", Recorder())])).fit(X, y)[-1].marked_


def test_a_search_tunes_a_sampler_or_drops_it():
    model = make_pipeline(StandardScaler(), over(), LogisticRegression())
    grid = [{"smote__k_neighbors": [2]}, {"smote": ["passthrough"]}]
    search = GridSearchCV(model, grid, scoring="roc_auc", error_score="raise").fit(X, y)
    wrapped = ResampledClassifier(over().set_params(k_neighbors=2), LogisticRegression())
    expected = [
        cross_val_score(pipeline.make_pipeline(StandardScaler(), last), X, y, scoring="roc_auc")
        for last in (wrapped, LogisticRegression())
    ]
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(expected, axis=1))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_names_and_the_diagram(library):
    frame = pytest.importorskip(library).DataFrame(dict(zip("abcd", X.T, strict=True)))
    model = make_pipeline(over(), StandardScaler(), under(), PCA(2), Recorder())
    model.set_output(transform=library).fit(frame, y)
    assert (type(model[-1].X_), list(model[-1].X_.columns)) == (type(frame), ["pca0", "pca1"])
    assert model.feature_names_in_.tolist() == list("abcd")
    for stop, names in ((1, list("abcd")), (3, list("abcd")), (4, ["pca0", "pca1"])):
        assert model[:stop].get_feature_names_out().tolist() == names
    page = estimator_html_repr(model)
    assert all(name in page for name in ("sk-serial", "SMOTE", "RandomUnderSampler"))


def test_weights_and_groups_follow_their_rows_through_several_samplers():
    scaler, groups = StandardScaler(), [f"g{i}" for i in range(180)]
    model = make_pipeline(SMOTEENN(random_state=0), scaler, under(), Recorder())
    params = {"standardscaler__sample_weight": WEIGHTS, "recorder__sample_weight": WEIGHTS}
    model.fit(X, y, **params, recorder__groups=groups)
    first = model[0].provenance_.seed
    cleaned = SMOTEENN(random_state=0).fit_resample(X, y)[0]
    assert_allclose(scaler.mean_, np.average(cleaned, axis=0, weights=WEIGHTS[first]))
    seeds = first[model[2].sample_indices_]
    assert_array_equal(model[-1].weights_, WEIGHTS[seeds])
    assert list(model[-1].groups_) == [groups[seed] for seed in seeds]
    with pytest.raises(ValueError, match="X has 180 rows"):
        model.fit(X, y, recorder__sample_weight=WEIGHTS[seeds])
    with pytest.raises(ValueError, match="as in recorder__sample_weight"):
        model.fit(X, y, sample_weight=WEIGHTS)


@config_context(enable_metadata_routing=True)
def test_metadata_routing():
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    last = Recorder().set_fit_request(sample_weight="w", X_val=True).set_predict_request(hint=True)
    model = make_pipeline(over(), scaler, last, transform_input=["X_val"])
    model.fit(X, y, w=WEIGHTS, X_val=X[:9])
    assert_array_equal(last.weights_, WEIGHTS[model[0].provenance_.seed])
    assert_array_equal(last.X_val_, scaler.transform(X[:9]))
    assert model.predict(X, hint="this") == "this"
    with pytest.raises(TypeError, match="unexpected argument"):
        model.fit(X, y, weights=WEIGHTS)
    with pytest.raises(UnsetMetadataPassedError):
        make_pipeline(over(), Recorder()).fit(X, y, sample_weight=WEIGHTS)


@pytest.mark.skipif(__version__.startswith("1.6."), reason="scikit-learn's own pipeline fails too")
@config_context(enable_metadata_routing=True)
def test_a_search_routes_weights_to_fit_and_to_score():
    last = LogisticRegression().set_fit_request(sample_weight=True)
    model = make_pipeline(over(), last.set_score_request(sample_weight=True))
    split = (np.arange(120), np.arange(120, 180))
    search = GridSearchCV(model, {}, cv=[split], error_score="raise")
    sampler = over()
    resampled = sampler.fit_resample(X[:120], y[:120])
    by_hand = LogisticRegression().fit(*resampled, WEIGHTS[sampler.provenance_.seed])
    expected = by_hand.score(X[120:], y[120:], WEIGHTS[120:])
    assert search.fit(X, y, sample_weight=WEIGHTS).best_score_ == expected


def test_memory_reuses_a_samplers_output_and_its_provenance(tmp_path):
    model = make_pipeline(EveryOther(traced=True), SMOTE(), Recorder(), memory=str(tmp_path))
    first, second = (clone(model).fit(X, y, recorder__sample_weight=WEIGHTS) for _ in range(2))
    assert first[0].mark_ == second[0].mark_ != clone(model).fit(X + 1, y)[0].mark_
    assert_array_equal(first[-1].X_, second[-1].X_)
    assert_array_equal(second[-1].weights_, WEIGHTS[::2][first[1].provenance_.seed])


def test_another_librarys_sampler():
    model = make_pipeline(EveryOther(), Recorder())
    assert_array_equal(model.fit(X, y, everyother__start=1)[-1].X_, X[1::2])
    assert model.predict(X) is X
    with pytest.raises(TypeError, match=r"EveryOther does not say.*sets sample_indices_"):
        model.fit(X, y, recorder__sample_weight=WEIGHTS)
    model.set_params(everyother__traced=True).fit(X, y, recorder__sample_weight=WEIGHTS)
    assert_array_equal(model[-1].weights_, WEIGHTS[::2])


def test_imbalanced_learns_samplers_give_what_they_give_in_its_pipeline():
    imblearn = pytest.importorskip("imblearn")
    steps = [
        imblearn.FunctionSampler(),
        imblearn.over_sampling.SMOTE(sampling_strategy=0.5, random_state=0),
        StandardScaler(),
        imblearn.under_sampling.RandomUnderSampler(random_state=0),
        LogisticRegression(),
    ]
    ours, theirs = (
        clone(make(*steps)).fit(X, y).predict_proba(X)
        for make in (make_pipeline, imblearn.pipeline.make_pipeline)
    )
    assert_array_equal(ours, theirs)
    model = make_pipeline(steps[3], Recorder()).fit(X, y, recorder__sample_weight=X[:, 0])
    assert_array_equal(model[-1].weights_, model[-1].X_[:, 0])


@pytest.mark.parametrize(
    ("sampler", "target", "last"),
    [
        (SMOTER(random_state=0), np.exp(X[:, 0]), Ridge()),
        (MLSMOTE(random_state=0), (X > [1.5, 0, 0, 4]).astype(int), RidgeClassifier()),
    ],
    ids=["regression", "multilabel"],
)
def test_other_kinds_of_target(sampler, target, last):
    model = Pipeline([("sampler", clone(sampler)), ("last", clone(last))])
    X_res, y_res = sampler.fit_resample(X, target)
    last.fit(X_res, y_res, WEIGHTS[sampler.provenance_.seed])
    assert len(X_res) > len(X)
    assert_allclose(model.fit(X, target, last__sample_weight=WEIGHTS)[-1].coef_, last.coef_)
    assert np.isfinite(cross_val_score(model, X, target, cv=3)).all()


def test_gpu_data_stays_there(cupy):
    model = make_pipeline(over(), under(), Recorder())
    expected = clone(model).fit(X, y, recorder__sample_weight=WEIGHTS)[-1]
    model.fit(cupy.asarray(X), cupy.asarray(y), recorder__sample_weight=cupy.asarray(WEIGHTS))
    assert_array_equal(model[-1].X_.get(), expected.X_)
    assert_array_equal(model[-1].weights_.get(), expected.weights_)


def test_nested_pipelines():
    flat = make_pipeline(StandardScaler(), over(), under(), Recorder())
    inner = make_pipeline(under(), Recorder())
    nested = make_pipeline(make_pipeline(StandardScaler(), "passthrough"), over(), inner)
    flat.fit(X, y, recorder__sample_weight=WEIGHTS)
    nested.fit(X, y, **{"pipeline-2__recorder__sample_weight": WEIGHTS})
    assert_array_equal(inner[-1].X_, flat[-1].X_)
    assert_array_equal(inner[-1].weights_, flat[-1].weights_)
    assert_array_equal(nested.predict(X), flat.predict(X))


def test_a_pipeline_of_samplers_is_a_sampler():
    model = ResampledClassifier(make_pipeline(over(), under()), Recorder()).fit(X, y, WEIGHTS)
    seeds = model.sampler_[0].provenance_.seed[model.sampler_[1].sample_indices_]
    assert_array_equal(model.estimator_.weights_, WEIGHTS[seeds])
    with pytest.raises(TypeError, match="test rows would skip its PCA"):
        ResampledClassifier(make_pipeline(PCA(), over()), Recorder()).fit(X, y)


def test_verbose_names_each_step(capsys):
    make_pipeline(over(), None, Recorder(), verbose=True).fit(X, y)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[-3] for line in lines] == ["smote,", "nonetype,", "recorder,"]


class Both(StandardScaler):
    def fit_resample(self, X, y):
        return X, y


@pytest.mark.parametrize(
    ("steps", "error", "message"),
    [
        ([SMOTE(), Recorder()], ValueError, "make_pipeline makes"),
        ([], ValueError, "list of"),
        ([("a", SMOTE()), ("a", Recorder())], ValueError, "not unique"),
        ([("a", SMOTE), ("b", Recorder())], TypeError, r"such as SMOTE\(\)"),
        ([("a", Recorder()), ("b", SMOTE())], TypeError, "fit and transform or fit_resample"),
        ([("a", Both()), ("b", Recorder())], TypeError, "both transform and fit_resample"),
        ([("a", make_pipeline(SMOTE(), PCA())), ("b", Recorder())], TypeError, "List its steps"),
        ([("a", SMOTE()), ("b", "drop")], TypeError, "should implement fit"),
    ],
)
def test_bad_steps(steps, error, message):
    with pytest.raises(error, match=message):
        Pipeline(steps).fit(X, y)
