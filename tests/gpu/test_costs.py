"""What a GPU call may cost in launches, waits, compilations and memory."""

import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from gpusmote import SMOTE
from gpusmote.devices import Cpu, Features
from gpusmote.devices.discovery import open_gpu
from gpusmote.neighbors import dense_space
from gpusmote.neighbors.engines.base import Jobs
from gpusmote.neighbors.engines.fused import TensorCores
from gpusmote.neighbors.search.dispatch import Dispatcher, bytes_per_row
from tests.reference import awkward, imbalanced, nearest

# These are a memset, a copy of contiguous bytes, and calls into compiled libraries.
NOT_COMPILED = ("zeros", "put", "sort", "faiss.add", "faiss.search")


def cost(cupy, emulated, X, y, **params):
    """The work of a first call."""
    given = cupy.asarray(X), cupy.asarray(y)
    emulated.clear()
    SMOTE(random_state=0, **params).fit_resample(*given)
    names = [step.name for step in emulated.launches + emulated.operations]
    kernels = {launch.name for launch in emulated.launches}
    kernels |= {f"cupy.{op.name}" for op in emulated.operations if op.name not in NOT_COMPILED}
    return SimpleNamespace(names=names, kernels=kernels, waits=len(emulated.syncs))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("counts", "most"), [((3000, 492), 15), ((90, *range(8, 58)) * 2, 20)])
def test_small_classes(cupy, emulated, counts, most, dtype):
    found = cost(cupy, emulated, *imbalanced(counts, 30, dtype))
    assert len(found.names) <= most and found.waits <= 3 and len(found.kernels) <= 8
    assert found.names.count("scan") == 1


def one_large_class(name, n, d):
    return np.vstack([awkward(name, n, d), np.zeros((4 * n, d))]), np.arange(5 * n) < n


@pytest.mark.parametrize("copies", [0, 300])
@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_large_class(cupy, emulated, large, request, copies, is_pruned):
    emulated.faiss_gpu = False
    if is_pruned:
        request.getfixturevalue("pruned")
    X, y = one_large_class("clusters", 1500, 16)
    X[:copies] = X[copies : 2 * copies]
    found = cost(cupy, emulated, X, y)
    assert len(found.names) <= 150 and "tensor<2>" in found.kernels
    assert ("needs<float>" in found.kernels) == is_pruned
    assert len(found.kernels) <= (32 if copies else 21)


@pytest.mark.parametrize("engine", ["native", "tensor"])
def test_lists_of_32_neighbours_stay_on_chip(cupy, emulated, large, engine):
    cost(cupy, emulated, *imbalanced((300, 200)), engine=engine, k_neighbors=32)
    launch = next(launch for launch in emulated.launches if launch.shared_bytes)
    assert launch.shared_bytes > (32 + 10) * 8 * {"native": 128, "tensor": 256}[engine]


def uneven_shortlist(cupy, X):
    """Twenty jobs search 100 points each, and one searches them all."""
    device = open_gpu(0, Cpu())
    engine, space = TensorCores(device), dense_space(device, Features(cupy.asarray(X)), 5.0)
    spans, edges = np.array([[0, 100]] * 20 + [[0, len(X)]]), np.arange(22)
    jobs = Jobs(cupy.arange(21), edges, spans, edges)
    points = space.points(engine, cupy.zeros(8), None)
    return engine.shortlist(points, jobs, 2, cupy.full(21, np.inf))[1].get()


def test_only_a_long_block_is_split(cupy, emulated):
    uneven_shortlist(cupy, awkward("noise", 8000, 8).astype(float))
    (launch,) = (launch for launch in emulated.launches if launch.name == "tensor<2>")
    assert 20 + 4 <= launch.grid[0] < 2 * 20


def test_the_parts_of_a_long_block_are_merged(cupy):
    X = awkward("noise", 8000, 8).astype(float)
    expected = [*nearest(X[:100], 1, range(20)).ravel(), *nearest(X, 1, [20])[0]]
    assert uneven_shortlist(cupy, X)[:, 1].tolist() == expected


@pytest.mark.parametrize("engine", ["native", "tensor"])
@pytest.mark.parametrize("name", ["clusters", "far clusters", "duplicates"])
def test_a_search_that_passes_the_memory_check_fits(
    cupy, emulated, monkeypatch, large, pruned, engine, name
):
    def refuse(*args):
        raise MemoryError("tiles")

    monkeypatch.setattr(Dispatcher, "_in_tiles", refuse)
    n, sampler = 2500, SMOTE(sampling_strategy={1: 5000}, engine=engine)
    gc.collect()
    X = cupy.asarray(np.vstack([awkward(name, n, 16), np.zeros((1, 16))]))
    y = np.arange(n + 1) < n
    emulated.memory_size = X.nbytes + n * (bytes_per_row(16, 6) * 4 // 3)
    with pytest.raises(MemoryError, match="tiles"):
        sampler.fit_resample(X, y)
    gc.collect()  # The error's traceback holds work space.
    emulated.memory_size += 8 * n * (16 + 2)  # The rows that were gathered for it come on top.
    assert len(sampler.fit_resample(X, y)[0]) == 5001


@pytest.mark.parametrize("where", ["host", "gpu"])
def test_work_space_is_handed_back(cupy, where):
    X, y = imbalanced((40_000, 300), d=16)
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    X, idle = cupy.asarray(X) if where == "gpu" else X, pool.free_bytes()
    made = SMOTE(device="cuda").fit_resample(X, y)
    assert len(made[0]) == 80_000 and pool.free_bytes() - idle <= 1 << 20


def test_memory_that_another_allocator_holds_counts_as_free(cupy, emulated):
    X, y = imbalanced()
    gc.collect()
    emulated.memory_size = emulated.foreign_bytes = 8 << 20
    assert len(SMOTE(engine="tensor").fit_resample(cupy.asarray(X), y)[0]) == 600
    with pytest.raises(MemoryError, match=r"has room for [5-7]\.\d+ MiB"):
        SMOTE(sampling_strategy={1: 10**6}).fit_resample(cupy.asarray(X), y)


def test_memory_that_torch_has_cached_counts_as_free(cupy, emulated, monkeypatch):
    def empty_cache():
        emulated.memory_size = 1 << 30

    torch = SimpleNamespace(cuda=SimpleNamespace(empty_cache=empty_cache))
    monkeypatch.setitem(sys.modules, "torch", torch)
    X, y = imbalanced()
    emulated.memory_size = 1 << 20
    SMOTE().fit_resample(cupy.asarray(X), y)
    assert emulated.memory_size == 1 << 20  # With room enough, torch is left alone.
    made = SMOTE(sampling_strategy={1: 50_000}).fit_resample(cupy.asarray(X), y)[0]
    assert len(made) == 50_300
