"""What is run on a card, in which order, and for how long."""

import importlib.util
import shutil
import sys
from typing import NamedTuple

from tests import sanitize

#: In a command, this stands for the JSON file to which the stage writes its results as it goes.
RESULTS = "RESULTS"


class Stage(NamedTuple):
    name: str
    #: It is stopped after this long, plus the time that earlier stages left unused.
    seconds: float
    command: list[str]
    #: Why it cannot run here, if it cannot.
    obstacle: str = ""
    #: Whether it fills what time is left, and so does not fail by running out of it.
    fills_the_time: bool = False


DESCRIBE = Stage("the card", 25, [sys.executable, "-m", "tests.card.describe", RESULTS])


def _files(*names):
    return [f"tests/gpu/test_{name}.py" for name in names]


_PARITY = _files("every_kernel", "parity", "transfers")
_STREAMS = _files("busy_streams")
_FULL = _files("full_card", "little_memory", "out_of_memory", "arena")
_FAISS = _files("faiss_engine", "real_frames")


def _tests(quick, *arguments):
    sizes = [] if quick else ["--require-gpu"]
    plugin = ["-p", "tests.card.progress", "-p", "no:cacheprovider", "--progress", RESULTS]
    options = ["-q", "--tb=short", "--continue-on-collection-errors", "-m", "gpu", *sizes, *plugin]
    return [sys.executable, "-m", "pytest", *options, *arguments]


def _timings(quick, cases, *contenders):
    options = ["--json", RESULTS, "-k", "|".join(cases), *(f"--only={n}" for n in contenders)]
    return [sys.executable, "-m", "benchmarks", "gpu", *options, *(["--quick"] if quick else [])]


def _test_stages(quick, no_faiss):
    # FAISS aborts at most errors, so only its own stage may load it.
    yield Stage("parity", 110, _tests(quick, "--without-faiss", *_PARITY))
    yield Stage("busy streams", 25, _tests(quick, "--without-faiss", *_STREAMS))
    yield Stage("a nearly full card", 30, _tests(quick, "--without-faiss", *_FULL))
    command = _tests(quick, *_FAISS, *_PARITY, *_STREAMS, *_FULL, "-k", "faiss or test_full_card")
    yield Stage("FAISS", 60, command, no_faiss)


def _sanitizer_stages(quick):
    obstacle = "" if shutil.which(sanitize.PROGRAM) else f"{sanitize.PROGRAM} is not on the PATH"
    tests = _tests(quick, "--without-faiss", "--unpooled", *sanitize.EVERY_KERNEL)
    for tool in sanitize.TOOLS:
        yield Stage(tool, 35, [*sanitize.under(tool), *tests], obstacle)


def _timing_stages(quick, no_faiss):
    yield Stage("cold timings", 35, _timings(quick, ["^a first call"]))
    container = "pandas" if importlib.util.find_spec("pandas") else "NumPy"
    large = "^(1M x 32|100k x 768),.*clustered, float32"
    cases = [
        large,
        "^(1k x 20|284,807 x 30),.*clustered, float32",
        f"^SMOTE from {container} to {container}, (1k|284,807|1M|200k|100k) x",
        "^(SMOTEENN|an epoch of batches of 1,024), 1M x 32",
        "^all pairs",
        "^to the GPU and back",
    ]
    contenders = "gpusmote auto", "gpusmote device=", "thread", "torch"
    yield Stage("warm timings", 70, _timings(quick, cases, *contenders))
    command = _timings(quick, [large], "gpusmote faiss", "FAISS + CuPy")
    yield Stage("FAISS's timings", 20, command, no_faiss)


def stages(quick):
    """The stages after `DESCRIBE`. With `quick` they have tiny sizes, and need no real card."""
    no_faiss = "" if importlib.util.find_spec("faiss") else "FAISS is not installed"
    ignored = [f"--ignore={file}" for file in (*_PARITY, *_STREAMS, *_FULL, *_FAISS)]
    the_rest = _tests(quick, "--without-faiss", "tests", *ignored)
    return [
        *_test_stages(quick, no_faiss),
        *_sanitizer_stages(quick),
        *_timing_stages(quick, no_faiss),
        Stage("the other GPU tests", 20, the_rest, fills_the_time=True),
    ]
