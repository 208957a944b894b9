"""`ResampledDataset` on tables that hold vectors."""

import copy

import numpy as np
import pytest
from scipy import sparse

from gpusmote import SMOTE, RandomOverSampler
from tests.training.helpers import X, joined, y

torch = pytest.importorskip("torch")
pa = pytest.importorskip("pyarrow")
from torch.utils.data import DataLoader  # noqa: E402

from gpusmote.torch import ResampledDataset  # noqa: E402

pytestmark = pytest.mark.needs("torch")

LIBRARIES = {
    "arrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(),
    "polars": lambda table: pytest.importorskip("polars").from_arrow(table),
    "datasets": lambda table: pytest.importorskip("datasets").Dataset(table).with_format("torch"),
}
NAMES = np.array(["cat", "dog", "eel"])
X_RES, Y_RES = SMOTE(random_state=0).fit_resample(X, y)


def lists(array):
    return pa.array(array.tolist(), pa.list_(pa.from_numpy_dtype(array.dtype)))


def whole(data, labels=y, **options):
    """All items in one batch, from a copy such as a worker gets."""
    dataset = ResampledDataset(SMOTE(random_state=0), data, labels, **options)
    return next(iter(DataLoader(copy.deepcopy(dataset), 1000)))


def assert_same(found, expected):
    np.testing.assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("library", LIBRARIES)
def test_vectors_and_numbers_make_one_row(library):
    alone = pa.table({"vector": lists(X)})
    beside = pa.table({"first": X[:, 0], "vector": lists(X[:, 1:])})
    for table in map(LIBRARIES[library], (alone, beside)):
        assert_same(whole(table)[0], X_RES)
    assert_same(whole(LIBRARIES[library](alone)["vector"])[0], X_RES)


@pytest.mark.parametrize("library", LIBRARIES)
def test_columns_can_keep_their_names(library):
    table = pa.table({"first": X[:, 0], "vector": lists(X[:, 1:]), "name": NAMES[y]})
    batch = whole(LIBRARIES[library](table), keys=(None, "labels"))
    assert_same(batch["first"], X_RES[:, 0])
    assert_same(batch["vector"], X_RES[:, 1:])
    assert_same(batch["labels"], Y_RES)
    if library == "datasets":  # There, the class's name is known to be a form of y.
        assert list(batch) == ["first", "vector", "labels"]
    else:
        assert list(batch) == ["first", "vector", "name", "labels"]
        assert batch["name"] == NAMES[Y_RES].tolist()


def test_a_column_of_matrices_keeps_its_shape():
    kind = pa.list_(pa.list_(pa.float32()))
    column = pa.array(X.reshape(-1, 2, 2).tolist(), kind)
    assert_same(whole(column)[0], X_RES.reshape(-1, 2, 2))


@pytest.mark.parametrize("library", LIBRARIES)
def test_token_ids_of_any_length_are_copied(library):
    ids = [list(range(row, row + 1 + row % 3)) for row in range(len(y))]
    table, sampler = LIBRARIES[library](pa.table({"ids": ids})), RandomOverSampler(random_state=0)
    dataset = ResampledDataset(sampler, table, y, keys=(None, "labels"))
    sampler.fit_resample(X, y)
    (items,) = DataLoader(dataset, 1000, collate_fn=list)
    assert [item["ids"].tolist() for item in items] == [ids[i] for i in sampler.sample_indices_]


def test_the_labels_of_a_dataset_and_its_hidden_columns_are_no_features():
    table = pa.table({"label": y, "vector": lists(X), "id": np.arange(len(y))})
    data = LIBRARIES["datasets"](table).with_format("torch", ["label", "vector"])
    for found, expected in zip(joined([whole(data, data["label"])]), (X_RES, Y_RES), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    assert list(whole(data, data["label"], keys=(None, "labels"))) == ["vector", "labels"]
    assert_same(whole(data, y.tolist())[0], X_RES)


def test_the_transform_of_a_dataset_runs_on_the_new_rows():
    def transform(batch):
        return {
            "doubled": 2 * torch.tensor(batch["vector"]),
            "odd": torch.tensor(batch["label"]) % 2,
        }

    data = LIBRARIES["datasets"](pa.table({"label": y, "vector": lists(X)}))
    transformed = data.with_transform(transform)
    assert_same(whole(transformed, data["label"])[0]["doubled"], 2 * X_RES)
    assert_same(whole(transformed, data["label"], keys=(None, "labels"))["odd"], Y_RES % 2)


@pytest.mark.parametrize("has_vectors", [False, True])
def test_booleans_and_nullable_numbers_of_a_frame_are_numbers(has_vectors):
    pd = pytest.importorskip("pandas")
    counts = pd.Series(np.arange(len(y)), dtype="Int16").mask(X[:, 0] > 0)
    frame = pd.DataFrame({"flag": X[:, 1] > 0, "count": counts})
    frame["x"] = list(X[:, :1]) if has_vectors else X[:, 0]
    sampler = SMOTE(missing="keep", random_state=0)
    rows, _ = next(iter(DataLoader(ResampledDataset(sampler, frame, y), 1000)))
    out, _ = sampler.fit_resample(frame, y)
    expected = np.column_stack([out["flag"], out["count"].astype(float), np.stack(out["x"])])
    assert_same(rows, expected.astype(np.float32))


@pytest.mark.filterwarnings("ignore:Taken as ids by name")
@pytest.mark.parametrize("exclude", [["label"], ["id", "label"]])
@pytest.mark.parametrize("library", LIBRARIES)
def test_excluded_columns_and_ids_are_no_features(library, exclude):
    columns = {"id": np.arange(len(y)), "first": X[:, 0], "label": y, "vector": lists(X[:, 1:])}
    arguments = SMOTE(exclude=exclude, random_state=0), LIBRARIES[library](pa.table(columns)), y
    assert_same(next(iter(DataLoader(ResampledDataset(*arguments), 1000)))[0], X_RES)
    assert "id" in ResampledDataset(*arguments, keys=(None, "labels"))[0]


@pytest.mark.parametrize(
    "container",
    [np.array, torch.tensor, sparse.coo_array, np.ndarray.tolist, lambda a: a.astype(object)],
)
def test_excluded_columns_of_a_matrix_are_no_features(container):
    data = container(np.column_stack([y, X]))
    dataset = ResampledDataset(SMOTE(exclude=[0], random_state=0), data, y)
    expected, _ = SMOTE(random_state=0).fit_resample(X.astype(float), y)
    assert_same(next(iter(DataLoader(dataset, 1000)))[0], expected)


@pytest.mark.parametrize("library", ["arrow", "polars", "datasets"])
@pytest.mark.parametrize("kind", [SMOTE, RandomOverSampler])
def test_a_stored_index_is_not_served(kind, library):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
    table = pa.table(frame.sample(frac=1, random_state=0))
    assert "__index_level_0__" in table.column_names
    data, labels = LIBRARIES[library](table), y[table["__index_level_0__"].to_numpy()]
    assert ResampledDataset(kind(), data, labels)[0][0].tolist() == [
        table[c][0].as_py() for c in "abcd"
    ]
    item = ResampledDataset(kind(), data, labels, keys=(None, "labels"))[-1]
    assert list(item) == [*"abcd", "labels"]
