"""What compare hands over, the threshold that it tunes, and estimators that weigh classes."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer, matthews_corrcoef, precision_score, recall_score
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from gpusmote import SMOTE, TomekLinks, compare
from gpusmote.evaluation.result import Comparison

CV = StratifiedKFold(2)
ENCODER = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["height"]))
NUMBERS = make_column_transformer((StandardScaler(), ["height", "width"]))
ESTIMATORS = {
    "numbers": make_pipeline(NUMBERS, LogisticRegression()),
    "weights by row": make_pipeline(ENCODER, GaussianNB()),
    "nested": make_pipeline(ENCODER, make_pipeline(StandardScaler(), LogisticRegression())),
    "encoder, then search": make_pipeline(
        ENCODER, GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 1]}, cv=2)
    ),
    "search of an encoder": GridSearchCV(
        make_pipeline(ENCODER, GaussianNB()),
        {"columntransformer__standardscaler__with_std": [False], "gaussiannb": [GaussianNB()]},
        cv=2,
    ),
    "encoder, then calibration": make_pipeline(ENCODER, CalibratedClassifierCV(GaussianNB(), cv=2)),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_model_scores_as_its_row_does(name, mixed):
    X, y = mixed[0], mixed[1] == 1
    samplers, scoring = [SMOTE(random_state=0), TomekLinks()], ["neg_log_loss", "f1"]
    found = compare(ESTIMATORS[name], X, y, samplers, CV, scoring=scoring)
    assert list(found.models) == list(found.scores)
    for method, model in pickle.loads(pickle.dumps(found)).models.items():
        expected = cross_validate(model, X, y, cv=CV, scoring=scoring, error_score="raise")
        for metric in scoring:
            assert_allclose(found.scores[method][metric], expected[f"test_{metric}"])
        if hasattr(model, "to_sklearn"):
            shipped = pickle.dumps(model.fit(X, y).to_sklearn())
            assert b"gpusmote" not in shipped
            assert_array_equal(pickle.loads(shipped).predict(X), model.predict(X))


def test_weights_follow_an_encoder_into_a_search(mixed):
    weights, search = np.arange(215.0), GridSearchCV(GaussianNB(), {}, cv=2)
    searched, plain = (
        compare(make_pipeline(ENCODER, last), *mixed, cv=CV, params={name: weights}).scores
        for last, name in [
            (search, "gridsearchcv__sample_weight"),
            (GaussianNB(), "gaussiannb__sample_weight"),
        ]
    )
    assert_allclose(searched["SMOTE"]["brier"], plain["SMOTE"]["brier"])


def test_an_encoder_cannot_move_into_a_selection_of_its_columns(mixed):
    with pytest.warns(UserWarning, match="blends categories"):
        compare(make_pipeline(ENCODER, RFECV(LinearSVC(), step=9, cv=2)), *mixed, cv=2)


def rare(n=1200):
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.06
    return rng.normal(size=(n, 2)) + 1.3 * y[:, None], y


@pytest.mark.parametrize("labels", [[0, 1], ["usual", "rare"]], ids=str)
@pytest.mark.parametrize("metric", ["f1", "matthews_corrcoef"])
def test_the_threshold_is_best_for_the_first_metric_that_it_moves(metric, labels):
    X, is_rare = rare()
    train, test = split = next(CV.split(X, is_rare))
    scoring = ["roc_auc", "neg_log_loss", metric, "balanced_accuracy"]
    found = compare(GaussianNB(), X, np.array(labels)[is_rare * 1], [], [split], scoring=scoring)
    assert found.tuned_for == metric

    inner = StratifiedKFold(3, shuffle=True, random_state=0)
    X_train, y_train = X[train], is_rare[train]
    held = cross_val_predict(GaussianNB(), X_train, y_train, cv=inner, method="predict_proba")[:, 1]
    score, (cut,) = f1_score if metric == "f1" else matthews_corrcoef, found.thresholds
    best = max(score(y_train, held >= one) for one in held[y_train])
    assert score(y_train, held > cut) == pytest.approx(best, abs=1e-9 if metric == "f1" else 0.02)
    predicted = GaussianNB().fit(X_train, y_train).predict_proba(X[test])[:, 1] > cut
    assert found.scores["tuned threshold"][metric] == pytest.approx(score(is_rare[test], predicted))
    assert f"is {cut:.3g}" in " ".join(str(found).split())


@pytest.mark.parametrize("model", [GaussianNB(), LinearSVC()], ids=repr)
def test_thresholds_of_several_classes_follow_the_metric(model, blobs):
    def mostly_recall_of_1(truth, predicted):
        return (predicted[truth == 1] == 1).mean() + 0.1 * (predicted == truth).mean()

    found = compare(model, *blobs, [], 2, scoring=make_scorer(mostly_recall_of_1))
    assert found.scores["tuned threshold"]["score"].min() > 0.9
    assert compare(model, *blobs, [], 2, scoring="f1").thresholds.shape == (2, 3)
    with pytest.raises(ValueError, match="two classes only"):
        found.models["tuned threshold"].fit(*blobs).to_sklearn()


@pytest.mark.parametrize(
    "metric",
    [
        "recall",
        "precision",
        "precision_macro",
        make_scorer(recall_score),
        make_scorer(recall_score, pos_label=False),
        make_scorer(precision_score, zero_division=0),
    ],
    ids=["recall", "precision", "macro", "scorer", "specificity", "scorer of precision"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_no_threshold_is_tuned_for_a_metric_that_a_constant_answer_wins(metric):
    X, y = rare()
    found = compare(GaussianNB(), X, y, [], 2, scoring={"first": metric})
    assert found.tuned_for == "balanced_accuracy"
    assert 0.1 < found.models["tuned threshold"].fit(X, y).predict(X).mean() < 0.5
    scoring = {"first": metric, "second": "f1"}
    assert compare(GaussianNB(), X, y, [], 2, scoring=scoring).tuned_for == "second"


def test_a_scorer_of_some_rows_is_scored_but_not_tuned_for():
    found = compare(GaussianNB(), *rare(), [], 2, scoring=lambda m, X, y: m.score(X[:9], y[:9]))
    assert found.tuned_for == "balanced_accuracy"


def test_f1_on_mammography(shared_data):
    table = pytest.importorskip("pandas").read_csv(shared_data / "mammography.csv", header=None)
    found = compare(LogisticRegression(), table.iloc[:, :6], table[6], scoring="f1")
    assert found.scores["tuned threshold"]["f1"].mean() > 0.58
    assert found.best["f1"] == ["tuned threshold"]


@pytest.mark.parametrize("place", ["bare", "inside", "grid"])
def test_remedies_start_from_no_weights(place):
    def run(weight):
        model = LogisticRegression(class_weight=weight)
        if place == "inside":
            model = make_pipeline(StandardScaler(), CalibratedClassifierCV(model, cv=2))
        if place == "grid":
            model = GridSearchCV(LogisticRegression(), {"class_weight": [weight]}, cv=2)
        return compare(model, *rare(), cv=2, scoring="brier")

    weighted, plain = run({False: 1, True: 12}), run(None)
    same = {name: row == plain.to_dict()[name] for name, row in weighted.to_dict().items()}
    assert not same.pop("no resampling")
    assert all(same.values())
    assert "own class weights" in " ".join(str(weighted).split())


def test_the_frame_has_the_table(blobs):
    pytest.importorskip("pandas")
    found = compare(LinearSVC(), *blobs, cv=2, scoring=["f1", "brier"])
    frame, f1 = found.to_frame(), found.scores["SMOTE"]["f1"]
    assert list(frame.index) == list(found.scores)
    assert list(frame) == ["f1", "brier", "f1_std", "brier_std"]
    assert_allclose(frame.loc["SMOTE"], [f1.mean(), np.nan, f1.std(ddof=1), np.nan])


def test_a_comparison_is_stored_with_or_without_models(blobs):
    found = compare(make_pipeline(FunctionTransformer(lambda X: X), GaussianNB()), *blobs, cv=2)
    with pytest.warns(UserWarning, match="without its models"):
        assert str(pickle.loads(pickle.dumps(found))) == str(found)
    old = Comparison.__new__(Comparison)
    old.__setstate__({n: vars(found)[n] for n in ("scores", "positive", "prevalence", "_own")})
    assert (old.models, old.verdict) == ({}, found.verdict)
    assert str(old).splitlines()[:5] == str(found).splitlines()[:5]
