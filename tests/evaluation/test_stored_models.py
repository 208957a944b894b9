"""A comparison that release 0.4.0 stored, with each of its models fitted, opens and predicts alike.

The file holds ``compare(make_pipeline(StandardScaler(), GaussianNB()), X, y, cv=2)``, with its
``models`` then fitted on ``X, y = data()``, and their predictions and probabilities for X.
"""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tests.stored import cases

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def data():
    return cases.numbers((60, 18))


def test_its_models_predict_as_they_did_and_fit_again():
    file = Path(cases.__file__).with_name("models-0.4.0.pickle")
    comparison, answers = pickle.loads(file.read_bytes())
    X, y = data()
    assert len(comparison.models) == 5
    assert "no resampling on average precision" in " ".join(str(comparison).split())
    for name, model in comparison.models.items():
        predicted, probabilities = answers[name]
        for one in (model, pickle.loads(pickle.dumps(model)), clone(model).fit(X, y)):
            assert_array_equal(one.predict(X), predicted)
            assert_allclose(one.predict_proba(X), probabilities)
