"""SMOTE on Dask gives the single-machine rows, on a real cluster of worker processes."""

import gc
import pickle
import time
import uuid
import weakref

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import NearestNeighbors

import gpusmote
from gpusmote import SMOTE
from tests.neighbors.dated import as_pandas, dated

from .helpers import assert_as_on_one_machine, da, dask, data, dd, frame, labelled, lazy, pd

pytestmark = pytest.mark.needs("dask")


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
def test_small_data_on_this_machine_is_read_only_to_keep_it_and_check_its_order(kind, monkeypatch):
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
    assert sum(reads) == 2 * (len(X) + len(y))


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


def test_parquet_with_empty_partitions_and_an_array_of_labels(tmp_path):
    table = frame()
    dd.from_pandas(table, 6).to_parquet(tmp_path)
    spread, table = (t[t["id"] % 1000 % 400 > 120] for t in (dd.read_parquet(tmp_path), table))
    X, y = table[["float", "single"]], table["flag"].to_numpy()
    assert_as_on_one_machine(X, y, spread[["float", "single"]], spread["flag"].to_dask_array())


def test_nan_is_named_by_its_row_in_the_whole_and_passes_in_the_majority():
    X, y = data()
    X[np.flatnonzero(y == 0)[-1], 0] = np.nan
    assert_as_on_one_machine(X, y, *lazy(X, y))
    X[row := np.flatnonzero(y == 1)[-1], 2] = np.nan
    with pytest.raises(ValueError, match=f"row {row}, column 2"):
        SMOTE().fit_resample(*lazy(X, y))


@pytest.mark.parametrize("names", [list("abcd"), [uuid.UUID(int=i) for i in range(4)]])
def test_labels_may_be_objects(names):
    X, y = data()
    y = np.array(names, object)[y]
    assert_as_on_one_machine(X, y, da.from_array(X, 100), y)
    assert_as_on_one_machine(X, y, *lazy(X, y))


def test_bad_input_is_named():
    X, y = lazy(*data())
    table = dd.from_pandas(frame().astype({"float": str}), 2)
    for error, message, sampler, arguments in [
        (ValueError, "405 rows, but y", SMOTE(), (X, y[1:])),
        (ValueError, "X is empty", SMOTE(), (X[:0], y[:0])),
        (ValueError, "only one class", SMOTE(), (X, y * 0)),
        (ValueError, "class 2 has 20", SMOTE(k_neighbors=20), (X, y)),
        (ValueError, "'engine' parameter", SMOTE(engine="fast"), (X, y)),
        (TypeError, "as text in column 'float'", SMOTE(), (table, table["label"])),
        (TypeError, "holds them as text", SMOTE(), (X.astype(str), y)),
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
