"""A built wheel and a git URL install into a clean environment and run outside the checkout."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

# These are slow, and need the package index.
pytestmark = pytest.mark.framework

ROOT = Path(__file__).parents[1]
SCRIPT = """
import gpusmote
from gpusmote.devices import kernels
assert "site-packages" in gpusmote.__file__
assert all("__global__" in kernels.source(name) for name in kernels.INSTANCES)
assert all(getattr(gpusmote, name) for name in gpusmote.__all__)
print(gpusmote.SMOTE(k_neighbors=1).fit_resample([[0], [1], [2], [3], [4]], [0, 0, 0, 1, 1])[1])
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installs_and_runs(route, tmp_path):
    source, scripts = tmp_path / "source", tmp_path / "env" / "bin"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    if route == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", source, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        run("git", "init", cwd=source)
        run("git", "add", ".", cwd=source)
        run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test", cwd=source)
        package = f"git+{source.as_uri()}"
    venv.create(scripts.parent, with_pip=True)
    run(scripts / "pip", "install", "--no-compile", package, cwd=tmp_path)

    assert run(scripts / "python", "-c", SCRIPT, cwd=tmp_path).strip() == "[0, 0, 0, 1, 1, 1]"
    assert "resample" in run(scripts / "gpusmote", "--help", cwd=tmp_path)
    (installed,) = scripts.parent.glob("lib/*/site-packages/gpusmote")
    shipped = [*(ROOT / "gpusmote").rglob("*.*"), *(ROOT / "kernels").glob("*.*")]
    sources = [file for file in shipped if file.parent.name != "__pycache__"]
    names = [str(file.relative_to(ROOT)).removeprefix("gpusmote/") for file in sources]
    assert [name for name in names if not (installed / name).exists()] == []
