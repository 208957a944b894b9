import json
from typing import NamedTuple

import numpy as np
import pytest

from gpusmote.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def summary(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Outcome(main(list(map(str, arguments))), *capsys.readouterr())


@pytest.fixture
def resample(command):
    """Runs `resample`, which must succeed. Later options replace the target and the seed."""
    pytest.importorskip("duckdb")

    def run(source, output, *options):
        outcome = command("resample", source, output, "--target=label", "--seed=0", *options)
        assert outcome.status == 0, outcome.err
        return outcome

    return run


@pytest.fixture
def refused(command, tmp_path):
    """Runs `resample`, which must fail and change no file. Returns the error's line."""
    pytest.importorskip("duckdb")

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(source, output, *options):
        before = contents()
        outcome = command("resample", "--target=label", source, output, *options)
        last = outcome.err.splitlines()[-1]
        assert (outcome.status, outcome.out) == (1, "")
        assert last.startswith("gpusmote: error: ")
        assert contents() == before
        return last

    return run


@pytest.fixture
def small_batches(monkeypatch):
    """Files are read and written in batches of a few dozen rows."""
    pytest.importorskip("pyarrow")
    monkeypatch.setattr("gpusmote.io.source.BATCH_BYTES", 2000)


@pytest.fixture
def table(tmp_path):
    """Three classes of mixed columns, also saved as in.parquet. Labels 2 < 10 < 30 as numbers."""
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rng, n = np.random.default_rng(0), 300
    made = pa.table(
        {
            "id": 2**60 + np.arange(n),
            "a": rng.normal(size=n),
            "label": rng.choice([30, 2, 10], n, p=[0.1, 0.7, 0.2]),
            "b": rng.normal(size=n) * 1000,
            "count": rng.integers(50, size=n),
            "city": rng.choice(["Köln", "Lyon", "York, UK"], n),
        }
    )
    pq.write_table(made, tmp_path / "in.parquet", row_group_size=70)
    return made
