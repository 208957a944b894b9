"""The library under strain: threads, forks, interrupts, long runs and huge outputs."""

import _thread
import gc
import multiprocessing
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from gpusmote import SMOTE, SVMSMOTE, TomekLinks
from gpusmote.devices import threads
from gpusmote.neighbors.engines import tree
from gpusmote.neighbors.engines.blas import Blas
from tests.reference import imbalanced, same_bits

pytestmark = pytest.mark.slow
X, y = imbalanced((6000, 2000), d=12)  # enough for the search to use threads


def resample(engine="auto", n_jobs=2):
    return SMOTE(random_state=0, engine=engine, n_jobs=n_jobs).fit_resample(X, y)[0]


def blas_threads():
    pools = [pool for pool in threadpool_info() if "faiss" not in pool["filepath"]]
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


@pytest.fixture
def on_each_tile(monkeypatch):
    """Registers a function to call for each matrix product of the search."""

    def register(hook):
        product = Blas.product
        monkeypatch.setattr(Blas, "product", lambda *args: (hook(), product(*args))[1])

    return register


def test_calls_from_several_threads_agree_and_leave_blas_as_it_was():
    expected = resample()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        assert all(same_bits(found, expected) for found in pool.map(resample, ["auto"] * 12))
        assert blas_threads() == before


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("engine", ["native", "faiss"])
def test_use_after_a_fork(engine, request):
    if engine == "faiss":  # starts OpenMP's pool, which a child cannot use
        request.getfixturevalue("faiss").knn(X, X, 3)
    expected = resample(engine)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert same_bits(pool.apply_async(resample, [engine]).get(timeout=120), expected)


def test_ctrl_c_stops_every_thread_after_its_task(on_each_tile):
    big, labels = imbalanced((30_001, 30_000), d=16)
    tiles = []

    def count():
        tiles.append(1)
        if len(tiles) == 80:
            _thread.interrupt_main()

    on_each_tile(count)
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        SMOTE(sampling_strategy="400%", n_jobs=2).fit_resample(big, labels)
    assert len(tiles) < 400  # of about 1,800
    assert threading.active_count() == before


@pytest.mark.parametrize(
    ("step", "sampler"),
    [
        ("sklearn.svm.SVC.fit", SVMSMOTE()),
        ("scipy.spatial.cKDTree", SMOTE()),
        ("faiss.IndexIVFFlat.train_c", TomekLinks(engine="ivf")),
    ],
)
def test_ctrl_c_does_not_wait_for_a_step_that_cannot_be_stopped(step, sampler, monkeypatch):
    pytest.importorskip(step.partition(".")[0])
    release, finished, workers = threading.Event(), threading.Event(), []

    def stuck(*_, **__):
        workers.append(threading.current_thread())
        _thread.interrupt_main()
        release.wait(20)
        finished.set()

    monkeypatch.setattr(step, stuck)
    monkeypatch.setattr(tree, "_SLOW_BUILD_ROWS", 0)
    with pytest.raises(KeyboardInterrupt):
        sampler.fit_resample(X[:, :1], y)
    assert not finished.is_set() and workers[0].daemon
    release.set()
    workers[0].join()


def test_ctrl_c_while_threads_start_stops_those_that_have(monkeypatch):
    start, before = threading.Thread.start, threading.active_count()

    def interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        threads.run(threading.Event().wait, [0.01] * 300, 3, "")
    assert threading.active_count() == before


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_n_jobs_bounds_the_threads_and_blas_adds_none(on_each_tile, n_jobs):
    threads.serial_blas.cache_clear()  # other tests may have loaded another BLAS since
    before, seen = threading.active_count(), []
    on_each_tile(lambda: seen.append((threading.active_count() - before, *blas_threads())))
    SMOTE(n_jobs=n_jobs).fit_resample(*imbalanced((20_000, 6000), d=32))
    assert max(seen) == (n_jobs - 1, 1)


def test_joblib_workers_share_the_cpus():
    counts = joblib.Parallel(2)(joblib.delayed(threads.thread_count)(None) for _ in range(2))
    assert counts == [max(1, joblib.cpu_count() // 2)] * 2


def test_a_containers_cpu_quota_is_kept(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads.os, "getpid", lambda: -1)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 37)
    assert [threads.thread_count(n) for n in (None, -1, -3, 50)] == [37, 37, 35, 50]


def test_a_thousand_calls_keep_no_memory():
    small, sampler = imbalanced((40, 10), d=8), SMOTE()
    sampler.fit_resample(*small)
    tracemalloc.start()
    try:
        for _ in range(1000):
            sampler.fit_resample(*small)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 100_000
    finally:
        tracemalloc.stop()


def test_the_output_is_the_only_large_allocation():
    big, labels = imbalanced((200_000, 2000), d=40, dtype=np.float32)
    tracemalloc.start()
    try:
        made, _ = SMOTE(n_jobs=2).fit_resample(big, labels)
        assert tracemalloc.get_traced_memory()[1] < 1.25 * made.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("library", ["polars", "pyarrow", "pandas"])
def test_a_frame_of_separate_columns_is_allocated_once(library):
    module = pytest.importorskip(library)
    X, y = imbalanced((5000, 500), d=40, dtype=np.float32)
    columns = {f"c{j}": column.copy() for j, column in enumerate(X.T)}
    frame = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    frame = frame.astype("Float32") if library == "pandas" else frame
    sampler = SMOTE(sampling_strategy={1: 400_000}, random_state=0, n_jobs=2)
    expected, _ = sampler.fit_resample(X, y)
    tracemalloc.start()
    try:
        made, _ = sampler.fit_resample(frame, y)
        assert tracemalloc.get_traced_memory()[1] < 1.5 * expected.nbytes
    finally:
        tracemalloc.stop()
    assert np.array_equal(np.stack([made[name].to_numpy() for name in columns], 1), expected)


def test_a_sparse_output_is_never_all_in_pieces(monkeypatch):
    """Pieces are counted, because tracemalloc may count an array that grows in place twice."""
    X, y = imbalanced((300, 100), d=200)
    X[abs(X) < 1] = 0
    pieces, alive, run = [], [], threads.run

    def watched(*arguments):
        results = run(*arguments)
        pieces.extend(weakref.ref(result) for result in results if sparse.issparse(result))
        alive.append(sum(piece() is not None for piece in pieces))
        return results

    monkeypatch.setattr(threads, "run", watched)
    sampler = SMOTE(sampling_strategy={1: 150_000}, random_state=0, n_jobs=1)
    made, _ = sampler.fit_resample(sparse.csr_array(X), y)
    assert 0 < max(alive) < len(pieces) / 4
    assert made.indices.dtype == np.int32
    assert np.array_equal(made.toarray(), sampler.fit_resample(X, y)[0])


def test_an_output_of_more_than_two_to_the_31_elements():
    if threads.host_memory() < 8 << 30:
        pytest.skip("needs 8 GiB of memory")
    rows = np.random.default_rng(0).integers(0, 256, (20, 4096), np.uint8)
    sampler = SMOTE(sampling_strategy={1: 2**19 + 100}, random_state=0)
    made, _ = sampler.fit_resample(rows, np.arange(20) % 2)
    seed, neighbor, step, _ = (column[-200:] for column in sampler.provenance_)
    exact = rows[seed] + step[:, None] * (rows[neighbor].astype(float) - rows[seed])
    assert made.size > 2**31 and np.abs(made[-200:] - exact).max() <= 0.5
