"""The versions of what is installed, found without importing it."""

from __future__ import annotations

import contextlib
import platform
from importlib import metadata

from gpusmote import __version__

_PACKAGES = (
    *("numpy", "scipy", "scikit-learn", "pyarrow", "duckdb", "numba"),
    *("cupy", "cupy-cuda12x", "cupy-cuda13x", "faiss", "faiss-cpu", "faiss-gpu", "faiss-gpu-cu12"),
)


def versions() -> dict[str, str]:
    found = {"gpusmote": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found
