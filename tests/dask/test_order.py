"""Each row stays beside its label, even where Dask gives rows in no fixed order."""

import gc

import numpy as np
import pytest

from gpusmote import SMOTE

from .helpers import da, dask, data, dd, labelled, lazy, pd

pytestmark = pytest.mark.needs("dask")


def test_data_that_changes_between_passes_is_refused():
    X, y = lazy(*data())
    shuffled = X.map_blocks(lambda part: np.random.default_rng().permutation(part), meta=X._meta)
    with pytest.raises(ValueError, match=r"another order.*persist"):
        SMOTE().fit_resample(shuffled, y)


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_a_change_of_two_rows_between_passes_is_refused(kind):
    (X, y), reads = data(), []

    def read(part):
        order = np.arange(len(part))
        if reads:
            order[[201, 202]] = 202, 201
        reads.append(len(part))
        return part.take(order, axis=0)

    if kind == "array":
        changing = da.from_array(X).map_blocks(read, meta=X[:0])
    else:
        table = pd.DataFrame(X)
        changing = dd.from_pandas(table, 1).map_partitions(read, meta=table[:0])
    with pytest.raises(ValueError, match="another order"):
        SMOTE().fit_resample(changing, y)


def assert_labels_kept(X, y, rows=3000):
    sampler = SMOTE(random_state=0)
    X_out, y_out = sampler.fit_resample(X, y)
    X_out, y_out = pd.DataFrame(X_out.compute()), y_out.compute()  # Each in a pass of its own.
    np.testing.assert_array_equal(X_out.iloc[:, -1] > 50, y_out)
    assert X_out.iloc[:rows, -1].nunique() == rows == (~sampler.provenance_.synthetic).sum()
    assert y_out.mean() == 0.5


def merged(table):
    return table.merge(dd.from_pandas(pd.DataFrame({"key": range(50)}), 3), broadcast=False)


SHUFFLES = {
    "merge": merged,
    "sort_values": lambda table: table.sort_values("key"),
    "set_index": lambda table: table.set_index("key"),
    "shuffle": lambda table: table.shuffle("key").repartition(npartitions=3),
    "groupby": lambda table: table.groupby("a").max(split_out=3).reset_index()[["a", "y"]],
}


@pytest.mark.parametrize("where", ["kept", "read again", "cluster"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_rows_keep_their_labels_after_a_shuffle(shuffle, where, request, monkeypatch):
    if where == "kept":
        monkeypatch.undo()
    elif where == "cluster":
        request.getfixturevalue("client")
    table = SHUFFLES[shuffle](dd.from_pandas(labelled(), 6))
    assert_labels_kept(table.drop(columns="y"), table["y"])


def test_a_second_call_does_not_meet_the_labels_of_the_first(client):
    table = merged(dd.from_pandas(labelled(), 6))
    first = SMOTE().fit_resample(table[["a"]], table["y"])
    assert_labels_kept(table[["a"]] + 1, table["y"].repartition(npartitions=2))
    assert_labels_kept(table[["a"]] + 2, table["y"])
    assert len(first[0]) == len(first[1])


def test_a_shuffle_is_stored_for_as_long_as_the_result(tmp_path):
    table = merged(dd.from_pandas(labelled(), 6))
    with dask.config.set(temporary_directory=str(tmp_path)):
        found = SMOTE().fit_resample(table[["a"]], table["y"])
    assert list(tmp_path.glob("gpusmote-*"))
    del found
    gc.collect()
    assert not list(tmp_path.glob("gpusmote-*"))


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_a_step_that_x_and_y_share_runs_once(kind, monkeypatch):
    monkeypatch.undo()

    def reorder(part):
        return part.take(np.random.default_rng().permutation(len(part)), axis=0)

    if kind == "array":
        table = da.from_array(labelled().to_numpy(), (500, 3)).map_blocks(reorder, dtype=float)
        assert_labels_kept(table[:, :2], table[:, 2])
    else:
        table = dd.from_pandas(labelled(), 6).map_partitions(reorder)
        assert_labels_kept(table[["a"]], table["y"])


@pytest.mark.parametrize("labels", ["lazy", "in memory"])
def test_unused_columns_are_not_read(labels):
    whole, asked = labelled(), set()

    def read(rows, columns=None):
        asked.update(columns or whole)
        return whole[rows][columns or list(whole)]

    table = dd.from_map(read, [slice(1000), slice(1000, None)], meta=whole[:0])
    assert_labels_kept(table[["a"]], table["y"] if labels == "lazy" else whole["y"])
    assert "a" in asked and "key" not in asked


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize(
    "split",
    [
        lambda table: (table[["a"]].values, table["y"].values),
        lambda table: (table[["a"]], table["y"].to_dask_array()),
        lambda table: (table[["a"]], table["y"].compute()),
    ],
    ids=["arrays", "frame and array", "labels in memory"],
)
def test_shuffles_of_their_own_are_refused_with_advice_that_works(split, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    table = merged(dd.from_pandas(labelled(), 6))
    with pytest.raises(ValueError, match=r"same shuffle.*\.persist\(\) on the table"):
        SMOTE().fit_resample(*split(table))
    assert_labels_kept(*split(table.persist()))


@pytest.mark.parametrize("index", ["kept", "reset", "repeated"])
def test_labels_that_were_not_sorted_with_x_are_refused_with_advice_that_works(index):
    table = labelled().sample(frac=1, random_state=0)
    if index == "repeated":
        table.index //= 10
    X, y = table[["a"]], table["y"]
    X = X.reset_index(drop=True) if index == "reset" else X
    with pytest.raises(ValueError, match="a column of the frame before from_pandas") as caught:
        SMOTE().fit_resample(dd.from_pandas(X, 3), y)
    assert "to_numpy" not in str(caught.value)
    assert ("sort_index" in str(caught.value)) == (index != "repeated")
    both = dd.from_pandas(X.assign(y=y.to_numpy()), 3)
    assert_labels_kept(both[["a"]], both["y"])
    if index == "kept":
        assert_labels_kept(dd.from_pandas(X, 3), y.sort_index())
        assert_labels_kept(dd.from_pandas(X, 3, sort=False), y)


@pytest.mark.parametrize("is_kept", [True, False])
@pytest.mark.parametrize(
    "labels", [np.arange(3000), np.arange(3000) // 7, [*map(str, range(3000))]]
)
def test_lazy_indexes_in_different_orders_are_refused(labels, is_kept, monkeypatch):
    if is_kept:
        monkeypatch.undo()
    table = labelled().set_axis(labels).sample(frac=1, random_state=0)
    X, y = table[["a"]], table["y"]
    for sort in (True, False):
        with pytest.raises(ValueError, match="a column of the frame before from_pandas"):
            SMOTE().fit_resample(dd.from_pandas(X, 3, sort), dd.from_pandas(y, 4, not sort))
        assert_labels_kept(dd.from_pandas(X, 3, sort), dd.from_pandas(y, 4, sort))
    with pytest.raises(ValueError, match="indexes of X and groups differ"):
        both = dd.from_pandas(table, 3)
        SMOTE().fit_resample(both[["a"]], both["y"], groups=dd.from_pandas(table["key"], 3, False))
    with pytest.raises(ValueError, match="indexes of X and y differ"):
        SMOTE().fit_resample(
            dd.from_pandas(X[9:], 3), dd.from_pandas(y[9:].reset_index(drop=True), 3)
        )
    assert_labels_kept(dd.from_pandas(X, 3, sort=False), y.reset_index(drop=True))


@pytest.mark.parametrize("is_kept", [True, False])
@pytest.mark.parametrize(
    "split",
    [
        lambda table: (table[["a"]], table["y"].to_dask_array()),
        lambda table: (table[["a"]], table["y"].to_dask_array(lengths=True)),
        lambda table: (table[["a"]].values, table["y"].values),
        lambda table: (table[["a"]].values, table["y"]),
        lambda table: (table[["a"]], table["y"].compute()),
        lambda table: (table[["a"]], table["y"].persist()),
        lambda table: (table[["a"]].persist(), table["y"]),
    ],
)
def test_partitions_that_reorder_give_right_labels_or_an_error(split, is_kept, monkeypatch):
    if is_kept:
        monkeypatch.undo()
    table = dd.from_pandas(labelled(), 6).map_partitions(
        lambda part: part.take(np.random.default_rng().permutation(len(part)))
    )
    try:
        assert_labels_kept(*split(table))
    except ValueError as error:
        assert ".persist() on the table" in str(error) or "take X and y from" in str(error)
    assert_labels_kept(*split(table.persist()))


@pytest.mark.parametrize("source", ["column", "memory", "shuffled"])
def test_groups_stay_beside_their_rows(source):
    X, y = data()
    whole = pd.DataFrame(X).add_prefix("x").assign(label=y, site=np.arange(len(y)) % 7)
    table = dd.from_pandas(whole.assign(own=whole["site"] / 1024), 5)
    table = table.shuffle("x1", shuffle_method="disk") if source == "shuffled" else table
    groups = whole["site"].to_numpy() if source == "memory" else table["site"].astype(str)
    sampler, features = SMOTE(random_state=0), table.drop(columns=["label", "site"])
    made = sampler.fit_resample(features, table["label"], groups=groups)[0].compute()
    assert (made["own"] * 1024 % 1 == 0).all() and not made.duplicated().any()
    if source != "shuffled":
        assert made.equals(sampler.fit_resample(features.compute(), y, whole["site"])[0])
