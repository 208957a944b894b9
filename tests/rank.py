"""Run a script as one rank, and fail if gloo's threads outlive it (seen on Linux only).

Left running, they abort Python's exit now and then.
"""

import runpy
import sys
from pathlib import Path

del sys.argv[0]
sys.path.insert(0, str(Path(sys.argv[0]).parent))
runpy.run_path(sys.argv[0], run_name="__main__")

threads = [name.read_text().strip() for name in Path("/proc/self/task").glob("*/comm")]
assert not any("gloo" in name for name in threads), threads
