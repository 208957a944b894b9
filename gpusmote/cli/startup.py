"""Settings for a process that only runs the command. On a small file, imports are the work."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from typing import Any


def prepare_process() -> None:
    """Call this before NumPy is imported."""
    gc.set_threshold(1_000_000)  # collecting imported modules is wasted time
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its own would only spin
    # It is most of scikit-learn's import time, and few methods use it.
    sys.meta_path.insert(0, Deferred("scipy.stats"))


class Deferred:
    """An import hook under which one module runs when it is first used, not when it is imported."""

    def __init__(self, name: str) -> None:
        self._name = name

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec
