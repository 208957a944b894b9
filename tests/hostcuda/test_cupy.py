"""What the real CuPy's pool and driver calls do, which the emulator's only approximate."""

import subprocess
import sys

import numpy as np
import pytest

from gpusmote import SMOTE, SMOTEENN
from tests import sanitize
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


def test_every_kernel_keeps_within_its_arrays():
    """These are the sanitizer's tests. The card checks each access, but for the tensor kernels'."""
    command = [sys.executable, "-m", "pytest", "-q", "--unpooled", *sanitize.EVERY_KERNEL]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_unpooled_arrays_have_an_allocation_each(cupy, large, monkeypatch, request):
    X, y = imbalanced()
    sampler = SMOTEENN(random_state=0, engine="native")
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
