"""A row of weight 0 is an absent row, and a model that takes no weights gets repeated rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from gpusmote import SMOTE, ResampledClassifier, TomekLinks, make_pipeline
from tests.evaluation.helpers import Spy


@pytest.mark.parametrize("sampler", [SMOTE(random_state=0), TomekLinks(), None], ids=repr)
def test_a_row_of_weight_zero_changes_nothing(sampler, blobs):
    (X, y), weights = blobs, np.arange(215) % 4
    kept = weights > 0
    X[~kept] = np.nan
    for model, name in [
        (ResampledClassifier(sampler, LogisticRegression()), "sample_weight"),
        (
            make_pipeline(StandardScaler(), sampler, LogisticRegression()),
            "logisticregression__sample_weight",
        ),
    ]:
        expected = clone(model).fit(X[kept], y[kept], **{name: weights[kept]})
        model.fit(X, y, **{name: weights})
        assert_array_equal(model.predict_proba(X[kept]), expected.predict_proba(X[kept]))


def test_a_last_transformer_answers_for_the_rows_that_it_left_out(blobs):
    (X, y), weights = blobs, np.arange(215) % 4
    model = make_pipeline(StandardScaler(), SMOTE(), StandardScaler())
    found = model.fit_transform(X, y, **{"standardscaler-2__sample_weight": weights})
    assert_allclose(model[0].mean_, X[weights > 0].mean(axis=0))
    assert_allclose(found, model.transform(X))


def test_a_transformer_still_gets_the_index_of_a_frame(mixed, seen):
    (X, y), weights = mixed, np.arange(215) % 2
    ids = FunctionTransformer(lambda frame: frame.index.to_numpy()[:, None])
    make_pipeline(ids, Spy()).fit(X.set_axis(np.arange(215) + 1000), y, spy__sample_weight=weights)
    assert_array_equal(seen[0][:, 0], np.arange(1001, 1215, 2))


def test_one_number_weighs_every_row(blobs):
    model = ResampledClassifier(SMOTE(random_state=0), LogisticRegression())
    assert_allclose(model.fit(*blobs, 2.0).coef_, clone(model).fit(*blobs, np.full(215, 2)).coef_)


def test_errors_count_the_rows_of_x(blobs):
    (X, y), weights = blobs, np.arange(215) > 50
    X[row := np.flatnonzero(y == 2)[-1], 1] = np.nan
    model = ResampledClassifier(SMOTE(), DecisionTreeClassifier())
    with pytest.raises(ValueError, match=f"row {row}, column 1"):
        model.fit(X, y, weights)
    with pytest.raises(ValueError, match="Every sample_weight is zero"):
        model.fit(X, y, np.zeros(215))


@pytest.mark.parametrize(
    "member",
    [
        DecisionTreeClassifier(),
        KNeighborsClassifier(),
        make_pipeline(StandardScaler(), LinearDiscriminantAnalysis()),
        OneVsRestClassifier(LogisticRegression()),
    ],
    ids=lambda member: type(member).__name__,
)
def test_bagging_scores_at_chance_out_of_bag(member):
    X, y = np.random.default_rng(0).normal(size=(600, 20)), np.arange(600) % 6 == 0
    bagging = BaggingClassifier(
        ResampledClassifier(SMOTE(), member), 25, oob_score=True, random_state=0
    )
    assert roc_auc_score(y, bagging.fit(X, y).oob_decision_function_[:, 1]) < 0.6


def test_whole_numbers_repeat_rows_for_a_model_that_takes_no_weights(blobs, seen):
    (X, y), weights = blobs, np.arange(215) % 3
    model = ResampledClassifier(None, Spy()).fit(X, y, weights)
    assert_array_equal(seen[0], np.repeat(X, weights, axis=0))
    for others in (weights / 2, weights * 10**9, -weights):
        with pytest.raises(TypeError, match="Spy takes no sample_weight"):
            model.fit(X, y, others)
