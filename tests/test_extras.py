"""The main job of each extra. stacks.py runs each with only that extra installed."""

import importlib
import json
import subprocess
import sysconfig
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import gpusmote
from gpusmote import SMOTE, SMOTEENN
from gpusmote.devices import kernels

y = (np.arange(600) % 5 == 0).astype(int)
X = np.random.default_rng(0).normal(size=(600, 5)) + y[:, None]
# These libraries call what their own dependencies have deprecated, whatever gpusmote does.
AMONG_OTHERS = "cupy|dask|distributed|faiss|importlib|matplotlib|numba|pyparsing"
pytestmark = pytest.mark.filterwarnings(f"ignore::DeprecationWarning:{AMONG_OTHERS}")


def command(*arguments):
    """The summary that the installed script prints."""
    script = Path(sysconfig.get_path("scripts"), "gpusmote")
    done = subprocess.run([script, *arguments, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def assert_the_usual_rows(rows):
    expected = SMOTE(random_state=0, device="cpu", engine="native").fit_resample(X, y)[0]
    np.testing.assert_array_equal(rows, expected)


def test_bare():
    assert all(getattr(gpusmote, name) for name in gpusmote.__all__)
    sampler = SMOTE(random_state=0)
    assert np.bincount(sampler.fit_resample(X, y)[1]).tolist() == [480, 480]
    assert sum(len(labels) for _, labels in sampler.batches(X, y, batch_size=64)) == 960
    assert "<svg" in gpusmote.report(sampler, X, y)._repr_html_()
    model = gpusmote.make_pipeline(SMOTEENN(random_state=0), LogisticRegression())
    assert model.fit(X, y).score(X, y) > 0.8
    assert "SMOTE" in str(gpusmote.compare(LogisticRegression(), X, y, [sampler], cv=2))
    assert command("doctor")["ok"]


def assert_a_mixed_table_works(library):
    """Most users of either library of frames have neither the other nor pyarrow."""
    columns = {
        "number": X[:, 0],
        "count": [None, *range(599)],
        "town": ["Ayr", "Ely", None] * 200,
        "flag": X[:, 1] > 0,
        "time": [datetime(2020, 1, 1) + timedelta(hours=7 * i) for i in range(600)],
        "vector": X[:, 2:].tolist(),
    }
    frame, labels = library.DataFrame(columns), library.Series(np.array(["no", "yes"])[y])
    sampler = SMOTE(random_state=0, missing="keep")
    rows, new_labels = sampler.fit_resample(frame, labels)
    assert list(rows.dtypes) == list(frame.dtypes)
    assert list(new_labels).count("yes") == 480
    assert sum(len(batch) for batch, _ in sampler.batches(frame, labels, batch_size=64)) == 960
    assert "town" in gpusmote.report(sampler, frame, labels)._repr_html_()
    numbers = frame[["number", "flag"]]
    assert "SMOTE" in str(gpusmote.compare(LogisticRegression(), numbers, labels, [sampler], cv=2))


@pytest.mark.needs("pandas")
def test_pandas():
    assert_a_mixed_table_works(importlib.import_module("pandas"))


@pytest.mark.needs("polars")
def test_polars():
    assert_a_mixed_table_works(importlib.import_module("polars"))


@pytest.mark.needs("duckdb", "pyarrow")
def test_cli(tmp_path, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    monkeypatch.chdir(tmp_path)
    towns = ["Ayr", "Ely"] * 300
    pq.write_table(
        pa.table({"a": X[:, 0], "b": X[:, 1], "town": towns, "fraud": y}), "rows.parquet"
    )
    split = ["--test-size=0.2", "--test-output=test.csv"]
    command("resample", "rows.parquet", "train.csv", "--target=fraud", *split)
    command("resample", "train.csv", "again.parquet", "--target=fraud")
    assert np.bincount(pq.read_table("again.parquet")["fraud"]).tolist() == [384, 384]
    assert len(Path("test.csv").read_text().splitlines()) == 1 + 120


@pytest.mark.needs("dask")
def test_dask():
    import dask.array as da
    import dask.dataframe as dd
    from distributed import Client

    arrays = da.from_array(X, (200, -1)), da.from_array(y, 200)
    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
        for data in (arrays, map(dd.from_dask_array, arrays)):
            assert_the_usual_rows(SMOTE(random_state=0).fit_resample(*data)[0].compute())


@pytest.mark.needs("numba")
def test_numba():
    assert_the_usual_rows(SMOTE(random_state=0, engine="numba").fit_resample(X, y)[0])


@pytest.mark.needs("faiss")
def test_faiss_cpu():
    assert_the_usual_rows(SMOTE(random_state=0, engine="faiss").fit_resample(X, y)[0])


@pytest.mark.needs("matplotlib")
def test_plot(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    report = gpusmote.report(SMOTE(random_state=0), X, y)
    comparison = gpusmote.compare(LogisticRegression(), X, y, [SMOTE(random_state=0)], cv=2)
    for result in (report, comparison):
        result.plot().savefig(tmp_path / "figure.png")
        assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def assert_the_kernels_compile():
    """With no GPU, this is as far as the real CuPy goes. It finds the extra's own NVRTC."""
    from cupy_backends.cuda.libs import nvrtc  # CuPy's public ways to compile ask for a device.

    for file, names in kernels.INSTANCES.items():
        program = nvrtc.createProgram(kernels.source(file), file, [], [])
        nvrtc.addNameExpression(program, names[0])
        nvrtc.compileProgram(program, [*kernels.OPTIONS, "-default-device", "-arch=compute_80"])
        assert b".entry" in nvrtc.getPTX(program)


@pytest.mark.needs("cupy")
def test_cupy():
    importlib.import_module("cupy")
    assert_the_kernels_compile()


@pytest.mark.framework  # Of the usual environments, only the frameworks' has faiss-gpu.
@pytest.mark.needs("cupy", "faiss")
def test_gpu():
    assert hasattr(importlib.import_module("faiss"), "GpuIndexFlatL2")
    test_faiss_cpu()
    test_cupy()


@pytest.mark.framework
@pytest.mark.needs("cupy", "faiss")
def test_gpu_cuda12():
    test_gpu()
