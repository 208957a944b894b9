"""An install from a git URL holds every source file. stacks.py tests the wheel at work."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files_in(folder):
    found = [file for file in folder.rglob("*.*") if "__pycache__" not in file.parts]
    return {file.relative_to(folder) for file in found}


@pytest.mark.framework  # It needs the package index, which `make test` does not once it is set up.
def test_an_install_from_git_has_every_file_and_no_other(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test", cwd=source)
    install = ["pip", "install", "--no-compile", "--no-deps", "--target", target]
    run(sys.executable, "-m", *install, f"git+{source.as_uri()}", cwd=tmp_path)

    kernels = {"kernels" / file for file in files_in(ROOT / "kernels")}
    assert files_in(target / "gpusmote") == files_in(ROOT / "gpusmote") | kernels
    assert {path.name for path in target.iterdir() if not path.suffix} == {"bin", "gpusmote"}
