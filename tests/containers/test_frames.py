"""Column types, names, nulls and labels survive in each frame library, and in plain objects."""

import datetime as dt
import pickle
import sys
from decimal import Decimal

import numpy as np
import pytest

import gpusmote as g
from gpusmote.core.executor import Executor
from tests.samplers.helpers import OVER, SAMPLERS, blobs, children, same_bits

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
from tests.containers import fake_cudf  # noqa: E402

X, y = blobs((50, 14, 16))
N = len(y)
STEPS = np.random.default_rng(0).integers(0, 100, N).tolist()
NULLS = np.flatnonzero(y == 0)[[0, 7]]
CITIES = np.array(["Oslo", "Lima", "Pune", None])[np.arange(N) * 7 % 4]

# Each kind of value, as a function of a whole number.
VALUES = {
    "int": int,
    "float": float,
    "bool": lambda i: bool(i % 2),
    "huge": lambda i: 2**63 + i,
    "decimal": lambda i: Decimal(i) / 100,
    "date": lambda i: dt.date(1969, 12, 1) + dt.timedelta(i),
    "moment": lambda i: dt.datetime(2024, 10, 27) + dt.timedelta(seconds=100 * i),
    # Clocks go back in Oslo within this range.
    "zoned": lambda i: dt.datetime(2024, 10, 27, tzinfo=dt.UTC) + dt.timedelta(seconds=100 * i),
    "span": lambda i: dt.timedelta(seconds=i),
    "time": lambda i: dt.time(1, i // 60, i % 60),
    "period": lambda i: pd.Period("2020-01", "M") + i,
}
ARROW = [
    ("int", pa.int8()),
    ("huge", pa.uint64()),
    ("float", pa.float16()),
    ("float", pa.float64()),
    ("bool", pa.bool_()),
    ("decimal", pa.decimal128(9, 2)),
    ("date", pa.date32()),
    ("date", pa.date64()),
    ("zoned", pa.timestamp("ms", "Europe/Oslo")),
    ("span", pa.duration("s")),
    ("time", pa.time32("s")),
    ("time", pa.time64("us")),
]
COLUMNS = [
    *(("pyarrow", *column) for column in ARROW),
    *(("pandas", kind, pd.ArrowDtype(dtype)) for kind, dtype in ARROW),
    *(("pandas", kind, object) for kind in ("huge", "float", "bool", "decimal", "date", "span")),
    ("pandas", "int", "Int16"),
    ("pandas", "huge", "UInt64"),
    ("pandas", "float", "Float32"),
    ("pandas", "float", "float32"),
    ("pandas", "bool", "boolean"),
    ("pandas", "moment", "datetime64[s]"),
    ("pandas", "zoned", "datetime64[ns, Europe/Oslo]"),
    ("pandas", "span", "timedelta64[ms]"),
    ("pandas", "period", "period[M]"),
    ("polars", "int", pl.UInt8),
    ("polars", "huge", pl.UInt64),
    ("polars", "int", pl.Int128),
    ("polars", "float", pl.Float32),
    ("polars", "bool", pl.Boolean),
    ("polars", "decimal", pl.Decimal(9, 2)),
    ("polars", "date", pl.Date),
    ("polars", "zoned", pl.Datetime("ms", "Europe/Oslo")),
    ("polars", "span", pl.Duration("us")),
    ("polars", "time", pl.Time),
]


def series(library, values, dtype=None):
    if library == "pandas":
        return pd.Series(values, dtype=dtype, name="v")
    if library == "polars":
        return pl.Series("v", values, dtype)
    if dtype == pa.float16():  # which older releases of Arrow build from nothing else
        values = [None if v is None else np.float16(v) for v in values]
    whole = pa.array(values, dtype)
    return pa.chunked_array([whole[:9], whole[9:]])


def frame(library, **columns):
    return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}[library](columns)


def items(column):
    values = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    values = [None if pd.isna(v) else v for v in values]
    return [v.astimezone(dt.UTC) if getattr(v, "tzinfo", None) else v for v in values]


def schema(data):
    return data.dtypes.to_dict() if isinstance(data, pd.DataFrame) else data.schema


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize(("library", "kind", "dtype"), COLUMNS, ids=str)
def test_column_types(library, kind, dtype, nulls):
    values = [None if nulls and r in NULLS else VALUES[kind](i) for r, i in enumerate(STEPS)]
    given = frame(library, x=X[:, 0] * 1e3, v=series(library, values, dtype))
    sampler = g.SMOTE(random_state=0)
    X_res, _ = sampler.fit_resample(given, y)
    assert type(X_res) is type(given) and schema(X_res) == schema(given)
    found = items(X_res["v"])
    assert found[:N] == values
    for value, seed, neighbor, step in zip(found[N:], *children(sampler), strict=True):
        a, b = STEPS[seed], STEPS[neighbor]
        if kind == "bool":
            assert value == values[seed if step < 0.5 else neighbor]
        elif kind in ("int", "huge", "decimal", "date", "period"):
            assert value == VALUES[kind](round(a + step * (b - a)))
        else:
            low = int(a + step * (b - a))
            assert VALUES[kind](low) <= value <= VALUES[kind](low + 1)

    for name in ("RandomOver", "RandomUnder"):
        sampler = SAMPLERS[name]()
        X_res, _ = sampler.fit_resample(given, y)
        assert schema(X_res) == schema(given)
        assert items(X_res["v"]) == [values[r] for r in sampler.sample_indices_]
    if nulls:
        with pytest.raises(ValueError, match=f"row {NULLS[0]}, column 'v'"):
            g.TomekLinks().fit_resample(given, y)
    else:
        coded = np.c_[X[:, 0] * 1e3, [values.index(v) for v in values]]
        sampler = g.SMOTENC([1], random_state=0)
        expected = [values[int(r)] for r in sampler.fit_resample(coded, y)[0][:, 1]]
        assert items(sampler.fit_resample(given, y)[0]["v"]) == expected


LEVELS = ["Pune", "unused", "Oslo", "Lima"]
TEXT = [
    *(("pandas", dtype) for dtype in (object, "string", "string[python]", "category")),
    ("pandas", pd.CategoricalDtype(LEVELS, ordered=True)),
    ("pandas", pd.ArrowDtype(pa.string())),
    ("pandas", pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))),
    *(("polars", dtype) for dtype in (pl.String, pl.Categorical, pl.Enum(LEVELS))),
    *(("pyarrow", dtype) for dtype in (pa.string(), pa.string_view())),
    ("pyarrow", pa.dictionary(pa.int8(), pa.string())),
]


@pytest.mark.parametrize(("library", "dtype"), TEXT, ids=str)
def test_text_columns(library, dtype):
    given = frame(library, v=series(library, CITIES.tolist(), dtype), x=X[:, 0])
    sampler = g.ADASYN(random_state=0)
    X_res, _ = sampler.fit_resample(given, y)
    assert schema(X_res) == schema(given)
    assert items(X_res["v"]) == CITIES[sampler.provenance_.seed].tolist()
    X_res, _ = g.SMOTENC("auto", random_state=0).fit_resample(given, y)
    coded, _ = g.SMOTENC([0], random_state=0).fit_resample(np.c_[np.arange(N) % 4, X[:, 0]], y)
    assert schema(X_res) == schema(given)
    assert items(X_res["v"]) == CITIES[coded[:, 0].astype(int)].tolist()
    assert items(X_res["x"]) == coded[:, 1].tolist()


@pytest.mark.parametrize(("library", "dtype"), TEXT, ids=str)
def test_text_labels(library, dtype):
    names = np.array(["Lima", "Oslo", "Pune"], object)
    given, sampler = series(library, names[y].tolist(), dtype), g.SMOTE(random_state=0)
    X_res, y_res = sampler.fit_resample(X, given)
    assert type(y_res) is type(given) and getattr(y_res, "name", "v") == "v"
    assert y_res.type == given.type if library == "pyarrow" else y_res.dtype == given.dtype
    assert sampler.sampling_strategy_ == {"Oslo": 36, "Pune": 34}
    X_plain, y_plain = sampler.fit_resample(X, y)
    assert same_bits(X_res, X_plain) and items(y_res) == names[y_plain].tolist()
    with pytest.raises(ValueError, match="no label in row 1"):
        sampler.fit_resample(X, series(library, ["Lima", None, *names[y[2:]]], dtype))


@pytest.mark.parametrize(
    ("library", "kind", "dtype"), [c for c in COLUMNS if c[1] in ("int", "huge", "date")], ids=str
)
def test_other_labels(library, kind, dtype):
    labels = [VALUES[kind](i) for i in y.tolist()]
    sampler = g.SMOTE(sampling_strategy={VALUES[kind](1): 20})
    _, y_res = sampler.fit_resample(X, series(library, labels, dtype))
    assert items(y_res) == labels + [VALUES[kind](1)] * 6
    with pytest.raises(ValueError, match="no label in row 0"):
        sampler.fit_resample(X, series(library, [None, *labels[1:]], dtype))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow", "sparse"])
def test_one_hot_frames(library):
    columns = {"a": y == 0, "unused": y < 0, "b": (y == 1).astype(np.int8), "c": y == 2}
    given = pd.get_dummies(y, sparse=True) if library == "sparse" else frame(library, **columns)
    _, y_res = g.SMOTE().fit_resample(X, given)
    assert schema(y_res) == schema(given)
    assert [n for n in np.asarray(y_res).sum(axis=0) if n] == [50] * 3


@pytest.mark.parametrize("blocks", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        pd.Index(["a", "a", "b", "b"], name="features"),
        pd.Index([7, None, 2.5, "c"]),
        pd.MultiIndex.from_product([["p", "q"], [1, 2]]),
    ],
)
def test_pandas_names(names, blocks, monkeypatch):
    if not blocks:
        monkeypatch.setattr("gpusmote.containers.frames.pandas.create_dataframe_from_blocks", None)
    given = pd.DataFrame({0: X[:, 0], 1: STEPS, 2: X[:, 1], 3: pd.Series(CITIES, dtype=object)})
    given[1] = pd.to_datetime(given[1], unit="D", utc=True)
    given.attrs["source"] = "survey"
    expected = g.SMOTENC([3], random_state=0).fit_resample(given, y)[0]
    given.columns = expected.columns = names
    X_res, _ = g.SMOTENC([3], random_state=0).fit_resample(given, y)
    pd.testing.assert_frame_equal(X_res, expected, check_exact=True)
    pd.testing.assert_frame_equal(X_res[:N], given, check_exact=True)
    assert X_res.attrs == given.attrs
    chosen = g.SMOTENC([names[3]]).fit(given, y).categorical_features_.tolist()
    assert chosen == ([3] if names.is_unique else [2, 3])


@pytest.mark.parametrize("name", ["SMOTE", "RandomOver", "Tomek"])
def test_writing_to_the_output_leaves_the_input(name):
    given = pd.DataFrame({"a": X[:, 0], "b": pd.array(STEPS), "c": X[:, 1]})
    before = given.copy()
    X_res, _ = SAMPLERS[name]().fit_resample(given, y)
    X_res.iloc[:, :] = 0
    X_res.columns.name = "changed"
    pd.testing.assert_frame_equal(given, before)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.uint8, bool])
@pytest.mark.parametrize("width", [1, 3])
def test_frames_of_one_dtype_match_arrays(library, dtype, width):
    array = (X[:, :width].clip(0) * 20).astype(dtype)
    given = frame(library, **{f"c{j}": column.copy() for j, column in enumerate(array.T)})
    X_res, _ = g.SMOTE(random_state=0).fit_resample(given, y)
    assert schema(X_res) == schema(given)
    assert same_bits(np.asarray(X_res), g.SMOTE(random_state=0).fit_resample(array, y)[0])


def test_a_long_polars_frame_of_one_dtype():
    sampler = g.SMOTE(sampling_strategy={1: 60_000}, random_state=0)
    X_res, _ = sampler.fit_resample(pl.DataFrame(X), y)
    assert same_bits(X_res.to_numpy(), sampler.fit_resample(X, y)[0])


def test_nan_and_null_stay_apart():
    values = X[:, 0].tolist()
    values[NULLS[0]], values[NULLS[1]] = None, float("nan")
    for library in ("polars", "pyarrow"):
        X_res, _ = g.SMOTE().fit_resample(frame(library, v=series(library, values)), y)
        found = pa.table(X_res)["v"].to_pylist()
        assert found[NULLS[0]] is None and np.isnan(found[NULLS[1]])


@pytest.mark.parametrize(
    ("library", "dtype"),
    [("pandas", object), ("polars", pl.Decimal(30, 25)), ("pyarrow", pa.decimal128(30, 25))],
)
def test_long_decimals_keep_their_digits_and_their_units(library, dtype):
    values = [Decimal(f"{i % 3}.{i:02}00000000000000000000007") for i in STEPS]
    given = frame(library, v=series(library, values, dtype), x=X[:, 0])
    sampler = g.SMOTE(random_state=0)
    found = items(sampler.fit_resample(given, y)[0]["v"])
    expected = sampler.fit_resample(np.c_[np.array(values, float), X[:, 0]], y)[0]
    assert found[:N] == values
    np.testing.assert_allclose(np.array(found, float), expected[:, 0])


@pytest.mark.parametrize(
    ("library", "kind", "dtype"),
    [
        ("polars", "decimal", pl.Decimal(2, 2)),
        ("pyarrow", "decimal", pa.decimal128(2, 2)),
        ("polars", "time", pl.Time),
        ("pyarrow", "time", pa.time32("s")),
    ],
)
def test_noise_saturates(library, kind, dtype):
    given = frame(library, v=series(library, [VALUES[kind](i) for i in STEPS], dtype))
    found = items(g.RandomOverSampler(shrinkage=1e5, random_state=0).fit_resample(given, y)[0]["v"])
    top = Decimal("0.99")
    assert min(found) == (dt.time() if kind == "time" else -top)
    assert max(found) >= (dt.time(23, 59, 59) if kind == "time" else top)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_any_rows_can_be_made_in_any_order(library):
    counts = [None if r in NULLS else 2**60 + i for r, i in enumerate(STEPS)]
    given = frame(
        library,
        n=series(library, counts, "Int64" if library == "pandas" else None),
        city=series(library, CITIES.tolist()),
        x=X[:, 0],
    )
    sampler = g.SMOTENC(["city"], random_state=0)
    whole, _ = sampler.fit_resample(given, y)
    with sampler.prepare(given, y) as problem:
        plan = sampler.plan(problem)
        executor = Executor(pickle.loads(pickle.dumps(problem.container)), plan)
        for rows in (np.array([149, NULLS[0], 90, 90, 3]), NULLS, np.array([100])):
            batch = executor.take(rows)
            assert schema(batch) == schema(given)
            for name in ("n", "city", "x"):
                assert items(batch[name]) == [items(whole[name])[r] for r in rows]


def test_arrow_batches_keep_their_schema():
    given = pa.record_batch([X[:, 0], X[:, 1]], ["a", "a"], metadata={"source": "survey"})
    X_res, _ = g.SMOTE().fit_resample(given, y)
    assert type(X_res) is pa.RecordBatch and X_res.schema.equals(given.schema, check_metadata=True)


def test_an_arrow_table_from_pandas_goes_back_to_pandas():
    given = pa.Table.from_pandas(pd.DataFrame(X, columns=list("abcd")))
    assert g.SMOTE().fit_resample(given, y)[0].to_pandas().shape == (150, 4)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_an_output_may_be_empty(library):
    given = frame(library, x=np.arange(8.0))
    X_res, y_res = g.RandomUnderSampler(sampling_strategy={"a": 0, "b": 0}).fit_resample(
        given, series(library, ["a", "b"] * 4)
    )
    assert X_res.shape == (0, 1) and len(y_res) == 0 and schema(X_res) == schema(given)


@pytest.mark.parametrize("wrap", [list, lambda rows: np.array(rows, object)])
def test_mixed_rows_keep_their_types(wrap):
    rows = [[x, i, str(i % 3), i % 2 == 0] for x, i in zip(X[:, 0].tolist(), STEPS, strict=True)]
    rows[0][0], rows[NULLS[1]][1] = 3, None
    X_res, _ = g.SMOTENC("auto").fit_resample(wrap(rows), y)
    assert type(X_res) is type(wrap(rows))
    assert repr([list(row) for row in X_res[:N]]) == repr(rows)
    assert {tuple(map(type, row)) for row in X_res[N:]} == {(float, int, str, bool)}
    with pytest.raises(TypeError, match=r"as text in column 2"):
        g.SMOTE().fit_resample(wrap(rows), y)


@pytest.mark.parametrize(
    "labels", [[1, "1", "b"], [-1, 2**63, 2**63 + 1], [2**70, 2**70 + 1, 0], ["a", "a\0", "b"]]
)
@pytest.mark.parametrize("name", ["SMOTE", "SVMSMOTE"])
def test_listed_labels_are_not_converted(name, labels):
    given = [labels[code] for code in y]
    _, y_res = SAMPLERS[name]().fit_resample(X, given)
    assert y_res[:N] == given and [y_res.count(label) for label in labels] == [50] * 3


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ([[1.0, 2.0], [3.0]], ValueError, "not all of one length"),
        ([np.ones(2), np.ones(3)], ValueError, "not all of one length"),
        ([], ValueError, "no rows"),
        (pd.DataFrame(index=range(2)), ValueError, "no columns"),
        (pd.Series([1.0, 2.0]), ValueError, "to_frame"),
        (pl.DataFrame({"a": [1, 2]}).lazy(), TypeError, "collect"),
        (pd.DataFrame({"a": [1j, 2j]}), TypeError, "column 'a'"),
        ({"a": [1, 2]}, TypeError, "got dict"),
    ],
)
def test_bad_containers(given, error, message):
    with pytest.raises(error, match=message):
        g.SMOTE().fit_resample(given, [0, 1])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", OVER)
def test_a_large_frame_is_made_by_columns_with_the_same_bits(name, device, request, monkeypatch):
    if device == "cuda":
        request.getfixturevalue("emulated")
    given = pl.DataFrame(X.round(1), list("abcd")).with_columns(pl.col("b").cast(pl.Float32))
    by_rows, _ = OVER[name]().fit_resample(given, y)
    monkeypatch.setattr("gpusmote.core.executor._FEW_CELLS", 0)
    monkeypatch.setattr("gpusmote.devices.Cpu.draw_rows", 16)
    assert OVER[name](device=device).fit_resample(given, y)[0].equals(by_rows)


@pytest.mark.parametrize("columns", ["floats", "mixed"])
@pytest.mark.parametrize("name", ["SMOTENC", "SMOTE", "RandomOver", "RandomUnder"])
def test_cudf(name, columns, emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cudf", fake_cudf.module)
    given = pd.DataFrame(X.round(1), np.arange(N) + 100, list("abcd"))
    if columns == "mixed":
        given["b"] = pd.array([None if r in NULLS else i for r, i in enumerate(STEPS)])
        given["c"] = CITIES if name != "SMOTE" else np.array(STEPS) > 50
        given["d"] = pd.to_datetime(given["b"], unit="s", utc=True).dt.tz_convert("Europe/Oslo")
    labels = pd.Series(np.array(list("pqr"))[y] if columns == "mixed" else y, name="y")
    sampler = SAMPLERS[name]()
    X_res, y_res = sampler.fit_resample(fake_cudf.DataFrame.of(given), fake_cudf.Series.of(labels))
    assert sampler.device_ == "cuda:0"
    X_host, y_host = sampler.fit_resample(given, labels)
    pd.testing.assert_frame_equal(X_res.host, X_host, check_exact=True)
    pd.testing.assert_series_equal(y_res.host, y_host)


@pytest.mark.parametrize("nulls", [[], NULLS], ids=["full", "nulls"])
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("int", "Int16"), ("huge", "UInt64"), ("bool", "boolean"), ("float", "Float32")],
)
def test_cudf_nullable_columns(kind, dtype, nulls, emulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "cudf", fake_cudf.module)
    cells = [None if row in nulls else VALUES[kind](step) for row, step in enumerate(STEPS)]
    given = pd.DataFrame({"a": X[:, 0], "b": pd.array(cells, dtype)})
    labels = pd.Series(y, dtype="Int8")
    sampler = g.SMOTE(sampling_strategy={0: 70, 1: 50}, missing="keep", random_state=0)
    X_res, y_res = sampler.fit_resample(fake_cudf.DataFrame.of(given), fake_cudf.Series.of(labels))
    X_host, y_host = sampler.fit_resample(given, labels)
    pd.testing.assert_frame_equal(X_res.host, X_host, check_exact=True)
    pd.testing.assert_series_equal(y_res.host, y_host)


@pytest.fixture
def accelerated(monkeypatch):
    """Resamples under the stand-in for cudf.pandas, and checks the result against pandas'."""
    monkeypatch.setitem(sys.modules, "cudf", fake_cudf.module)
    monkeypatch.setitem(sys.modules, "cudf.pandas", fake_cudf.accelerator)

    def resample(sampler, given):
        labels = pd.Series(y, given.index, name="y")
        X_host, y_host = sampler.fit_resample(given, labels)
        proxies = fake_cudf.ProxyFrame.of(given), fake_cudf.ProxySeries.of(labels)
        X_res, y_res = sampler.fit_resample(*proxies)
        pd.testing.assert_frame_equal(X_res, X_host, check_exact=True, check_frame_type=False)
        pd.testing.assert_series_equal(y_res, y_host, check_series_type=False)
        return X_res, y_res

    return resample


@pytest.mark.parametrize("name", ["SMOTENC", "SMOTE", "RandomOver", "RandomUnder"])
def test_cudf_pandas_stays_on_the_gpu(name, emulated, accelerated):
    given = pd.DataFrame(X.round(1), np.arange(N) + 100, list("abcd"))
    given["b"] = pd.array(STEPS, "Int16")
    sampler = SAMPLERS[name]()
    X_res, y_res = accelerated(sampler, given)
    assert (type(X_res), type(y_res)) == (fake_cudf.ProxyFrame, fake_cudf.ProxySeries)
    assert sampler.device_ == "cuda:0"
    assert emulated.transferred("to_host", "f") < X.nbytes / 10


@pytest.mark.parametrize("reason", ["repeated names", "decimals", "matrices", "no GPU"])
def test_cudf_pandas_falls_back_to_pandas(reason, emulated, accelerated, monkeypatch):
    given = pd.DataFrame(X, columns=list("aacd" if reason == "repeated names" else "abcd"))
    if reason == "decimals":
        cents = map(VALUES["decimal"], STEPS)
        given["d"] = pd.array(list(cents), pd.ArrowDtype(pa.decimal128(9, 2)))
    elif reason == "matrices":
        nested = pd.ArrowDtype(pa.list_(pa.list_(pa.float64())))
        given["d"] = pd.array(X.reshape(N, 2, 2).tolist(), nested)
    elif reason == "no GPU":
        monkeypatch.setattr("gpusmote.containers.frames.cudf.gpu_problem", lambda: "there is none")
    sampler = SAMPLERS["SMOTE"]()
    accelerated(sampler, given)
    assert sampler.device_ == "cpu"
