"""A call's work space."""

import gc

import numpy as np
import pytest

from gpusmote import SMOTE
from gpusmote.devices import Cpu, current_call
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.discovery import open_gpu
from tests.reference import imbalanced


def test_live_arrays_never_share_memory_and_dropped_ones_are_used_again(cupy):
    """The emulator checks for overlap itself, and on a GPU the values would show it."""
    device, rng, live = open_gpu(0, Cpu()), np.random.default_rng(0), {}
    with current_call, device.scope(), device.work_space():
        for step in range(600):
            live[rng.integers(12)] = step, cupy.full(int(2 ** rng.uniform(0, 16)), step)
        assert device.free_bytes() and device._open_arena().total_bytes < 8 << 20
    assert all((array.get() == step).all() for step, array in live.values())


def test_the_callers_allocator_is_back_after_an_error_and_nothing_is_held(cupy, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    given, allocator = list(map(cupy.asarray, imbalanced())), cupy.cuda.get_allocator()
    monkeypatch.setattr(Cuda, "others", interrupt)
    gc.collect()
    pool = cupy.get_default_memory_pool()
    before = pool.used_bytes()
    with pytest.raises(KeyboardInterrupt):
        SMOTE().fit_resample(*given)
    gc.collect()
    assert cupy.cuda.get_allocator() == allocator and pool.used_bytes() == before


@pytest.mark.parametrize("limit", [0, 1 << 30])
@pytest.mark.parametrize("where", ["host", "gpu"])
def test_a_large_call_leaves_the_callers_cached_blocks_alone(cupy, request, where, limit):
    (X, y), pool = imbalanced((60_000, 300), d=16), cupy.get_default_memory_pool()
    X = cupy.asarray(X) if where == "gpu" else X
    pool.set_limit(limit)
    request.addfinalizer(lambda: pool.set_limit(0))
    blocks = [cupy.empty(1 << 20, np.uint8) for _ in range(20)]
    del blocks
    before = pool.total_bytes()
    SMOTE(device="cuda").fit_resample(X, y)
    assert pool.total_bytes() >= before


def test_a_limit_on_the_pool_holds_for_work_space(cupy, request):
    device, pool = open_gpu(0, Cpu()), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + (8 << 20))
    request.addfinalizer(lambda: pool.set_limit(0))
    with current_call, device.work_space(), pytest.raises(MemoryError):
        cupy.empty(9 << 20, np.uint8)


def test_work_on_another_stream_takes_nothing_from_the_arena(cupy, emulated):
    device = open_gpu(0, Cpu())
    with current_call, device.work_space():
        cupy.empty(8)
        emulated.clear()
        with cupy.cuda.Stream():
            cupy.empty(100, np.uint8)
        cupy.empty(200, np.uint8)
    assert emulated.allocations == [100]
