"""Results hold while the GPU lags far behind the host. Only on a real card can these races be lost.

A slow kernel is queued before each of ours, so work that fails to wait for it reads stale memory.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpusmote import SMOTE, SMOTEENN
from tests.gpu.watching import assert_same_bits, before_each_launch
from tests.reference import imbalanced

# Each step waits for the one before it, so a million take a few milliseconds on any card.
SOURCE = """
extern "C" __global__ void dawdle(long long steps, unsigned* out) {
  unsigned state = 1;
  for (long long step = 0; step < steps; ++step) state = state * state + 1;
  *out = state;
}
"""


@pytest.fixture
def dawdle(cupy, monkeypatch, full_size):
    """Keeps the current stream busy for some millions of steps, as each launch now does for one."""
    module = cupy.RawModule(code=SOURCE, options=(), name_expressions=["dawdle"])
    kernel, out = module.get_function("dawdle"), cupy.empty(1, np.uint32)

    def dawdle(millions):
        kernel((1,), (1,), (millions * (10**6 if full_size else 1), out))

    before_each_launch(cupy, monkeypatch, lambda name: dawdle(1))
    return dawdle


@pytest.fixture(params=["native", "tensor", "faiss"])
def engine(request, cupy, large):
    if request.param == "faiss":
        request.getfixturevalue("faiss")
    return request.param


@pytest.fixture
def table(full_size):
    return imbalanced((6000, 3000) if full_size else (150, 60), 12, np.float32)


def on_cpu(kind, X, y):
    return kind(random_state=0, device="cpu").fit_resample(X, y)


def late(cupy, dawdle, array):
    """A copy on the GPU that holds zeros until the current stream has caught up."""
    source, copy = cupy.asarray(array), cupy.zeros(array.shape, array.dtype)
    dawdle(20)
    copy[...] = source
    return copy


@pytest.mark.parametrize("kind", [SMOTE, SMOTEENN])
def test_rows_that_are_still_being_written(cupy, dawdle, engine, table, kind):
    expected, sampler = on_cpu(kind, *table), kind(random_state=0, engine=engine)
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(2):  # Loading a kernel may wait for the GPU. The second call loads none.
            given = [late(cupy, dawdle, array) for array in table]
            assert_same_bits(sampler.fit_resample(*given), expected)


def test_host_rows_land_in_memory_that_is_still_in_use(cupy, dawdle, full_size):
    # At full size, the rows travel in several pieces, each way.
    X, y = imbalanced((60_000, 20_000) if full_size else (150, 60), 128, np.float32)
    expected, sampler = on_cpu(SMOTE, X, y), SMOTE(random_state=0, device="cuda", engine="native")
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(2):
            earlier = cupy.empty(16 * X.size, np.float32)
            dawdle(50)
            earlier.fill(np.nan)
            del earlier  # The pool hands it out again before it has been filled.
            assert_same_bits(sampler.fit_resample(X, y), expected)


def test_threads_on_streams_of_their_own(cupy, dawdle, engine, table):
    X, y = table
    shifted = [X + np.float32(shift) for shift in range(4)]

    def call(rows):
        with cupy.cuda.Stream(non_blocking=True):
            made = SMOTE(random_state=0, engine=engine).fit_resample(late(cupy, dawdle, rows), y)
            return made[0].get()

    with ThreadPoolExecutor(4) as pool:
        assert_same_bits(pool.map(call, shifted), [on_cpu(SMOTE, X, y)[0] for X in shifted])


def test_batches_that_are_read_late(cupy, dawdle, table):
    sampler, size = SMOTE(random_state=0, engine="native"), len(table[0]) // 8
    expected = [rows.copy() for rows, _ in sampler.batches(*table, size)]
    with cupy.cuda.Stream(non_blocking=True):
        copies = []
        for rows, _ in sampler.batches(*(late(cupy, dawdle, array) for array in table), size):
            dawdle(5)
            copies.append(rows.copy())
        assert_same_bits(copies, expected)
