"""What the real FAISS does with its streams and its memory, as the pretend card counts them."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest

from gpusmote import SMOTE, SMOTEENN
from gpusmote.devices import Cpu
from gpusmote.devices.discovery import open_gpu
from gpusmote.neighbors.engines import winners
from gpusmote.neighbors.engines.faiss import pointer
from gpusmote.neighbors.engines.faiss_gpu import Resources
from tests.gpu.watching import assert_same_bits
from tests.reference import imbalanced

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _every_class_gets_an_index(cupy, large, monkeypatch):
    monkeypatch.setattr("gpusmote.neighbors.search.approximate._FEW_ROWS", 0)


def assert_faiss_holds_nothing(card):
    faiss = card.report()["faiss"]
    assert (faiss["held"], faiss["handles"]) == (0, 0)


@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.parametrize(
    "make", [SMOTE, SMOTEENN, functools.partial(SMOTE, k_neighbors=100)], ids=["5", "ENN", "100"]
)
def test_faiss_keeps_in_step_with_the_callers_stream(card, cupy, make, on_host):
    X, y = imbalanced((200, 140, 110), 33, np.float32)
    expected = make(random_state=0, device="cpu").fit_resample(X, y)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        given = (X, y) if on_host else (cupy.asarray(X), cupy.asarray(y))
        sampler = make(random_state=0, device="cuda", engine="faiss")
        assert_same_bits(sampler.fit_resample(*given), expected)
    report = card.report()
    assert str(stream.ptr) in report["faiss"]["streams"] and report["unordered"] == 0
    # Our own shortlists would hide a FAISS that found nothing.
    assert "shortlist" not in " ".join(report["cupy"]["work"])
    assert_faiss_holds_nothing(card)


@pytest.mark.parametrize("engine", ["faiss", "ivf"])
def test_a_failed_allocation_in_a_named_engine_is_a_memory_error(card, cupy, engine):
    X, y = map(cupy.asarray, imbalanced((100, 80), 4, np.float32))
    sampler, errors = SMOTE(random_state=0, engine=engine), 0
    expected = [array.get() for array in sampler.fit_resample(X, y)]
    for position in range(1, card.report()["faiss"]["mallocs"] + 1):
        card.settings.failing_malloc = position
        try:
            assert_same_bits(sampler.fit_resample(X, y), expected)
        except MemoryError:
            errors += 1
            # A notebook keeps the last error, and with it the frames that made the index.
            assert card.report()["faiss"]["held"] < X.nbytes / 4
        assert card.settings.failing_malloc == 0
        assert_faiss_holds_nothing(card)
    assert errors


def test_a_finished_ivf_search_survives_a_failed_reset(card, cupy):
    X, y = map(cupy.asarray, imbalanced((100, 80), 4, np.float32))
    sampler = SMOTE(random_state=0, engine="ivf")
    expected = [array.get() for array in sampler.fit_resample(X, y)]
    assert sampler.engine_ == "ivf" and sampler.recall_ >= 0.95
    card.settings.failing_malloc = card.report()["faiss"]["mallocs"]  # The last one is the reset's.
    assert_same_bits(sampler.fit_resample(X, y), expected)
    assert card.settings.failing_malloc == 0
    assert_faiss_holds_nothing(card)


@pytest.mark.parametrize("on_host", [True, False])
def test_auto_does_without_a_faiss_that_cannot_allocate(card, cupy, on_host):
    X, y = imbalanced((100, 80), 4, np.float32)
    expected = SMOTE(random_state=0, device="cpu").fit_resample(X, y)
    given = (X, y) if on_host else (cupy.asarray(X), cupy.asarray(y))
    sampler = SMOTE(random_state=0, device="cuda")
    position = 0
    while (
        card.settings.failing_malloc == 0
    ):  # It ends at the first call that has none left to fail.
        winners(0).clear()  # Each call then races, as a process's first one does.
        card.settings.failing_malloc = position = position + 1
        assert_same_bits(sampler.fit_resample(*given), expected)
        assert sampler.device_ == "cuda:0"
        assert card.settings.failing_malloc or sampler.engine_ == "tensor"
        assert_faiss_holds_nothing(card)
    assert position > 2


@pytest.fixture
def bound(card):
    """The most temporary memory on a card of this size. FAISS allocates, and computes nothing."""
    card.settings.dry_faiss = 1
    return {4: 512, 8: 1024, 16: 1280}[card.settings.memory_bytes >> 30] * MIB


@pytest.mark.parametrize("gibibytes", ["4", "8"])
def test_smaller_cards_have_smaller_bounds(gibibytes):
    # FAISS asks for the card's size once in a process.
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "keeps_to_the_bound"]
    environment = os.environ | {"HOSTCUDA_MEMORY_GIB": gibibytes}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def peak_of_a_search(card, cupy, resources, index, needs, k):
    """The most that FAISS adds to its index, for as many of a million queries as it is allowed."""
    before = card.report()["faiss"]["held"]
    card.reset_report()
    n = resources.reserve(10**6, needs)
    queries, values = cupy.empty((n, index.d), "f4"), cupy.empty((n, k), "f4")
    ids = cupy.empty((n, k), "i8")
    index.search_c(n, pointer(queries), k, pointer(values), pointer(ids))
    return card.report()["faiss"]["peak"] - before


@pytest.mark.parametrize(("rows", "d", "k"), [(10**6, 32, 16), (10**6, 33, 16), (10**7, 2, 2048)])
def test_a_long_flat_search_keeps_to_the_bound(card, cupy, faiss, bound, rows, d, k):
    resources, points = Resources(open_gpu(0, Cpu())), cupy.empty((rows, d), "f4")
    index = faiss.GpuIndexFlatL2(resources.handle, d)
    index.add_c(rows, pointer(points))
    needs = functools.partial(resources.flat_bytes, rows=rows, dims=d, k=k)
    assert bound / 2 < peak_of_a_search(card, cupy, resources, index, needs, k) <= bound


@pytest.mark.parametrize(("d", "probes", "k"), [(32, 62, 9), (32, 1000, 9), (768, 18, 104)])
def test_a_long_ivf_search_keeps_to_the_bound(card, cupy, faiss, bound, d, probes, k):
    resources, centroids = Resources(open_gpu(0, Cpu())), faiss.IndexFlatL2(d)
    centroids.add(np.zeros((1000, d), "f4"))
    index = faiss.GpuIndexIVFFlat(resources.handle, faiss.IndexIVFFlat(centroids, d, 1000))
    index.nprobe = probes
    needs = functools.partial(resources.ivf_bytes, lists=1000, probes=probes, dims=d, k=k)
    assert bound / 2 < peak_of_a_search(card, cupy, resources, index, needs, k) <= bound


def test_a_full_card_takes_fewer_queries_at_a_time(card, cupy, faiss):
    resources, points = Resources(open_gpu(0, Cpu())), cupy.empty((10**6, 2), "f4")
    card.settings.dry_faiss = 1
    index = faiss.GpuIndexFlatL2(resources.handle, 2)
    index.add_c(len(points), pointer(points))
    card.settings.foreign_bytes = card.free_bytes() - 400 * MIB
    needs = functools.partial(resources.flat_bytes, rows=len(points), dims=2, k=16)
    assert 150 * MIB < peak_of_a_search(card, cupy, resources, index, needs, 16) <= 200 * MIB
