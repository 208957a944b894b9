"""Batches of GPU data, and GPU tensors as strict fakes of torch and JAX over the CuPy stand-in.

tests/containers/test_tensors_gpu.py has the real frameworks, for a machine with a GPU.
"""

import contextlib
import gc
import sys
import weakref
from types import SimpleNamespace as Names

import numpy as np
import pytest

import gpusmote
from gpusmote import SMOTE
from gpusmote.devices.numbers import narrow
from tests.training.fake_frameworks import assert_same, fake_torch, host, work
from tests.training.helpers import SAMPLERS, X, joined, y


@pytest.fixture(params=["gpu", "host", "one-hot"])
def labels(request, cupy):
    """y on the host, and as the sampler is given it."""
    given = np.eye(3)[y] if request.param == "one-hot" else y
    return given, given if request.param == "host" else cupy.asarray(given)


each_sampler = pytest.mark.parametrize("name", ["smote", "cosine", "smotenc", "copies", "noise"])


@each_sampler
def test_batches_are_those_of_the_host(cupy, name, labels):
    sampler = SAMPLERS[name](random_state=0)
    expected = sampler.batches(X, labels[0], 4)
    batches = sampler.batches(cupy.asarray(X), labels[1], 4)
    for _ in range(2):
        assert_same(joined(batches, host), joined(expected))


@each_sampler
def test_a_batch_takes_a_tenth_of_a_launch_and_no_wait(cupy, emulated, name, labels):
    batches = SAMPLERS[name](random_state=0).batches(cupy.asarray(X), labels[1], 4)
    for _ in range(2):
        emulated.clear()
        served = list(batches)
        assert len(work(emulated)) <= 0.1 * len(served)
        assert not emulated.syncs
        assert not emulated.transferred("to_host")


@pytest.mark.parametrize("kind", [SMOTE, gpusmote.RandomUnderSampler])
@pytest.mark.parametrize("on_gpu", ["Xyw", "Xy", "Xw", "w"])
def test_weights_and_subsets_are_those_of_the_host(cupy, kind, on_gpu):
    given = {"X": X, "y": y, "w": np.arange(len(y)) / 7}
    data, labels, weights = (cupy.asarray(a) if n in on_gpu else a for n, a in given.items())
    expected = kind(random_state=0).batches(X, y, 4, sample_weight=given["w"])
    batches = kind(random_state=0).batches(data, labels, 4, sample_weight=weights)
    for _ in range(2):
        served = list(batches)
        assert type(served[0][2]) is type(weights)
        assert_same(joined(served, host), joined(expected))


@pytest.mark.parametrize("kind", [SMOTE, gpusmote.RandomUnderSampler])
def test_weights_and_subsets_bring_nothing_to_the_host(cupy, emulated, kind):
    data, labels, weights = map(cupy.asarray, (X, y, y / 7))
    batches = kind(random_state=0).batches(data, labels, 4, sample_weight=weights)
    emulated.clear()
    assert list(batches) and not emulated.transferred("to_host")


@pytest.mark.parametrize("world_size", [1, 7])
def test_a_rank_gets_the_hosts_share_of_an_epoch(cupy, world_size):
    sampler = SMOTE(sampling_strategy={1: 5000}, random_state=0)
    share = {"rank": world_size - 1, "world_size": world_size}
    batches = sampler.batches(cupy.asarray(X), cupy.asarray(y), 999, **share)
    assert_same(joined(batches, host), joined(sampler.batches(X, y, 999, **share)))


@pytest.mark.parametrize("world_size", [1, 7])
def test_an_epoch_is_shuffled_on_the_gpu(cupy, emulated, world_size):
    sampler = SMOTE(sampling_strategy={1: 5000}, random_state=0)
    batches = sampler.batches(cupy.asarray(X), cupy.asarray(y), 999, rank=0, world_size=world_size)
    emulated.clear()
    assert list(batches)
    assert emulated.transferred("to_device") < 5000  # The order would take 8 bytes a row.


@pytest.mark.parametrize("name", ["smote", "adasyn", "noise"])
def test_a_state_moves_between_devices(cupy, name):
    first = SAMPLERS[name]().batches(cupy.asarray(X), cupy.asarray(y), 64)
    running = iter(first)
    next(running)
    second = SAMPLERS[name]().batches(X, cupy.asarray(y), 64)
    second.load_state_dict(first.state_dict())
    assert_same(joined(second, host), joined(running, host))


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of at most 256 KiB, whatever the size of a batch."""
    monkeypatch.setattr("gpusmote.training.blocks._MOST_GPU_BYTES", 1 << 18)


def test_gpu_memory_is_indices_and_two_blocks(cupy, emulated, small_blocks):
    wide = cupy.asarray(np.tile(X, 256))
    batches = SMOTE(sampling_strategy={1: 2000}, random_state=0).batches(wide, cupy.asarray(y), 8)
    emulated.clear()
    before = emulated.used_bytes[0]
    assert sum(len(rows) for rows, _ in batches) == 2117
    assert emulated.peak_bytes[0] - before < 2117 * 32 + 2 * (1 << 18)


def test_many_blocks_take_few_launches(cupy, emulated, small_blocks):
    sampler = SMOTE(sampling_strategy={1: 3000}, random_state=0)
    batches = sampler.batches(cupy.asarray(np.tile(X, 32)), cupy.asarray(y), 8)
    emulated.clear()
    served = list(batches)
    assert sum(launch.name == "draw" for launch in emulated.launches) > 5
    assert len(work(emulated)) <= 0.1 * len(served)


def test_kept_batches_of_many_blocks_are_not_overwritten(cupy, small_blocks):
    wide, sampler = np.tile(X, 32), SMOTE(sampling_strategy={1: 3000}, random_state=0)
    batches = sampler.batches(cupy.asarray(wide), cupy.asarray(y), 8)
    kept = list(batches)
    for rows, labels in batches:
        rows[...], labels[...] = 0, 0
    assert_same(joined(kept, host), joined(sampler.batches(wide, y, 8)))


def test_cupy_batches_go_on_after_a_change_of_stream(cupy):
    running = iter(SMOTE(random_state=0).batches(cupy.asarray(X), cupy.asarray(y), 8))
    served = [next(running)]
    with cupy.cuda.Stream() as side:
        served += running
    side.synchronize()
    assert_same(joined(served, host), joined(SMOTE(random_state=0).batches(X, y, 8)))


def test_cupy_batches_follow_a_change_of_stream(cupy, emulated):
    running = iter(SMOTE(random_state=0).batches(cupy.asarray(X), cupy.asarray(y), 8))
    next(running)
    emulated.clear()
    with cupy.cuda.Stream() as side:
        list(running)
    assert {step.stream for step in work(emulated)} == {side.ptr}
    # Blocks double from one batch, so the other 37 batches take six.
    assert sum(launch.name == "draw" for launch in emulated.launches) == 6


@pytest.fixture
def torch(cupy, emulated, monkeypatch):
    return fake_torch(cupy, monkeypatch)


@pytest.mark.parametrize(
    "name", ["SMOTE", "RandomOverSampler", "RandomUnderSampler", "SMOTEENN", "SMOTETomek"]
)
def test_torch_work_stays_on_its_device_and_stream(cupy, emulated, torch, name):
    sampler = getattr(gpusmote, name)(random_state=0)
    with cupy.cuda.Device(1):
        strided = torch.Tensor(cupy.asarray(np.repeat(X, 2, axis=1))[:, ::2])
    labels = torch.Tensor(cupy.asarray(y))
    sampler.fit_resample(strided, labels)  # the first use of a GPU probes it
    torch.state.stream = 0x77
    emulated.clear()
    found = sampler.fit_resample(strided, labels)
    assert {step.stream for step in work(emulated)} == {0x77}
    assert emulated.transferred("to_host", "f") < X.nbytes
    assert (emulated.device, emulated.stream(), emulated.stream(1)) == (0, 0, 0)
    assert [(t.device.index, t.allocated) for t in found] == [(1, True), (0, True)]
    assert_same(found, sampler.fit_resample(X, y))


def test_torch_bfloat16(cupy, torch):
    bits = narrow(X, "bfloat16")
    sampler = SMOTE(random_state=0)
    found, _ = sampler.fit_resample(torch.Tensor(cupy.asarray(bits), torch.bfloat16), y)
    wide, _ = sampler.fit_resample((bits.astype(np.uint32) << 16).view(np.float32), y)
    assert found.dtype == torch.bfloat16
    assert_same([found], [narrow(wide, "bfloat16")])


def test_torch_batches_follow_a_change_of_stream(cupy, emulated, torch):
    tensors = [torch.Tensor(cupy.asarray(array)) for array in (X, y)]
    running, served = iter(SMOTE(random_state=0).batches(*tensors, 64)), []
    for torch.state.stream, launches in ((0, 6), (0, 0), (0x77, 6), (0, 3), (0x77, 3)):
        emulated.clear()
        served.append(next(running))
        # Each stream shuffles and makes rows for itself, since another's may not be ready.
        assert [step.stream for step in work(emulated)] == [torch.state.stream] * launches
        assert not emulated.syncs
    assert_same(joined(served, host), joined(SMOTE(random_state=0).batches(X, y, 64)))


def test_torch_batches_are_views_of_memory_that_torch_allocated(cupy, emulated, torch):
    batches = SMOTE(random_state=0).batches(*(torch.Tensor(cupy.asarray(a)) for a in (X, y)), 4)
    emulated.clear()
    running = iter(batches)
    served = [next(running) for _ in range(len(batches))]
    assert len(work(emulated)) <= 0.1 * len(served)
    assert all(tensor.allocated for batch in served for tensor in batch)
    assert_same(joined(served, host), joined(SMOTE(random_state=0).batches(X, y, 4)))
    batches.load_state_dict(batches.state_dict())
    assert not list(batches)  # torch would split no rows into one empty batch.


@pytest.fixture
def jax(cupy, emulated, monkeypatch):
    """JAX arrays on GPU 0. `buffers` follows the memory that XLA has allocated."""
    gpu, buffers = Names(platform="gpu"), []

    class Array:
        def __init__(self, array):
            self.array, self.dtype = array, array.dtype
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        def devices(self):
            return {0: gpu}.values()

    def empty(shape, dtype):
        array = cupy.empty(shape, dtype)
        buffers.append(array._allocation.buffer)
        return Array(array)

    def from_dlpack(array):
        assert any(array._allocation.buffer is buffer for buffer in buffers), "not XLA's memory"
        assert array.data.ptr % 256 == 0, "not aligned as XLA's buffers are"
        return Array(cupy.from_dlpack(array))

    fake = Names(
        Array=Array,
        buffers=buffers,
        core=Names(Tracer=()),
        default_device=contextlib.nullcontext,
        lax=Names(empty=empty),
        numpy=Names(from_dlpack=from_dlpack),
    )
    monkeypatch.setitem(sys.modules, "jax", fake)
    return fake


@pytest.mark.parametrize("name", ["SMOTE", "RandomUnderSampler", "SMOTETomek"])
def test_jax_arrays_come_back(cupy, jax, name):
    sampler = getattr(gpusmote, name)(random_state=0)
    found = sampler.fit_resample(jax.Array(cupy.asarray(X)), jax.Array(cupy.asarray(y)))
    assert all(isinstance(side, jax.Array) for side in found)
    assert_same(found, sampler.fit_resample(X, y))


@pytest.mark.parametrize(("size", "launches"), [(32, 6), (16, 5 + 19), (7, 4 + 2 * 44)])
def test_jax_gets_views_where_they_are_aligned(cupy, emulated, jax, size, launches):
    """A row of X has 16 bytes, and a label has 8."""
    arrays = [jax.Array(cupy.asarray(array)) for array in (X, y)]
    batches = SMOTE(random_state=0).batches(*arrays, size)
    emulated.clear()
    served = list(batches)
    assert len(work(emulated)) == launches
    assert_same(joined(served, host), joined(SMOTE(random_state=0).batches(X, y, size)))


def test_jax_gets_memory_back_only_after_the_kernels_have_run(cupy, emulated, jax, monkeypatch):
    data = jax.Array(cupy.asarray(X))
    source = weakref.ref(data.array._allocation.buffer())
    running = iter(SMOTE(random_state=0).batches(data, jax.Array(cupy.asarray(y)), 32))
    monkeypatch.setattr("gpusmote.training.blocks.MOST_BATCHES", 1)
    monkeypatch.setattr(cupy.cuda.Event, "done", False)
    emulated.clear()
    for _ in range(3):
        next(running)
    assert not emulated.syncs
    assert [buffer() is None for buffer in jax.buffers] == [False] * 6
    monkeypatch.setattr(cupy.cuda.Event, "done", True)
    next(running)
    assert [buffer() is None for buffer in jax.buffers] == [True] * 6 + [False] * 2
    monkeypatch.setattr(cupy.cuda.Event, "done", False)
    del running, data
    gc.collect()
    assert set(emulated.syncs) == {"Event.synchronize"}
    assert source() is None
