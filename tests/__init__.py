"""transformers imports a package named `kernels`, which the checkout's folder must not hide."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


class _InstalledKernels:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "kernels":
            return None
        return PathFinder.find_spec(name, [p for p in sys.path if Path(p).resolve() != ROOT])


sys.meta_path.insert(0, _InstalledKernels)
