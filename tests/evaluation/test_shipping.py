"""to_sklearn gives a model that skl2onnx and skops take, and that needs no gpusmote."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

from gpusmote import SMOTE, ResampledClassifier, TomekLinks, make_pipeline

pytestmark = pytest.mark.needs("onnxruntime", "skl2onnx", "skops")

X, y = make_classification(300, 6, weights=[0.85], random_state=0)
X = X.astype(np.float32)
RESAMPLED = ResampledClassifier(SMOTE(), LogisticRegression())
MODELS = {
    "pipeline": make_pipeline(StandardScaler(), SMOTE(), TomekLinks(), LogisticRegression()),
    "classifier": RESAMPLED,
    "nested": make_pipeline(
        make_column_transformer((make_pipeline(StandardScaler()), [0, 1, 2])),
        make_pipeline(SMOTE(), LogisticRegression()),
    ),
    "calibrated": make_pipeline(StandardScaler(), CalibratedClassifierCV(RESAMPLED, cv=2)),
    "search": make_pipeline(GridSearchCV(RESAMPLED, {"sampler": [SMOTE(), TomekLinks()]}, cv=2)),
}


@pytest.mark.parametrize("name", MODELS)
def test_onnx_gives_the_same_probabilities(name):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    model = MODELS[name].fit(X, y)
    graph = skl2onnx.to_onnx(model.to_sklearn(), X[:1], options={"zipmap": False})
    session = runtime.InferenceSession(graph.SerializeToString())
    assert_allclose(session.run(None, {"X": X})[1], model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_skops_finds_none_of_our_types(name):
    io, model = pytest.importorskip("skops.io"), MODELS[name].fit(X, y)
    stored = io.dumps(model.to_sklearn())
    untrusted = io.get_untrusted_types(data=stored)
    # skops does not know all the private parts of scikit-learn's calibration.
    assert all(kind.startswith("sklearn.calibration") for kind in untrusted)
    assert_array_equal(io.loads(stored, untrusted).predict_proba(X), model.predict_proba(X))


def test_the_copy_is_not_changed_by_another_fit():
    model = make_pipeline(SMOTE(), LogisticRegression())
    with pytest.raises(NotFittedError):
        model.to_sklearn()
    shipped, expected = model.fit(X, y).to_sklearn(), model.predict(X)
    model.fit(X, 1 - y)
    assert_array_equal(shipped.predict(X), expected)
