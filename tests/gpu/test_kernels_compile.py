"""Every kernel compiles with NVRTC, for each supported architecture, as CuPy would compile it."""

import functools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpusmote.devices.kernels import INSTANCES, OPTIONS, source

KERNELS = Path(__file__).parents[2] / "kernels"
ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]
pytestmark = pytest.mark.slow


@functools.cache
def compiled(file_name, arch):
    """The PTX and ptxas's report of every instantiation in one source file, by name."""
    # Imported here so that a GPU machine without cuda-bindings can still collect the suite.
    from tests.emulator.nvrtc import compile_kernels

    return compile_kernels(source(file_name), INSTANCES[file_name], arch, OPTIONS)


@pytest.mark.parametrize("file_name", INSTANCES)
def test_compiles_without_spills(file_name):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = pool.map(functools.partial(compiled, file_name), ARCHITECTURES)
    kernels = {
        (arch, name): kernel
        for arch, build in zip(ARCHITECTURES, builds, strict=True)
        for name, kernel in build.items()
    }
    assert all(kernel.registers for kernel in kernels.values())
    assert {key: k.spilled_bytes for key, k in kernels.items() if k.spilled_bytes} == {}


@pytest.mark.parametrize("arch", [75, 80, 90])
def test_rows_move_sixteen_bytes_at_a_time(arch):
    wide = r"\.global(\.nc)?\.(v4\.[fub]32|v2\.[fub]64)"
    for kernel in compiled("shortlist.cu", arch).values():
        assert re.search("ld" + wide, kernel.ptx)
    for kernel in compiled("tensor.cu", arch).values():
        assert re.search("ld" + wide if arch < 80 else r"cp\.async\..*, 16;", kernel.ptx)
    for name in ("interpolate<float, 4>", "interpolate<double, 2>", "interpolate<f16, 8>"):
        ptx = compiled("interpolate.cu", arch)[name].ptx
        assert re.search("ld" + wide, ptx) and re.search("st" + wide, ptx), name


@pytest.mark.parametrize(("arch", "shape"), [(75, "m16n8k8"), (80, "m16n8k16"), (90, "m16n8k16")])
def test_the_tensor_kernel_has_the_matrix_instruction(arch, shape):
    for kernel in compiled("tensor.cu", arch).values():
        assert f"mma.sync.aligned.{shape}" in kernel.ptx and "ldmatrix" in kernel.ptx


@pytest.mark.parametrize("name", ["tensor<6>", "tensor<8>", "tensor_wide<2>"])
def test_the_inner_loop_is_largely_matrix_instructions(name):
    """Narrower points have too few products for each score that must be compared."""
    from tests.emulator.nvrtc import compile_kernels, loops

    cubin = compile_kernels(source("tensor.cu"), [name], 90, OPTIONS)[name].cubin
    inner = min((loop for loop in loops(cubin) if "HMMA" in loop), key=len)
    assert inner.count("HMMA") >= 0.4 * len(inner)


def test_an_older_cards_ptx_has_that_cards_code():
    """This is what `--architecture` loads on a real GPU."""
    from tests.emulator.nvrtc import compile_to_ptx

    ptx, symbols = compile_to_ptx(source("tensor.cu"), ["tensor<2>"], 75, OPTIONS)
    assert ".target sm_75" in ptx and f".entry {symbols['tensor<2>']}(" in ptx
    assert "m16n8k8" in ptx and "cp.async" not in ptx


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
