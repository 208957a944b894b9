"""Text and category columns, `exclude` and `missing`, in every method that measures."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpusmote as g
from tests.reference import same_bits

from .helpers import SAMPLERS, blobs, nearest, squared

MEASURING = [
    *("SMOTE", "Borderline1", "Borderline2", "ADASYN", "SVMSMOTE", "KMeansSMOTE"),
    *("Tomek", "ENN", "SMOTEENN", "SMOTETomek"),
]
every_method = pytest.mark.parametrize("name", MEASURING)
NUMBERS = ["a", "b", "c", "d"]


def mixed(counts=(90, 40)):
    X, y = blobs(counts)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(X * [1, 2, 3, 1], columns=NUMBERS)
    frame.insert(1, "town", rng.choice(["Ayr", "Bath", "Cork"], len(y), p=[0.6, 0.3, 0.1]))
    frame["grade"] = pd.Categorical(rng.choice(["1", "2", None], len(y)))
    return frame, y


def one_hot(frame, rows):
    """Numbers whose plain distance is the mixed one, with the penalty that these rows give."""
    penalty = np.median(frame[NUMBERS].to_numpy()[rows].std(axis=0))
    indicators = pd.get_dummies(frame[["town", "grade"]], dummy_na=True).to_numpy(float)
    return np.hstack([frame[NUMBERS], indicators * penalty / np.sqrt(2)])


def with_gaps(counts=(70, 20, 30)):
    X, y = blobs(counts)
    X[np.random.default_rng(2).random(X.shape) < 0.2] = np.nan
    return X, y


def assert_same_parents(ours, theirs):
    for found, expected in zip(ours.provenance_, theirs.provenance_, strict=True):
        assert_array_equal(found, expected)


def expected_with_gaps(X, provenance):
    seed, neighbor = X[provenance.seed], X[provenance.neighbor]
    return np.where(np.isnan(neighbor), seed, seed + provenance.step[:, None] * (neighbor - seed))


def test_neighbours_are_those_of_the_mixed_distance():
    frame, y = mixed((90, 40, 25))
    sampler = g.SMOTE(random_state=0, scale=None)
    sampler.fit_resample(frame, y)
    seed, neighbor, _, new = sampler.provenance_
    for code in (1, 2):
        own = np.flatnonzero(y == code)
        distances, chosen = squared(one_hot(frame, own)), new & (y[seed] == code)
        assert chosen.any()
        for row, other in zip(seed[chosen], neighbor[chosen], strict=True):
            assert other in nearest(distances, row, own, 5)


@every_method
def test_a_new_row_has_its_seeds_categories(name):
    frame, y = mixed()
    sampler = SAMPLERS[name]()
    out, _ = sampler.fit_resample(frame, y)
    seed, neighbor, step, _ = sampler.provenance_
    text, X = ["town", "grade"], frame[NUMBERS].to_numpy()
    pd.testing.assert_frame_equal(out[text], frame[text].iloc[seed].reset_index(drop=True))
    assert_allclose(out[NUMBERS], X[seed] + step[:, None] * (X[neighbor] - X[seed]))


@pytest.mark.parametrize(
    "name", ["Borderline1", "Borderline2", "ADASYN", "SVMSMOTE", "Tomek", "ENN"]
)
def test_methods_that_look_across_classes_use_that_distance(name):
    frame, y = mixed()
    ours, theirs = SAMPLERS[name](scale=None), SAMPLERS[name]()
    ours.fit_resample(frame, y)
    theirs.fit_resample(one_hot(frame, y == 1), y)
    assert_same_parents(ours, theirs)


@pytest.mark.filterwarnings("ignore:SMOTENC's vote")
def test_smote_has_smotencs_numbers_even_with_ties():
    frame, y = mixed()
    frame[NUMBERS] = frame[NUMBERS].round()
    ours, _ = g.SMOTE(random_state=0, scale=None).fit_resample(frame, y)
    theirs, _ = g.SMOTENC("auto", random_state=0).fit_resample(frame, y)
    pd.testing.assert_frame_equal(ours[NUMBERS], theirs[NUMBERS])


@every_method
def test_each_container_gives_the_same_rows(name):
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    frame, y = mixed()
    frame["grade"] = ("grade " + frame["grade"].astype(object).fillna("none")).astype("category")
    frame.loc[::7, "a"] = np.nan
    frame["id"] = [f"{i}" for i in range(len(y))]
    results = []
    for X in (frame, pl.from_pandas(frame), pa.table(frame), frame.to_numpy()):
        sampler = SAMPLERS[name](missing="keep", exclude=[-1])
        out, _ = sampler.fit_resample(X, y)
        out = out.to_pandas() if hasattr(out, "to_pandas") else out
        results.append(pd.DataFrame(out, columns=frame.columns).astype(frame.dtypes))
    for found in results[1:]:
        pd.testing.assert_frame_equal(found, results[0], check_categorical=False)


def test_cleaning_a_mixed_table_does_not_depend_on_its_order():
    frame, y = mixed()
    frame[NUMBERS] = frame[NUMBERS].round() / 10
    frame.loc[::5, "b"] = np.nan
    order = np.random.default_rng(0).permutation(len(y))
    first, second = (g.EditedNearestNeighbours(missing="keep") for _ in range(2))
    first.fit_resample(frame, y)
    second.fit_resample(frame.iloc[order], y[order])
    assert sorted(order[second.sample_indices_]) == sorted(first.sample_indices_)


@pytest.mark.parametrize("cells", [["1.5", "2"], ["1.5", "?", "7"], [*map(str, range(60)), "unk"]])
def test_numbers_held_as_text_stay_an_error_whose_advice_works(cells):
    frame, y = mixed()
    frame["price"] = np.resize(cells, len(y))
    with pytest.raises(TypeError, match=r"as text in column 'price'.*category type, or name it in"):
        g.SMOTE().fit_resample(frame, y)
    g.SMOTE(exclude="price").fit_resample(frame, y)
    g.SMOTE().fit_resample(frame.astype({"price": "category"}), y)


def test_levels_that_mostly_look_like_numbers_are_categories():
    frame, y = mixed()
    frame["children"] = np.resize(["0", "1", "2", "3+"], len(y))
    out, _ = g.SMOTE().fit_resample(frame, y)
    assert set(out["children"]) == {"0", "1", "2", "3+"}


@every_method
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_an_excluded_column_is_copied_and_changes_nothing_else(name, metric, wrap):
    X, y = blobs()
    ids = np.arange(len(y)) * 1e6
    ids[::9], ids[1::9] = np.nan, np.inf
    ours, theirs = SAMPLERS[name](metric=metric, exclude=[1]), SAMPLERS[name](metric=metric)
    out, _ = ours.fit_resample(wrap(np.insert(X, 1, ids, axis=1)), y)
    expected, _ = theirs.fit_resample(wrap(X), y)
    out, expected = (a.toarray() if sparse.issparse(a) else np.asarray(a) for a in (out, expected))
    assert_array_equal(np.delete(out, 1, axis=1), expected)
    assert_array_equal(out[:, 1], ids[ours.provenance_.seed])


@pytest.mark.filterwarnings("ignore:SMOTEN.*vote")
@pytest.mark.parametrize("kind", [g.SMOTEN, lambda **p: g.SMOTENC("auto", **p)])
def test_an_excluded_column_has_no_vote(kind):
    frame, y = mixed()
    notes = frame.assign(note=[[i % 3] for i in range(len(y))], shop=np.resize(["x", "y"], len(y)))
    notes = notes[["shop", *frame.columns, "note"]]
    sampler = kind(random_state=0, exclude=["note", "shop"])
    out, _ = sampler.fit_resample(notes, y)
    pd.testing.assert_frame_equal(
        out[frame.columns], kind(random_state=0).fit_resample(frame, y)[0]
    )
    for name in ("note", "shop"):
        assert out[name].tolist() == notes[name].iloc[sampler.provenance_.seed].tolist()


def test_wrong_values_of_exclude_are_named():
    frame, y = mixed()
    for exclude, message in [
        (["zip"], r"exclude names \['zip'\]"),
        ([True], "1 flags for 6 columns"),
        (1.5, "exclude must be None, or a list"),
        (frame.columns, "leaves none to measure"),
    ]:
        with pytest.raises(ValueError, match=message):
            g.SMOTE(exclude=exclude).fit_resample(frame, y)


def test_a_number_that_is_one_columns_name_and_anothers_position_is_refused():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=[0, 2, 3, 4])
    with pytest.raises(ValueError, match=r"X.columns.isin\(\[2\]\)"):
        g.SMOTE(exclude=[2]).fit_resample(frame, y)
    out, _ = g.SMOTE(exclude=frame.columns.isin([2])).fit_resample(frame, y)
    assert set(out[2]) == set(frame[2])


def test_exclude_and_missing_reach_the_steps_that_are_given():
    X, y = with_gaps()
    default = g.SMOTEENN(random_state=0, exclude=[0], missing="keep")
    enn = g.EditedNearestNeighbours(sampling_strategy="all")
    for other in (
        g.SMOTEENN(smote=g.SMOTE(random_state=0), enn=enn, exclude=[0], missing="keep"),
        g.SMOTEENN(smote=g.SMOTE(random_state=0, exclude=[0], missing="keep")),
    ):
        assert_array_equal(other.fit_resample(X, y)[0], default.fit_resample(X, y)[0])


def test_a_step_is_given_no_parameter_that_it_lacks():
    step, _ = g.SMOTEENN(smote=g.SMOTEN(), exclude=[0], missing="keep").make_steps()
    assert vars(step) == vars(g.SMOTEN(exclude=[0]))


@pytest.mark.parametrize("name", MEASURING[:-2])
@pytest.mark.parametrize("scale", [None, "standard"])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_a_new_row_lacks_what_its_seed_lacks_whatever_the_container(name, scale, wrap):
    X, y = with_gaps()
    ours, theirs = (SAMPLERS[name](scale=scale, missing="keep") for _ in range(2))
    out, _ = ours.fit_resample(wrap(X), y)
    theirs.fit_resample(pd.DataFrame(X), y)
    assert_same_parents(ours, theirs)
    out = out.toarray() if sparse.issparse(out) else out
    assert_allclose(out, expected_with_gaps(X, ours.provenance_))


@pytest.mark.parametrize("share", [0.3, 0.95])
def test_a_gap_is_filled_from_another_row_of_its_class(share):
    """The last column is missing in a whole class, and so comes from the other classes."""
    X, y = blobs((300, 60, 90))
    gappy = np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)
    gappy[y == 1, -1] = np.nan
    with g.SMOTE(missing="keep").prepare(gappy, y) as problem:
        filled = problem.host_values()
    assert_array_equal(filled[gappy == gappy], X[gappy == gappy])
    for (row, column), value in np.ndenumerate(filled):
        own = gappy[y == y[row], column]
        assert value in (gappy[:, column] if np.isnan(own).all() else own)
    assert len(np.unique(filled[y == 0, 0])) == np.count_nonzero(~np.isnan(gappy[y == 0, 0]))


@pytest.mark.parametrize("sampler", [g.SMOTE, g.NearMiss, g.EditedNearestNeighbours, g.TomekLinks])
def test_a_gap_makes_a_row_no_nearer(sampler):
    """A tenth of the rows lack most of their cells. At the median they would be most neighbours."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 30)), (rng.random(4000) < 0.2).astype(int)
    is_gappy = rng.random(len(X)) < 0.1
    X[is_gappy[:, None] & (rng.random(X.shape) < 0.8)] = np.nan
    (sampler := sampler(missing="keep")).fit_resample(X, y)
    _, neighbor, _, is_new = sampler.provenance_
    chosen = neighbor[is_new] if is_new.any() else neighbor[y[neighbor] == 0]
    assert 0.07 < is_gappy[chosen].mean() < 0.15


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
def test_cleaning_rows_with_gaps_depends_on_no_order_or_shift(wrap):
    X, y = with_gaps((200, 60, 90))
    order, cleaner = np.random.default_rng(1).permutation(len(y)), g.TomekLinks(missing="keep")
    cleaner.fit_resample(X, y)
    kept = cleaner.sample_indices_
    cleaner.fit_resample(wrap(X[order] + np.arange(X.shape[1])), y[order])
    assert len(kept) < len(y) and sorted(order[cleaner.sample_indices_]) == sorted(kept)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean", "datetime64[s]", "object"])
def test_nulls_of_each_type_follow_the_seed(dtype, metric, is_sparse):
    X, y = blobs()
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 0) if is_sparse else float)
    values = pd.Series(np.arange(len(y)) % (2 if dtype == "boolean" else 50))
    frame["gaps"] = given = values.astype(dtype).mask(np.arange(len(y)) % 3 == 0)
    sampler = g.SMOTE(random_state=0, missing="keep", metric=metric, scale="standard")
    out, _ = sampler.fit_resample(frame, y)
    seed, neighbor, _, _ = sampler.provenance_
    assert out["gaps"].dtype == given.dtype
    assert_array_equal(out["gaps"].isna(), given.isna().iloc[seed])
    lacks = given.isna().to_numpy()
    only_neighbor = lacks[neighbor] & ~lacks[seed]
    assert only_neighbor.any()
    assert out["gaps"][only_neighbor].tolist() == given.iloc[seed[only_neighbor]].tolist()


def test_a_column_with_no_number_at_all_changes_no_neighbour():
    X, y = blobs()
    padded = np.insert(X, 0, np.nan, axis=1)
    out, _ = g.SMOTE(random_state=0, missing="keep", scale="robust").fit_resample(padded, y)
    assert np.isnan(out[:, 0]).all()
    assert_array_equal(out[:, 1:], g.SMOTE(random_state=0, scale="robust").fit_resample(X, y)[0])


def test_missing_is_refused_by_default_and_infinity_always():
    X, y = with_gaps()
    with pytest.raises(ValueError, match="pass missing='keep'"):
        g.SMOTE().fit_resample(X, y)
    row = np.flatnonzero(y == 1)[3]
    X[row, 2] = -np.inf
    with pytest.raises(ValueError, match=f"infinity in row {row}, column 2"):
        g.SMOTE(missing="keep").fit_resample(X, y)


def test_batches_and_pickles_keep_gaps_and_categories():
    frame, y = mixed()
    frame.loc[::4, "c"] = np.nan
    sampler = g.SMOTE(random_state=0, missing="keep", exclude=["d"])
    expected, _ = sampler.fit_resample(frame, y)
    assert_same_parents(pickle.loads(pickle.dumps(sampler)), sampler)
    batches = pickle.loads(pickle.dumps(sampler.batches(frame, y, 50, shuffle=False)))
    pd.testing.assert_frame_equal(pd.concat([X for X, _ in batches], ignore_index=True), expected)


@every_method
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_gpu_gives_the_same_bits(cupy, name, metric):
    X, y = with_gaps()
    X = X.astype(np.float32)
    params = {"missing": "keep", "exclude": [2], "metric": metric}
    expected, _ = SAMPLERS[name](device="cpu", **params).fit_resample(X, y)
    found, _ = SAMPLERS[name](**params).fit_resample(cupy.asarray(X), y)
    assert same_bits(cupy.asnumpy(found), expected)

    frame, y = mixed()
    frame["e"] = pd.Series(np.arange(len(y)) % 7, dtype="Int16").mask(frame["a"] > 1)
    cpu, gpu = (SAMPLERS[name](device=d, **params).fit_resample(frame, y) for d in ("cpu", "cuda"))
    pd.testing.assert_frame_equal(gpu[0], cpu[0], check_exact=True)


@pytest.mark.parametrize(
    ("kind", "advised"),
    [(g.SMOTEN, "RandomOverSampler"), (lambda **p: g.SMOTENC("auto", **p), "SMOTE")],
)
def test_a_vote_that_halves_a_level_warns_and_the_advice_keeps_it(kind, advised):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [900, 300])
    frame = pd.DataFrame(rng.integers(0, 6, (len(y), 12)).astype(float)).add_prefix("x")
    frame["sex"] = rng.choice(["f", "m"], len(y), p=[0.1, 0.9])
    with pytest.warns(UserWarning, match=f"'f' in column 'sex' falls .* {advised}") as caught:
        out, _ = kind(random_state=0).fit_resample(frame, y)
    share = (frame["sex"][y == 1] == "f").mean()
    assert len(caught) == 1 and caught[0].filename == __file__
    assert (out["sex"][len(y) :] == "f").mean() < share / 2
    out, _ = getattr(g, advised)(random_state=0).fit_resample(frame, y)
    assert (out["sex"][len(y) :] == "f").mean() == pytest.approx(share, abs=0.03)

    with warnings.catch_warnings(action="error"):
        kind(random_state=0).fit_resample(frame.assign(sex=np.resize(["f", "m"], len(y))), y)


def test_horse_colic(shared_data):
    frame = pd.read_csv(shared_data / "horse-colic.csv", header=None, na_values="?")
    y = frame.pop(23)
    sampler = g.SMOTE(random_state=0, missing="keep", exclude=[2], scale="standard")
    out, labels = sampler.fit_resample(frame, y)
    seed = sampler.provenance_.seed
    assert labels.value_counts().nunique() == 1
    assert_array_equal(out.isna(), frame.isna().iloc[seed])
    assert_array_equal(out[2], frame[2].iloc[seed])
