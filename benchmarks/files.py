"""The command line, file to file, in the temporary folder. The largest cases need 25 GB there.

The bucket case needs 45 GB there, and about 5 GB of memory for its mock server.
``GPUSMOTE_BUCKET_GB`` sets another size for its input than 5 GB.
"""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data, real_data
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
from imblearn import over_sampling, under_sampling

method, kind, source, output = sys.argv[1:]
sampler = (getattr(over_sampling, method, None) or getattr(under_sampling, method))()
frame = getattr(pd, f"read_{kind}")(source)
X, y = sampler.fit_resample(frame.drop(columns="label"), frame["label"])
getattr(X.assign(label=y), f"to_{kind}")(output, index=False)
"""
_UNDER = ["RepeatedEditedNearestNeighbours", "AllKNN", "NeighbourhoodCleaningRule"]
_UNDER += ["OneSidedSelection", "NearMiss", "CondensedNearestNeighbour"]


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
    for method, times in itertools.product(_UNDER, (1, 10)):
        name = f"parquet, Shuttle{' x 10' * (times > 1)}, {method}"
        yield Case(name, functools.partial(_shuttle, options, method, times), "under-samplers")
    yield Case(
        "5 GB Parquet, 1% minority",
        functools.partial(_large, options),
        target="peak memory under 1.5 GiB",
    )
    for method in ("smote", "random-over", "random-under"):
        yield Case(
            f"5 GB Parquet, split and shuffled, {method}",
            functools.partial(_split_and_shuffled, options, method),
            target="under 1.5 GiB, and at most twice the time of the plain run",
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


def _resample(source: Path, output: Path, *options: str) -> Facts:
    return _fresh([*_COMMAND, "resample", source, output, *(options or _OPTIONS)], output)


def _against_script(kind: str, counts: list[int], columns: int) -> Iterator[Contenders]:
    from pyarrow import csv, parquet

    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
        write = csv.write_csv if kind == "csv" else parquet.write_table
        write(_table(*data.generate("clustered", counts, columns)), source)
        script = [sys.executable, "-c", _SCRIPT, "SMOTE", kind, source, output]
        yield {OURS: lambda: _resample(source, output), BASELINE: lambda: _fresh(script, output)}


def _shuttle(options: Options, method: str, times: int) -> Iterator[Contenders]:
    """The script sits out where it would take a minute or so."""
    from pyarrow import parquet

    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.parquet"), Path(folder, "out.parquet")
        parquet.write_table(_table(*real_data.repeated("Shuttle", times, options)), source)
        flags = "--target=label", "--scale=none", f"--method={method}"
        field = {OURS: lambda: _resample(source, output, *flags)}
        if times == 1 and method != "CondensedNearestNeighbour":
            script = [sys.executable, "-c", _SCRIPT, method, "parquet", source, output]
            field[BASELINE] = lambda: _fresh(script, output)
        yield field


def _row_groups(options: Options, gigabytes: float) -> Iterator[Any]:
    """Float64 rows in tables of 250 MB, each the first with noise of its own."""
    rows = options.rows(1_000_000) // (10 if options.quick else 1)
    X, y = data.generate("clustered", [rows - rows // 100, rows // 100], _FEATURES, np.float64)
    rng = np.random.default_rng(1)
    for _ in range(math.ceil(gigabytes / _ROW_GROUP_GB)):
        yield _table(X + rng.normal(size=X.shape), y)


@contextlib.contextmanager
def _large_file(options: Options) -> Iterator[Path]:
    from pyarrow import parquet

    with tempfile.TemporaryDirectory() as folder:
        source, schema = Path(folder, "in.parquet"), next(_row_groups(options, 5)).schema
        with parquet.ParquetWriter(source, schema, use_dictionary=["label"]) as writer:
            for table in _row_groups(options, 5):
                writer.write_table(table)
        yield source


def _large(options: Options) -> Iterator[Contenders]:
    with _large_file(options) as source:
        size = {"input GB": round(source.stat().st_size / 1e9, 2)}
        yield {OURS: lambda: Facts(_resample(source, source.with_stem("out")) | size)}


def _split_and_shuffled(options: Options, method: str) -> Iterator[Contenders]:
    with _large_file(options) as source:
        output, test = source.with_stem("out"), source.with_stem("test")
        plain = [*_OPTIONS, f"--method={method}"]
        split = [*plain, "--test-size=0.2", f"--test-output={test}", "--shuffle", "--overwrite"]
        yield {
            OURS: lambda: _resample(source, output, *split),
            "plain run": lambda: _resample(source, output, *plain),
        }


def _large_in_bucket(options: Options, gigabytes: float) -> Iterator[Contenders]:
    """Both sides are folders, since the mock server needs several times an object's size."""
    from pyarrow import parquet

    with mock_s3() as client:
        client.create_bucket(Bucket="data")
        total = 0
        for number, table in enumerate(_row_groups(options, gigabytes)):
            part = io.BytesIO()
            parquet.write_table(table, part, use_dictionary=["label"])
            client.put_object(Bucket="data", Key=f"in/{number:03}.parquet", Body=part.getvalue())
            total += part.tell()
        names, size = ("s3://data/in/", "s3://data/out/"), {"input GB": round(total / 1e9, 2)}
        command = [*_COMMAND, "resample", *names, *_OPTIONS, "--overwrite"]
        yield {OURS: lambda: Facts(run_process(command) | size)}
