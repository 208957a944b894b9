"""Parts that differ harmlessly are one data set."""

import itertools
import json
import uuid

import numpy as np
import pytest

from tests.io.helpers import load, save

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")

TEXT = [
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.dictionary(pa.int8(), pa.string()),
    pa.dictionary(pa.uint32(), pa.large_string()),
]


def part(values):
    n = len(values)
    return pa.table({"a": np.sin(np.arange(n)), "v": values, "label": np.arange(n) % 4 == 0})


def merge(resample, parts, kind="parquet", output="out.parquet"):
    for number, table in enumerate(parts):
        save(table, f"d/{number}.{kind}")
    resample("d", output, "--provenance")
    out = load(output)
    values = out["v"].to_pylist()
    originals = [value for table in parts for value in table["v"].to_pylist()]
    assert values[: len(originals)] == originals
    return out


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(TEXT, 2)), ids=str)
def test_kinds_of_text(resample, first, second):
    parts = [part(pa.array(["p", "q", None] * 8, first)), part(pa.array(["r", "p"] * 8, second))]
    merge(resample, parts, "arrow", "out.arrow")


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize("output", ["out.parquet", "out.arrow"])
def test_each_part_has_its_own_categories(resample, small_batches, kind, output):
    names = [[f"{number}-{i}" for i in range(100)] for number in range(3)]
    parts = [part(pa.array(each, TEXT[3])) for each in names] + [part(pa.nulls(8))]
    assert pa.types.is_dictionary(merge(resample, parts, kind, output)["v"].type)


@pytest.mark.parametrize(("second", "ordered"), [("lo mid hi", True), ("hi lo", False)])
def test_an_order_is_kept_if_the_parts_agree(resample, second, ordered):
    levels = [["lo", "mid", "hi"], second.split()]
    parts = [part(pa.array(pd.Categorical(each * 8, each, ordered=True))) for each in levels]
    found = merge(resample, parts).to_pandas()["v"].dtype
    assert (found.ordered, list(found.categories)) == (ordered, levels[0])


@pytest.mark.parametrize(
    ("first", "second", "merged"),
    [
        (pa.int16(), pa.int64(), pa.int64()),
        (pa.int64(), pa.float64(), pa.float64()),
        (pa.float64(), pa.float32(), pa.float64()),
        (pa.timestamp("ms"), pa.timestamp("us"), pa.timestamp("us")),
        (pa.timestamp("ms", "UTC"), pa.timestamp("us", "Etc/UTC"), pa.timestamp("us", "UTC")),
    ],
    ids=str,
)
def test_widths_of_numbers(resample, first, second, merged):
    parts = [part(pa.array(range(24), first)), part(pa.array(range(24), second))]
    assert merge(resample, parts)["v"].type == merged


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1], ["1"]),
        (["a"], [b"a"]),
        ([2**60 + 1], [0.5]),
        ([pd.Timestamp(0, tz="UTC")], [pd.Timestamp(0)]),
        (
            pd.period_range("2020", periods=1, freq="M"),
            pd.period_range("2020", periods=1, freq="D"),
        ),
    ],
)
def test_a_difference_in_meaning_is_refused(refused, first, second):
    for number, values in enumerate([first, second]):
        save(part(pa.array(pd.Series(values).repeat(24))), f"d/{number}.parquet")
    error = refused("d", "out.parquet")
    assert "'v'" in error
    assert "0.parquet" in error


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
@pytest.mark.parametrize(
    ("guess", "values"),
    [
        (pa.float64(), pa.array(["p", "q"] * 12)),
        (pa.int32(), pa.array(["p", "q"] * 12, TEXT[3])),
        (pa.large_string(), pa.array(range(24))),
    ],
    ids=["pandas", "duckdb", "polars"],
)
def test_the_type_guessed_for_only_nulls_does_not_count(resample, kind, guess, values):
    parts = [part(pa.nulls(8, guess)), part(values), part(pa.nulls(8, guess))]
    assert merge(resample, parts, kind, "out.arrow")["v"].type == values.type


def test_a_late_value_among_nulls_counts(refused, small_batches):
    save(part([None] * 399 + [1.5]), "d/0.parquet")
    save(part(["p", "q"] * 12), "d/1.parquet")
    assert "differ in their column types" in refused("d", "out.parquet")


def test_an_arrow_file_from_polars(resample):
    pl = pytest.importorskip("polars")
    frame = pl.from_arrow(part(["p", "q", "r"] * 8)).with_columns(
        enum=pl.col("v").cast(pl.Enum(["r", "q", "p"])),
        words=pl.concat_list("v", "v"),
        record=pl.struct("v"),
    )
    frame.write_ipc("in.feather")
    resample("in.feather", "out.feather", "--exclude=words,record")
    out = pl.read_ipc("out.feather")
    assert out.schema == frame.schema
    assert out[:24].equals(frame)


@pytest.mark.parametrize("name", [None, "key"])
@pytest.mark.parametrize("stored_first", [True, False])
def test_an_index_that_is_stored_in_only_some(resample, table, name, stored_first):
    frame = table.to_pandas().rename_axis(name)
    parts = [frame[:100].iloc[[1, 0, *range(2, 100)]], frame[100:]][:: 1 if stored_first else -1]
    for number, rows in enumerate(parts):
        save(pa.Table.from_pandas(rows), f"d/{number}.parquet")
    pd.concat(parts, ignore_index=not name).to_parquet("whole.parquet")
    resample("whole.parquet", "wanted.parquet")
    resample("d", "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), pd.read_parquet("wanted.parquet"))


@pytest.mark.parametrize("method", ["smote", "adasyn", "random-over", "tomek"])
@pytest.mark.parametrize(("source", "output"), [("parquet", "arrow"), ("arrow", "parquet")])
def test_uuids_and_json_are_copied_from_the_seed(resample, table, method, source, output):
    table = table.drop_columns("city")
    keys = pa.array([uuid.UUID(int=i).bytes for i in range(300)], pa.uuid())
    documents = pa.array([json.dumps({"n": i}) if i else None for i in range(300)], pa.json_())
    full = table.append_column("token", keys).append_column("about", documents)
    for name, rows in (("bare", table), ("full", full)):
        save(rows[:100], f"{name}/0.{source}")
        save(rows[100:], f"{name}/1.{source}")
        resample(name, f"{name}.{output}", "--provenance", "--method", method)
    bare, out = load(f"bare.{output}"), load(f"full.{output}")
    assert out.drop_columns(["token", "about"]) == bare
    assert out.select(["token", "about"]) == full.select(["token", "about"]).take(out[-4])
