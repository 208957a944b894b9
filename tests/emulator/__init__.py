"""Runs the product's CUDA path, unmodified, on a machine with no GPU.

    cupy_modules, arrays, operations, cuda   a strict CuPy, derived from the installed one
    raw, build, translate, host/             its raw kernels, built by g++ and run on fibers
    faiss_gpu                                FAISS's GPU indexes, where the real ones cannot serve
    machine, memory                          settings, logs and device memory
    asan, nvrtc                              AddressSanitizer runs and real compilation

It shows that the kernels' source computes the CPU's bits, with blocks, barriers, warps,
flush-to-zero, asynchronous copies and tensor-core instructions. It refuses a launch with a wrong
argument, shape or device, a write just outside an array, and a race on shared memory. It logs
launches, waits, transfers and allocations on two devices, which is what the tests of counts read.

It is no GPU, and its CuPy and FAISS are not the real ones: `tests.hostcuda` runs those. It cannot
show speed, NVRTC's and the driver's code, how tensor cores round, or how CuPy's pool fragments.
Work is done at once and in order, so neither streams nor blocks can race.
"""

import importlib.util
import os
import platform
import sys
from pathlib import Path

from .machine import KernelFault, machine

__all__ = ["SUPPORTED", "KernelFault", "environment", "install", "machine"]

SUPPORTED = (sys.platform, platform.machine()) == ("linux", "x86_64")
DRIVER_FILE = "/dev/nvidiactl"
_STARTUP = Path(__file__).with_name("startup")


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
    os.path.exists = lambda at: machine.device_count > 0 if at == DRIVER_FILE else exists(at)
    return uninstall


def environment(base=os.environ, startup=_STARTUP):
    """An environment in which every Python process, and its children, starts with the stand-ins.

    `startup` is the folder of the `sitecustomize.py` that installs them.
    """
    paths = [startup, Path(__file__).parents[2], base.get("PYTHONPATH")]
    return {**base, "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path)}
