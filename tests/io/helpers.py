"""Ways to save and read files, for the tests of files."""

from pathlib import Path

import pytest

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
csv = pytest.importorskip("pyarrow.csv")


def save(table, name, kind=None):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    kind = kind or Path(name).suffix[1:]
    if kind == "parquet":
        pq.write_table(table, name)
    elif kind == "csv":
        csv.write_csv(table, name)
    else:
        opener = pa.ipc.new_stream if kind == "stream" else pa.ipc.new_file
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with opener(name, table.schema, options=options) as writer:
            writer.write_table(table, max_chunksize=70)
    return name


def load(name, kind=None):
    kind = kind or Path(name).suffix[1:]
    read = {"parquet": pq.read_table, "csv": csv.read_csv}.get(kind)
    return read(name) if read else pa.ipc.open_file(name).read_all()
