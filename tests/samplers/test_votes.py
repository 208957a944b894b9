"""The categories of new rows: one-hot groups, and levels too many to win a vote."""

import numpy as np
import pytest
from scipy import sparse

import gpusmote as g
from tests.dependencies import optional
from tests.samplers.categories import LEVELS, encoded, typed
from tests.samplers.helpers import blobs, children, nearest, same_bits, squared, vote

pd = optional("pandas")


def smotenc(X):
    return g.SMOTENC(list(range(2, np.shape(X)[1])), random_state=0)


@pytest.mark.parametrize("first", [0, 1], ids=["whole", "drop_first"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_one_hot_group_votes_as_one_column(shuffled, first):
    X, codes, y = encoded(first)
    rest = np.arange(2, X.shape[1])
    order = np.append([0, 1], np.random.default_rng(0).permutation(rest) if shuffled else rest)
    sampler = smotenc(X)
    new = sampler.fit_resample(X[:, order], y)[0][len(y) :, order.argsort()]
    distances = squared(X[:, :2]) + sampler.median_std_[1] ** 2 * squared(X[:, 2:])
    for row, seed in zip(new, children(sampler)[0], strict=True):
        near = nearest(distances, seed, np.flatnonzero(y), 5)
        won = [
            vote(column[near]) if len(set(column[near])) < 5 else column[seed] for column in codes.T
        ]
        groups = [np.eye(n)[level, first:] for n, level in zip(LEVELS, won[2:], strict=True)]
        assert row[2:].tolist() == np.hstack([won[:2], *groups]).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_valid_in_a_class_too_small_to_tell_them_apart(seed):
    X, _, y = encoded()
    y = y * (y.cumsum() <= 25)
    order = np.append([0, 1], np.random.default_rng(seed).permutation(np.arange(2, X.shape[1])))
    new = smotenc(X).fit_resample(X[:, order], y)[0][:, order.argsort()]
    assert (np.add.reduceat(new[:, 4:], [0, 7, 9], axis=1) == 1).all()


@pytest.mark.parametrize(
    "wrap",
    [
        sparse.csr_array,
        np.ndarray.tolist,
        lambda X: typed(X, bool),
        lambda X: typed(X, "Int8"),
        lambda X: typed(X, "category"),
        lambda X: typed(X, str),
        lambda X: typed(X, pd.SparseDtype(float, 0)),
        lambda X: pytest.importorskip("pyarrow").table(typed(X, bool)),
        lambda X: pytest.importorskip("polars").from_pandas(typed(X, "uint8")),
    ],
)
def test_groups_are_found_in_any_container(wrap):
    X, _, y = encoded()
    found = smotenc(X).fit_resample(wrap(X), y)[0]
    found = found.toarray() if sparse.issparse(found) else np.array(found, float)
    assert np.array_equal(found, smotenc(X).fit_resample(X, y)[0])


def test_groups_on_a_gpu(cupy):
    X, _, y = encoded()
    found = smotenc(X).fit_resample(cupy.asarray(X), y)[0]
    assert same_bits(found.get(), smotenc(X).fit_resample(X, y)[0])


def test_smoten_keeps_groups_whole():
    X, _, y = encoded()
    new = g.SMOTEN(random_state=0).fit_resample(X[:, 2:], y)[0]
    assert (np.add.reduceat(new[:, 2:], [0, 7, 9], axis=1) == 1).all()


@pytest.mark.parametrize("drop_first", [False, True])
def test_every_new_census_row_has_one_occupation(shared_data, drop_first):
    frame = pd.read_csv(shared_data / "adult.data", header=None, nrows=8000).add_prefix("c")
    X = pd.get_dummies(frame.iloc[:, :-1], drop_first=drop_first)
    sampler = g.SMOTENC((X.dtypes == "bool").tolist(), random_state=0)
    new = sampler.fit_resample(X, frame["c14"])[0][len(X) :]
    for name in frame.columns[:-1].difference(X.columns):
        levels = new.filter(like=f"{name}_").sum(axis=1)
        assert levels.max() == 1 and (drop_first or levels.min() == 1)
    assert new.filter(like="c6_").any(axis=1).mean() > 0.95


@pytest.mark.parametrize("sampler", [g.SMOTENC([2], random_state=0), g.SMOTEN(random_state=0)])
@pytest.mark.parametrize(
    ("n", "share", "values"), [(6000, 0.1, 3), (6000, 0.25, 2), (20_000, 0.1, 4)]
)
def test_many_sorted_levels_keep_their_shares(sampler, n, share, values):
    rng = np.random.default_rng(0)
    shop, y = np.sort(rng.integers(0, 1500, n)), rng.random(n) < share
    X = np.column_stack([rng.integers(0, values, (n, 2)), shop])
    new = sampler.fit_resample(X, y)[0][n:]
    assert 0.06 < (new[:, 2] < 150).mean() < 0.14


def test_tied_neighbours_on_a_gpu(cupy):
    X, y = blobs((500, 300), 3)
    X, sampler = np.rint(X), g.SMOTENC([2], random_state=0)
    found = sampler.fit_resample(cupy.asarray(X), y)[0]
    assert same_bits(found.get(), sampler.fit_resample(X, y)[0])
