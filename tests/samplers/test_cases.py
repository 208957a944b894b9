"""Inputs that trip SMOTE implementations."""

import tracemalloc

import numpy as np
import pytest

import gpusmote as g
from tests.dependencies import optional
from tests.samplers.helpers import OVER, SAMPLERS, blobs, children, nearest, same_bits, squared

INTERPOLATING = ["SMOTE", "SMOTENC", "Borderline1", "Borderline2", "ADASYN", "KMeansSMOTE"]
pd = optional("pandas")


def peak_bytes(sampler, X, y):
    sampler.fit_resample(*blobs())  # imports
    tracemalloc.start()
    try:
        sampler.fit_resample(X, y)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", INTERPOLATING)
def test_uint8_does_not_wrap(name):
    _, y = blobs()
    X = np.random.default_rng(0).choice(np.uint8([10, 20]), (len(y), 12))
    X_res, _ = OVER[name]().fit_resample(X, y)
    assert X_res.dtype == np.uint8 and set(X_res.ravel()) == set(range(10, 21))


@pytest.mark.parametrize("dtype", [int, bool])
def test_a_flag_keeps_its_share(dtype):
    X, y = blobs((6000, 600), d=1)
    X = pd.DataFrame({"x": X[:, 0] * 1e4, "flag": (np.arange(len(y)) % 2).astype(dtype)})
    X_res, _ = g.SMOTE(random_state=0).fit_resample(X, y)
    assert X_res["flag"][len(X) :].mean() == pytest.approx(X["flag"][y == 1].mean(), abs=0.03)


@pytest.mark.parametrize("name", ["SMOTE", "Borderline2", "ADASYN", "Tomek", "ENN"])
def test_an_offset_changes_no_neighbour(name):
    X, y = blobs((300, 200), d=20, gap=0.1)
    shifted = X + np.eye(20)[0] * 1.7e9
    first, second = SAMPLERS[name](), SAMPLERS[name]()
    first.fit_resample(shifted - np.eye(20)[0] * 1.7e9, y)
    second.fit_resample(shifted, y)
    assert all(map(same_bits, first.provenance_, second.provenance_))


@pytest.mark.parametrize("engine", ["native", "faiss"])
def test_grid_ties_go_to_the_lower_row(engine, request):
    if engine == "faiss":
        request.getfixturevalue("faiss")
    X = np.random.default_rng(0).permutation(np.argwhere(np.ones((9, 9)))).astype(float)
    y = (np.arange(81) >= 10).astype(int)
    sampler = g.SMOTE(k_neighbors=2, sampling_strategy={1: 4000}, engine=engine, random_state=0)
    sampler.fit_resample(X, y)
    distances, own = squared(X), range(10, 81)
    expected = {(seed, r) for seed in own for r in nearest(distances, seed, own, 2)}
    assert set(zip(*children(sampler)[:2], strict=True)) == expected


@pytest.mark.parametrize("name", ["SMOTE", "SMOTENC", "SMOTEN", "RandomOver"])
def test_classes_of_one_size_get_independent_draws(name):
    X, y = blobs((220, 20, 20))
    sampler = OVER[name]()
    sampler.fit_resample(X, np.sort(y))
    first, second = children(sampler)[0].reshape(2, -1)
    assert (first + 20 == second).mean() < 0.15


@pytest.mark.parametrize("name", [n for n in OVER if n not in ("RandomOver", "Shrinkage")])
def test_small_classes_are_all_named(name):
    X, y = blobs((50, 4, 2))
    sampler = OVER[name]().set_params(**{"n_neighbors" if name == "ADASYN" else "k_neighbors": 5})
    with pytest.raises(ValueError, match=r"'b' has 4, class 'c' has 2.*small_classes='shrink'"):
        sampler.fit_resample(X, np.array(list("abc"))[y])


@pytest.mark.filterwarnings("ignore:.*is a seed")
@pytest.mark.parametrize("name", [n for n in OVER if n not in ("RandomOver", "Shrinkage")])
def test_small_classes_can_shrink(name):
    X, y = blobs((50, 3, 1))
    X_res, y_res = OVER[name](small_classes="shrink").fit_resample(X, y)
    assert np.bincount(y_res).tolist() == [50] * 3 and (X_res[y_res == 2] == X[y == 2]).all()


@pytest.mark.parametrize("name", OVER)
def test_ratios(name):
    X, y = blobs((100, 20))
    assert (OVER[name](sampling_strategy=0.29).fit_resample(X, y)[1] == 1).sum() == 29
    assert same_bits(OVER[name](sampling_strategy=0.2).fit_resample(X, y)[0], X)


def test_a_ratio_already_met_by_an_under_sampler():
    X, y = blobs((100, 29))
    assert len(g.RandomUnderSampler(sampling_strategy=0.29).fit_resample(X, y)[0]) == len(X)


@pytest.mark.parametrize("name", OVER)
def test_nan_in_a_majority_row(name):
    X, y = blobs()
    row = np.flatnonzero(y == 0)[3]
    X[row, 1] = np.nan
    if name in ("SMOTE", "SMOTENC", "SMOTEN", "RandomOver", "Shrinkage"):
        X_res, _ = OVER[name]().fit_resample(X, y)
        assert same_bits(X_res[: len(X)], X) and np.isnan(X_res).sum() == 1
    else:
        with pytest.raises(ValueError, match=f"row {row}, column 1"):
            OVER[name]().fit_resample(X, y)


def test_three_dimensions():
    X, y = blobs(d=36)
    assert g.SMOTE().fit_resample(X.reshape(-1, 12, 3), y)[0].shape == (210, 12, 3)


@pytest.mark.parametrize("name", ["SMOTE", "RandomUnder", "SMOTETomek"])
@pytest.mark.parametrize("width", [2, 4])
def test_one_hot_labels_keep_their_columns(name, width):
    X, y = blobs((70, 30))
    one_hot = np.eye(width, dtype=np.float32)
    y_res = SAMPLERS[name]().fit_resample(X, one_hot[y])[1]
    assert same_bits(y_res, one_hot[SAMPLERS[name]().fit_resample(X, y)[1]])


@pytest.mark.parametrize("wrap", [np.array, lambda X: pd.DataFrame(X), np.ndarray.tolist])
def test_other_targets_are_named(wrap):
    X, y = blobs()
    with pytest.raises(ValueError, match=r"Multilabel.*one-hot"):
        g.SMOTE().fit_resample(X, wrap((X > 0).astype(int)))
    with pytest.raises(ValueError, match=r"continuous.*one-hot"):
        g.SMOTE().fit_resample(X, wrap(y + 0.5))


@pytest.mark.parametrize("as_list", [False, True])
def test_large_integers_beside_floats(as_list):
    X, y = blobs()
    ids = [2**60 + 2 * i + 1 for i in range(len(y))]
    X = pd.DataFrame({"n": ids, "x": X[:, 0]})
    sampler = g.SMOTE(random_state=0)
    X_res, _ = sampler.fit_resample(X.astype(object).to_numpy().tolist() if as_list else X, y)
    found = [row[0] for row in X_res] if as_list else X_res["n"].tolist()
    assert found[: len(ids)] == ids
    for value, seed, neighbor, step in zip(found[len(ids) :], *children(sampler), strict=True):
        assert value - ids[seed] == round(step * (ids[neighbor] - ids[seed]))


def test_a_category_of_integer_codes_is_not_interpolated():
    X, y = blobs()
    X = pd.DataFrame({"x": X[:, 0], "city": pd.Categorical(y * 10)})
    X_res, y_res = g.SMOTE().fit_resample(X, y)
    assert (
        X_res["city"].dtype == X["city"].dtype and X_res["city"].tolist() == (y_res * 10).tolist()
    )


def test_smotenc_keeps_a_class_in_its_one_city():
    rng, (_, y) = np.random.default_rng(0), blobs((200, 30))
    X = rng.integers(0, [2, 2, 9], (len(y), 3))
    X[y == 1, 2] = 7
    X_res, y_res = g.SMOTENC([2], random_state=0).fit_resample(X, y)
    assert (X_res[y_res == 1, 2] == 7).all()


def with_cities():
    X, y = blobs()
    cities = np.random.default_rng(0).choice(["Oslo", "Lima", "Pune"], len(y))
    return pd.DataFrame({"x": X[:, 0], "city": cities, "z": X[:, 1]}), y


@pytest.mark.parametrize(
    "selection",
    [
        "auto",
        ["city"],
        [-2],
        np.array([1]),
        np.array(["city"]),
        lambda: pd.Index(["city"]),
        (1,),
        [0, 1, 0],
    ],
)
def test_forms_of_categorical_features(selection):
    X, y = with_cities()
    selection = selection() if callable(selection) else selection
    mask = np.array(selection, bool) if list(selection) == [0, 1, 0] else None
    found = g.SMOTENC(selection if mask is None else mask, random_state=0).fit_resample(X, y)[0]
    pd.testing.assert_frame_equal(found, g.SMOTENC([1], random_state=0).fit_resample(X, y)[0])


def test_smotenc_memory_does_not_grow_with_levels():
    X, y = blobs((2000, 1000), d=3)
    peaks = []
    for levels in (500, 3000):
        X[:, 2] = np.arange(len(y)) % levels
        peaks.append(peak_bytes(g.SMOTENC([2], n_jobs=1), X, y))
    assert peaks[1] < 1.5 * peaks[0] and peaks[1] < 20e6


def test_smoten_memory_is_linear():
    X = np.random.default_rng(0).integers(0, 9, (24_000, 8))
    y = np.arange(len(X)) % 3 == 0
    assert peak_bytes(g.SMOTEN(n_jobs=1), X, y) < 8000**2 * 8 / 10


def test_smoten_on_adult(shared_data):
    adult = pd.read_csv(shared_data / "adult.data", header=None, skipinitialspace=True)
    X, y = adult[[1, 3, 5, 6, 7, 8, 9, 13]], adult[14]
    X_res, y_res = g.SMOTEN(random_state=0).fit_resample(X, y)
    assert y_res.value_counts().nunique() == 1 and X_res[: len(X)].equals(X)
    assert all(set(X_res[c][len(X) :]) <= set(X[c][y == ">50K"]) for c in X)


@pytest.mark.parametrize("name", ["ADASYN", "SVMSMOTE", "KMeansSMOTE"])
@pytest.mark.parametrize("count", [1, 7, 200])
def test_the_count_asked_for(name, count):
    X, y = blobs()
    assert len(OVER[name](sampling_strategy={1: 20 + count}).fit_resample(X, y)[0]) == 120 + count


@pytest.mark.parametrize("name", ["ADASYN", "Borderline1", "Borderline2"])
def test_separable_classes(name):
    X, y = blobs((400, 20), gap=50)
    sampler = OVER[name]()
    with pytest.warns(UserWarning, match="every row of that class is a seed") as caught:
        assert len(sampler.fit_resample(X, y)[0]) == 800
    assert caught[0].filename == __file__
    assert set(children(sampler)[0]) == set(np.flatnonzero(y))


def test_kmeans_smote_defaults_on_mammography(shared_data):
    data = pd.read_csv(shared_data / "mammography.csv", header=None)
    with pytest.warns(UserWarning, match="every row of that class is a seed"):
        _, y_res = g.KMeansSMOTE(random_state=0).fit_resample(data.iloc[:, :6], data[6])
    assert y_res.value_counts().tolist() == [10_923] * 2


def test_identical_rows_with_opposite_labels_are_a_link():
    sampler = g.TomekLinks(sampling_strategy="all")
    sampler.fit_resample([[1.0], [1.0], [5.0], [6.0], [20.0], [21.0]], [0, 1, 0, 0, 1, 1])
    assert sampler.sample_indices_.tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("kind", [g.SMOTEENN, g.SMOTETomek])
@pytest.mark.parametrize("smote", [g.SMOTENC([1], random_state=0), g.SMOTEN(random_state=0)])
def test_cleaning_takes_text(kind, smote):
    X, y = with_cities()
    text, coded = kind(smote=smote), kind(smote=smote)
    X_res, _ = text.fit_resample(X, y)
    coded.fit_resample(X.assign(city=X["city"].factorize()[0]).to_numpy(), y)
    assert X_res.dtypes.equals(X.dtypes)
    assert all(map(same_bits, text.provenance_, coded.provenance_))


@pytest.mark.parametrize("name", ["SMOTE", "ENN", "SMOTEENN"])
def test_provenance_carries_groups(name):
    X, y = blobs()
    groups = np.arange(len(y)) % 4
    X[:, 0] += 1000 * groups
    sampler = SAMPLERS[name](**({"k_neighbors": 1} if name == "SMOTE" else {}))
    X_res, _ = sampler.fit_resample(X, y)
    p = sampler.provenance_
    inside = groups[p.seed] == groups[p.neighbor]
    assert inside.mean() > 0.8
    assert (np.rint(X_res[:, 0] / 1000) == groups[p.seed])[inside].all()


@pytest.mark.parametrize(
    ("kind", "ratio", "expected"),
    [
        (g.SMOTE, 0.29, [29, 100, 40, 29]),
        (g.RandomOverSampler, 1.0, [100] * 4),
        (g.RandomUnderSampler, 0.25, [8, 32, 32, 20]),
        (g.RandomUnderSampler, 0.05, [8, 100, 40, 20]),
    ],
)
def test_a_ratio_holds_for_each_of_many_classes(kind, ratio, expected):
    _, y_res = kind(sampling_strategy=ratio).fit_resample(*blobs((8, 100, 40, 20)))
    assert np.bincount(y_res).tolist() == expected
