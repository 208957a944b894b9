"""`python -m tests.sanitize` runs every kernel under compute-sanitizer, on a real GPU.

The arena and CuPy's pool are off, so an access just outside any array is seen. Further arguments,
such as `--architecture 75`, go to pytest.
"""

import shutil
import subprocess
import sys
from pathlib import Path

PROGRAM, TOOLS = "compute-sanitizer", ("memcheck", "racecheck")
#: The first of these fails unless it launches every kernel.
EVERY_KERNEL = [f"tests/gpu/test_{name}.py" for name in ("every_kernel", "launches", "groups")]

_ODD_SHAPES = ["tests/gpu/test_primitives.py", "tests/gpu/test_parity.py"]
_CHOSEN = (
    "not (test_primitives or test_parity)"
    " or (test_primitives and not 32_bits and (not test_rows or float32 or int8-3 or bfloat16-8))"
    " or (test_pruned and not outlier and not heavy) or odd_shapes or few_queries or many_classes"
    " or (awkward_data and duplicates)"
)


def under(tool):
    """What goes before a command, so that it runs under this tool and fails at a finding."""
    return [PROGRAM, "--tool", tool, "--error-exitcode", "1"]


def main():
    if not shutil.which(PROGRAM):
        sys.exit(f"{PROGRAM}, which comes with the CUDA toolkit, is not on the PATH.")
    tests = [sys.executable, "-m", "pytest", "-q", "--require-gpu", "--unpooled", "-k", _CHOSEN]
    tests += [*EVERY_KERNEL, *_ODD_SHAPES, *sys.argv[1:]]
    runs = [
        subprocess.Popen(
            [*under(tool), *tests],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for tool in TOOLS
    ]
    for run in runs:
        print(run.communicate()[0])
    return any(run.returncode for run in runs)


if __name__ == "__main__":
    sys.exit(main())
