"""The command line, file to file, in the temporary folder. The largest case needs 16 GB there.

The bucket case needs 35 GB there, and its mock server about 25 GB of memory. ``GPUSMOTE_BUCKET_GB``
sets a smaller input than 5 GB.
"""

from __future__ import annotations

import functools
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.bucket import mock_s3
from benchmarks.harness import BASELINE, OURS, Case, Contenders, Facts, Options, run_process

_COMMAND = [sys.executable, "-m", "gpusmote"]
#: The columns are not scaled, since the script's are not.
_OPTIONS = ["--target=label", "--seed=0", "--scale=none"]
_FEATURES = 32
_ROW_GROUP_GB = 0.25
_SCRIPT = """
import sys
import pandas as pd
from imblearn.over_sampling import SMOTE

kind, source, output = sys.argv[1:]
frame = getattr(pd, f"read_{kind}")(source)
X, y = SMOTE(random_state=0).fit_resample(frame.drop(columns="label"), frame["label"])
getattr(X.assign(label=y), f"to_{kind}")(output, index=False)
"""


def cases(options: Options) -> Iterator[Case]:
    for kind in ("csv", "parquet"):
        counts = data.two_classes(options, 1_000_000, 50_000)
        yield Case(
            f"{kind}, 1M x {_FEATURES}, 50k",
            functools.partial(_against_script, kind, counts, _FEATURES),
            group="file to file",
            target="3x pandas and imbalanced-learn",
            budget=20,
        )
    for columns in (2_000, 20_000):
        yield Case(
            f"parquet, 200 x {columns:,}",
            functools.partial(_against_script, "parquet", [160, 40], options.rows(columns)),
            target="faster than pandas and imbalanced-learn",
            budget=15,
        )
    yield Case(
        "5 GB Parquet, 1% minority",
        functools.partial(_large, options),
        target="peak memory under 1.5 GiB",
    )
    gigabytes = float(os.environ.get("GPUSMOTE_BUCKET_GB", 5))
    yield Case(
        f"{gigabytes:g} GB Parquet, from and to a mock bucket",
        functools.partial(_large_in_bucket, options, gigabytes),
        target="peak memory under 1.5 GiB",
    )
    yield Case(
        "gpusmote --help",
        lambda: {OURS: lambda: run_process([*_COMMAND, "--help"])},
        target="under 0.3 s",
    )


def _table(X: np.ndarray, y: np.ndarray) -> Any:
    import pyarrow as pa

    return pa.table({f"x{i}": column for i, column in enumerate(X.T)} | {"label": y})


def _fresh(command: list[Any], output: Path) -> Facts:
    """Run a command, and remove what it wrote, so that no contender flushes another's pages."""
    try:
        return run_process(command)
    finally:
        output.unlink(missing_ok=True)


def _resample(source: Path, output: Path) -> Facts:
    return _fresh([*_COMMAND, "resample", source, output, *_OPTIONS], output)


def _against_script(kind: str, counts: list[int], columns: int) -> Iterator[Contenders]:
    from pyarrow import csv, parquet

    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
        write = csv.write_csv if kind == "csv" else parquet.write_table
        write(_table(*data.generate("clustered", counts, columns)), source)
        script = [sys.executable, "-c", _SCRIPT, kind, source, output]
        yield {OURS: lambda: _resample(source, output), BASELINE: lambda: _fresh(script, output)}


def _write_large(options: Options, path: Path, gigabytes: float) -> dict[str, float]:
    """Float64 rows in row groups of 250 MB, each the first with noise of its own."""
    from pyarrow import parquet

    rows = options.rows(1_000_000) // (10 if options.quick else 1)
    X, y = data.generate("clustered", [rows - rows // 100, rows // 100], _FEATURES, np.float64)
    rng, schema = np.random.default_rng(1), _table(X[:1], y[:1]).schema
    with parquet.ParquetWriter(path, schema, use_dictionary=["label"]) as writer:
        for _ in range(math.ceil(gigabytes / _ROW_GROUP_GB)):
            writer.write_table(_table(X + rng.normal(size=X.shape), y))
    return {"input GB": round(path.stat().st_size / 1e9, 2)}


def _large(options: Options) -> Iterator[Contenders]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in.parquet")
        size = _write_large(options, source, 5)
        yield {OURS: lambda: Facts(_resample(source, source.with_stem("out")) | size)}


def _large_in_bucket(options: Options, gigabytes: float) -> Iterator[Contenders]:
    """The output is a folder, since the mock server joins an object's pieces in memory."""
    with mock_s3() as client:
        client.create_bucket(Bucket="data")
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "in.parquet")
            size = _write_large(options, source, gigabytes)
            client.upload_file(str(source), "data", "in.parquet")
        names = "s3://data/in.parquet", "s3://data/out/"
        command = [*_COMMAND, "resample", *names, *_OPTIONS, "--overwrite"]
        yield {OURS: lambda: Facts(run_process(command) | size)}
