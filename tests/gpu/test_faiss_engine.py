"""FAISS on a GPU: its resources and memory, its race, and the cards that it does not suit."""

import ctypes
import math
import sys
import warnings
import weakref
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpusmote import SMOTE, SMOTEENN
from gpusmote.devices import Cpu, Features, discovery
from gpusmote.neighbors import dense_space
from gpusmote.neighbors.engines import Faiss, Jobs, faiss_gpu
from gpusmote.neighbors.engines.faiss_gpu import Resources, faiss_delay
from gpusmote.neighbors.engines.fused import Fused
from gpusmote.neighbors.gpu import race
from tests.neighbors.searching import search
from tests.reference import awkward, imbalanced, nearest, same_bits

DOCUMENTED_BYTES = 1280 << 20


@pytest.fixture
def watched(cupy, faiss, monkeypatch, capfd):
    """The resources that were made, the temporary memory given them, and whether it overflowed."""
    kind = faiss.StandardGpuResources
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


@pytest.fixture
def clock(cupy, faiss, monkeypatch):
    """A clock that only engines move: by `faiss` or `own` for a query, and `start` for a start."""
    clock = SimpleNamespace(now=0, faiss=0, own=0, start=0, asked={"faiss": [], "own": []})

    def charge(kind, name):
        def shortlist(engine, points, jobs, *args):
            clock.now += getattr(clock, name) * len(jobs.queries)
            clock.asked[name].append(len(jobs.queries))
            return original(engine, points, jobs, *args)

        original = kind.shortlist
        monkeypatch.setattr(kind, "shortlist", shortlist)

    def start(resources, device):
        clock.now += clock.start
        return get_stream(resources, device)

    charge(Faiss, "faiss")
    charge(Fused, "own")
    get_stream = faiss.StandardGpuResources.getDefaultStream
    monkeypatch.setattr(faiss.StandardGpuResources, "getDefaultStream", start)
    for module in (race, faiss_gpu):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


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
    X, bound = awkward("noise", 2500, 32), 2 << 20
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


@pytest.fixture(params=[(4, 512), (8, 1024), (16, 1280)], ids=lambda card: f"{card[0]} GiB")
def card(emulated, watched, request):
    """Resources on a card of each size, and the most memory that FAISS should use there."""
    emulated.memory_size = request.param[0] << 30
    return Resources(discovery.open_gpu(0, Cpu())), request.param[1] << 20


@pytest.mark.parametrize(("d", "probes", "k"), [(32, 62, 9), (32, 1000, 9), (768, 18, 104)])
def test_ivf_on_a_million_rows_keeps_to_the_bound(card, d, probes, k):
    from tests.emulator.faiss_gpu import ivf_search_bytes

    resources, bound = card
    needs = partial(resources.ivf_bytes, lists=1000, probes=probes, dims=d, k=k)
    used = ivf_search_bytes(resources.reserve(10**6, needs), 1000, probes, d, k)
    assert 0.9 * bound < used < resources.handle._temporary == bound <= DOCUMENTED_BYTES


@pytest.mark.parametrize(("rows", "d", "k"), [(10**6, 32, 16), (10**6, 768, 16), (10**7, 8, 2048)])
def test_a_long_flat_search_keeps_to_the_bound(card, rows, d, k):
    from tests.emulator.faiss_gpu import flat_search_bytes

    resources, bound = card
    at_once = resources.reserve(60_000, partial(resources.flat_bytes, rows=rows, dims=d, k=k))
    assert flat_search_bytes(at_once, rows, d, k) < resources.handle._temporary <= bound
    assert (at_once == 60_000) == (k == 16 and bound > 512 << 20)


def test_a_full_card_takes_fewer_queries_at_a_time(emulated, watched):
    resources = Resources(discovery.open_gpu(0, Cpu()))
    emulated.foreign_bytes = emulated.memory_size - (400 << 20)
    at_once = resources.reserve(10**6, partial(resources.flat_bytes, rows=10**6, dims=32, k=16))
    assert 150 < at_once < 200 and max(watched.sizes) <= 200 << 20  # A query takes 1 MiB.


@pytest.mark.parametrize("counts", [(2000, 1500), (1200, 900, 900)])
def test_faiss_moves_no_more_than_our_own_engine(cupy, emulated, faiss, large, counts):
    X, y = map(cupy.asarray, imbalanced(counts))
    moved = {}
    for engine in ("tensor", "faiss"):
        emulated.clear()
        SMOTE(engine=engine).fit_resample(X, y)
        moved[engine] = np.array([emulated.transferred(way) for way in ("to_device", "to_host")])
    assert (moved["faiss"] <= moved["tensor"] + len(X) / 2).all()


def test_spans_go_up_and_their_positions_do_not(cupy, emulated, faiss):
    device, X = discovery.open_gpu(0, Cpu()), awkward("noise", 3000, 8).astype(float)
    engine, spans = Faiss(device), np.array([[500, 1500], [10, 400], [1500, 1501], [2000, 3000]])
    points = dense_space(device, Features(cupy.asarray(X)), 5.0).points(engine, cupy.zeros(8), None)
    jobs = Jobs(cupy.arange(20), np.array([0, 10, 20]), spans, np.array([0, 1, 4]))
    emulated.clear()
    found = engine.shortlist(points, jobs, 3, cupy.full(20, np.inf))[1].get()
    assert emulated.transferred("to_device") < 200
    for queries, own in [(slice(0, 10), spans[:1]), (slice(10, 20), spans[1:])]:
        pool = np.concatenate([np.arange(*span) for span in own])
        distances = np.square(X[queries, None] - X[pool]).sum(axis=2)
        assert_array_equal(found[queries], pool[distances.argsort(axis=1)[:, :3]])


@pytest.mark.parametrize(
    ("costs", "faiss_wins"),
    [
        ({"faiss": 2, "own": 1}, False),
        ({"faiss": 1, "own": 2}, True),
        # FAISS saves 320 on the whole search, and 20 on the slice that is timed.
        ({"faiss": 1, "own": 2, "start": 300}, True),
        ({"faiss": 1, "own": 2, "start": 340}, False),
    ],
)
def test_a_search_goes_to_the_faster_engine_set_up_included(cupy, clock, large, costs, faiss_wins):
    vars(clock).update(costs)
    X, y = imbalanced((400, 320))
    for _ in range(2):  # The second call remembers the first one's race.
        assert (engine_for(cupy, X, y) == "faiss") == faiss_wins
        assert clock.asked["own" if faiss_wins else "faiss"] == [20, 20]


def test_each_shape_is_raced_and_a_small_class_is_not(cupy, clock, request):
    clock.faiss = 1
    assert engine_for(cupy, *imbalanced((400, 320))) == "native" and not clock.asked["faiss"]
    request.getfixturevalue("large")
    for rows in (320, 336, 160):
        engine_for(cupy, *imbalanced((400, rows)))
    assert clock.asked["faiss"] == [20, 20, 10, 10]


def test_a_race_that_faiss_loses_frees_its_memory_first(cupy, clock, watched, large, monkeypatch):
    def shortlist(*args):
        held.append(watched.sizes[-1])
        return original(*args)

    clock.faiss, held, original = 1, [], Fused.shortlist
    monkeypatch.setattr(Fused, "shortlist", shortlist)
    engine_for(cupy, *imbalanced((400, 320)))
    assert len(watched.made) == 1 and held[-1] == 0


def test_auto_does_without_faiss_on_a_full_card(cupy, emulated, clock, large):
    clock.own = 1
    assert engine_for(cupy, *imbalanced()) == "faiss"
    emulated.memory_size = 100 << 20
    assert engine_for(cupy, *imbalanced()) == "tensor"


def test_auto_does_without_faiss_if_a_pool_holds_the_memory(cupy, emulated, clock, large):
    clock.own, emulated.foreign_bytes = 1, emulated.memory_size - (100 << 20)
    assert engine_for(cupy, *imbalanced()) == "tensor"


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
        ("memory_size", 100 << 20, "FAISS needs 384"),
    ],
)
def test_faiss_is_refused_where_it_would_abort(emulated, faiss, setting, value, message):
    setattr(emulated, setting, value)
    with pytest.raises(RuntimeError, match=message):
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
def test_at_a_size_that_takes_several_tiles(cupy, watched, request, name, n, d):
    if not request.config.getoption("--require-gpu"):
        pytest.skip("too large to emulate")
    X = cupy.asarray(awkward(name, n, d).astype(np.float32))
    assert_array_equal(search(X, 5, engine="faiss"), search(X, 5, engine="native"))
    assert max(watched.sizes) <= DOCUMENTED_BYTES
