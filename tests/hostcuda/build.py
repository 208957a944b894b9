"""Builds the mocks, and takes FAISS's kernels out of its wheel, into the emulator's cache."""

import functools
import importlib.metadata
import subprocess
from pathlib import Path

from tests.emulator import build as emulator

NATIVE = Path(__file__).with_name("native")
_FLAGS = (*emulator.COMMON, "-shared", "-fwrapv", "-fno-strict-aliasing")
# FAISS loads the last two and calls nothing in them.
_NVIDIA_LIBRARIES = {
    "libcudart.so.12": '#include "cudart.cpp"',
    "libcublas.so.12": '#include "cublas.cpp"',
    "libcublasLt.so.12": "",
    "libcurand.so.10": "",
}


@functools.cache
def _sources():
    return [file.read_text() for file in (Path(__file__), *sorted(NATIVE.iterdir()))]


def _compile(path, source, *flags):
    # The emulator has a ptx.h too, and `-iquote` puts ours first.
    command = ("g++", *_FLAGS, "-iquote", NATIVE, "-xc++", "-", "-xnone", *flags, "-o", path)
    emulator.run(*command, text=source)


def library(key, make_source, *flags):
    """The path of the library built from `make_source()`, which is called only if `key` is new."""
    # Folders of headers are left out of the key, so that all checkouts share one cache.
    key = _sources(), key, [flag for flag in flags if not flag.startswith("-I")]
    return str(emulator.cached(key, lambda path: _compile(path, make_source(), *flags)))


def card():
    return library("card", lambda: '#include "card.cpp"', "-O2")


def nvidia_libraries():
    """A folder whose `lib` has a mock of each library that FAISS needs, with its symbol version."""

    def make(folder):
        (folder / "lib").mkdir(parents=True)
        for name, source in _NVIDIA_LIBRARIES.items():
            script = folder / f"{name}.map"
            script.write_text(f"{name} {{ global: *; }};")
            linking = (card(), f"-Wl,-soname,{name}", f"-Wl,--version-script,{script}")
            _compile(folder / "lib" / name, source, "-O3", *linking)

    return emulator.cached((_sources(), "nvidia", card()), make, suffix="")


def _installed(package, name):
    return next(file for file in importlib.metadata.files(package) if file.name == name).locate()


def faiss_ptx():
    """A folder with the PTX of each module in the faiss-gpu wheel."""

    def make(folder):
        folder.mkdir()
        program = _installed("nvidia-cuda-cuobjdump", "cuobjdump")
        command = [program, "-xptx", "all", _installed("faiss-gpu", "libfaiss.so")]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    return emulator.cached(("PTX", importlib.metadata.version("faiss-gpu")), make, suffix="")
