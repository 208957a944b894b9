"""Wherever memory runs out, that is a MemoryError, and "auto" takes host data back to the CPU."""

import gc

import numpy as np
import pytest

from gpusmote import SMOTE, SMOTEENN, OneSidedSelection
from gpusmote.devices import discovery, kernels
from gpusmote.devices.cuda import Cuda
from tests.reference import imbalanced, same_bits

FAULTS = {
    "driver": lambda: RuntimeError("CUDA_ERROR_OUT_OF_MEMORY: out of memory"),
    "runtime": lambda: RuntimeError("cudaErrorMemoryAllocation: out of memory"),
    "host": lambda: MemoryError("Unable to allocate 8 GiB"),
}


@pytest.fixture
def fail(auto, monkeypatch):
    """`fail(name, fault)` keeps a kernel from loading. "auto" always chooses the GPU."""
    load = kernels.kernel

    def fail(prefix, fault):
        def kernel(name, *args):
            if name.startswith(prefix):
                raise FAULTS[fault]()
            return load(name, *args)

        monkeypatch.setattr(kernels, "kernel", kernel)

    monkeypatch.setattr("gpusmote.neighbors.index.device_for", lambda *_: Cuda())
    return fail


@pytest.mark.parametrize("generator", [int, np.random.RandomState, np.random.default_rng])
@pytest.mark.parametrize(
    ("kind", "kernel"), [(SMOTE, "interpolate"), (SMOTEENN, "scan"), (OneSidedSelection, "scan")]
)
def test_the_cpu_takes_over_with_the_same_draws(fail, kind, kernel, generator):
    fail(kernel, "driver")
    sampler, on_cpu = kind(random_state=generator(0)), kind(random_state=generator(0), device="cpu")
    for _ in range(2):  # The second call shows that a generator was left in the same state.
        made = sampler.fit_resample(*imbalanced())[0]
        assert sampler.device_ == "cpu" and same_bits(made, on_cpu.fit_resample(*imbalanced())[0])


@pytest.mark.parametrize("fault", FAULTS)
def test_the_cpu_takes_over_for_batches(fail, fault):
    fail("scan", fault)
    found, expected = (
        next(iter(SMOTE(random_state=0, device=device).batches(*imbalanced(), 64)))[0]
        for device in ("auto", "cpu")
    )
    assert same_bits(found, expected)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kernel", ["take", "gather", "scan", "draw"])
@pytest.mark.parametrize("where", ["host", "gpu"])
def test_a_gpu_that_the_user_chose_raises(cupy, fail, where, kernel, fault):
    X, y = imbalanced()
    fail(kernel, fault)
    with pytest.raises(MemoryError):
        SMOTE(device="cuda").fit_resample(cupy.asarray(X) if where == "gpu" else X, y)


@pytest.mark.parametrize("kernel", ["scan", "draw"])
def test_the_error_holds_nothing_on_the_gpu(cupy, fail, kernel):
    pool = cupy.get_default_memory_pool()
    discovery.gpu_problem()
    gc.collect()
    before = pool.used_bytes()
    fail(kernel, "driver")
    with pytest.raises(MemoryError, match=r"cuda:0 ran out of memory.*device='cpu'") as caught:
        SMOTEENN(device="cuda").fit_resample(*imbalanced())
    assert caught.value.__cause__ and pool.used_bytes() == before


def test_other_errors_are_not_hidden(fail, monkeypatch):
    monkeypatch.setitem(FAULTS, "other", lambda: RuntimeError("cudaErrorIllegalAddress"))
    fail("scan", "other")
    with pytest.raises(RuntimeError, match="IllegalAddress"):
        SMOTE().fit_resample(*imbalanced())
