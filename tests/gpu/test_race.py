"""The race between FAISS and our own kernel, on a clock that only the engines move."""

from types import SimpleNamespace

import pytest

from gpusmote import SMOTE
from gpusmote.neighbors.engines.fused import Fused
from gpusmote.neighbors.gpu import race
from tests.reference import awkward, imbalanced, same_bits


@pytest.fixture
def clock(cupy, large, monkeypatch):
    """Costs by engine: a pair (for a call, for a query). Our kernel does FAISS's work too."""
    clock = SimpleNamespace(now=0, faiss=(0, 0), own=(0, 0), set_up=0, error=None, calls=[])
    shortlist = Fused.shortlist

    def charged(engine, points, jobs, *args):
        name = "faiss" if engine.name == "faiss" else "own"
        if name == "faiss" and clock.error:
            raise clock.error
        for_call, for_query = getattr(clock, name)
        clock.now += for_call + for_query * len(jobs.queries)
        clock.calls.append(name)
        return shortlist(engine, points, jobs, *args)

    class Rival(Fused):
        name, group_rows = "faiss", 0
        set_up_seconds = property(lambda self: clock.set_up)

        def __init__(self, device):
            super().__init__(device, "float32")

    monkeypatch.setattr(Fused, "shortlist", charged)
    monkeypatch.setattr("gpusmote.neighbors.engines.Faiss", Rival)
    monkeypatch.setattr("gpusmote.neighbors.engines._suits_faiss", lambda *_: True)
    monkeypatch.setattr(race, "Faiss", Rival)
    monkeypatch.setattr(race, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


def faiss_wins(cupy, X, y):
    sampler = SMOTE(random_state=0, sampling_strategy={1: 2 * int(y.sum())})
    made = sampler.fit_resample(cupy.asarray(X), y)[0].get()
    engine = sampler.engine_
    assert same_bits(made, sampler.fit_resample(X, y)[0])
    return engine == "faiss"


@pytest.mark.parametrize(
    ("costs", "expected"),
    [
        ({"faiss": (0, 2), "own": (0, 1)}, False),
        ({"faiss": (0, 1), "own": (0, 2)}, True),
        ({"faiss": (0, 1), "own": (0, 1)}, True),
        # FAISS saves 320 on the whole search, and 20 on the slice that is timed.
        ({"faiss": (300, 1), "own": (0, 2)}, True),
        ({"faiss": (340, 1), "own": (0, 2)}, False),
        ({"faiss": (0, 1), "own": (0, 2), "set_up": 300}, True),
        ({"faiss": (0, 1), "own": (0, 2), "set_up": 340}, False),
    ],
)
def test_fixed_costs_count_once(cupy, clock, costs, expected):
    vars(clock).update(costs)
    assert faiss_wins(cupy, *imbalanced((400, 320))) == expected


@pytest.mark.parametrize("is_pruned", [False, True])
def test_pruning_counts(cupy, clock, request, is_pruned):
    if is_pruned:
        request.getfixturevalue("pruned")
    X, y = imbalanced((20, 1200), d=3)
    X[y == 1] = awkward("clusters", 1200, 3)
    clock.faiss, clock.own = (0, 2), (0, 3)
    assert faiss_wins(cupy, X, y) != is_pruned


def test_each_shape_is_raced_once(cupy, clock):
    clock.faiss, raced = (0, 1), []
    for rows in (320, 336, 160):
        clock.calls.clear()
        assert not faiss_wins(cupy, *imbalanced((400, rows)))
        raced.append("faiss" in clock.calls)
    assert raced == [True, False, True]


@pytest.mark.parametrize("has_won", [False, True])
def test_our_kernel_takes_over_only_while_faiss_has_no_memory(cupy, clock, has_won):
    clock.own, data = (0, 1), imbalanced((400, 320))
    if has_won:
        assert faiss_wins(cupy, *data)
    clock.error = RuntimeError("alloc fail type FlatData (cudaMalloc error out of memory [2])")
    assert not faiss_wins(cupy, *data)
    clock.error = RuntimeError("an illegal memory access was encountered")
    with pytest.raises(RuntimeError, match="illegal"):
        faiss_wins(cupy, *data)
    clock.error = None
    assert faiss_wins(cupy, *data)
