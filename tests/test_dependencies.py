"""A missing library skips the tests that import it, and never hides that gpusmote needs it."""

import subprocess
import sys
from pathlib import Path

import pytest

WITHOUT_MATPLOTLIB = """
import sys

pytest_plugins = ["tests.dependencies"]

class Absent:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "matplotlib":
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent)
"""
HIDDEN_NEED = "exec('import matplotlib', {'__name__': 'gpusmote.module'})"
OPTIONAL = "from tests.dependencies import optional\nabsent = optional('absent')\n"


@pytest.mark.parametrize(
    ("code", "options", "outcome"),
    [
        ("import matplotlib", [], "1 skipped"),
        ("def test(): import matplotlib", [], "1 skipped"),
        ("def test(): import matplotlib", ["--no-skips"], "1 failed"),
        ("def test(): import misspelt", [], "1 failed"),
        (f"def test(): {HIDDEN_NEED}", [], "1 failed"),
        (f"{OPTIONAL}def test_a(): absent.call()\ndef test_b(): pass", [], "1 passed, 1 skipped"),
    ],
)
def test_outcomes(tmp_path, code, options, outcome):
    (tmp_path / "conftest.py").write_text(WITHOUT_MATPLOTLIB)
    (tmp_path / "test_it.py").write_text(code)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--disable-plugin-autoload",
        tmp_path,
        *options,
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(f"{outcome} in"), done.stdout
