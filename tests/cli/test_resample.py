"""The command gives the library's rows, in every format."""

import datetime
import decimal
import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpusmote

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
csv = pytest.importorskip("pyarrow.csv")

NUMBERS = ["a", "b", "count"]
pytestmark = pytest.mark.usefixtures("small_batches")

WRITES_VIEWS = int(pa.__version__.partition(".")[0]) >= 21  # to Parquet


def expected(sampler, table, features):
    """The library's output, with the other columns taken from each row's seed."""
    X, _ = sampler.fit_resample(table.select(features), table["label"].to_numpy())
    seeds = table.take(sampler.provenance_.seed)
    return pa.table({n: (X if n in features else seeds)[n] for n in table.column_names})


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ([], {}),
        (["--k=3", "--scale=none"], {"k_neighbors": 3, "scale": None}),
        (["--scale=robust", "--seed=7"], {"scale": "robust", "random_state": 7}),
        (["--strategy=150%"], {"sampling_strategy": "150%"}),
        (["--strategy=minority"], {"sampling_strategy": "minority"}),
        (["--strategy=30=100, 2=400"], {"sampling_strategy": {30: 100, 2: 400}}),
    ],
)
@pytest.mark.parametrize("mixed", [False, True])
def test_streamed_rows_are_the_librarys(resample, table, monkeypatch, options, parameters, mixed):
    monkeypatch.setattr("gpusmote.neighbors.distance.statistics._FEWEST_ROWS", 1)
    monkeypatch.setattr(
        "gpusmote.neighbors.distance.statistics._CELLS", 100
    )  # so that scales come from a sample
    said = resample(
        "in.parquet", "out.parquet", "--exclude", "id" if mixed else "id,city", *options
    )
    parameters = {"random_state": 0, "scale": "standard"} | parameters
    sampler = gpusmote.SMOTE(**parameters)
    assert pq.read_table("out.parquet") == expected(sampler, table, NUMBERS + ["city"] * mixed)
    assert ("categories: 'city'" in said.err) == mixed


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name",
    [
        "ADASYN",
        "BorderlineSMOTE",
        "SVMSMOTE",
        "KMeansSMOTE",
        "SMOTEENN",
        "SMOTETomek",
        "RandomOverSampler",
        "RandomUnderSampler",
        "TomekLinks",
        "EditedNearestNeighbours",
    ],
)
def test_other_methods(resample, table, name):
    summary = resample(
        "in.parquet", "o.pq", "--exclude=id,city", "--method", name, "--json"
    ).summary
    sampler = getattr(gpusmote, name)()
    if "random_state" in sampler.get_params():
        sampler.set_params(random_state=0)
    if "scale" in sampler.get_params():
        sampler.set_params(scale="standard")
    wanted = expected(sampler, table, NUMBERS)
    assert pq.read_table("o.pq") == wanted
    assert summary["rows"]["written"] == len(wanted)


@pytest.mark.parametrize("method", ["smoten", "random-over"])
def test_no_scaling_suits_a_method_that_has_none(resample, refused, table, method):
    options = "--method", method, "--exclude=id,a,b"
    assert "--scale does not apply" in refused("in.parquet", "o.pq", *options, "--scale=robust")
    resample("in.parquet", "o.pq", *options, "--scale=none")


def test_units_do_not_pick_a_tables_neighbours(resample, table):
    pq.write_table(table.set_column(3, "b", [table["b"].to_numpy() / 1024]), "small.parquet")
    for name in ("in", "small"):
        resample(f"{name}.parquet", f"{name}.pq", "--provenance")
    large, small = (pq.read_table(name)["gpusmote_neighbor"] for name in ("in.pq", "small.pq"))
    assert large == small


def test_vectors_are_not_scaled(resample, table):
    X, y = np.stack([table[name] for name in NUMBERS], axis=1), table["label"].to_numpy()
    np.save("X.npy", X)
    np.save("y.npy", y)
    resample("X.npy", "out.npy", "--target=y.npy")
    wanted, _ = gpusmote.SMOTE(random_state=0).fit_resample(X, y)
    np.testing.assert_array_equal(np.load("out.npy"), wanted)


def test_smoten(resample, table):
    said = resample(
        "in.parquet", "out.parquet", "--exclude=id,a,b", "--categorical=count", "--method=smoten"
    )
    wanted = expected(gpusmote.SMOTEN(random_state=0), table, ["count", "city"])
    assert pq.read_table("out.parquet") == wanted
    assert "using SMOTEN," in said.err


def test_only_the_expanded_classes_are_held(resample, table, monkeypatch):
    seen, real = [], gpusmote.SMOTE.choose_metric
    monkeypatch.setattr(
        gpusmote.SMOTE, "choose_metric", lambda s, t: seen.append(t.n_rows) or real(s, t)
    )
    resample("in.parquet", "out.parquet", "--strategy=minority", "--scale=none")
    assert max(seen) == table["label"].to_pylist().count(30) + 2


@pytest.mark.parametrize("method", ["smote", "adasyn"])
def test_provenance_only_new_and_summary(resample, table, method):
    options = "--exclude=id,city", "--provenance", "--only-new", "--json", "--method", method
    summary = resample("in.parquet", "out.parquet", *options).summary
    out = pq.read_table("out.parquet")
    seed, neighbor = table.take(out["gpusmote_seed"]), table.take(out["gpusmote_neighbor"])
    a, b, step = (column.to_numpy() for column in (seed["a"], neighbor["a"], out["gpusmote_step"]))
    np.testing.assert_allclose(out["a"], a + step * (b - a), atol=1e-12)
    assert out["id"] == seed["id"]
    assert all(out["gpusmote_synthetic"].to_pylist())
    before = {str(c): table["label"].to_pylist().count(c) for c in (2, 10, 30)}
    after = {label: before["2"] - count for label, count in before.items()}
    assert summary["counts"] == {"before": before, "after": after}
    assert summary["rows"] == {"read": 300, "written": len(out), "new": len(out)}
    assert (summary["seed"], summary["device"], summary["engine"]) == (0, "cpu", "native")
    assert summary["versions"]["gpusmote"] == gpusmote.__version__
    assert summary["seconds"].keys() == {"scan", "plan", "write", "total"}


def test_a_run_with_no_seed_can_be_repeated(command, resample, table):
    seed = command("resample", "in.parquet", "a.pq", "--target=label", "--json").summary["seed"]
    resample("in.parquet", "b.pq", "--seed", seed)
    assert pq.read_table("a.pq") == pq.read_table("b.pq")


def test_on_a_gpu(resample, table, cupy):
    resample("in.parquet", "cpu.parquet", "--exclude=id", "--device=cpu")
    summary = resample(
        "in.parquet", "gpu.parquet", "--exclude=id", "--device=cuda", "--json"
    ).summary
    assert summary["device"] == "cuda:0"
    assert pq.read_table("gpu.parquet") == pq.read_table("cpu.parquet")


@pytest.mark.parametrize("source", ["in.parquet", "in.csv", "in.csv.gz"])
@pytest.mark.parametrize("output", ["out.parquet", "out/", "out.csv", "out.tsv", "out.csv.gz"])
def test_between_table_formats(resample, table, source, output):
    csv.write_csv(table, "in.csv")
    Path("in.csv.gz").write_bytes(gzip.compress(Path("in.csv").read_bytes()))
    resample(source, output, "--exclude=id")
    tabs = csv.ParseOptions(delimiter="\t" if "tsv" in output else ",")
    found = csv.read_csv(output, parse_options=tabs) if "sv" in output else pq.read_table(output)
    sampler = gpusmote.SMOTE(random_state=0, scale="standard")
    assert found == expected(sampler, table, [*NUMBERS, "city"])


def test_parquet_types_come_back(resample):
    n = 40
    table = pa.table(
        {
            "small": pa.array(range(n), pa.uint8()),
            "single": pa.array(np.linspace(0, 1, n, dtype=np.float32)),
            "price": [decimal.Decimal(i) / 4 for i in range(n)],
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(i) for i in range(n)],
            "gaps": [None if i % 4 == 1 else i for i in range(n)],
            "kind": pa.array(["a", "b", None, "c", "a"] * 8).dictionary_encode(),
            "view": pa.array(["p", "q"] * 20, pa.string_view() if WRITES_VIEWS else None),
            "tags": [[i, i] for i in range(n)],
            "label": pa.array(["y", "n", "n", "n"] * 10).dictionary_encode(),
        }
    )
    pq.write_table(table, "in.parquet")
    resample("in.parquet", "out.parquet", "--exclude=tags")
    out = pq.read_table("out.parquet")
    assert (
        out.drop_columns("view").schema == pq.read_table("in.parquet").drop_columns("view").schema
    )
    assert out[:n].to_pylist() == table.to_pylist()
    assert out["label"][n:].to_pylist() == ["y"] * 20


def test_spark_timestamps_far_ahead(resample, table):
    never = datetime.datetime(9999, 12, 31)
    table = table.append_column("until", pa.array([never] * 300))
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    resample("in.parquet", "out.parquet")
    assert set(pq.read_table("out.parquet")["until"].to_pylist()) == {never}


@pytest.mark.parametrize("ids", [range(5, 605, 2), list(range(150)) * 2], ids=["range", "stored"])
def test_a_pandas_index_is_not_a_feature(resample, table, ids):
    pd = pytest.importorskip("pandas")
    frame = table.drop_columns("id").to_pandas().set_axis(pd.Index(ids, name="id"))
    frame.to_parquet("indexed.parquet")
    frame.reset_index().to_parquet("in.parquet")
    resample("indexed.parquet", "a.parquet")
    resample("in.parquet", "b.parquet", "--exclude=id")
    assert pd.read_parquet("a.parquet").equals(pd.read_parquet("b.parquet").set_index("id"))


def test_partitioned_folder_in_and_parts_out(resample, table, monkeypatch):
    monkeypatch.setattr("gpusmote.io.columnar.parquet.PART_BYTES", 5000)
    table = table.append_column("zip", pa.array(["01234", "90210"] * 150))
    pq.write_to_dataset(table, "parts", partition_cols=["zip", "label"])
    Path("parts/_SUCCESS").touch()
    resample("parts", "out", "--exclude=id")
    out = pq.read_table("out").select(table.column_names)
    assert len(list(Path("out").iterdir())) > 1
    assert out[:300].sort_by("id") == table
    sampler = gpusmote.SMOTE(random_state=0, scale="standard")
    given = out[:300].set_column(6, "zip", out["zip"][:300].dictionary_encode())
    assert out.to_pydict() == expected(sampler, given, [*NUMBERS, "city", "zip"]).to_pydict()


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "u1", "bool"])
@pytest.mark.parametrize("labels", [[0.0, 0.0, 1.0], ["no", "no", "yes"]])
def test_npy(resample, dtype, labels):
    X = np.random.default_rng(0).integers(9, size=(90, 4, 3)).astype(dtype, order="F")
    y = np.array(labels * 30)
    np.save("X.npy", X)
    np.save("y.npy", y)
    resample("X.npy", "out.npy", "--target=y.npy", "--provenance", "--scale=standard")
    sampler = gpusmote.SMOTE(random_state=0, scale="standard")
    for name, wanted in zip(["out", "out.labels"], sampler.fit_resample(X, y), strict=True):
        np.testing.assert_array_equal(np.load(f"{name}.npy"), wanted, strict=True)
    np.testing.assert_array_equal(np.load("out.provenance.npy")["step"], sampler.provenance_.step)


def test_npy_to_and_from_tables(resample, refused, table):
    pq.write_table(table.select([*NUMBERS, "label"]), "numbers.parquet")
    resample("numbers.parquet", "X.npy", "--strategy=0%", "--labels-output=y.npy")
    X, y = np.load("X.npy"), np.load("y.npy")
    np.testing.assert_array_equal(X, np.stack([table[name] for name in NUMBERS], axis=1))
    resample("X.npy", "out.csv", "--target=y.npy", "--categorical=2", "--method=smotenc")
    wanted = np.column_stack(gpusmote.SMOTENC([2], random_state=0).fit_resample(X, y))
    np.testing.assert_array_equal(np.loadtxt("out.csv", delimiter=",", skiprows=1), wanted)

    assert "'city' is string" in refused("in.parquet", "o.npy")
    pq.write_table(table.drop_columns("city"), "ids.parquet")
    assert "'id' has values that" in refused("ids.parquet", "o.npy")
    np.save("objects.npy", y.astype(object))
    assert "objects.npy cannot be read" in refused("X.npy", "o.npy", "--target=objects.npy")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--target=lable"], "are 'id', 'a', 'label'"),
        (["--target=a"], "'a' is continuous"),
        (["--exclude=label"], "cannot be excluded"),
        (["--exclude=id,a,b,count,city"], "no columns left to measure"),
        (["--bins=1,2"], "--bins does not apply"),
        (["--target=a,b"], "--method mlsmote"),
        (["--k=50"], "Lower --k, pass --small-classes shrink"),
        (["--k=0"], "--k"),
        (["--strategy=7=100"], "the classes are '2', '10', '30'"),
        (["--method=random-under", "--k=3"], "--k does not apply"),
        (["--method=random-under", "--only-new"], "adds no rows"),
        (["--device=cuda"], "gpusmote doctor"),
    ],
)
def test_wrong_options(refused, table, options, cause):
    assert cause in refused("in.parquet", "out.parquet", *options)


def test_a_gap_is_reported_by_its_row_in_the_file(refused, table):
    row = max(i for i, label in enumerate(table["label"].to_pylist()) if label == 30)
    values = pa.array(table["a"].to_numpy(), mask=np.arange(300) == row)
    pq.write_table(table.set_column(1, "a", values), "in.parquet")
    assert f"data row {row + 1}, column 'a'" in refused(
        "in.parquet", "out.parquet", "--missing=raise"
    )


def test_unreadable_inputs(refused, table):
    assert "nothing.csv does not exist" in refused("nothing.csv", "out.csv")
    assert "must be a folder or end in" in refused("in.parquet", "out.txt")
    Path("cut.parquet").write_bytes(Path("in.parquet").read_bytes()[:-100])
    assert "cut.parquet cannot be read as Parquet" in refused("cut.parquet", "out.csv")
    Path("parts").mkdir()
    pq.write_table(table.drop_columns("b"), "parts/0.parquet")
    pq.write_table(table, "parts/1.parquet")
    assert "has 'b'" in refused("parts", "out.csv")


@pytest.mark.parametrize(
    "arguments", [("in.parquet", "-"), ("-", "o.csv"), ("in.parquet", "o.npy", "--labels-output=-")]
)
def test_a_dash_is_not_a_file(refused, table, arguments):
    assert "standard input and output are not supported" in refused(*arguments)


def test_a_dash_is_not_a_report(command, table):
    assert "not a file's name" in command("report", "in.parquet", "--target=label", "-o", "-").err
    assert not Path("-").exists()


def test_report(command, table):
    pq.write_table(table.rename_columns({"b": "<b>"}), "in.parquet")
    arguments = "report", "in.parquet", "--target=label", "--exclude=id", "-o", "page.html"
    assert command(*arguments).status == 0
    page = Path("page.html").read_text()
    assert "SMOTE" in page
    assert "&lt;b&gt;" in page
    assert "--overwrite" in command(*arguments).err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpusmote", "resample", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--provenance" in done.stdout
    assert "numpy" not in done.stderr


def test_demo(tmp_path):
    demo = Path(__file__).parents[2] / "examples" / "demo.py"
    shown = subprocess.check_output([sys.executable, demo, tmp_path], text=True)
    counts = [line.split()[1] for line in shown.splitlines() if line.startswith("  malignant")]
    assert counts == ["212", "357"]
