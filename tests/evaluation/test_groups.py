"""Groups reach a sampler only when it is told to take them, and no inner split divides one."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedGroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer

from gpusmote import (
    SMOTE,
    RandomOverSampler,
    RandomUnderSampler,
    ResampledClassifier,
    compare,
    make_pipeline,
)
from tests.evaluation.helpers import Boosting, Spy, needs_x_val

GROUPS = np.arange(600) // 10
Y = (GROUPS % 5 == 0) & (np.arange(600) % 10 < 7)
#: The first column is the group, so a blend of two groups shows as a fraction.
X = np.column_stack([GROUPS, 50 * np.random.default_rng(0).normal(size=600)])


def blends(X):
    return bool((X[:, 0] % 1).any())


def test_by_step_name(seen):
    model = make_pipeline(RandomUnderSampler(sampling_strategy={False: 300}), SMOTE(), Spy())
    model.fit(X, Y, smote__groups=GROUPS.astype(str))
    ResampledClassifier(SMOTE(), Spy()).fit(X, Y, sampler__groups=GROUPS)
    model.fit(X, Y)
    model.fit(X, Y, groups=GROUPS)
    assert list(map(blends, seen)) == [False, False, True, True]
    with pytest.raises(ValueError, match="600 rows"):
        model.fit(X, Y, groups=GROUPS[1:])
    with pytest.raises(ValueError, match="600 rows"):
        model.fit(X, Y, smote__groups=GROUPS[1:])


@pytest.mark.parametrize("wrap", [make_pipeline, ResampledClassifier])
@pytest.mark.parametrize("request_", [None, True, "patient"])
@config_context(enable_metadata_routing=True)
def test_by_request(wrap, request_, seen):
    sampler = SMOTE() if request_ is None else SMOTE().set_fit_resample_request(groups=request_)
    params = {"groups": GROUPS} | ({"patient": GROUPS} if request_ == "patient" else {})
    cross_validate(wrap(sampler, Spy()), X, Y, cv=GroupKFold(2), params=params, error_score="raise")
    assert list(map(blends, seen)) == [request_ is None] * 2


@pytest.mark.parametrize("first", ["pass", "import imblearn"])
def test_a_request_works_with_or_without_imbalanced_learn(first):
    if first != "pass":
        pytest.importorskip("imblearn")
    code = f"""{first}
import numpy as np, sklearn
from gpusmote import SMOTE, make_pipeline
sklearn.set_config(enable_metadata_routing=True)
groups = np.arange(90) // 10
model = make_pipeline(SMOTE().set_fit_resample_request(groups=True))
X, _ = model.fit_resample(groups[:, None] * 1.0, np.arange(90) % 5 == 0, groups=groups)
assert not (X % 1).any()"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_compare_gives_a_sampler_groups_only_when_told_to(seen):
    def run(sampler, **options):
        compare(Spy(), X, Y, [RandomUnderSampler(), sampler], 2, GROUPS, **options)
        return blends(seen[-1])

    assert run(SMOTE())
    assert not run(SMOTE(), params={"sampler__groups": GROUPS})
    with config_context(enable_metadata_routing=True):
        assert run(SMOTE())
        assert not run(SMOTE().set_fit_resample_request(groups=True))


@needs_x_val
@pytest.mark.parametrize("way", ["sampler", "model", "no sampler", "classifier", "compare"])
def test_whole_groups_are_held_out(way, fits):
    last = Boosting(early_stopping=True, validation_fraction=0.25, max_iter=2)
    if way == "compare":
        compare(last, X, Y, [], 2, GROUPS)
    elif way == "classifier":
        ResampledClassifier(SMOTE(), last).fit(X, Y, sampler__groups=GROUPS)
    else:
        model = make_pipeline(None if way == "no sampler" else SMOTE(), last)
        model.fit(X, Y, **{"smote__groups" if way == "sampler" else "boosting__groups": GROUPS})
    for fit in fits:
        held = set(fit["X_val"][:, 0])
        assert not held & set(fit["X"][:, 0])
        assert set(fit["y_val"]) == {False, True}
        assert way == "compare" or (len(held), fit["y_val"].sum()) == (15, 21)
    assert fits


@needs_x_val
def test_one_group_cannot_be_split():
    model = make_pipeline(SMOTE(), Boosting(early_stopping=True))
    with pytest.raises(ValueError, match="too few rows or groups"):
        model.fit(X, Y, smote__groups=np.zeros(600))


def twins():
    """Noise in which the rows of a group are nearly equal, and share their class."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(60, 80))[GROUPS] + 0.1 * rng.normal(size=(600, 80)), GROUPS % 5 == 0


def test_a_models_own_folds_keep_groups_whole():
    model = make_pipeline(SMOTE(random_state=0), RidgeClassifierCV([10], cv=3, scoring="roc_auc"))
    order = np.random.default_rng(0).permutation(600)
    X, y = (part[order] for part in twins())
    assert model.fit(X, y)[-1].best_score_ > 0.95
    assert model.fit(X, y, smote__groups=GROUPS[order])[-1].best_score_ < 0.7


def stopping():
    return Boosting(early_stopping=True, validation_fraction=0.25, max_iter=2)


def assert_groups_are_whole(fits):
    assert fits
    for fit in fits:
        assert not set(fit["X_val"][:, 0]) & set(fit["X"][:, 0])
        assert set(fit["y_val"]) == {False, True}


@needs_x_val
@pytest.mark.parametrize("wrap", [make_pipeline, ResampledClassifier])
@pytest.mark.parametrize("routing", [False, True])
def test_both_classes_take_groups_and_a_search_passes_them_on(wrap, routing, fits):
    model = wrap(RandomOverSampler(), stopping())
    with config_context(enable_metadata_routing=routing):
        model.fit(X, Y, groups=GROUPS)
        if routing:
            search = GridSearchCV(model, {}, cv=GroupKFold(2), error_score="raise")
            search.fit(X, Y, groups=GROUPS)
    assert len(fits) == 1 + 3 * routing
    assert_groups_are_whole(fits)


@needs_x_val
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("shape", ["bare", "pipeline", "search", "pipeline, then search"])
def test_a_grouped_comparison_hands_over_models_that_need_groups(shape, routing, fits):
    search = GridSearchCV(stopping(), {}, cv=StratifiedGroupKFold(2), error_score="raise")
    model = search if "search" in shape else stopping()
    model = make_pipeline(FunctionTransformer(), model) if "pipeline" in shape else model
    with config_context(enable_metadata_routing=routing):
        found = compare(model, X, Y, [], 2, GROUPS, scoring="roc_auc")
        for handed in pickle.loads(pickle.dumps(found)).models.values():
            with pytest.raises(ValueError, match=r"fit\(X, y, groups=groups\)"):
                clone(handed).fit(X, Y)
            handed.fit(X, Y, groups=GROUPS)
    assert_groups_are_whole(fits)


def test_a_model_that_makes_no_split_needs_no_groups():
    X, y = twins()
    models = compare(KNeighborsClassifier(), X, y, cv=2, groups=GROUPS).models
    tuned = models.pop("tuned threshold")
    for model in models.values():
        assert_array_equal(model.fit(X, y).predict(X), model.fit(X, y, groups=GROUPS).predict(X))
    with pytest.raises(ValueError, match="groups=groups"):
        tuned.fit(X, y)


def test_a_tuned_model_scores_as_it_was_scored():
    (X, y), cv = twins(), GroupKFold(2)
    found = compare(KNeighborsClassifier(25), X, y, [], cv, GROUPS, scoring="recall")
    with config_context(enable_metadata_routing=True):
        model, params = found.models["tuned threshold"], {"groups": GROUPS}
        expected = cross_validate(model, X, y, cv=cv, scoring="recall", params=params)
    assert_array_equal(found.scores["tuned threshold"]["recall"], expected["test_score"])


@needs_x_val
def test_any_tuned_model_passes_groups_to_its_estimator(fits):
    tuned = compare(stopping(), X, Y, [], 2).models["tuned threshold"]
    fits.clear()
    tuned.fit(X, Y, groups=GROUPS)
    assert_groups_are_whole(fits)
