"""Each method against a brute-force statement of its rule."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.svm import SVC

import gpusmote as g
from tests.samplers.helpers import (
    blobs,
    children,
    count_other_class,
    enn_kept,
    nearest,
    same_bits,
    squared,
    tomek_kept,
    vote,
)


def check_neighbours(sampler, distances, pool_of, k):
    """Each seed's children go to its k nearest, and to all of them if it has many children."""
    seeds, neighbors, _ = children(sampler)
    for seed in set(seeds):
        used, allowed = set(neighbors[seeds == seed]), nearest(distances, seed, pool_of(seed), k)
        assert used <= set(allowed)
        assert used == set(allowed) or (seeds == seed).sum() < 16 * k


def own_class(y):
    return lambda seed: np.flatnonzero(y == y[seed])


def vote_or_seed(values, seeds_own):
    return vote(values) if len(set(values)) < len(values) else seeds_own


def mixed(levels, counts=(90, 60), seed=0):
    X, y = blobs(counts, 3, seed=seed)
    codes = np.random.default_rng(seed).integers(0, [levels, 3], (len(y), 2))
    return np.hstack([X * [1, 2, 3], codes]), y


def mixed_distances(X, amount):
    return squared(X[:, :3]) + amount**2 * (X[:, None, 3:] != X[None, :, 3:]).sum(axis=2)


@pytest.mark.parametrize("levels", [2, 48, 49, 100, 1000])
def test_smotenc(levels):
    X, y = mixed(levels, (90, 60, 40))
    sampler = g.SMOTENC([3, 4], sampling_strategy={1: 6000, 2: 4000}, random_state=0)
    X_res, _ = sampler.fit_resample(X, y)
    seeds, neighbors, _ = children(sampler)
    for label in (1, 2):
        own = np.flatnonzero(y == label)
        median = np.median(X[own, :3].std(axis=0))
        assert sampler.median_std_[label] == pytest.approx(median)
        distances = mixed_distances(X, median)
        for seed in own:
            near = nearest(distances, seed, own, 5)
            assert set(neighbors[seeds == seed]) == set(near)
            expected = list(map(vote_or_seed, X[near, 3:].T, X[seed, 3:]))
            assert (X_res[len(X) :][seeds == seed, 3:] == expected).all()


def test_smotenc_with_many_levels_on_a_gpu(cupy):
    X, y = mixed(40, (200, 150))
    sampler = g.SMOTENC([3, 4], random_state=0)
    assert same_bits(
        sampler.fit_resample(cupy.asarray(X), y)[0].get(), sampler.fit_resample(X, y)[0]
    )


def value_differences(X, y):
    """The value difference metric, in exact fractions."""
    total = np.zeros((len(X), len(X)), object)
    for column in X.T:
        shares = {
            v: [
                Fraction(int((y[column == v] == c).sum()), int((column == v).sum())) for c in set(y)
            ]
            for v in set(column)
        }
        for a, first in shares.items():
            for b, second in shares.items():
                gap = sum(abs(p - q) for p, q in zip(first, second, strict=True))
                total[np.ix_(column == a, column == b)] += gap**2
    return total


@pytest.mark.parametrize("counts", [(70, 30), (50, 25, 20, 15)])
def test_smoten(counts):
    _, y = blobs(counts)
    X = np.random.default_rng(3).integers(0, [3, 5, 7, 20], (len(y), 4))
    sampler = g.SMOTEN(sampling_strategy=dict.fromkeys(range(1, len(counts)), 3000), random_state=0)
    X_res, _ = sampler.fit_resample(X, y)
    seeds, neighbors, _ = children(sampler)
    distances, voted = value_differences(X, y), 0
    for seed in set(seeds):
        near = nearest(distances, seed, own_class(y)(seed), 6)
        found = sorted(distances[seed, list(set(neighbors[seeds == seed]))])
        assert found == list(distances[seed, near[:5]])
        if len(set(distances[seed, near])) == 6:  # rounding may order exact ties either way
            expected = list(map(vote, X[[seed, *near[:5]]].T))
            assert (X_res[len(X) :][seeds == seed] == expected).all()
            voted += 1
    assert voted > 15


@pytest.mark.parametrize("kind", ["borderline-1", "borderline-2"])
def test_borderline(kind):
    X, y = blobs()
    sampler = g.BorderlineSMOTE(
        kind=kind, m_neighbors=7, sampling_strategy={1: 2000, 2: 2000}, random_state=0
    )
    sampler.fit_resample(X, y)
    seeds, neighbors, steps = children(sampler)
    assert set(seeds) == set(
        np.flatnonzero(np.isin(count_other_class(X, y, 7), (4, 5, 6)) & (y > 0))
    )
    pool = own_class(y) if kind == "borderline-1" else lambda _: range(len(y))
    check_neighbours(sampler, squared(X), pool, 5)
    across = y[seeds] != y[neighbors]
    assert steps.min() > 0 and 0.99 < steps[~across].max() < 1
    assert 0.49 < steps[across].max() < 0.5 if kind == "borderline-2" else not across.any()


def test_adasyn():
    X, y = blobs()
    sampler = g.ADASYN(sampling_strategy={1: 1020, 2: 77}, random_state=0)
    sampler.fit_resample(X, y)
    made, weights = np.bincount(children(sampler)[0], minlength=len(y)), count_other_class(X, y, 5)
    for label, count in ((1, 1000), (2, 47)):
        own = y == label
        assert made[own].sum() == count
        assert np.abs(made[own] - count * weights[own] / weights[own].sum()).max() < 1
    check_neighbours(sampler, squared(X), own_class(y), 5)


def test_svmsmote():
    X, y = blobs((90, 40, 40), gap=1.0)
    sampler = g.SVMSMOTE(out_step=0.25, sampling_strategy={1: 3000}, random_state=0)
    sampler.fit_resample(X, y)
    seeds, _, steps = children(sampler)
    others = count_other_class(X, y, 10)
    assert set(seeds) == {r for r in SVC().fit(X, y).support_ if y[r] == 1 and others[r] < 10}
    assert np.ptp(list(Counter(seeds).values())) <= 1
    safe = others[seeds] < 5
    assert -0.25 < steps[safe].min() < -0.24 and steps[safe].max() < 0
    assert steps[~safe].min() > 0 and 0.99 < steps[~safe].max() < 1
    check_neighbours(sampler, squared(X), own_class(y), 5)


@pytest.mark.parametrize(("exponent", "power"), [("auto", 2), (3.0, 3)])
def test_kmeans_smote(exponent, power):
    rng = np.random.default_rng(0)
    # Each cluster's spread, and its rows of the two classes. The last is not dominated by class 1.
    clusters = [(1, 2, 20), (2, 5, 12), (1, 90, 10)]
    X = np.vstack([rng.normal(100 * i, s, (a + b, 2)) for i, (s, a, b) in enumerate(clusters)])
    y = np.concatenate([[0] * a + [1] * b for _, a, b in clusters])
    cluster = np.rint(X[:, 0] / 100).astype(int)
    sampler = g.KMeansSMOTE(
        kmeans_estimator=KMeans(3, random_state=0),
        density_exponent=exponent,
        sampling_strategy={1: 1042},
        random_state=0,
    )
    sampler.fit_resample(X, y)
    pools = [np.flatnonzero((cluster == c) & (y == 1)) for c in range(2)]
    sparsity = np.array([pdist(X[pool]).mean() ** power / len(pool) for pool in pools])
    made = np.bincount(cluster[children(sampler)[0]])
    assert made.sum() == 1000 and np.abs(made - 1000 * sparsity / sparsity.sum()).max() < 1
    check_neighbours(sampler, squared(X), lambda seed: pools[cluster[seed]], 2)


@pytest.mark.parametrize("options", [None, {"n_init": 3, "batch_size": 50}, {"init": "random"}])
def test_kmeans_smote_has_scikit_learns_own_clusters(options):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5003, 4)), rng.random(5003) < 0.2
    plain = MiniBatchKMeans(random_state=7, **options or {})
    sampler = g.KMeansSMOTE(
        kmeans_estimator=options and plain, cluster_balance_threshold=0.1, random_state=7
    )
    sampler.fit_resample(X, y)
    fitted = sampler.kmeans_estimator_
    assert same_bits(fitted.cluster_centers_, plain.fit(X).cluster_centers_)
    assert np.array_equal(fitted.labels_, plain.labels_)
    assert fitted.get_params() == plain.get_params()


@pytest.mark.parametrize(
    ("make", "kind", "method"),
    [
        (lambda e: g.SVMSMOTE(svm_estimator=e()), SVC, "fit"),
        (lambda e: g.KMeansSMOTE(kmeans_estimator=e(1)), KMeans, "fit_predict"),
    ],
)
def test_the_estimator_is_fitted_once(make, kind, method, monkeypatch):
    calls, real = [], getattr(kind, method)
    monkeypatch.setattr(kind, method, lambda *args: calls.append(1) or real(*args))
    make(kind).fit_resample(*blobs())
    assert len(calls) == 1


def test_shrinkage():
    X, y = blobs(d=3)
    X *= [1, 10, 0]
    sampler = g.RandomOverSampler(
        shrinkage={1: 2.0, 2: 0}, sampling_strategy={1: 20_000, 2: 60}, random_state=0
    )
    X_res, y_res = sampler.fit_resample(X, y)
    noise = (X_res - X[sampler.sample_indices_])[len(X) :]
    first = noise[y_res[len(X) :] == 1]
    expected = 2 * (4 / (5 * len(X))) ** (1 / 7) * X[y == 1].std(axis=0)
    np.testing.assert_allclose(first.std(axis=0), expected, rtol=0.03)
    standard = first[:, :2] / expected[:2]
    assert np.abs(standard.mean(axis=0)).max() < 0.03 and abs(np.corrcoef(standard.T)[0, 1]) < 0.03
    assert (np.abs(standard) > 1.96).mean() == pytest.approx(0.05, abs=0.005)
    assert not noise[len(first) :].any()


@pytest.mark.parametrize("replacement", [False, True])
def test_random_under_sampler(replacement):
    X, y = blobs((400, 200))
    sampler = g.RandomUnderSampler(replacement=replacement, random_state=0)
    assert sampler.fit_resample(X, y)[1].tolist() == [0] * 200 + [1] * 200
    drawn = sampler.sample_indices_[:200]
    assert (len(set(drawn)) < 200) == replacement and 250 < drawn.mean() < 350


@pytest.mark.parametrize("categories", [False, True])
@pytest.mark.parametrize(("kind", "rule"), [(g.SMOTEENN, enn_kept), (g.SMOTETomek, tomek_kept)])
def test_combined(kind, rule, categories):
    X, y = mixed(5)
    smote = g.SMOTENC([3, 4], random_state=0) if categories else g.SMOTE(random_state=0)
    sampler = kind(smote=smote) if categories else kind(random_state=0)
    X_res, y_res = sampler.fit_resample(X, y)
    X_over, y_over = smote.fit_resample(X, y)
    distances = mixed_distances(X_over, smote.median_std_[1]) if categories else squared(X_over)
    kept = rule(distances, y_over, {0, 1})
    assert len(kept) < len(y_over)
    assert same_bits(X_res, X_over[kept]) and same_bits(y_res, y_over[kept])
    for found, whole in zip(sampler.provenance_, smote.provenance_, strict=True):
        assert same_bits(found, whole[kept])


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (g.BorderlineSMOTE(kind="third"), "'kind' parameter"),
        (g.BorderlineSMOTE(m_neighbors=500), "m_neighbors=500 needs more than 500 rows"),
        (g.SVMSMOTE(out_step=2), "'out_step' parameter"),
        (g.RandomOverSampler(shrinkage=-1), "'shrinkage' parameter"),
        (g.RandomOverSampler(shrinkage={1: 1}), "no factor for class 2"),
        (g.SMOTENC([9]), r"names \[9\]"),
        (g.SMOTENC([[1]]), "must be 'auto', or a list"),
        (g.SMOTENC([True]), "1 flags for 4 columns"),
        (g.SMOTENC("auto"), "selects none"),
        (g.SMOTENC(range(4)), "Use SMOTEN"),
        (g.TomekLinks(sampling_strategy="200%"), "sampling_strategy for clean-sampling"),
    ],
)
def test_bad_parameters_are_named(sampler, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(*blobs())


def test_the_default_k_means_is_fitted_to_a_sample_and_labels_every_row():
    rng = np.random.default_rng(0)
    side = np.arange(210_000) % 2
    X = rng.normal(size=(len(side), 2)) + 50 * side[:, None]
    y = rng.random(len(side)) < np.where(side, 0.6, 0.01)
    sampler = g.KMeansSMOTE(kmeans_estimator=2, sampling_strategy={1: 70_000}, random_state=0)
    sampler.fit_resample(X, y)
    seeds = sampler.provenance_.seed[len(X) :]
    assert len(sampler.kmeans_estimator_.labels_) == 200_000
    assert side[seeds].all() and seeds.max() > 209_000
