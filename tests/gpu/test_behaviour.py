"""What the CUDA path does besides computing: transfers, streams, memory and refusals."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpusmote import SMOTE
from gpusmote.devices import Cpu, discovery
from gpusmote.neighbors.engines.fused import Fused
from tests.emulator.asan import run_under_asan
from tests.reference import awkward, imbalanced, same_bits


def on_cpu(X, y, **params):
    return SMOTE(random_state=0, device="cpu", **params).fit_resample(X, y)[0]


@pytest.mark.parametrize("params", [{}, {"scale": "robust", "metric": "cosine"}])
@pytest.mark.parametrize("engine", ["native", "faiss"])
def test_no_feature_passes_through_the_host(cupy, emulated, faiss, engine, params):
    y = np.arange(500) % 3 == 0
    X = cupy.asarray(awkward("duplicates", 500, 40))
    discovery.gpu_problem(0)
    emulated.clear()
    SMOTE(engine=engine, **params).fit_resample(X, cupy.asarray(y))
    assert emulated.transferred("to_host", kinds="f") == 0
    assert emulated.transferred("to_device", kinds="f") == 0
    assert 0 < emulated.transferred("to_host", kinds="iub") < 200 * y.sum()


def test_a_hundred_classes_cost_the_round_trips_of_twenty(cupy, emulated):
    costs = []
    for classes in (20, 20, 100):
        X, y = map(cupy.asarray, imbalanced((30, *[8] * classes)))
        emulated.clear()
        SMOTE(random_state=0).fit_resample(X, y)
        costs.append((len(emulated.syncs), len(emulated.transfers), len(emulated.launches)))
    assert costs[2] == costs[1]


@pytest.mark.parametrize("engine", ["native", "faiss"])
def test_work_runs_on_the_callers_device_and_stream(cupy, emulated, faiss, engine):
    X, y = imbalanced()
    with cupy.cuda.Device(1):
        there, stream = cupy.asarray(X), cupy.cuda.Stream(non_blocking=True)
        with stream:
            emulated.clear()
            found, _ = SMOTE(random_state=0, engine=engine).fit_resample(there, y)
    assert {(w.stream, w.device) for w in emulated.launches + emulated.operations} == {
        (stream.ptr, 1)
    }
    assert found.device.id == 1
    sampler = SMOTE(engine=engine)
    assert sampler.fit_resample(there, y)[0].device.id == 1
    assert sampler.device_ == "cuda:1" and cupy.cuda.Device().id == 0
    with pytest.raises(ValueError, match="X is on cuda:1"):
        SMOTE(device="cuda:0").fit_resample(there, y)


def test_a_stream_chosen_by_use_outlasts_work_on_another(cupy):
    device, stream = discovery.open_gpu(0, Cpu()), cupy.cuda.Stream()
    with cupy.cuda.Stream.null:
        stream.use()
        with device.on_stream(cupy.cuda.Stream.null):
            assert cupy.cuda.get_current_stream().ptr == 0
        assert cupy.cuda.get_current_stream() == stream


def test_a_large_upload_pins_no_copy_of_itself(emulated):
    host, device = np.arange(3e6, dtype=">f8").reshape(1000, -1).T, discovery.open_gpu(0, Cpu())
    device.upload(host)
    assert emulated.pinned_bytes < 1024


@pytest.mark.parametrize("size", [30, 3e4, 3e6])
def test_an_upload_is_contiguous_whatever_the_layout(cupy, size):
    device = discovery.open_gpu(0, Cpu(2))
    for dtype in ("f8", ">f8"):
        rows = np.arange(size, dtype=dtype).reshape(10, -1)
        for host in (rows, rows.T, rows[:, ::2]):
            there = device.upload(host)
            assert there.flags.c_contiguous and (there.get() == host).all()


def test_a_gpu_that_was_full_is_tried_again(emulated):
    emulated.memory_size = 0
    assert "it is full" in discovery.gpu_problem()
    emulated.memory_size = 1 << 30
    assert discovery.gpu_problem() is None


def test_only_the_rows_that_are_needed_go_to_the_gpu(emulated):
    X, y = imbalanced((5000, 50), d=24)
    SMOTE(device="cuda").fit_resample(X, y)
    assert emulated.transferred("to_device", kinds="f") < 3 * X[y == 1].nbytes


def test_a_kernel_that_misses_neighbours_is_an_error(cupy, monkeypatch):
    shortlist = Fused.shortlist

    def dropping_the_nearest(self, points, jobs, m, ceiling):
        distances, ids = shortlist(self, points, jobs, m + 2, ceiling)
        return distances[:, 2:].copy(), ids[:, 2:].copy()

    monkeypatch.setattr(Fused, "shortlist", dropping_the_nearest)
    with pytest.raises(RuntimeError, match="'tensor' engine on cuda:0 missed a neighbour"):
        SMOTE(engine="tensor").fit_resample(*map(cupy.asarray, imbalanced()))


def test_a_kernel_that_overstates_distances_is_an_error(cupy, monkeypatch):
    shortlist = Fused.shortlist

    def overstating(*args):
        distances, ids = shortlist(*args)
        return distances * 1.1, ids

    monkeypatch.setattr(Fused, "shortlist", overstating)
    with pytest.raises(RuntimeError, match="'tensor' engine on cuda:0 reported a distance beyond"):
        SMOTE(engine="tensor").fit_resample(*map(cupy.asarray, imbalanced()))


@pytest.mark.parametrize("engine", ["native", "faiss"])
def test_several_threads_at_once(cupy, faiss, engine):
    X, y = imbalanced((200, 60))

    def call(_):
        return SMOTE(random_state=0, engine=engine).fit_resample(cupy.asarray(X), y)[0].get()

    with ThreadPoolExecutor(4) as pool:
        assert all(same_bits(found, on_cpu(X, y)) for found in pool.map(call, range(8)))


def test_a_forked_child_is_told_so(cupy, monkeypatch):
    SMOTE(device="cuda").fit_resample(*imbalanced())
    monkeypatch.setattr(discovery.os, "getpid", discovery.os.getppid)
    with pytest.raises(RuntimeError, match="does not survive a fork"):
        SMOTE(device="cuda").fit_resample(*imbalanced())


@pytest.mark.parametrize("params", [{"device": "cuda"}, {"engine": "tensor"}])
def test_cuda_with_no_gpu_is_an_error(params):
    with pytest.raises(RuntimeError, match=r"GPU cannot be used.*gpusmote doctor"):
        SMOTE(**params).fit_resample(*imbalanced())


def test_the_cpu_path_imports_no_gpu_library_or_framework():
    script = """
import sys, gpusmote
assert "numpy" not in sys.modules
gpusmote.SMOTE(k_neighbors=1).fit_resample([[0.0], [1], [2], [3], [4]], [0, 0, 0, 1, 1])
print(*sorted({"cupy", "faiss", "torch", "jax", "dask"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.slow
def test_kernels_under_the_address_sanitizer(emulated):
    chosen = "not 32_bits and (not test_rows or float32 or int8-3 or bfloat16-8)"
    assert " passed" in run_under_asan("tests/gpu/test_primitives.py", "-k", chosen)
    chosen = "(test_pruned and grid or duplicates or test_many_classes) and (tensor or scan)"
    assert " passed" in run_under_asan("tests/gpu/test_parity.py", "-k", chosen)
