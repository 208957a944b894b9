"""Compiles CUDA source for a real architecture, which needs no GPU."""

import contextlib
import importlib.metadata
import re
import subprocess
import tempfile
from collections import namedtuple

from cuda.bindings import nvrtc

# What CuPy appends to a RawModule's options.
CUPY_OPTIONS = ("-ftz=true", "--device-as-default-execution-space")

Compiled = namedtuple("Compiled", "ptx cubin registers spilled_bytes stack_bytes shared_bytes")


def _checked(result):
    status, *values = result
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(status)
    return values[0] if values else None


def _read(program, what):
    text = bytearray(_checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
    _checked(getattr(nvrtc, f"nvrtcGet{what}")(program, text))
    return bytes(text) if what == "CUBIN" else text.rstrip(b"\0").decode()


@contextlib.contextmanager
def _compiled(source, name_expressions, options):
    """A compiled program, and the symbol of each name expression."""
    flags = [flag.encode() for flag in (*options, *CUPY_OPTIONS)]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        for name in name_expressions:
            _checked(nvrtc.nvrtcAddNameExpression(program, name.encode()))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, _read(program, "ProgramLog")
        symbols = {
            name: _checked(nvrtc.nvrtcGetLoweredName(program, name.encode())).decode()
            for name in name_expressions
        }
        yield program, symbols
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def compile_to_ptx(source, name_expressions, arch, options=()):
    """PTX that runs on `arch` and all later cards, and the symbol of each name expression."""
    options = (*options, f"-arch=compute_{arch}")
    with _compiled(source, name_expressions, options) as (program, symbols):
        return _read(program, "PTX"), symbols


def compile_kernels(source, name_expressions, arch, options=()):
    """Each kernel's PTX and ptxas's report on it, by name expression. `arch` is 75, 80, ..."""
    # A result from the driver's cache would come without the report.
    report = (
        "--ptxas-options=-v",
        *(["--no-cache"] if nvrtc.nvrtcVersion()[1:] >= (12, 9) else []),
    )
    options = (*options, f"-arch=sm_{arch}", *report)
    with _compiled(source, name_expressions, options) as (program, symbols):
        made = [_read(program, what) for what in ("PTX", "CUBIN", "ProgramLog")]
    return {name: _kernel(symbol, *made) for name, symbol in symbols.items()}


def _kernel(symbol, ptx, cubin, log):
    report = log.split(f"Compiling entry function '{symbol}'")[1].split("Compiling entry")[0]

    def total(unit):
        return sum(map(int, re.findall(rf"(\d+) {unit}", report)))

    code = ptx.split(f".entry {symbol}(")[1].split(".entry ")[0]
    figures = map(total, ("registers", "bytes spill", "bytes stack", "bytes smem"))
    return Compiled(code, cubin, *figures)


def loops(cubin):
    """The machine instructions from the target of each backward branch to that branch."""
    files = importlib.metadata.files("nvidia-cuda-nvdisasm")
    program = next(file for file in files if file.name == "nvdisasm").locate()
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        listing = subprocess.check_output([program, "-c", file.name], text=True)
    opcodes, labels = [], {}
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(opcodes)
        elif found := re.match(r"\s+/\*\w+\*/\s+(?:@\S+\s+)?(\w+)(?:.*(\.L\w+))?", line):
            opcodes.append(found[1])
            if found[1] == "BRA" and found[2] in labels:
                yield opcodes[labels[found[2]] :]
