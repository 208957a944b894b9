"""The command in a process of its own, where it changes how modules are imported."""

import subprocess
import sys
from pathlib import Path

import pytest

from gpusmote.cli.startup import Deferred


def test_a_deferred_module_runs_once_when_first_used(tmp_path, monkeypatch, capsys):
    (tmp_path / "late.py").write_text("print('late')\nvalue = 7\n")
    (tmp_path / "prompt.py").write_text("import late\nprint('prompt')\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [Deferred("late"), *sys.meta_path])
    late = __import__("prompt").late
    assert capsys.readouterr().out == "prompt\n"
    assert (late.value, late.value) == (7, 7)
    assert capsys.readouterr().out == "late\n"
    del sys.modules["late"], sys.modules["prompt"]


@pytest.mark.parametrize("method", ["SMOTE", "SVMSMOTE"])  # only the second needs scipy.stats
def test_the_rows_are_the_same_as_in_this_process(resample, table, method):
    options = ["--exclude=id,city", f"--method={method}", "--device=cpu"]
    resample("in.parquet", "here.parquet", *options)
    command = [sys.executable, "-m", "gpusmote", "resample", "in.parquet", "own.parquet"]
    subprocess.run([*command, "--target=label", "--seed=0", *options], check=True)
    assert Path("own.parquet").read_bytes() == Path("here.parquet").read_bytes()
