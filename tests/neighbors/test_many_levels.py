"""Columns of ids, names and postcodes give the brute-force neighbours, and cost few distances."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpusmote import SMOTE, SMOTENC
from gpusmote.devices import Cpu
from gpusmote.neighbors import Space
from tests.dependencies import optional

pd = optional("pandas")

N = 5000


def table(numbers, kinds, n=N):
    rng = np.random.default_rng(0)
    values = {
        "measured": rng.normal(size=(n, 2)),
        # Sums of tenths differ in their last bits, and tie again once a penalty is added.
        "tenths": rng.integers(0, 40, (n, 2)) / 10,
        "copies": rng.integers(0, 3, (n, 2)) / 10,
        # A far value sets the categories' weight, which then rounds all or some distances away.
        "sentinel": rng.normal(size=(n, 2)) + np.outer(np.arange(n) % 10 == 0, [2**31 - 1, 0]),
        "nearer sentinel": rng.normal(size=(n, 2)) + np.outer(np.arange(n) % 10 == 0, [1e8, 0]),
    }[numbers]
    codes = {
        "id": rng.permutation(n),
        "postcode": rng.integers(0, 600, n),
        "town": np.minimum(rng.zipf(1.3, n), 3000),
        "cabin": np.where(rng.random(n) < 0.8, 0, rng.integers(1, 900, n)),
        "sex": rng.integers(0, 2, n),
        "street": rng.integers(0, 2000, n),
        "district": rng.integers(0, 100, n),
        "region": rng.integers(0, 30, n),
    }
    return values, np.column_stack([codes[kind] for kind in kinds])


def brute_force(values, codes, penalty, queries, pool, k):
    found = []
    for row in queries:
        others = pool[pool != row]
        squares = (values[others] - values[row]) ** 2
        total = squares[:, 0] + squares[:, 1] + penalty * (codes[others] != codes[row]).sum(axis=1)
        found.append(others[total.argsort(kind="stable")[:k]])
    return found


def check(numbers, kinds, wrap=np.asarray, outside=False):
    values, codes = table(numbers, kinds)
    X, y = wrap(np.hstack([values, codes])), np.arange(N) % 4 == 0
    pool = np.arange(N - 300 if outside else N)
    queries = np.arange(N - 600, N) if outside else np.arange(0, N, 12)
    with SMOTENC(list(range(2, X.shape[1]))).prepare(X, y) as problem:
        found, penalty = problem.kneighbors(queries, pool, 5), problem.distance.mismatch**2
    assert_array_equal(found, brute_force(values, codes, penalty, queries, pool, 5))


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("numbers", ["measured", "tenths", "copies"])
@pytest.mark.parametrize(
    "kinds", [["id"], ["postcode", "sex"], ["town"], ["cabin", "id", "postcode", "town"]], ids=str
)
def test_neighbours_are_exact(numbers, kinds, outside):
    check(numbers, kinds, outside=outside)


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("numbers", ["sentinel", "nearer sentinel", "copies"])
@pytest.mark.parametrize(
    "kinds", [["street"], ["street", "sex"], ["region", "sex"], ["district", "town"]], ids=str
)
def test_ties_that_a_heavy_category_makes_go_to_the_first_row(numbers, kinds, outside):
    check(numbers, kinds, outside=outside)


@pytest.mark.parametrize("kinds", [["street"], ["region", "sex"]], ids=str)
def test_a_heavy_category_on_a_gpu(cupy, large, kinds):
    check("sentinel", kinds, cupy.asarray)


@pytest.mark.parametrize(
    ("numbers", "kinds"),
    [
        ("sentinel", ["street"]),
        ("sentinel", ["region", "sex"]),
        (None, ["district", "postcode", "street"]),
    ],
)
def test_heavy_or_many_categories_need_few_exact_distances(numbers, kinds, monkeypatch):
    n, measured = 12_000, []
    values, codes = table(numbers or "copies", kinds, n)
    X = np.hstack([values if numbers else values[:, :1] > 0, codes])
    distances, scanner = Cpu.distances, Space.scanner

    def counting(space, start, stop):
        scan = scanner(space, start, stop)
        return lambda queries: measured.append(len(queries) * (stop - start)) or scan(queries)

    monkeypatch.setattr(Space, "scanner", counting)
    monkeypatch.setattr(Cpu, "distances", lambda *a: measured.append(a[3].size) or distances(*a))
    sampler = SMOTENC(list(range(X.shape[1] - len(kinds), X.shape[1])))
    with sampler.prepare(X, np.arange(n) % 4 == 0) as problem:
        problem.kneighbors(np.arange(n), np.arange(n), 5)
    assert sum(measured) < n * n / 20


def test_sparse_rows():
    check("tenths", ["cabin", "postcode", "sex"], sparse.csr_array)


@pytest.mark.parametrize("numbers", ["tenths", "copies"])
def test_on_a_gpu(cupy, large, numbers):
    check(numbers, ["town", "id", "sex"], cupy.asarray, outside=True)


def test_an_id_adds_few_exact_distances(monkeypatch):
    values, codes = table("measured", ["id", "id", "postcode"], 40_000)
    X = pd.DataFrame(codes).astype("category").assign(a=values[:, 0], b=values[:, 1])
    measured, distances = [], Cpu.distances

    def counting(self, features, queries, ids):
        measured.append(np.count_nonzero(ids >= 0))
        return distances(self, features, queries, ids)

    monkeypatch.setattr(Cpu, "distances", counting)
    SMOTE(random_state=0).fit_resample(X, np.arange(len(X)) % 4 == 0)
    assert sum(measured) < 80 * len(X) // 4
