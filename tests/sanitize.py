"""`python -m tests.sanitize` runs every kernel under compute-sanitizer, on a real GPU.

Further arguments, such as `--architecture 75`, go to pytest.
"""

import subprocess
import sys
from pathlib import Path

_FILES = ["tests/gpu/test_primitives.py", "tests/gpu/test_parity.py"]
_CHOSEN = (
    "(test_primitives and not 32_bits and (not test_rows or float32 or int8-3 or bfloat16-8))"
    " or (test_pruned and not outlier and not heavy) or odd_shapes or few_queries or many_classes"
    " or (awkward_data and duplicates)"
)


def main():
    tests = [sys.executable, "-m", "pytest", "-q", "--require-gpu", *_FILES, "-k", _CHOSEN]
    tests += sys.argv[1:]
    runs = [
        subprocess.Popen(
            ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *tests],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for tool in ("memcheck", "racecheck")
    ]
    for run in runs:
        print(run.communicate()[0])
    return any(run.returncode for run in runs)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except FileNotFoundError:
        sys.exit("compute-sanitizer, which comes with the CUDA toolkit, is not on the PATH.")
