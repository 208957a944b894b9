"""Cleaning against a brute-force rule: ties, the order of rows, and classes that would vanish."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import gpusmote as g
from tests import real_data
from tests.samplers.helpers import blobs, enn_kept, squared, tomek_kept

pytestmark = pytest.mark.filterwarnings("ignore:.*would remove every row")

RULES = {
    "tomek": (g.TomekLinks, {}),
    "all": (g.EditedNearestNeighbours, {}),
    "mode of 3": (g.EditedNearestNeighbours, {"kind_sel": "mode"}),
    "mode of 4": (g.EditedNearestNeighbours, {"kind_sel": "mode", "n_neighbors": 4}),
}


def kept(rule, X, y, **params):
    kind, own = RULES[rule]
    sampler = kind(**{"sampling_strategy": "all"} | own | params)
    sampler.fit_resample(X, y)
    return sampler.sample_indices_.tolist()


def expected(rule, distances, y, classes=None):
    own, classes = RULES[rule][1], set(y) if classes is None else classes
    if rule == "tomek":
        return tomek_kept(distances, y, classes)
    return enn_kept(distances, y, classes, own.get("n_neighbors", 3), own.get("kind_sel", "all"))


def coarse(counts=(400, 150, 90, 1), steps=2.0, d=3):
    X, y = blobs(counts, d)
    return np.rint(X * steps), y


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("steps", [0.3, 1, 3, 8, 1e9])
@pytest.mark.parametrize("counts", [(70, 20, 30), (500, 200), (400, 150, 90, 2, 1)])
def test_a_tie_goes_to_the_rows_own_class(counts, steps, rule):
    X, y = coarse(counts, steps)
    assert kept(rule, X, y) == expected(rule, squared(X), y)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("strategy", "classes"), [("auto", {0, 2}), ([1], {1})])
def test_only_the_chosen_classes_lose_rows(strategy, classes, rule):
    X, y = coarse((400, 100, 150))
    found = kept(rule, X, y, sampling_strategy=strategy)
    assert found == expected(rule, squared(X), y, classes) and len(found) < len(y)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    "wrap", [sparse.csr_array, np.float32, lambda X: X * 2.0**600, lambda X: X * 2.0**-600]
)
def test_ties_in_other_forms_of_the_same_rows(wrap, rule):
    X, y = coarse(steps=0.4, d=20)
    X = np.hstack([X, np.zeros((len(X), 60))])
    assert kept(rule, wrap(X), y) == expected(rule, squared(X[:, :20]), y)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scale", [None, "standard"])
def test_ties_on_a_gpu(cupy, scale, rule):
    X, y = coarse((330, 60, 40))
    on_host = kept(rule, X, y, scale=scale, device="cpu")
    assert kept(rule, cupy.asarray(X), y, scale=scale) == on_host
    assert kept(rule, X, y, scale=scale, device="cuda") == on_host


@pytest.mark.parametrize("rule", ["all", "mode of 3"])
def test_ties_under_a_neighbours_objects_own_distance(rule):
    X, y = coarse()
    searcher = NearestNeighbors(n_neighbors=4, metric="manhattan")
    assert kept(rule, X, y, n_neighbors=searcher) == expected(rule, cdist(X, X, "cityblock"), y)


@pytest.mark.parametrize("rule", ["tomek", "all"])
@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(
    "params", [{"scale": "standard"}, {"scale": "robust"}, {"metric": "cosine"}]
)
def test_any_order_and_container_keeps_the_same_rows(params, sampled, rule, monkeypatch):
    if sampled:
        monkeypatch.setattr("gpusmote.neighbors.distance.statistics._MOST_ROWS", 100)
        monkeypatch.setattr("gpusmote.neighbors.distance.statistics._FEWEST_ROWS", 100)
    X, y = coarse(steps=3)
    X, y = X[X.any(axis=1)] * 0.1, y[X.any(axis=1)]
    first = sorted(kept(rule, X, y, **params))
    for seed in range(4):
        order = np.random.default_rng(seed).permutation(len(y))
        given = sparse.csr_array(X[order]) if seed % 2 and "scale" in params else X[order]
        assert sorted(order[kept(rule, given, y[order], **params)]) == first


def test_one_hot_census_columns_in_any_order(shared_data):
    pd = pytest.importorskip("pandas")
    frame = pd.read_csv(shared_data / "adult.data", header=None, nrows=3000)
    X, y = pd.get_dummies(frame[[5, 9]]).to_numpy(float), pd.factorize(frame[14], sort=True)[0]
    right = enn_kept(cdist(X, X), y, {0})
    for order in (np.arange(3000), y.argsort(), y.argsort()[::-1]):
        assert sorted(order[kept("all", X[order], y[order], sampling_strategy="auto")]) == sorted(
            right
        )


@pytest.mark.parametrize("kind", [g.EditedNearestNeighbours, g.TomekLinks])
def test_a_class_that_would_be_emptied_is_left_and_named(kind):
    X = np.array([0, 1, 2, 3, 4, 5, 20, 20.1, 40, 40.1])[:, None]
    y = np.array(["common"] * 7 + ["rare", "common", "rare"])
    with pytest.warns(UserWarning, match="every row of class 'rare'") as caught:
        X_res, y_res = kind(sampling_strategy="all").fit_resample(X, y)
    assert X_res.ravel().tolist() == [0, 1, 2, 3, 4, 5, 20.1, 40.1]
    assert y_res.tolist() == ["common"] * 6 + ["rare"] * 2
    assert caught[0].filename == __file__


def test_no_grade_of_wine_vanishes(shared_data):
    X, y = real_data.load("wine", shared_data)
    with pytest.warns(UserWarning, match="every row of class 0"):
        _, y_res = g.EditedNearestNeighbours().fit_resample(X, y)
    assert set(y_res) == set(y) and (y_res == 0).sum() == (y == 0).sum() and len(y_res) < len(y)


def test_smoteenn_on_coarse_columns_keeps_every_class():
    X, y = coarse((600, 60), steps=0.3, d=2)
    assert set(g.SMOTEENN(random_state=0).fit_resample(X.astype(int), y)[1]) == {0, 1}
