"""Which device `device="auto"` takes for host data."""

import os
import sys
import warnings
from types import SimpleNamespace

import pytest

from gpusmote import SMOTE, SMOTEENN, EditedNearestNeighbours
from gpusmote.devices import Cpu, discovery
from gpusmote.devices.workload import Workload
from tests.reference import imbalanced

pytestmark = pytest.mark.usefixtures("auto")


def smote_on(rows, width, minority):
    return Workload(minority, minority**2, width, 4 * width, minority, rows - 2 * minority)


def device_of(sampler, counts):
    sampler.fit_resample(*imbalanced(counts, 16))
    return sampler.device_


@pytest.fixture
def warm(cupy):
    """CUDA has started, and the kernels for large jobs have been compiled."""
    cupy.zeros(1)
    discovery.note_compiled(smote_on(1_000_000, 32, 50_000))


@pytest.mark.parametrize("threads", [2, 16, 64])
@pytest.mark.parametrize(
    "shape", [(1_000_000, 32, 50_000), (100_000, 768, 10_000), (4_000_000, 4, 1_000_000)]
)
def test_a_warm_gpu_gets_large_jobs_whatever_the_cores(warm, shape, threads):
    assert discovery.device_for(smote_on(*shape), Cpu(threads)).is_gpu
    assert not discovery.device_for(smote_on(1000, 20, 100), Cpu(threads)).is_gpu


def test_cuda_is_not_started_for_a_short_job(emulated):
    assert device_of(SMOTE(n_jobs=1), (6000, 1500)) == "cpu" and not emulated.started


def test_kernels_are_compiled_only_for_work_that_repays_it(cupy):
    cupy.zeros(1)
    assert device_of(SMOTE(n_jobs=1), (6000, 1500)) == "cpu"
    SMOTE(device="cuda").fit_resample(*imbalanced())
    assert device_of(SMOTE(n_jobs=1), (6000, 1500)) == "cuda:0"
    assert device_of(SMOTE(n_jobs=1), (300, 40)) == "cpu"


@pytest.mark.parametrize("has_started", [False, True])
def test_a_table_that_a_tree_searches_quickly_stays_on_the_cpu(cupy, has_started):
    if has_started:
        SMOTE(device="cuda").fit_resample(*imbalanced())
    sampler = EditedNearestNeighbours(n_jobs=1)
    sampler.fit_resample(*imbalanced((57_000, 3000), 4))
    assert sampler.device_ == "cpu"


def test_one_long_job_repays_the_start(cupy):
    assert discovery.device_for(smote_on(10_000_000, 32, 500_000), Cpu(16)).is_gpu


def test_many_short_jobs_repay_the_start_together(cupy):
    work = smote_on(600_000, 32, 30_000)
    chosen = [discovery.device_for(work, Cpu(4)).is_gpu for _ in range(100)]
    assert not any(chosen[:5]) and any(chosen)


def test_a_start_by_torch_counts(emulated, monkeypatch):
    work = smote_on(600_000, 32, 30_000)
    discovery.note_compiled(work)
    cuda = SimpleNamespace(is_initialized=lambda: True)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert discovery.device_for(work, Cpu(4)).is_gpu


def test_a_card_that_others_have_filled_is_left_alone(warm, emulated):
    emulated.memory_size = 50 << 20
    assert not discovery.device_for(smote_on(600_000, 32, 30_000), Cpu(4)).is_gpu


def test_the_cleaning_to_come_counts_for_the_first_step(warm):
    assert device_of(SMOTE(n_jobs=1), (2000, 40)) == "cpu"
    sampler = SMOTEENN(n_jobs=1, engine="native")
    assert device_of(sampler, (2000, 40)) == sampler.smote_.device_ == "cuda:0"


def test_a_gpu_that_cannot_be_used_is_warned_of_once(cupy, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    work = smote_on(10_000_000, 32, 500_000)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [discovery.device_for(work, Cpu()).name for _ in range(2)] == ["cpu", "cpu"]
    assert ["CuPy cannot be imported" in str(w.message) for w in caught] == [True]


def test_a_start_that_failed_is_not_tried_again_for_every_job(cupy, monkeypatch):
    tries = []
    monkeypatch.setattr(discovery, "_probe", lambda ordinal: tries.append(ordinal) or "it fails")
    with pytest.warns(RuntimeWarning, match="it fails"):
        for _ in range(100):
            discovery.device_for(smote_on(600_000, 32, 30_000), Cpu(4))
    assert 1 <= len(tries) < 20


def test_a_forked_worker_is_warned_only_once_it_has_lost_time_itself(cupy, monkeypatch):
    short, long = smote_on(600_000, 32, 30_000), smote_on(10_000_000, 32, 500_000)
    while not discovery.device_for(short, Cpu(4)).is_gpu:
        pass
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with warnings.catch_warnings(action="error"):
        assert not discovery.device_for(short, Cpu(4)).is_gpu
    with pytest.warns(RuntimeWarning, match="fork"):
        assert not discovery.device_for(long, Cpu(4)).is_gpu


@pytest.mark.parametrize("engine", ["faiss", "ivf"])
def test_a_faiss_built_for_the_cpu_keeps_its_searches_there(warm, emulated, faiss, engine):
    emulated.faiss_gpu = False
    assert device_of(SMOTE(n_jobs=1, engine=engine), (6000, 1500)) == "cpu"
