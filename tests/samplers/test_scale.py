"""Which tables the default scales, and that no unit then matters."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

import gpusmote as g
from tests.samplers.helpers import SAMPLERS, blobs, children

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore:.*(found no|would remove|vote more|shortlisted)")

WITH_SCALE = {name: make for name, make in SAMPLERS.items() if "scale" in make().get_params()}
del WITH_SCALE["SMOTENC"]
# A forest may read categories itself, and then gets the table as it is.
WITH_SCALE["Hardness"] = lambda **p: g.InstanceHardnessThreshold(
    estimator=LogisticRegression(), random_state=0, **p
)


def numbers():
    X, y = blobs((90, 40))
    return pd.DataFrame(X * [1, 1000, 0.001, 30], columns=list("abcd")), y


def with_text():
    frame, y = numbers()
    return frame.assign(town=np.random.default_rng(1).choice(["Ayr", "Bath"], len(y))), y


def with_time(unit="s"):
    frame, y = numbers()
    days = np.random.default_rng(1).integers(19_000, 19_020, len(y)).astype("M8[D]")
    return frame.assign(day=days.astype(f"M8[{unit}]")), y


def parents(sampler, X, y):
    sampler.fit_resample(X, y)
    return np.column_stack(sampler.provenance_[:2])


@pytest.mark.parametrize("data", [with_text, with_time])
@pytest.mark.parametrize("name", WITH_SCALE)
def test_a_mixed_table_is_standardised_so_no_unit_matters(name, data):
    (X, y), make = data(), WITH_SCALE[name]
    found = parents(make(), X, y)
    assert_array_equal(found, parents(make(scale="standard"), X, y))
    assert_array_equal(found, parents(make(), X.assign(b=X.b / 4096, c=X.c * 1024), y))


def test_the_neighbours_are_those_of_standard_scores():
    (X, y), sampler = with_time(), g.SMOTE(random_state=0)
    sampler.fit_resample(X, y)
    values, own = X.assign(day=X.day.astype("int64")).to_numpy(), np.flatnonzero(y == 1)
    scores = (values - values.mean(axis=0)) / values.std(axis=0)
    nearest = own[NearestNeighbors(n_neighbors=5).fit(scores[own]).kneighbors()[1]]
    seed, neighbor, _ = children(sampler)
    assert (nearest[own.searchsorted(seed)] == neighbor[:, None]).any(axis=1).all()


def test_plain_numbers_vectors_and_smotenc_are_left_as_they_are():
    X, y = with_text()
    with_vectors = X.assign(embedding=list(blobs((90, 40), seed=3)[0]))
    for make, table in [
        (SAMPLERS["SMOTE"], X.drop(columns="town")),
        (SAMPLERS["SMOTE"], with_vectors),
        (lambda **p: SAMPLERS["SMOTE"](exclude=["town"], **p), X),
        (lambda **p: SAMPLERS["SMOTE"](metric="cosine", **p), X),
        (lambda **p: g.SMOTENC("auto", random_state=0, **p), X),
    ]:
        found = parents(make(), table, y)
        assert_array_equal(found, parents(make(scale=None), table, y))
        assert not np.array_equal(found, parents(make(scale="standard"), table, y))


@pytest.mark.parametrize("scale", ["auto", None, "standard", "robust"])
def test_the_unit_of_a_time_breaks_no_tie_differently(scale):
    found = []
    for unit in ("s", "ms", "us", "ns"):
        X, y = with_time(unit)
        X = X[["day"]].assign(count=y * 3)
        found.append(parents(g.SMOTE(scale=scale, random_state=0), X, y))
    for other in found[1:]:
        assert_array_equal(other, found[0])


@pytest.mark.parametrize("name", ["SMOTE", "ENN"])
def test_the_unit_of_a_mostly_zero_column_does_not_matter_to_robust_scaling(name):
    X, y = blobs((90, 40))
    X[np.random.default_rng(0).random(len(X)) < 0.8, 0] = 0
    found = [
        parents(SAMPLERS[name](scale="robust"), X * [unit, 1, 1, 1], y) for unit in (1e-3, 1, 1e3)
    ]
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[2], found[1])


@pytest.mark.parametrize(
    ("first", "own", "expected"),
    [
        (g.SMOTE(scale=None), "auto", None),
        (g.SMOTE(scale="robust"), "auto", "robust"),
        (g.SMOTE(scale="robust"), None, "robust"),
        (g.SMOTE(scale="robust"), "standard", "standard"),
        (g.RandomOverSampler(), "auto", "auto"),
    ],
)
def test_a_cleaner_follows_its_over_samplers_scale(first, own, expected):
    sampler = g.SMOTETomek(smote=first, scale=own)
    sampler.fit_resample(*with_text())
    assert sampler.tomek_.scale == expected


def test_batches_follow_the_default():
    X, y = with_text()
    batches = g.SMOTE(random_state=0).batches(X, y, 50, shuffle=False)
    expected = parents(g.SMOTE(random_state=0, scale="standard"), X, y)
    assert_array_equal(np.column_stack(batches.provenance()[:2]), expected)


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_pickle_keeps_its_scale_even_from_a_release_that_had_none(is_stored):
    old = g.SMOTE(random_state=0, scale=None)
    expected = parents(old, *with_text())
    if not is_stored:
        del old.scale
    loaded = pickle.loads(pickle.dumps(old))
    assert loaded.get_params()["scale"] is None
    assert_array_equal(parents(loaded, *with_text()), expected)


@pytest.mark.parametrize("scale", ["auto", "robust"])
@pytest.mark.parametrize("name", ["SMOTE", "ENN"])
def test_a_gpu_scales_times_and_mostly_zero_columns_alike(name, scale, cupy):
    X, y = with_time()
    X["a"] = X["a"].where(X["a"] > 1.5, 0)
    on_cpu, on_gpu = (SAMPLERS[name](scale=scale, device=device) for device in ("cpu", "cuda"))
    assert_array_equal(parents(on_gpu, X, y), parents(on_cpu, X, y))
    if scale == "robust":
        X = X.drop(columns="day").to_numpy()
        assert_array_equal(parents(on_gpu, cupy.asarray(X), y), parents(on_cpu, X, y))
