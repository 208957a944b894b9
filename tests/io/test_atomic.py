"""Output appears whole or not at all, and the input is never touched."""

import errno
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pq = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.usefixtures("table", "small_batches")
staging = pytest.importorskip("gpusmote.io.storage.staging")

KILLED_WHILE_WRITING = """
import os, sys, time
from gpusmote.cli import main
from gpusmote.io.columnar import parquet
real = parquet.ParquetSink.write
def write(self, table):
    real(self, table), self.finish(), self._file.flush()
    os.kill(os.getpid(), int(sys.argv[1]))
    time.sleep(0.2)
parquet.ParquetSink.write = write
sys.exit(main(["resample", "in.parquet", "out.parquet", "--target=label", "--overwrite"]))
"""


@pytest.fixture(params=["unnamed", "hidden"])
def either_file_system(request, monkeypatch):
    if request.param == "hidden":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs files with no name")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 143)])
def test_a_kill_leaves_the_older_file_and_nothing_else(tmp_path, name, status):
    (tmp_path / "out.parquet").write_text("older")
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, str(int(signal.Signals[name]))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status
    assert "Traceback" not in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["in.parquet", "out.parquet"]
    assert (tmp_path / "out.parquet").read_text() == "older"


@pytest.mark.parametrize("output", ["out.parquet", "out.csv", "out/"])
def test_a_full_disk(resample, refused, monkeypatch, either_file_system, output):
    resample("in.parquet", output)

    def write(self, data):
        if self.tell() + len(data) > 9000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return io.BufferedWriter.write(self, data)

    monkeypatch.setattr("gpusmote.io.storage.staging._Output.write", write)
    assert "No space left on device" in refused("in.parquet", output, "--overwrite")


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("ending", [".parquet", "/"])
def test_both_outputs_appear_or_neither(resample, refused, monkeypatch, is_new, ending):
    arguments = "in.parquet", f"out{ending}", "--test-size=0.2", f"--test-output=test{ending}"
    if not is_new:
        resample(*arguments)
    real, failed = staging._rename, []

    def rename(staged, output, undo):
        if output.stem == "out":
            failed.append(Path(f"test{ending}").exists())
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(staged, output, undo)

    monkeypatch.setattr(staging, "_rename", rename)
    assert "No space left" in refused(*arguments, "--overwrite", "--seed=1")
    assert failed == [True]


def test_a_full_tmpdir_while_shuffling(resample, refused, small_batches, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    resample("in.parquet", "out.parquet")
    monkeypatch.setattr("tempfile.TemporaryFile", Full)
    assert "TMPDIR can name" in refused("in.parquet", "out.parquet", "--overwrite", "--shuffle")


@pytest.mark.parametrize("output", ["out.parquet", "out"])
def test_overwriting(resample, refused, either_file_system, output):
    resample("in.parquet", output)
    first = pq.read_table(output)
    Path(output).chmod(0o700)
    assert "--overwrite" in refused("in.parquet", output)
    resample("in.parquet", output, "--overwrite", "--only-new")
    assert pq.read_table(output) == first[300:]
    assert Path(output).stat().st_mode & 0o777 == 0o700
    assert sorted(os.listdir()) == ["in.parquet", output]


def test_never_over_the_input(resample, refused):
    os.symlink("in.parquet", "soft.parquet")
    os.link("in.parquet", "hard.parquet")
    resample("in.parquet", "parts")
    os.mkdir("links")
    os.symlink("../in.parquet", "links/0.parquet")
    for source, output in [
        *(("in.parquet", name) for name in ("in.parquet", "soft.parquet", "hard.parquet", ".")),
        ("parts", "parts/more.parquet"),
        ("parts/part-00000.parquet", "parts"),
        ("links", "in.parquet"),
    ]:
        assert "would change the input" in refused(source, output, "--overwrite")


def test_a_folder_of_other_things_is_never_replaced(refused):
    os.mkdir("notes")
    Path("notes/thesis.txt").write_text("years of work")
    assert "never replaced" in refused("in.parquet", "notes", "--overwrite")


@pytest.mark.parametrize(
    ("path", "cause"), [("in.parquet", "changed while"), ("out.csv", "--overwrite")]
)
def test_files_that_change_during_a_run(command, monkeypatch, path, cause):
    def meanwhile(_):
        with open(path, "ab") as file:
            file.write(b"theirs")

    monkeypatch.setattr("gpusmote.io.csv.sink.CsvSink.finish", meanwhile)
    assert cause in command("resample", "in.parquet", "out.csv", "--target=label").err
    assert set(os.listdir()) == {"in.parquet", path}
    assert Path(path).read_bytes().endswith(b"theirs")


def test_a_bar_on_a_terminal_and_lines_in_a_log(resample, monkeypatch):
    monkeypatch.setattr("gpusmote.cli.console._LOG_SECONDS", 0)
    log = resample("in.parquet", "a.parquet").err
    assert "gpusmote: copying: 300 of 300 rows\n" in log
    assert "\r" not in log
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "\rwriting:" in resample("in.parquet", "b.parquet").err
