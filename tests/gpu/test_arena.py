"""A call's work space."""

import gc
import weakref

import numpy as np
import pytest

from gpusmote import SMOTE
from gpusmote.devices import Cpu, call
from gpusmote.devices.discovery import open_gpu
from gpusmote.neighbors.search.dispatch import Dispatcher
from tests.reference import imbalanced


def test_live_arrays_never_share_memory_and_dropped_ones_are_used_again(cupy):
    """The emulator checks for overlap itself, and on a GPU the values would show it."""
    device, rng, live = open_gpu(0, Cpu()), np.random.default_rng(0), {}
    with call.current, device.scope(), device.work_space():
        for step in range(600):
            live[rng.integers(12)] = step, cupy.full(int(2 ** rng.uniform(0, 16)), step)
        assert device.free_bytes() and device._open_arena()._total_bytes < 8 << 20
    assert all((array.get() == step).all() for step, array in live.values())


def test_the_callers_allocator_is_back_after_an_error_and_nothing_is_held(
    cupy, emulated, monkeypatch
):
    def interrupt(*args):
        raise KeyboardInterrupt

    given, allocator = list(map(cupy.asarray, imbalanced())), cupy.cuda.get_allocator()
    monkeypatch.setattr(Dispatcher, "scan", interrupt)
    gc.collect()
    before = emulated.used_bytes[0]
    with pytest.raises(KeyboardInterrupt):
        SMOTE().fit_resample(*given)
    gc.collect()
    assert cupy.cuda.get_allocator() == allocator and emulated.used_bytes[0] == before


def test_a_large_call_leaves_the_callers_cached_blocks_alone(cupy, emulated):
    given, pool = list(map(cupy.asarray, imbalanced((60_000, 300)))), cupy.get_default_memory_pool()
    emptied = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "free_all_blocks", lambda: emptied.append(True), raising=False)
        made = SMOTE().fit_resample(*given)
    assert max(emulated.allocations) >= made[0].nbytes and not emptied


def test_a_limit_on_the_pool_holds_for_work_space(cupy, emulated):
    device = open_gpu(0, Cpu())
    cupy.get_default_memory_pool().set_limit(emulated.used_bytes[0] + (8 << 20))
    with call.current, device.work_space(), pytest.raises(MemoryError):
        cupy.empty(9 << 20, np.uint8)


def test_work_on_another_stream_takes_nothing_from_the_arena(cupy, emulated):
    device = open_gpu(0, Cpu())
    with call.current, device.work_space():
        cupy.empty(8)
        emulated.clear()
        with cupy.cuda.Stream():
            cupy.empty(100, np.uint8)
        cupy.empty(200, np.uint8)
    assert emulated.allocations == [100]


def test_an_upload_is_kept_just_as_long_as_its_host_array(cupy):
    device = open_gpu(0, Cpu())
    with call.current, device.scope(), device.work_space():
        rows = np.arange(100)
        there = weakref.ref(device.keep(rows))
        assert device.keep(rows) is there()
        del rows
        assert there() is None
