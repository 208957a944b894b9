"""The other under-samplers against brute force, on ties, mixed tables and awkward input."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold

import gpusmote as g
from gpusmote.pipeline import make_pipeline
from gpusmote.samplers.cleaning import Cleaner
from tests.dependencies import optional
from tests.samplers.helpers import SAMPLERS, blobs, enn_kept, same_bits, squared, tomek_kept, vote

pd = optional("pandas")
pytestmark = pytest.mark.filterwarnings("ignore:.*(would remove every row|shortlisted fewer)")

BY_DISTANCE = ["RepeatedENN", "AllKNN", "NCR", "OSS", "CNN", "NearMiss1", "NearMiss2", "NearMiss3"]
EVERY = [*BY_DISTANCE, "Hardness", "Centroids", "Medoids"]
with_ties = pytest.mark.parametrize("steps", [0.5, 2, 6, 1e9])


def coarse(counts, steps, gap=1.2):
    X, y = blobs(counts, 3, gap)
    return np.rint(X * steps), y


def kept(sampler, X, y):
    sampler.fit_resample(X, y)
    return sampler.provenance_.seed.tolist()


def edited_in_rounds(X, y, classes, sizes, kind):
    rows, fewest = np.arange(len(y)), np.bincount(y).min()
    for k in sizes:
        before = len(rows)
        rows = rows[enn_kept(squared(X[rows]), y[rows], classes, k, kind)]
        if np.bincount(y[rows])[classes].min() < fewest or (len(rows), k) == (before, sizes[-1]):
            break
    return rows.tolist()


@with_ties
@pytest.mark.parametrize("kind", ["all", "mode"])
@pytest.mark.parametrize("counts", [(300, 40), (200, 15, 150)])
def test_rounds_of_editing_follow_the_rule_for_ties(counts, kind, steps):
    X, y = coarse(counts, steps)
    classes = [0, 2][: len(counts) - 1]
    repeated = g.RepeatedEditedNearestNeighbours(n_neighbors=4, kind_sel=kind)
    assert kept(repeated, X, y) == edited_in_rounds(X, y, classes, [4] * 100, kind)
    growing = g.AllKNN(n_neighbors=5, kind_sel=kind)
    assert kept(growing, X, y) == edited_in_rounds(X, y, classes, [1, 2, 3, 4, 5], kind)


def test_erosion_goes_on_past_the_end_of_every_list():
    X = np.append(2.1 ** np.arange(200), [-0.1, -0.2])[:, None]
    y = np.repeat([0, 1], [200, 2])
    sampler = g.RepeatedEditedNearestNeighbours(n_neighbors=2)
    assert kept(sampler, X, y) == edited_in_rounds(X, y, [0], [2] * 100, "all")
    assert sampler.n_iter_ == 100


@pytest.mark.parametrize("name", ["RepeatedENN", "AllKNN", "NCR"])
@pytest.mark.parametrize("steps", [1, 3])
def test_cleaning_keeps_the_same_rows_in_any_order(name, steps):
    X, y = coarse((300, 40, 90), steps)
    order = np.random.default_rng(0).permutation(len(y))
    first = sorted(kept(SAMPLERS[name](), X, y))
    assert sorted(order[kept(SAMPLERS[name](), X[order], y[order])]) == first
    assert len(first) < len(y)


def test_a_round_that_would_empty_a_class_leaves_it_and_is_the_last():
    X, y = np.c_[[0.0, 1, 2, 10, 11, 12]], np.array([1, 0, 1, 0, 1, 0])
    sampler = g.RepeatedEditedNearestNeighbours(sampling_strategy=[0], n_neighbors=1)
    with pytest.warns(UserWarning, match="every row of class 0") as caught:
        assert kept(sampler, X, y) == [1, 3, 5, 0, 2, 4]
    assert sampler.n_iter_ == 1 and caught[0].filename == __file__


def test_a_rule_cannot_take_rows_from_a_class_that_is_not_to_be_cleaned():
    class Careless(Cleaner):
        sampling_strategy = "majority"

        def rejected_rows(self, problem):
            return np.arange(60)

    X, y = blobs()
    assert kept(Careless(), X, y) == [row for row in range(len(y)) if row >= 60 or y[row]]


def condensed(distances, y, code, seeds, k, grows):
    """Hart's rule, one row at a time."""
    counts = np.where(np.arange(y.max() + 1) == code, np.inf, np.bincount(y))
    store, stored = [*np.flatnonzero(y == counts.argmin()), *seeds], list(seeds)
    for row in np.setdiff1d(np.flatnonzero(y == code), seeds):
        order = np.lexsort((y[store] != code, distances[row, store]))
        if vote(sorted(y[store][order[:k]])) != code:
            stored.append(row)
            store += [row] * grows
    return stored


@with_ties
@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("strategy", ["auto", "all"])
def test_condensing_in_blocks_gives_the_sequential_result(strategy, k, steps):
    X, y = coarse((700, 60, 120), steps, gap=0.5)
    params = {"sampling_strategy": strategy, "n_neighbors": k, "n_seeds_S": 2, "random_state": 0}
    found, distances = np.array(kept(g.CondensedNearestNeighbour(**params), X, y)), squared(X)
    classes = [0, 2] if strategy == "auto" else [0, 1, 2]

    def expected(grows):
        return np.concatenate(
            [
                condensed(distances, y, code, found[y[found] == code][:2], k, grows)
                if code in classes
                else np.flatnonzero(y == code)
                for code in range(3)
            ]
        )

    assert_array_equal(found, expected(True))
    rows = expected(False)
    rows = rows[tomek_kept(distances[np.ix_(rows, rows)], y[rows], classes)]
    assert kept(g.OneSidedSelection(**params), X, y) == rows.tolist()


@pytest.mark.parametrize("kind", [g.CondensedNearestNeighbour, g.OneSidedSelection])
def test_seeds_are_distinct_and_may_outnumber_the_class(kind):
    X, y = blobs((30, 5), gap=9)
    assert sorted(kept(kind(n_seeds_S=99, random_state=0), X, y)) == list(range(35))


@with_ties
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, lambda X: X + 2.0**40])
def test_near_miss_gives_a_tie_to_the_earlier_row(version, wrap, steps):
    X, y = coarse((300, 40), steps)
    rows = np.flatnonzero(y == 0)
    distances = np.sort(cdist(X[rows], X[y == 1]), axis=1)
    total = (distances[:, :3] if version == 1 else distances[:, -3:]).sum(axis=1)
    expected = rows[total.argsort(kind="stable")[:40]].tolist()
    assert kept(g.NearMiss(version=version), wrap(X), y)[:40] == expected


def test_near_miss_says_what_to_do_with_too_few_rows():
    X, y = blobs((30, 2))
    with pytest.raises(ValueError, match=r"^n_neighbors=3 .* class 1 has 2.*classes='shrink'\.$"):
        g.NearMiss().fit_resample(X, y)
    assert kept(g.NearMiss(small_classes="shrink"), X, y) == kept(g.NearMiss(n_neighbors=2), X, y)
    with pytest.warns(UserWarning, match="Raise n_neighbors_ver3"):
        assert len(kept(g.NearMiss(version=3, sampling_strategy={0: 9}, n_neighbors=2), X, y)) < 11
    wider = g.NearMiss(version=3, sampling_strategy={0: 9}, n_neighbors=2, n_neighbors_ver3=99)
    assert len(kept(wider, X, y)) == 11


def test_tied_hardness_favours_no_part_of_the_file_and_takes_text_labels():
    X, y = np.zeros((1100, 1)), np.repeat(["many", "few"], [1000, 100])
    sampler = g.InstanceHardnessThreshold(
        estimator=DummyClassifier(strategy="uniform"), cv=KFold(2, shuffle=True), random_state=0
    )
    rows = np.array(kept(sampler, X, y))
    assert y[rows].tolist() == ["few"] * 100 + ["many"] * 100
    assert 400 < rows[100:].mean() < 600


def test_more_folds_than_rows_are_refused():
    X, y = blobs((4, 2))
    with pytest.raises(ValueError, match=r"cv=5 needs .* has 4\. Lower cv"):
        g.InstanceHardnessThreshold().fit_resample(X, y)
    assert len(kept(SAMPLERS["Hardness"](), X, y)) == 4


@pytest.mark.parametrize("scale", [None, "standard"])
def test_a_centre_is_its_clusters_mean_and_is_traced_to_its_nearest_row(scale):
    X, y = blobs((200, 12))
    X = X * [1, 50, 0.1, 1] + [0, 1000, 0, 0]
    sampler = g.ClusterCentroids(random_state=0, scale=scale)
    made, labels = sampler.fit_resample(X, y)
    rows, unit = np.flatnonzero(y == 0), X.std(axis=0) if scale else 1
    assert_allclose(
        made[:12], [X[rows][sampler.estimator_.labels_ == c].mean(0) for c in range(12)]
    )
    p = pickle.loads(pickle.dumps(sampler)).provenance_
    assert_array_equal(p.seed[:12], rows[cdist(made[:12] / unit, X[rows] / unit).argmin(axis=1)])
    assert_array_equal(p.synthetic, labels == 0)
    assert same_bits(made[12:], X[y == 1]) and not hasattr(sampler, "sample_indices_")


def test_centres_keep_each_columns_type_and_range():
    X, y = blobs((200, 12))
    counts = np.where(X[:, 0] > 1, 7, 0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.rint(X[:, 1] * 9), "D")
    frame = pd.DataFrame({"n": counts, "share": counts / 0.7, "when": days, "x": X[:, 2]})
    frame = frame.astype({"n": "uint8", "x": "float32"})
    sampler = g.ClusterCentroids(random_state=0, scale="standard")
    made, _ = sampler.fit_resample(frame, y)
    means = frame[y == 0].groupby(sampler.estimator_.labels_).mean()
    assert made.dtypes.equals(frame.dtypes) and made["share"].min() == 0
    assert_array_equal(made["n"][:12], means["n"].round())
    assert (made["when"][:12] - means["when"]).abs().max() < pd.Timedelta("1s")


def test_sparse_rows_get_real_rows_unless_centres_are_asked_for():
    X, y = blobs((90, 8), d=40)
    X *= np.random.default_rng(0).random(X.shape) < 0.05
    sampler = g.ClusterCentroids(random_state=0)
    made, _ = sampler.fit_resample(sparse.csr_array(X), y)
    assert sampler.voting_ == "hard" and not sampler.provenance_.synthetic.any()
    assert_array_equal(made.toarray(), X[sampler.provenance_.seed])

    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 0)).assign(dense=np.float32(y + X[:, 0]))
    made, _ = sampler.set_params(voting="soft").fit_resample(frame, y)
    assert made.dtypes.equals(frame.dtypes)
    assert_allclose(made[:8].to_numpy(float), sampler.estimator_.cluster_centers_, atol=1e-6)


def test_a_clusterer_with_no_centres_is_named():
    with pytest.raises(ValueError, match="AgglomerativeClustering has no cluster_centers_"):
        g.ClusterCentroids(estimator=AgglomerativeClustering()).fit_resample(*blobs())


@pytest.mark.parametrize("name", ["NearMiss1", "Hardness", "Centroids", "Medoids"])
def test_a_class_may_be_asked_for_no_rows(name):
    _, labels = SAMPLERS[name](sampling_strategy={0: 0, 2: 1}).fit_resample(*blobs())
    assert np.bincount(labels).tolist() == [0, 20, 1]


@pytest.mark.parametrize("levels", [3, 70])
@pytest.mark.parametrize("name", BY_DISTANCE)
def test_text_is_measured_like_its_indicators(name, levels):
    X, y = blobs((160, 40))
    town = np.random.default_rng(1).integers(0, levels, len(y))
    frame = pd.DataFrame(X).assign(town=[f"town {number}" for number in town])
    indicators = np.eye(levels)[town] * np.median(X[y == 1].std(axis=0)) / np.sqrt(2)
    sampler = SAMPLERS[name](scale=None)
    assert kept(sampler, frame, y) == kept(sampler, np.c_[X, indicators], y)


@pytest.mark.parametrize("name", EVERY)
def test_text_ids_and_gaps_come_from_the_seed(name):
    X, y = blobs()
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.2, np.nan, X), columns=list("abcd"))
    frame = frame.assign(town=rng.choice(["Ayr", "Bath"], len(y)), id=np.arange(len(y)) * 1e6)
    frame["n"] = pd.Series(rng.integers(0, 3, len(y)) * 2, dtype="Int16").mask(frame["a"] > 1)
    with pytest.raises(ValueError, match="missing='keep'"):
        SAMPLERS[name](exclude=["id"]).fit_resample(frame, y)
    sampler = SAMPLERS[name](exclude=["id"], missing="keep")
    made, _ = sampler.fit_resample(frame, y)
    seeds = frame.iloc[sampler.provenance_.seed].reset_index(drop=True)
    copied = ["town", "id"] if name == "Centroids" else frame.columns
    pd.testing.assert_frame_equal(made[copied], seeds[copied])
    pd.testing.assert_frame_equal(made.isna(), seeds.isna())
    measured = frame.drop(columns="id")
    assert kept(SAMPLERS[name](missing="keep"), measured, y) == sampler.provenance_.seed.tolist()


@pytest.mark.parametrize("where", ["minority", "majority", "every row", "tied"])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, "gpu"])
def test_the_farthest_rows_are_exact_beside_sentinels_and_offsets(request, where, wrap):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, 4)), np.arange(700) < 100
    if where == "tied":
        X = X.round() / 3
    else:
        X[{"minority": 0, "majority": 300, "every row": slice(None)}[where], 1] += 999_999_999
    farthest = np.sort(((X[~y, None] - X[y]) ** 2).sum(axis=2), axis=1)[:, -3:]
    expected = 100 + np.sqrt(farthest).sum(axis=1).argsort(kind="stable")[:100]
    wrap = request.getfixturevalue("cupy").asarray if wrap == "gpu" else wrap
    assert kept(g.NearMiss(version=2), wrap(X), y)[:100] == expected.tolist()


@pytest.mark.parametrize("name", EVERY)
def test_ties_gaps_and_scales_on_a_gpu(cupy, name):
    X, y = coarse((120, 25, 40), 3)
    X[::7, 1] = np.nan
    params = {"missing": "keep", "scale": "standard", "exclude": [2]}
    expected, _ = SAMPLERS[name](device="cpu", **params).fit_resample(X, y)
    assert same_bits(SAMPLERS[name](**params).fit_resample(cupy.asarray(X), y)[0].get(), expected)


def test_a_function_runs_in_a_pipelines_fit_on_any_data():
    texts, y = ["spam", "", "ham", ""], [1, 0, 0, 0]

    def without_blanks(X, y):
        return [text for text in X if text], [
            label for text, label in zip(X, y, strict=True) if text
        ]

    sampler = g.FunctionSampler(func=without_blanks, validate=False)
    model = make_pipeline(sampler, DummyClassifier()).fit(texts, y)
    assert model.predict_proba(texts).tolist() == [[0.5, 0.5]] * 4
    with pytest.raises(ValueError, match="validate=False"):
        g.FunctionSampler().fit_resample(np.eye(2), np.ones((2, 2)))


def test_a_function_sampler_with_no_function_returns_copies():
    given = blobs((5, 3))
    for output, array in zip(g.FunctionSampler().fit_resample(*given), given, strict=True):
        assert np.array_equal(output, array)
        assert not np.shares_memory(output, array)
