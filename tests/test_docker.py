"""The files in docker/ agree with the package, and the entry point finds a writable cache."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gpusmote import __version__
from gpusmote.cli.arguments import parser

ROOT = Path(__file__).parents[1]
DOCKER = ROOT / "docker"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the images are for Linux")


def pins(name):
    lines = (DOCKER / f"{name}.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


@pytest.mark.parametrize(
    ("image", "extras"), [("cpu", ["cli", "numba"]), ("gpu", ["cli", "numba", "gpu"])]
)
def test_pins_meet_the_declared_requirements(image, extras):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, pinned = declared["project"], pins(image) | pins("build")
    wanted = [*project["dependencies"], *declared["build-system"]["requires"]]
    wanted += [line for extra in extras for line in project["optional-dependencies"][extra]]
    for requirement in map(Requirement, wanted):
        assert pinned[requirement.name] in requirement.specifier


def test_the_images_agree_and_faiss_cpu_is_in_neither():
    assert pins("cpu").items() < pins("gpu").items()
    assert "faiss-cpu" not in pins("gpu")


def test_the_job_passes_arguments_that_the_command_takes():
    yaml = pytest.importorskip("yaml")
    job = yaml.safe_load((DOCKER / "job.yaml").read_text())
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert parser().parse_args(container["args"]).device == "cuda"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1


def enter(*arguments, cwd=None, **variables):
    environment = {"PATH": os.environ["PATH"], **variables}
    command = [DOCKER / "entrypoint", *arguments]
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)


def test_the_entry_point_runs_the_command_and_no_code_from_the_data_folder(tmp_path):
    (tmp_path / "argparse.py").write_text("raise SystemExit('planted')")
    variables = {"GPUSMOTE_PYTHON": sys.executable, "GPUSMOTE_CACHE": tmp_path}
    assert enter("--version", cwd=tmp_path, **variables).stdout == f"gpusmote {__version__}\n"
    assert enter("nonsense", **variables).returncode == 2


def test_the_kernel_cache_is_private_and_falls_back(tmp_path):
    spy = tmp_path / "python"
    spy.write_text(f"#!{sys.executable}\nimport json, os\nprint(json.dumps(dict(os.environ)))")
    spy.chmod(0o755)

    def cache(**variables):
        return Path(json.loads(enter(GPUSMOTE_PYTHON=spy, **variables).stdout)["CUPY_CACHE_DIR"])

    own = cache(GPUSMOTE_CACHE=tmp_path).parent
    assert (own.parent, own.stat().st_mode & 0o777) == (tmp_path, 0o700)
    assert cache(GPUSMOTE_CACHE=spy).parent == Path("/tmp", own.name)  # a file holds no folder
    assert cache(GPUSMOTE_CACHE=tmp_path, CUPY_CACHE_DIR="/chosen") == Path("/chosen")
