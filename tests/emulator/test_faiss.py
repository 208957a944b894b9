"""The FAISS stand-in has the real wheel's interface and the GPU's faults, and checks its caller."""

import inspect
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest


@pytest.fixture
def stand_in(emulated, faiss):
    from tests.emulator import faiss_gpu

    return faiss_gpu


@pytest.fixture
def resources(stand_in, faiss):
    resources = faiss.StandardGpuResources()
    resources.setDefaultStream(0, faiss.cast_integer_to_cudastream_t(0))
    return resources


@pytest.fixture
def search(cupy, faiss):
    """Adds rows to an index and returns the distances and labels of their k nearest."""

    def search(index, rows, k):
        x = cupy.array(rows, "f4")
        distances, labels = cupy.empty((len(x), k), "f4"), cupy.empty((len(x), k), "i8")
        x_ptr, distance_ptr = (faiss.cast_integer_to_float_ptr(a.data.ptr) for a in (x, distances))
        if not index.is_trained:
            index.train_c(len(x), x_ptr)
        index.add_c(len(x), x_ptr)
        label_ptr = faiss.cast_integer_to_idx_t_ptr(labels.data.ptr)
        index.search_c(len(x), x_ptr, k, distance_ptr, label_ptr)
        return distances.get(), labels.get()

    return search


def test_flat_search(faiss, resources, search):
    distances, labels = search(faiss.GpuIndexFlatL2(resources, 1), [[0], [1], [3]], 4)
    assert labels.tolist() == [[0, 1, 2, -1], [1, 0, 2, -1], [2, 1, 0, -1]]
    assert distances[0, :3].tolist() == [0, 1, 9]


def test_distances_cancel_and_ties_are_unordered(faiss, resources, search):
    index = faiss.GpuIndexFlatL2(resources, 1)
    assert search(index, [[2**20], [2**20 + 1]], 2)[0].max() == 0
    index.reset()
    labels = search(index, np.zeros((9, 1)), 9)[1][0].tolist()
    assert labels != sorted(labels) == list(range(9))


def test_ivf_search(faiss, resources, search):
    rows = np.random.default_rng(0).normal(size=(200, 4))
    index = faiss.GpuIndexIVFFlat(resources, 4, 4, faiss.METRIC_L2, faiss.GpuIndexIVFFlatConfig())
    exact = search(faiss.GpuIndexFlatL2(resources, 4), rows, 5)[1]
    assert not np.array_equal(search(index, rows, 5)[1], exact)
    index.reset()
    index.nprobe = 4
    assert np.array_equal(search(index, rows, 5)[1], exact)
    index.nprobe = 2049
    with pytest.raises(RuntimeError, match="nprobe"):
        search(index, rows, 5)


def test_k_and_stream_are_checked(cupy, faiss, stand_in, resources, search):
    with pytest.raises(RuntimeError, match="2048"):
        search(faiss.GpuIndexFlatL2(resources, 1), [[0]], 2049)
    with cupy.cuda.Stream(), pytest.raises(stand_in.FaissAbort, match="stream"):
        search(faiss.GpuIndexFlatL2(resources, 1), [[0]], 1)
    with pytest.raises(stand_in.FaissAbort, match="stream"):
        search(faiss.GpuIndexFlatL2(faiss.StandardGpuResources(), 1), [[0]], 1)


def test_pointers_are_checked(cupy, faiss, stand_in, resources):
    index = faiss.GpuIndexFlatL2(resources, 2)
    short, doubles, host = cupy.zeros(3, "f4"), cupy.zeros(4), np.zeros(4, "f4")
    with cupy.cuda.Device(1):
        elsewhere = cupy.zeros(4, "f4")
    for ptr, message in [
        (short.data.ptr, "no live"),
        (host.ctypes.data, "no live"),
        (cupy.zeros(4, "f4").data.ptr, "no live"),
        (doubles.data.ptr, "not float64"),
        (elsewhere.data.ptr, "on device 1"),
    ]:
        with pytest.raises(stand_in.FaissAbort, match=message):
            index.add_c(2, faiss.cast_integer_to_float_ptr(ptr))
    with pytest.raises(TypeError, match="casts"):
        index.add_c(1, short.data.ptr)


def test_what_would_abort(emulated, faiss, stand_in, resources, monkeypatch):
    index = faiss.GpuIndexFlatL2(resources, 2)
    with resources._exclusive(), ThreadPoolExecutor(1) as pool:
        assert "two threads" in str(pool.submit(index.reset).exception())
    with pytest.raises(stand_in.FaissAbort, match="setPinnedMemory"):
        resources.setPinnedMemory(0)
    with monkeypatch.context() as patch, pytest.raises(stand_in.FaissAbort, match="fork"):
        patch.setattr(os, "getpid", lambda: -1)
        index.reset()
    emulated.compute_capability = "61"
    with pytest.raises(stand_in.FaissAbort, match="architecture"):
        faiss.GpuIndexFlatL2(resources, 2)


def test_what_does_not_fit_the_temporary_memory_is_allocated_beside_it(
    emulated, faiss, resources, search, capsys
):
    rows, index = np.zeros((500, 1)), faiss.GpuIndexFlatL2(resources, 1)
    resources.setLogMemoryAllocations(True)
    for size, fits in [(2_100_000, True), (2_000_000, False)]:  # Two tiles take 2,000,000 bytes.
        resources.setTempMemory(size)
        search(index, rows, 1)
        index.reset()
        assert ("no temp space" not in capsys.readouterr().out) == fits
    emulated.memory_size = 3_000_000
    with pytest.raises(RuntimeError, match="alloc fail"):
        search(index, rows, 1)


def test_an_ivf_search_is_not_tiled(stand_in):
    assert stand_in.ivf_search_bytes(10**6, 1000, 62, 32, 9) == 10**6 * 62 * (4 * 32 + 12 + 12 * 9)


def test_a_cpu_only_build(emulated, faiss):
    emulated.faiss_gpu = False
    assert (faiss.get_num_gpus(), hasattr(faiss, "StandardGpuResources")) == (0, False)
    assert faiss.IndexFlatL2(3).d == 3


def test_names_and_signatures_are_the_wheels(stand_in, resources):
    real = stand_in.real
    if not hasattr(real, "StandardGpuResources"):
        pytest.skip("the installed FAISS is not faiss-gpu")
    for ours in (
        *(resources, stand_in.GpuIndexFlatConfig(), stand_in.GpuIndexIVFFlatConfig()),
        *(stand_in.GpuIndexFlatL2(resources, 2), stand_in.GpuIndexIVFFlat(resources, 2, 1)),
    ):
        for name in (name for name in dir(ours) if not name.startswith("_")):
            member, original = (
                getattr(ours, name),
                getattr(getattr(real, type(ours).__name__), name),
            )
            if inspect.ismethod(member):
                inspect.signature(original).bind(ours, *inspect.signature(member).parameters)
    assert real.cast_integer_to_cudastream_t(0) is stand_in.cast_integer_to_cudastream_t(0)
    # SWIG lists a constructor's overloads when none of them fits.
    for name, prototype in [
        ("GpuIndexFlatL2", "Provider *,int,faiss::gpu::GpuIndexFlatConfig)"),
        ("GpuIndexIVFFlat", "*,int,faiss::idx_t,faiss::MetricType,faiss::gpu::GpuIndexIVFFlatC"),
    ]:
        with pytest.raises(TypeError) as refusal:
            getattr(real, name)()
        assert prototype in str(refusal.value)
