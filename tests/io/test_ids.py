"""Ids and category codes are never interpolated."""

import uuid

import numpy as np
import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
csv = pytest.importorskip("pyarrow.csv")

IDS = np.arange(60) * 1000 + 7
STORES = [10, 20, 990, 20, 10] * 12


def save(path="in.parquet", **columns):
    rng = np.random.default_rng(0)
    table = pa.table({"a": rng.normal(size=60), "label": [1, 0, 0] * 20} | columns)
    (csv.write_csv if path.endswith(".csv") else pq.write_table)(table, path)
    return path


def is_copied(name, output="out.parquet"):
    out = pq.read_table(output)
    assert len(out) == 80
    return out[name].to_pylist() == out[name].take(out["gpusmote_seed"]).to_pylist()


@pytest.mark.parametrize(
    "name",
    [
        *("id", "ID", "_id", "customer_id", "customerId", "CustomerID", "Customer ID", "USERID"),
        *("user.id", "id_cliente", "ids", "OrderIDs", "user_id_x", "session_uuid", "Unnamed: 0"),
        "index",
    ],
)
@pytest.mark.parametrize("source", ["in.parquet", "in.csv"])
def test_an_id_is_copied_from_the_seed(resample, source, name):
    said = resample(save(source, **{name: IDS}), "out.parquet", "--provenance", "--json")
    assert is_copied(name)
    assert said.summary["excluded"] == [name]
    assert f"taken as ids: {name!r}; --numeric" in said.err


@pytest.mark.parametrize(
    "name", ["account_no", "InvoiceNo", "order_number", "Order #", "customer_key", "zip"]
)
@pytest.mark.parametrize("source", ["in.parquet", "in.csv"])
def test_a_code_is_a_category(resample, source, name):
    said = resample(save(source, **{name: IDS}), "out.parquet", "--provenance", "--json")
    assert is_copied(name)
    assert (said.summary["categorical"], said.summary["excluded"]) == ([name], [])
    assert f"taken as codes: {name!r}; --numeric" in said.err


def test_quantities_with_like_names_are_measured(resample):
    names = ["paid", "humid", "fatty_acid", "GRID", "width", "education_num", "number_of_ids"]
    names += ["uv_index", "smoker_no", "has_id", "id_01", "id_count", "lines_of_code", "num_orders"]
    others = {"key": IDS / 3, "state_ID": IDS > 9000, "country_code": ["SE", "NO"] * 30}
    for source in ("in.parquet", "in.csv"):
        save(source, **dict.fromkeys(names, IDS), **others)
        summary = resample(source, "o.pq", "--json", "--overwrite").summary
        assert (summary["categorical"], summary["excluded"]) == (["country_code"], [])


@pytest.mark.parametrize("source", ["in.parquet", "in.csv"])
def test_a_text_id_is_copied(resample, source):
    resample(
        save(source, user_id=[f"c{i}" for i in IDS]),
        "out.parquet",
        "--provenance",
        "--method=smote",
    )
    assert is_copied("user_id")


@pytest.mark.parametrize("source", ["in.parquet", "in.csv"])
@pytest.mark.parametrize("method", ["smote", "smotetomek"])
def test_options_overrule_the_name(resample, source, method):
    said = resample(
        save(source, user_id=IDS), "out.parquet", "--numeric=user_id", "--method", method
    )
    assert "as ids" not in said.err
    assert pq.read_schema("out.parquet").metadata.keys() == {b"gpusmote"}
    assert not set(pq.read_table("out.parquet")["user_id"].to_pylist()) <= set(IDS)
    summary = resample(source, "o.parquet", "--categorical=user_id", "--json").summary
    assert (summary["categorical"], summary["excluded"]) == (["user_id"], [])


def test_text_cannot_be_made_numeric(refused):
    assert "does not hold numbers" in refused(save(v=["a", "b"] * 30), "o.pq", "--numeric=v")


def test_ids_alone_are_categories(resample):
    pq.write_table(pq.read_table(save(user_id=IDS)).drop_columns("a"), "in.parquet")
    summary = resample("in.parquet", "out.parquet", "--method=random-under", "--json").summary
    assert (summary["categorical"], summary["rows"]["written"]) == (["user_id"], 40)


@pytest.mark.parametrize("options", [[], ["--categorical=v"], ["--method=random-over"]])
def test_uuids(resample, options):
    ids = [uuid.UUID(int=int(i) << 90) for i in IDS]
    save(v=pa.array([i.bytes for i in ids], pa.uuid()))
    notes = resample("in.parquet", "out.parquet", "--provenance", *options).err
    out = pq.read_table("out.parquet")["v"].to_pylist()
    assert out[:60] == ids
    assert set(out[60:]) <= set(ids[::3])
    assert is_copied("v")
    assert ("as categories" in notes) == (options == ["--categorical=v"])
    resample("in.parquet", "out.csv", *options)
    assert csv.read_csv("out.csv")["v"].to_pylist() == list(map(str, out))


@pytest.mark.parametrize("writer", ["pandas", "pandas metadata alone", "arrow", "partitions"])
def test_numbers_saved_as_categories_stay_categories(resample, writer):
    source = save(store=pa.array(STORES).dictionary_encode())
    if writer == "partitions":
        pq.write_to_dataset(pq.read_table(save(store=STORES)), source := "parts", ["store"])
    elif writer != "arrow":
        frame = pytest.importorskip("pandas").read_parquet(source).astype({"store": "category"})
        table = pa.Table.from_pandas(frame)
        with pq.ParquetWriter(source, table.schema, store_schema=writer == "pandas") as file:
            file.write_table(table)
            file.add_key_value_metadata(table.schema.metadata)
    assert resample(source, "out.parquet", "--json").summary["categorical"] == ["store"]
    assert set(pq.read_table("out.parquet")["store"].to_pylist()) == set(STORES)
    resample(source, "numbers.parquet", "--numeric=store")
    assert set(pq.read_table("numbers.parquet")["store"].to_pylist()) > set(STORES)
