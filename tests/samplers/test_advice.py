"""The advice in the errors of combined samplers works when it is followed."""

import pickle
import re

import numpy as np
import pytest

import gpusmote as g

NAMES = {name: getattr(g, name) for name in g.__all__}


def data(rare):
    y = np.arange(60) < rare
    return np.random.default_rng(0).normal(size=(60, 3)) + 5 * y[:, None], y


def follow(sampler, X, y):
    """Take the error's ``Pass name=value.`` at its word, and return that setting."""
    with pytest.raises(ValueError) as caught:
        sampler.fit_resample(X, y)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    setting = re.search(r"Pass (.*)\.$", str(caught.value))[1]
    sampler.set_params(**eval(f"dict({setting})", dict(NAMES))).fit_resample(X, y)
    return setting


@pytest.mark.parametrize("kind", [g.SMOTEENN, g.SMOTETomek])
@pytest.mark.parametrize(
    ("params", "rare", "setting"),
    [
        ({}, 5, "smote=SMOTE(k_neighbors=4)"),
        ({"random_state": 3}, 2, "smote=SMOTE(k_neighbors=1, random_state=3)"),
        ({}, 1, "smote=SMOTE(small_classes='shrink')"),
        ({"smote": g.ADASYN(), "small_classes": "shrink"}, 4, "smote=ADASYN(n_neighbors=3)"),
    ],
)
@pytest.mark.filterwarnings("ignore:ADASYN found no")
def test_a_small_class(kind, params, rare, setting):
    assert follow(kind(**params), *data(rare)) == setting


def test_too_few_rows_to_clean():
    sampler = g.SMOTEENN(enn=g.EditedNearestNeighbours(n_neighbors=200))
    assert follow(sampler, *data(10)) == "enn=EditedNearestNeighbours(n_neighbors=99)"


def test_a_lone_row_is_not_told_to_take_fewer_neighbours():
    with pytest.raises(ValueError, match=r"has 1\. Pass small_classes='shrink'"):
        g.SMOTE().fit_resample(*data(1))


def test_a_namesake_from_imbalanced_learn_is_named_by_its_package():
    over = pytest.importorskip("imblearn.over_sampling")
    under = pytest.importorskip("imblearn.under_sampling")
    for call, name in (
        (g.SMOTEENN(smote=over.SMOTE()).fit_resample, "SMOTE"),
        (g.SMOTETomek(tomek=under.TomekLinks()).fit_resample, "TomekLinks"),
        (lambda X, y: g.report(over.ADASYN(), X, y), "ADASYN"),
    ):
        with pytest.raises(TypeError, match=f"from imbalanced-learn.*Import {name} from gpusmote"):
            call(*data(10))


def test_a_class_is_not_taken_for_a_step():
    with pytest.raises(TypeError, match="the class SMOTE, not an instance"):
        g.SMOTEENN(smote=g.SMOTE).fit_resample(*data(10))
