"""The Numba tree gives the native engine's bits, and is loaded only where it pays.

`test_search.py` runs its whole battery of awkward data on this engine too.
"""

import _thread
import multiprocessing
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpusmote as g
from gpusmote.devices import Cpu, Features
from gpusmote.neighbors import Query
from gpusmote.neighbors.cpu import kdtree
from tests import reference
from tests.neighbors.searching import search

X, y = reference.imbalanced((900, 300), d=4)


@pytest.fixture
def loops():
    pytest.importorskip("numba")
    return kdtree.LOADER.load(is_required=True)


def engine_after_fit(engine="auto"):
    sampler = g.SMOTE(engine=engine, n_jobs=1)
    sampler.fit_resample(X, y)
    return sampler.engine_


def in_new_process(code, **environment):
    start = "import sys, numpy as np, gpusmote as g\nX = np.random.rand(900, 3); y = X[:, 0] < .3\n"
    command = [sys.executable, "-c", start + code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


@pytest.mark.parametrize("seed", range(30))
def test_distances_and_ties_have_the_bits_of_a_scan(seed, loops, monkeypatch):
    """Pools of any size, queries from outside them, and builds that take several passes."""
    monkeypatch.setattr(kdtree, "_TASK_ROWS", 150)
    rng = np.random.default_rng(seed)
    edges = np.append(0, rng.choice([1, 2, 32, 33, 700], 1 + seed % 5).cumsum())
    n, pools = edges[-1], rng.integers(0, len(edges) - 1, len(edges) - 1)
    values = [
        rng.normal(size=(n, 7)).astype("f4"),
        rng.integers(0, 4, (n, 3)) / 10,
        np.exp(100 * rng.normal(size=(n, 2)).clip(-3, 3)),
        1 + rng.integers(0, 2, (n, 1)) * 2.0**-52,
        rng.normal(size=(n, 4)) * (rng.random((n, 1)) < 0.02),
        rng.normal(size=(5, n)).T * 1e-162,
    ][seed % 6]
    rows = np.sort(rng.choice(n, rng.choice([1, n // 3 + 1, n]), replace=False))
    query = Query(rows, int(rng.choice([1, 6, 40])), edges, pools)
    distances, ids = kdtree.nearest(loops, Cpu(2), values, query)

    for i, (start, stop) in enumerate(query.spans[query.segments(rows)]):
        exact = Cpu().distances(Features(values), rows[i : i + 1], np.arange(start, stop)[None])[0]
        best = exact.argsort(kind="stable")[: query.k]
        assert_array_equal(ids[i], [*(start + best), *[-1] * (query.k - len(best))])
        assert_array_equal(distances[i, : len(best)], exact[best])


@pytest.mark.parametrize("kind", [g.SMOTE, g.ADASYN, g.SMOTEENN, g.AllKNN, g.NearMiss])
def test_samplers_give_the_native_rows(kind, loops):
    seeded = {"random_state": 0} if "random_state" in kind().get_params() else {}
    ours, native = (kind(engine=engine, **seeded) for engine in ("auto", "native"))
    assert_array_equal(ours.fit_resample(X.round(1), y)[0], native.fit_resample(X.round(1), y)[0])
    assert (ours.engine_, native.engine_) == ("numba", "native")


def test_one_compilation_serves_every_input(loops):
    frozen = X.astype("f8")
    frozen.flags.writeable = False
    for rows in (X.astype("f4"), np.asfortranarray(X), frozen, (100 * X).astype(int)):
        search(rows, 3, engine="numba")
    assert [len(loop.signatures) for loop in (loops.split, loops.fill, loops.search)] == [1, 1, 1]


def test_wide_rows_and_categories_go_to_the_native_engine(loops):
    wide = reference.imbalanced((2000, 1500), d=40)
    mixed = np.column_stack([X, np.arange(len(X)) % 3]), y
    for sampler, data in ((g.SMOTE(engine="numba"), wide), (g.SMOTENC([4], engine="numba"), mixed)):
        sampler.fit_resample(*data)
        assert sampler.engine_ == "native"


def test_it_refuses_a_gpu():
    with pytest.raises(ValueError, match="only on the CPU"):
        g.SMOTE(engine="numba", device="cuda").fit_resample(X, y)


def test_rows_on_a_gpu_are_searched_on_the_host(cupy, loops):
    sampler = g.SMOTE(engine="numba", random_state=0)
    made = sampler.fit_resample(cupy.asarray(X), y)[0]
    assert_array_equal(made.get(), g.SMOTE(random_state=0).fit_resample(X, y)[0])
    assert (sampler.device_, sampler.engine_) == ("cpu", "numba")


@pytest.mark.parametrize(("is_cached", "calls"), [(True, 3), (False, 8)])
def test_auto_waits_until_loading_has_been_repaid(is_cached, calls, loops, monkeypatch):
    monkeypatch.setattr(kdtree, "LOADER", kdtree.Loader())
    monkeypatch.setattr(kdtree, "_is_cached", lambda _: is_cached)
    monkeypatch.setattr(kdtree, "_SAVED_SECONDS", 1 / 300)  # A call has nearly 300 seed rows.
    monkeypatch.setattr(kdtree, "_LOAD_SECONDS", 2.2)
    monkeypatch.setattr(kdtree, "_COMPILE_SECONDS", 6.5)
    engines = [engine_after_fit() for _ in range(calls)]
    assert engines[:-2] == ["native"] * (calls - 2) and engines[-1] == "numba"


def test_without_numba(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.delitem(sys.modules, "gpusmote.neighbors.cpu.kdtree_loops", raising=False)
    monkeypatch.setattr(kdtree, "_SAVED_SECONDS", 1)
    assert engine_after_fit() == "native"
    with pytest.raises(RuntimeError, match=r"engine='numba' cannot run .* `numba` extra"):
        engine_after_fit("numba")


def test_a_small_job_does_not_import_numba():
    assert (
        in_new_process("g.SMOTEENN().fit_resample(X, y); print('numba' in sys.modules)") == "False"
    )


def test_a_new_process_finds_the_compiled_code_on_disk(loops):
    code = """
from gpusmote.neighbors.cpu import kdtree
kdtree.LOADER.is_due(500_000, threads=1)
g.SMOTE().fit_resample(X, y)
print(len(kdtree.LOADER.loops.search.stats.cache_hits))
"""
    assert in_new_process(code) == "1"


def test_numba_that_is_turned_off_is_done_without(loops):
    code = """
from gpusmote.neighbors.cpu import kdtree
kdtree.LOADER.is_due(10**9, threads=1)
print(g.SMOTE().fit(X, y).fit_resample(X, y)[0].shape[1], kdtree.LOADER.loops)
"""
    assert in_new_process(code, NUMBA_DISABLE_JIT="1") == "3 None"


def test_with_nowhere_to_cache_it_compiles_in_memory(loops):
    """Numba asks for a temporary file in each folder that might hold its cache."""
    code = """
import tempfile
def read_only(*_, **__): raise PermissionError
tempfile.TemporaryFile = read_only
from gpusmote.neighbors.cpu import kdtree
g.SMOTE(engine="numba").fit_resample(X, y)
print(kdtree.LOADER.loops.search.stats.cache_path)
"""
    assert in_new_process(code) == "None"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_ctrl_c_does_not_wait_for_the_compiler_or_spoil_its_work(loops, monkeypatch):
    release = threading.Event()

    def slow(_):
        _thread.interrupt_main()
        release.wait(20)

    monkeypatch.setattr(kdtree, "LOADER", kdtree.Loader())
    monkeypatch.setattr(kdtree, "_try_out", slow)
    with pytest.raises(KeyboardInterrupt):
        engine_after_fit("numba")
    assert kdtree.LOADER.loops is None
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(engine_after_fit).get(timeout=60) == "native"
        with pytest.raises(RuntimeError, match="forked while Numba was compiling"):
            pool.apply_async(engine_after_fit, ["numba"]).get(timeout=60)
    monkeypatch.setattr(kdtree, "_try_out", lambda _: None)
    release.set()
    assert engine_after_fit("numba") == "numba"


def test_ctrl_c_stops_a_search_between_tasks(loops, monkeypatch):
    tasks, compiled, before = [], loops.search, threading.active_count()

    def counting(*args):
        tasks.append(1)
        if len(tasks) == 5:
            _thread.interrupt_main()
        compiled(*args)

    monkeypatch.setattr(loops, "search", counting)
    monkeypatch.setattr(kdtree, "_TASK_LEAVES", 4)
    with pytest.raises(KeyboardInterrupt):
        search(reference.awkward("noise", 60_000, 7), 5)
    assert len(tasks) < 300  # There are about 800.
    assert threading.active_count() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_searches_too(loops):
    rows = reference.awkward("noise", 5000, 3)
    expected = search(rows, 5)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(search, [rows, 5]).get(timeout=60), expected)
        assert pool.apply_async(engine_after_fit).get(timeout=60) == "numba"
