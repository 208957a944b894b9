"""SMOTE on Dask gives the single-machine rows, on a real cluster of worker processes."""

import gc
import os
import pickle
import signal
import time
import uuid
import weakref
from pathlib import Path

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import NearestNeighbors

import gpusmote
from gpusmote import SMOTE
from gpusmote.core.plan import ClassPlan
from tests.neighbors.test_scales import as_pandas, dated

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pd = pytest.importorskip("pandas")


@pytest.fixture(scope="module")
def running_client():
    with (
        # Or a killed worker that is slow to restart, on a busy machine, is dropped for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            memory_limit="1GiB",
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running_client):
    running_client.wait_for_workers(2, timeout=60)
    with running_client.as_current(), dask.config.set(scheduler="distributed"):
        yield running_client


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Cut small data as large data is cut: several groups, blocks and partitions of new rows."""
    monkeypatch.setattr("gpusmote.dask.search._BLOCK_WORK", 1)
    monkeypatch.setattr("gpusmote.dask.resample._PART_BYTES", 1)
    monkeypatch.setattr("gpusmote.dask.resample._KEPT_BYTES", 0)
    monkeypatch.setattr("gpusmote.dask.search._GROUP_BYTES", 4000)


def data(counts=(300, 60, 20, 25), features=8, dtype=np.float64):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return (rng.normal(size=(len(y), features)) * np.geomspace(3, 90, features)).astype(dtype), y


def lazy(X, y, rows=97):
    return da.from_array(X, (rows, *X.shape[1:])), da.from_array(y, (rows, *y.shape[1:]))


def assert_as_on_one_machine(X, y, lazy_X, lazy_y, make=lambda: SMOTE(random_state=1)):
    local, spread = make(), make()
    expected, found = local.fit_resample(X, y), spread.fit_resample(lazy_X, lazy_y)
    assert all(map(dask.is_dask_collection, found))
    for lazy_one, got, want in zip(found, dask.compute(*found), expected, strict=True):
        if isinstance(want, np.ndarray):
            assert (lazy_one.shape, lazy_one.dtype) == (want.shape, want.dtype)
            np.testing.assert_array_equal(got, want, strict=True)
        elif want.ndim == 1:
            pd.testing.assert_series_equal(got, want, check_exact=True)
        else:
            pd.testing.assert_frame_equal(got, want, check_exact=True)
    for got, want in zip(spread.provenance_, local.provenance_, strict=True):
        np.testing.assert_array_equal(got, want)
    assert spread.sampling_strategy_ == local.sampling_strategy_
    assert spread.n_features_in_ == local.n_features_in_
    assert (spread.device_, spread.engine_) == (local.device_, local.engine_)
    return spread, found


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"scale": "standard"},
        {"scale": "robust", "metric": "cosine"},
        {"sampling_strategy": "200%"},
        {"sampling_strategy": "150%", "k_neighbors": 1},
        {"sampling_strategy": {1: 62, 3: 26}},
        {"sampling_strategy": lambda y: {2: len(y)}},
        {"sampling_strategy": {1: 60}},
        {"k_neighbors": NearestNeighbors(n_neighbors=4)},
        {"k_neighbors": 30, "small_classes": "shrink"},
    ],
    ids=lambda params: "-".join(params),
)
def test_every_parameter_gives_the_single_machine_rows(client, params):
    X, y = data()
    assert_as_on_one_machine(X, y, *lazy(X, y), lambda: SMOTE(random_state=1, **params))


@pytest.mark.parametrize("source", [np.random.RandomState, np.random.default_rng])
def test_a_generator_is_drawn_from_as_on_one_machine(source):
    X, y = data()
    assert_as_on_one_machine(X, y, *lazy(X, y), lambda: SMOTE(random_state=source(3)))


def test_scale_uses_the_sample_of_the_whole_table():
    X, y = data((70_000, 50), 2)
    params = {"scale": "robust", "sampling_strategy": "300%", "random_state": 0}
    assert_as_on_one_machine(X, y, *lazy(X, y, 30_000), lambda: SMOTE(**params))


@pytest.mark.parametrize(
    ("X_chunks", "y_chunks"),
    [(-1, -1), (7, 200), (((1, 0, 400, 0, 4), 3), ((0, 405),)), ((100, 1), 33)],
)
def test_partitioning_does_not_matter(X_chunks, y_chunks):
    X, y = data()
    assert_as_on_one_machine(X, y, da.from_array(X, X_chunks), da.from_array(y, y_chunks))


def test_unknown_chunk_sizes_and_labels_in_memory():
    X, y = data()
    lazy_X, _ = lazy(X, y)
    keep = X[:, 0] > -4
    assert_as_on_one_machine(X[keep], y[keep], lazy_X[lazy_X[:, 0] > -4], y[keep])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int16])
def test_number_types_trailing_shapes_and_one_hot_labels(dtype):
    X, y = data(dtype=dtype)
    X, y = X.reshape(-1, 2, 4), np.eye(4, dtype=np.int8)[y]
    assert_as_on_one_machine(X, y, *lazy(X, y))


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_small_data_on_this_machine_is_computed_once(kind, monkeypatch):
    monkeypatch.undo()
    (X, y), reads = data(), []

    def read(part):
        reads.append(len(part))
        return part

    if kind == "array":
        lazy_X, lazy_y = (a.map_blocks(read, meta=a._meta) for a in lazy(X, y))
    else:
        X, y = pd.DataFrame(X), pd.Series(y, name="label")
        lazy_X, lazy_y = (dd.from_pandas(a, 4).map_partitions(read, meta=a[:0]) for a in (X, y))
    assert_as_on_one_machine(X, y, lazy_X, lazy_y)
    assert sum(reads) == 2 * len(X)


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_a_task_that_changes_kept_rows_in_place_changes_no_later_result(kind, monkeypatch):
    monkeypatch.undo()
    X, y = data()

    def double(part):
        part *= 2
        return part

    if kind == "array":
        found = SMOTE(random_state=0).fit_resample(*lazy(X, y))
        doubled = [a.map_blocks(double, meta=a._meta) for a in found]
    else:
        found = SMOTE(random_state=0).fit_resample(
            dd.from_pandas(pd.DataFrame(X), 3), dd.from_pandas(pd.Series(y), 3)
        )
        doubled = [a.map_partitions(double, meta=a._meta) for a in found]
    dask.compute(*doubled)
    for got, want in zip(found, SMOTE(random_state=0).fit_resample(X, y), strict=True):
        np.testing.assert_array_equal(got.compute(), want)


BLOCKS = []


def read_block(rows):
    block = np.column_stack(data())[rows].copy()
    BLOCKS.append(weakref.ref(block))
    return pd.DataFrame(block, columns=[*"abcdefgh", "label"], copy=False)


def test_kept_labels_do_not_hold_the_partitions_they_came_from(monkeypatch):
    monkeypatch.setattr("gpusmote.dask.resample._KEPT_BYTES", 10_000)
    table = dd.from_map(read_block, [slice(200), slice(200, None)], meta=read_block(slice(0)))
    BLOCKS.clear()
    _, y_out = SMOTE().fit_resample(table.drop(columns="label"), table["label"])
    gc.collect()
    assert {block() is None for block in BLOCKS} == {True}
    assert len(y_out) == 1200


def test_labels_too_uneven_to_come_with_the_survey_are_fetched(monkeypatch):
    X, y = data()
    monkeypatch.setattr("gpusmote.dask.resample.host_memory", lambda: 4 * y.nbytes)
    lazy_y = da.from_array(y, ((400, 2, 3),))
    assert_as_on_one_machine(X, y, da.from_array(X, 100), lazy_y[lazy_y >= 0])
    monkeypatch.setattr("gpusmote.dask.resample.host_memory", lambda: 2 * y.nbytes)
    with pytest.raises(MemoryError, match="must fit three times over"):
        SMOTE().fit_resample(*lazy(X, y))


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_results_outlive_the_persisted_input_and_share_a_graph(client, kind):
    X, y = data()
    if kind == "array":
        kept = client.persist([a + 0 for a in lazy(X, y)])
    else:
        kept = client.persist(dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(y=y), 3))
        kept = kept.drop(columns="y"), kept["y"]
    results = [SMOTE(random_state=seed).fit_resample(*kept)[0] for seed in (0, 1)]
    del kept
    gc.collect()
    client.submit(time.sleep, 0.1).result()
    for seed, found in enumerate(dask.compute(*results)):
        np.testing.assert_array_equal(found, SMOTE(random_state=seed).fit_resample(X, y)[0])


def test_a_lone_row_is_repeated():
    X, y = data((30, 1))
    assert_as_on_one_machine(
        X, y, *lazy(X, y, 7), lambda: SMOTE(random_state=0, small_classes="shrink")
    )


def frame():
    X, y = data()
    table = pd.DataFrame(
        {
            "float": X[:, 0],
            "single": X[:, 1].astype(np.float32),
            "id": 2**60 + np.arange(len(X)),
            "nullable": pd.array(X[:, 2].astype(int), "Int64"),
            "flag": X[:, 3] > 0,
            "when": pd.to_datetime(X[:, 4].astype(int), unit="s"),
            "label": pd.array(np.array(["ok", "fraud", "lost", "bot"])[y], "string[pyarrow]"),
        }
    )
    table.loc[np.flatnonzero(y == 0)[:3], "nullable"] = None
    return table.set_axis(np.arange(len(X)) * 3)


@pytest.mark.parametrize("labels", ["string[pyarrow]", "category"])
def test_a_frame_keeps_its_names_and_types(client, labels):
    table = frame().astype({"label": labels})
    spread = dd.from_pandas(table, 5)
    X, y = table.drop(columns="label"), table["label"]
    sampler, (X_out, y_out) = assert_as_on_one_machine(
        X,
        y,
        spread.drop(columns="label"),
        spread["label"].repartition(npartitions=2),
        lambda: SMOTE(random_state=1, scale="standard"),
    )
    assert list(sampler.feature_names_in_) == list(X)
    assert X_out.divisions == y_out.divisions
    assert X_out.assign(label=y_out).label.value_counts().compute().tolist() == [300] * 4


@pytest.mark.filterwarnings("ignore:Computing mixed collections")
def test_parquet_with_empty_partitions_and_an_array_of_labels(tmp_path):
    table = frame()
    dd.from_pandas(table, 6).to_parquet(tmp_path)
    spread, table = (t[t["id"] % 1000 % 400 > 120] for t in (dd.read_parquet(tmp_path), table))
    X, y = table[["float", "single"]], table["flag"].to_numpy()
    assert_as_on_one_machine(X, y, spread[["float", "single"]], spread["flag"].to_dask_array())


class Witness(NearestNeighbors):
    """Notes which process saw how many rows. Given a `fuse`, the first one to take it is killed."""

    def __init__(self, folder=None, fuse=None, n_neighbors=6):
        super().__init__(n_neighbors=n_neighbors)
        self.folder, self.fuse = folder, fuse

    def kneighbors(self, X, return_distance=False):
        with open(Path(self.folder) / str(os.getpid()), "a") as notes:
            print(len(X), self.n_samples_fit_, file=notes)
        return die_once(super().kneighbors(X, return_distance=return_distance), self.fuse)


def die_once(value, fuse):
    try:
        os.remove(fuse or "")
    except FileNotFoundError:
        return value
    os.kill(os.getpid(), signal.SIGKILL)


def test_workers_share_the_queries_and_each_sees_the_whole_class(client, tmp_path):
    SMOTE(k_neighbors=Witness(tmp_path)).fit_resample(*lazy(*data((900, 100))))
    assert {int(file.name) for file in tmp_path.iterdir()} == set(client.run(os.getpid).values())
    queries, pools = np.vstack([np.loadtxt(file, ndmin=2) for file in tmp_path.iterdir()]).T
    assert (queries.sum(), queries.max(), set(pools)) == (100, 25, {100})


def test_no_task_holds_more_than_a_partition_or_a_growing_class():
    X, y = data((4000, 100))
    sizes = []

    def note(key, result, *_):
        if getattr(result, "ndim", 0) == 2 and result is not X:
            sizes.append(len(result))

    with dask.callbacks.Callback(posttask=note), dask.config.set(scheduler="sync"):
        X_out, _ = SMOTE().fit_resample(*lazy(X, y, 200))
        X_out.sum().compute(optimize_graph=False)
    assert max(sizes) == 200


def test_a_worker_killed_in_the_search_and_again_in_the_output(client, tmp_path):
    X, y = data((900, 100))
    expected, _ = SMOTE(random_state=0).fit_resample(X, y)
    fuse = tmp_path / "fuse"
    fuse.touch()
    sampler = SMOTE(random_state=0, k_neighbors=Witness(tmp_path, fuse))
    X_out, _ = sampler.fit_resample(*lazy(X, y))
    assert not fuse.exists()
    client.wait_for_workers(2, timeout=60)
    fuse.touch()
    found = X_out.map_blocks(die_once, str(fuse), meta=X[:0]).compute()
    assert not fuse.exists()
    np.testing.assert_array_equal(found, expected)


def test_a_class_too_large_for_a_worker_is_refused_before_it_is_gathered(client):
    y = np.repeat([0, 1], [60_000, 40_000])
    X = da.zeros((len(y), 2000), chunks=(5000, -1))
    with pytest.raises(MemoryError, match=r"Class 1 \(40,000 rows\) must fit in one worker"):
        SMOTE().fit_resample(X, y)


def test_workers_search_on_their_own_gpu(cupy):
    X, y = data((60, 20))
    with dask.config.set(scheduler="sync"):
        sampler, _ = assert_as_on_one_machine(
            X, y, *lazy(X, y, 30), lambda: SMOTE(random_state=1, device="cuda", engine="native")
        )
    assert sampler.device_ == "cuda:0"


def test_the_client_needs_no_gpu(client):
    """So it is a worker, and not the client, that finds none."""
    with pytest.raises(RuntimeError, match="The GPU cannot be used") as caught:
        SMOTE(device="cuda").fit_resample(*lazy(*data()))
    assert any(entry.name == "_search_block" for entry in caught.traceback)


def test_nan_is_named_by_its_row_in_the_whole_and_passes_in_the_majority():
    X, y = data()
    X[np.flatnonzero(y == 0)[-1], 0] = np.nan
    assert_as_on_one_machine(X, y, *lazy(X, y))
    X[row := np.flatnonzero(y == 1)[-1], 2] = np.nan
    with pytest.raises(ValueError, match=f"row {row}, column 2"):
        SMOTE().fit_resample(*lazy(X, y))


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


def labelled(n=3000):
    """A table whose column `a` gives away the label, in new rows too."""
    rng = np.random.default_rng(0)
    y = (rng.random(n) < 0.1) * 1
    return pd.DataFrame({"key": rng.integers(0, 50, n), "a": 100 * y + rng.random(n), "y": y})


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
    assert list(tmp_path.glob("gpusmote-*/*"))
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


def test_labels_that_were_not_sorted_with_x_are_refused_with_advice_that_works():
    table = labelled().sample(frac=1, random_state=0)
    X, y = table[["a"]], table["y"]
    for lazy_X, remedy in (
        (dd.from_pandas(X, 3), y.sort_index()),
        (dd.from_pandas(X.reset_index(drop=True), 3), y.to_numpy()),
    ):
        with pytest.raises(ValueError, match=r"y\.sort_index\(\).*y\.to_numpy\(\)"):
            SMOTE().fit_resample(lazy_X, y)
        assert_labels_kept(lazy_X, remedy)
    assert_labels_kept(dd.from_pandas(X, 3, sort=False), y)


def test_objects_in_x_are_named_with_advice_that_works():
    X, y = data()
    objects = da.from_array(X.astype(object), 100)
    with pytest.raises(TypeError, match=r"has dtype object.*astype"):
        SMOTE().fit_resample(objects, y)
    assert_as_on_one_machine(X, y, objects.astype(float), y)

    table = pd.DataFrame(X).add_prefix("x")
    with dask.config.set({"dataframe.convert-string": False}):
        with_ids = dd.from_pandas(table.assign(id=[uuid.UUID(int=i) for i in range(len(X))]), 3)
    with pytest.raises(TypeError, match=r"column 'id' has dtype object.*drop ids"):
        SMOTE().fit_resample(with_ids, y)
    assert_as_on_one_machine(table, pd.Series(y), with_ids.drop(columns="id"), pd.Series(y))


@pytest.mark.parametrize("names", [list("abcd"), [uuid.UUID(int=i) for i in range(4)]])
def test_labels_may_be_objects(names):
    X, y = data()
    y = np.array(names, object)[y]
    assert_as_on_one_machine(X, y, da.from_array(X, 100), y)
    assert_as_on_one_machine(X, y, *lazy(X, y))


def test_bad_input_is_named():
    X, y = lazy(*data())
    table = dd.from_pandas(frame(), 2)
    for error, message, sampler, arguments in [
        (ValueError, "405 rows, but y", SMOTE(), (X, y[1:])),
        (ValueError, "X is empty", SMOTE(), (X[:0], y[:0])),
        (ValueError, "only one class", SMOTE(), (X, y * 0)),
        (ValueError, "class 2 has 20", SMOTE(k_neighbors=20), (X, y)),
        (ValueError, "'engine' parameter", SMOTE(engine="fast"), (X, y)),
        (TypeError, "'label'.*SMOTENC", SMOTE(), (table, table["label"])),
        (TypeError, "SMOTENC", SMOTE(), (X.astype(str), y)),
        (TypeError, "dense rows", SMOTE(), (dask.delayed(X), y)),
        (TypeError, "Dask collection", SMOTE(), (X.compute(), y)),
        (MemoryError, "partitions", SMOTE(sampling_strategy={1: 10**15}), (X, y)),
    ]:
        with pytest.raises(error, match=message):
            sampler.fit_resample(*arguments)


def test_a_resampled_classifier_passes_lazy_rows_on():
    class Keeper(DummyClassifier):
        def fit(self, X, y):
            self.seen_ = X
            return self

    table = dd.from_pandas(labelled(), 3)
    model = gpusmote.ResampledClassifier(SMOTE(), Keeper()).fit(table[["a"]], table["y"])
    assert dask.is_dask_collection(model.estimator_.seen_)


class Variant(SMOTE):
    """Makes each class's rows from its two halves, and steps beyond the neighbour."""

    def class_plans(self, problem, wanted):
        for code, count in wanted.items():
            halves = np.array_split(problem.target.rows(code), 2)
            for rows, share in zip(halves, (count // 2, count - count // 2), strict=True):
                yield ClassPlan(code, share, rows, rows, 3, step_range=(1, 1.5))


@pytest.mark.parametrize("is_split", [False, True])
def test_a_subclass_of_smote_runs_with_its_own_rule(is_split, monkeypatch):
    if is_split:
        monkeypatch.setattr("gpusmote.dask.search._GROUP_BYTES", 1)
    X, y = data()
    sampler = Variant(random_state=0)
    found = dask.compute(*sampler.fit_resample(*lazy(X, y)))
    assert sampler.provenance_.step[len(X) :].min() > 1
    for got, expected in zip(found, Variant(random_state=0).fit_resample(X, y), strict=True):
        assert np.array_equal(got, expected)


@pytest.mark.parametrize(
    ("look", "message"),
    [
        (lambda problem, rows: problem.count_other_class(rows, "k", 3), "within a class"),
        (lambda problem, rows: problem.distance.values(rows), "not in memory"),
    ],
)
def test_a_subclass_that_needs_more_than_its_traits_say_is_refused(look, message):
    class Nosy(SMOTE):
        def class_plans(self, problem, wanted):
            look(problem, problem.rows_of(wanted))
            return super().class_plans(problem, wanted)

    with pytest.raises(TypeError, match=message):
        Nosy().fit_resample(*lazy(*data()))


@pytest.mark.parametrize(
    "sampler",
    [gpusmote.ADASYN(), gpusmote.TomekLinks(), gpusmote.SMOTEN(), gpusmote.RandomOverSampler()],
    ids=repr,
)
def test_other_samplers_refuse_without_computing(sampler):
    X, y = lazy(*data())
    with (
        dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")),
        pytest.raises(TypeError, match="Dask collection"),
    ):
        sampler.fit_resample(X, y)


def test_seeds_of_another_class_are_refused():
    class Borrowing(SMOTE):
        def class_plans(self, problem, wanted):
            return [ClassPlan(code, n, problem.target.rows(0)) for code, n in wanted.items()]

    with pytest.raises(TypeError, match="its seed's class"):
        Borrowing().fit_resample(*lazy(*data()))


def test_a_combined_sampler_refuses_too():
    with pytest.raises(TypeError, match="Dask collection"):
        gpusmote.SMOTEENN().fit_resample(*lazy(*data()))


def test_a_fitted_sampler_pickles_without_the_data():
    sampler = SMOTE(random_state=0)
    sampler.fit_resample(*lazy(*data()))
    pickled = pickle.dumps(sampler)
    assert b"dask" not in pickled
    np.testing.assert_array_equal(pickle.loads(pickled).provenance_.seed, sampler.provenance_.seed)


@pytest.mark.parametrize("scale", [None, "standard"])
def test_times_are_weighed_by_a_sample_of_all_classes(scale):
    X, times, y = dated((70_000, 200))
    X[y == 0] *= 5
    frame = as_pandas(X, times.astype("M8[ns]"))
    sampler = SMOTE(scale=scale, sampling_strategy="200%", random_state=0)
    found = sampler.fit_resample(dd.from_pandas(frame, npartitions=3), y)[0].compute()
    assert found.reset_index(drop=True).equals(sampler.fit_resample(frame, y)[0])
