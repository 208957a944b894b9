"""`groups=`: both parents of a new row share a group."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpusmote
from gpusmote import MLSMOTE, SMOTE, SMOTEN, SMOTER, TomekLinks
from tests.reference import imbalanced, same_bits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAMPLERS = [
    *((name, {}) for name in ("SMOTE", "ADASYN", "BorderlineSMOTE", "SVMSMOTE", "KMeansSMOTE")),
    *((name, {}) for name in ("SMOTEN", "SMOTEENN", "SMOTETomek", "RandomOverSampler")),
    ("BorderlineSMOTE", {"kind": "borderline-2"}),
    ("SMOTENC", {"categorical_features": [0]}),
]


def data(n_groups=40, counts=(300, 90, 60)):
    X, y = imbalanced(counts, 4)
    X[:, 0] = X[:, 0].round()
    return X, y, np.random.default_rng(1).zipf(1.3, len(y)) % n_groups


def nearest_in_group(X, y, groups, row, k=5):
    mates = np.flatnonzero((y == y[row]) & (groups == groups[row]) & (np.arange(len(y)) != row))
    return set(mates[((X[mates] - X[row]) ** 2).sum(axis=1).argsort(kind="stable")[:k]]) or {row}


@pytest.mark.parametrize(("name", "params"), SAMPLERS)
def test_parents_share_a_group_on_every_device(cupy, name, params):
    X, y, groups = data()
    sampler = getattr(gpusmote, name)(random_state=0, **params)
    made = sampler.fit_resample(X, y, groups=groups)[0]
    seed, neighbor, *_ = sampler.provenance_
    assert_array_equal(groups[seed], groups[neighbor])
    assert (seed != neighbor).any() or sampler.copies_rows
    assert same_bits(sampler.fit_resample(*map(cupy.asarray, (X, y, groups)))[0].get(), made)
    if "device" in vars(sampler):
        assert same_bits(sampler.set_params(device="cuda").fit_resample(X, y, groups)[0], made)


@pytest.mark.parametrize("state", [0, np.random.RandomState(0)])
def test_each_row_draws_evenly_from_its_nearest_in_the_group(state):
    X, y, groups = data(counts=(30_000, 60))
    sampler = SMOTE(random_state=state)
    sampler.fit_resample(X, y, groups=groups)
    seed, neighbor, _, is_new = sampler.provenance_
    sizes = set()
    for row in np.flatnonzero(y == 1):
        drawn, counts = np.unique(neighbor[is_new & (seed == row)], return_counts=True)
        assert set(drawn) == nearest_in_group(X, y, groups, row)
        assert counts.min() > 0.6 * counts.mean()
        sizes.add(len(drawn))
    assert {1, 2, 5} <= sizes


def test_large_and_small_groups_in_one_class():
    X, y = imbalanced((9000, 4200), 3)
    groups = np.where(np.arange(len(y)) % 8, -1, np.arange(len(y)) // 80)
    sampler = SMOTE(random_state=0)
    sampler.fit_resample(X, y, groups=groups)
    seed, neighbor, *_ = (column[len(y) :: 40] for column in sampler.provenance_)
    assert all(b in nearest_in_group(X, y, groups, a) for a, b in zip(seed, neighbor, strict=True))


def test_one_group_for_all_changes_nothing():
    X, y, _ = data()
    sampler = SMOTE(random_state=0)
    assert same_bits(sampler.fit_resample(X, y, ["a"] * len(y))[0], sampler.fit_resample(X, y)[0])


def test_a_vote_counts_only_the_neighbours_that_a_group_has():
    """Were the empty places of a list the seed's, it would outvote its two neighbours."""
    X = np.array([["a"], ["b"], ["b"]] * 3 + [["c"]] * 60)
    y, groups = np.arange(69) < 9, np.arange(69) // 3
    assert set(SMOTEN(random_state=0).fit_resample(X, y, groups)[0][69:, 0]) == {"b"}


def test_other_targets():
    X, y, groups = data()
    for sampler, target in ((SMOTER(bins=[0.5]), y + 0.0), (MLSMOTE(), np.eye(3, dtype=int)[y])):
        sampler.fit_resample(X, target, groups=groups)
        seed, neighbor, *_ = sampler.provenance_
        assert (groups[seed] == groups[neighbor]).all() and (seed != neighbor).any()


def test_lone_rows_are_copied_with_a_warning():
    X, y, _ = data()
    with pytest.warns(UserWarning, match="About 100% of the new rows are copies"):
        made = (sampler := SMOTE()).fit_resample(X, y, groups=np.arange(len(y)))[0]
    assert same_bits(made, X[sampler.provenance_.seed])


def test_a_pickle_keeps_the_parents():
    X, y, groups = data()
    (sampler := SMOTE()).fit_resample(X, y, groups=groups)
    assert_array_equal(pickle.loads(pickle.dumps(sampler)).provenance_, sampler.provenance_)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_missing_group_is_named(gap):
    X, y, groups = data()
    groups = [gap if row == 17 else f"site {g}" for row, g in enumerate(groups)]
    with pytest.raises(ValueError, match="groups has no value in row 17"):
        SMOTE().fit_resample(X, y, groups=groups)


def test_what_cannot_take_groups_says_so():
    from sklearn.neighbors import NearestNeighbors

    X, y, groups = data()
    with pytest.raises(ValueError, match=r"each of the 450 rows of X, but has shape \(449,\)"):
        SMOTE().fit_resample(X, y, groups=groups[1:])
    with pytest.raises(TypeError, match="TomekLinks takes no groups"):
        TomekLinks().fit_resample(X, y, groups=groups)
    with pytest.raises(ValueError, match="Pass the number of neighbours"):
        SMOTE(k_neighbors=NearestNeighbors(n_neighbors=3)).fit_resample(X, y, groups=groups)
