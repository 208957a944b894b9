"""Output appears whole or not at all, and the input is never touched."""

import errno
import functools
import io
import itertools
import os
import shutil
import signal
import subprocess
import sys
import types
from pathlib import Path

import pytest

pq = pytest.importorskip("pyarrow.parquet")
pytestmark = pytest.mark.usefixtures("table", "small_batches")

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
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 143), ("SIGHUP", 129)])
def test_a_kill_leaves_the_older_file_and_nothing_else(tmp_path, name, status):
    (tmp_path / "out.parquet").write_text("older")
    command = [sys.executable, "-c", KILLED_WHILE_WRITING, str(int(signal.Signals[name]))]
    heeded = functools.partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # even under nohup
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=heeded)
    assert done.returncode == status
    assert "Traceback" not in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["in.parquet", "out.parquet"]
    assert (tmp_path / "out.parquet").read_text() == "older"


@pytest.mark.parametrize("ending", [".parquet", ".csv", "/"])
@pytest.mark.parametrize(("share", "larger"), [(0.1, "out"), (0.9, "test")])
def test_a_full_disk_names_its_output(resample, refused, either_file_system, ending, share, larger):
    resource = pytest.importorskip("resource")
    arguments = "in.parquet", f"out{ending}", f"--test-output=test{ending}", f"--test-size={share}"
    resample(*arguments, "--k=1")
    size = max(path.stat().st_size for path in Path().rglob("*") if larger in str(path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size - 500, limits[1]))
    try:
        error = refused(*arguments, "--k=1", "--seed=0", "--overwrite")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write {Path(larger + ending).absolute()}: File too large" in error


def visible(folder="."):
    paths = [path for path in Path(folder).rglob("*") if ".gpusmote-" not in str(path)]
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths if p.is_file()}


@pytest.fixture
def steps(monkeypatch):
    """Calls ``steps.before(number)`` ahead of each call that gives or takes a file's name."""
    steps = types.SimpleNamespace(count=0, before=lambda number: None)

    def counted(real):
        def call(*args, **kwargs):
            steps.count += 1
            steps.before(steps.count - 1)
            return real(*args, **kwargs)

        return call

    for name in ("link", "replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, counted(getattr(os, name)))
    return steps


@pytest.fixture(params=["files", "new files", "folders", "new folders"])
def pair(request, command, steps, monkeypatch):
    """A job with two outputs, and what is seen before and after it. Each run starts afresh."""
    monkeypatch.setattr("gpusmote.io.columnar.parquet.PART_BYTES", 12_000)
    ending = "/" if "folders" in request.param else ".csv"
    arguments = "resample", "in.parquet", f"to/out{ending}", f"--test-output=to/test{ending}"
    arguments += "--target=label", "--test-size=0.2", "--overwrite"
    Path("older").mkdir()
    if "new" not in request.param:
        command(*arguments, "--seed=0", "--strategy=30=400")
        Path("to").rename("older")

    def run(before=lambda number: None, start="older"):
        steps.before = lambda number: None
        shutil.rmtree("to", ignore_errors=True)
        shutil.copytree(start, "to")
        steps.count, steps.before = 0, before
        return command(*arguments, "--seed=1")

    assert run().status == 0
    return types.SimpleNamespace(
        run=run, steps=steps.count, old=visible("older"), new=visible("to")
    )


def broken():
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def exhausted():
    raise MemoryError


def stopped():
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(("fault", "status"), [(broken, 1), (exhausted, 1), (stopped, 143)])
def test_a_fault_at_any_step_leaves_both_new_or_both_old(pair, fault, status):
    statuses = set()
    for step in range(pair.steps):
        said = pair.run(lambda number, step=step: number == step and fault())
        assert visible("to") == (pair.old if said.status else pair.new)
        assert not list(Path().rglob(".gpusmote-*")) or "could not be removed" in said.err
        statuses.add(said.status)
    assert statuses - {0} == {status}


def test_after_a_kill_at_any_step_the_next_run_says_what_it_found(pair):
    pair.run(lambda number: shutil.copytree("to", f"killed/{number}"))
    assert any(visible(state) not in (pair.old, pair.new) for state in Path("killed").iterdir())
    for state in Path("killed").iterdir():
        leftovers = list(state.rglob(".gpusmote-*"))
        assert leftovers or visible(state) in (pair.old, pair.new)
        said = pair.run(start=state)
        assert all(leftover.name in said.err for leftover in leftovers)
        assert visible("to") == pair.new
        assert not list(Path("to").rglob(".gpusmote-*"))


@pytest.mark.parametrize("pair", ["files", "folders"], indirect=True)
def test_a_disk_that_stops_renaming_loses_nothing_and_mixes_nothing(pair, refused, monkeypatch):
    real, renames = os.replace, itertools.count()
    monkeypatch.setattr(os, "replace", lambda *names: broken() if next(renames) else real(*names))
    assert "They are kept in old/" in pair.run().err
    assert visible("to").items() < pair.old.items()
    kept = [path.read_bytes() for path in Path("to").rglob("old/*")]
    assert sorted(kept) == sorted(pair.old.values())
    if Path("to/out").is_dir():
        assert "half written" in refused("to/out", "again.csv")


@pytest.mark.parametrize(
    "mount",
    [
        "mkdir out && mount -t tmpfs none out && mkdir out/lost+found",
        "mkdir out real && mount --bind real out",
        "touch out real && mount --bind real out",
    ],
)
def test_an_output_that_is_a_mount_point(resample, mount):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace of its own")
    run = '"$0" -m gpusmote resample in.parquet out --target=label --format=parquet --overwrite'
    script = f"{mount} && {run} --seed=0 && cp -r out seen"
    subprocess.run([*private, script, sys.executable], check=True)
    resample("in.parquet", "plain.parquet")
    assert pq.read_table("seen") == pq.read_table("plain.parquet")
    assert not list(Path().rglob(".gpusmote-*"))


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
    monkeypatch.setattr("gpusmote.io.notices._LOG_SECONDS", 0)
    log = resample("in.parquet", "a.parquet").err
    assert "gpusmote: copying: 300 of 300 rows\n" in log
    assert "\r" not in log
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "\rwriting:" in resample("in.parquet", "b.parquet").err
