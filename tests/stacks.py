"""Tests the built wheel on the oldest or the newest libraries that a user can have.

    oldest       each lower bound in pyproject.toml, exactly
    newest       the newest release of each dependency, with pandas, polars and matplotlib
    prerelease   the same, with pre-releases

The job `suite` runs every test that needs no more than those libraries and the `cli` extra. Each
other job installs one extra, one library of frames or neither (`bare`), and runs its main job from
test_extras.py. A deprecation is an error throughout. This script needs uv and packaging.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FRAMES = ["pandas", "polars"]
COMPANIONS = ["matplotlib", *FRAMES]
DEPRECATIONS = ["DeprecationWarning", "FutureWarning", "PendingDeprecationWarning"]


def requirements(extra):
    return [Requirement(line) for line in PROJECT["dependencies"] + EXTRAS.get(extra, [])]


def lowest(requirement):
    """A requirement pinned to its lower bound, which it must have."""
    (bound,) = [each.version for each in requirement.specifier if each.operator in (">=", "~=")]
    marker = f"; {requirement.marker}" if requirement.marker else ""
    return f"{requirement.name}=={bound}{marker}"


def uv(*arguments):
    command = [sys.executable, "-m", "uv", *arguments]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def newest_python():
    """The newest stable CPython that uv finds or can download."""
    found = json.loads(uv("python", "list", "cpython", "--output-format=json"))
    return next(each["version"] for each in found if each["version"].replace(".", "").isdigit())


def install(stack, job, wheel, python, environment):
    """Make a job's environment, and show what it holds."""
    extra = "cli" if job == "suite" else job
    wanted = [f"{wheel}[{extra}]" if extra in EXTRAS else wheel, "--group=runner"]
    if job in FRAMES:
        wanted.append(job)
    if stack == "oldest":
        wanted += map(lowest, requirements(extra))
    elif job == "suite":
        wanted += COMPANIONS
    if stack == "prerelease":
        wanted.append("--prerelease=allow")
    uv("venv", "--quiet", "--python", python, environment)
    uv("pip", "install", "--quiet", "--python", environment, "--only-binary=:all:", *wanted)
    subprocess.run([environment / "bin" / "python", "--version"], check=True)
    print(*uv("pip", "list", "--quiet", "--python", environment, "--format=freeze").split())


def held_back(environment):
    """Each of the suite's libraries that has a newer release than the one installed."""
    names = [requirement.name for requirement in requirements("cli")] + COMPANIONS
    listing = uv("pip", "list", "--quiet", "--python", environment, "--outdated", "--format=json")
    return [
        "{name} is held back at {version}; the newest is {latest_version}".format(**each)
        for each in json.loads(listing)
        if each["name"] in names
    ]


def run_tests(job, environment, folder):
    """Run a job's tests in a copy of the checkout whose package is the installed one."""
    copy = folder / "checkout"
    left_out = shutil.ignore_patterns(".git", ".venv*", ".*_cache", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT, copy, ignore=left_out)
    shutil.rmtree(copy / "gpusmote")
    (installed,) = environment.glob("lib/*/site-packages/gpusmote")
    (copy / "gpusmote").symlink_to(installed)
    (folder / "shared").symlink_to(ROOT.parent / "shared")  # Some tests look there for real data.

    if job == "suite":
        selection = ["-n", "auto", "-m", "not framework and not gpu"]
    else:
        selection = [f"tests/test_extras.py::test_{job.replace('-', '_')}", "--no-skips"]
    command = [environment / "bin" / "python", "-m", "pytest", "-q", "--tb=native", *selection]
    # scikit-learn 1.6 hands pytest its estimator checks in a way that pytest has deprecated.
    command += ["-W", "ignore::pytest.PytestDeprecationWarning"]
    # The variable also reaches the processes that tests start.
    variables = os.environ | {"PYTHONWARNINGS": ",".join(f"error::{d}" for d in DEPRECATIONS)}
    return subprocess.run(command, cwd=copy, env=variables).returncode == 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    jobs = ["bare", *FRAMES, *EXTRAS, "suite"]
    parser.add_argument("stack", choices=["oldest", "newest", "prerelease"])
    parser.add_argument("--python", help="a path or a version (default: the newest)")
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs, help="default: all")
    options = parser.parse_args()
    python = options.python or newest_python()
    sys.stdout.reconfigure(line_buffering=True)

    failures = []
    with tempfile.TemporaryDirectory() as built:
        uv("build", "--quiet", "--out-dir", built)
        (wheel,) = Path(built).glob("*.whl")
        for job in options.jobs:
            print(f"\n{options.stack}: {job}")
            with tempfile.TemporaryDirectory() as folder:
                environment = Path(folder, "environment")
                install(options.stack, job, wheel, python, environment)
                if (options.stack, job) == ("newest", "suite"):
                    failures += held_back(environment)
                if not run_tests(job, environment, Path(folder)):
                    failures.append(f"{job} failed on the {options.stack} stack")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
