"""FAISS on a GPU: its resources and memory, and the cards that it does not suit.

The tests of memory need the real wheel. `tests/hostcuda` has those that make it run out.
"""

import ctypes
import math
import sys
import warnings
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpusmote import SMOTE, SMOTEENN
from gpusmote.devices import Cpu, Features, discovery
from gpusmote.neighbors import dense_space
from gpusmote.neighbors.engines import faiss_gpu
from gpusmote.neighbors.engines.base import Jobs
from gpusmote.neighbors.engines.faiss import Faiss
from gpusmote.neighbors.engines.faiss_gpu import Resources, faiss_delay
from tests.neighbors.searching import search
from tests.reference import awkward, imbalanced, nearest, same_bits

DOCUMENTED_BYTES = 1280 << 20


@pytest.fixture
def watched(faiss_wheel, monkeypatch, capfd):
    """The resources that were made, the temporary memory given them, and whether it overflowed."""
    kind = faiss_wheel.StandardGpuResources
    make, give = kind.__init__, kind.setTempMemory

    def overflowed():
        ctypes.CDLL(None).fflush(None)  # FAISS logs through C's buffer.
        return "no temp space" in capfd.readouterr().out

    def made(resources):
        make(resources)
        resources.setLogMemoryAllocations(True)
        seen.made.append(weakref.ref(resources))

    def given(resources, size):
        give(resources, size)
        seen.sizes.append(size)

    seen = SimpleNamespace(made=[], sizes=[], overflowed=overflowed)
    monkeypatch.setattr(kind, "__init__", made)
    monkeypatch.setattr(kind, "setTempMemory", given)
    yield seen
    overflowed()


def engine_for(cupy, X, y, **params):
    """The engine that SMOTE runs on the GPU, where it must give the CPU's bits."""
    sampler = SMOTE(random_state=0, **params)
    made = sampler.fit_resample(cupy.asarray(X), y)[0].get()
    assert same_bits(made, SMOTE(random_state=0, device="cpu").fit_resample(X, y)[0])
    return sampler.engine_


def test_a_call_has_one_resources_object_and_gives_it_back(cupy, watched):
    sampler = SMOTEENN(engine="faiss", random_state=0)
    sampler.fit_resample(*map(cupy.asarray, imbalanced((300, 200, 100))))
    assert [resources() for resources in watched.made] == [None]
    assert np.count_nonzero(watched.sizes) >= 2 and watched.sizes[-1] == 0


@pytest.mark.parametrize(("n", "d", "tile"), [(300, 8, 300), (1100, 32, 1024), (1100, 33, 512)])
def test_temporary_memory_is_sized_to_the_job(cupy, watched, n, d, tile):
    X = awkward("noise", n, d)
    assert_array_equal(search(cupy.asarray(X), 5, engine="faiss"), nearest(X, 5))
    assert not watched.overflowed()
    assert 2 * 4 * tile * n < max(watched.sizes) < 1.25 * 2 * 4 * tile * n


def test_an_overflow_would_be_noticed(cupy, watched, monkeypatch):
    monkeypatch.setattr(Faiss, "_temporary_bytes", lambda *_: 1000)
    search(cupy.asarray(awkward("noise", 300, 8)), 5, engine="faiss")
    assert watched.overflowed()


@pytest.mark.parametrize("engine", ["faiss", "ivf"])
def test_a_search_that_needs_more_than_the_bound_is_cut_up(cupy, watched, monkeypatch, engine):
    X, bound = awkward("noise", 400, 32), 64 << 10
    monkeypatch.setattr("gpusmote.neighbors.search.approximate._FEW_ROWS", 0)
    whole = search(cupy.asarray(X), 5, engine=engine)
    assert max(watched.sizes) > 4 * bound and not watched.overflowed()
    watched.sizes.clear()
    monkeypatch.setattr(faiss_gpu, "_LIMITS", {math.inf: (1 << 30, bound)})
    # Only searches are checked: FAISS itself decides how many rows it adds at once.
    monkeypatch.setattr(Faiss, "search_index", without_overflow(watched, Faiss.search_index))
    found = search(cupy.asarray(X), 5, engine=engine)
    assert max(watched.sizes) == bound
    assert (found == whole).mean() > (0.999 if engine == "faiss" else 0.9)


def without_overflow(watched, method):
    def checked(*args):
        watched.overflowed()
        method(*args)
        assert not watched.overflowed()

    return checked


@pytest.mark.parametrize("counts", [(2000, 1500), (1200, 900, 900)])
def test_faiss_moves_no_more_than_our_own_engine(cupy, emulated, faiss, large, counts):
    X, y = map(cupy.asarray, imbalanced(counts))
    moved = {}
    for engine in ("tensor", "faiss"):
        emulated.clear()
        SMOTE(engine=engine).fit_resample(X, y)
        moved[engine] = np.array([emulated.transferred(way) for way in ("to_device", "to_host")])
    assert (moved["faiss"] <= moved["tensor"] + len(X) / 2).all()


@pytest.fixture
def spans(cupy, faiss):
    """Rows, some spans of them, and a search of the first span and then of the other three."""
    device, X = discovery.open_gpu(0, Cpu()), awkward("noise", 3000, 8).astype(float)
    engine, spans = Faiss(device), np.array([[500, 1500], [10, 400], [1500, 1501], [2000, 3000]])
    points = dense_space(device, Features(cupy.asarray(X)), 5.0).points(engine, cupy.zeros(8), None)
    jobs = Jobs(cupy.arange(20), np.array([0, 10, 20]), spans, np.array([0, 1, 4]))
    return X, spans, lambda: engine.shortlist(points, jobs, 3, cupy.full(20, np.inf))[1].get()


def test_spans_go_up_and_their_positions_do_not(emulated, spans):
    *_, shortlist = spans
    emulated.clear()
    shortlist()
    assert emulated.transferred("to_device") < 200


def test_each_job_searches_its_own_spans(spans):
    X, spans, shortlist = spans
    found = shortlist()
    for queries, own in [(slice(0, 10), spans[:1]), (slice(10, 20), spans[1:])]:
        pool = np.concatenate([np.arange(*span) for span in own])
        distances = np.square(X[queries, None] - X[pool]).sum(axis=2)
        assert_array_equal(found[queries], pool[distances.argsort(axis=1)[:, :3]])


def test_auto_does_without_faiss_if_a_pool_holds_the_memory(cupy, emulated, faiss, large):
    emulated.foreign_bytes = emulated.memory_size - (100 << 20)
    assert engine_for(cupy, *imbalanced()) == "tensor"
    assert not any(operation.name.startswith("faiss") for operation in emulated.operations)


@pytest.mark.parametrize("capability", ["100", "120"])
def test_auto_does_not_import_faiss_on_a_newer_card(cupy, emulated, large, monkeypatch, capability):
    emulated.compute_capability = capability
    monkeypatch.setattr("gpusmote.neighbors.engines.faiss._import_problem", pytest.fail)
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert f"sm_{capability}" in faiss_delay(discovery.open_gpu(0, Cpu()))
    with warnings.catch_warnings(action="error"):
        assert engine_for(cupy, *imbalanced()) == "tensor"


@pytest.mark.parametrize("engine", ["faiss", "ivf"])
@pytest.mark.parametrize(("capability", "count"), [("90", 0), ("120", 1)])
def test_a_named_engine_warns_once_of_the_wait(cupy, emulated, faiss, engine, capability, count):
    emulated.compute_capability = capability
    with warnings.catch_warnings(record=True, action="always") as given:
        assert [engine_for(cupy, *imbalanced(), engine=engine) for _ in range(2)] == [engine] * 2
    assert ["must first compile" in str(warning.message) for warning in given] == [True] * count


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("faiss_gpu", False, "CPU build"),
        ("compute_capability", "61", "not built for this GPU"),
    ],
)
def test_faiss_is_refused_where_it_would_abort(emulated, faiss, setting, value, message):
    setattr(emulated, setting, value)
    with pytest.raises(RuntimeError, match=message):
        SMOTE(device="cuda", engine="faiss").fit_resample(*imbalanced())


def test_faiss_is_refused_on_a_card_with_no_room_for_it(emulated, faiss):
    emulated.memory_size = 100 << 20
    with pytest.raises(MemoryError, match="FAISS needs 384"):
        SMOTE(device="cuda", engine="faiss").fit_resample(*imbalanced())


def test_faiss_is_not_started_on_a_gpu_that_has_filled_up(emulated, faiss):
    device = discovery.open_gpu(0, Cpu())
    emulated.memory_size = 100 << 20
    with pytest.raises(MemoryError, match="engine='native'"):
        Resources(device)


def test_an_interrupted_search_leaves_faiss_holding_nothing(cupy, watched, monkeypatch):
    def interrupt(engine, index, *args):
        original(engine, index, *args)
        kept.append(index)
        raise KeyboardInterrupt

    kept, original = [], Faiss.search_index
    monkeypatch.setattr(Faiss, "search_index", interrupt)
    with pytest.raises(KeyboardInterrupt):
        SMOTE(device="cuda", engine="faiss").fit_resample(*imbalanced())
    assert [index.ntotal for index in kept] == [0]
    assert any(watched.sizes) and watched.sizes[-1] == 0


def test_faiss_is_refused_more_neighbours_than_it_returns(cupy, faiss):
    with pytest.raises(RuntimeError, match="FAISS finds at most"):
        sampler = SMOTE(device="cuda", engine="faiss", k_neighbors=2048)
        sampler.fit_resample(*imbalanced((2200, 2100)))


@pytest.mark.parametrize(
    ("name", "n", "d"), [("noise", 150_000, 32), ("clusters", 300_000, 40), ("noise", 20_000, 700)]
)
def test_at_a_size_that_takes_several_tiles(cupy, watched, full_size, name, n, d):
    if not full_size:
        pytest.skip("too large to emulate")
    X = cupy.asarray(awkward(name, n, d).astype(np.float32))
    assert_array_equal(search(X, 5, engine="faiss"), search(X, 5, engine="native"))
    assert max(watched.sizes) <= DOCUMENTED_BYTES
