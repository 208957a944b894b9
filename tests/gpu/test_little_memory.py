"""Calls on a GPU that has little room, or whose room changes."""

import gc

import numpy as np
import pytest

from gpusmote import SMOTE, CondensedNearestNeighbour, EditedNearestNeighbours
from gpusmote.devices.cuda import Cuda
from tests.reference import imbalanced, same_bits


def leave(emulated, n_bytes):
    gc.collect()
    emulated.memory_size = emulated.used_bytes[0] + n_bytes


def assert_same_on_both(sampler, X, y):
    wanted = np.asarray(sampler.set_params(device="cpu").fit_resample(X, y)[0])
    assert same_bits(np.asarray(sampler.set_params(device="cuda").fit_resample(X, y)[0]), wanted)


def test_rows_that_fit_are_searched_in_tiles_if_their_indicators_do_not(emulated, large):
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    X, y = imbalanced((250, 50), 2)
    X = pd.DataFrame(X).add_prefix("x")
    X = X.assign(**{name: pd.Categorical(rng.integers(0, 45, 300)) for name in "abcdefgh"})
    leave(emulated, 2 << 20)
    assert_same_on_both(EditedNearestNeighbours(engine="native"), X, y)


def test_gpu_data_is_searched_in_tiles_too(cupy, emulated, large):
    X, y = imbalanced((500, 400), 4)
    sampler = SMOTE(random_state=0, engine="native")
    wanted, X = sampler.fit_resample(X, y)[0], cupy.asarray(X)
    leave(emulated, 600 << 10)
    assert same_bits(sampler.fit_resample(X, y)[0].get(), wanted)


def test_a_search_with_no_room_for_a_tile_says_so(emulated, large):
    leave(emulated, 256 << 10)
    with pytest.raises(MemoryError, match=r"smallest tile.*Pass device='cpu'"):
        SMOTE(k_neighbors=60, device="cuda", engine="native").fit_resample(*imbalanced((300, 200)))


def test_condensing_takes_smaller_blocks(emulated):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(900, 4)), rng.random(900) < 0.3
    leave(emulated, 4 << 20)
    assert_same_on_both(CondensedNearestNeighbour(random_state=0, engine="native"), X, y)


def test_room_that_appears_during_a_call(cupy, monkeypatch):
    rooms = iter([0])
    monkeypatch.setattr(Cuda, "free_bytes", lambda *_: next(rooms, 1 << 30))
    assert_same_on_both(SMOTE(random_state=0), *imbalanced((300, 40, 290)))
