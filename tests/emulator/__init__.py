"""Runs the product's CUDA path, unmodified, on a machine with no GPU.

    cupy_modules, arrays, operations, cuda   a strict CuPy, derived from the installed one
    raw, build, translate, host/             its raw kernels, built by g++ and run on fibers
    faiss_gpu                                FAISS's GPU classes
    machine, memory                          settings, logs and device memory
    asan, nvrtc                              AddressSanitizer runs and real compilation

Work is done at once and in order, so streams are recorded but cannot race.
"""

import importlib.util
import os
import platform
import sys
from pathlib import Path

from .machine import KernelFault, machine

__all__ = ["SUPPORTED", "KernelFault", "environment", "install", "machine"]

SUPPORTED = (sys.platform, platform.machine()) == ("linux", "x86_64")
_DRIVER = "/dev/nvidiactl"


def install():
    """Put the stand-ins in `sys.modules`, and make the driver's device file seem to exist.

    Returns the function that undoes this.
    """
    from .cupy_modules import MODULES

    modules = dict(MODULES)
    if importlib.util.find_spec("faiss"):
        from .faiss_gpu import faiss

        modules["faiss"] = faiss
    displaced = {name: sys.modules[name] for name in modules if name in sys.modules}
    exists = os.path.exists

    def uninstall():
        os.path.exists = exists
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(displaced)

    machine.reset()
    sys.modules.update(modules)
    os.path.exists = lambda path: machine.device_count > 0 if path == _DRIVER else exists(path)
    return uninstall


def environment(base=os.environ):
    """An environment in which every Python process, and its children, starts with the stand-ins."""
    here = Path(__file__).parent
    paths = [here / "startup", here.parents[1], base.get("PYTHONPATH")]
    return {**base, "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path)}
