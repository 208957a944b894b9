"""Runs real CuPy and the real faiss-gpu wheel on host memory. It is no GPU: see README.md."""

import importlib
import importlib.machinery
import os
import sys

from tests.emulator import DRIVER_FILE

_SHIMS = {"cupy": f"{__name__}.cupy_shim", "faiss": f"{__name__}.faiss_shim"}


class _Finder:
    """Runs a library's import inside its shim's `importing()`."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in _SHIMS else None
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def exec_module(module):
            with importlib.import_module(_SHIMS[name]).importing():
                execute(module)

        spec.loader.exec_module = exec_module
        return spec


def install():
    """Give CuPy and FAISS the pretend card when they are imported. This cannot be undone."""
    exists = os.path.exists
    os.path.exists = lambda path: path == DRIVER_FILE or exists(path)
    sys.meta_path.insert(0, _Finder)


def is_installed():
    return _Finder in sys.meta_path
