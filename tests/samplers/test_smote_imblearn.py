"""SMOTE beside imbalanced-learn, and inside its tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from gpusmote import SMOTE
from tests.reference import imbalanced

imblearn = pytest.importorskip("imblearn")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("strategy", ["auto", {0: 61, 2: 500}])
def test_a_random_state_instance_gives_imbalanced_learns_rows(strategy, dtype):
    X, y = imbalanced((60, 400, 25), d=9, dtype=dtype)
    states = np.random.RandomState(7), np.random.RandomState(7)
    ours, theirs = (
        kind(sampling_strategy=strategy, random_state=state).fit_resample(X, y)
        for kind, state in zip((SMOTE, imblearn.over_sampling.SMOTE), states, strict=True)
    )
    assert_allclose(ours[0], theirs[0], rtol=0, atol=16 * np.finfo(dtype).eps)
    assert_array_equal(ours[1], theirs[1])
    assert states[0].rand() == states[1].rand()


def test_pipeline_and_grid_search():
    X, y = imbalanced((400, 40))
    steps = [("smote", SMOTE(random_state=0)), ("model", LogisticRegression())]
    grid = {"smote__sampling_strategy": [0.15, 1.0], "smote__k_neighbors": [3]}
    found = GridSearchCV(imblearn.pipeline.Pipeline(steps), grid, scoring="recall", cv=3).fit(X, y)
    assert found.best_params_["smote__sampling_strategy"] == 1.0
    assert found.predict(X).shape == y.shape


def test_balanced_bagging():
    X, y = imbalanced((400, 60))
    bagging = imblearn.ensemble.BalancedBaggingClassifier(sampler=SMOTE(), random_state=0)
    for pipeline in bagging.fit(X, y).estimators_:
        assert_allclose(pipeline[-1].tree_.value[0], [[0.5, 0.5]])
