"""On pure noise, no score that gpusmote arranges or reports is better than chance.

The noise is wide and the rows of a group are twins, so any leak would show as a high score.
"""

import itertools

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import RidgeClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, TargetEncoder

from gpusmote import (
    SMOTE,
    Pipeline,
    RandomOverSampler,
    RandomUnderSampler,
    ResampledClassifier,
    TomekLinks,
    compare,
)
from tests.evaluation.helpers import needs_x_val

SAMPLERS = [SMOTE, RandomOverSampler, RandomUnderSampler, TomekLinks]
with_and_without = pytest.mark.parametrize(
    ("grouped", "weighted"), list(itertools.product([False, True], repeat=2))
)


def noise(seed, grouped, weighted):
    """X, y, the groups or None, and the weights or None."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(480) // (3 if grouped else 1)
    X = rng.normal(size=(480, 400))[groups] + 0.05 * rng.normal(size=(480, 400))
    weights = rng.integers(4, size=480) if weighted else None
    return X, groups % 4 == 0, groups if grouped else None, weights


def arranged(order, sampler, model):
    """The same parts, in each order and nesting that the two classes allow."""
    select, sample, last = ("select", SelectKBest(k=20)), ("sample", sampler), ("last", model)
    return {
        "select, sample": Pipeline([select, sample, last]),
        "sample, select": Pipeline([sample, select, last]),
        "classifier inside": Pipeline([select, ("last", ResampledClassifier(sampler, model))]),
        "pipeline inside": ResampledClassifier(sampler, Pipeline([select, last])),
    }[order]


def fitted_last(model):
    while isinstance(model, (Pipeline, ResampledClassifier)):
        model = model[-1] if isinstance(model, Pipeline) else model.estimator_
    return model


@with_and_without
@pytest.mark.parametrize(
    "order", ["select, sample", "sample, select", "classifier inside", "pipeline inside"]
)
@pytest.mark.parametrize("kind", [pytest.param("boosting", marks=needs_x_val), "ridge"])
def test_a_models_own_score(kind, order, grouped, weighted):
    scores = []
    for seed, kind_of_sampler in enumerate(SAMPLERS):
        X, y, groups, weights = noise(seed, grouped, weighted)
        last = RidgeClassifierCV([1.0], cv=3, scoring="roc_auc")
        if kind == "boosting":
            settings = {"early_stopping": True, "validation_fraction": 0.3, "max_bins": 16}
            last = HistGradientBoostingClassifier(
                max_iter=10, scoring="roc_auc", random_state=seed, **settings
            )
        sampler = TomekLinks() if kind_of_sampler is TomekLinks else kind_of_sampler(random_state=0)
        model = arranged(order, sampler, last)
        name = "last__sample_weight" if isinstance(model, Pipeline) else "sample_weight"
        last = fitted_last(model.fit(X, y, groups=groups, **{name: weights}))
        scores.append(last.best_score_ if kind == "ridge" else last.validation_score_[-1])
    # With few groups to validate on, one score has a standard deviation of 0.1.
    assert np.mean(scores) < (0.66 if grouped else 0.6)
    assert grouped or max(scores) < 0.7


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("order", ["select, sample", "sample, select"])
def test_a_selector_after_a_target_encoder(order, weighted):
    scores = []
    for seed in range(4):
        X, y, _, weights = noise(seed, False, weighted)
        X[:, 0] = np.arange(len(X))  # Encoded without its own folds, this would be the label.
        encode = make_column_transformer((TargetEncoder(), [0]), remainder="passthrough")
        ridge = RidgeClassifierCV([1.0], cv=3, scoring="roc_auc")
        rest = arranged(order, SMOTE(random_state=0), ridge).steps
        Pipeline([("encode", encode), *rest]).fit(X, y, last__sample_weight=weights)
        scores.append(ridge.best_score_)
    assert np.mean(scores) < 0.6


@with_and_without
def test_the_scores_of_a_comparison(grouped, weighted):
    X, y, groups, weights = noise(0, grouped, weighted)
    steps = [("select", SelectKBest(k=20)), ("scale", StandardScaler())]
    model = Pipeline([*steps, ("last", KNeighborsClassifier())])
    params = {"last__sample_weight": weights} if weighted else {}
    found = compare(model, X, y, cv=3, groups=groups, params=params)
    for scores in found.scores.values():
        assert scores["roc_auc"].mean() < 0.6
        assert scores["balanced_accuracy"].mean() < 0.6


@pytest.mark.parametrize("scoring", ["recall", ["precision", "f1"]], ids=str)
def test_a_tuned_threshold_does_not_flag_every_row(scoring):
    for seed in range(6):
        X, y = np.random.default_rng(seed).normal(size=(300, 4)), np.arange(300) % 10 == 0
        model = compare(GaussianNB(), X, y, [], 2, scoring=scoring).models["tuned threshold"]
        assert model.fit(X, y).predict(X).mean() < 0.7


def test_the_noise_shows_a_leak():
    X, y, _, _ = noise(0, grouped=False, weighted=False)
    ridge = RidgeClassifierCV([1.0], cv=3, scoring="roc_auc")
    assert ridge.fit(SelectKBest(k=20).fit_transform(X, y), y).best_score_ > 0.7
