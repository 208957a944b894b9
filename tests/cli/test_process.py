"""The command in a process of its own, where OpenBLAS has one thread."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("method", ["SMOTE", "SVMSMOTE"])
def test_the_rows_are_the_same_as_in_this_process(resample, table, method):
    options = ["--exclude=id,city", f"--method={method}", "--device=cpu"]
    resample("in.parquet", "here.parquet", *options)
    command = [sys.executable, "-m", "gpusmote", "resample", "in.parquet", "own.parquet"]
    subprocess.run([*command, "--target=label", "--seed=0", *options], check=True)
    assert Path("own.parquet").read_bytes() == Path("here.parquet").read_bytes()
