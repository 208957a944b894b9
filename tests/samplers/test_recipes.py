"""The two recipes of docs/architecture.md, as they are printed there, do what their papers say."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from gpusmote import compare, report
from tests.pages import ROOT, code_blocks
from tests.samplers.helpers import (
    blend,
    blobs,
    children,
    count_other_class,
    nearest,
    same_bits,
    squared,
)

NAMES = ["SafeLevelSMOTE", "NearMiss"]


def recipe(name, **params):
    """Each block runs alone, as a file of its own would."""
    (code,) = [c for c in code_blocks(ROOT / "docs" / "architecture.md") if f"class {name}(" in c]
    exec(code, namespace := {"__name__": name})
    sampler = namespace[name](**params)
    sampler.random_state = 0
    return sampler


def test_safe_level_smote_keeps_to_the_papers_gaps():
    X, y = blobs()
    sampler = recipe("SafeLevelSMOTE", sampling_strategy={1: 2000, 2: 2000})
    X_res, y_res = sampler.fit_resample(X, y)
    assert np.bincount(y_res).tolist() == [70, 2000, 2000]
    assert_allclose(X_res, blend(X, sampler.provenance_), atol=1e-12)

    (seed, neighbor, step), level, distances = (
        children(sampler),
        5 - count_other_class(X, y, 5),
        squared(X),
    )
    for row, other in set(zip(seed, neighbor, strict=True)):
        assert other in nearest(distances, row, np.flatnonzero(y == y[row]), 5)
    ours, theirs = level[seed], level[neighbor]
    assert ours.all() and (theirs == 0).any() and not step[theirs == 0].any()
    ours, theirs, step = ours[theirs > 0], theirs[theirs > 0], step[theirs > 0]
    ratio = ours / theirs
    for case, low, high in [
        (ratio == 1, 0, 1),
        (ratio > 1, 0, 1 / ratio),
        (ratio < 1, 1 - ratio, 1),
    ]:
        place = ((step - low) / (high - low))[case]
        assert 0 < place.min() < 0.05 and 0.95 < place.max() < 1


def test_near_miss_keeps_the_rows_of_imbalanced_learn():
    theirs, ours = pytest.importorskip("imblearn.under_sampling").NearMiss(), recipe("NearMiss")
    assert_array_equal(ours.fit_resample(*blobs())[0], theirs.fit_resample(*blobs())[0])
    assert_array_equal(ours.sample_indices_, theirs.sample_indices_)


@pytest.mark.parametrize("name", NAMES)
def test_a_recipe_has_the_same_bits_on_a_gpu(cupy, name):
    X, y = blobs()
    found, _ = recipe(name).fit_resample(cupy.asarray(X), cupy.asarray(y))
    assert same_bits(found.get(), recipe(name).fit_resample(X, y)[0])


@pytest.mark.parametrize("name", NAMES)
def test_a_recipe_takes_frames_and_every_way_in(name):
    (X, y), pd = blobs(), pytest.importorskip("pandas")
    X_res, y_res = recipe(name).fit_resample(X, y)
    assert_array_equal(recipe(name).fit_resample(pd.DataFrame(X), y)[0].to_numpy(), X_res)
    classes = report(recipe(name), X, y).to_dict()["classes"]
    assert [one["after"] for one in classes] == np.bincount(y_res).tolist()
    assert name in compare(LogisticRegression(), X, y, recipe(name), progress=False).scores


def test_the_declared_rules_and_traits_are_enforced():
    with pytest.raises(ValueError, match="'n_neighbors' parameter of NearMiss must be a positive"):
        recipe("NearMiss", n_neighbors=0).fit(*blobs())
    with pytest.raises(ValueError, match="k_neighbors=20 needs at least 21 rows"):
        recipe("SafeLevelSMOTE", k_neighbors=20).fit_resample(*blobs())
    with pytest.raises(ValueError, match="SafeLevelSMOTE needs 18"):
        compare(LogisticRegression(), *blobs(), recipe("SafeLevelSMOTE", k_neighbors=17))
