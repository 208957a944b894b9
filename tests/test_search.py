"""The search on the CPU gives the brute-force answer, whatever the engine and the data."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpusmote import SMOTE
from gpusmote.devices import Cpu, Features, engines
from gpusmote.devices.engines import Jobs, blas, tournament
from gpusmote.devices.engines.blas import Blas
from gpusmote.devices.engines.direct import Direct
from gpusmote.devices.engines.tree import Tree
from gpusmote.finder import Request
from gpusmote.neighbors import Space

from . import real_data, reference
from .searching import finder, search


@pytest.fixture(params=["direct", "tournament", "bars", "tree", "faiss"])
def engine(request, monkeypatch):
    """FAISS, and each of the native ways to shortlist, on data of any size."""
    if request.param == "faiss":
        request.getfixturevalue("faiss")
        return "faiss"
    kind = {"direct": Direct, "tree": Tree}.get(request.param, Blas)
    monkeypatch.setattr(engines, "_quickest", lambda _: kind)
    monkeypatch.setattr(blas, "_TOURNAMENT", np.inf if request.param == "tournament" else 0)
    monkeypatch.setattr(tournament, "_TILE_BYTES", 100_000)
    monkeypatch.setattr(tournament, "_WORK_TO_SHARE", 1e5)
    return "native"


@pytest.fixture
def pairs(monkeypatch):
    """How many pairs each tile of the BLAS engine held, when it takes every search by bars."""
    monkeypatch.setattr(engines, "_quickest", lambda _: Blas)
    monkeypatch.setattr(blas, "_TOURNAMENT", 0)
    counts, product = [], Blas._product

    def counting(*args):
        tile = product(*args)
        counts.append(tile.size)
        return tile

    monkeypatch.setattr(Blas, "_product", counting)
    return counts


@pytest.mark.parametrize("d", [3, 20])
@pytest.mark.parametrize("name", reference.AWKWARD)
def test_awkward_data(name, d, engine):
    X = reference.awkward(name, 1100, d)
    rows = np.arange(0, len(X), 5)
    assert_array_equal(search(X, 5, engine=engine)[rows], reference.nearest(X, 5, rows))


@pytest.mark.parametrize("name", reference.AWKWARD)
def test_awkward_data_when_pruned(name, engine, pruned):
    X = reference.awkward(name, 900, 9)
    rows = np.arange(0, len(X), 2)
    assert_array_equal(search(X, 5, rows, engine=engine), reference.nearest(X, 5, rows))


@pytest.mark.parametrize("kind", [Direct, Tree])
def test_rows_that_pruned_faiss_leaves_go_to_an_engine_that_takes_no_groups(
    kind, faiss, pruned, monkeypatch
):
    monkeypatch.setattr(engines, "_quickest", lambda _: kind)
    X = reference.awkward("clusters", 1000, 3)
    X[1::7] += 1e6
    assert_array_equal(search(X, 5, engine="faiss"), reference.nearest(X, 5))


@pytest.mark.parametrize("seed", range(40))
def test_random_shapes_and_queries(seed, engine):
    rng = np.random.default_rng(seed)
    n, d = int(rng.integers(7, 700)), int(rng.choice([1, 2, 7, 8, 33]))
    k = int(min(n - 1, rng.choice([1, 2, 5, 30, 100])))
    X = reference.awkward(rng.choice(reference.AWKWARD), n, d, seed)
    rows = np.sort(rng.choice(n, rng.integers(1, n + 1), replace=False))
    found = search(X, k, rows, engine=engine, threads=seed % 3 + 1)
    assert_array_equal(found, reference.nearest(X, k, rows))


@pytest.mark.parametrize("exponent", [-1000, -600, 600, 1020])
def test_extreme_magnitudes_have_the_neighbours_of_ordinary_ones(exponent, engine):
    X = reference.awkward("noise", 300, 10).astype(float)
    assert_array_equal(search(np.ldexp(X, exponent), 5, engine=engine), reference.nearest(X, 5))


def test_pools_searched_together_keep_their_own_scale_and_rows(engine):
    base = reference.awkward("duplicates", 90, 10)
    X = np.vstack([base, base, np.ldexp(base, -700), base[:3], np.ldexp(base, 900)])
    pools = np.split(np.arange(len(X)), [90, 180, 270, 273])
    for some in (pools, pools[:2] + pools[3:4]):
        found = finder(X, engine).nearest([Request(pool, pool, 5) for pool in some])
        for pool, ids in zip(some, found, strict=True):
            assert_array_equal(ids - pool[0], reference.nearest(base[: len(pool)], 5))


@pytest.mark.parametrize("name", ["adult", "mammography", "satimage"])
def test_real_data(name, engine, shared_data):
    X, y = real_data.load(name, shared_data)
    X = X[y == 1] if name == "adult" else X
    rows = np.arange(0, len(X), len(X) // 150)
    assert_array_equal(search(X, 5, engine=engine)[rows], reference.nearest(X, 5, rows))


def test_clusters_are_searched_without_most_pairs(pairs):
    X = reference.awkward("clusters", 20_000, 16)
    rows = np.arange(0, len(X), 200)
    assert_array_equal(search(X, 5)[rows], reference.nearest(X, 5, rows))
    assert sum(pairs) < 0.2 * len(X) ** 2


def test_each_pair_of_noise_is_computed_once(pairs):
    X = reference.awkward("noise", 9000, 32)
    search(X, 5)
    assert 0.5 < sum(pairs) / len(X) ** 2 < 0.55


def test_copies_are_searched_once(pairs):
    X = reference.awkward("noise", 50, 10)[np.arange(30_000) % 50]
    found = search(X, 5)
    assert_array_equal(found[[0, 50, 29_999]], reference.nearest(X, 5, [0, 50, 29_999]))
    assert sum(pairs) <= 2 * 50**2


def test_rows_whose_hashes_collide_are_not_taken_for_copies(monkeypatch):
    monkeypatch.setattr(Space, "fingerprints", lambda space, _: np.zeros(len(space), np.uint64))
    monkeypatch.setattr(Space, "take", lambda *_: pytest.fail("the distinct rows were copied"))
    X = reference.awkward("noise", 300, 10)
    X[:, -1] = 0
    assert_array_equal(search(X, 5), reference.nearest(X, 5))


def test_only_rows_that_become_seeds_are_searched(pairs):
    X, y = reference.imbalanced((2000, 1000), d=10)
    SMOTE(sampling_strategy={1: 1010}, random_state=0).fit_resample(X, y)
    assert 0 < sum(pairs) <= 10 * 1000


@pytest.mark.parametrize("name", reference.AWKWARD)
@pytest.mark.parametrize("queries", [5, 60])
def test_rows_longer_than_their_number(name, queries, monkeypatch):
    monkeypatch.setattr(tournament, "_MOST_CELLS", 10_000)
    monkeypatch.setattr(tournament, "MOST_COLUMNS", 400)
    X, rows = reference.awkward(name, 70, 1500), np.arange(queries)
    assert_array_equal(search(X, 5, rows), reference.nearest(X, 5, rows))


@pytest.mark.parametrize(("n", "d", "queries"), [(200, 30_000, 90), (800, 4000, 800)])
def test_threads_do_not_each_copy_all_queries(n, d, queries, monkeypatch):
    monkeypatch.setattr(engines, "_quickest", lambda _: Direct)
    monkeypatch.setattr(Cpu, "map", lambda _, task, items, label="": [*map(task, items)])
    X, rows = reference.awkward("noise", n, d), np.arange(queries)
    tracemalloc.start()
    try:
        found = search(X, 5, rows, threads=64)
        one_thread = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert one_thread < X.nbytes / 2
    assert_array_equal(found[:2], reference.nearest(X, 5, rows[:2]))


@pytest.mark.parametrize("seed", range(30))
def test_a_tournament_finds_the_least_of_each_column(seed):
    rng = np.random.default_rng(seed)
    heat, heats, width, m = (int(n) for n in rng.integers(1, [9, 40, 20, 30]))
    tile = rng.integers(-2, 200, (heat * heats, width)).astype(rng.choice(["f4", "f8"]))
    tile[rng.random(tile.shape) < 0.1] = np.inf
    values, rows = tournament.unpack(tournament.least(tile, m, heat))
    assert_array_equal(values, np.sort(tile.clip(0), axis=0)[:m].T)
    assert_array_equal(rows < 0, np.isinf(values))
    for column, listed, found in zip(tile.T, values, rows, strict=True):
        assert len(set(found[found >= 0])) == (found >= 0).sum()
        assert_array_equal(column[found[found >= 0]].clip(0), listed[found >= 0])


@pytest.mark.parametrize("gap", [1e-5, 1e-7, 1e-9, 1e-12, 1e-15])
@pytest.mark.parametrize("d", [2, 12])
def test_distances_that_rounding_could_swap(gap, d, engine):
    """Around each centre, rows at almost one distance; the rest are far away."""
    rng = np.random.default_rng(0)
    spokes = rng.normal(size=(60, 5, d))
    spokes *= (1 + gap * rng.random((60, 5, 1))) / np.linalg.norm(spokes, axis=2, keepdims=True)
    centres = rng.normal(size=(60, d)) * 40
    X, rows = np.vstack([centres, (centres[:, None] + spokes).reshape(-1, d)]), np.arange(60)
    for k in (1, 4, 5):
        assert_array_equal(search(X, k, rows, engine=engine), reference.nearest(X, k, rows))


@pytest.mark.parametrize("name", ["noise", "clusters", "offset", "far clusters", "heavy tails"])
@pytest.mark.parametrize(
    "made",
    [Blas(Cpu(), "f4"), Blas(Cpu(), "f8"), Tree(Cpu()), *(Direct(Cpu(), bare=b) for b in (0, 1))],
    ids=["float32", "float64", "tree", "direct", "bare"],
)
def test_an_engine_that_settles_errs_within_its_bound_both_ways(name, made):
    X, rows = reference.awkward(name, 300, 24), np.arange(300)
    space = Space(Cpu(), Features(X), float(np.ptp(X, axis=0).max()) / 2)
    points = made.takes_bare_rows and space.bare_points()
    points = points or space.points(made, space.centre(rows), None)
    jobs = Jobs(rows, np.array([0, 300]), np.array([[0, 300]]), np.arange(2))
    listed, ids = made.shortlist(points, jobs, 20, np.full(300, np.inf))
    exact = (((X[ids].astype(float) - X[:, None]) * points.scale) ** 2).sum(axis=2)
    lengths = np.sqrt(points.norms.astype(float))[:, None]
    assert (abs(listed - exact) <= made.error(np.sqrt(exact), lengths, 24)).all()


def test_lists_that_are_well_apart_need_few_exact_distances(monkeypatch):
    asked, distances = [], Space.distances
    monkeypatch.setattr(Space, "distances", lambda *a: asked.append(a[2].size) or distances(*a))
    search(reference.awkward("noise", 4000, 16), 5)
    assert 0 < sum(asked) < 4000


@pytest.mark.parametrize(("kind", "rows"), [(Direct, 100), (Blas, 3000)])
def test_an_engine_that_overstates_distances_is_an_error(kind, rows, monkeypatch):
    shortlist = kind.shortlist

    def overstating(*args):
        distances, ids = shortlist(*args)
        return distances * 1.01, ids

    monkeypatch.setattr(kind, "shortlist", overstating)
    with pytest.raises(RuntimeError, match="'native' engine on cpu reported a distance beyond"):
        search(reference.awkward("noise", rows, 10), 5)


@pytest.mark.parametrize("name", ["clusters", "noise", "far clusters"])
def test_ivf_meets_and_reports_its_recall(name, faiss):
    X = reference.awkward(name, 6000, 12)
    searching, pool = finder(X, "ivf"), np.arange(len(X))
    (found,) = searching.nearest([Request(pool, pool, 5)])
    recall = (found[:, :, None] == search(X, 5)[:, None, :]).any(axis=2).mean()
    assert recall >= 0.95
    assert searching.searcher.recall == pytest.approx(recall, abs=0.015)
    assert (found != pool[:, None]).all()
    assert (np.diff(np.sort(found, axis=1), axis=1) > 0).all()


def test_ivf_neighbours_are_of_the_class(faiss):
    X, y = reference.imbalanced((6000, 2500, 30), d=12)
    sampler = SMOTE(engine="ivf", random_state=0)
    _, y_res = sampler.fit_resample(X, y)
    trace = sampler.provenance_
    assert sampler.engine_ == "ivf"
    assert 0.95 <= sampler.recall_ < 1
    assert_array_equal(y[trace.neighbor], y_res)
    assert_array_equal(trace.neighbor != trace.seed, trace.synthetic)
