"""compare's scorers, arguments of fit, workers and verdict."""

import os
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from gpusmote import SMOTE, RandomUnderSampler, compare, pipeline
from tests.evaluation.helpers import Spy

CV = StratifiedKFold(3)


def cost(model, X, y):
    """Reads a column that the pipeline drops."""
    return -X["width"].abs()[model.predict(X) != y].sum()


def several(model, X, y):
    return {"cost": cost(model, X, y), "accuracy": model.score(X, y)}


@pytest.mark.parametrize(
    "scoring",
    [
        ["matthews_corrcoef", "neg_log_loss", "balanced_accuracy"],
        {"cost": cost, "f": make_scorer(f1_score, average="weighted"), "a": "balanced_accuracy"},
        cost,
        several,
    ],
    ids=["list", "dict", "scorer", "scorer of several"],
)
def test_scorers_give_what_they_give_in_cross_validate(scoring, mixed):
    first = make_column_transformer((StandardScaler(), ["height"]))
    found = compare(
        make_pipeline(first, GaussianNB()), *mixed, SMOTE(random_state=0), CV, scoring=scoring
    )
    for method, sampler in (("no resampling", None), ("SMOTE", SMOTE(random_state=0))):
        model = pipeline.make_pipeline(first, sampler, GaussianNB())
        expected = cross_validate(model, *mixed, cv=CV, scoring=scoring)
        assert [f"test_{name}" for name in found.scores[method]] == list(expected)[2:]
        for name, scores in found.scores[method].items():
            assert_allclose(scores, expected[f"test_{name}"])


def test_a_scorer_sees_the_tuned_threshold(blobs, pyplot):
    X, y = blobs[0], np.where(blobs[1] == 1, "rare", "usual")
    scoring = {"ours": "f1", "theirs": make_scorer(f1_score, pos_label="rare")}
    found = compare(
        make_pipeline(StandardScaler(), LinearSVC()), X, y, cv=2, scoring=scoring
    ).scores
    assert_allclose(*found["tuned threshold"].values())
    assert found["tuned threshold"]["theirs"].mean() > found["no resampling"]["theirs"].mean() + 0.1
    assert len(compare(LinearSVC(), X, y, cv=2, scoring="f1").plot().axes) == 1


@pytest.mark.parametrize(
    ("scoring", "message"),
    [("f2", "f2"), ([], "scoring must be"), ([cost], "a dict of"), (f1_score, "make_scorer")],
)
def test_a_bad_scoring_is_refused_before_any_fit(scoring, message, blobs, seen):
    with pytest.raises(ValueError, match=message):
        compare(Spy(), *blobs, scoring=scoring)
    assert not seen


@pytest.mark.parametrize("routing", [False, True])
def test_weights_are_split_carried_and_multiplied(routing, blobs):
    weights, last, scaler = np.arange(1.0, 216) ** 2, GaussianNB(), StandardScaler()
    with config_context(enable_metadata_routing=routing):
        params = {"standardscaler__sample_weight": weights, "gaussiannb__sample_weight": weights}
        if routing:
            params = {"w": weights}
            for step in (scaler, last):
                step.set_fit_request(sample_weight="w")
        options = {"cv": CV, "scoring": ["neg_log_loss"], "params": params}
        comparison = compare(make_pipeline(scaler, last), *blobs, **options)
        found = comparison.scores
        for method, model in comparison.models.items():
            expected = cross_validate(model, *blobs, **options)["test_neg_log_loss"]
            assert_allclose(found[method]["neg_log_loss"], expected)
        for method, sampler in (("no resampling", None), ("SMOTE", SMOTE(random_state=0))):
            model = pipeline.make_pipeline(scaler, sampler, last)
            expected = cross_validate(model, *blobs, **options)["test_neg_log_loss"]
            assert_allclose(found[method]["neg_log_loss"], expected)

    (X, y), (train, test) = blobs, next(CV.split(*blobs))
    by_hand = GaussianNB().fit(X[train], y[train], weights[train] / np.bincount(y[train])[y[train]])
    assert found["class weights"]["neg_log_loss"][0] == pytest.approx(
        -log_loss(y[test], by_hand.predict_proba(X[test]))
    )


def test_other_arguments_reach_every_fit_as_they_are(blobs):
    seen, X_val = [], np.zeros((215, 4))

    class Noter(DummyClassifier):
        def fit(self, X, y, word, X_val, sample_weight=None):
            seen.append((word, len(X_val)))
            return super().fit(X, y)

    compare(Noter(), *blobs, cv=2, params={"word": "this", "X_val": X_val})
    assert seen == [("this", 215)] * 14
    with pytest.raises(ValueError, match="X has 215 rows"):
        compare(GaussianNB(), *blobs, params={"sample_weight": np.ones(9)})


def test_weights_reach_the_classifier_in_a_search(blobs):
    options = {"cv": CV, "scoring": "neg_log_loss", "params": {"sample_weight": np.arange(215)}}
    searched, plain = (
        compare(model, *blobs, **options).scores["SMOTE"]["neg_log_loss"]
        for model in (GridSearchCV(GaussianNB(), {}, cv=2), GaussianNB())
    )
    assert_allclose(searched, plain)


def test_workers_give_the_same_scores(mixed):
    first = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["width"]))
    model = make_pipeline(first, GaussianNB())
    scoring = {"f1": "f1", "process": lambda *_: os.getpid()}
    one, two = (
        compare(model, *mixed, cv=3, scoring=scoring, n_jobs=n).to_dict() for n in (None, 2)
    )
    assert all(one[method]["f1"] == two[method]["f1"] for method in one)
    assert os.getpid() not in two["SMOTE"]["process"]["folds"]


def overlapping(n=1500):
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.1
    return rng.normal(size=(n, 2)) + y[:, None], y


def test_the_best_of_each_column_is_marked():
    found = compare(KNeighborsClassifier(25), *overlapping(), cv=3)
    for metric, methods in found.best.items():
        means = {name: scores[metric].mean().round(3) for name, scores in found.scores.items()}
        top = (min if metric == "brier" else max)(means.values())
        assert methods == [name for name, mean in means.items() if mean == top]
        assert all(f"*{top:.3f} ±" in form for form in (str(found), found._repr_html_()))
    assert found.best["brier"] == ["no resampling", "tuned threshold"]
    table = "".join(line for line in str(found).splitlines()[1:] if "±" in line)
    assert table.count("*") == sum(map(len, found.best.values()))
    assert max(map(len, str(found).splitlines())) <= 100


def test_it_ends_with_a_verdict_on_the_first_metric():
    def verdict(scoring, model=None, cv=3):
        model = model or LogisticRegression()
        found = compare(model, *overlapping(), RandomUnderSampler(), cv, scoring=scoring)
        assert " ".join(str(found).split()).endswith(found.verdict)
        return found.verdict

    spread = "by more than the spread between folds"
    assert verdict(None) == f"No method beats no resampling on average precision {spread}."
    assert verdict(["recall", "brier"]).startswith(
        f"4 methods beat no resampling on recall {spread}"
    )
    assert verdict(["brier", "recall"]).startswith("No method beats")
    assert verdict("brier", LinearSVC()).startswith("No method can be judged")
    assert verdict("recall", cv=[next(CV.split(*overlapping()))]).startswith("One fold")


def test_the_verdict_names_the_methods_that_lose():
    found = compare(LogisticRegression(), *overlapping(), cv=3, scoring="brier")
    claim, losers = found.verdict.split("folds. ")
    assert claim.startswith("No method beats")
    assert losers.startswith("3 methods lose to it")
    margin = (
        found.to_dict()["SMOTE"]["brier"]["mean"] - found.scores["no resampling"]["brier"].mean()
    )
    assert f"SMOTE (by {margin:.3f})" in losers
    assert "tuned threshold" not in losers


class Grumbler(DummyClassifier):
    def fit(self, X, y):
        for label in (0, 1):
            warnings.warn(f"Class {label} is among {len(X)} rows.", RuntimeWarning, stacklevel=1)
        return super().fit(X, y)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_warning_of_every_fold_is_given_once(n_jobs, blobs):
    with pytest.warns(RuntimeWarning) as caught:
        tuned = compare(Grumbler(), *blobs, cv=3, n_jobs=n_jobs).models["tuned threshold"]
    assert [(str(one.message)[:7], one.filename) for one in caught] == [
        ("Class 0", __file__),
        ("Class 1", __file__),
    ]
    with pytest.warns(RuntimeWarning) as caught:
        tuned.fit(*blobs)
    assert len(caught) == 2


def test_a_step_may_overwrite_its_rows(blobs):
    copying, overwriting = (
        compare(make_pipeline(StandardScaler(copy=copy), GaussianNB()), *blobs, cv=2).to_dict()
        for copy in (True, False)
    )
    assert copying == overwriting
