"""MLSMOTE against the rule of its paper, worked out by brute force."""

import re
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from gpusmote import SMOTE, RandomUnderSampler
from gpusmote.samplers.mlsmote import MLSMOTE
from tests.samplers.helpers import blend, children, same_bits
from tests.samplers.label_sets import rows_with_copies, tagged

pytestmark = pytest.mark.filterwarnings("ignore:MLSMOTE's vote")


def paper(X, y, k):
    """Each seed, with its neighbours and the labels of its child."""
    counts = {label: int(count) for label, count in enumerate(y.sum(axis=0)) if count}
    ratios = {label: Fraction(max(counts.values()), count) for label, count in counts.items()}
    mean = sum(ratios.values()) / len(ratios)
    for label in (label for label, ratio in ratios.items() if ratio > mean):
        bag = np.flatnonzero(y[:, label])
        for seed in bag:
            others = bag[bag != seed]
            nearest = others[cdist(X[[seed]], X[others])[0].argsort(kind="stable")[:k]]
            voters = [seed, *nearest]
            yield seed, nearest, y[voters].sum(axis=0) > len(voters) / 2


def assert_follows_the_paper(X, y, k=5, **params):
    sampler = MLSMOTE(k_neighbors=k, random_state=0, **params)
    X_res, y_res = sampler.fit_resample(X, y)
    seeds, nearest, labels = zip(*paper(X, y, k), strict=True)
    assert_array_equal(children(sampler)[0], seeds)
    for seed, neighbor, allowed in zip(seeds, children(sampler)[1], nearest, strict=True):
        assert neighbor in (allowed if len(allowed) else [seed])
    assert same_bits(y_res, np.vstack([y, labels]).astype(y.dtype))
    assert same_bits(X_res[: len(X)], X)
    assert_allclose(X_res, blend(X, sampler.provenance_), atol=1e-12)
    return sampler


@pytest.mark.parametrize("k", [1, 2, 5, 8])
def test_unused_labels_and_rows_with_no_label(k):
    X, y = tagged(seed=k)
    assert not y.any(axis=1).all()
    assert dict(assert_follows_the_paper(X, y, k).sampling_strategy_) == {3: 14, 5: 9}


@pytest.mark.parametrize("seed", range(5))
def test_labels_of_few_rows_vote_among_those_that_there_are(seed):
    X, y = tagged([200, 120, *[100] * 20, 1, 2, 3, 4, 5, 6, 7], seed=seed)
    with pytest.raises(ValueError, match=r"label 22 has 1, label 23 has 2.*'shrink'"):
        MLSMOTE().fit_resample(X, y)
    assert len(assert_follows_the_paper(X, y, small_classes="shrink").sampling_strategy_) == 7


def test_more_voters_than_a_byte_counts():
    assert_follows_the_paper(*tagged([690, 680, 300], 700), k=280)


def test_yeast(shared_data):
    table = np.loadtxt(shared_data / "yeast.csv.gz", delimiter=",", skiprows=1)
    X, y = table[:, :-14], table[:, -14:]
    with pytest.warns(UserWarning, match="more than halves the share of some labels") as caught:
        sampler = assert_follows_the_paper(X, y)
    assert dict(sampler.sampling_strategy_) == {8: 178, 13: 34}
    (warning,) = caught
    found = re.search(r"label (\d+) falls from (\S+)% of label 8 to (\S+)%", str(warning.message))
    new_labels = sampler.fit_resample(X, y)[1][len(y) :][:178]
    shares = [part[:, int(found[1])].mean() for part in (y[y[:, 8] == 1], new_labels)]
    assert_allclose(shares, [float(found[2]) / 100, float(found[3]) / 100], atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_no_label_is_grown_past_the_largest():
    y = np.eye(4, dtype=int).repeat([100, 99, 101, 102], axis=0)
    X = tagged(n=len(y))[0]
    assert MLSMOTE().fit_resample(X, y)[1].sum(axis=0).tolist() == [102, 102, 101, 102]
    doubled = MLSMOTE(sampling_strategy="100%").fit_resample(X, y)[1]
    assert doubled.sum(axis=0).tolist() == [200, 198, 101, 102]


@pytest.mark.parametrize("shared", [0, 20, 40, 60])
def test_nor_is_one_that_gains_from_the_rows_of_another(shared):
    y = np.zeros((240, 3), int)
    y[:60, 0] = y[60 - shared : 120 - shared, 1] = y[140:, 2] = 1
    counts = MLSMOTE(random_state=0).fit_resample(tagged()[0], y)[1].sum(axis=0)
    assert counts.max() == 100 and counts.min() >= 80


@pytest.mark.parametrize(
    "kind",
    [
        *("paths", "paths in an array", "paths and a constant", "paths and a flag"),
        *("repeated rows", "small integers", "sparse counts"),
    ],
)
def test_a_copy_keeps_its_labels_and_any_other_row_gets_the_vote(kind):
    X, y = rows_with_copies(kind)
    sampler = MLSMOTE(sampling_strategy="500%", random_state=0)
    batch = next(iter(sampler.batches(X, y, 1000, shuffle=False)))
    X_res, y_res = sampler.fit_resample(X, y)
    assert_array_equal(batch[1], y_res)
    cells = X_res.toarray() if sparse.issparse(X) else np.asarray(X_res)
    seed, neighbor, _, synthetic = sampler.provenance_
    is_seed, is_neighbor = ((cells == cells[rows]).all(axis=1) for rows in (seed, neighbor))
    assert (is_seed & synthetic).sum() > 10
    assert_array_equal(y_res[is_seed], y[seed[is_seed]])
    assert_array_equal(y_res[is_neighbor & ~is_seed], y[neighbor[is_neighbor & ~is_seed]])
    others = ~(is_seed | is_neighbor)
    assert not others.any() or (y_res[others] != y[seed[others]]).any()


@pytest.mark.parametrize(
    ("counts", "rare"), [([49] * 7, []), ([30, 15, 10], [2]), ([70, 35, 14, 35, 14], [2, 4])]
)
def test_a_label_at_the_mean_ratio_is_not_rare(counts, rare):
    (X, y), sampler = tagged(counts), MLSMOTE()
    X_res, y_res = sampler.fit_resample(X, y)
    assert list(sampler.sampling_strategy_) == rare
    assert len(X_res) == len(y_res) == len(y) + y[:, rare].sum()


@pytest.mark.parametrize(
    ("strategy", "added"),
    [
        ("250%", {3: 35, 5: 22}),
        ("minority", {5: 141}),
        ("not majority", {1: 60, 2: 90, 3: 136, 5: 141}),
        ({2: 70, 5: 30}, {2: 10, 5: 21}),
        (lambda y: {5: y[:, 1].sum()}, {5: 81}),
    ],
)
def test_each_label_gets_its_rows_from_seeds_that_take_turns(strategy, added):
    (X, y), sampler = tagged(), MLSMOTE(sampling_strategy=strategy, random_state=0)
    y_res = sampler.fit_resample(X, y)[1]
    assert dict(sampler.sampling_strategy_) == added
    label_of = np.repeat(list(added), list(added.values()))
    assert y_res[np.arange(len(y), len(y_res)), label_of].all()
    for label in added:
        turns = np.bincount(children(sampler)[0][label_of == label], minlength=len(y))
        assert np.ptp(turns[y[:, label] == 1]) <= 1 and not turns[y[:, label] == 0].any()


def test_a_frames_labels_go_by_name_or_position():
    X, y = tagged()
    y = pytest.importorskip("pandas").DataFrame(y, columns=list("abcdef"))
    assert list(MLSMOTE().fit(X, y).sampling_strategy_) == ["d", "f"]
    sampler = MLSMOTE(sampling_strategy={"d": 20, 5: 10}).fit(X, y)
    assert dict(sampler.sampling_strategy_) == {"d": 6, "f": 1}
    for unused in ("e", 4):
        with pytest.raises(ValueError, match="not present in y"):
            MLSMOTE(sampling_strategy={unused: 20}).fit(X, y)


def test_stored_zeros_are_no_labels_and_stay_in_the_input():
    X, y = tagged()
    stored = sparse.csr_array(np.ones_like(y))
    stored.data[:] = y.ravel()
    y_res = MLSMOTE(random_state=0).fit_resample(X, stored)[1]
    assert same_bits(y_res.toarray(), MLSMOTE(random_state=0).fit_resample(X, y)[1])
    assert stored.nnz == y.size


def test_a_sparse_target_of_many_labels_is_never_dense():
    X, narrow = tagged()
    columns, (rows, labels) = np.arange(6) * 50_000, narrow.nonzero()
    y = sparse.csr_array((np.ones(len(rows)), (rows, columns[labels])), (len(X), 300_000))
    expected = MLSMOTE(random_state=0).fit_resample(X, narrow)[1]
    tracemalloc.start()
    try:
        y_res = MLSMOTE(random_state=0).fit_resample(X, y)[1]
        assert sum(part.nnz for _, part in MLSMOTE().batches(X, y, 100)) == expected.sum()
        with pytest.raises(ValueError, match="use MLSMOTE"):
            SMOTE().fit_resample(X, y)
        assert tracemalloc.get_traced_memory()[1] < y.shape[0] * y.shape[1] / 4
    finally:
        tracemalloc.stop()
    assert_array_equal(y_res[:, columns].toarray(), expected)
    assert y_res.nnz == expected.sum()


def test_each_epoch_has_the_labels_of_its_own_seeds():
    X, y = tagged([150, 90, 60, 9])
    labels = {seed: voted for seed, _, voted in paper(X, y, 5)}
    batches = MLSMOTE(sampling_strategy="150%", random_state=0).batches(X, y, 50)
    for _ in range(3):
        p = batches.provenance()
        expected = [labels[s] if new else y[s] for s, new in zip(p.seed, p.synthetic, strict=True)]
        assert_array_equal(np.concatenate([part for _, part in batches]), expected)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda y: y[:, 0], r"shape \(240,\).*MultiLabelBinarizer"),
        (lambda y: [np.flatnonzero(row).tolist() for row in y], "MultiLabelBinarizer"),
        (lambda y: y[:, :1], r"shape \(240, 1\)"),
        (lambda y: y.reshape(-1, 2, 3), r"shape \(240, 2, 3\)"),
        (lambda y: y.astype(str), "holds text"),
        (lambda y: 2 * y - 1, "has -1 in row 0"),
        (lambda y: np.vstack([y[1:], [0, 0, np.nan, 0, 0, 0]]), "has nan in row 239, column 2"),
        (lambda y: sparse.coo_array(np.vstack([y[1:], [0, 3] * 3])), "has 3 in row 239, column 1"),
        (lambda y: 0 * y, "no row has a label"),
    ],
)
def test_wrong_targets(change, expected):
    X, y = tagged()
    with pytest.raises(ValueError, match=expected):
        MLSMOTE().fit_resample(X, change(y))


@pytest.mark.parametrize("method", [SMOTE, RandomUnderSampler])
@pytest.mark.parametrize("container", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("fewest", [5, 6])
def test_class_samplers_advise_a_call_that_works(method, container, fewest):
    X, y = tagged([150, 90, 0, fewest])
    with pytest.raises(ValueError) as caught:
        method().fit_resample(X, container(y))
    call = re.search(r"use (MLSMOTE\(.*\))", str(caught.value))[1]
    assert ("shrink" in call) == (fewest == 5)
    assert len(eval(call).fit_resample(X, container(y))[0]) == len(X) + fewest


@pytest.mark.parametrize("kind", ["pandas", "pandas frame", "polars", "arrow", "booleans"])
def test_one_column_of_vectors_is_the_matrix(kind):
    pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
    X, y = tagged()
    given = {
        "pandas": pd.Series(list(y), name="tags"),
        "pandas frame": pd.DataFrame({"tags": y.tolist()}),
        "polars": pl.Series("tags", y),
        "arrow": pa.array(y.tolist()),
        "booleans": pa.array(y.astype(bool).tolist()),
    }[kind]
    sampler = MLSMOTE(sampling_strategy={3: 40, 5: 20}, random_state=0)
    X_expected, y_expected = sampler.fit_resample(X, y)
    batch = next(iter(sampler.batches(X, given, 1000, shuffle=False)))
    for X_res, y_res in (sampler.fit_resample(X, given), batch):
        assert type(y_res) is type(given) and same_bits(X_res, X_expected)
        cells = y_res["tags"] if kind == "pandas frame" else y_res
        assert_array_equal(
            np.stack(cells.to_list() if kind == "polars" else cells.tolist()), y_expected
        )


@pytest.mark.parametrize("lists", [[[0, 1], [2, 3]], [[0], [1]], [[0], [0, 1]]])
def test_a_column_of_lists_of_labels_is_not_taken_for_vectors(lists):
    pd = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        MLSMOTE().fit_resample(tagged()[0], pd.Series(lists * 120))


@pytest.mark.parametrize(("asked", "words"), [({4: 9}, "names labels"), ({3: 2}, "of label 3,")])
def test_errors_in_the_strategy_speak_of_labels(asked, words):
    with pytest.raises(ValueError, match=words):
        MLSMOTE(sampling_strategy=asked).fit_resample(*tagged())


def test_class_samplers_say_what_to_do_with_a_column_of_vectors():
    X, y = tagged()
    with pytest.raises(TypeError, match=r"numpy\.stack; for multilabel ones, use MLSMOTE"):
        SMOTE().fit_resample(X, pytest.importorskip("pandas").Series(list(y)))
