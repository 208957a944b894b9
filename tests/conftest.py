"""A test sees a GPU only if it asks for the `cupy` fixture: the real one, or else the emulator."""

import functools
import importlib
import importlib.util
import signal
import sys
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from gpusmote.neighbors.cpu import kdtree

from . import emulator, older_cards
from .emulator.machine import cuda_error
from .gpu.watching import allocate_each_array

pytest_plugins = ["tests.dependencies"]


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail unless a real GPU is present")
    parser.addoption(
        "--unpooled",
        action="store_true",
        help="turn the arena and CuPy's pool off, for a sanitizer",
    )
    parser.addoption(
        "--architecture",
        type=int,
        choices=older_cards.CARDS,
        help="treat the GPU as an older card, and run the kernels as they are built for that one",
    )


def pytest_configure(config):
    # A run that a shell starts in the background ignores Ctrl-C, which some tests send.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # scikit-learn's idle OpenMP threads would spin on the cores of xdist's other workers.
    importlib.import_module("sklearn")
    threadpool_limits(1, user_api="openmp")
    config.addinivalue_line("markers", "gpu: uses the `cupy` fixture (added automatically)")
    config.addinivalue_line("markers", "faiss: uses the `faiss` fixture (added automatically)")
    config.addinivalue_line("markers", "slow: left to `make test-slow`")
    if config.getoption("--require-gpu") and not _real_gpu():
        pytest.exit("--require-gpu: CuPy is missing or finds no GPU", returncode=1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, mark in (("cupy", "gpu"), ("faiss", "faiss")):
            if fixture in getattr(item, "fixturenames", ()):
                item.add_marker(mark)


@functools.cache
def _real_gpu():
    """Whether the installed CuPy finds a card, as it does under `tests.hostcuda`."""
    if importlib.util.find_spec("cupy") is None:
        return False
    runtime = importlib.import_module("cupy").cuda.runtime
    try:
        return runtime.getDeviceCount() > 0
    except runtime.CUDARuntimeError:
        return False


def _forget_devices():
    """Drop what the product remembers about this process's GPUs."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("gpusmote.devices", "gpusmote.neighbors.engines")) and module:
            for member in list(vars(module).values()):
                if hasattr(member, "cache_clear"):
                    member.cache_clear()


@pytest.fixture(autouse=True)
def _gpu_on_request_only(request):
    """Hide a real GPU from a test, and its subprocesses, unless the test asks for `cupy`."""

    def no_device():
        raise cuda_error(100)

    with pytest.MonkeyPatch.context() as patch:
        if _real_gpu() and not request.node.get_closest_marker("gpu"):
            patch.setattr("cupy.cuda.runtime.getDeviceCount", no_device)
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture(autouse=True)
def _numba_only_on_request():
    """`engine="auto"` takes the Numba tree only in a test that has loaded it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kdtree, "LOADER", kdtree.Loader())
        patch.setattr(kdtree, "_SAVED_SECONDS", 0)
        yield


@pytest.fixture
def cupy(request, monkeypatch):
    """CuPy on a real GPU if there is one, and otherwise the stand-in, with FAISS's beside it."""
    if not _real_gpu() and not emulator.SUPPORTED:
        pytest.skip("needs a GPU, or x86-64 Linux for the emulator")
    if not _real_gpu():
        request.addfinalizer(emulator.install())
    _forget_devices()
    request.addfinalizer(_forget_devices)
    architecture = request.config.getoption("--architecture")
    if architecture and _real_gpu():
        request.addfinalizer(older_cards.imitate(architecture))
    elif architecture:
        emulator.machine.compute_capability = str(architecture)
    # Finalizers run last to first: the test's own patches, of `sys.modules` for one, go first.
    request.addfinalizer(monkeypatch.undo)
    if request.config.getoption("--unpooled") and _real_gpu():  # The emulator guards each array.
        request.addfinalizer(allocate_each_array(importlib.import_module("cupy"), monkeypatch))
    if "auto" not in request.fixturenames:  # Tests compare with host data under the defaults.
        monkeypatch.setattr("gpusmote.neighbors.index.device_for", lambda work, host: host)
    return importlib.import_module("cupy")


@pytest.fixture
def emulated(cupy):
    """The stand-in's settings and logs: see `emulator.machine.Machine`."""
    if _real_gpu():
        pytest.skip("needs the emulator, and a real GPU is present")
    return emulator.machine


@pytest.fixture
def full_size(request):
    """Whether the GPU is a real one, and so quick enough for inputs of a realistic size."""
    return request.config.getoption("--require-gpu")


@pytest.fixture
def auto(cupy):
    """`device="auto"` may take host data to the GPU. In other tests it stays on the CPU."""


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def torch_device(request):
    """Each device of the real torch. A GPU has to be a real one."""
    if request.param == "cuda":
        if not importlib.import_module("torch").cuda.is_available():
            pytest.skip("torch finds no GPU")
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture
def large(monkeypatch):
    """A GPU treats every class as a large one, which goes to an engine and not to a scan."""
    monkeypatch.setattr("gpusmote.neighbors.gpu.search._MOST_CHEAP_SCANS", 0)
    monkeypatch.setattr("gpusmote.neighbors.gpu.search.GpuSearch._cheap_scan", 10_000)


@pytest.fixture
def pruned(monkeypatch):
    """Every search by an engine that can prune does so, with a few groups."""
    monkeypatch.setattr("gpusmote.neighbors.search.certificate._TRIAL_PAIRS", 0)
    monkeypatch.setattr("gpusmote.neighbors.cpu.pruning._count", lambda *_: 14)
    monkeypatch.setattr("gpusmote.neighbors.cpu.pruning._pays", lambda *_: True)


@pytest.fixture
def gpu_subprocesses(cupy, monkeypatch):
    """Python processes that the test starts see the same kind of GPU as the test."""
    if not _real_gpu():
        monkeypatch.setenv("PYTHONPATH", emulator.environment()["PYTHONPATH"])


@pytest.fixture
def faiss(request):
    """FAISS. In a test that also asks for `cupy`, its GPU classes go with that CuPy."""
    if "cupy" in request.fixturenames:
        request.getfixturevalue("cupy")
    if importlib.util.find_spec("faiss") is None:
        pytest.skip("FAISS is not installed")
    faiss = importlib.import_module("faiss")
    if "cupy" in request.fixturenames and not faiss.get_num_gpus():
        pytest.skip("FAISS is a CPU build")
    return faiss


@pytest.fixture
def faiss_wheel(cupy, faiss):
    """The real FAISS's GPU classes, on a real GPU or under `tests.hostcuda`."""
    if not hasattr(faiss, "index_cpu_to_gpu"):  # The stand-in lacks it.
        pytest.skip("needs a GPU, or `python -m tests.hostcuda`")
    return faiss


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real data sets beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    return folder
