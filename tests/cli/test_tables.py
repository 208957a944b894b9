"""Categories, gaps, vectors and other targets: the command gives the library's rows."""

import re
from pathlib import Path

import numpy as np
import pytest

import gpusmote as g
from gpusmote.cli.arguments import METHODS
from tests.io.helpers import load, save

pa = pytest.importorskip("pyarrow")

pytestmark = [
    pytest.mark.usefixtures("small_batches"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
MEASURING = sorted(METHODS.keys() - {"smoter", "mlsmote", "smoten", "random-over", "random-under"})


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, values)


def assert_traced(out, sampler):
    for name, wanted in sampler.provenance_._asdict().items():
        np.testing.assert_array_equal(out[f"gpusmote_{name}"], wanted)


def advice(error):
    """The options that a message gives."""
    return " ".join(re.findall(r"--method \w+|--bins=\S+\d", error)).split()


@pytest.mark.parametrize("method", MEASURING)
def test_categories_gaps_and_an_id_in_every_method(resample, table, method):
    table = replaced(table, "a", pa.array(table["a"].to_numpy(), mask=np.arange(300) % 7 == 0))
    options = "--categorical=count", "--provenance", "--method", method
    said = resample(save(table, "in.parquet"), "out.parquet", *options)
    name, fixed = METHODS[method]
    wanted = {"random_state": 0, "scale": "standard", "exclude": ["id"], "missing": "keep"}
    sampler = getattr(g, name)(*["auto"] * (method == "smotenc"), **fixed)
    sampler.set_params(**{k: v for k, v in wanted.items() if k in sampler.get_params()})
    X = replaced(table, "count", table["count"].dictionary_encode()).drop_columns("label")
    X, y = sampler.fit_resample(X, table["label"])
    out = load("out.parquet")
    assert out.select(X.column_names).to_pydict() == X.to_pydict()
    assert out["label"].to_pylist() == y.to_pylist()
    assert out.select(table.column_names).schema == table.schema
    assert_traced(out, sampler)
    assert "missing numbers are kept, in 'a':" in said.err


def test_streaming_fills_gaps_as_the_library_does(resample, table):
    a = table["a"].to_numpy() + 9 * (table["label"].to_numpy() == 2)
    a[::3] = np.nan
    table = replaced(table.select(["a", "count", "label"]), "a", pa.array(a))
    resample(save(table, "in.parquet"), "out.parquet", "--scale=none", "--provenance")
    sampler = g.SMOTE(missing="keep", random_state=0)
    sampler.fit_resample(table.drop_columns("label"), table["label"])
    assert_traced(load("out.parquet"), sampler)


def test_numbers_saved_as_text_are_not_taken_for_categories(resample, refused, table):
    save(replaced(table, "count", table["count"].cast(pa.string())), "in.parquet")
    assert re.search("'count'.*--categorical", refused("in.parquet", "out.parquet"))
    resample("in.parquet", "out.parquet", "--categorical=count")


def test_horse_colic(command, resample, shared_data):
    source, options = shared_data / "horse-colic.csv", ["--no-header", "--target=23"]
    assert "missing numbers are kept" in resample(source, "out.csv", *options, "--provenance").err
    given = np.loadtxt(source, str, delimiter=",")
    out = np.loadtxt("out.csv", str, delimiter=",")
    assert len(out) == 2 * 191
    np.testing.assert_array_equal(out[:300, :28], given)
    np.testing.assert_array_equal(out[:, :28] == "?", given[out[:, 28].astype(int)] == "?")
    assert command("report", source, *options, "--exclude=2").status == 0


@pytest.fixture
def vectors():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(120, 4)) * [1, 10, 100, 1000]).astype(np.float32)
    return X, np.arange(120) % 4 == 0


@pytest.mark.parametrize("method", ["smote", "adasyn"])
@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize(
    "dtype",
    [
        pa.list_(pa.float32()),
        pa.large_list(pa.float32()),
        pa.list_(pa.float32(), 4),
        pa.fixed_shape_tensor(pa.float32(), [2, 2]),
    ],
    ids=str,
)
def test_a_column_of_vectors_is_the_bare_array(resample, vectors, method, kind, dtype):
    X, y = vectors
    column = pa.array(X.tolist(), dtype)
    source = save(pa.table({"id": range(120), "v": column, "label": y}), f"in.{kind}")
    resample(source, f"out.{kind}", "--method", method)
    wanted, _ = getattr(g, method.upper())(random_state=0).fit_resample(X, y)
    out = load(f"out.{kind}")
    assert out.schema == load(source).schema
    np.testing.assert_array_equal(out["v"].to_pylist(), wanted)


def test_vectors_to_npy_and_in_a_report(command, resample, vectors):
    X, y = vectors
    save(pa.table({"v": list(X[:, 1:]), "last": X[:, 0], "label": y}), "in.parquet")
    assert "no column is scaled" in resample("in.parquet", "out.npy").err
    wanted, _ = g.SMOTE(random_state=0).fit_resample(X[:, [1, 2, 3, 0]], y)
    np.testing.assert_array_equal(np.load("out.npy"), wanted)
    assert command("report", "in.parquet", "--target=label").status == 0


@pytest.mark.parametrize("method", ["smote", "enn"])
@pytest.mark.parametrize("cell", [None, [1.0]])
@pytest.mark.parametrize("row", [0, 101])
def test_a_ragged_or_null_vector_is_named(resample, refused, vectors, method, cell, row):
    X, y = vectors
    cells = X.tolist()
    cells[row] = cell
    save(pa.table({"v": cells, "a": X[:, 0], "label": y}), "in.parquet")
    error = refused("in.parquet", "out.parquet", "--method", method)
    assert re.search(rf"'v'.* data row {row + 1}\b.*--exclude", error)
    resample("in.parquet", "out.parquet", "--method", method, "--exclude=v")


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("bins", ["auto", [-0.5, 2.0]])
def test_smoter(resample, table, kind, bins):
    y = np.exp(table["a"].to_numpy()) - 1
    table = replaced(table, "label", pa.array(y))
    options = [f"--bins={str(bins).strip('[]')}", "--method=smoter", "--provenance", "--json"]
    summary = resample(save(table, f"in.{kind}"), f"out.{kind}", *options).summary
    sampler = g.SMOTER(bins, scale="standard", exclude=["id"], random_state=0)
    X, y = sampler.fit_resample(table.drop_columns("label"), y)
    out = load(f"out.{kind}")
    assert out.select(X.column_names) == X
    np.testing.assert_array_equal(out["label"], y)
    assert_traced(out, sampler)
    counts = np.bincount(np.digitize(y, summary["bins"])).tolist()
    assert list(summary["counts"]["after"].values()) == counts


def test_the_advice_on_a_regression_target_works(resample, refused, table):
    save(replaced(table, "label", pa.array(np.linspace(-9, -1, 300))), "in.parquet")
    options = advice(refused("in.parquet", "out.parquet"))
    resample("in.parquet", "out.parquet", *options)


@pytest.fixture
def label_sets(vectors):
    X = vectors[0].astype(np.float64)
    return X, (X[:, :3] > [0, 5, 120]).astype(np.int64)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("only_new", [False, True])
def test_mlsmote(resample, label_sets, kind, only_new):
    X, y = label_sets
    save(pa.table([*y.T, *X.T], list("pqrabcd")), f"in.{kind}")
    options = ["--method=mlsmote", "--target=p,q,R", "--json", *["--only-new"] * only_new]
    summary = resample(f"in.{kind}", f"out.{kind}", *options).summary
    X, y = g.MLSMOTE(scale="standard", random_state=0).fit_resample(X, y)
    X, y = X[120 * only_new :], y[120 * only_new :]
    np.testing.assert_array_equal(load(f"out.{kind}"), np.column_stack([y, X]))
    assert summary["counts"]["after"] == dict(zip("pqr", y.sum(axis=0), strict=True))
    assert summary["rows"]["written"] == len(y)


def test_mlsmote_on_a_matrix_of_labels(command, resample, refused, label_sets):
    X, y = label_sets
    np.save("X.npy", X)
    np.save("y.npy", y)
    save(pa.table({"v": list(X), "label": list(y)}), "in.parquet")
    resample("X.npy", "out.npy", "--target=y.npy", "--method=mlsmote")
    resample("in.parquet", "out.parquet", *advice(refused("in.parquet", "out.parquet")))
    X, y = g.MLSMOTE(random_state=0).fit_resample(X, y)
    np.testing.assert_array_equal(np.load("out.npy"), X)
    np.testing.assert_array_equal(np.load("out.labels.npy"), y)
    assert load("out.parquet").to_pydict() == {"v": X.tolist(), "label": y.tolist()}
    said = command("report", "in.parquet", "--target=label", "--method=mlsmote")
    assert "does not apply" in said.err
    assert not Path("report.html").exists()


def test_smotenc_without_categories_names_the_method_to_use(refused, table):
    assert "--method smote " in refused("in.parquet", "o.csv", "--method=smotenc", "--exclude=city")
