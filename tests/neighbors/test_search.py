"""The search on the CPU gives the brute-force answer, whatever the engine and the data."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpusmote import SMOTE, SMOTEN
from gpusmote.devices import Cpu, Features
from gpusmote.neighbors import Query, Space
from gpusmote.neighbors.cpu import kdtree
from gpusmote.neighbors.cpu import search as host
from gpusmote.neighbors.engines.base import Jobs
from gpusmote.neighbors.engines.blas import Blas
from gpusmote.neighbors.engines.tree import Tree
from gpusmote.neighbors.request import Request
from gpusmote.neighbors.search import dispatch
from tests import real_data, reference
from tests.neighbors.searching import index_of, search


def choose(monkeypatch, kind):
    monkeypatch.setattr(dispatch, "suits_a_tree", lambda *_: kind == "tree")


@pytest.fixture(params=["blas", "tree", "faiss", "numba"])
def engine(request, monkeypatch):
    """FAISS, the Numba tree, and each of the native ways to shortlist, on data of any shape."""
    if request.param == "faiss":
        request.getfixturevalue("faiss")
        return "faiss"
    if request.param == "numba":
        pytest.importorskip("numba")
        monkeypatch.setattr(kdtree, "suits_a_tree", lambda *_: True)
        return "numba"
    choose(monkeypatch, request.param)
    return "native"


@pytest.fixture
def pairs(monkeypatch):
    """How many pairs each tile of the BLAS engine held, when it takes every search."""
    choose(monkeypatch, "blas")
    counts, product = [], Blas.product

    def counting(*args):
        tile = product(*args)
        counts.append(tile.size)
        return tile

    monkeypatch.setattr(Blas, "product", counting)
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


def test_rows_that_pruned_faiss_leaves_go_to_an_engine_that_takes_no_groups(
    faiss, pruned, monkeypatch
):
    choose(monkeypatch, "tree")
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
        found = index_of(X, engine).nearest([Request(pool, pool, 5) for pool in some])
        for pool, ids in zip(some, found, strict=True):
            assert_array_equal(ids - pool[0], reference.nearest(base[: len(pool)], 5))


@pytest.mark.parametrize("name", ["noise", "duplicates", "far clusters"])
@pytest.mark.parametrize("d", [3, 20])
def test_many_pools_of_all_sizes(name, d, engine):
    rng = np.random.default_rng(0)
    edges = np.append(0, rng.choice([2, 3, 7, 24, 25, 70], 60).cumsum())
    X = reference.awkward(name, edges[-1], d)
    pools = np.split(np.arange(len(X)), edges[1:-1])
    found = index_of(X, engine).nearest([Request(pool[::2], pool, 5) for pool in pools])
    for pool, ids in zip(pools, found, strict=True):
        assert_array_equal(ids - pool[0], reference.nearest(X[pool], 5)[::2])


def test_small_pools_cost_no_product_each(pairs):
    X, pools = reference.awkward("noise", 3000, 20), np.arange(3000).reshape(-1, 10)
    index_of(X).nearest([Request(pool, pool, 5) for pool in pools])
    assert not pairs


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


def test_ties_among_whole_numbers_do_not_end_pruning(pairs):
    X = reference.awkward("clusters", 20_000, 24).round()
    rows = np.arange(0, len(X), 200)
    assert_array_equal(search(X, 5)[rows], reference.nearest(X, 5, rows))
    assert sum(pairs) < 0.12 * len(X) ** 2


def test_whole_numbers_too_wide_for_float32_are_still_pruned(pairs):
    rng, rows = np.random.default_rng(0), np.arange(0, 12_000, 100)
    X = rng.integers(0, 5, (12_000, 20))
    X[:, 0] = rng.integers(0, 1000, len(X)) + 9000 * rng.integers(0, 14, len(X))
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
    monkeypatch.setattr(Space, "fingerprints", lambda space: np.zeros(len(space), np.uint64))
    monkeypatch.setattr(Space, "take", lambda *_: pytest.fail("the distinct rows were copied"))
    X = reference.awkward("noise", 300, 10)
    assert_array_equal(search(X, 5), reference.nearest(X, 5))


def test_only_rows_that_become_seeds_are_searched(pairs):
    X, y = reference.imbalanced((2000, 1000), d=10)
    SMOTE(sampling_strategy={1: 1010}, random_state=0).fit_resample(X, y)
    assert 0 < sum(pairs) <= 10 * 1000


@pytest.mark.parametrize("name", reference.AWKWARD)
@pytest.mark.parametrize("queries", [5, 60])
def test_rows_longer_than_their_number(name, queries):
    X, rows = reference.awkward(name, 70, 1500), np.arange(queries)
    assert_array_equal(search(X, 5, rows), reference.nearest(X, 5, rows))


def cliff(name, n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 12))
    if name == "months":
        X[:, 0] = 1.7e12 + rng.integers(0, 12, n) * 2.6e9
    elif name == "far clusters at two scales":
        for scale in (1e7, 1e14):
            X += scale * rng.normal(size=(4, 12))[rng.integers(0, 4, n)]
    elif name == "sentinels":
        X[:, :2][rng.random((n, 2)) < 0.3] = 2**31 - 1
    elif name == "largest float":
        X[3, 4] = np.finfo(float).max
    else:
        return np.hstack([np.eye(60)[rng.integers(0, 60, n)] for _ in range(2)]) + 5
    return X


CLIFFS = ["months", "far clusters at two scales", "sentinels", "largest float", "one-hot"]


@pytest.mark.parametrize("n", [1500, 6000])
@pytest.mark.parametrize("name", CLIFFS)
def test_far_values_and_whole_ties_need_few_exact_distances(name, n, monkeypatch):
    asked, distances = [], Space.distances
    monkeypatch.setattr(Space, "distances", lambda *a: asked.append(a[2].size) or distances(*a))
    X, rows = cliff(name, n), np.arange(0, n, n // 60)
    with np.errstate(over="ignore"):
        assert_array_equal(search(X, 5)[rows], reference.nearest(X, 5, rows))
    assert sum(asked) < 100 * n


@pytest.mark.parametrize("name", CLIFFS)
@pytest.mark.parametrize("is_pruned", [False, True])
def test_the_same_on_a_gpu(cupy, large, name, is_pruned, request):
    if is_pruned:
        request.getfixturevalue("pruned")
    X = cliff(name, 1200)
    assert_array_equal(search(cupy.asarray(X), 5, engine="tensor"), search(X, 5))


@pytest.mark.parametrize("name", CLIFFS)
def test_a_gpu_scans_few_of_those_rows(cupy, emulated, large, name):
    search(cupy.asarray(cliff(name, 1200)), 5, engine="tensor")
    assert sum(launch.grid[0] for launch in emulated.launches if launch.name == "scan") < 10


@pytest.mark.parametrize("widest", [3, 2**17, 370_000, 2**19, 2**40])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_whole_ties_beside_one_column_that_nears_the_limit_of_exact_sums(widest, dtype, engine):
    """The first rows are alone at one end, so that their ties lie at the longest distances."""
    X = np.random.default_rng(0).integers(0, 4, (1100, 7)).astype(dtype)
    X[:3, 0] = widest
    assert_array_equal(search(X, 9, engine=engine), reference.nearest(X, 9, np.arange(len(X))))


@pytest.mark.parametrize("is_pruned", [False, True])
def test_whole_ties_beside_one_wide_column_on_a_gpu(cupy, large, is_pruned, request):
    if is_pruned:
        request.getfixturevalue("pruned")
    X = np.random.default_rng(0).integers(0, 3, (1100, 7)).astype(float)
    X[:550, 0] += 300_000
    assert_array_equal(search(cupy.asarray(X), 9), reference.nearest(X, 9, np.arange(len(X))))


def test_a_tree_orders_whole_ties_with_no_exact_distances(monkeypatch):
    choose(monkeypatch, "tree")
    monkeypatch.delattr(Space, "distances")
    X = np.random.default_rng(0).integers(0, 6, (1100, 5)) * [1, 1, 1, 1, 70_000]
    assert_array_equal(search(X, 5), reference.nearest(X, 5, np.arange(len(X))))


@pytest.mark.parametrize("shared", [0, 40])
def test_sparse_rows_that_all_but_tie(shared):
    rng, n = np.random.default_rng(0), 1300
    X = np.zeros((n, 3 * n))
    X[np.arange(n).repeat(3), rng.permutation(3 * n)] = rng.random(3 * n) + 0.1
    X[:shared, :2] = 1e-9 * rng.random((shared, 2))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    rows = np.arange(0, 60, 3)
    assert_array_equal(search(sparse.csr_array(X), 5)[rows], reference.nearest(X, 5, rows))


@pytest.mark.parametrize("weights", ["counts", "unit length", "far apart in size"])
@pytest.mark.parametrize("threads", [1, 3])
def test_sparse_rows_with_common_and_rare_columns(weights, threads):
    """Words follow Zipf's law, so some columns are multiplied as dense ones and most are not."""
    rng, n, words = np.random.default_rng(0), 1000, 1500
    shares = 1 / rng.permutation(np.arange(1, words + 1))
    X = rng.multinomial(12, shares / shares.sum(), n).astype(float)
    if weights == "unit length":
        X *= rng.random(words)
        X /= np.linalg.norm(X, axis=1, keepdims=True)
    elif weights == "far apart in size":
        X *= 10.0 ** rng.integers(-30, 4, words)
    rows, found = np.arange(0, n, 20), search(sparse.csr_array(X), 5, threads=threads)
    assert_array_equal(found[rows], reference.nearest(X, 5, rows))


@pytest.mark.parametrize("stored", ["nothing", "one common column", "only rare columns"])
def test_sparse_rows_that_lack_common_or_rare_columns(stored):
    X, values = np.zeros((100, 120)), np.random.default_rng(0).random(100)
    if stored == "one common column":
        X[:, 7] = values
    elif stored == "only rare columns":
        X[np.arange(100), np.arange(100)] = values
    assert_array_equal(search(sparse.csr_array(X), 5), reference.nearest(X, 5))


@pytest.mark.parametrize(("filled", "columns", "is_tree"), [(3, 12, 1), (12, 12, 0), (3, 40, 0)])
def test_a_tree_is_for_narrow_rows_that_fill_few_dimensions(filled, columns, is_tree):
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(3000, filled)) @ np.eye(filled, columns), np.arange(3000)
    query = Query(rows, 6, np.array([0, 3000]), np.zeros(1, int))
    assert host.suits_a_tree(Space(Cpu(), Features(X), 5.0), query, 6) == is_tree


@pytest.mark.parametrize(("widths", "engine"), [([1, 1, 1, 0.1, 0, 0], Tree), ([1] * 6, Blas)])
def test_six_columns_go_to_the_tree_if_they_fill_at_most_four(widths, engine, monkeypatch):
    X = np.random.default_rng(0).random((3000, 6)) * widths
    run, used = host.HostSearch.run, []

    def watched(self, engines):
        used.append(type(engines[0]))
        return run(self, engines)

    monkeypatch.setattr(host.HostSearch, "run", watched)
    assert_array_equal(search(X, 5), reference.nearest(X, 5))
    assert used == [engine]


def test_many_classes_take_little_memory_under_the_value_difference_metric():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 10, (6000, 6)), np.append(np.arange(5990) % 500, [0] * 10)
    sampler = SMOTEN(random_state=0, n_jobs=1)
    tracemalloc.start()
    try:
        sampler.fit_resample(X, y)
        assert tracemalloc.get_traced_memory()[1] < 6000 * 6 * 500  # One byte a coordinate.
    finally:
        tracemalloc.stop()
    shares = [np.bincount(c * 500 + y, minlength=5000).reshape(10, 500) for c in X.T]
    shares = [s / s.sum(axis=1, keepdims=True) for s in shares]
    for seed, neighbor in np.transpose(sampler.provenance_[:2])[6000::100]:
        pool = np.flatnonzero(y == y[seed])
        gaps = sum(
            abs(s[c[pool]] - s[c[seed]]).sum(1) ** 2 for s, c in zip(shares, X.T, strict=True)
        )
        assert gaps[pool == neighbor] <= np.sort(gaps)[5] + 1e-12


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
    [Blas(Cpu(), "f4"), Blas(Cpu(), "f8"), Tree(Cpu())],
    ids=["float32", "float64", "tree"],
)
def test_an_engine_errs_within_its_bound_both_ways(name, made):
    X, rows = reference.awkward(name, 300, 24), np.arange(300)
    space = Space(Cpu(), Features(X), float(np.ptp(X, axis=0).max()) / 2)
    points = space.points(made, space.centre(rows), None)
    jobs = Jobs(rows, np.array([0, 300]), np.array([[0, 300]]), np.arange(2))
    listed, ids = made.shortlist(points, jobs, 20, np.full(300, np.inf))
    exact = (((X[ids].astype(float) - X[:, None]) * points.scale) ** 2).sum(axis=2)
    lengths = np.sqrt(points.norms.astype(float))[:, None]
    assert (abs(listed - exact) <= made.error(np.sqrt(exact), lengths, points)).all()


@pytest.mark.parametrize(("kind", "d"), [(Tree, 3), (Blas, 30)])
def test_an_engine_that_overstates_distances_is_an_error(kind, d, monkeypatch):
    shortlist = kind.shortlist

    def overstating(*args):
        distances, ids = shortlist(*args)
        return distances * 1.01, ids

    monkeypatch.setattr(kind, "shortlist", overstating)
    with pytest.raises(RuntimeError, match="'native' engine on cpu reported a distance beyond"):
        search(reference.awkward("noise", 300, d), 5)


@pytest.mark.parametrize("name", ["clusters", "noise", "far clusters"])
def test_ivf_meets_and_reports_its_recall(name, faiss):
    X = reference.awkward(name, 6000, 12)
    searching, pool = index_of(X, "ivf"), np.arange(len(X))
    (found,) = searching.nearest([Request(pool, pool, 5)])
    recall = (found[:, :, None] == search(X, 5)[:, None, :]).any(axis=2).mean()
    assert recall >= 0.95
    assert searching.usage().recall == pytest.approx(recall, abs=0.015)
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
