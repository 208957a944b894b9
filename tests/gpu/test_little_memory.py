"""Calls on a GPU that has little room, or whose room changes."""

import gc

import numpy as np
import pytest

from gpusmote import SMOTE, CondensedNearestNeighbour, EditedNearestNeighbours
from gpusmote.devices import Block, Cpu
from gpusmote.devices.cuda import Cuda
from gpusmote.devices.discovery import open_gpu
from tests.reference import awkward, imbalanced, same_bits


@pytest.fixture
def leave(cupy):
    """`leave(n_bytes)` limits CuPy's pool, and with it all work space, to that much more."""
    pool = cupy.get_default_memory_pool()

    def leave(n_bytes):
        gc.collect()
        pool.free_all_blocks()
        pool.set_limit(pool.used_bytes() + n_bytes)

    yield leave
    pool.set_limit(0)


def assert_same_on_both(sampler, X, y, **on_gpu):
    wanted = np.asarray(sampler.set_params(device="cpu").fit_resample(X, y)[0])
    made = sampler.set_params(device="cuda", **on_gpu).fit_resample(X, y)[0]
    assert same_bits(np.asarray(made), wanted)


def test_rows_that_fit_are_searched_in_tiles_if_their_indicators_do_not(leave, large):
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    X, y = imbalanced((250, 50), 2)
    X = pd.DataFrame(X).add_prefix("x")
    X = X.assign(**{name: pd.Categorical(rng.integers(0, 45, 300)) for name in "abcdefgh"})
    leave(2 << 20)
    assert_same_on_both(EditedNearestNeighbours(engine="native"), X, y)


def test_gpu_data_is_searched_in_tiles_too(cupy, leave, large):
    X, y = imbalanced((500, 400), 4)
    sampler = SMOTE(random_state=0, engine="native")
    wanted, X = sampler.fit_resample(X, y)[0], cupy.asarray(X)
    leave(600 << 10)
    assert same_bits(sampler.fit_resample(X, y)[0].get(), wanted)


def test_a_search_with_no_room_for_a_tile_says_so(leave, large):
    leave(256 << 10)
    with pytest.raises(MemoryError, match=r"smallest tile.*Pass device='cpu'"):
        SMOTE(k_neighbors=60, device="cuda", engine="native").fit_resample(*imbalanced((300, 200)))


def test_condensing_takes_smaller_blocks(leave):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 4)), rng.random(900) < 0.3
    leave(4 << 20)
    assert_same_on_both(CondensedNearestNeighbour(random_state=0, engine="native"), X, y)


def test_room_that_appears_during_a_call(cupy, monkeypatch):
    rooms = iter([0])
    monkeypatch.setattr(Cuda, "free_bytes", lambda *_: next(rooms, 1 << 30))
    assert_same_on_both(SMOTE(random_state=0), *imbalanced((300, 40, 290)))


@pytest.mark.parametrize("engine", ["auto", "tensor"])
def test_host_data_larger_than_the_gpu_is_searched_in_tiles(leave, engine):
    X, y = imbalanced((9000, 700), d=24)
    X[y == 1] = awkward("duplicates", 700, 24)
    leave(1_200_000)
    assert X.nbytes > 1_200_000
    assert_same_on_both(SMOTE(random_state=0), X, y, engine=engine)


def test_an_output_that_cannot_fit_is_refused_with_the_sizes(cupy, leave):
    X, y = imbalanced()
    leave(4 << 20)
    with pytest.raises(MemoryError, match=r"take 5\d\.\d+ MiB, but cuda:0 has room for 3\.\d+ MiB"):
        SMOTE(sampling_strategy={1: 10**6}).fit_resample(cupy.asarray(X), y)


def test_levels_are_found_in_little_more_than_their_codes_take(cupy, leave, monkeypatch):
    monkeypatch.setattr("gpusmote.devices.cuda._MOST_SLOTS", 1 << 12)
    device, X = open_gpu(0, Cpu()), np.arange(2100)[:, None] % np.arange(1, 41)
    block = Block(cupy.asarray(X), "int64")
    leave(5 * X.size)
    with device.scope():
        assert device.level_codes(block, np.arange(40))[1] == tuple(range(1, 41))
