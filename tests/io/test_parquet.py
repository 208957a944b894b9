"""A Parquet input's rows and types reach the output as they are, or the run stops."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
duckdb = pytest.importorskip("duckdb")

knows_types = pytest.mark.skipif(
    int(pa.__version__.partition(".")[0]) < 22, reason="pyarrow lacks some of Parquet's types"
)


def save(expression):
    """A file from DuckDB, whose column "v" is that expression of the row's number i."""
    rows = f"SELECT sin(i) AS a, {expression} AS v, i % 3 = 0 AS label FROM range(30) t(i)"
    duckdb.sql(f"COPY ({rows}) TO 'in.parquet'")
    return "in.parquet"


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("metadata/00001-5f2c.gz.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("manifest/manifest-list-5f2c-0", "Paimon"),
        ("ducklake-0197-1a-7b-8c-9d-delete.parquet", "DuckLake"),
        ("_spark_metadata/0", "Spark streaming"),
    ],
)
@pytest.mark.parametrize("source", ["lake", "lake/sales", "lake/sales/data/year=2024"])
def test_table_formats_are_refused_by_name(refused, table, marker, name, source):
    for file in (Path("lake/sales", marker), Path("lake/sales/data/year=2024/0.parquet")):
        file.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, file)
    assert name in refused(source, "out.parquet")


def test_a_data_file_is_not_passed_over_for_its_name(resample, refused, table):
    Path("parts").mkdir()
    for name in ("new", "_old"):
        pq.write_table(table, f"parts/{name}.parquet")
    assert "_old.parquet is named like data" in refused("parts", "out.parquet")
    Path("parts/_old.parquet").rename("parts/old.parquet")
    assert resample("parts", "out.parquet", "--json").summary["rows"]["read"] == 600


@knows_types
@pytest.mark.parametrize(
    ("expression", "kind"),
    [
        ("to_days(i::INT)", "INTERVAL"),
        ("[to_days(i::INT)]", "INTERVAL"),
        ("'10:00:00+02'::TIMETZ", "TIME WITH TIME ZONE"),
        ("i::VARIANT", "VARIANT"),
    ],
)
def test_a_type_that_would_be_lost_is_named(resample, refused, expression, kind):
    for output in ("out.parquet", "out.csv"):
        error = refused(save(expression), output, "--exclude=v")
        assert "column 'v" in error
        assert kind in error
    resample(save(f"({expression})::VARCHAR"), "out.parquet", "--categorical=v")


@knows_types
@pytest.mark.parametrize(
    "expression",
    [
        "json_object('k', i % 2)",
        "md5(i::VARCHAR)::UUID",
        "TIME '10:00:00' + to_seconds(i)",
        "(i / 4)::DECIMAL(30, 2)",
    ],
)
def test_duckdb_reads_its_types_back(resample, expression):
    resample(save(expression), "out.parquet")
    before, after = (duckdb.sql(f"SELECT v FROM '{name}.parquet'") for name in ("in", "out"))
    assert after.types == before.types
    assert after.fetchall()[:30] == before.fetchall()


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP"])
def test_an_infinite_date_is_not_garbled_in_csv(resample, refused, kind):
    save(f"(CASE WHEN i = 1 THEN 'infinity' ELSE '2024-01-31' END)::{kind}")
    assert "CSV cannot hold 'v'" in refused("in.parquet", "out.csv")
    resample("in.parquet", "out.parquet")


@pytest.mark.parametrize("kind", ["period", "duration"])
def test_counts_of_time_are_never_written_bare(refused, table, kind):
    pd = pytest.importorskip("pandas")
    months = pd.period_range("2020-01", periods=300, freq="M")
    values = months if kind == "period" else pd.to_timedelta(range(300), unit="h")
    frame = table.select(["a", "label"]).to_pandas().assign(v=values)
    frame.to_parquet("in.parquet")
    for output in ("out.csv", "out.npy"):
        assert "'v'" in refused("in.parquet", output)

    # In a process of its own, pandas has not taught pyarrow its types.
    def run(output):
        command = [sys.executable, "-m", "gpusmote", "resample", "in.parquet", output]
        return subprocess.run([*command, "--target=label"], capture_output=True, check=False)

    assert b"CSV cannot hold 'v'" in run("out.csv").stderr
    assert run("out.parquet").returncode == 0
    out = pd.read_parquet("out.parquet")["v"]
    assert out[:300].equals(frame["v"])
    assert out.between(values[0], values[-1]).all()


def test_only_metadata_that_stays_true_is_kept(resample, table):
    features = {"a": {"dtype": "float64", "_type": "Value"}}
    metadata = {
        "org.apache.spark.sql.parquet.row.metadata": '{"type": "struct", "fields": []}',
        "parquet.avro.schema": "{}",
        "huggingface": json.dumps({"info": {"features": features}, "fingerprint": "old"}),
    }
    pq.write_table(table.replace_schema_metadata(metadata), "in.parquet")
    resample("in.parquet", "out.parquet", "--provenance")
    kept = pq.read_metadata("out.parquet").metadata
    assert kept.keys() == {b"ARROW:schema", b"huggingface", b"gpusmote"}
    assert json.loads(kept[b"huggingface"]) == {"info": {"features": features}}


@pytest.mark.parametrize("method", ["random-over", "random-under"])
def test_random_samplers_copy_lists_and_records(resample, refused, table, method):
    vector = {"type": 1, "size": None, "indices": None, "values": [1.0]}
    cells = {"tags": lambda i: ["a"] * (i % 3), "n": lambda i: [i] * (i % 3), "v": lambda i: vector}
    for name, cell in cells.items():
        table = table.append_column(name, pa.array(map(cell, range(300))))
    pq.write_table(table, "in.parquet")
    assert "vector_to_array" in refused("in.parquet", "out.parquet", "--exclude=n")
    resample("in.parquet", "out.parquet", "--method", method, "--provenance")
    out = pq.read_table("out.parquet")
    assert (
        out.select(table.column_names).to_pylist() == table.take(out["gpusmote_seed"]).to_pylist()
    )
