"""Queries need not be in the pool, and distances come on request, on every device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from gpusmote.neighbors.request import Request
from tests.neighbors.searching import index_of
from tests.reference import awkward


def brute_force(X, queries, pool, k):
    X = X.astype(float)
    squares = np.cumsum((X[queries, None] - X[pool]) ** 2, axis=2)[:, :, -1]
    squares[queries[:, None] == pool] = np.inf
    order = squares.argsort(axis=1, kind="stable")[:, :k]
    return np.sqrt(np.take_along_axis(squares, order, axis=1)), pool[order]


def kneighbors(X, queries, pool, k, **options):
    searching = index_of(X, **options)
    with searching.distance.table.scope():
        return searching.kneighbors(queries, pool, k, return_distance=True)


def split(n, overlap):
    rng = np.random.default_rng(0)
    in_pool = rng.random(n) < 0.6
    return np.flatnonzero(rng.random(n) < 0.6 if overlap else ~in_pool), np.flatnonzero(in_pool)


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("name", ["clusters", "duplicates", "grid", "far clusters"])
@pytest.mark.parametrize(("form", "d"), [(np.asarray, 2), (np.asarray, 12), (sparse.csr_array, 12)])
@pytest.mark.parametrize("is_pruned", [False, True])
def test_on_the_cpu(name, form, d, overlap, is_pruned, request):
    if is_pruned:
        request.getfixturevalue("pruned")
    X = awkward(name, 900, d)
    found = kneighbors(form(X), *split(900, overlap), 4)
    assert_array_equal(found, brute_force(X, *split(900, overlap), 4))


@pytest.mark.parametrize("name", ["clusters", "duplicates"])
@pytest.mark.parametrize("way", ["scan", "large", "pruned"])
def test_on_a_gpu(cupy, name, way, request):
    for fixture in {"scan": [], "large": ["large"], "pruned": ["large", "pruned"]}[way]:
        request.getfixturevalue(fixture)
    X, (queries, pool) = awkward(name, 900, 12), split(900, overlap=True)
    X[np.setdiff1d(queries, pool)[:9]] += 50  # These are far from every group of the pool.
    found = kneighbors(cupy.asarray(X), queries, pool, 4, engine="native")
    assert_array_equal(found, brute_force(X, queries, pool, 4))


@pytest.mark.parametrize("exponent", [-1000, 900])
def test_distances_are_in_the_units_of_extreme_data(exponent):
    X, rows = awkward("noise", 60, 5).astype(float), split(60, overlap=True)
    distances, ids = kneighbors(np.ldexp(X, exponent), *rows, 3)
    assert_allclose(np.ldexp(distances, -exponent), brute_force(X, *rows, 3)[0], rtol=1e-15)
    assert_array_equal(ids, brute_force(X, *rows, 3)[1])


@pytest.mark.parametrize("neighbors", [9, NearestNeighbors(n_neighbors=10)])
def test_a_small_pool_gives_all_its_rows_to_a_query_from_outside(neighbors):
    X, pool = awkward("noise", 30, 4), np.array([3, 8, 20])
    asked = [np.array([0, 9, 29]), np.array([0, 8, 29])]
    outside, mixed = index_of(X).nearest([Request(rows, pool, neighbors) for rows in asked])
    assert_array_equal(outside, brute_force(X, asked[0], pool, 3)[1])
    assert_array_equal(mixed, brute_force(X, asked[1], pool, 2)[1])
