"""A column of vectors gives the rows of the bare array, and comes back in its own type."""

import json
import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer

import gpusmote
from gpusmote import SMOTE, SMOTENC, RandomOverSampler, RandomUnderSampler
from gpusmote.pipeline import make_pipeline
from tests.containers import fake_cudf

pl = pytest.importorskip("polars")

N, D = 90, 6
rng = np.random.default_rng(0)
y = rng.permutation([1] * 25 + [0] * (N - 25))
BARE = (rng.normal(size=(N, D)) + y[:, None]).astype(np.float32)
FLOAT = pa.float32()


def arrow(dtype):
    return lambda rows: pa.table({"v": pa.array(rows, dtype)})


def sliced_chunks(rows):
    whole = pa.array([[9.0], *rows, None], pa.list_(FLOAT))
    return pa.table({"v": pa.chunked_array([whole[1:40], whole[40:40], whole[40:-1]])})


def polars_chunks(rows):
    whole = pl.DataFrame({"v": [[9.0], *rows, None]}, {"v": pl.List(pl.Float32)})
    return pl.concat([whole[1:40], whole[40:-1]], rechunk=False)


def tensors(rows):
    storage = pa.array(rows, pa.list_(FLOAT, D))
    return pa.table({"v": pa.fixed_shape_tensor(FLOAT, [2, 3]).wrap_array(storage)})


def arrays(rows):
    return pd.DataFrame({"v": [None if r is None else np.array(r, np.float32) for r in rows]})


RAGGED = {
    "list": arrow(pa.list_(pa.field("element", FLOAT))),
    "large_list": arrow(pa.large_list(FLOAT)),
    "sliced chunks": sliced_chunks,
    "record batch": lambda rows: arrow(pa.list_(FLOAT))(rows).to_batches()[0],
    "polars List": lambda rows: pl.DataFrame({"v": rows}, {"v": pl.List(pl.Float32)}),
    "polars chunks": polars_chunks,
    "pandas arrays": arrays,
    "pandas Arrow": lambda rows: sliced_chunks(rows).to_pandas(types_mapper=pd.ArrowDtype),
}
FRAMES = RAGGED | {
    "fixed_size_list": arrow(pa.list_(FLOAT, D)),
    "tensor": tensors,
    "polars Array": lambda rows: pl.DataFrame({"v": rows}, {"v": pl.Array(pl.Float32, D)}),
}
each_frame = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)


def cells(column):
    if hasattr(column, "to_pylist"):
        return column.to_pylist()
    found = [None if cell is pd.NA else cell for cell in column.to_list()]
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in found]


def matrix(column):
    return np.array(cells(column), np.float32).reshape(len(column), -1)


def types(frame):
    return frame.dtypes.tolist() if isinstance(frame, pd.DataFrame) else frame.schema


def beside(frame, **columns):
    """The frame with more columns. One named "first" goes before the vectors."""
    names = sorted(["v", *columns], key=lambda name: name != "first")
    if isinstance(frame, pd.DataFrame):
        return frame.assign(**columns)[names]
    if isinstance(frame, pl.DataFrame):
        return frame.with_columns(pl.Series(*item) for item in columns.items()).select(names)
    for name, values in columns.items():
        frame = frame.append_column(name, pa.array(values))
    return frame.select(names)


@each_frame
@pytest.mark.parametrize("kind", [SMOTE, RandomOverSampler, RandomUnderSampler])
def test_a_frame_or_series_of_vectors_gives_the_rows_of_the_array(make, kind):
    X, sampler = make(BARE.tolist()), kind(random_state=0)
    expected, labels = sampler.fit_resample(BARE, y)
    out, y_out = sampler.fit_resample(X, y)
    assert type(out) is type(X) and types(out) == types(X)
    assert np.array_equal(matrix(out["v"]), expected) and np.array_equal(y_out, labels)
    assert sampler.n_features_in_ == 1 and sampler.feature_names_in_.tolist() == ["v"]
    series, _ = sampler.fit_resample(X["v"], y)
    assert type(series) is type(X["v"]) and np.array_equal(matrix(series), expected)


def samplers():
    names = "SMOTE BorderlineSMOTE ADASYN SVMSMOTE SMOTEENN SMOTETomek TomekLinks NearMiss"
    yield from (getattr(gpusmote, name)() for name in names.split())
    yield SMOTE(scale="robust")
    yield RandomOverSampler(shrinkage=1.0)
    yield gpusmote.ClusterCentroids()
    yield gpusmote.KMeansSMOTE(kmeans_estimator=3, k_neighbors=2, cluster_balance_threshold=0.05)


@pytest.mark.parametrize("sampler", list(samplers()), ids=repr)
@pytest.mark.parametrize("form", ["sliced chunks", "polars Array", "pandas arrays"])
def test_every_sampler_reads_vectors_between_numbers_as_the_array(sampler, form):
    if "random_state" in sampler.get_params():
        sampler.set_params(random_state=0)
    first, last = np.random.default_rng(1).normal(size=(2, N)).astype(np.float32)
    expected, _ = sampler.fit_resample(np.column_stack([first, BARE, last]), y)
    out, _ = sampler.fit_resample(beside(FRAMES[form](BARE.tolist()), first=first, last=last), y)
    assert np.array_equal(np.hstack([matrix(out[c]) for c in ("first", "v", "last")]), expected)


@each_frame
@pytest.mark.parametrize("kind", [SMOTE, lambda **given: SMOTENC(["city"], **given)])
def test_vectors_stand_beside_text_and_excluded_columns(make, kind):
    others = {"first": np.arange(N), "city": np.resize(["Lima", "Oslo", "Pune"], N).tolist()}
    spread = pd.DataFrame({"first": others["first"], **dict(enumerate(BARE.T)), **others})
    sampler = kind(exclude=["first"], random_state=0)
    # The default scales a mixed table only if it has no vector.
    expected, _ = kind(exclude=["first"], scale=None, random_state=0).fit_resample(spread, y)
    out, _ = sampler.fit_resample(beside(make(BARE.tolist()), **others), y)
    assert np.array_equal(matrix(out["v"]), expected[list(range(D))])
    assert all(cells(out[name]) == expected[name].tolist() for name in others)
    assert sampler.feature_names_in_.tolist() == ["first", "v", "city"]


@each_frame
def test_batches_equal_those_of_the_array_even_after_pickling(make):
    served = SMOTE(random_state=0).batches(make(BARE.tolist()), y, 32)
    expected = SMOTE(random_state=0).batches(BARE, y, 32)
    for (rows, _), (bare, _) in zip(pickle.loads(pickle.dumps(served)), expected, strict=True):
        assert np.array_equal(matrix(rows["v"]), bare)


@pytest.mark.parametrize("make", RAGGED.values(), ids=RAGGED)
@pytest.mark.parametrize("row", [0, 57])
@pytest.mark.parametrize(
    ("cell", "words"), [(None, "a missing vector"), ([], "an empty vector"), ([1.0], "length 1")]
)
def test_a_bad_vector_is_an_error_with_its_row_unless_it_is_only_copied(make, row, cell, words):
    rows = BARE.tolist()
    rows[row] = cell
    X = beside(make(rows), age=BARE[:, 0], city=["Lima"] * N)
    for sampler in SMOTE(), SMOTE(missing="keep"), SMOTENC("auto"):
        with pytest.raises(ValueError, match=f"Column 'v' .*{words} in row {row}.*exclude"):
            sampler.fit(X, y)
    for sampler in SMOTE(exclude="v"), SMOTENC("auto", exclude="v"), RandomOverSampler():
        out, _ = sampler.fit_resample(X, y)
        assert cells(out["v"]) == [rows[seed] for seed in sampler.provenance_.seed]


@each_frame
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_gap_inside_a_vector_is_a_missing_number(make, gap):
    rows, bare, row = BARE.tolist(), BARE.copy(), int(y.argmax())
    rows[row][2], bare[row, 2] = gap, np.nan
    X = make(rows)
    with pytest.raises(ValueError, match=f"row {row}, column 'v'"):
        SMOTE().fit_resample(X, y)
    for sampler in SMOTE(missing="keep", random_state=0), RandomOverSampler(random_state=0):
        out, expected = sampler.fit_resample(X, y)[0]["v"], sampler.fit_resample(bare, y)[0]
        assert np.array_equal(matrix(out), expected, equal_nan=True)
        gaps = {repr(cell[2]) for cell in cells(out) if cell[2] is None or np.isnan(cell[2])}
        assert gaps == {repr(cells(X["v"])[row][2])}


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint64", "bool"])
@pytest.mark.parametrize("shape", [(D,), (2, 3)])
def test_other_number_types_and_matrices(dtype, shape):
    bare = (BARE > 0.5 if dtype == "bool" else abs(BARE) * 20).astype(dtype).reshape(N, *shape)
    expected = SMOTE(random_state=0).fit_resample(bare, y)[0].tolist()
    lists = pa.array(bare.ravel())
    for length in shape[::-1]:
        lists = pa.ListArray.from_arrays(np.arange(0, len(lists) + 1, length), lists)
    for X in lists, pl.from_arrow(lists), pl.Series(bare), pd.Series(list(bare)):
        out, _ = SMOTE(random_state=0).fit_resample(X, y)
        assert cells(out) == expected
        assert out.type == X.type if X is lists else out.dtype == X.dtype


@pytest.mark.parametrize("sort", [list, tuple, np.array])
def test_python_cells_come_back_as_their_own_sort(sort):
    X = pd.Series([sort(row) for row in BARE.tolist()])
    expected = SMOTE(random_state=0).fit_resample(BARE.astype(float), y)[0]
    for given in X, X.to_numpy():
        out, _ = SMOTE(random_state=0).fit_resample(given, y)
        assert {type(cell) for cell in out} == {type(X[0])}
        assert np.array_equal(list(out), expected)


@pytest.mark.parametrize("cell", ["text", 3.0, ["a"] * D, np.zeros((D, 2))])
def test_a_stray_python_cell_is_an_error_with_its_row(cell):
    rows = list(BARE)
    rows[7] = cell
    with pytest.raises(ValueError, match="in row 7"):
        SMOTE().fit_resample(pd.Series(rows), y)


@pytest.mark.parametrize("library", [pa.table, lambda t: pl.from_arrow(t, rechunk=False)])
def test_large_chunks_are_read_where_they_are(library):
    bare = np.random.default_rng(0).normal(size=(12_000, 256)).astype(np.float32)
    labels = np.arange(len(bare)) % 100 == 0
    whole = pa.FixedSizeListArray.from_arrays(bare.ravel(), 256)
    X = library(pa.table({"v": pa.chunked_array([whole[:5000], whole[5000:5001], whole[5001:]])}))

    def as_array(out):
        return pl.DataFrame(out)["v"].to_numpy()

    for sampler in SMOTE(metric="cosine", random_state=0), RandomOverSampler(random_state=0):
        expected, _ = sampler.fit_resample(bare, labels)
        assert np.array_equal(as_array(sampler.fit_resample(X, labels)[0]), expected)
        tracemalloc.start()
        first, _ = next(iter(sampler.batches(X, labels, 64)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.75 * bare.nbytes  # A block of batches takes less than a joined column.
        assert np.array_equal(as_array(first), next(iter(sampler.batches(bare, labels, 64)))[0])


@pytest.mark.parametrize("form", ["list", "pandas Arrow", "polars List", "polars Array"])
def test_more_numbers_than_a_chunk_can_count_come_back_in_several(form, monkeypatch):
    for library in "arrow", "polars":
        monkeypatch.setattr(f"gpusmote.containers.vectors.{library}.MOST_ITEMS", 50 * D)
    out, _ = SMOTE(random_state=0).fit_resample(FRAMES[form](BARE.tolist()), y)
    assert pa.chunked_array(out["v"]).num_chunks == 3
    assert np.array_equal(matrix(out["v"]), SMOTE(random_state=0).fit_resample(BARE, y)[0])
    with pytest.raises(ValueError, match=r"Pass pyarrow.table\(X\)"):
        SMOTE().fit_resample(FRAMES["record batch"](BARE.tolist()), y)


@pytest.mark.parametrize("form", ["sliced chunks", "polars Array", "pandas arrays"])
def test_a_gpu_makes_the_same_rows_from_host_vectors(form, cupy, monkeypatch):
    monkeypatch.setattr("gpusmote.containers.vectors.chunks._FEWEST_BYTES", 0)
    X = beside(FRAMES[form](BARE.tolist()), first=np.arange(N) % 3)
    on_gpu, on_cpu = (
        SMOTE(random_state=0, device=device).fit_resample(X, y)[0] for device in ("cuda", "cpu")
    )
    assert all(cells(on_gpu[name]) == cells(on_cpu[name]) for name in ("first", "v"))


@pytest.mark.parametrize("gap", [1.0, None, np.nan])
@pytest.mark.parametrize("sampler", [SMOTE(missing="keep"), RandomOverSampler()], ids=repr)
def test_cudf_lists_give_the_rows_of_arrow(sampler, gap, emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cudf", fake_cudf.module)
    monkeypatch.setitem(sys.modules, "pylibcudf", fake_cudf.pylibcudf)
    rows = [[9.0], *BARE.tolist()]
    rows[y.argmax() + 1][2] = gap
    lists = pd.arrays.ArrowExtensionArray(pa.array(rows, pa.list_(FLOAT)))
    whole = pd.DataFrame({"v": lists, "age": np.arange(N + 1.0) % 3})
    expected, _ = sampler.set_params(random_state=0).fit_resample(whole[1:], y)
    out, _ = sampler.fit_resample(fake_cudf.DataFrame.of(whole[1:]), y)
    assert sampler.device_ == "cuda:0" and types(out.host) == types(whole)
    assert all(repr(cells(out.host[name])) == repr(cells(expected[name])) for name in whole)
    with pytest.raises(ValueError, match=r"Column 'v' .* length 1 in row 0"):
        SMOTE().fit_resample(fake_cudf.DataFrame.of(whole[:N]), y)


@pytest.mark.parametrize("library", ["pandas arrays", "polars Array"])
def test_a_pipeline_hands_the_column_to_the_next_step(library):
    def model(*steps):
        return make_pipeline(SMOTE(random_state=0), *steps, LogisticRegression())

    X = FRAMES[library](BARE.tolist())
    fitted = model(FunctionTransformer(lambda frame: matrix(frame["v"]))).fit(X, y)
    assert np.array_equal(fitted.predict_proba(X), model().fit(BARE, y).predict_proba(BARE))
    assert fitted.n_features_in_ == 1 and fitted[0].get_feature_names_out().tolist() == ["v"]


@pytest.mark.parametrize("form", ["pandas arrays", "pandas Arrow"])
@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"missing": "keep"}])
def test_vectors_stand_beside_sparse_columns(form, options):
    rows, counts = BARE.tolist(), np.random.default_rng(0).poisson(0.3, (3, N)).astype(float)
    if "missing" in options:
        rows[y.argmax()][2] = None
    dense = FRAMES[form](rows).assign(**dict(zip("abc", counts, strict=True)))
    X = dense.astype(dict.fromkeys("abc", pd.SparseDtype(float, 0)))
    sampler = SMOTE(random_state=0, **options)
    out, expected = (sampler.fit_resample(given, y)[0] for given in (X, dense))
    assert types(out) == types(X)
    for name in X:
        np.testing.assert_allclose(matrix(out[name]), matrix(expected[name]), atol=1e-6)


@pytest.mark.parametrize("spell", [json.dumps, lambda row: str(np.array(row))])
def test_vectors_that_a_csv_file_left_as_text_do_not_pass_for_categories(spell):
    X = pd.DataFrame({"v": map(spell, BARE.tolist())})
    with pytest.raises(TypeError, match=r"vectors as text in column 'v'.*json.loads"):
        SMOTE().fit_resample(X, y)
    if spell is json.dumps:
        assert len(SMOTE().fit_resample(X["v"].map(json.loads), y)[0]) == 130


@each_frame
def test_vectors_are_no_labels(make):
    with pytest.raises(TypeError, match="values of y cannot be compared"):
        SMOTE().fit_resample(BARE, make(BARE.tolist())["v"])


@pytest.mark.parametrize("form", ["sliced chunks", "polars Array", "pandas arrays"])
def test_under_cosine_the_angle_and_the_length_are_the_vectors_own(form):
    unit = (BARE / np.linalg.norm(BARE, axis=1, keepdims=True)).astype(np.float32)
    year, long = np.arange(N) % 3 + 2020.0, unit * np.linspace(1, 9, N, dtype=np.float32)[:, None]
    sampler = SMOTE(random_state=0, metric="cosine")
    out, _ = sampler.fit_resample(beside(FRAMES[form](long.tolist()), year=year), y)
    plain = SMOTE(random_state=0)
    plain.fit_resample(np.column_stack([unit, year]), y)
    seed, neighbor, step, _ = sampler.provenance_
    assert np.array_equal(neighbor, plain.provenance_.neighbor)
    lengths = np.linalg.norm(long, axis=1)
    for found, given in ((np.linalg.norm(matrix(out["v"]), axis=1), lengths), (out["year"], year)):
        expected = given[seed] + step * (given[neighbor] - given[seed])
        np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-5)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_under_cosine_a_date_counts_but_has_no_part_in_the_length(is_sparse):
    unit = BARE / np.linalg.norm(BARE, axis=1, keepdims=True)
    days = np.random.default_rng(0).integers(0, 900, N)
    X = pd.DataFrame(unit).astype(pd.SparseDtype(float, 0) if is_sparse else float)
    X["when"] = pd.Timestamp("2024") + pd.to_timedelta(days, "D")
    sampler, plain = SMOTE(random_state=0, metric="cosine"), SMOTE(random_state=0, scale=None)
    out, expected = (s.fit_resample(X, y)[0] for s in (sampler, plain))
    assert np.array_equal(sampler.provenance_.neighbor, plain.provenance_.neighbor)
    np.testing.assert_allclose(np.linalg.norm(out.iloc[:, :-1].to_numpy(float), axis=1), 1, 1e-6)
    assert (out["when"] - expected["when"]).abs().max() < pd.Timedelta("1ms")
