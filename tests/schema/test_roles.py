"""One table gets the same roles in every container, and by every way in."""

import json
import pickle
import warnings
from dataclasses import FrozenInstanceError
from decimal import Decimal

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

import gpusmote as g
from gpusmote.cli import main
from gpusmote.containers import as_table
from gpusmote.devices import Cpu
from gpusmote.schema import Role, Schema, Type, assign_roles
from tests.dependencies import optional
from tests.schema.helpers import CONTAINERS, WINDOWS, N, Y, by_hand, cells, customers, tokenised

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pd = optional("pandas")

pytestmark = pytest.mark.filterwarnings("ignore:Taken as")


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_library(container):
    X = CONTAINERS[container](customers())
    with pytest.warns(UserWarning) as caught:
        made, _ = g.SMOTE(random_state=0).fit_resample(X, Y)
    assert cells(made) == by_hand()
    (warning,) = caught
    assert "not measured: 'customer_id', 'session_uuid'." in str(warning.message)
    assert "categories: 'zip'." in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize("container", ["pandas", "stream"])
def test_batches_and_their_pickle(container):
    X = CONTAINERS[container](customers())
    batches = g.SMOTE(random_state=0).batches(X, Y, 1000, shuffle=False)
    for each in (pickle.loads(pickle.dumps(batches)), batches):
        assert cells(next(iter(each))[0]) == by_hand()


def test_the_command(tmp_path, capsys):
    source, output = str(tmp_path / "in.parquet"), str(tmp_path / "out.parquet")
    pq.write_table(customers().append_column("y", pa.array(Y)), source)
    assert main(["resample", source, output, "--target=y", "--seed=0", "--json"]) == 0
    assert pq.read_table(output).drop_columns("y").to_pydict() == by_hand(scale="standard")
    said = capsys.readouterr()
    assert json.loads(said.out)["excluded"] == ["customer_id", "session_uuid"]
    assert "by name" not in said.err


@pytest.mark.parametrize("container", ["pandas", "stream"])
@pytest.mark.parametrize("kind", [g.SMOTE, g.SMOTEENN])
def test_the_report(kind, container):
    X = CONTAINERS[container](customers())
    with pytest.warns(UserWarning) as caught:
        found = g.report(kind(random_state=0), X, Y).to_dict()
    assert sum("by name" in str(warning.message) for warning in caught) == 1
    confirmed = kind(random_state=0, exclude=["customer_id", "session_uuid"])
    X = customers().to_pandas().astype({"zip": "category"})
    assert found["classes"] == g.report(confirmed, X, Y).to_dict()["classes"]


@pytest.mark.parametrize("container", ["pandas", "stream"])
def test_compare(container):
    seen = []

    class Spy(DummyClassifier):
        def fit(self, X, y):
            seen.append(X)
            return super().fit(X, y)

    X, everything = CONTAINERS[container](customers()), np.arange(N)
    folds = [(everything[: N // 2], everything[N // 2 :]), (everything[:60], everything[60:])]
    with pytest.warns(UserWarning) as caught:
        g.compare(Spy(), X, Y, g.SMOTE(random_state=0), folds)
    assert sum("by name" in str(warning.message) for warning in caught) == 1
    expected, _ = g.SMOTE(random_state=0).fit_resample(customers()[:60], Y[:60])
    assert cells(seen[-1]) == expected.to_pydict()


@pytest.mark.parametrize(
    "sampler",
    [
        g.ADASYN(),
        g.SMOTENC("auto"),
        g.SMOTENC(["city"]),
        g.SMOTEN(),
        g.SMOTEENN(),
        g.SMOTETomek(smote=g.SMOTENC("auto")),
        g.SMOTETomek(smote=g.RandomOverSampler()),
        g.ClusterCentroids(),
        g.RandomOverSampler(shrinkage=1),
    ],
    ids=repr,
)
def test_every_kind_of_sampler_copies_ids_and_warns_once(sampler):
    X = customers().to_pandas()
    X = X.drop(columns="city") if isinstance(sampler, g.RandomOverSampler) else X
    with pytest.warns(UserWarning) as caught:
        made, _ = sampler.set_params(random_state=0).fit_resample(X, Y)
    assert sum("by name" in str(warning.message) for warning in caught) == 1
    ids = ["customer_id", "session_uuid"]
    assert made[ids].equals(X[ids].iloc[sampler.provenance_.seed].reset_index(drop=True))
    assert set(made["zip"]) <= set(X["zip"])


def test_the_warnings_advice_works():
    X = customers().to_pandas()
    with warnings.catch_warnings(action="error"):
        confirmed = g.SMOTE(exclude=["customer_id", "session_uuid"], random_state=0)
        assert cells(confirmed.fit_resample(X.astype({"zip": "category"}), Y)[0]) == by_hand()
        X = X.rename(columns={"customer_id": "customer", "zip": "area", "session_uuid": "session"})
        made, _ = g.SMOTE(random_state=0).fit_resample(X, Y)
        g.RandomOverSampler().fit_resample(customers(), Y)
    assert all(set(made[name]) > set(X[name]) for name in ("customer", "area"))


def roles(table, **given):
    schema = assign_roles(as_table(table, Cpu(), "X").schema, **given)
    return [schema.role(position) for position in range(schema.n_columns)]


@pytest.mark.parametrize("container", ["arrow", "pandas", "pandas on arrow", "polars"])
@pytest.mark.parametrize(
    ("values", "as_id", "as_code"),
    [
        ([1, 2], Role.COPIED, Role.CATEGORY),
        ([Decimal(1), Decimal(2)], Role.COPIED, Role.CATEGORY),
        (["a", "b"], Role.COPIED, Role.CATEGORY),
        ([[1, 2], [3, 4]], Role.COPIED, Role.VECTOR),
        ([1.0, 2.0], Role.COPIED, Role.CATEGORY),
        ([1.0, None], Role.COPIED, Role.CATEGORY),
        (np.array([-1, np.nan], "f4"), Role.COPIED, Role.CATEGORY),
        ([Decimal("1.00"), Decimal(2)], Role.COPIED, Role.CATEGORY),
        ([1.0, -2.5], Role.NUMBER, Role.NUMBER),
        ([Decimal("1.5"), Decimal(2)], Role.NUMBER, Role.NUMBER),
        ([True, False], Role.NUMBER, Role.NUMBER),
        ([[1.0, 2.0], [3.0, 4.0]], Role.VECTOR, Role.VECTOR),
        (np.array([1, 2], "M8[ms]"), Role.TIME, Role.TIME),
        (pa.array(["a", "b"]).dictionary_encode(), Role.CATEGORY, Role.CATEGORY),
    ],
    ids=str,
)
def test_the_types_for_which_a_name_decides(values, as_id, as_code, container):
    table = pa.table({"x": [0.5, 1.5], "userID": values, "order_no": values})
    assert roles(CONTAINERS[container](table)) == [Role.NUMBER, as_id, as_code]


def test_what_the_caller_says_comes_first():
    table = pa.table({"x": [0.5], "id": [1], "zip": [1]})
    assert roles(table, categories=[1], exclude=[2]) == [Role.NUMBER, Role.CATEGORY, Role.COPIED]


def test_ids_alone_are_categories_and_tokens_alone_are_refused():
    assert roles(pa.table({"user_id": [1], "item_id": [2]})) == [Role.CATEGORY] * 2
    with pytest.raises(ValueError, match="RandomOverSampler"):
        g.SMOTE().fit_resample(pa.table({"input_ids": [[1, 2]] * N}), Y)


def test_the_columns_of_an_encoded_id_are_no_ids():
    dummies = pd.get_dummies(pd.DataFrame({"store_id": ["1", "12", "north"]}), dtype=int)
    assert roles(dummies) == [Role.NUMBER] * 3


def test_a_schema_is_frozen_and_an_arrays_has_nothing_for_each_column():
    table = as_table(pa.table({"v": [[1.0, 2.0, 3.0]], "n": [1]}), Cpu(), "X")
    assert (table.schema.types, table.schema.widths) == ({1: Type.INTEGER}, {0: 3})
    other = table.with_schema(assign_roles(table.schema, exclude=[0]))
    assert (table.schema.width, other.schema.width) == (4, 2)
    assert other.gather(np.array([0])).tolist() == [[1]]
    assert table.gather(np.array([0])).tolist() == [[1, 2, 3, 1]]
    with pytest.raises(FrozenInstanceError):
        table.schema.categories = [1]
    assert assign_roles(as_table(np.empty((0, 10**9)), Cpu(), "X").schema) == Schema(10**9)


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("container", ["arrow", "pandas", "pandas on arrow", "polars", "stream"])
@pytest.mark.parametrize("sampler", [g.SMOTE(), g.ADASYN(), g.ClusterCentroids()], ids=repr)
def test_a_tokenised_row_is_copied_whole(sampler, container, ragged):
    tokens, make = tokenised(ragged), CONTAINERS[container]
    with pytest.raises(ValueError, match="RandomOverSampler"):
        sampler.fit_resample(make(tokens), Y)
    assert len(g.RandomOverSampler().fit_resample(make(tokens), Y)[0]) == 120
    made, _ = sampler.fit_resample(make(tokens.append_column("x", customers()["amount"])), Y)
    made = pa.table(made).select(tokens.column_names)
    assert made.to_pydict() == tokens.take(sampler.provenance_.seed).to_pydict()


@pytest.mark.parametrize("name", ["input_ids", "attention_mask", "tokens"])
@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_a_series_of_tokens_is_refused(container, name):
    series = CONTAINERS[container](pa.table({name: tokenised(False)["input_ids"]}))[name]
    with pytest.raises(ValueError, match="RandomOverSampler"):
        g.SMOTE().fit_resample(series, Y)


@pytest.mark.parametrize("ragged", [False, True])
def test_the_command_copies_tokens(tmp_path, capsys, ragged):
    source, output = str(tmp_path / "in.parquet"), str(tmp_path / "out.parquet")
    tokens = tokenised(ragged)
    pq.write_table(tokens.append_column("y", pa.array(Y)), source)
    assert main(["resample", source, output, "--target=y"])
    assert "random-over" in capsys.readouterr().err
    assert (
        main(["resample", source, output + "2.parquet", "--target=y", "--method=random-over"]) == 0
    )
    pq.write_table(pq.read_table(source).append_column("x", customers()["amount"]), source)
    assert main(["resample", source, output, "--target=y"]) == 0
    made = pq.read_table(output).select(tokens.column_names).to_pylist()
    assert len(made) == 120 and all(row in tokens.to_pylist() for row in made)


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist, lambda X: X.astype(object)])
@pytest.mark.parametrize("form", ["channels", "times", "whole", "flat"])
def test_a_mask_selects_cells_of_a_window(container, form):
    mask = np.arange(5)[:, None] == 1 if form == "times" else np.arange(3) == 2
    whole = np.broadcast_to(mask, (5, 3))
    exclude = {"whole": whole, "flat": whole.ravel()}.get(form, mask.tolist())
    sampler = g.SMOTE(exclude=exclude, random_state=0)
    made = np.array(sampler.fit_resample(container(WINDOWS), Y)[0])
    assert np.array_equal(made[:, whole], WINDOWS[sampler.provenance_.seed][:, whole])
    expected, _ = g.SMOTE(random_state=0).fit_resample(WINDOWS[:, ~whole], Y)
    assert np.array_equal(made[:, ~whole], expected)


@pytest.mark.parametrize("wrong", [[2], 2, ["a"], [True, False], [[True], [True, False]]])
def test_a_bare_position_in_a_window_is_an_error(wrong):
    for sampler in (g.SMOTE(exclude=wrong), g.SMOTEENN(exclude=wrong), g.SMOTENC(wrong)):
        with pytest.raises(ValueError, match=r"shape \(5, 3\).*numpy.arange\(3\) == 2"):
            sampler.fit_resample(WINDOWS, Y)


INDEXES = {
    "numbers": np.random.default_rng(1).permutation(N) * 1e6,
    "text": [f"row {i}" for i in range(N)],
    "times": (np.arange(N) ** 2).astype("M8[s]"),
    "two levels": [Y, np.arange(N) ** 2],
}


@pytest.mark.parametrize("index", INDEXES)
def test_a_stored_index_of_any_type_is_copied_with_no_warning(index):
    frame = pd.DataFrame(WINDOWS[:, 0], INDEXES[index], list("abc"))
    frame.index.names = ["ward", None][: frame.index.nlevels]
    sampler = g.SMOTE(random_state=0)
    expected, _ = sampler.fit_resample(frame, Y)
    with warnings.catch_warnings(action="error"):
        made = sampler.fit_resample(pa.table(frame), Y)[0].to_pandas()
    assert np.array_equal(made, expected)
    assert made.index.equals(frame.index[sampler.provenance_.seed])


def test_a_level_of_a_stored_index_may_be_named_as_a_category():
    table = pa.table(pd.DataFrame(WINDOWS[:, 0], INDEXES["two levels"], list("abc")))
    assert roles(table)[3:] == [Role.COPIED, Role.COPIED]
    assert roles(table, categories=[3])[3:] == [Role.CATEGORY, Role.COPIED]


@pytest.mark.needs("torch", "datasets", "polars")
@pytest.mark.parametrize("kind", [g.SMOTE, g.RandomOverSampler, g.RandomUnderSampler])
def test_a_stored_index_is_not_served(kind):
    import datasets
    import polars as pl

    from gpusmote.torch import ResampledDataset

    frame = pd.DataFrame(WINDOWS[:, 0], INDEXES["numbers"], list("abc"))
    expected = ResampledDataset(kind(random_state=0), frame, Y)[-1][0]
    table = pa.table(frame)
    for X in (table, pl.from_arrow(table), datasets.Dataset.from_pandas(frame)):
        assert ResampledDataset(kind(random_state=0), X, Y)[-1][0].equal(expected)
        assert list(ResampledDataset(kind(), X, Y, (None, "y"))[0]) == [*"abc", "y"]


@pytest.mark.needs("polars")
def test_the_index_of_a_csv_file_is_copied_with_no_warning(tmp_path):
    import polars as pl
    from pyarrow import csv

    frame = pd.DataFrame(WINDOWS[:, 0], INDEXES["numbers"].astype(int), list("abc"))
    frame.to_csv(tmp_path / "train.csv")
    sampler = g.SMOTE(random_state=0)
    expected, _ = sampler.fit_resample(frame, Y)
    for read in (csv.read_csv, pl.read_csv):
        with warnings.catch_warnings(action="error"):
            made, _ = sampler.fit_resample(read(tmp_path / "train.csv"), Y)
        assert np.array_equal(made["a"], expected["a"])
        assert np.array_equal(made[""], frame.index[sampler.provenance_.seed])
    assert roles(pa.table({"": frame["a"], "b": frame["b"]})) == [Role.NUMBER] * 2
    assert roles(pl.Series(np.arange(N))) == [Role.NUMBER]


@pytest.mark.parametrize("container", ["arrow", "pandas", "polars", "datasets"])
@pytest.mark.parametrize("kind", [g.SMOTE, g.TomekLinks, g.SMOTER, g.MLSMOTE])
def test_the_stored_index_of_y_is_left_out(kind, container):
    y = pd.DataFrame({"y": Y}, INDEXES["numbers"])
    if kind is g.MLSMOTE:
        y["other"] = 1 - y["y"]
    sampler = kind() if kind is g.TomekLinks else kind(random_state=0)
    expected_X, expected_y = sampler.fit_resample(WINDOWS[:, 0], y)
    if container == "datasets":
        stored = pytest.importorskip("datasets").Dataset.from_pandas(y)
    else:
        stored = CONTAINERS[container](pa.table(y).replace_schema_metadata())
    made_X, made_y = sampler.fit_resample(WINDOWS[:, 0], stored)
    assert np.array_equal(made_X, expected_X)
    assert type(made_y) is type(stored) and made_y.shape == expected_y.shape
    assert list(np.array(made_y["y"])) == list(expected_y["y"])


def test_the_stored_index_of_groups_is_left_out():
    groups = pd.DataFrame({"site": np.arange(N) % 2}, pd.Index(INDEXES["text"], name="visit"))
    sampler = g.SMOTE(k_neighbors=2, random_state=0)
    expected, _ = sampler.fit_resample(WINDOWS, Y, groups=groups["site"])
    assert np.array_equal(sampler.fit_resample(WINDOWS, Y, groups=pa.table(groups))[0], expected)


def test_each_kind_of_name_is_recognised():
    ids = ["ID", "rowUUID", "guid_x", "Identifier", "userid", "index", "Unnamed: 0"]
    codes = ["CardNumber", "case_nbr", "order nr", "item_no", "Ticket #", "code", "Key", "SKU"]
    codes += ["ssn", "ISBN", "home_zip", "postcode"]
    table = pa.table(dict.fromkeys([*ids, *codes, "width", "num_ids"], np.arange(N)))
    expected = [Role.COPIED] * len(ids) + [Role.CATEGORY] * len(codes) + [Role.NUMBER] * 2
    assert roles(table) == expected


def test_one_fraction_anywhere_makes_a_number():
    values = np.append(np.arange(9999.0), 0.5)
    assert roles(pa.table({"x": values, "risk_id": values})) == [Role.NUMBER] * 2


def test_a_code_may_be_stored_as_text():
    X, sampler = customers().to_pandas(), g.SMOTE(random_state=0)
    made, _ = sampler.fit_resample(X.astype({"zip": str}), Y)
    assert cells(made.astype({"zip": int})) == by_hand()
