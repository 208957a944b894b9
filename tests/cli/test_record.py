"""The record of a run is enough to repeat it, and a dry run foretells it."""

import json
import os
import shlex
from pathlib import Path

import pytest

from gpusmote.cli.arguments import METHODS
from gpusmote.neighbors.index import NeighborIndex

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
csv = pytest.importorskip("pyarrow.csv")

OTHER_TARGETS = {"smoter": "--target=b --bins=-900.5,1000", "mlsmote": "--target=p,q,r"}


def stored_record(name):
    schema = pq.read_schema(name) if name.endswith("parquet") else pa.ipc.open_file(name).schema
    return json.loads(schema.metadata[b"gpusmote"])


@pytest.fixture(params=METHODS)
def method(request, table):
    """The options for each method, with an input that suits it."""
    flags = {
        name: table["count"].to_numpy() < n for name, n in zip("pqr", (40, 30, 5), strict=True)
    }
    if request.param == "mlsmote":
        pq.write_table(pa.table({"a": table["a"]} | flags), "in.parquet")
    return [f"--method={request.param}", *OTHER_TARGETS.get(request.param, "").split()]


def test_the_record_alone_gives_the_same_bytes(command, method):
    first = command("resample", "in.parquet", "1.parquet", "--target=label", *method, "--json")
    record = stored_record("1.parquet")
    assert record.items() <= first.summary.items()
    assert command("resample", *record["arguments"], "2.parquet").status == 0
    assert Path("1.parquet").read_bytes() == Path("2.parquet").read_bytes()


def test_the_record_has_every_setting(command, resample, table):
    csv.write_csv(table, "in.csv", csv.WriteOptions(delimiter="\t"))
    options = "--separator=tab --strategy='30=99, 10=80' --k=3 --scale=robust --exclude=a --seed=5"
    options += " --exclude=count --groups=city --shuffle --provenance --test-size=0.1"
    resample("in.csv", "1.arrow", *shlex.split(options), "--test-output=1t.arrow")
    record = stored_record("1.arrow")
    assert record == stored_record("1t.arrow")
    wanted = {"strategy": "30=99, 10=80", "k": 3, "scale": "robust", "seed": 5, "missing": "keep"}
    assert wanted.items() <= record["settings"].items()
    assert record["inputs"] == [{"name": "in.csv", "bytes": os.path.getsize("in.csv")}]
    assert record["versions"]["pyarrow"] == pa.__version__
    command("resample", *record["arguments"], "2.arrow", "--test-output=2t.arrow")
    for name in ("", "t"):
        assert Path(f"1{name}.arrow").read_bytes() == Path(f"2{name}.arrow").read_bytes()


def test_an_inputs_record_is_replaced(resample, table):
    resample("in.parquet", "1.parquet")
    resample("1.parquet", "2.parquet", "--method=tomek")
    assert stored_record("2.parquet")["input"] == "1.parquet"


def test_a_dry_run_searches_nothing_and_foretells_the_counts(resample, method, monkeypatch):
    options = *method, "--json", "--test-size=0.1", "--test-output=test.parquet"
    with monkeypatch.context() as patch:
        patch.setattr(NeighborIndex, "__enter__", None)
        dry = resample("in.parquet", "new/out.parquet", *options, "--dry-run").summary
    assert os.listdir() == ["in.parquet"]
    real = resample("in.parquet", "new/out.parquet", *options).summary
    assert (dry["arguments"], dry["rows"]["test"]) == (real["arguments"], real["rows"]["test"])
    assert dry["counts"]["before"] == real["counts"]["before"]
    if dry["exact"]:
        assert (dry["counts"], dry["rows"]) == (real["counts"], real["rows"])
    assert dry["exact"] or dry["method"] not in ("smote", "random-under", "adasyn")


@pytest.mark.parametrize("output", ["out.parquet", "out.csv", "out.csv.gz", "out.arrow"])
def test_a_dry_run_shows_roles_and_size(resample, table, output):
    said = resample("in.parquet", output, "--dry-run", "--groups=count", "--json")
    roles = ["copied", "number", "target", "number", "group", "category"]
    assert said.summary["roles"] == dict(zip(table.column_names, roles, strict=True))
    assert "number: 'a', 'b'\n" in said.err and "would write" in said.err
    resample("in.parquet", output, "--groups=count")
    assert 0.6 < said.summary["estimated_bytes"] / os.path.getsize(output) < 1.7


def test_a_dry_run_finds_a_class_that_is_too_small(refused, table):
    assert "class 30 has" in refused("in.parquet", "out.parquet", "--dry-run", "--k=40")
