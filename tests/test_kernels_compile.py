"""Every kernel compiles with NVRTC, for each supported architecture, as CuPy would compile it."""

import functools
import re
from pathlib import Path

import pytest

from gpusmote.devices.kernels import INSTANCES, OPTIONS, source

KERNELS = Path(__file__).parents[1] / "kernels"


@functools.cache
def compiled(file_name, arch):
    """The PTX and ptxas's report of every instantiation in one source file, by name."""
    # Imported here so that a GPU machine without cuda-bindings can still collect the suite.
    from .emulator.nvrtc import compile_kernels

    return compile_kernels(source(file_name), INSTANCES[file_name], arch, OPTIONS)


@pytest.mark.parametrize("arch", [75, 80, 90])
@pytest.mark.parametrize("file_name", INSTANCES)
def test_compiles_without_spills(file_name, arch):
    kernels = compiled(file_name, arch)
    assert all(kernel.registers for kernel in kernels.values())
    assert {name: k.spilled_bytes for name, k in kernels.items() if k.spilled_bytes} == {}


def test_every_kernel_is_listed():
    declaration = r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\s*\("
    defined = set()
    for file in KERNELS.glob("*.cu*"):
        text = re.sub(r"//.*", "", file.read_text(encoding="utf-8"))
        names = re.findall(declaration, text)
        assert len(names) == text.count("__global__"), f"unrecognised declaration in {file.name}"
        defined |= {(file.name, name) for name in names}
    listed = {(file, name.split("<")[0]) for file, names in INSTANCES.items() for name in names}
    assert defined == listed
