"""Input that is legitimate but unusual, and work that must not grow with the wrong thing."""

import datetime
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from gpusmote import (
    SMOTE,
    BorderlineSMOTE,
    EditedNearestNeighbours,
    RandomOverSampler,
)
from gpusmote.core import limits
from gpusmote.devices import Cpu, cpu
from gpusmote.neighbors.cpu.sparse import SparseSpace
from gpusmote.neighbors.distance import statistics
from gpusmote.neighbors.index import NeighborIndex
from tests.reference import imbalanced, nearest, same_bits
from tests.samplers.helpers import children

X, y = imbalanced((60, 20, 30))
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]


def test_a_subclass_keeps_a_parameter_that_ends_in_an_underscore():
    class Mixed(SMOTE):
        def __init__(self, lambda_=0.5):
            super().__init__()
            self.lambda_ = lambda_

    sampler = Mixed(0.25).fit(X, y).fit(X, y)
    assert sampler.get_params() == {"lambda_": 0.25}


@pytest.mark.parametrize("dtype", ["M8[D]", "M8[s]", "M8[ns]", object])
@pytest.mark.parametrize("key", [DAYS[1], datetime.datetime(2020, 1, 2), np.datetime64(DAYS[1])])
def test_a_date_names_its_class_in_any_type(dtype, key):
    sampler = RandomOverSampler(sampling_strategy={key: 50}, shrinkage={key: 1})
    sampler.fit_resample(X, np.array(DAYS, dtype)[y])
    assert y[children(sampler)[0]].tolist() == [1] * 30


def test_a_pandas_series_of_nanoseconds_has_times_as_classes():
    pd = pytest.importorskip("pandas")
    sampler = SMOTE(sampling_strategy={pd.Timestamp(DAYS[1]): 50})
    sampler.fit(X, pd.Series(np.array(DAYS, "M8[ns]")[y]))
    assert sampler.sampling_strategy_ == {pd.Timestamp(DAYS[1]): 30}


def test_a_time_that_differs_by_a_nanosecond_names_no_class():
    key = np.datetime64(DAYS[1], "ns") + np.timedelta64(1, "ns")
    with pytest.raises(ValueError, match="not present in y"):
        SMOTE(sampling_strategy={key: 50}).fit(X, np.array(DAYS, "M8[ns]")[y])


def test_constant_classes_a_subnormal_apart():
    tiny = y[:, None] * np.full(4, 1e-310)
    made, labels = SMOTE().fit_resample(tiny, y)
    assert same_bits(made, labels[:, None] * np.full(4, 1e-310))


@pytest.mark.parametrize("count", [10**13, 10**30])
def test_an_absurd_epoch_is_refused_at_once(count):
    with pytest.raises(MemoryError, match=r"An epoch would have [\d,]+ rows"):
        SMOTE(sampling_strategy={1: count}).batches(X, y, 8)


@pytest.mark.parametrize(
    "sampler", [SMOTE(k_neighbors=19), EditedNearestNeighbours(n_neighbors=19)]
)
def test_more_neighbours_than_memory_holds_are_refused(sampler, monkeypatch):
    monkeypatch.setattr(limits, "host_memory", lambda: 10_000)
    with pytest.raises(MemoryError, match="19 neighbours for each of"):
        sampler.fit_resample(X, y)


@pytest.mark.parametrize("k", [1, 2, 4, 50])
@pytest.mark.filterwarnings("ignore:.*would remove every row")
def test_the_mode_is_the_lowest_of_the_commonest_classes(k):
    sampler = EditedNearestNeighbours(sampling_strategy="all", n_neighbors=k, kind_sel="mode")
    sampler.fit_resample(X, y)
    modes = [np.bincount(y[rows]).argmax() for rows in nearest(X, k)]
    kept = (modes == y) | ~np.isin(y, y[modes == y])
    assert sorted(sampler.sample_indices_) == np.flatnonzero(kept).tolist()


def test_borderline_2_searches_all_rows_once_for_all_classes(monkeypatch):
    pools, search = [], NeighborIndex.search
    monkeypatch.setattr(NeighborIndex, "search", lambda *a: pools.extend(a[1]) or search(*a))
    rows, labels = imbalanced((60, 30, 30, 30, 30))
    sampler = BorderlineSMOTE(kind="borderline-2", random_state=0)
    sampler.fit_resample(rows, labels)
    seed, neighbor, _ = children(sampler)
    assert len(pools) == 2  # one for the rows in danger, and one for their neighbours
    assert (nearest(rows, 5, seed) == neighbor[:, None]).any(axis=1).all()


def scattered(n, d, top):
    """Sparse whole numbers up to ``top``, three a row, so that most distances tie."""
    rng = np.random.default_rng(0)
    cells = rng.integers(1, top + 1, 3 * n) * rng.choice([-1.0, 1.0], 3 * n)
    return sparse.csr_array((cells, rng.integers(0, d, 3 * n), np.arange(n + 1) * 3), (n, d))


@pytest.mark.parametrize("top", [1, 3, 290, 10**6])
@pytest.mark.parametrize("counts", [(901, 900), (300, 40, 3, 150)])
def test_sparse_counts_have_exact_neighbours_without_a_scan(counts, top, monkeypatch):
    if top <= 3:
        monkeypatch.setattr(SparseSpace, "scanner", lambda *_: pytest.fail("A pool was scanned."))
    labels = imbalanced(counts)[1]
    matrix = scattered(len(labels), 100, top)[np.arange(len(labels)) % 800]
    sampler = SMOTE(sampling_strategy="3000%", small_classes="shrink", random_state=0)
    sampler.fit_resample(matrix, labels)
    seed, neighbor, _ = children(sampler)
    for label in range(1, len(counts)):
        rows, own = np.flatnonzero(labels == label), labels[seed] == label
        expected = rows[nearest(matrix[rows].toarray(), 5)][rows.searchsorted(seed[own])]
        assert (expected == neighbor[own, None]).any(axis=1).all()


def test_empty_sparse_columns_cost_the_search_nothing():
    matrix = scattered(len(y), 2**22, 3) / 7
    tracemalloc.start()
    try:
        made, _ = SMOTE(random_state=0).fit_resample(matrix, y)
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**22
    finally:
        tracemalloc.stop()
    stored = np.unique(matrix.indices)
    expected, _ = SMOTE(random_state=0).fit_resample(matrix[:, stored].toarray(), y)
    assert np.array_equal(made[:, stored].toarray(), expected)


def test_empty_sparse_columns_are_not_made_dense_for_their_spread():
    widths = []

    class Columns(sparse.csc_array):
        def toarray(self):
            widths.append(self.shape[1])
            return super().toarray()

    class Rows(sparse.csr_array):
        def tocsc(self):
            return Columns(super().tocsc())

    matrix = scattered(40, 5000, 3)
    expected = statistics.spreads(matrix.toarray(), "standard", Cpu())
    assert same_bits(statistics.spreads(Rows(matrix), "standard", Cpu()), expected)
    assert 0 < sum(widths) <= matrix.nnz


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32])
def test_gathering_and_scaling_in_tiles_changes_no_bit(dtype, monkeypatch):
    sampler, rows = SMOTE(scale="standard", random_state=0), (X * 50).astype(dtype)
    expected, _ = sampler.fit_resample(rows, y)
    monkeypatch.setattr(cpu, "_CELLS_AT_ONCE", 0)
    monkeypatch.setattr(Cpu, "tile", 64)
    assert same_bits(sampler.fit_resample(rows, y)[0], expected)


def test_an_unaligned_array_is_not_copied_for_each_batch():
    X, y = imbalanced((60_000, 50), d=8)
    shifted = np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    batches = iter(SMOTE(random_state=0).batches(shifted, y, 64))
    first = next(batches)[0]
    tracemalloc.start()
    try:
        next(batches)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 10
    assert same_bits(first, next(iter(SMOTE(random_state=0).batches(X, y, 64)))[0])
