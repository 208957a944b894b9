"""How columns and clusters are weighed: times, sampled statistics, and k-means' exponent."""

import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import gpusmote as g
from tests.dependencies import optional
from tests.neighbors.dated import as_pandas, dated
from tests.samplers.helpers import SAMPLERS, children

pd = optional("pandas")


def as_arrow(X, times):
    return pytest.importorskip("pyarrow").table(dict(zip("abc", X.T, strict=True), when=times))


def as_polars(X, times):
    return pytest.importorskip("polars").DataFrame(dict(zip("abc", X.T, strict=True), when=times))


FORMS = {
    "seconds": lambda X, t: as_pandas(X, t.astype("M8[s]")),
    "nanoseconds": lambda X, t: as_pandas(X, t.astype("M8[ns]")),
    "time zone": lambda X, t: as_pandas(X, pd.to_datetime(t, utc=True)),
    "period": lambda X, t: as_pandas(X, pd.to_datetime(t).to_period("D")),
    "duration": lambda X, t: as_pandas(X, (t - t.min()).astype("m8[ms]")),
    "date objects": lambda X, t: as_pandas(X, t.astype(object)),
    "pandas over Arrow": lambda X, t: as_arrow(X, t).to_pandas(types_mapper=pd.ArrowDtype),
    "sparse": lambda X, t: as_pandas(X, t).astype(dict.fromkeys("abc", pd.SparseDtype(float, 0))),
    "Arrow": lambda X, t: as_arrow(X, t.astype("M8[us]")),
    "polars": as_polars,
    "lists": lambda X, t: [[*row, day] for row, day in zip(X.tolist(), t.tolist(), strict=True)],
}


def weighed(X, times):
    days = times.astype(float)
    return np.column_stack([X, days / days.std() * np.median(X.std(axis=0))])


def parents(sampler, X, y):
    sampler.fit_resample(X, y)
    return np.array(sampler.provenance_[:2])


@pytest.mark.parametrize("form", FORMS)
def test_a_time_column_gets_the_median_spread_of_the_numbers(form):
    X, times, y = dated()
    unscaled = g.SMOTE(random_state=0, scale=None)
    seed, neighbor = found = parents(unscaled, FORMS[form](X, times), y)
    assert np.array_equal(found, parents(g.SMOTE(random_state=0), weighed(X, times), y))
    assert (abs(X[seed, 0] - X[neighbor, 0]) > 5).mean() < 0.005


@pytest.mark.parametrize("name", ["Borderline2", "ADASYN", "SVMSMOTE", "Tomek", "ENN"])
def test_other_samplers_weigh_times_alike(name):
    X, times, y = dated()
    found = parents(SAMPLERS[name](scale=None), FORMS["nanoseconds"](X, times), y)
    assert np.array_equal(found, parents(SAMPLERS[name](), weighed(X, times), y))


@pytest.mark.parametrize("name", ["SMOTE", "ENN"])
def test_times_in_a_frame_on_a_gpu(emulated, monkeypatch, name):
    from tests.containers import fake_cudf as cudf

    monkeypatch.setitem(sys.modules, "cudf", cudf.module)
    X, times, y = dated()
    frame = cudf.DataFrame.of(FORMS["nanoseconds"](X, times))
    found = parents(SAMPLERS[name](scale=None), frame, y)
    assert np.array_equal(found, parents(SAMPLERS[name](), weighed(X, times), y))


@pytest.mark.parametrize("numbers", [0, 1])
def test_the_unit_of_time_does_not_even_settle_ties(numbers):
    X, times, y = dated((2000, 900))
    found = []
    for first, second in (("s", "s"), ("ns", "ms")):
        frame = as_pandas(np.rint(X), times.astype(f"M8[{first}]")).iloc[:, 3 - numbers :]
        frame["wait"] = (np.arange(len(y)) % 7).astype("m8[D]").astype(f"m8[{second}]")
        frame["city"] = np.where(X[:, 1] > 0, "Oslo", "Rome")
        found.append(parents(g.SMOTENC("auto", random_state=0), frame, y))
    assert np.array_equal(*found)


def test_the_noise_of_shrinkage_stays_in_the_times_own_unit():
    X, times, y = dated((3000, 100))
    sampler = g.RandomOverSampler(shrinkage=1, random_state=0)
    made = sampler.fit_resample(FORMS["seconds"](X, times), y)[0]["when"].to_numpy()
    noise = (made - times[sampler.sample_indices_])[len(y) :] / np.timedelta64(1, "D")
    silverman = (4 / (6 * len(y))) ** (1 / 8)
    assert noise.std() == pytest.approx(silverman * times[y == 1].astype(float).std(), rel=0.05)


def test_the_report_finds_no_dominant_time_column():
    X, times, y = dated()
    X[:, 0] = X[::-1, 1]
    figures = g.report(g.SMOTE(), FORMS["nanoseconds"](X, times), y).to_dict()
    assert figures["classes"][1]["dominant_columns"] == {}


@pytest.mark.parametrize("scale", ["standard", "robust"])
@pytest.mark.parametrize(("n", "period"), [(1 << 17, 2), (3 << 16, 3), (1 << 18, 2)])
def test_no_period_aliases_the_sample_of_scale(n, period, scale):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n, 3)), np.zeros(n, int)
    X[np.arange(n) % period > 0, 0] *= 1000
    rare = np.sort(rng.choice(n, 500, replace=False))
    y[rare] = 1
    sampler = g.SMOTE(scale=scale, sampling_strategy={1: 3000}, random_state=0)
    sampler.fit_resample(X, y)
    seed, neighbor, _ = children(sampler)
    quartiles = np.percentile(X, [25, 75], axis=0)
    # The quartiles of an even mix of two kinds lie just where they meet, so no sample finds them.
    least = 0.5 if (scale, period) == ("robust", 2) else 0.98
    X /= X.std(axis=0) if scale == "standard" else quartiles[1] - quartiles[0]
    right = rare[cdist(X[seed], X[rare]).argsort(axis=1)[:, 1:6]]
    assert (right == neighbor[:, None]).any(axis=1).mean() > least


def shares(spreads, d, size):
    """Each cluster's share of the new rows."""
    rng = np.random.default_rng(0)
    cluster = np.repeat([0, 1, 2, 3], [size, size, size, 6 * size])
    X = rng.normal(size=(len(cluster), d)) * np.append(spreads, 1)[cluster, None]
    X[:, 0] += 1000 * cluster
    sampler = g.KMeansSMOTE(kmeans_estimator=KMeans(4, random_state=0), random_state=0)
    sampler.fit_resample(X, cluster < 3)
    return np.bincount(cluster[children(sampler)[0]], minlength=3) / (3 * size)


@pytest.mark.parametrize(
    ("widest", "d", "size"), [(1.2, 50, 300), (1.2, 50, 3000), (1.05, 700, 40), (1.7, 10, 100)]
)
def test_kmeans_smote_starves_no_cluster_and_favours_the_sparsest(widest, d, size):
    found = shares([1, 1, widest], d, size)
    assert found == pytest.approx([0.2, 0.2, 0.6], abs=0.04)
