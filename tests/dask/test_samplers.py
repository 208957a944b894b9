"""The random samplers, and those for other targets, give the single-machine rows."""

import numpy as np
import pytest
from scipy import sparse

import gpusmote as g

from .helpers import assert_as_on_one_machine, da, dask, data, dd, in_parts, lazy, mixed, pd

pytestmark = pytest.mark.needs("dask")


@pytest.mark.parametrize("source", [int, np.random.RandomState])
@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (g.RandomOverSampler, {}),
        (g.RandomOverSampler, {"sampling_strategy": "150%"}),
        (g.RandomOverSampler, {"shrinkage": 0.5}),
        (g.RandomOverSampler, {"shrinkage": {1: 0, 2: 2, 3: 1}}),
        (g.RandomUnderSampler, {}),
        (g.RandomUnderSampler, {"sampling_strategy": {0: 290, 2: 0}}),
        (g.RandomUnderSampler, {"sampling_strategy": "majority", "replacement": True}),
    ],
)
def test_random_samplers(kind, params, source):
    X, y = data(dtype=np.float32)
    assert_as_on_one_machine(X, y, *lazy(X, y, 37), lambda: kind(random_state=source(3), **params))


def test_shrinkage_on_a_frame_and_its_refusal_of_text(client):
    table = mixed()
    X, y = table[["a", "size"]], table["label"]
    parts = in_parts(table, [0, 100, 405])

    def make():
        return g.RandomOverSampler(shrinkage=1, random_state=0)

    assert_as_on_one_machine(X, y, parts[["a", "size"]], parts["label"], make)
    with pytest.raises(TypeError, match=r"with shrinkage.*'town'"):
        make().fit_resample(parts[["a", "town"]], parts["label"])


@pytest.mark.parametrize("kind", [g.RandomOverSampler, g.RandomUnderSampler])
def test_a_series_of_text(kind):
    table = mixed()
    parts = in_parts(table, [0, 100, 405])
    assert_as_on_one_machine(
        table["town"], table["label"], parts["town"], parts["label"], lambda: kind(random_state=0)
    )


def test_an_array_beside_a_series_is_under_sampled():
    X, y = data()
    y = pd.Series(y, index=np.arange(len(y)) * 2, name="label")
    assert_as_on_one_machine(
        X,
        y,
        da.from_array(X, 50),
        dd.from_pandas(y, 3),
        lambda: g.RandomUnderSampler(random_state=0),
    )


def test_kept_rows_can_be_joined_to_their_labels_though_index_labels_repeat():
    table = mixed().set_axis(np.arange(405) % 50)
    parts = in_parts(table, range(0, 451, 50))
    sampler = g.RandomUnderSampler(sampling_strategy={"ok": 200}, random_state=0)
    X_out, y_out = sampler.fit_resample(parts.drop(columns="label"), parts["label"])
    assert X_out.npartitions > 1 and len(X_out) == len(y_out) == 305
    found = X_out.assign(label=y_out).compute()
    pd.testing.assert_frame_equal(found, table.iloc[sampler.sample_indices_])


def test_the_tasks_that_deal_rows_do_not_grow_as_the_square_of_the_partitions(monkeypatch):
    monkeypatch.setattr("gpusmote.dask.rows._MOST_OUTPUTS", 4)
    sizes = []
    for n in (16, 64):
        X, y = data((300 * n, 10), 1)
        sampler = g.RandomUnderSampler(sampling_strategy={0: 300 * n - 10}, random_state=0)
        X_out, _ = sampler.fit_resample(da.from_array(X, 300), y)
        np.testing.assert_array_equal(X_out.compute(), X[sampler.sample_indices_])
        sizes.append(len(X_out.dask))
    assert sizes[1] < 8 * sizes[0]


def test_a_class_too_large_to_copy_from_is_refused(client):
    y = np.repeat([0, 1], [60_000, 40_000])
    with pytest.raises(MemoryError, match="must fit in one worker"):
        g.RandomOverSampler().fit_resample(da.zeros((len(y), 2000), chunks=(5000, -1)), y)


@pytest.mark.parametrize("bins", ["auto", [1, 3, 9]])
def test_smoter(bins, client):
    table = mixed().drop(columns="label")
    table["price"] = np.exp(table["a"] / 3).astype(np.float32)
    parts = in_parts(table, [0, 100, 100, 405])

    def make():
        return g.SMOTER(bins, random_state=0, exclude="id", missing="keep", small_classes="shrink")

    X, y = table.drop(columns="price"), table["price"]
    assert_as_on_one_machine(X, y, parts.drop(columns="price"), parts["price"], make)


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_mlsmote_whose_labels_overlap(kind):
    X, _ = data()
    y = np.random.default_rng(1).random((len(X), 5)) < [0.6, 0.1, 0.5, 0.12, 0.08]
    if kind == "array":
        spread = lazy(X, y)
    else:
        X, y = pd.DataFrame(X).assign(c=pd.Categorical(X[:, 0] > 0)), pd.DataFrame(y * 1)
        spread = in_parts(X, [0, 100, 405]), in_parts(y, [0, 300, 405])
    assert_as_on_one_machine(
        X, y, *spread, lambda: g.MLSMOTE(random_state=0, sampling_strategy="300%")
    )


def test_sparse_labels_are_refused_with_advice_that_works():
    X, y = data()
    y = sparse.csr_array(np.eye(4)[y])
    with pytest.raises(TypeError, match=r"y\.toarray\(\)"):
        g.MLSMOTE().fit_resample(da.from_array(X), y)
    assert dask.is_dask_collection(g.MLSMOTE().fit_resample(da.from_array(X), y.toarray())[1])
