"""A model that validates itself, by early stopping or in folds, does so on original rows."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV, RidgeCV, SGDClassifier
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    RandomizedSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.multioutput import ClassifierChain
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC

from gpusmote import (
    SMOTE,
    RandomOverSampler,
    RandomUnderSampler,
    ResampledClassifier,
    SMOTETomek,
    compare,
    pipeline,
)
from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.smoter import SMOTER
from tests.evaluation.helpers import Boosting, needs_x_val

pytestmark = pytest.mark.filterwarnings("error:Because of its")


def noise(n, features=10):
    return np.random.default_rng(0).normal(size=(n, features)), np.arange(n) % 10 == 0


@needs_x_val
@pytest.mark.parametrize(
    ("sampler", "n", "stops"),
    [(SMOTE(), 6000, False), (SMOTE(), 10_100, True), (RandomUnderSampler(), 10_100, True)],
    ids=repr,
)
def test_auto_is_decided_from_the_original_rows(sampler, n, stops, fits):
    boosting = Boosting(max_iter=1)
    pipeline.make_pipeline(sampler, boosting).fit(*noise(n, 2))
    assert (boosting.do_early_stopping_, fits[0]["X_val"] is not None) == (stops, stops)
    assert boosting.early_stopping == "auto"


def test_auto_is_decided_inside_an_ensemble_too():
    voting = VotingClassifier([("a", HistGradientBoostingClassifier(max_iter=1))])
    pipeline.make_pipeline(SMOTE(), voting).fit(*noise(6000, 2))
    assert not voting.estimators_[0].do_early_stopping_


@needs_x_val
@pytest.mark.parametrize("last", ["bare", "pipeline", "classifier"])
def test_no_transformer_sees_the_held_out_rows(last, fits):
    (X, y), scaler = noise(400, 3), StandardScaler()
    steps = SMOTE(), Boosting(early_stopping=True, max_iter=1)
    wrap = {"pipeline": pipeline.make_pipeline, "classifier": ResampledClassifier}.get(last)
    model = pipeline.make_pipeline(scaler, *([wrap(*steps)] if wrap else steps)).fit(X, y)
    is_held = np.isin(scaler.transform(X)[:, 0], fits[0]["X_val"][:, 0])
    assert (is_held.sum(), fits[0]["sample_weight_val"]) == (40, None)
    assert_allclose(scaler.mean_, X[~is_held].mean(axis=0))
    assert model[-1].n_features_in_ == 3


@needs_x_val
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_pipeline_holds_out_rows_before_its_first_sampler(is_nested, fits):
    (X, y), weights = noise(400, 3), np.arange(1.0, 401)
    over, under = SMOTE(sampling_strategy=0.5, random_state=0), RandomUnderSampler(random_state=0)
    rest = [StandardScaler(), under, Boosting(early_stopping=True, validation_fraction=0.25)]
    model = pipeline.make_pipeline(over, *([pipeline.make_pipeline(*rest)] if is_nested else rest))
    model.fit(X, y, **{"pipeline__" * is_nested + "boosting__sample_weight": weights})

    (fit,), scaled = fits, rest[0].transform(X)
    is_held = np.isin(scaled[:, 0], fit["X_val"][:, 0])
    assert np.bincount(y[is_held]).tolist() == [90, 10]
    assert_allclose(fit["sample_weight_val"], weights[is_held])
    seeds = over.provenance_.seed[under.sample_indices_]
    assert_array_equal(fit["sample_weight"], weights[~is_held][seeds])
    expected = over.fit_resample(X[~is_held], y[~is_held])[0][under.sample_indices_]
    assert_array_equal(fit["X"], rest[0].transform(expected))


@needs_x_val
def test_compare_holds_out_rows_too(fits):
    compare(Boosting(early_stopping=True, max_iter=2), *noise(400), cv=2)
    assert [fit["X_val"] is not None for fit in fits[-3:]] == [False, True, True]


@needs_x_val
@pytest.mark.parametrize("route", ["direct", "pipeline", "metadata routing"])
def test_held_out_rows_are_originals_with_no_relative_in_training(route, fits):
    (X, y), weights = noise(400, 3), np.arange(1.0, 401)
    last = Boosting(early_stopping=True, validation_fraction=0.25, max_iter=2)
    with config_context(enable_metadata_routing=route == "metadata routing"):
        scaler, name = StandardScaler(), "boosting__sample_weight"
        if route == "metadata routing":
            scaler.set_fit_request(sample_weight=False)
            last.set_fit_request(sample_weight=True)
        inner = last if route == "direct" else make_pipeline(scaler, last)
        name = name if route == "pipeline" else "sample_weight"
        model = ResampledClassifier(SMOTE(random_state=0), inner).fit(X, y, **{name: weights})
        assert model.predict(X).shape == (400,)

    (fit,) = fits
    transform = np.asarray if route == "direct" else model.estimator_[0].transform
    is_held = np.isin(transform(X)[:, 0], fit["X_val"][:, 0])
    assert_array_equal(fit["X_val"], transform(X)[is_held])
    assert_array_equal(fit["y_val"], y[is_held])
    assert np.bincount(fit["y_val"]).tolist() == [90, 10]
    assert_allclose(fit["sample_weight_val"], weights[is_held])
    expected = SMOTE(random_state=0).fit_resample(X[~is_held], y[~is_held])[0]
    assert_array_equal(fit["X"], transform(expected))
    assert_array_equal(fit["sample_weight"], weights[~is_held][model.sampler_.provenance_.seed])


@needs_x_val
def test_no_row_is_held_out_unless_the_model_would(fits):
    X, y = noise(400)
    for params, fit_params in [
        ({}, {}),
        ({"early_stopping": False}, {}),
        ({"early_stopping": True, "validation_fraction": None}, {}),
        ({"early_stopping": True}, {"X_val": X[:20], "y_val": y[:20]}),
    ]:
        ResampledClassifier(SMOTE(), Boosting(max_iter=2, **params)).fit(X, y, **fit_params)
        assert len(fits[-1]["X"]) == 720
        assert fits[-1]["X_val"] is fit_params.get("X_val")


@needs_x_val
@pytest.mark.parametrize("seed", range(20))
def test_each_class_is_on_both_sides(seed, fits):
    rng = np.random.default_rng(seed)
    groups = rng.integers(40, size=600)
    y = np.zeros(600, int)
    for label in range(1, rng.integers(2, 5)):
        own = np.flatnonzero(np.isin(groups, rng.choice(40, rng.integers(2, 6), replace=False)))
        y[rng.choice(own, len(own) // 2 if seed % 2 else 3, replace=False)] = label
    last = Boosting(early_stopping=True, max_iter=1, random_state=seed)
    model = ResampledClassifier(RandomOverSampler(), last)
    model.fit(groups[:, None], y, groups=groups if seed % 2 else None)
    assert set(fits[0]["y"]) == set(fits[0]["y_val"]) == set(y)
    assert seed % 2 == 0 or not set(fits[0]["X"][:, 0]) & set(fits[0]["X_val"][:, 0])


@needs_x_val
@pytest.mark.parametrize("unit", ["row", "group"])
def test_an_error_says_which_class_cannot_be_held_out(unit):
    X, groups = noise(200)[0], np.arange(200) // 20 if unit == "group" else None
    y = np.where(np.arange(200) < (20 if unit == "group" else 1), "rare", "usual")
    model = ResampledClassifier(RandomOverSampler(), Boosting(early_stopping=True, max_iter=1))
    with pytest.raises(ValueError, match=f"Class 'rare' has too few.*1 {unit}.*stopping=False"):
        model.fit(X, y, groups=groups)
    model.set_params(estimator__early_stopping=False).fit(X, y, groups=groups)


@needs_x_val
def test_a_holdout_takes_a_count_and_keeps_row_numbers(mixed, fits):
    X, y = mixed[0][["height", "width"]], np.where(np.arange(215) % 25 == 0, "rare", "usual")
    last = Boosting(early_stopping=True, validation_fraction=30, random_state=0)
    model = ResampledClassifier(SMOTE(), last)
    assert model.fit(X, y).classes_.tolist() == ["rare", "usual"]
    assert np.unique(fits[0]["y_val"], return_counts=True)[1].tolist() == [1, 28]
    X.loc[200, "width"] = np.nan
    with pytest.raises(ValueError, match="row 200, column 'width'"):
        model.fit(X, y)


@needs_x_val
def test_the_advice_works_when_a_sampler_cannot_do_without_the_held_out_rows():
    (X, y), last = noise(200), HistGradientBoostingClassifier(early_stopping=True, max_iter=2)
    model = pipeline.make_pipeline(RandomUnderSampler(sampling_strategy={1: 20}), last)
    with pytest.raises(ValueError, match="ass early_stopping=False"):
        model.fit(X, y * 1)
    last.set_params(early_stopping=False)
    assert len(model.fit(X, y * 1).predict(X)) == 200


@needs_x_val
@pytest.mark.parametrize("seed", range(8))
def test_a_rare_category_is_left_to_the_encoder(seed):
    X, y = [{"level": "abcd"[min(row, 3)]} for row in range(40)], np.arange(40) % 2
    levels = FunctionTransformer(lambda rows: [[row["level"]] for row in rows])
    last = Boosting(early_stopping=True, validation_fraction=0.2, max_iter=1, random_state=seed)
    encoder = OneHotEncoder(sparse_output=False)
    model = pipeline.make_pipeline(levels, encoder, RandomOverSampler(), last)
    assert len(model.fit(X, y).predict(X)) == 40


@needs_x_val
def test_a_category_that_only_held_out_rows_have_is_explained():
    X, y = np.arange(100)[:, None], np.arange(100) < 20
    encoder = OneHotEncoder(sparse_output=False)
    inner = make_pipeline(encoder, HistGradientBoostingClassifier(early_stopping=True))
    model = ResampledClassifier(RandomOverSampler(), inner)
    with pytest.raises(ValueError, match=r"held out for early stopping.*handle_unknown"):
        model.fit(X, y)
    encoder.set_params(handle_unknown="ignore")
    assert len(model.fit(X, y).predict(X)) == 100


@pytest.mark.parametrize(
    ("estimator", "parameter"),
    [
        (SGDClassifier(early_stopping=True), "early_stopping"),
        (make_pipeline(StandardScaler(), SGDClassifier(early_stopping=True)), "early_stopping"),
        (VotingClassifier([("a", SGDClassifier(early_stopping=True))]), "early_stopping"),
        (GradientBoostingClassifier(n_estimators=2, n_iter_no_change=1), "n_iter_no_change"),
        (RandomForestClassifier(30, oob_score=True), "oob_score"),
        (SGDClassifier(), None),
        (GradientBoostingClassifier(n_estimators=2), None),
    ],
    ids=repr,
)
@pytest.mark.parametrize("wrap", [ResampledClassifier, pipeline.make_pipeline])
def test_a_model_that_cannot_be_given_rows_gets_a_warning(wrap, estimator, parameter):
    X, y = noise(200)
    warns = pytest.warns(UserWarning, match=f"Because of its '{parameter}' parameter")
    with warns if parameter else contextlib.nullcontext():
        wrap(SMOTE(), estimator).fit(X, y)
    wrap(RandomUnderSampler(), estimator).fit(X, y)


def test_a_transformer_with_folds_gets_a_warning_only_after_a_sampler():
    selector = RFECV(RidgeClassifier(), cv=2)
    pipeline.make_pipeline(selector, SMOTE(), GaussianNB()).fit(*noise(200, 3))
    with pytest.warns(UserWarning, match="'cv' parameter, RFECV"):
        pipeline.make_pipeline(SMOTE(), selector, GaussianNB()).fit(*noise(200, 3))


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer((TargetEncoder(), [0])),
        make_column_transformer(("drop", [0]), remainder=make_pipeline(TargetEncoder())),
        make_union(RFECV(RidgeClassifier(), cv=2)),
    ],
    ids=["column", "remainder", "union"],
)
def test_a_transformer_with_folds_is_found_at_any_depth(step):
    with pytest.warns(UserWarning, match="its 'cv' parameter.*Put it before the sampler"):
        pipeline.make_pipeline(SMOTE(), step, DummyClassifier()).fit(*noise(200, 3))
    pipeline.make_pipeline(step, SMOTE(), DummyClassifier()).fit(*noise(200, 3))


def test_a_transformed_target_hides_nothing():
    def fit(regressor):
        model = pipeline.make_pipeline(SMOTER(), TransformedTargetRegressor(regressor))
        model.fit(*skewed_noise(300, 3))

    with pytest.raises(ValueError, match="GridSearchCV after a sampler"):
        fit(GridSearchCV(RidgeCV(), {}))
    with pytest.warns(UserWarning, match="its 'early_stopping' parameter"):
        fit(HistGradientBoostingRegressor(early_stopping=True, max_iter=2))


def test_a_chain_has_folds_only_if_it_is_given_some():
    X = noise(200, 3)[0]
    model = pipeline.make_pipeline(MLSMOTE(), ClassifierChain(GaussianNB()))
    assert model.fit(X, X > [0, 0, 1]).predict(X).shape == (200, 3)
    with pytest.raises(ValueError, match="ClassifierChain after a sampler"):
        model.set_params(classifierchain__cv=2).fit(X, X > [0, 0, 1])


def test_the_warnings_advice_works():
    model = ResampledClassifier(SMOTE(), SGDClassifier(early_stopping=True))
    with pytest.warns(UserWarning, match="Pass early_stopping=False"):
        model.fit(*noise(200))
    model.set_params(estimator__early_stopping=False).fit(*noise(200))


def test_a_model_with_folds_of_its_own_is_scored_on_original_rows():
    X, y = noise(300, 150)
    ridge = RidgeClassifierCV([0.1, 10], cv=5, scoring="roc_auc")
    model = ResampledClassifier(SMOTE(random_state=0), ridge).fit(X, y)
    assert model.estimator_.best_score_ < 0.65
    assert model.estimator_.cv == 5
    two_samplers = SMOTE(sampling_strategy=0.5), StandardScaler(), RandomOverSampler()
    assert pipeline.make_pipeline(*two_samplers, ridge).fit(X, y)[-1].best_score_ < 0.65
    assert ridge.cv == 5
    assert ridge.fit(*SMOTE(random_state=0).fit_resample(X, y)).best_score_ > 0.85
    with pytest.warns(UserWarning, match="its 'cv' parameter"):
        ResampledClassifier(SMOTETomek(), ridge).fit(X, y)


def skewed_noise(n, features):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, features)), rng.lognormal(size=n)


@needs_x_val
def test_a_regressor_stops_early_on_noise():
    (X, y), sampler = skewed_noise(3000, 10), SMOTER(sampling_strategy="all", random_state=0)
    boosting = HistGradientBoostingRegressor(early_stopping=True, max_iter=60, random_state=0)
    assert pipeline.make_pipeline(sampler, boosting).fit(X, y)[-1].n_iter_ < 30
    assert boosting.fit(*sampler.fit_resample(X, y)).n_iter_ == 60


def test_a_regressor_with_folds_of_its_own_is_scored_on_original_rows():
    (X, y), sampler = skewed_noise(300, 150), SMOTER(sampling_strategy="all", random_state=0)
    ridge = RidgeCV([0.1, 10], cv=KFold(3, shuffle=True, random_state=0))
    assert pipeline.make_pipeline(sampler, ridge).fit(X, y)[-1].best_score_ < 0
    assert ridge.fit(*sampler.fit_resample(X, y)).best_score_ > 0.1


def test_sets_of_labels_cannot_be_traced_to_folds():
    X = noise(200, 3)[0]
    with pytest.warns(UserWarning, match="its 'cv' parameter"):
        pipeline.make_pipeline(MLSMOTE(), RidgeClassifierCV()).fit(X, X > [0, 0, 1])


def knn_search(model, name="n_neighbors", kind=GridSearchCV, **params):
    return kind(model, {name: [1, 51]}, scoring="roc_auc", cv=3, **params)


@pytest.mark.parametrize(
    "estimator",
    [
        knn_search(KNeighborsClassifier()),
        make_pipeline(StandardScaler(), knn_search(KNeighborsClassifier())),
        VotingClassifier([("a", GaussianNB()), ("b", knn_search(KNeighborsClassifier()))]),
        CalibratedClassifierCV(GaussianNB()),
        CalibratedClassifierCV(),
        TunedThresholdClassifierCV(GaussianNB()),
        StackingClassifier([("a", GaussianNB())], GaussianNB()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_search_inside_is_refused(estimator):
    with pytest.raises(ValueError, match=r"Put it outside, as in \w+\(ResampledClassifier\("):
        ResampledClassifier(SMOTE(), estimator).fit(*noise(200))
    with pytest.raises(ValueError, match=r"Put it outside, as in \w+\(Pipeline\("):
        pipeline.make_pipeline(SMOTE(), StandardScaler(), estimator).fit(*noise(200))


def test_the_order_that_the_error_shows_is_honest():
    model = ResampledClassifier(SMOTE(random_state=0), KNeighborsClassifier())
    assert knn_search(model, "estimator__n_neighbors").fit(*noise(1000)).best_score_ < 0.6
    model = pipeline.Pipeline([("smote", model.sampler), ("model", model.estimator)])
    assert knn_search(model, "model__n_neighbors").fit(*noise(1000)).best_score_ < 0.6


def resampled(estimator):
    return ResampledClassifier(SMOTE(random_state=0), estimator)


def steps(last):
    return Pipeline([("fill", SimpleImputer()), ("last", last)])


KNN, FOREST = KNeighborsClassifier(), RandomForestClassifier(random_state=0)
HALVING = {"min_resources": 2, "max_resources": 6, "cv": 2}
#: For each model, the same with the sampler put in by hand.
BY_HAND = {
    "grid": (knn_search(KNN), knn_search(resampled(KNN), "estimator__n_neighbors")),
    "random": (
        knn_search(KNN, kind=RandomizedSearchCV, n_iter=2),
        knn_search(resampled(KNN), "estimator__n_neighbors"),
    ),
    "halving": (
        HalvingGridSearchCV(FOREST, {"max_depth": [1, 9]}, resource="n_estimators", **HALVING),
        HalvingGridSearchCV(
            resampled(FOREST),
            {"estimator__max_depth": [1, 9]},
            resource="estimator__n_estimators",
            **HALVING,
        ),
    ),
    "after a step": (
        steps(knn_search(KNN)),
        steps(knn_search(resampled(KNN), "estimator__n_neighbors")),
    ),
    "around steps": (
        knn_search(steps(KNN), "last__n_neighbors"),
        knn_search(steps(resampled(KNN)), "last__estimator__n_neighbors"),
    ),
    "of last steps": (
        GridSearchCV(steps(KNN), [{"last": [GaussianNB()], "fill__strategy": ["median"]}]),
        steps(resampled(GaussianNB())),
    ),
    "calibration": (
        CalibratedClassifierCV(KNN, cv=2),
        CalibratedClassifierCV(resampled(KNN), cv=2),
    ),
    "default calibration": (
        CalibratedClassifierCV(cv=2),
        CalibratedClassifierCV(resampled(LinearSVC(random_state=0)), cv=2),
    ),
    "stacking": (
        StackingClassifier([("a", GaussianNB())], GaussianNB(), cv=2),
        StackingClassifier([("a", resampled(GaussianNB()))], GaussianNB(), cv=2),
    ),
}


@pytest.mark.filterwarnings("ignore:Since KNeighborsClassifier does not")
@pytest.mark.parametrize("name", BY_HAND)
def test_compare_resamples_inside_a_search(name):
    (X, y), (given, by_hand), cv = noise(600, 6), BY_HAND[name], StratifiedKFold(2)
    X[:, 0] += 2 * y
    found = compare(given, X, y, cv=cv).scores["SMOTE"]["roc_auc"]
    assert_allclose(found, cross_val_score(by_hand, X, y, cv=cv, scoring="roc_auc"))


@pytest.mark.parametrize("encoder_is", ["outside", "inside"])
def test_categories_stay_whole_inside_a_search(encoder_is, mixed):
    seen = []

    class Spy(DummyClassifier):
        def fit(self, X, y):
            seen.append(X)
            return super().fit(X, y)

    encoder = make_column_transformer((OneHotEncoder(), ["city"]), ("passthrough", ["height"]))
    if encoder_is == "outside":
        model = make_pipeline(encoder, GridSearchCV(Spy(), {}, cv=2))
    else:
        model = GridSearchCV(make_pipeline(encoder, Spy()), {}, cv=2)
    compare(model, mixed[0].drop(columns="size"), mixed[1], cv=2)
    assert [len(X) for X in seen[-3:]] in ([111, 114, 225], [114, 111, 225])
    assert all((np.sort(X[:, :4]) == [0, 0, 0, 1]).all() for X in seen)
