"""Which stream and GPU get the work, with a fake of torch over the CuPy stand-in."""

import contextlib
import sys
from types import SimpleNamespace as Names

import pytest

import gpusmote
from gpusmote.containers.arrays import ranks
from tests.emulator.machine import LEGACY_STREAM
from tests.training.fake_frameworks import assert_same, fake_torch, work
from tests.training.helpers import X, y


@pytest.fixture
def torch(cupy, emulated, monkeypatch):
    return fake_torch(cupy, monkeypatch)


def test_cupys_per_thread_stream_is_not_taken_for_torchs(cupy, emulated, torch, monkeypatch):
    monkeypatch.setenv("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "1")
    sampler = gpusmote.SMOTE(random_state=0, engine="native")
    data = torch.Tensor(cupy.asarray(X))
    sampler.fit(data, y)  # the first use of a GPU probes it
    emulated.clear()
    found = sampler.fit_resample(data, y)
    assert {step.stream for step in work(emulated)} == {LEGACY_STREAM}
    assert_same(found, sampler.fit_resample(X, y))


@pytest.mark.parametrize("name", ["SMOTE", "RandomUnderSampler", "SMOTETomek"])
def test_cupy_labels_stay_on_cupys_stream_beside_a_tensor(cupy, emulated, torch, name):
    sampler = getattr(gpusmote, name)(random_state=0)
    data, labels = torch.Tensor(cupy.asarray(X)), cupy.asarray(y)
    sampler.fit(data, labels)
    torch.state.stream = 0x77
    with cupy.cuda.Stream() as ours:
        emulated.clear()
        found = sampler.fit_resample(data, labels)
        assert cupy.cuda.get_current_stream() == ours
    # The labels' own kernel extends them.
    assert {step.name for step in emulated.launches if step.stream != 0x77} <= {"take"}
    last = emulated.launches if name in ("SMOTE", "RandomOverSampler") else emulated.operations
    assert last[-1].stream == ours.ptr  # the labels are made last
    assert_same(found, sampler.fit_resample(X, y))


@pytest.mark.parametrize(
    ("bound", "current", "used", "expected"),
    [(3, 0, [], 3), (None, 0, [1], 1), (None, 2, [1], 2), (None, 0, [0, 1], 0), (None, 0, [], 0)],
)
def test_ranks_talk_from_their_own_gpu(monkeypatch, bound, current, used, expected):
    """Rank 5 of machines with four GPUs. NCCL refuses two ranks on one GPU."""
    stack = [current]

    @contextlib.contextmanager
    def use(device):
        stack.append(getattr(device, "index", device))
        yield
        stack.pop()

    def all_gather_object(values, value):
        values[:] = [stack[-1]]

    distributed = Names(
        group=Names(WORLD=Names(bound_device_id=bound and Names(type="cuda", index=bound))),
        get_rank=lambda: 5,
        get_world_size=lambda: 8,
        all_gather_object=all_gather_object,
    )
    cuda = Names(
        device=use,
        is_initialized=lambda: True,
        current_device=lambda: stack[-1],
        device_count=lambda: 4,
        memory_reserved=used.count,
    )
    monkeypatch.setitem(sys.modules, "torch", Names(cuda=cuda, distributed=distributed))
    monkeypatch.setitem(sys.modules, "torch.distributed", distributed)
    assert (ranks.from_all_ranks("key"), stack) == ([expected], [current])
