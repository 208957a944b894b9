"""A group, an id or a code means the same however a file spells or stores it."""

from pathlib import Path

import numpy as np
import pytest

from gpusmote import SMOTE

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
csv = pytest.importorskip("pyarrow.csv")
pytestmark = pytest.mark.usefixtures("small_batches")

SPLIT = "--test-size=0.25", "--groups=patient", "--provenance"
PATIENTS = np.arange(300) % 20


def save(table, name, **columns):
    for column, values in columns.items():
        table = table.append_column(column, pa.array(values))
    (csv.write_csv if name.endswith(".csv") else pq.write_table)(table, name)
    return table


def read(name):
    return (csv.read_csv if name.endswith(".csv") else pq.read_table)(name)


def spelled(first, second):
    """The patients in one spelling for the first half of the rows, and in another for the rest."""
    return [(first if row < 150 else second).format(p) for row, p in enumerate(PATIENTS)]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("second", ["{}.0", "{}.00", " {} ", "+{}", "{}e0"])
def test_a_group_is_its_value(resample, table, ending, second):
    save(table, "in.csv", patient=spelled("{}", second))
    resample("in.csv", f"out.{ending}", f"--test-output=test.{ending}", *SPLIT)
    trained, tested = (
        set(PATIENTS[read(f"{n}.{ending}")["gpusmote_seed"]]) for n in ("out", "test")
    )
    assert len(tested) > 2 and not trained & tested


@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
@pytest.mark.parametrize("forms", [("p{}", "P{}"), ("p {}", "p  {}."), ("{}", "{:03}")])
def test_groups_that_differ_only_in_spelling_are_refused(resample, refused, table, source, forms):
    save(table, source, patient=spelled(*forms))
    arguments = source, "out.csv", "--test-output=test.csv", *SPLIT, "--k=1"
    assert "Spell them alike, or name the column in --categorical" in refused(*arguments)
    resample(*arguments, "--categorical=patient")


def test_each_class_is_given_its_share_and_a_far_one_is_a_warning(resample, table):
    labels, arguments = table["label"].to_numpy(), ("--test-output=test.csv", *SPLIT, "--json")
    save(table, "in.parquet", patient=np.arange(300))
    assert "far from" not in resample("in.parquet", "out.csv", *arguments).err
    is_small = (np.arange(300) % 4 == 0) & ((labels != 2) | (np.arange(300) < 60))
    save(table, "in.parquet", patient=is_small)
    said = resample("in.parquet", "out.csv", *arguments, "--overwrite")
    for label in (2, 10, 30):
        share = np.sum(read("test.csv")["label"].to_numpy() == label) / np.sum(labels == label)
        assert said.summary["test_shares"][str(label)] == share
        assert f"{share:.1%} of class {label}" in said.err
    assert "warning: the share that is set aside of class 2" in said.err


@pytest.mark.parametrize("method", ["random-over", "random-under"])
@pytest.mark.parametrize(
    "cells",
    [
        ["12", "13", "14", "12b"],
        ["1,234", "2,345"],
        ["007", "12"],
        ["01/02/2024", "03/04/2024"],
        ["240131", "240215"],
        ["9" * 30, "1"],
    ],
)
def test_a_method_that_copies_has_no_doubts(resample, refused, table, method, cells):
    column = np.resize(cells, 300)
    save(table.select(["label"]), "in.csv", text=column)
    refused("in.csv", "out.csv")
    resample("in.csv", "out.parquet", "--method", method, "--provenance")
    out = read("out.parquet")
    assert out["text"].cast(pa.string()).to_pylist() == column[out["gpusmote_seed"]].tolist()
    resample("in.csv", "out.csv", "--method", method)
    cells = {line.split(",", 1)[1].strip('"') for line in Path("out.csv").read_text().splitlines()}
    assert cells == {"text", *column}


@pytest.mark.filterwarnings("ignore:Taken as")
@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
def test_stored_ids_have_the_roles_of_a_clean_frame(resample, table, source, output):
    rng, table = np.random.default_rng(0), table.select(["a", "b", "label"])
    merchants, zips = (rng.integers(top, size=300).tolist() for top in (900, 3))
    merchants[5] = zips[7] = None
    risk = np.append(np.arange(299.0), 0.5)  # Only the last batch shows a fraction.
    clean = save(table, "clean.parquet", zip=zips, risk=risk)
    stored = {"merchant_id": merchants, "zip": zips}
    for name, ids in stored.items():
        text = [i if i is None else f"{i}{'.0' if row % 2 else ''}" for row, i in enumerate(ids)]
        stored[name] = text if source == "in.csv" else pa.array(ids, pa.float64())
    save(table, source, **stored, risk_id=risk, __index_level_0__=rng.permutation(300))

    said = resample(source, output, "--provenance", "--json")
    assert said.summary["excluded"] == ["__index_level_0__", "merchant_id"]
    sampler = SMOTE(scale="standard", random_state=0)
    sampler.fit_resample(clean.drop_columns("label"), clean["label"])
    assert np.array_equal(read(output)["gpusmote_neighbor"], sampler.provenance_.neighbor)


def test_a_code_that_a_gap_made_a_float_stays_a_number(resample, table):
    save(table, "in.csv", zip=[None, "90210.0", "10001.0"] * 100)
    resample("in.csv", "out.parquet")
    assert set(read("out.parquet")["zip"].to_pylist()) == {None, 90210, 10001}


@pytest.mark.parametrize("scale", ["auto", "none"])
@pytest.mark.parametrize("columns", [["a", "b"], ["a", "b", "city"]])
def test_a_scale_is_the_librarys(resample, table, scale, columns):
    save(table.select([*columns, "label"]), "in.parquet")
    resample("in.parquet", "out.parquet", f"--scale={scale}")
    sampler = SMOTE(scale="auto" if scale == "auto" else None, random_state=0)
    wanted, _ = sampler.fit_resample(table.select(columns), table["label"])
    assert read("out.parquet").select(columns) == wanted
