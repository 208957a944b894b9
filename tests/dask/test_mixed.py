"""Text, categories, objects, `exclude` and `missing` give the single-machine rows."""

import datetime
import gc
import uuid
import warnings
from decimal import Decimal

import numpy as np
import pytest

import gpusmote as g

from .helpers import assert_as_on_one_machine, da, dask, data, dd, in_parts, lazy, mixed, pd

pytestmark = [pytest.mark.needs("dask"), pytest.mark.filterwarnings("ignore:SMOTENC?'s vote")]

MAKERS = {
    "SMOTE": lambda: g.SMOTE(random_state=0, exclude=["id"], missing="keep"),
    "cosine": lambda: g.SMOTE(
        random_state=0, exclude=["id", "b"], missing="keep", scale="robust", metric="cosine"
    ),
    "SMOTENC": lambda: g.SMOTENC(
        ["town", "grade", "size"], random_state=0, exclude="id", missing="keep", scale="standard"
    ),
    "SMOTEN": lambda: g.SMOTEN(random_state=0, exclude=["id", "a", "b", "c"]),
    "copies": lambda: g.RandomOverSampler(random_state=0),
    "fewer": lambda: g.RandomUnderSampler(random_state=0),
}


@pytest.mark.parametrize("where", ["kept", "read again", "cluster"])
@pytest.mark.parametrize("name", MAKERS)
def test_partitions_with_levels_of_their_own(name, where, request, monkeypatch):
    if where == "kept":
        monkeypatch.undo()
    elif where == "cluster":
        request.getfixturevalue("client")
    table = in_parts(mixed().sort_values("grade"), [0, 0, 30, 31, 31, 200, 390, 405])
    table = table.astype({"grade": "category", "label": "category"})
    assert not table["grade"].cat.known
    X, y = table.drop(columns="label"), table["label"]
    _, (X_out, _) = assert_as_on_one_machine(X.compute(), y.compute(), X, y, MAKERS[name])
    assert X_out["grade"].cat.known


@pytest.mark.parametrize("name", ["SMOTE", "SMOTENC", "fewer"])
def test_partitions_whose_dtypes_differ_are_read_as_one_table(name, tmp_path):
    """One file has no grade at all, and only another has a gap in a column of integers."""
    whole = mixed().reset_index(drop=True)
    whole["size"] = (
        whole["size"].astype("Int64").mask(whole.index == whole["label"].eq("ok").idxmax())
    )
    whole.loc[300:, "grade"] = None
    parts = []
    for start in (0, 150, 300):
        whole[start : start + 150].to_csv(tmp_path / "part.csv")
        parts.append(pd.read_csv(tmp_path / "part.csv", index_col=0, dtype={"grade": "category"}))
    table = dd.from_map(lambda i: parts[i], range(3), meta=parts[1][:0], enforce_metadata=False)
    X, y = table.drop(columns="label"), table["label"]
    whole = pd.concat(X.partitions[i].compute() for i in range(3))
    whole = whole.astype({"grade": parts[0]["grade"].dtype})
    assert whole["size"].dtype == float
    assert_as_on_one_machine(whole, y.compute(), X, y, MAKERS[name])


@pytest.mark.parametrize("params", [{}, {"scale": "standard"}])
def test_gaps_are_filled_and_columns_scaled_as_on_one_machine(params):
    """The size of the sample for scales depends on the columns that are measured."""
    X, y = data((62_000, 60), 70, np.float32)
    X[y == 0] += 40
    X[np.random.default_rng(0).random(X.shape) < 0.3] = np.nan
    params |= {"exclude": [0, 1], "missing": "keep", "sampling_strategy": "300%"}
    assert_as_on_one_machine(X, y, *lazy(X, y, 30_000), lambda: g.SMOTE(random_state=0, **params))


def objects():
    """Columns whose type shows only in a row of the class that does not grow."""
    X, y = data()
    whole, rare = X.round().astype(int).T.tolist(), int(np.flatnonzero(y == 0)[-1])
    columns = {
        "floats": whole[0],
        "integers": [None if n % 5 == 0 else n for n in whole[1]],
        "codes": [n % 3 for n in whole[2]],
        "money": [Decimal(n) for n in whole[3]],
        "day": [datetime.date(2020, 1, 1) + datetime.timedelta(n) for n in whole[4]],
        "id": [uuid.UUID(int=i) for i in range(len(y))],
        "notes": [{"n": n} for n in whole[5]],
    }
    for name, cell in {"floats": 0.5, "codes": "other", "money": Decimal("0.25")}.items():
        columns[name][rare] = cell
    columns["codes"][0] = "first"
    return pd.DataFrame(columns, dtype=object), y


@pytest.mark.parametrize("kind", ["frame", "array"])
def test_columns_of_objects_are_read_as_they_are_in_the_whole(kind):
    X, y = objects()
    lazy_X = in_parts(X, [0, 100, 250, 405]) if kind == "frame" else da.from_array(X.values, 97)
    X = X if kind == "frame" else X.to_numpy()
    assert_as_on_one_machine(
        X, y, lazy_X, y, lambda: g.SMOTE(random_state=0, exclude=[5, 6], missing="keep")
    )
    with pytest.raises(TypeError, match="cannot be compared"):
        g.SMOTE(missing="keep").fit_resample(lazy_X, y)


@pytest.mark.parametrize("dtype", [str, np.int8, np.float32])
def test_arrays_of_categories(dtype):
    X, y = data()
    X = (X.round() % 4 + (y[:, None] == 1)).astype(dtype)
    assert_as_on_one_machine(X, y, *lazy(X, y), lambda: g.SMOTEN(random_state=0))


def test_one_hot_groups_vote_as_one_and_x_is_not_read_for_each_column():
    table, reads = mixed(), []
    X = pd.get_dummies(table[["a", "town", "grade"]]).reset_index(drop=True)
    y = table["label"].to_numpy(str)
    lazy_X = in_parts(X, [0, 200, 405]).map_partitions(
        lambda part: reads.append(len(part)) or part, meta=X[:0]
    )

    def make():
        return g.SMOTENC(list(range(1, X.shape[1])), random_state=0)

    make().fit_resample(lazy_X, y)
    assert sum(reads) == 2 * len(X)
    _, (X_out, _) = assert_as_on_one_machine(X, y, lazy_X, y, make)
    assert X_out.compute().filter(like="town").sum(axis=1).eq(1).all()


def test_the_warning_of_lost_levels_is_that_of_one_machine():
    X, y = data((900, 400), 3)
    X = pd.DataFrame(X).add_prefix("x")
    X["sex"] = np.where(np.random.default_rng(1).random(len(y)) < 0.08, "f", "m")
    X[["x3", "x4", "x5", "x6", "x7"]] = np.random.default_rng(2).normal(size=(len(y), 5)) * 9
    messages = []
    for given in (X, dd.from_pandas(X, 4)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            g.SMOTENC("auto", random_state=0).fit_resample(given, y)
        messages += [str(warning.message) for warning in caught]
    assert len(messages) == 2 and messages[0] == messages[1] and "'f' in column" in messages[0]


def test_errors_name_the_row_of_the_whole_table():
    table = mixed().reset_index(drop=True).drop(columns=["id", "b"])
    row = np.flatnonzero(table["label"] == "fraud")[-1]
    table.loc[row, "a"] = np.nan
    spread = dd.from_pandas(table, 4)
    with pytest.raises(ValueError, match=f"row {row}, column 'a'.*missing='keep'"):
        g.SMOTE().fit_resample(spread.drop(columns="label"), spread["label"])
    X, y = data()
    X[row := np.flatnonzero(y == 1)[-1]] = 0
    with pytest.raises(ValueError, match=f"Row {row} of X is all zeros"):
        g.SMOTE(metric="cosine").fit_resample(*lazy(X, y))


def test_a_lone_row_is_copied_and_not_measured():
    X = mixed()[["a", "town"]].reset_index(drop=True)
    y = np.repeat([0, 1, 2], [350, 54, 1])
    X.loc[404, "a"] = np.nan
    assert_as_on_one_machine(
        X, y, in_parts(X, [0, 9, 405]), y, lambda: g.SMOTE(random_state=0, small_classes="shrink")
    )


@pytest.mark.parametrize("name", MAKERS)
def test_classes_that_are_balanced_already(name):
    X, y = mixed()[:400].drop(columns="label"), np.arange(400) % 2
    assert_as_on_one_machine(X, y, in_parts(X, [0, 9, 400]), y, MAKERS[name])


@pytest.mark.parametrize("name", MAKERS)
def test_no_task_holds_much_more_than_a_partition_or_a_growing_class(name):
    table = pd.concat([mixed().query("label == 'ok'")] * 10 + [mixed()])
    table["b"] = table["a"]
    spread, sizes = in_parts(table, range(0, 3600, 200)), []
    sampler = MAKERS[name]()
    if "scale" in sampler.get_params():  # The sample that these take is all of so small a table.
        sampler.set_params(missing="raise", scale=None)

    def note(key, result, *_):
        if isinstance(result, pd.DataFrame):
            sizes.append(len(result))

    with dask.callbacks.Callback(posttask=note), dask.config.set(scheduler="sync"):
        X_out, _ = sampler.fit_resample(spread.drop(columns="label"), spread["label"])
        X_out.map_partitions(len).compute()
    assert 200 <= max(sizes) < 210


@pytest.mark.parametrize("name", ["SMOTE", "SMOTENC", "SMOTEN"])
def test_workers_measure_categories_on_their_gpu(name, cupy):
    table = mixed()[:200]
    X, y = table.drop(columns="label"), table["label"].to_numpy(str)

    def make():
        return MAKERS[name]().set_params(device="cuda", engine="native")

    with dask.config.set(scheduler="sync"):
        assert_as_on_one_machine(X, y, in_parts(X, [0, 90, 200]), y, make)


def test_gathered_classes_are_not_stored_beyond_the_call(tmp_path):
    table = in_parts(mixed(), [0, 200, 405])
    gc.disable()
    try:
        with dask.config.set(temporary_directory=str(tmp_path)):
            X_out, _ = MAKERS["SMOTENC"]().fit_resample(table.drop(columns="label"), table["label"])
        assert not list(tmp_path.iterdir())
    finally:
        gc.enable()
    assert len(X_out.compute()) == 1200


def test_a_vote_too_large_for_the_client_is_refused_and_its_advice_works(monkeypatch):
    monkeypatch.setattr("gpusmote.dask.categories.host_memory", lambda: 1000)
    table = in_parts(mixed(), [0, 200, 405])
    X, y = table.drop(columns="label"), table["label"]
    with pytest.raises(MemoryError, match=r"A vote on 3 columns of \d+ rows .* Use SMOTE"):
        MAKERS["SMOTENC"]().fit_resample(X, y)
    assert_as_on_one_machine(X.compute(), y.compute(), X, y, MAKERS["SMOTE"])
