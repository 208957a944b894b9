"""SMOTER against the rule of its paper, worked out by brute force."""

import re
import statistics
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from gpusmote import ADASYN, SMOTE, TomekLinks
from gpusmote.pipeline import make_pipeline
from gpusmote.samplers.smoter import SMOTER
from tests.samplers.helpers import blend, children, same_bits


def tailed(n=300, seed=0):
    """Rows, and a target with outliers on both sides."""
    X = np.random.default_rng(seed).normal(size=(n, 4))
    return X, X[:, 0] ** 3


def tails(y):
    """-1 over halfway from the median to the lower whisker, 1 the same above, and 0 between."""
    first, median, third = statistics.quantiles(y.tolist(), method="inclusive")
    low, high = first - 1.5 * (third - first), third + 1.5 * (third - first)
    return (y > (median + high) / 2).astype(int) - (y < (median + low) / 2)


def assert_follows_the_paper(sampler, X, y, ranges, k=5):
    X_res, y_res = sampler.fit_resample(X, y)
    assert same_bits(X_res[: len(X)], X) and same_bits(y_res[: len(y)], y)
    seeds, neighbors, _ = children(sampler)
    labels, counts = np.unique(ranges, return_counts=True)
    assert_array_equal(ranges[seeds], np.repeat(labels, np.minimum(counts, counts.max() - counts)))
    assert len(set(seeds)) == len(seeds)
    assert (seeds != neighbors).all() and (ranges[seeds] == ranges[neighbors]).all()
    for seed in np.unique(seeds):
        distances = cdist(X[[seed]], X)[0]
        kth = np.sort(distances[ranges == ranges[seed]])[k]
        assert (distances[neighbors[seeds == seed]] <= kth * (1 + 1e-12)).all()

    assert_allclose(X_res, blend(X, sampler.provenance_), atol=1e-12)
    # The paper weighs the parents' targets by the inverse of the new row's distances to them.
    d1, d2 = (np.linalg.norm(X_res[len(X) :] - X[rows], axis=1) for rows in (seeds, neighbors))
    assert_allclose(y_res[len(y) :], (d2 * y[seeds] + d1 * y[neighbors]) / (d1 + d2), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_the_tails_double(seed):
    X, y = tailed(seed=seed)
    for values in (y, np.abs(y), -np.abs(y), np.rint(3 * y)):
        assert_follows_the_paper(SMOTER(k_neighbors=3), X, values, tails(values), 3)


def test_abalone(shared_data):
    table = np.loadtxt(shared_data / "abalone.csv", delimiter=",", usecols=range(1, 9))
    X, rings, sampler = table[:, :-1], table[:, -1], SMOTER(random_state=0)
    assert_follows_the_paper(sampler, X, rings, tails(rings))
    assert sampler.bins_.tolist() == [7, 13]
    assert_follows_the_paper(SMOTER([6, 13, 20]), X, rings, np.digitize(rings, [6, 13, 20]))


def test_abalone_as_it_is_read(shared_data):
    table = pytest.importorskip("pandas").read_csv(shared_data / "abalone.csv", header=None)
    X, rings, sampler = table.iloc[:, :-1], table.iloc[:, -1], SMOTER(random_state=0)
    X_res, rings_res = sampler.fit_resample(X, rings)
    assert X_res.dtypes.equals(X.dtypes) and rings_res.dtype == rings.dtype
    assert X_res[0].tolist() == X[0].take(sampler.provenance_.seed).tolist()
    assert np.bincount(np.digitize(rings_res, [7, 13])).tolist() == [2 * 448, 3036, 2 * 693]


def test_a_value_halfway_to_a_whisker_is_not_rare():
    y = np.repeat([-4.0, -1, 0, 1, 2, 3, 6], [6, 6, 30, 30, 30, 6, 7])
    sampler = SMOTER().fit(tailed(len(y))[0], y)
    assert dict(sampler.sampling_strategy_) == {0: 6, 2: 7}


def test_a_range_never_passes_the_largest_unless_all_are_asked_to_reach_it():
    X, y = tailed()[0], np.arange(300.0)
    assert dict(SMOTER([10, 130]).fit(X, y).sampling_strategy_) == {0: 10, 1: 50}
    balanced = SMOTER([10, 130], sampling_strategy="not majority").fit(X, y)
    assert dict(balanced.sampling_strategy_) == {0: 160, 1: 50}


TARGETS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.random(n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "counts": lambda rng, n: rng.poisson(3, n),
    "small counts": lambda rng, n: rng.poisson(1, n),
    "ratings": lambda rng, n: rng.integers(1, 6, n),
    "two humps": lambda rng, n: rng.normal(size=n) + 10 * (np.arange(n) % 2),
    "lone outliers": lambda rng, n: np.append(rng.random(n - 2), [-50, 50]),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("n", "k"), [(60, 5), (1000, 5), (300, 20)])
def test_automatic_ranges_hold_enough_rows(target, n, k):
    for seed in range(10):
        X, y = tailed(n)[0], TARGETS[target](np.random.default_rng(seed), n)
        sampler = SMOTER(k_neighbors=k, random_state=0)
        y_res = sampler.fit_resample(X, y)[1]
        before, after = (np.bincount(np.digitize(v, sampler.bins_)) for v in (y, y_res))
        assert before.min() > k and len(y_res) > n
        assert (after <= 2 * before).all() and after.max() == before.max()
        assert before[np.digitize(np.median(y), sampler.bins_)] == before.max()


def test_a_target_with_no_outlier_uses_its_tails_and_a_skewed_one_only_its_long_tail():
    X, y = load_diabetes(return_X_y=True)
    low, _, high = np.bincount(np.digitize(y, SMOTER().fit(X, y).bins_)) / len(y)
    assert 0.09 < low < 0.15 and 0.09 < high < 0.15
    y = np.random.default_rng(0).exponential(size=len(X))
    (edge,) = SMOTER().fit(X, y).bins_
    assert edge > np.quantile(y, 0.75)


def test_the_wines_grades_are_still_predicted(shared_data):
    table = np.loadtxt(shared_data / "winequality-white.csv", delimiter=",")
    X, y = StandardScaler().fit_transform(table[:, :-1]), table[:, -1]
    plain, resampled = (
        cross_val_predict(model, X, y, cv=KFold(5, shuffle=True, random_state=0))
        for model in (Ridge(), make_pipeline(SMOTER(random_state=0), Ridge()))
    )
    assert r2_score(y, resampled) > 0.2
    is_rare = (y < 5) | (y > 6)
    assert abs(resampled - y)[is_rare].mean() < 0.9 * abs(plain - y)[is_rare].mean()


def test_adults_mean_age_moves_little(shared_data):
    table = np.loadtxt(shared_data / "adult.data", delimiter=",", usecols=[0, 2, 4, 12])
    ages = SMOTER(random_state=0).fit_resample(table[:, 1:], table[:, 0])[1]
    assert 38 < ages.mean() < 42


def test_a_target_that_is_mostly_zero():
    X, y = tailed()
    y = np.where(y > 2, y, 0)
    assert_follows_the_paper(SMOTER(), X, y, y > 0)


def test_the_fitted_edges_give_the_same_rows():
    (X, y), sampler = tailed(), SMOTER(random_state=0)
    expected = sampler.fit_resample(X, y)
    assert all(map(same_bits, SMOTER(sampler.bins_, random_state=0).fit_resample(X, y), expected))


@pytest.mark.parametrize("strategy", ["minority", "250%", {1: 99, 3: 80}, lambda y: {y.max(): 70}])
def test_ranges_are_numbered_as_digitize_does_and_empty_ones_are_skipped(strategy):
    (X, y), edges = tailed(), [-np.inf, -1, 1, 1000]
    ours, theirs = SMOTER(edges), SMOTE()
    for sampler in (ours, theirs):
        sampler.set_params(sampling_strategy=strategy, random_state=0)
    X_res, y_res = ours.fit_resample(X, y)
    X_classes, classes = theirs.fit_resample(X, np.digitize(y, edges))
    assert same_bits(X_res, X_classes) and ours.sampling_strategy_ == theirs.sampling_strategy_
    assert_array_equal(np.digitize(y_res, edges), classes)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.int64])
def test_the_target_keeps_its_dtype(dtype):
    X, y = tailed()
    y, sampler = (2 * y).astype(dtype), SMOTER(random_state=0)
    y_res = sampler.fit_resample(X, y)[1]
    assert y_res.dtype == dtype
    expected = blend(y[:, None].astype(float), sampler.provenance_)[:, 0]
    assert_allclose(y_res, expected, atol=0.5 if y.dtype.kind == "i" else 0, rtol=1e-3)


def test_a_target_of_decimals():
    X, y = tailed()
    prices = [Decimal(f"{value:.2f}") for value in y]
    y_res = SMOTER(random_state=0).fit_resample(X, prices)[1]
    assert y_res[: len(y)] == prices and {value.as_tuple().exponent for value in y_res} == {-2}


def test_the_cosine_metric_leaves_the_target_its_step():
    (X, y), sampler = tailed(), SMOTER(metric="cosine", random_state=0)
    y_res = sampler.fit_resample(X, y)[1]
    assert_allclose(y_res, blend(y[:, None], sampler.provenance_)[:, 0], atol=1e-12)


def test_each_epoch_has_the_targets_of_its_own_rows():
    X, _ = tailed()
    batches = SMOTER([1.5], random_state=0).batches(X, X[:, 0] + X[:, 1], 64)
    epochs = [[np.concatenate(part) for part in zip(*batches, strict=True)] for _ in range(2)]
    for rows, numbers in epochs:
        assert_allclose(numbers, rows[:, 0] + rows[:, 1], atol=1e-12)
    assert len(np.intersect1d(epochs[0][1], epochs[1][1])) == len(X)


def message(sampler, X, y):
    with pytest.raises(ValueError) as caught:
        sampler.fit_resample(X, y)
    return str(caught.value)


def test_a_small_range_is_named_with_its_edges():
    X, y = tailed()
    y[:2] = 500, 600
    assert "range 1 (400 <= y) has 2. Lower k_neighbors" in message(SMOTER([400]), X, y)
    y_res = SMOTER([400], small_classes="shrink").fit_resample(X, y)[1]
    assert len(y_res) == 302 and (abs(y_res[len(y) :] - 550) < 50).all()


def test_with_no_rare_range_the_advice_works():
    X, y = tailed()[0], np.repeat([1.0, 2], [120, 180])
    assert "from 1 to 2. Pass edges between those" in message(SMOTER(), X, y)
    assert len(SMOTER([1.5]).fit_resample(X, y)[1]) == 360
    assert "or bins='auto'" in message(SMOTER([1e10]), *tailed())


@pytest.mark.parametrize("bins", [5, [], [2, 1], [1, 1], [np.nan], [[1, 2]], ["a"], "box", None])
def test_wrong_bins(bins):
    assert "'bins' parameter of SMOTER must be" in message(SMOTER(bins), *tailed())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda y: np.where(np.arange(300) == 7, np.nan, y), "missing value in row 7"),
        (lambda y: np.where(np.arange(300) == 7, np.inf, y), "infinity .* in row 7"),
        (lambda y: [None, *y[1:]], "missing value in row 0"),
        (lambda y: y.astype(str), "takes numbers as y"),
        (lambda y: y > 1, "takes numbers as y"),
        (lambda y: y.astype(int).astype("M8[D]").tolist(), "takes numbers as y"),
        (lambda y: np.c_[y, y], r"one number a row .* \(300, 2\)"),
        (lambda y: 0 * y + 3, r"only one value \(3\)"),
    ],
)
def test_wrong_targets(change, expected):
    X, y = tailed()
    assert re.search(expected, message(SMOTER(), X, change(y)))


@pytest.mark.parametrize("method", [SMOTE, ADASYN, TomekLinks])
@pytest.mark.parametrize(
    "y",
    [
        tailed()[1],
        np.linspace(0, 1, 300),
        np.append(np.linspace(0, 1, 298), [-50, 50]),
        np.arange(300) ** 2,
    ],
    ids=["tails", "no outlier", "lone outliers", "whole numbers"],
)
def test_class_samplers_advise_a_call_that_works(method, y):
    X, _ = tailed()
    call = re.search(r"use (SMOTER\(.*\))", message(method(), X, y))[1]
    assert len(eval(call).fit_resample(X, y)[1]) > len(y)


def test_smote_advises_it_for_abalones_rings(shared_data):
    table = np.loadtxt(shared_data / "abalone.csv", delimiter=",", usecols=range(1, 9))
    assert "use SMOTER()" in message(SMOTE(), table[:, :-1], table[:, -1].astype(int))
