"""The command line, file to file, in the temporary folder. The largest case needs 16 GB there."""

from __future__ import annotations

import functools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.harness import BASELINE, OURS, Case, Contenders, Facts, Options, run_process

_COMMAND = [sys.executable, "-m", "gpusmote"]
_FEATURES = 32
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
        yield Case(
            f"{kind}, 1M x {_FEATURES}, 50k",
            functools.partial(_against_script, options, kind),
            group="file to file",
            target="3x pandas and imbalanced-learn",
            budget=20,
        )
    yield Case(
        "5 GB Parquet, 1% minority",
        functools.partial(_large, options),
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
    """The columns are not scaled, since the script's are not."""
    options = ["--target=label", "--seed=0", "--scale=none"]
    return _fresh([*_COMMAND, "resample", source, output, *options], output)


def _against_script(options: Options, kind: str) -> Iterator[Contenders]:
    from pyarrow import csv, parquet

    counts = data.two_classes(options, 1_000_000, 50_000)
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, f"in.{kind}"), Path(folder, f"out.{kind}")
        write = csv.write_csv if kind == "csv" else parquet.write_table
        write(_table(*data.generate("clustered", counts, _FEATURES)), source)
        script = [sys.executable, "-c", _SCRIPT, kind, source, output]
        yield {OURS: lambda: _resample(source, output), BASELINE: lambda: _fresh(script, output)}


def _large(options: Options) -> Iterator[Contenders]:
    """Float64 rows in 20 row groups of 250 MB, each the first with noise of its own."""
    from pyarrow import parquet

    rows = options.rows(1_000_000) // (10 if options.quick else 1)
    X, y = data.generate("clustered", [rows - rows // 100, rows // 100], _FEATURES, np.float64)
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        source, schema = Path(folder, "in.parquet"), _table(X[:1], y[:1]).schema
        with parquet.ParquetWriter(source, schema, use_dictionary=["label"]) as writer:
            for _ in range(20):
                writer.write_table(_table(X + rng.normal(size=X.shape), y))
        size = {"input GB": round(source.stat().st_size / 1e9, 2)}
        yield {OURS: lambda: Facts(_resample(source, source.with_stem("out")) | size)}
