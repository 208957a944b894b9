"""Builds CUDA source into host libraries, cached on disk by content."""

import ctypes
import fcntl
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from . import asan, translate

HOST = Path(__file__).with_name("host")
COMMON = ("-std=c++17", "-march=x86-64-v3", "-fPIC", "-ffp-contract=off", "-fno-math-errno")
_KERNEL = (
    *COMMON,
    "-fmax-errors=3",
    *("-O2", "-fno-tree-vectorize", "-fno-strict-aliasing", "-fno-exceptions", "-w"),
    "-fsanitize=alignment,null,bounds,integer-divide-by-zero",
    *(f"-ffixed-{register}" for register in translate.RESERVED_REGISTERS),
    *(("-fsanitize=address", "-g1") if asan.ENABLED else ()),
)


class CompileException(Exception):
    """g++ refused a kernel."""


def run(*command, text=None):
    # The tools must not run under the sanitizer that this process may have preloaded.
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    done = subprocess.run(command, input=text, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise CompileException(done.stderr)
    return done.stdout


@functools.cache
def _toolchain():
    files = [*sorted(HOST.iterdir()), Path(__file__), Path(translate.__file__)]
    return [run("g++", "--version"), *(file.read_text() for file in files)]


def cache_folder():
    default = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "gpusmote-tests")
    return Path(os.environ.get("GPUSMOTE_TEST_CACHE", default)).absolute()


def cached(key, make, suffix=".so"):
    """The file or folder for `key`, which `make(path)` writes if it is new."""
    folder = cache_folder()
    digest = hashlib.sha256(repr((_toolchain(), key)).encode()).hexdigest()
    path = folder / f"{digest[:32]}{suffix}"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another process may be making the same one.
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                make(Path(scratch, path.name))
                Path(scratch, path.name).replace(path)
    return path


@functools.cache
def scheduler():
    """The library that runs a grid."""

    def make(path):
        run("g++", *COMMON, "-O2", "-shared", "-Wl,-Bsymbolic", HOST / "block.cpp", "-o", path)

    library = ctypes.CDLL(str(cached("scheduler", make)))
    library.launch.restype = ctypes.c_char_p
    return library


@functools.cache
def kernel(source, name_expression, options):
    """One kernel's library, and the address and size of each of its __shared__ variables."""
    flags = (*_KERNEL, *options)

    def make(path):
        text = translate.host_source(source, name_expression)
        assembly = run("g++", *flags, f"-I{HOST}", "-S", "-xc++", "-", "-o-", text=text)
        link = ("-shared", "-xassembler", "-", "-xnone", scheduler()._name, "-o", path)
        run("g++", *link, text=translate.flush_to_zero(assembly))

    path = cached((source, name_expression, flags, scheduler()._name), make)
    library = ctypes.CDLL(str(path))
    symbols = [line.split() for line in run("nm", "-P", "--defined-only", path).splitlines()]
    entry = next(int(symbol[2], 16) for symbol in symbols if symbol[0] == "emu_entry")
    base = ctypes.cast(library.emu_entry, ctypes.c_void_p).value - entry
    # A kernel's only uninitialised function-scope statics are its __shared__ variables.
    shared = [
        (base + int(place[0], 16), int(place[1], 16))
        for name, section, *place in symbols
        if name.startswith("_ZZ") and section in "bB"
    ]
    return library, [(address, asan.usable_size(address, size)) for address, size in shared]
