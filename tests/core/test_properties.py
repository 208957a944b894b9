"""The eight promises of docs/api.md, over generated samplers, number types and containers."""

import copy
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from gpusmote import SMOTE
from tests.reference import imbalanced, nearest, same_bits
from tests.samplers.helpers import OVER, SAMPLERS, blend, children

hypothesis = pytest.importorskip("hypothesis")
library = pytest.importorskip
st, given = hypothesis.strategies, hypothesis.given
pytestmark = pytest.mark.filterwarnings("ignore:.*every row of that class is a seed")

DTYPES = ["float64", "float32", "float16", "int64", "int16", "uint8", "bool"]
CONTAINERS = {
    "fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1].copy()[::-1],
    "3d": lambda X: X[:, None, :],
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
    "pandas": lambda X: library("pandas").DataFrame(X),
    "polars": lambda X: library("polars").DataFrame(X, orient="row"),
    "pyarrow": lambda X: library("pyarrow").table({f"c{j}": c for j, c in enumerate(X.T.copy())}),
}


def examples(count):
    return hypothesis.settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


@st.composite
def tables(draw, most=45):
    """Read-only X and y. Classes may have one row, and rows may tie, repeat or lie far out."""
    counts = draw(st.lists(st.integers(1, most), min_size=1, max_size=3))
    counts.insert(draw(st.integers(0, len(counts))), max(counts) + draw(st.integers(3, most)))
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    X, y = imbalanced(counts, draw(st.sampled_from([3, 4, 9, 20])), seed=draw(st.integers(0, 999)))
    shape = draw(st.sampled_from(["noise", "grid", "copies", "offset"]))
    X = {"grid": X.round(), "copies": X[np.arange(len(X)) % 4]}.get(shape, X)
    X = X > 0.5 if dtype.kind == "b" else X if dtype.kind == "f" else (20 * X + 120).clip(0, 255)
    X = (X + 0).astype(dtype)  # a sparse matrix cannot hold -0.0
    if shape == "offset" and dtype.itemsize == 8:
        X[:, 0] += 1_700_000_000
    X.flags.writeable = y.flags.writeable = False
    return X, y


@st.composite
def samplers(draw, among=SAMPLERS):
    """A name, and a sampler of that kind that takes classes of any size."""
    name = draw(st.sampled_from(list(among)))
    sampler = among[name]()
    choices = {
        "random_state": draw(st.integers(0, 2**64 - 1)),
        "k_neighbors": draw(st.integers(1, 7)),
        "scale": draw(st.sampled_from([None, "standard", "robust"])),
        "small_classes": "shrink",
    }
    return name, sampler.set_params(**{p: v for p, v in choices.items() if p in vars(sampler)})


def as_array(data):
    if isinstance(data, library("pyarrow").Table):
        return np.stack([np.asarray(column) for column in data.columns], axis=1)
    values = data.toarray() if sparse.issparse(data) else np.asarray(data)
    return values.reshape(len(values), np.prod(values.shape[1:]))


@examples(70)
@given(tables(), st.integers(1, 7), st.integers(0, 2**64 - 1))
def test_a_new_row_lies_one_step_along_its_segment(table, k, key):
    X, y = table
    sampler = SMOTE(k_neighbors=k, small_classes="shrink", random_state=key)
    made, labels = sampler.fit_resample(X, y)
    seed, neighbor, step = children(sampler)
    alone = np.bincount(y)[y[seed]] == 1
    assert (y[seed] == labels[len(y) :]).all() and (y[neighbor] == y[seed]).all()
    assert ((seed == neighbor) == alone).all()
    assert (step[~alone] * 2**24 % 2 == 1).all() and (step >= 0).all() and (step < 1).all()
    error = 2 * float(np.finfo(X.dtype).eps) * float(abs(X).max()) if X.dtype.kind == "f" else 0.5
    assert abs(made - blend(X.astype(float), sampler.provenance_)).max() <= error


@examples(70)
@given(tables(most=160), st.integers(1, 7))
def test_the_neighbours_are_exactly_the_nearest_in_the_class(table, k):
    X, y = table
    sizes = np.bincount(y)
    plenty = {label: 25 * k * int(size) for label, size in enumerate(sizes) if size > 1}
    sampler = SMOTE(sampling_strategy=plenty, k_neighbors=k, small_classes="shrink", random_state=0)
    sampler.fit_resample(X, y)
    seed, neighbor, _ = children(sampler)
    pools = [np.flatnonzero(y == label) for label in plenty]
    pairs = [(rows[:, None] * len(y) + rows[nearest(X[rows], k)]).ravel() for rows in pools]
    assert np.array_equal(np.unique(seed * len(y) + neighbor), np.sort(np.concatenate(pairs)))


@examples(80)
@given(tables(), samplers(), st.integers(1, 70))
def test_threads_engines_and_batch_sizes_change_no_bit(faiss, table, named, size):
    name, sampler = named
    expected, _ = sampler.set_params(n_jobs=1).fit_resample(*table)
    sampler.set_params(n_jobs=3, **({"engine": "faiss"} if "engine" in vars(sampler) else {}))
    assert same_bits(sampler.fit_resample(*table)[0], expected)
    if name in OVER:
        batches = sampler.batches(*table, size, shuffle=False)
        assert same_bits(np.concatenate([rows for rows, _ in batches]), expected)


@examples(12)
@given(tables(most=15), samplers())
def test_gpu_arrays_come_back_with_the_bits_of_the_cpu(cupy, table, named):
    _, sampler = named
    expected = sampler.set_params(device="cpu").fit_resample(*table)
    made = sampler.set_params(device="auto").fit_resample(*map(cupy.asarray, table))
    assert all(same_bits(ours.get(), theirs) for ours, theirs in zip(made, expected, strict=True))


@examples(120)
@given(tables(), samplers(), st.sampled_from(list(CONTAINERS)))
def test_the_container_comes_back_and_the_input_is_untouched(table, named, container):
    (X, y), (name, sampler) = table, named
    if container in ("csr", "coo"):  # scikit-learn's own sums differ for sparse rows
        hypothesis.assume(name not in ("Shrinkage", "SVMSMOTE", "KMeansSMOTE"))
    hypothesis.assume(X.dtype != np.float16 or container not in ("csr", "coo", "polars"))
    given_X = CONTAINERS[container](X.copy())
    before = copy.deepcopy(given_X)
    made, labels = sampler.fit_resample(given_X, y)
    expected, expected_labels = sampler.fit_resample(X, y)
    assert type(made) is type(given_X) and made.shape[1:] == given_X.shape[1:]
    assert as_array(made).dtype == X.dtype and np.array_equal(as_array(made), expected)
    assert same_bits(labels, expected_labels)
    assert same_bits(as_array(given_X), as_array(before))


@examples(120)
@given(tables(), samplers(OVER), st.lists(st.integers(0, 300), min_size=4, max_size=4))
def test_originals_come_first_and_then_the_counts_asked_for(table, named, added):
    (X, y), (_, sampler) = table, named
    sizes = np.bincount(y)
    added = added[: len(sizes)]
    sampler.set_params(sampling_strategy=dict(enumerate(sizes + added)))
    made, labels = sampler.fit_resample(X, y)
    assert same_bits(made[: len(X)], X) and len(made) == len(labels)
    assert same_bits(labels, np.append(y, np.repeat(np.arange(len(sizes)), added)))


@examples(120)
@given(tables(), samplers())
def test_every_row_can_be_rebuilt_from_its_parents(table, named):
    (X, y), (name, sampler) = table, named
    made, labels = sampler.fit_resample(X, y)
    p = sampler.provenance_
    assert same_bits(labels, y[p.seed]) and same_bits(made[~p.synthetic], X[p.seed[~p.synthetic]])
    every = np.arange(X.shape[1])
    numbers = {"SMOTENC": every[every != 2], "SMOTEN": [], "Shrinkage": [], "Centroids": []}.get(
        name, every
    )
    exact, error = blend(X.astype(float), p), 0.5
    if X.dtype.kind == "f":
        error = 4 * float(np.finfo(X.dtype).eps) * float(abs(X).max())
    elif X.dtype.kind in "ub":  # a step away from a neighbour saturates
        exact = exact.clip(0, 255 if X.dtype.kind == "u" else 1)
    assert (abs(made - exact)[:, numbers] <= error).all()


@examples(12)
@given(samplers(), st.sampled_from([3, 12]), st.sampled_from([np.float32, np.int16]))
def test_memory_stays_far_below_a_matrix_of_all_pairs(named, d, dtype):
    name, sampler = named
    hypothesis.assume(name not in ("SVMSMOTE", "Centroids", "Medoids"))  # slow fits, and not ours
    X, y = imbalanced((7000, 6000), d)
    X = (X * 4).astype(dtype)
    X[:, 2] = np.arange(len(X)) % 5
    tracemalloc.start()
    try:
        sampler.set_params(n_jobs=1).fit_resample(X, y)
        assert tracemalloc.get_traced_memory()[1] < 6000**2  # one byte a pair of the smaller class
    finally:
        tracemalloc.stop()
