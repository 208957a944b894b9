"""What the real CuPy's pool and driver calls do, which the emulator's only approximate."""

import numpy as np
import pytest

from gpusmote import SMOTE, SMOTEENN, SMOTENC
from tests.gpu.watching import allocate_each_array, assert_same_bits, before_each_launch
from tests.reference import imbalanced

MIB = 1 << 20


@pytest.mark.parametrize("engine", ["native", "auto", "faiss"])
@pytest.mark.parametrize("on_host", [True, False])
def test_a_call_leaves_the_users_cached_blocks_in_the_pool(cupy, large, on_host, engine):
    X, y = imbalanced((3000, 300), 128)
    given = (X, y) if on_host else (cupy.asarray(X), cupy.asarray(y))
    pool = cupy.get_default_memory_pool()
    blocks = [cupy.empty(MIB, np.uint8) for _ in range(150)]
    del blocks
    SMOTE(device="cuda", engine=engine).fit_resample(*given)
    before = pool.total_bytes()
    blocks = [cupy.empty(MIB, np.uint8) for _ in range(150)]
    assert pool.total_bytes() == before, f"not all of {len(blocks)} blocks came from the cache"


def test_cupys_own_error_for_a_full_card_becomes_a_memory_error(cupy, monkeypatch):
    def full(name):
        if name == "draw":
            raise cupy.cuda.runtime.CUDARuntimeError(2)  # It is cudaErrorMemoryAllocation.

    before_each_launch(cupy, monkeypatch, full)
    with pytest.raises(MemoryError):
        SMOTE(engine="native").fit_resample(*map(cupy.asarray, imbalanced()))


@pytest.mark.parametrize("sampler", [SMOTEENN(), SMOTENC([1])], ids=["SMOTEENN", "SMOTENC"])
def test_unpooled_arrays_have_an_allocation_each(cupy, large, monkeypatch, request, sampler):
    """This is the sanitizer's mode, and in it the card too checks each access against its array."""
    X, y = imbalanced()
    X[:, 1] = X[:, 1].round()
    sampler.set_params(random_state=0, engine="native")
    expected, given = sampler.fit_resample(X, y), [cupy.asarray(X), cupy.asarray(y)]
    request.addfinalizer(allocate_each_array(cupy, monkeypatch))
    make, made = cupy.empty, []

    def empty(*args, **kwargs):
        array = make(*args, **kwargs)
        made.append((type(array.data.mem), array.data.mem.size - array.nbytes))
        return array

    monkeypatch.setattr(cupy, "empty", empty)
    assert_same_bits(sampler.fit_resample(*given), expected)
    assert set(made) == {(cupy.cuda.Memory, 0)}
