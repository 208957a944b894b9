"""With no ties, the other under-samplers keep imbalanced-learn's rows, in its order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import gpusmote as g
from tests.samplers.helpers import blobs

imblearn = pytest.importorskip("imblearn")
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(would remove every|shortlisted fewer|samples to be selected)"
)

MANHATTAN = NearestNeighbors(n_neighbors=4, metric="manhattan")
VOTER = KNeighborsClassifier(3, metric="manhattan", weights="distance")
DATA = {
    "two classes": blobs((400, 60), d=2, gap=0.9),
    "three classes": blobs((330, 50, 300), d=5, gap=0.8, seed=1),
    "wide, with two smallest": blobs((60, 300, 60), d=30, gap=0.4, seed=3),
}
every_table = pytest.mark.parametrize("table", DATA)


def both(name, X, y, seed=None, **params):
    """The fitted samplers and their rows: ours, then imbalanced-learn's."""
    for module in (g.under_sampling, imblearn.under_sampling):
        drawn = {} if seed is None else {"random_state": np.random.RandomState(seed)}
        sampler = getattr(module, name)(**params, **drawn)
        yield sampler, sampler.fit_resample(X, y)[0]


@every_table
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("RepeatedEditedNearestNeighbours", {}),
        ("RepeatedEditedNearestNeighbours", {"max_iter": 2, "n_neighbors": 5}),
        ("RepeatedEditedNearestNeighbours", {"kind_sel": "mode", "sampling_strategy": "all"}),
        ("RepeatedEditedNearestNeighbours", {"sampling_strategy": "majority", "n_neighbors": 6}),
        ("RepeatedEditedNearestNeighbours", {"n_neighbors": MANHATTAN}),
        ("AllKNN", {}),
        ("AllKNN", {"n_neighbors": 9, "allow_minority": True}),
        ("AllKNN", {"n_neighbors": 6, "kind_sel": "mode", "sampling_strategy": [0, 1]}),
        ("AllKNN", {"n_neighbors": MANHATTAN}),
        ("NeighbourhoodCleaningRule", {}),
        ("NeighbourhoodCleaningRule", {"n_neighbors": 1}),
        ("NeighbourhoodCleaningRule", {"n_neighbors": 4, "sampling_strategy": "all"}),
        ("NeighbourhoodCleaningRule", {"threshold_cleaning": 6.2}),
        ("NeighbourhoodCleaningRule", {"n_neighbors": MANHATTAN}),
        *(("NearMiss", {"version": version}) for version in (1, 2, 3)),
        *(("NearMiss", {"version": version, "n_neighbors": MANHATTAN}) for version in (1, 2, 3)),
        *(("NearMiss", {"version": version, "sampling_strategy": "all"}) for version in (1, 2, 3)),
        ("NearMiss", {"version": 3, "n_neighbors_ver3": MANHATTAN}),
        ("NearMiss", {"n_neighbors": 50, "sampling_strategy": {0: 7, 1: 30}}),
    ],
)
def test_methods_that_draw_nothing(name, params, table):
    X, y = DATA[table]
    (ours, found), (theirs, expected) = both(name, X, y, **params)
    if lost := set(y).difference(y[theirs.sample_indices_]):  # Ours spares such a class.
        found = found[~np.isin(y[ours.sample_indices_], list(lost))]
    assert_array_equal(found, expected)
    assert set(y[ours.sample_indices_]) == set(y)
    for attribute in ("n_iter_", "classes_to_clean_"):
        if hasattr(theirs, attribute):
            assert getattr(ours, attribute) == getattr(theirs, attribute)


@pytest.mark.parametrize(
    ("params", "neighbors"),
    [({}, 3), ({"sampling_strategy": "all", "n_neighbors": 2}, 3), ({"kind_sel": "mode"}, VOTER)],
)
def test_the_first_step_of_the_cleaning_rule(params, neighbors):
    X, y = DATA["three classes"]
    ours, theirs = (
        module.NeighbourhoodCleaningRule(
            edited_nearest_neighbours=module.EditedNearestNeighbours(**params) if params else None,
            n_neighbors=neighbors,
        )
        for module in (g.under_sampling, imblearn.under_sampling)
    )
    assert_array_equal(ours.fit_resample(X, y)[0], theirs.fit_resample(X, y)[0])
    assert_array_equal(
        ours.edited_nearest_neighbours_.provenance_.seed,
        theirs.edited_nearest_neighbours_.sample_indices_,
    )


def test_its_own_step_is_refused_with_the_way_out():
    step = imblearn.under_sampling.EditedNearestNeighbours()
    with pytest.raises(ValueError, match="imported from gpusmote"):
        g.NeighbourhoodCleaningRule(edited_nearest_neighbours=step).fit_resample(*blobs())


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("OneSidedSelection", {}),
        ("OneSidedSelection", {"n_neighbors": 3, "n_seeds_S": 5}),
        ("OneSidedSelection", {"n_neighbors": VOTER, "n_seeds_S": 5}),
        ("CondensedNearestNeighbour", {}),
        ("CondensedNearestNeighbour", {"n_neighbors": 2, "n_seeds_S": 3}),
        ("CondensedNearestNeighbour", {"n_neighbors": VOTER}),
        ("InstanceHardnessThreshold", {"estimator": LogisticRegression()}),
        (
            "InstanceHardnessThreshold",
            {"estimator": SGDClassifier("log_loss", alpha=0.1), "cv": 2},
        ),
        ("ClusterCentroids", {}),
        ("ClusterCentroids", {"voting": "hard", "sampling_strategy": {0: 9}}),
        ("ClusterCentroids", {"estimator": MiniBatchKMeans(random_state=1)}),
    ],
)
def test_a_random_state_instance_gives_the_same_rows(name, params):
    (_, found), (_, expected) = both(name, *blobs((150, 25, 70), gap=1.2), seed=0, **params)
    assert_allclose(found, expected, rtol=0, atol=1e-14)


def test_the_default_forest_keeps_as_many_of_its_rows_as_were_asked_for():
    X, y = blobs((150, 25), gap=2)
    (ours, found), (theirs, _) = both("InstanceHardnessThreshold", X, y, seed=0, cv=2)
    assert len(found) == 50 and set(ours.sample_indices_) < set(theirs.sample_indices_)


def _near_zero(X, y, limit):
    assert type(X) is np.ndarray and y.ndim == 1
    return X[abs(X[:, 0]) < limit], y[abs(X[:, 0]) < limit]


@pytest.mark.parametrize("form", ["array", "list", "pandas", "one-hot"])
def test_a_function_sampler_returns_the_same_containers(form):
    pd = pytest.importorskip("pandas")
    X, y = blobs()
    X, y = {
        "array": (X, y),
        "list": (X.tolist(), y.tolist()),
        "pandas": (pd.DataFrame(X).assign(n=3).add_prefix("x"), pd.Series(y, name="y", dtype="i1")),
        "one-hot": (X, np.eye(3, dtype=int)[y]),
    }[form]
    ours, theirs = (
        module.FunctionSampler(func=_near_zero, kw_args={"limit": 1}).fit_resample(X, y)
        for module in (g, imblearn)
    )
    for found, expected in zip(ours, theirs, strict=True):
        assert type(found) is type(expected) and len(found) < 120
        assert found.equals(expected) if form == "pandas" else np.array_equal(found, expected)
