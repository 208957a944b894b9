"""On a nearly full card, a call gives the CPU's bits or a MemoryError, and the next call works."""

import contextlib
import functools
import gc

import numpy as np
import pytest

from gpusmote import SMOTE, SMOTEENN
from tests.gpu.watching import assert_same_bits
from tests.reference import imbalanced

MIB = 1 << 20
ROOM = (600 * MIB, 300 * MIB, 40 * MIB, 4 * MIB, 0)


@contextlib.contextmanager
def leaving(cupy, room):
    """Take all of the card's memory but for about that much, as another program might."""
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    held, piece = [], 1 << 40
    while piece >= MIB and (spare := cupy.cuda.runtime.memGetInfo()[0] - room) > 0:
        piece = min(piece, spare)
        try:
            held.append(cupy.cuda.Memory(piece))
        except cupy.cuda.runtime.CUDARuntimeError:  # The driver keeps some for itself.
            piece //= 2
    try:
        yield
    finally:
        held.clear()


@functools.cache
def job(kind, full_size):
    X, y = imbalanced((20_000, 10_000) if full_size else (150, 60), 32, np.float32)
    return X, y, kind(random_state=0, device="cpu").fit_resample(X, y)


@pytest.mark.parametrize("engine", ["native", "auto", "faiss"])
@pytest.mark.parametrize("on_host", [True, False], ids=["host rows", "GPU rows"])
def test_a_call_that_asks_for_the_gpu(cupy, large, full_size, request, on_host, engine):
    if engine == "faiss":
        request.getfixturevalue("faiss")
    X, y, expected = job(SMOTE, full_size)
    given = (X, y) if on_host else (cupy.asarray(X), cupy.asarray(y))
    sampler, refused = SMOTE(random_state=0, device="cuda", engine=engine), []
    assert_same_bits(sampler.fit_resample(*given), expected)
    for room in ROOM:
        with leaving(cupy, room):
            try:
                assert_same_bits(sampler.fit_resample(*given), expected)
            except MemoryError:
                refused.append(room)
    assert engine == "faiss" or max(refused, default=0) < 300 * MIB
    assert_same_bits(sampler.fit_resample(*given), expected)


@pytest.mark.parametrize("kind", [SMOTE, SMOTEENN])
def test_host_rows_get_their_result_however_full_the_card(cupy, auto, full_size, kind):
    X, y, expected = job(kind, full_size)
    # Once its kernels are compiled, a job of full size on one thread is worth sending to the GPU.
    kind(device="cuda").fit_resample(X, y)
    for room in ROOM:
        with leaving(cupy, room):
            assert_same_bits(kind(random_state=0, n_jobs=1).fit_resample(X, y), expected)
