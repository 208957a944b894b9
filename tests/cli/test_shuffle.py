"""`--shuffle`, and the sort in bounded memory that does it."""

import datetime
import decimal
import io

import numpy as np
import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
Sorter = pytest.importorskip("gpusmote.io.sorter").Sorter

ORDER = [(f"gpusmote_{name}", "ascending") for name in ("synthetic", "seed", "neighbor", "step")]


@pytest.mark.parametrize(("n", "most_files"), [(0, 0), (500, 0), (9000, 64), (100_000, 64 * 65)])
def test_rows_are_sorted_a_few_at_a_time(small_batches, monkeypatch, n, most_files):
    keys = np.random.default_rng(0).integers(2**64, size=n, dtype=np.uint64)
    files, sizes, real = [], [0], Sorter._sorted_held
    monkeypatch.setattr(Sorter, "_sorted_held", lambda s: sizes.append(len(r := real(s))) or r)
    sorter = Sorter(lambda: files.append(io.BytesIO()) or files[-1])
    for start in range(0, n, 100):  # The column has the name that the sorter gives its own.
        sorter.add(pa.table({"key": np.arange(start, start + 100)}), keys[start : start + 100])
    found = [row for rows in sorter.sorted() for row in rows["key"].to_pylist()]
    assert found == keys.argsort().tolist()
    assert len(files) == most_files and all(file.closed for file in files)
    assert max(sizes) < 1400


@pytest.mark.parametrize("method", ["smote", "random-over", "random-under", "smoteenn"])
def test_one_random_seed_gives_one_order_of_the_same_rows(resample, table, monkeypatch, method):
    options = "--provenance", "--method", method
    resample("in.parquet", "plain.pq", *options)
    resample("in.parquet", "whole.pq", *options, "--shuffle")
    monkeypatch.setattr("gpusmote.io.source.BATCH_BYTES", 300)
    resample("in.parquet", "spilled.pq", *options, "--shuffle")
    plain, whole, spilled = map(pq.read_table, ("plain.pq", "whole.pq", "spilled.pq"))
    assert plain != whole == spilled
    assert plain.sort_by(ORDER) == whole.sort_by(ORDER)


def test_classes_are_mixed_throughout(resample, table):
    orders = []
    for seed in (0, 1):
        options = "--shuffle", "--provenance", "--strategy=30=3000", f"--seed={seed}"
        resample("in.parquet", f"{seed}.pq", *options)
        out = pq.read_table(f"{seed}.pq")
        places = np.flatnonzero(~out["gpusmote_synthetic"].to_numpy())
        assert np.histogram(places, 4, (0, len(out)))[0].min() > 50
        orders.append(out["gpusmote_seed"].to_numpy()[places])
    assert abs(np.corrcoef([*orders, np.arange(300)]) - np.eye(3)).max() < 0.2


def test_row_groups_whose_levels_together_outgrow_their_index(resample, table, small_batches):
    def part(number):
        levels = [f"{number}-{i}" for i in range(100)]
        column = pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), levels)
        return table.slice(100 * number, 100).append_column("level", column)

    with pq.ParquetWriter("in.parquet", part(0).schema) as writer:
        for number in range(3):
            writer.write_table(part(number))
    resample("in.parquet", "out.parquet", "--shuffle", "--provenance")
    out = pq.read_table("out.parquet").to_pydict()
    assert out["level"] == [f"{row // 100}-{row % 100}" for row in out["gpusmote_seed"]]


@pytest.mark.parametrize("output", ["out.parquet", "out.arrow"])
def test_types_survive_the_temporary_files(resample, table, small_batches, output):
    rows = range(len(table))
    others = {
        "level": pa.array([f"v{i % 7}" for i in rows]).dictionary_encode(),
        "when": pa.array(
            [datetime.datetime(2020, 1, 1 + i % 9) for i in rows], pa.timestamp("ms", "CET")
        ),
        "price": pa.array([decimal.Decimal(i) / 4 for i in rows]),
        "record": pa.array([{"x": [i] * (i % 3)} for i in rows]),
        "key": pa.array([i.to_bytes(16) for i in rows], pa.uuid()),
    }
    table = pa.table(dict(zip(table.column_names, table.columns, strict=True)) | others)
    pq.write_table(table, "in.parquet", row_group_size=70)
    resample("in.parquet", output, "--method=random-over", "--shuffle", "--provenance")
    out = pq.read_table(output) if "parquet" in output else pa.ipc.open_file(output).read_all()
    wanted, found = table.take(out["gpusmote_seed"]), out.select(table.column_names)
    assert (found.schema, found.to_pylist()) == (wanted.schema, wanted.to_pylist())
