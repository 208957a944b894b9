"""What each sampler moves to and from a GPU, and how often it asks for memory."""

import functools
import gc

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

import gpusmote
from gpusmote import SMOTE, SMOTEENN, SMOTENC
from gpusmote.core.plan import ClassPlan
from tests import real_data
from tests.reference import imbalanced, same_bits

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CLEANERS = [
    ("EditedNearestNeighbours", {}),
    ("EditedNearestNeighbours", {"kind_sel": "mode", "scale": "standard"}),
    ("RepeatedEditedNearestNeighbours", {}),
    ("AllKNN", {}),
    ("TomekLinks", {}),
    ("NeighbourhoodCleaningRule", {}),
    ("CondensedNearestNeighbour", {}),
    ("OneSidedSelection", {}),
    *(("NearMiss", {"version": version}) for version in (1, 2, 3)),
]
OTHERS = [
    *((name, {}) for name in ("SMOTE", "ADASYN", "BorderlineSMOTE", "SVMSMOTE", "KMeansSMOTE")),
    *((name, {}) for name in ("SMOTEN", "SMOTEENN", "SMOTETomek", "ClusterCentroids")),
    ("SMOTE", {"scale": "robust", "metric": "cosine"}),
    ("BorderlineSMOTE", {"kind": "borderline-2"}),
    ("SMOTENC", {"categorical_features": [6, 7]}),
]


def each(samplers):
    ids = ["-".join([name, *map(str, params.values())]) for name, params in samplers]
    return pytest.mark.parametrize(("name", "params"), samplers, ids=ids)


def build(name, params, device):
    sampler = getattr(gpusmote, name)(**params, device=device)
    return sampler.set_params(random_state=0) if "random_state" in vars(sampler) else sampler


@pytest.fixture(params=["scanned", "tied"])
def data(request, cupy, monkeypatch):
    """Two classes that a scan searches, or three with copies and ties, which an engine does."""
    is_tied, rng = request.param == "tied", np.random.default_rng(0)
    counts = (600, 250, 150) if is_tied else (900, 100)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = (rng.normal(size=(len(y), 8)) + 0.7 * y[:, None]).astype(np.float32)
    X[:, 6:] = rng.integers(0, (2, 3), (len(y), 2))
    if is_tied:
        request.getfixturevalue("large")
        monkeypatch.setattr("gpusmote.neighbors.engines._suits_faiss", lambda *_: False)
        X = np.round(0.6 * X) + 9
    return X, y


@each(CLEANERS + OTHERS)
def test_a_host_frame_gives_the_cpus_bits(data, name, params):
    (X, y), sampler = data, build(name, params, "cuda")
    made = sampler.fit_resample(pd.DataFrame(X), y)[0]
    assert sampler.device_ == "cuda:0"
    assert same_bits(made.to_numpy(), build(name, params, "cpu").fit_resample(X, y)[0])


@each(CLEANERS)
def test_gpu_data_gives_the_cpus_bits(cupy, data, name, params):
    made = build(name, params, "auto").fit_resample(*map(cupy.asarray, data))[0]
    assert same_bits(made.get(), build(name, params, "cpu").fit_resample(*data)[0])


@each(CLEANERS + OTHERS)
def test_host_rows_go_up_once(emulated, data, name, params):
    X, y = data
    build(name, params, "cuda").fit_resample(pd.DataFrame(X), y)
    assert emulated.transferred("to_device") <= 1.1 * X.nbytes + 24 * len(X)
    assert len(emulated.allocations) <= 5 + 2  # Proving that the GPU works takes two.


@each(CLEANERS)
def test_only_labels_and_chosen_rows_leave_the_device(cupy, emulated, data, name, params):
    given = list(map(cupy.asarray, data))
    emulated.clear()
    build(name, params, "auto").fit_resample(*given)
    assert max(map(emulated.transferred, ("to_device", "to_host"))) <= 24 * len(data[0])


@pytest.mark.parametrize("is_foreign", [False, True])
@each([CLEANERS[2], CLEANERS[6], *OTHERS])
def test_work_space_is_a_few_allocations(cupy, emulated, data, name, params, is_foreign):
    emulated.foreign_bytes = 0 if is_foreign else None
    given, sampler = list(map(cupy.asarray, data)), build(name, params, "auto")
    SMOTE().fit(*given)
    emulated.clear()
    sampler.fit_resample(*given)
    outputs = 2 * max(1, len(sampler.traits.steps))
    assert len(emulated.allocations) - outputs <= 5


def test_the_arena_of_a_large_call_has_a_few_slabs_and_is_handed_back(cupy, emulated):
    emulated.faiss_gpu = False
    given = list(map(cupy.asarray, imbalanced((4000, 2700), d=16)))
    SMOTE().fit(*given)
    gc.collect()
    emulated.clear()
    before = emulated.used_bytes[0]
    made = SMOTEENN().fit_resample(*given)
    assert len(emulated.allocations) - 4 <= 5 and sum(emulated.allocations) > 4 << 20
    assert emulated.used_bytes[0] - before <= sum(array.nbytes + 512 for array in made)


@pytest.mark.parametrize("counts", [(900, 100), (3000, 492)])
def test_a_small_call(cupy, emulated, counts):
    given, sampler = list(map(cupy.asarray, imbalanced(counts, 30))), SMOTE(random_state=0)
    sampler.fit_resample(*given)
    emulated.clear()
    sampler.fit_resample(*given)
    assert len(emulated.launches + emulated.operations) <= 10 and len(emulated.syncs) <= 3


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_a_small_call_notices_extreme_values(cupy, scale):
    X, y = imbalanced()
    made = SMOTE(random_state=0).fit_resample(cupy.asarray(X * scale), y)[0]
    assert same_bits(made.get(), SMOTE(random_state=0).fit_resample(X * scale, y)[0])
    X[np.flatnonzero(y)[-1], 2] = np.nan
    with pytest.raises(ValueError, match=f"in row {np.flatnonzero(y)[-1]}, column 2"):
        SMOTE().fit_resample(cupy.asarray(X), y)


def with_categories(n_levels):
    """A sampler, X and y. One category has a column of codes, and another is one-hot."""
    (X, y), rng = imbalanced((900, 100), 5), np.random.default_rng(0)
    X = np.column_stack([X, rng.integers(0, 9, 1000), np.eye(n_levels)[np.arange(1000) % n_levels]])
    return SMOTENC(range(5, X.shape[1]), random_state=0), X, y


@pytest.mark.parametrize("n_levels", [3, 40])
def test_smotenc_on_a_small_class(cupy, n_levels):
    sampler, X, y = with_categories(n_levels)
    made = sampler.fit_resample(cupy.asarray(X), cupy.asarray(y))[0]
    assert same_bits(made.get(), sampler.fit_resample(X, y)[0])


@pytest.mark.parametrize("n_levels", [3, 40])
def test_the_launches_of_smotenc_do_not_grow_with_its_levels(cupy, emulated, n_levels):
    sampler, X, y = with_categories(n_levels)
    given = cupy.asarray(X), cupy.asarray(y)
    sampler.fit(*given)
    emulated.clear()
    sampler.fit_resample(*given)
    assert len(emulated.launches + emulated.operations) <= 30


def mixed_frame(n=3300):
    """Blocks of several types, with nulls, and a category of many levels."""
    rng = np.random.default_rng(0)
    counts = pd.array(rng.integers(0, 50, n), "Int32")
    counts[rng.random(n) < 0.1] = pd.NA
    columns = {
        "size": rng.normal(size=n).astype(np.float32),
        "town": pd.Categorical(rng.zipf(1.3, n) % 400),
        "count": counts,
        "when": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 10**6, n), "s"),
        "weight": rng.normal(size=n),
    }
    return pd.DataFrame(columns), (rng.random(n) < 0.2).astype(int)


@pytest.mark.parametrize("name", ["SMOTE", "SMOTEENN", "TomekLinks", "NearMiss"])
def test_a_frame_of_many_types(cupy, large, name):
    X, y = mixed_frame()
    params = {"missing": "keep"} | ({"engine": "native"} if name == "SMOTEENN" else {})
    made = build(name, params, "cuda").fit_resample(X, y)[0]
    pd.testing.assert_frame_equal(
        made, build(name, params, "cpu").fit_resample(X, y)[0], check_exact=True
    )


def test_neighbours_that_an_object_finds_need_not_have_been_sent(cupy):
    class Wider(SMOTE):
        def class_plans(self, problem, wanted):
            rare, every = problem.target.rows(1), np.arange(problem.table.n_rows)
            problem.kneighbors(rare, rare, 1)
            yield ClassPlan(1, wanted[1], rare, every, NearestNeighbors(n_neighbors=4))

    on_gpu, on_cpu = (Wider(device=device, random_state=0) for device in ("cuda", "cpu"))
    assert same_bits(on_gpu.fit_resample(*imbalanced())[0], on_cpu.fit_resample(*imbalanced())[0])


@pytest.mark.parametrize("integer", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("name", ["NearMiss", "OneSidedSelection"])
def test_a_numpy_integer_may_count_neighbours(cupy, name, integer):
    # Rows on a small grid of fractions tie, which sends NearMiss-2 to its scan.
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (300, 2)) * 0.1, rng.random(300) < 0.3
    params = {"version": 2} if name == "NearMiss" else {"random_state": 0}
    make = functools.partial(getattr(gpusmote, name), **params)
    made = make(n_neighbors=integer(3), device="cuda").fit_resample(X, y)[0]
    assert same_bits(made, make(n_neighbors=3).fit_resample(X, y)[0])


def test_a_search_that_needs_more_rows_than_were_sent_gets_them(cupy):
    class Twice(SMOTE):
        def class_plans(self, problem, wanted):
            rare = problem.target.rows(1)
            self.found_ = problem.kneighbors(rare, rare, 1), problem.nearest(rare, "k", 1)
            return super().class_plans(problem, wanted)

    on_gpu, on_cpu = (Twice(device=device, random_state=0) for device in ("cuda", "cpu"))
    assert same_bits(on_gpu.fit_resample(*imbalanced())[0], on_cpu.fit_resample(*imbalanced())[0])
    np.testing.assert_array_equal(on_gpu.found_, on_cpu.found_)


@pytest.mark.parametrize("name", ["SMOTE", "SMOTEENN"])
@pytest.mark.parametrize("data_set", ["phoneme", "mammography", "satimage"])
def test_frames_of_real_data(cupy, shared_data, data_set, name):
    X, y = real_data.load(data_set, shared_data)
    X, y = pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="label")
    if "emulator" in cupy.empty.__module__:  # It would take minutes over all rows.
        X, y = X[::4], y[::4]
    made, expected = (build(name, {}, device).fit_resample(X, y) for device in ("cuda", "cpu"))
    assert same_bits(made[0].to_numpy(), expected[0].to_numpy()) and made[1].equals(expected[1])
