"""Properties that must hold for any sampler, container, set of columns and distance together.

Each case is drawn from its number, so a failure repeats.
"""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpusmote.cli import main
from tests.core.crossed import METHODS, TOWNS, cases, draw
from tests.reporting.helpers import findings, following
from tests.samplers.helpers import OVER
from tests.schema.helpers import CONTAINERS

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same_parents(case, table, **more):
    for found, expected in zip(case.resampled(table, **more)[1], case.resampled()[1], strict=True):
        assert_array_equal(found, expected, err_msg=str(case[:3]))


@cases()
def test_shifting_a_column_changes_no_parent(method, number):
    # Under the cosine metric, only a column beside a vector has no part in an angle.
    case = draw(method, number, ["when", "angle"])
    later = case.table["when"].to_numpy() + np.timedelta64(10**9, "s")
    z = pa.compute.add(case.table["z"], 1024.0)
    assert_same_parents(case, case.replaced(when=later, z=z))


@cases()
def test_a_times_unit_changes_no_parent(method, number):
    case = draw(method, number, ["when"])
    assert_same_parents(case, case.replaced(when=case.table["when"].cast("timestamp[ns]")))


@cases()
def test_a_copied_column_changes_no_parent_and_is_the_seed_rows(method, number):
    case = draw(method, number)
    rows = np.arange(len(case.y))
    more = {"exclude": ["note"]} if "exclude" in case.sampler().get_params() else {}
    table = case.table.add_column(0, "order_id", pa.array(rows * 1000))
    table = table.add_column(2, "note", pa.array(rows * 1e6))
    assert_same_parents(case, table, **more)
    made, parents = case.resampled(table, **more)
    assert_array_equal(made["order_id"], parents.seed * 1000)
    assert_array_equal(made["note"], parents.seed * 1e6)


@cases()
def test_renaming_levels_changes_no_parent_and_no_level(method, number):
    case = draw(method, number, ["town", "zip"])
    names = dict(zip(TOWNS.tolist(), ["z", "b", "y", "a"], strict=True))

    def renamed(table):
        return [names[town] for town in table["town"].to_pylist()]

    table = case.replaced(town=renamed(case.table), zip=99_999 - case.table["zip"].to_numpy())
    assert_same_parents(case, table)
    assert case.resampled(table)[0]["town"].to_pylist() == renamed(case.resampled()[0])


def shares(table, rows=slice(None)):
    towns = np.array(table["town"].to_pylist())
    is_gap = np.isnan(table["z"].to_numpy())
    flags = np.column_stack([is_gap, table["flag"].to_numpy(), towns[:, None] == TOWNS])
    return flags[rows].mean(axis=0)


# A vote is left out, since it favours common levels, as its warning says.
@cases(["SMOTE", "ADASYN", "Borderline1", "SVMSMOTE", "ENN", "NearMiss1", "Centroids", "SMOTEENN"])
def test_gaps_flags_and_levels_at_random_keep_their_shares(method, number):
    case = draw(method, number, ["gaps", "flag", "town"], counts=(1200, 400), gaps=0.2)
    made, parents = case.resampled()
    changed = parents.synthetic if method in OVER else case.y[parents.seed] == 0
    found, expected = shares(made, changed), shares(case.table)
    if method == "NearMiss1":  # It keeps the densest rows, whose levels are the common ones.
        found, expected = found[:1], expected[:1]
    assert abs(found - expected).max() < (0.15 if method == "Centroids" else 0.1), (
        case[:3],
        found,
        expected,
    )


@cases()
def test_every_container_and_way_in_gives_the_same_rows(method, number):
    case = draw(method, number)
    expected = case._replace(container="arrow").resampled()[0]

    def assert_same(made):
        assert pa.table(made).cast(expected.schema).to_pydict() == expected.to_pydict(), case[:3]

    for container in CONTAINERS:
        assert_same(case._replace(container=container).resampled()[0])
    if hasattr(case.sampler(), "batches"):
        X = CONTAINERS[case.container](case.table)
        parts = [pa.table(rows) for rows, _ in case.sampler().batches(X, case.y, 50, shuffle=False)]
        assert_same(pa.concat_tables(parts))


COMMANDS = {"SMOTE": "smote", "ADASYN": "adasyn", "ENN": "enn", "SVMSMOTE": "svm", "Tomek": "tomek"}


@cases(COMMANDS)
def test_so_does_the_command(method, number, tmp_path):
    case = draw(method, number)._replace(container="arrow")
    source, output = str(tmp_path / "in.parquet"), str(tmp_path / "out.parquet")
    pq.write_table(case.table.append_column("y", pa.array(case.y)), source)
    options = [f"--{name}={str(value).lower()}" for name, value in case.settings.items()]
    options += ["--target=y", "--seed=0", f"--method={COMMANDS[method]}"]
    assert main(["resample", source, output, *options]) == 0
    expected = case.resampled(pq.read_table(source).drop_columns("y"))[0]
    assert pq.read_table(output).drop_columns("y").to_pydict() == expected.to_pydict()


def training_rows(case, gap):
    """Two thirds of a case as pandas leaves them after a split, with a gap in the id and code."""
    frame = case.table.to_pandas().assign(y=case.y)
    if gap:
        frame.loc[::17, ["user_id", "zip"]] = np.nan  # This makes both columns floats.
    return frame.sample(frac=2 / 3, random_state=0)


def stored(frame, way, folder):
    """The frame after a round trip that keeps its index as a column, where that way does."""
    if way == "arrow":
        return pa.table(frame)
    if way == "arrow, with a named index":
        return pa.table(frame.rename_axis("visit"))
    if way == "datasets":
        return pytest.importorskip("datasets").Dataset.from_pandas(frame)
    if way == "csv":
        frame.to_csv(folder / "train.csv")
        return pytest.importorskip("pandas").read_csv(folder / "train.csv")
    frame.to_parquet(folder / "train.parquet")
    library = pytest.importorskip("polars").read_parquet if way == "polars" else pq.read_table
    return library(folder / "train.parquet")


WAYS = ["arrow", "arrow, with a named index", "parquet", "polars", "csv"]
WAYS.append(pytest.param("datasets", marks=pytest.mark.needs("datasets")))


def without(case, *names):
    return case._replace(table=case.table.drop_columns({*names} & {*case.table.column_names}))


@pytest.mark.parametrize("way", WAYS)
@cases()
def test_how_a_split_was_stored_changes_no_parent(method, number, way, tmp_path):
    case = draw(method, number, ["user_id", "zip"])
    case = without(case, "when", "vector") if way == "csv" else case
    X = training_rows(case, gap=number % 2)
    y, sampler = X.pop("y").to_numpy(), case.sampler()
    sampler.fit_resample(X.astype({"user_id": "Int64", "zip": "Int64"}), y)
    expected = sampler.provenance_
    sampler.fit_resample(stored(X, way, tmp_path), y)
    assert_array_equal(sampler.provenance_, expected, err_msg=str(case[:2]))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@cases(["SMOTE", "ADASYN"])
def test_nor_does_it_for_the_command(method, number, suffix, tmp_path):
    case = without(draw(method, number, ["user_id", "zip"]), "when", "vector")
    frame = training_rows(case, gap=number % 2)
    source, output = tmp_path / f"in.{suffix}", tmp_path / "out.parquet"
    getattr(frame, f"to_{suffix}")(source)
    options = [f"--{name}={str(value).lower()}" for name, value in case.settings.items()]
    options += ["--target=y", "--seed=0", f"--method={COMMANDS[method]}"]
    assert main(["resample", str(source), str(output), *options]) == 0
    y = frame.pop("y")
    clean = frame.astype({"user_id": "Int64", "zip": "Int64"})
    expected, _ = case.sampler().fit_resample(clean, y)
    for name in ("x", "user_id", "zip"):
        found = np.array(pq.read_table(output)[name].to_pylist(), float)
        assert_array_equal(found, expected[name].astype(float), err_msg=str(case[:2]))


# SMOTENC keeps its paper's distance, in which numbers count as they are.
@cases([method for method in METHODS if method != "SMOTENC"])
def test_on_a_mixed_table_no_columns_unit_changes_a_parent(method, number):
    case = without(draw(method, number, ["when" if number % 2 else "town"]), "vector")
    settings = {k: v for k, v in case.settings.items() if k not in ("scale", "metric")}
    if "scale" in case.settings and number % 2:
        settings["scale"] = "robust"
    rng = np.random.default_rng(number)
    mostly_zero = np.where(rng.random(len(case.y)) < 0.1, rng.random(len(case.y)), 0)
    case = case._replace(settings=settings, table=case.replaced(rare=mostly_zero))
    for name in ("x", "z", "rare"):
        # A power of two changes no digit, so that no near tie can turn.
        in_other_unit = pa.compute.multiply(case.table[name], 2.0 ** rng.choice([-20, 20]))
        assert_same_parents(case, case.replaced(**{name: in_other_unit}))


def writable_arrays(data):
    """The NumPy arrays through which a container's cells can be reached."""
    if isinstance(data, np.ndarray):
        return [data]
    if sparse.issparse(data):
        return [data.data, data.indices, data.indptr]
    if hasattr(data, "iloc"):
        columns = [column.array for _, column in data.items()] if data.ndim == 2 else [data.array]
        return [np.asarray(getattr(c, "sp_values", getattr(c, "codes", c))) for c in columns]
    if hasattr(data, "numpy"):
        return [data.numpy()]
    table = pa.table(data) if hasattr(data, "columns") else pa.table({"y": data})
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    return [np.frombuffer(chunk.buffers()[1], np.uint8) for chunk in chunks]


def in_container(name, X, y):
    """X and y around the arrays' own memory, where the library allows that."""
    if name == "numpy":
        return X, y
    if name == "scipy":
        return sparse.csr_array(X), y
    if name == "arrow":
        return pa.table(dict(zip("abc", X.T, strict=True))), pa.chunked_array([y])
    library = pytest.importorskip(name.split(",")[0])
    if name == "torch":
        return library.from_numpy(X), library.from_numpy(y)
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    if name == "pandas, mixed":
        frame = frame.astype({"b": "Float64"}).assign(c=library.Categorical(X[:, 2] > 1))
    if name == "pandas, sparse":
        frame = frame.astype(library.SparseDtype(float, 0))
    return frame, library.Series(y)


CONTAINER_NAMES = ["numpy", "scipy", "arrow", "polars", "pandas", "pandas, mixed", "pandas, sparse"]
CONTAINER_NAMES.append(pytest.param("torch", marks=pytest.mark.needs("torch")))


@pytest.mark.parametrize("container", CONTAINER_NAMES)
@pytest.mark.parametrize("method", [method for method in METHODS if method != "SMOTENC"])
def test_no_output_shares_memory_with_its_input(method, container):
    # The classes are balanced, sorted and far apart, so most samplers change no row.
    y = np.repeat([0, 1], 20)
    X = np.asfortranarray(np.random.default_rng(0).random((40, 3)) + 9 * y[:, None])
    given = in_container(container, X, y)
    sampler = METHODS[method]()
    if method == "SMOTEN" and container in ("scipy", "pandas, sparse"):
        sampler = METHODS["SMOTE"]()
    outputs = [sampler.fit_resample(*given)]
    if hasattr(sampler, "batches"):
        outputs += sampler.batches(*given, 40, shuffle=False)
    theirs = [array for part in given for array in writable_arrays(part)]
    for output in outputs:
        for ours in (array for part in output for array in writable_arrays(part)):
            assert not any(np.shares_memory(ours, array) for array in theirs)


@cases([method for method in METHODS if not method.startswith("Random")])
def test_the_advice_about_names_works_when_followed(method, number):
    case = draw(method, number, ["user_id", "zip"])
    X = training_rows(case, gap=number % 2)
    y, sampler = X.pop("y").to_numpy(), case.sampler()

    def said(sampler, X):
        with warnings.catch_warnings(record=True, action="always") as caught:
            sampler.fit_resample(X, y)
        return [str(warning.message) for warning in caught if "by name" in str(warning.message)]

    (advice,) = said(sampler, X)
    assert all(step in advice for step in ("in exclude", "rename it", "any other id"))
    confirmed = case.sampler(exclude=["user_id"])
    assert not said(confirmed, X.astype({"zip": "category"}))
    assert_array_equal(confirmed.provenance_, sampler.provenance_)

    renamed = X.rename(columns={"user_id": "visitor", "zip": "area"}).fillna(0)
    assert not said(sampler, renamed)
    if method == "SMOTE":
        assert set(sampler.fit_resample(renamed, y)[0]["visitor"]) > set(renamed["visitor"])


@cases(["SMOTE", "SMOTENC", "ADASYN", "Tomek", "SMOTEENN"])
def test_a_reports_advice_about_scale_works_when_followed(method, number):
    case = without(draw(method, number, ["town", "count"]), "vector")
    table = case.replaced(income=np.random.default_rng(0).normal(size=len(case.y)) * 1e5)
    X = CONTAINERS[case.container if case.container != "stream" else "arrow"](table)
    unscaled = METHODS[method](missing="keep", scale=None)
    advised = following(findings(unscaled, X, case.y)["dominant column"], unscaled)
    assert "dominant column" not in findings(advised, X, case.y)
    by_default = findings(METHODS[method](missing="keep"), X, case.y)
    assert ("dominant column" in by_default) == (method == "SMOTENC")
