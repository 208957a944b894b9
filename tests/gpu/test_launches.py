"""The shortlist's launches suit the card: they fill it, and each is soon over."""

import numpy as np
import pytest

from gpusmote.devices import Cpu, Features
from gpusmote.devices.discovery import open_gpu
from gpusmote.devices.gpu import Card
from gpusmote.neighbors import dense_space
from gpusmote.neighbors.engines import fused
from gpusmote.neighbors.engines.base import Jobs
from tests.older_cards import CARDS


def engine_for(device, kind):
    return fused.TensorCores(device) if kind == "tensor" else fused.Fused(device, kind)


def whole_pool(queries, size):
    return Jobs(queries, np.array([0, len(queries)]), np.array([[0, size]]), np.arange(2))


@pytest.mark.parametrize(("d", "m"), [(5, 7), (150, 7), (5, 150)])
@pytest.mark.parametrize("kind", ["float32", "float64", "tensor"])
def test_several_turns_give_the_lists_of_one(cupy, monkeypatch, kind, d, m):
    X, device = np.random.default_rng(0).normal(size=(1100, d)), open_gpu(None, Cpu())
    with device.scope():
        engine, xp = engine_for(device, kind), device.xp
        space = dense_space(device, Features(device.upload(X)), 5.0)
        points, jobs = space.points(engine, xp.zeros(d), None), whole_pool(xp.arange(40), len(X))

        def lists(turns):
            def launches(seconds, _):
                return [fused._Launch(0, len(seconds), turn, turns) for turn in range(turns)]

            monkeypatch.setattr(fused, "_launches", launches)
            return [a.tolist() for a in engine.shortlist(points, jobs, m, xp.full(40, np.inf))]

        assert lists(1) == lists(3) == lists(11)


@pytest.mark.parametrize(
    ("queries", "size", "m"), [(10**6, 10**7, 16), (48, 10**8, 1024), (10**6, 10**5, 16)]
)
@pytest.mark.parametrize("architecture", CARDS)
def test_float64_launches_are_short_on_every_card(architecture, queries, size, m):
    card = Card(architecture, *CARDS[architecture])
    _, work, _, _ = fused._plan(whole_pool(range(queries), size), 128, m, card.processors)
    seconds = work * 128 * 32 / card.float64_rate
    launches, done = fused._launches(seconds, card.processors), np.zeros(len(work))
    for first, last, _, turns in launches:
        done[first:last] += 1 / turns
        waves = -(-(last - first) // card.processors)
        assert waves * seconds[first] * card.processors / turns < 0.5
    assert np.allclose(done, 1)
    assert len(launches) <= 2 + 20 * max(seconds.sum(), seconds[0] * card.processors)


def test_a_slow_card_gets_more_launches(cupy, emulated, monkeypatch):
    X, device = np.random.default_rng(0).normal(size=(600, 8)), open_gpu(None, Cpu())
    slow = device.card._replace(float64_rate=1e7)
    monkeypatch.setitem(vars(device), "card", slow)
    with device.scope():
        space, xp = dense_space(device, Features(device.upload(X)), 5.0), device.xp
        for engine in (fused.Fused(device, "f4"), fused.Fused(device, "f8")):
            points = space.points(engine, xp.zeros(8), None)
            engine.shortlist(points, whole_pool(xp.arange(9), len(X)), 3, xp.full(9, np.inf))
    names = [launch.name for launch in emulated.launches]
    assert (names.count("shortlist<float>"), names.count("shortlist<double>")) == (1, 2)


@pytest.mark.parametrize(
    ("architecture", "shared_bytes", "blocks"),
    [(75, 32 << 10, 2), (75, 33 << 10, 1), (89, 49 << 10, 2), (89, 50 << 10, 1), (80, 1 << 10, 2)],
)
def test_shared_memory_limits_the_resident_blocks(architecture, shared_bytes, blocks):
    card = Card(architecture, *CARDS[architecture])
    assert fused._places(card, fused.Kernel("", 0, 2), shared_bytes) == blocks * card.processors
