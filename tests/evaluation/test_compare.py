import json

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import (
    average_precision_score,
    f1_score,
    make_scorer,
    precision_score,
    recall_score,
)
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import gpusmote
from gpusmote import (
    ADASYN,
    SMOTE,
    SMOTEENN,
    RandomOverSampler,
    RandomUnderSampler,
    ResampledClassifier,
    compare,
    pipeline,
)
from gpusmote.samplers.base import UnderSampler
from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.smoter import SMOTER
from tests.evaluation.helpers import Spy


def test_scores_match_cross_validate():
    X, y = make_classification(300, weights=[0.15], class_sep=0.5, random_state=0)
    y, cv = np.array(["fraud", "ok"])[y], StratifiedKFold(3, shuffle=True, random_state=0)
    found = compare(make_pipeline(StandardScaler(), LogisticRegression()), X, y, cv=3)
    assert found.positive == "fraud"
    scoring = {name: name for name in ("roc_auc", "balanced_accuracy")}
    for name, metric in (
        ("f1", f1_score),
        ("precision", precision_score),
        ("recall", recall_score),
    ):
        scoring[name] = make_scorer(metric, pos_label="fraud", zero_division=0)
    scoring["average_precision"] = make_scorer(
        average_precision_score, response_method="predict_proba", pos_label="fraud"
    )
    for method, last in {
        "no resampling": LogisticRegression(),
        "class weights": LogisticRegression(class_weight="balanced"),
        "random over-sampling": ResampledClassifier(
            RandomOverSampler(random_state=0), LogisticRegression()
        ),
        "SMOTE": ResampledClassifier(SMOTE(random_state=0), LogisticRegression()),
    }.items():
        expected = cross_validate(
            make_pipeline(StandardScaler(), last),
            X,
            y,
            cv=cv,
            scoring=scoring,
            return_estimator=True,
        )
        for metric in scoring:
            assert found.scores[method][metric] == pytest.approx(expected[f"test_{metric}"])
        brier = [
            np.mean((model.predict_proba(X[test])[:, 0] - (y[test] == "fraud")) ** 2)
            for model, (_, test) in zip(expected["estimator"], cv.split(X, y), strict=True)
        ]
        assert found.scores[method]["brier"] == pytest.approx(brier)


def test_several_classes_and_weights_by_row(blobs):
    cv = StratifiedKFold(3)
    found = compare(GaussianNB(), *blobs, cv=cv).scores
    for method, model in {
        "no resampling": GaussianNB(),
        "class weights": GaussianNB(priors=[1 / 3] * 3),
    }.items():
        for metric, scorer in {
            "roc_auc": "roc_auc_ovr",
            "precision": "precision_macro",
            "recall": "recall_macro",
            "f1": "f1_macro",
        }.items():
            expected = cross_val_score(model, *blobs, cv=cv, scoring=scorer)
            assert found[method][metric] == pytest.approx(expected)


@pytest.mark.parametrize("weights", [[0.93], [0.86, 0.07]])
@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()], ids=repr)
def test_a_tuned_threshold_does_what_weights_do(weights, model):
    rng = np.random.default_rng(0)
    y = rng.choice(len(weights) + 1, 2000, p=[*weights, 0.07])
    X = rng.normal(size=(2000, 3)) + np.eye(3)[y]
    found = compare(model, X, y, samplers=[], cv=2).scores
    none, weighted, tuned, _ = (scores["balanced_accuracy"].mean() for scores in found.values())
    assert tuned > none + 0.1
    assert tuned > weighted - 0.04
    assert (found["tuned threshold"]["roc_auc"] == found["no resampling"]["roc_auc"]).all()


@pytest.mark.parametrize("last", [KNeighborsClassifier(), LogisticRegression()], ids=repr)
def test_on_noise_every_method_scores_at_chance(last):
    X, y = np.random.default_rng(0).normal(size=(1000, 200)), np.arange(1000) % 5 == 0
    model = make_pipeline(SelectKBest(k=15), last)
    for scores in compare(
        model, X, y, [SMOTE(random_state=0), SMOTEENN(random_state=0)]
    ).scores.values():
        assert scores["roc_auc"].mean() == pytest.approx(0.5, abs=0.06)
        assert scores["balanced_accuracy"].mean() == pytest.approx(0.5, abs=0.06)
        assert scores["average_precision"].mean() == pytest.approx(0.2, abs=0.05)
        assert scores["f1"].mean() < 0.36  # calling every row positive gives 1/3
        assert scores["brier"].mean() > 0.155  # the prior gives 0.16
    leaky = cross_val_score(model, *SMOTE(random_state=0).fit_resample(X, y), scoring="roc_auc")
    assert leaky.mean() > 0.65


def test_no_step_is_fitted_on_a_group_that_it_is_tested_on(blobs):
    class Guard(TransformerMixin, BaseEstimator):
        def fit_transform(self, X, y):
            self.groups_ = set(X[:, 0])
            return X[:, 1:]

        fit = fit_transform

        def transform(self, X):
            tested.append(len(X))
            assert not self.groups_ & set(X[:, 0])
            return X[:, 1:]

    groups, tested = np.arange(215) // 4, []
    model = make_pipeline(make_pipeline(Guard(), make_pipeline(GaussianNB())))
    compare(model, np.column_stack([groups, blobs[0]]), blobs[1], cv=3, groups=groups.astype(str))
    assert sum(tested) >= 5 * 215  # Each method has been tested on every row.
    with pytest.raises(ValueError, match="a group in both"):
        compare(GaussianNB(), *blobs, cv=list(KFold(3).split(groups)), groups=groups % 7)


def test_a_pipeline_may_take_documents():
    documents = [f"{'spam' if i % 4 == 0 else 'ham'} w{i % 7} w{i % 11}" for i in range(80)]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    found = compare(model, documents, np.arange(80) % 4 == 0, cv=2)
    assert found.scores["SMOTE"]["roc_auc"].min() == 1


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize(
    ("rows", "samplers", "message"),
    [
        (7, None, "Class 'rare' is too small.*5 rows to train on.*SMOTE needs 6"),
        (7, SMOTEENN(), "SMOTEENN needs 6"),
        (7, ADASYN(), "ADASYN needs 6"),
        (7, RandomUnderSampler(sampling_strategy={"rare": 7}), "asks for 7 rows"),
        (3, [], "Class 'rare' is too small.*no rows to test on"),
    ],
)
def test_a_small_class_is_refused_before_any_fit(rows, samplers, message, blobs, seen):
    y = np.where(np.arange(215) < rows, "rare", "usual")
    with pytest.raises(ValueError, match=message):
        compare(Spy(), blobs[0], y, samplers)
    assert not seen


@pytest.mark.parametrize("kind", [SMOTE, ADASYN, SMOTEENN])
def test_the_advice_on_a_small_class_works(kind, blobs):
    y = np.arange(215) < 7
    with pytest.raises(ValueError, match="Give it") as caught:
        compare(GaussianNB(), blobs[0], y, kind(random_state=0))
    setting = eval(f"dict({str(caught.value).partition('Give it ')[2][:-1]})")
    assert kind.__name__ in compare(GaussianNB(), blobs[0], y, kind(**setting)).scores


def test_a_small_class_that_needs_no_neighbours_is_accepted(blobs):
    y = np.where(np.arange(215) < 7, 3, blobs[1])
    samplers = {"a": SMOTE(small_classes="shrink"), "b": SMOTE(sampling_strategy={1: 99})}
    assert list(compare(GaussianNB(), blobs[0], y, samplers).scores)[-2:] == ["a", "b"]


def test_forms(blobs, pyplot):
    found = compare(LinearSVC(), *blobs, {"<b>$\\x$": SMOTE()}, cv=2)
    f1 = json.loads(json.dumps(found.to_dict(), allow_nan=False))["no resampling"]["f1"]
    assert f"{np.mean(f1['folds']):.3f} ± {np.std(f1['folds'], ddof=1):.3f}" in str(found)
    assert "needs predict_proba" in str(found)
    assert "<b>" not in found.to_html() + found._repr_html_()
    figure = found.plot()
    figure.canvas.draw()
    assert figure.axes[-1].containers[0][0].get_xdata()[0] == f1["mean"]
    twins = compare(KNeighborsClassifier(), *blobs, [SMOTE(), SMOTE(k_neighbors=2)], cv=2)
    assert list(twins.scores)[-2:] == ["SMOTE()", "SMOTE(k_neighbors=2)"]
    assert "takes no weights" in " ".join(str(twins).split())


def test_an_svms_scores_for_pairs_are_not_taken_for_those_of_classes(blobs):
    by_pair = SVC(decision_function_shape="ovo")
    found, expected = (compare(svm, *blobs, [], cv=2).to_dict() for svm in (by_pair, SVC()))
    assert found == expected
    assert by_pair.decision_function_shape == "ovo"


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize(
    ("sampler", "label", "value"),
    [
        (None, 2, np.nan),
        (ADASYN(), 0, np.nan),
        (SMOTEENN(), 0, np.nan),
        (RandomOverSampler(shrinkage=1), 1, np.nan),
        (SMOTE(metric="cosine"), 2, 0),
    ],
    ids=repr,
)
def test_a_bad_row_is_named_before_any_fit(sampler, label, value, which, scaled, blobs, seen):
    (X, y), splits = blobs, list(StratifiedKFold(3).split(*blobs))
    test = splits[which][1]
    X[row := test[y[test] == label][-1]] = value
    model = make_pipeline(StandardScaler(with_mean=False), Spy()) if scaled else Spy()
    with pytest.raises(ValueError, match=rf"(?i)^[^\n]*row {row}\b"):
        compare(model, X, y, sampler, cv=splits)
    assert not seen


def test_a_row_that_only_the_classifier_refuses_is_named(blobs):
    X, y = blobs
    X[row := np.flatnonzero(y == 0)[-1], 1] = np.nan
    with pytest.raises(ValueError, match=f"row {row}, column 1.*Impute"):
        compare(LogisticRegression(), X, y, cv=2)
    for model in (make_pipeline(SimpleImputer(), LogisticRegression()), DecisionTreeClassifier()):
        assert "SMOTE" in compare(model, X, y, cv=2).scores


def test_a_value_that_is_missing_only_as_a_test_row_is_accepted(mixed):
    X, y = mixed
    X.loc[np.flatnonzero(y == 2)[0], "city"] = "Bern"
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    model = make_pipeline(encoder, DecisionTreeClassifier())
    assert "SMOTE" in compare(model, X[["city"]], y, SMOTE(), cv=StratifiedKFold(2)).scores


def test_a_bad_parameter_is_refused_before_any_fit(blobs, seen):
    with pytest.raises(ValueError, match="'scale' parameter"):
        compare(Spy(), *blobs, SMOTE(scale="z"))
    assert not seen


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_under_sampler_scores_as_in_a_pipeline(blobs):
    kinds = [getattr(gpusmote, name) for name in gpusmote.__all__]
    samplers = [k() for k in kinds if isinstance(k, type) and issubclass(k, UnderSampler)]
    for sampler in samplers:
        sampler.set_params(**{"random_state": 0} if "random_state" in sampler.get_params() else {})
    cv = StratifiedKFold(2)
    found = compare(GaussianNB(), *blobs, samplers, cv, scoring="neg_log_loss").scores
    for sampler in samplers:
        model = pipeline.make_pipeline(sampler, GaussianNB())
        expected = cross_val_score(model, *blobs, cv=cv, scoring="neg_log_loss")
        assert found[type(sampler).__name__]["neg_log_loss"] == pytest.approx(expected)


def test_it_says_that_it_does_not_apply_to_other_targets(blobs):
    X, y = blobs
    for estimator, target, sampler, kind in [
        (LinearRegression(), y, None, "regression"),
        (GaussianNB(), X[:, 0], None, "regression"),
        (GaussianNB(), y, SMOTER(), "regression"),
        (KNeighborsClassifier(), X > 1, None, "multilabel"),
        (KNeighborsClassifier(), sparse.csr_array(X > 1), None, "multilabel"),
        (KNeighborsClassifier(), X > 1, MLSMOTE(), "multilabel"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"does not apply to {kind} targets"):
            compare(estimator, X, target, sampler)


def test_bad_input(blobs):
    with pytest.raises(TypeError, match=r"such as GaussianNB\(\)"):
        compare(GaussianNB, *blobs)
    with pytest.raises(ValueError, match="already resamples"):
        compare(ResampledClassifier(SMOTE(), GaussianNB()), *blobs)
    with pytest.raises(TypeError, match="must be a classifier"):
        compare(LinearRegression(), *blobs)
    with pytest.raises(TypeError, match="must hold samplers"):
        compare(GaussianNB(), *blobs, samplers=[SMOTE])
    with pytest.raises(ValueError, match="a row in both"):
        compare(GaussianNB(), *blobs, cv=[(np.arange(215), np.arange(99))])
