"""Our samplers inside imbalanced-learn's ensembles, which stay its own."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

import gpusmote
from gpusmote import SMOTE, pipeline
from gpusmote.samplers.base import Sampler

ensemble = pytest.importorskip("imblearn.ensemble")
KINDS = [
    kind
    for kind in (getattr(gpusmote, name) for name in gpusmote.__all__)
    if isinstance(kind, type) and issubclass(kind, Sampler) and kind.traits.target == "classes"
]


def make(kind):
    return kind([0]) if kind is gpusmote.SMOTENC else kind()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_bagging_fits_each_tree_on_a_samplers_output(kind, blobs):
    X, y = blobs[0].round(1), np.array(["a", "b", "c"])[blobs[1]]
    first, second = (
        ensemble.BalancedBaggingClassifier(n_estimators=2, sampler=make(kind), random_state=0)
        for _ in range(2)
    )
    assert_array_equal(first.fit(X, y).predict_proba(X), second.fit(X, y).predict_proba(X))
    for member in first.estimators_:
        assert member[-1].tree_.n_node_samples[0] == len(member[0].provenance_.seed)


def test_bagging_gives_the_sampler_its_strategy_by_label(blobs):
    X, y = blobs[0], np.array(["a", "b", "c"])[blobs[1]]
    bagging = ensemble.BalancedBaggingClassifier(
        n_estimators=2, sampler=SMOTE(), sampling_strategy={"c": 99}, bootstrap=False, n_jobs=1
    )
    assert [list(member[0].sampling_strategy_) for member in bagging.fit(X, y).estimators_] == [
        [2]
    ] * 2


@pytest.mark.parametrize(
    "name", ["BalancedRandomForestClassifier", "EasyEnsembleClassifier", "RUSBoostClassifier"]
)
def test_an_ensemble_can_end_a_pipeline(name, blobs):
    last = getattr(ensemble, name)(n_estimators=3, random_state=0)
    model = pipeline.make_pipeline(SMOTE(random_state=0), last)
    assert cross_val_score(model, *blobs, cv=2, scoring="balanced_accuracy").mean() > 0.5


def test_a_pipeline_can_be_an_ensembles_member(blobs):
    member = pipeline.make_pipeline(SMOTE(k_neighbors=2), DecisionTreeClassifier())
    easy = ensemble.EasyEnsembleClassifier(n_estimators=3, estimator=member, random_state=0)
    assert easy.fit(*blobs).score(*blobs) > 0.6
