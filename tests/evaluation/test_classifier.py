import numpy as np
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpusmote import SMOTE, SMOTEENN, SMOTENC, RandomUnderSampler, ResampledClassifier


class Recorder(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        self.seen_ = X, y, sample_weight
        return super().fit(X, y)

    def predict(self, X):
        return X


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        ResampledClassifier(SMOTE(random_state=0, small_classes="shrink"), estimator)
        for estimator in (LogisticRegression(), DecisionTreeClassifier(random_state=0))
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows have other neighbours"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_resamples_in_fit_alone(blobs):
    X, y = blobs
    model = ResampledClassifier(SMOTE(random_state=0), Recorder()).fit(X, y)
    np.testing.assert_array_equal(
        model.estimator_.seen_[0], SMOTE(random_state=0).fit_resample(X, y)[0]
    )
    assert model.predict(X) is X
    assert not hasattr(model.sampler, "sampling_strategy_")


@pytest.mark.parametrize("kind", [SMOTE, SMOTEENN, RandomUnderSampler])
def test_a_row_gets_its_seeds_weight(kind, blobs):
    sampler, weights = kind(random_state=0), np.arange(1, 216) / 7
    sampler.fit_resample(*blobs)
    direct = ResampledClassifier(sampler, Recorder()).fit(*blobs, sample_weight=weights)
    nested = ResampledClassifier(sampler, make_pipeline(Recorder()))
    nested.fit(*blobs, recorder__sample_weight=weights)
    for recorder in (direct.estimator_, nested.estimator_[-1]):
        np.testing.assert_array_equal(recorder.seen_[2], weights[sampler.provenance_.seed])


def test_a_frame_stays_a_frame(mixed):
    X, y = mixed
    model = ResampledClassifier(SMOTENC("auto"), Recorder()).fit(X, y, sample_weight=X["width"])
    assert model.estimator_.seen_[0].dtypes.equals(X.dtypes)
    assert model.feature_names_in_.tolist() == list(X)


def test_gpu_data_stays_there(blobs, cupy):
    class Keeper(Recorder):
        def fit(self, X, y, sample_weight):
            self.seen_ = X, y, sample_weight
            return self

    given = map(cupy.asarray, (*blobs, np.ones(215)))
    seen = ResampledClassifier(SMOTE(), Keeper()).fit(*given).estimator_.seen_
    assert [(type(part), len(part)) for part in seen] == [(cupy.ndarray, 450)] * 3


def test_last_step_of_a_pipeline_in_a_search(blobs):
    X, y = blobs
    X[::9, 1] = np.nan
    last = ResampledClassifier(SMOTE(random_state=0), LinearSVC())
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), last)
    grid = {"resampledclassifier__sampler__k_neighbors": [1, 7]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    best = search.best_estimator_
    scaled = best[:-1].transform(X)
    by_hand = LinearSVC().fit(*best[-1].sampler.fit_resample(scaled, y))
    assert search.decision_function(X) == pytest.approx(by_hand.decision_function(scaled))
    assert not hasattr(search, "predict_proba")


def test_calibration_undoes_the_inflation():
    X, y = make_classification(6000, n_features=6, weights=[0.93], class_sep=0.6, random_state=0)
    model = ResampledClassifier(SMOTE(random_state=0), LogisticRegression())
    raw, calibrated = (
        m.fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
        for m in (model, CalibratedClassifierCV(model))
    )
    assert raw.mean() > 3 * y.mean()
    assert calibrated.mean() == pytest.approx(y.mean(), abs=0.015)
    assert brier_score_loss(y[3000:], calibrated) < brier_score_loss(y[3000:], raw) / 2


def test_bad_input(blobs):
    with pytest.raises(TypeError, match="sampler comes first"):
        ResampledClassifier(LinearSVC(), SMOTE()).fit(*blobs)
    with pytest.raises(ValueError, match="X has 215 rows"):
        ResampledClassifier(SMOTE(), LinearSVC()).fit(*blobs, sample_weight=np.ones(450))


def test_lists_of_numbers_and_text():
    X, y = [[i / 2, "ab"[i % 2]] for i in range(40)], np.arange(40) < 10
    seen = ResampledClassifier(SMOTENC([1]), Recorder()).fit(X, y).estimator_.seen_[0]
    assert (seen[:40], len(seen)) == (X, 60)


@pytest.mark.parametrize("nothing", ["passthrough", None])
def test_a_grid_may_try_no_resampling(nothing, blobs):
    model = ResampledClassifier(SMOTE(random_state=0), LogisticRegression())
    found, plain = (
        GridSearchCV(one, grid, cv=3, error_score="raise").fit(*blobs).cv_results_
        for one, grid in ((model, {"sampler": [nothing, model.sampler]}), (model.estimator, {}))
    )
    assert found["mean_test_score"][0] == plain["mean_test_score"][0] != found["mean_test_score"][1]
    weights = np.arange(1, 216)
    seen = ResampledClassifier(nothing, Recorder()).fit(*blobs, weights).estimator_.seen_
    assert all(got is given for got, given in zip(seen, (*blobs, weights), strict=True))


@pytest.mark.parametrize(
    ("estimator", "lacks"),
    [(LogisticRegression(), "feature_importances_"), (DecisionTreeClassifier(), "coef_")],
)
def test_features_can_be_selected_around_it(estimator, lacks, blobs):
    X, y = blobs
    X[:, 2] += 10 * y
    model = ResampledClassifier(SMOTE(random_state=0), estimator)
    selector = RFE(model, n_features_to_select=1).fit(X, y)
    assert selector.support_.tolist() == [False, False, True, False]
    assert not hasattr(selector.estimator_, lacks)


class Asker(Recorder):
    def fit(self, X, y, sample_weight=None, X_val=None):
        self.X_val_ = X_val
        return super().fit(X, y, sample_weight)

    def predict(self, X, hint=None):
        return hint


@config_context(enable_metadata_routing=True)
def test_the_estimators_requests_are_honoured(blobs):
    (X, y), weights = blobs, np.arange(1.0, 216)
    asker = Asker().set_fit_request(X_val=True, sample_weight="w").set_predict_request(hint=True)
    model = make_pipeline(StandardScaler(), ResampledClassifier(SMOTE(), asker))
    model.set_params(transform_input=["X_val"]).fit(X, y, X_val=X[:9], w=weights)
    np.testing.assert_array_equal(model[-1].estimator_.X_val_, model[0].transform(X[:9]))
    seeds = model[-1].sampler_.provenance_.seed
    np.testing.assert_array_equal(model[-1].estimator_.seen_[2], weights[seeds])
    assert model.predict(X, hint="this") == "this"


@config_context(enable_metadata_routing=True)
def test_weights_are_routed_if_it_or_the_estimator_asks(blobs):
    def routed(model):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        make_pipeline(scaler, model).fit(*blobs, sample_weight=np.ones(215))
        return model.estimator_.seen_[2]

    def wrap(request):
        return ResampledClassifier(SMOTE(), Recorder().set_fit_request(sample_weight=request))

    assert len(routed(wrap(True))) == 450
    assert len(routed(wrap(None).set_fit_request(sample_weight=True))) == 450
    assert routed(wrap(False)) is None
    with pytest.raises(UnsetMetadataPassedError, match="Recorder"):
        routed(wrap(None))
