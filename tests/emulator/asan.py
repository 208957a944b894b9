"""The AddressSanitizer mode, in which a kernel's stray access ends the process with a report."""

import ctypes
import functools
import os
import subprocess
import sys
from pathlib import Path

ENABLED = os.environ.get("GPUSMOTE_TEST_ASAN") == "1"


def environment():
    """The environment for a Python process that runs kernels under the sanitizer."""
    # The sanitizer looks up the C++ runtime at start-up, and Python itself does not link it.
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return {
        **os.environ,
        "GPUSMOTE_TEST_ASAN": "1",
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    }


def run_under_asan(*pytest_arguments):
    """Run these pytest node ids under the sanitizer; fail with the output unless they pass."""
    options = ("-q", "-x", "--capture=no", "-p", "no:cacheprovider")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *pytest_arguments],
        cwd=Path(__file__).parents[2],
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def _function(name):
    try:
        function = ctypes.CDLL(None)[f"__asan_{name}"]
    except AttributeError:
        raise RuntimeError("GPUSMOTE_TEST_ASAN=1 needs libasan in LD_PRELOAD") from None
    function.argtypes, function.restype = (ctypes.c_size_t, ctypes.c_size_t), ctypes.c_size_t
    return function


def forbid(address, size):
    if ENABLED:
        _function("poison_memory_region")(address, size)


def allow(address, size):
    if ENABLED:
        _function("unpoison_memory_region")(address, size)


def usable_size(address, size):
    """`size` less the red zone that the sanitizer counts as part of a static variable."""
    forbidden = ENABLED and _function("region_is_poisoned")(address, size)
    return forbidden - address if forbidden else size
