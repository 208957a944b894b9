"""SMOTE on arrays: its definition, its draws and its parameters."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.neighbors import NearestNeighbors

from gpusmote import SMOTE
from gpusmote.devices import Block, Cpu, Parents, rng
from tests.reference import imbalanced, nearest, same_bits


def run(X, y, **params):
    """The new rows and their seeds, neighbours and steps."""
    sampler = SMOTE(**{"random_state": 0, **params})
    X_res, _ = sampler.fit_resample(X, y)
    return np.asarray(X_res)[len(X) :], *(column[len(X) :] for column in sampler.provenance_[:3])


def one_pair(seed, neighbor, step):
    block = Block(np.array([seed, neighbor], float), "float64")
    parents = Parents(*(np.array([value]) for value in (0, 1, step, 0)))
    return block, parents, np.empty((1, 2))


def test_a_row_by_hand():
    block, parents, out = one_pair((1, 1), (3, 2), 0.25)
    Cpu().interpolate(block, parents, out)
    assert out.tolist() == [[1.5, 1.25]]


def test_a_midpoint_by_hand():
    block, parents, out = one_pair((1, 0), (0, 1), 0.5)
    Cpu().interpolate(block, parents, out)
    assert (out**2).sum() == 0.5
    Cpu().adjust(block, parents, Cpu().cosine_factor(block, parents), None, out)
    assert (out**2).sum() == pytest.approx(1)


def test_a_blend_of_no_length_is_the_seed():
    block, parents, out = one_pair((1, 0), (-3, 0), 0.25)
    Cpu().adjust(block, parents, Cpu().cosine_factor(block, parents), None, out)
    assert out.tolist() == [[1, 0]]


def test_the_generator_is_splitmix64():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert rng.words(1234567, np.arange(3)).tolist() == published


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_definition(dtype):
    X, y = imbalanced((50, 300, 20), dtype=dtype)
    X.setflags(write=False)
    sampler = SMOTE(random_state=1, k_neighbors=4)
    X_res, y_res = sampler.fit_resample(X, y)
    assert same_bits(X_res[: len(X)], X)
    assert y_res.tolist() == [*y, *[0] * 250, *[2] * 280]
    assert sampler.sampling_strategy_ == {0: 250, 2: 280}
    assert (sampler.device_, sampler.engine_) == ("cpu", "native")

    seed, neighbor, step, synthetic = sampler.provenance_
    assert_array_equal(synthetic, np.arange(len(X_res)) >= len(X))
    assert_array_equal(step > 0, synthetic)
    assert (step[synthetic] * 2**24 % 2 == 1).all() and step.max() < 1
    wide = X.astype(np.promote_types(dtype, np.float32))
    made = wide[seed] + step[:, None].astype(wide.dtype) * (wide[neighbor] - wide[seed])
    assert same_bits(X_res, made.astype(dtype))
    for label in (0, 2):
        rows, new = np.flatnonzero(y == label), synthetic & (y_res == label)
        allowed = rows[nearest(X[rows], 4)][rows.searchsorted(seed[new])]
        assert (allowed == neighbor[new, None]).any(axis=1).all()


def test_draws_are_even_and_independent():
    X, y = imbalanced((40, 40, 60_040), d=2)
    _, seed, neighbor, step = run(X, y)
    rows = np.flatnonzero(y == 0)
    slot = rows.searchsorted(seed[:60_000])
    rank = (rows[nearest(X[rows], 5)][slot] == neighbor[:60_000, None]).argmax(axis=1)
    cells = (slot * 5 + rank) * 4 + (step[:60_000] * 4).astype(int)
    assert stats.chisquare(np.bincount(cells, minlength=800)).pvalue > 1e-3
    assert stats.kstest(step, "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(step[:60_000], step[60_000:])[0, 1]) < 0.02
    assert (slot == np.flatnonzero(y == 1).searchsorted(seed[60_000:])).mean() < 0.03


def test_sources_of_randomness():
    X, y = imbalanced()
    for make in (lambda s: s, np.random.default_rng, np.random.RandomState):
        first = run(X, y, random_state=make(3))[0]
        assert same_bits(first, run(X, y, random_state=make(3))[0])
        assert not same_bits(first, run(X, y, random_state=make(4))[0])
    np.random.seed(5)
    first, second = (run(X, y, random_state=None)[0] for _ in range(2))
    np.random.seed(5)
    assert same_bits(first, run(X, y, random_state=None)[0]) and not same_bits(first, second)


def test_threads_tiles_and_layout_change_no_bit(monkeypatch):
    X, y = imbalanced((3000, 700), d=12, dtype=np.float32)
    expected = run(X, y, n_jobs=1)[0]
    monkeypatch.setattr(Cpu, "tile", 999)
    monkeypatch.setattr(Cpu, "draw_rows", 77)
    for same in (X, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]):
        assert same_bits(run(same, y, n_jobs=3)[0], expected)
    assert same_bits(run(X.astype(">f4"), y)[0], expected.astype(">f4"))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "?"])
def test_whole_numbers_round_to_nearest_without_overflow(dtype):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [150, 20])
    X = np.frombuffer(rng.bytes(170 * 3 * 8), dtype)[: 170 * 3].reshape(170, 3)
    X = X.view("u1") > 127 if dtype == "?" else X
    made, seed, neighbor, step = run(X, y)
    assert made.dtype == X.dtype
    for row, a, b, t in zip(
        made.tolist(), X[seed].tolist(), X[neighbor].tolist(), step, strict=True
    ):
        for value, start, end in zip(row, a, b, strict=True):
            assert min(start, end) <= value <= max(start, end)
            slack = Fraction(1, 2) + Fraction(abs(end - start), 2**52)
            assert abs(value - start - Fraction(t) * (end - start)) <= slack


def test_ties_round_towards_the_seed():
    block = Block(np.array([[10, 13], [13, 10]]), "int64")
    out = np.empty((1, 2), np.int64)
    Cpu().interpolate(block, Parents(*(np.array([v]) for v in (0, 1, 0.5, 0))), out)
    assert out.tolist() == [[11, 12]]


@pytest.mark.parametrize("unit", ["datetime64[ns]", "timedelta64[s]"])
def test_timestamps_are_their_integers(unit):
    X, y = imbalanced()
    ticks = (X * 1e15).astype(np.int64) + 1_700_000_000_000_000_001
    assert same_bits(run(ticks.view(unit), y)[0], run(ticks, y)[0].view(unit))
    ticks.view(unit)[np.argmax(y == 1), 2] = "NaT"
    with pytest.raises(ValueError, match="column 2"):
        run(ticks.view(unit), y)


def test_bfloat16_is_float32_rounded():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    X, y = imbalanced(dtype=bfloat16)
    assert same_bits(run(X, y)[0], run(X.astype(np.float32), y)[0].astype(bfloat16))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_finite_parents_give_finite_children(dtype):
    X, y = imbalanced((100, 6), d=8)
    top = float(np.finfo(dtype).max)
    made, seed, neighbor, step = run((np.sign(X) * top).astype(dtype), y)
    expected = np.sign(X[seed]) + step[:, None] * (np.sign(X[neighbor]) - np.sign(X[seed]))
    assert_allclose(made.astype(float) / top, expected, atol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_scale_changes_the_search_and_not_the_units(scale):
    X, y = imbalanced(d=4)
    X *= [1, 1e4, 1e-3, 0]
    X[np.argmax(y == 0), 0] = np.nan
    spread = np.nanstd(X, 0) if scale == "standard" else stats.iqr(X, 0, nan_policy="omit")
    made, *parents = run(X, y, scale=scale)
    by_hand, *expected = run(X / np.where(spread > 0, spread, 1), y)
    assert_array_equal(parents, expected)
    assert_allclose(made, by_hand * spread, rtol=1e-9)


def test_cosine_searches_by_angle_and_blends_lengths():
    X, y = imbalanced(d=10)
    X *= np.random.default_rng(1).uniform(0.1, 10, (len(X), 1))
    lengths = np.linalg.norm(X, axis=1)
    made, seed, neighbor, step = run(X, y, metric="cosine")
    assert_array_equal(neighbor, run(X / lengths[:, None], y)[2])
    expected = lengths[seed] + step * (lengths[neighbor] - lengths[seed])
    assert_allclose(np.linalg.norm(made, axis=1), expected)
    X[np.argmax(y == 1)] = 0
    with pytest.raises(ValueError, match=f"Row {np.argmax(y == 1)} of X is all zeros"):
        run(X, y, metric="cosine")


def test_small_classes_can_shrink():
    X, y = imbalanced((200, 1, 3, 30))
    made, seed, neighbor, _ = run(X, y, small_classes="shrink")
    assert_array_equal(y[neighbor], np.repeat([1, 2, 3], [199, 197, 170]))
    assert (made[:199] == X[y == 1]).all()
    assert len(set(zip(seed[199:396], neighbor[199:396], strict=True))) == 6


@pytest.mark.parametrize(
    ("strategy", "counts"),
    [
        ("minority", [100, 30, 100]),
        ("not minority", [100, 100, 10]),
        ("not majority", [100, 100, 100]),
        ("all", [100, 100, 100]),
        ({2: 15, 0: 120}, [120, 30, 15]),
        (lambda y: {1: len(y)}, [100, 140, 10]),
        ("200%", [100, 90, 30]),
        ("0%", [100, 30, 10]),
    ],
)
def test_strategies(strategy, counts):
    _, y_res = SMOTE(sampling_strategy=strategy).fit_resample(*imbalanced((100, 30, 10)))
    assert np.bincount(y_res).tolist() == counts


@pytest.mark.parametrize("state", [0, np.random.RandomState(0)])
@pytest.mark.parametrize(("amount", "children"), [("200%", {2}), ("150%", {1, 2}), ("50%", {0, 1})])
def test_a_percentage_is_spread_over_distinct_seeds(amount, children, state):
    X, y = imbalanced()
    seed = run(X, y, sampling_strategy=amount, random_state=state)[1]
    assert len(seed) == 40 * int(amount[:-1]) // 100
    assert set(np.bincount(seed, minlength=len(y))[y == 1]) == children


@pytest.mark.parametrize(
    "names",
    [
        np.array(["no", "perhaps", "yes"]),
        np.array(["no", "perhaps", "yes"], object),
        np.array([b"a", b"b", b"c"]),
        np.array([-128, 0, 127], np.int8),
        np.array([-(2**62), 5, 2**62]),
        np.array([-1.0, 0.0, 7.0], np.float32),
        np.array(["2001", "2002", "2003"], "datetime64[D]"),
    ],
)
def test_labels_of_any_type(names):
    X, y = imbalanced((20, 90, 30))
    X_res, y_res = SMOTE(random_state=0, sampling_strategy={names[2]: 50}).fit_resample(X, names[y])
    X_codes, y_codes = SMOTE(random_state=0, sampling_strategy={2: 50}).fit_resample(X, y)
    assert same_bits(X_res, X_codes) and y_res.dtype == names.dtype
    assert_array_equal(y_res, names[y_codes])


def test_lists_come_back_as_lists():
    X, y = imbalanced()
    expected = tuple(a.tolist() for a in SMOTE(random_state=0).fit_resample(X, y))
    assert SMOTE(random_state=0).fit_resample(X.tolist(), y.tolist()) == expected


def test_a_neighbours_object_does_the_search():
    X, y = imbalanced()
    assert same_bits(run(X, y, k_neighbors=NearestNeighbors(n_neighbors=6))[0], run(X, y)[0])
    _, seed, neighbor, _ = run(X, y, k_neighbors=NearestNeighbors(n_neighbors=2, p=1))
    rows = np.flatnonzero(y == 1)
    second = np.abs(X[seed, None] - X[rows]).sum(axis=2).argsort(axis=1)[:, 1]
    assert_array_equal(neighbor, rows[second])


def test_a_fitted_sampler_pickles():
    sampler = SMOTE(random_state=0)
    sampler.fit_resample(*imbalanced())
    assert_array_equal(pickle.loads(pickle.dumps(sampler)).provenance_, sampler.provenance_)


_X, _Y = imbalanced((30, 8))


@pytest.mark.parametrize(
    ("X", "y", "params", "message"),
    [
        (_X[:0], _Y[:0], {}, "no rows"),
        ([], [], {}, "no rows"),
        (_X[:, :0], _Y, {}, "no columns"),
        (_X[:, 0], _Y, {}, "reshape"),
        (_X, _Y[1:], {}, "38 rows, but y has shape"),
        (_X, None, {}, "y must be"),
        (_X, _Y * 0, {}, "only one class"),
        (_X, np.where(_Y, np.nan, 1), {}, "no label in row"),
        (np.where(_Y[:, None], np.inf, _X), _Y, {}, f"row {_Y.argmax()}, column 0"),
        (_X.astype(complex), _Y, {}, "complex128"),
        (_X.astype(str), _Y, {}, "as text"),
        (_X, _Y, {"k_neighbors": 8}, "class 1 has 8"),
        (_X, _Y, {"k_neighbors": 0}, "'k_neighbors' parameter"),
        (_X, _Y, {"k_neighbors": 2.5}, "'k_neighbors' parameter"),
        (_X, _Y, {"device": "gpu"}, "device must be"),
        (_X, _Y, {"engine": "fast"}, "'engine' parameter"),
        (_X, _Y, {"scale": True}, "'scale' parameter"),
        (_X, _Y, {"n_jobs": 0}, "'n_jobs' parameter"),
        (_X, _Y, {"random_state": -1}, "random_state must be"),
        (_X, _Y, {"sampling_strategy": "majority"}, "sampling_strategy for over"),
        (_X, _Y, {"sampling_strategy": 1.5}, "sampling_strategy for over"),
        (_X, _Y, {"sampling_strategy": {1: 3}}, "already has 8"),
        (_X, _Y, {"sampling_strategy": {7: 50}}, r"not present in y: \[7\]"),
        (_X, _Y, {"sampling_strategy": {1: 20.5}}, "whole number"),
    ],
)
def test_bad_input_is_named(X, y, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SMOTE(**params).fit_resample(X, y)


@pytest.mark.parametrize("count", [10**13, 10**30])
def test_absurdly_many_rows_are_refused_with_their_size(count):
    with pytest.raises(MemoryError, match=r"rows and take [\d,.]+ [TP]iB"):
        SMOTE(sampling_strategy={1: count}).fit_resample(_X, _Y)
