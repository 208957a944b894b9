"""Hugging Face datasets give the rows of the bare array, and come back with their features."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import gpusmote
from gpusmote import SMOTE, RandomOverSampler, RandomUnderSampler
from tests.samplers.people import encoding_pipeline, people
from tests.schema.helpers import tokenised

pytestmark = pytest.mark.needs("datasets")

datasets = pytest.importorskip("datasets")

N, D = 120, 4
POOLS = []
rng = np.random.default_rng(0)
LABELS = rng.permutation([1] * 30 + [0] * (N - 30))
BARE = (rng.normal(size=(N, D)) + LABELS[:, None]).astype(np.float32)
FLOAT = datasets.Value("float32")
FEATURES = datasets.Features(
    embedding=datasets.List(FLOAT),
    text=datasets.Value("string"),
    label=datasets.ClassLabel(names=["ham", "spam"]),
)
VIEWS = {
    "plain": lambda ds: ds,
    "select": lambda ds: ds.select(range(7, 110)),
    "shuffle": lambda ds: ds.shuffle(seed=0).select(range(100)),
    "torch": lambda ds: ds.shuffle(seed=1).with_format("torch"),
    "numpy": lambda ds: ds.with_format("numpy"),
    "pandas": lambda ds: ds.with_format("pandas"),
    "concatenated": lambda ds: datasets.concatenate_datasets([ds.skip(50), ds.take(50)]),
}


@pytest.fixture
def dataset():
    columns = {"embedding": BARE, "text": [f"mail {i}" for i in range(N)], "label": LABELS}
    return datasets.Dataset.from_dict(columns, FEATURES, split="train")


def stored(dataset, name):
    return np.array(dataset.with_format(None)[name][:])


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("kind", [SMOTE, RandomOverSampler, RandomUnderSampler])
def test_a_dataset_comes_back_with_its_features_and_format(dataset, view, kind):
    X, sampler = view(dataset), kind(random_state=0)
    bare = stored(X, "embedding").astype(np.float32)
    expected, labels = sampler.fit_resample(bare, stored(X, "label"))
    if kind is SMOTE:
        sampler.set_params(exclude=["text"])
    out, y_out = sampler.fit_resample(X, X["label"])
    assert (out.features, out.format, out.split) == (FEATURES, X.format, X.split)
    assert np.array_equal(stored(out, "embedding"), expected)
    assert np.array_equal(stored(out, "label"), labels) and np.array_equal(y_out[:], labels)
    assert np.array_equal(stored(out, "text"), stored(X, "text")[sampler.provenance_.seed])
    assert sampler.feature_names_in_.tolist() == list(FEATURES)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_columns_are_taken_as_X_and_y(dataset, view):
    X, sampler = view(dataset), SMOTE(random_state=0)
    expected = sampler.fit_resample(stored(X, "embedding").astype(np.float32), stored(X, "label"))
    given = X["embedding"], X["label"]
    outputs = sampler.fit_resample(*given)
    for column, out, values in zip(given, outputs, expected, strict=True):
        assert type(out) is type(column) and type(out[0]) is type(column[0])
        assert np.array_equal(list(out), values)


def test_class_labels_are_categories_and_a_list_of_them_is_no_vector():
    topic = datasets.ClassLabel(num_classes=9)
    X = datasets.Dataset.from_dict(
        {"x": BARE[:, 0], "topic": np.resize([0, 8], N), "tags": [[0, 8], [8, 0]] * (N // 2)},
        datasets.Features(x=FLOAT, topic=topic, tags=datasets.List(topic)),
    )
    with pytest.raises(TypeError, match=r"'tags'.*exclude"):
        SMOTE().fit_resample(X, LABELS)
    sampler = SMOTE(k_neighbors=25, exclude="tags", random_state=0)
    out, _ = sampler.fit_resample(X, LABELS)
    assert np.array_equal(stored(out, "topic"), stored(X, "topic")[sampler.provenance_.seed])


@pytest.mark.parametrize(
    "feature",
    [datasets.List(FLOAT, 4), datasets.LargeList(FLOAT), datasets.Array2D((2, 2), "float32")],
)
def test_each_kind_of_array_feature(feature):
    bare = BARE.reshape(N, *getattr(feature, "shape", [D]))
    X = datasets.Dataset.from_dict({"x": bare}, datasets.Features(x=feature)).shuffle(seed=0)
    out, _ = SMOTE(random_state=0).fit_resample(X, LABELS)
    expected, _ = SMOTE(random_state=0).fit_resample(stored(X, "x").astype(np.float32), LABELS)
    assert out.features == X.features and np.array_equal(stored(out, "x"), expected)


def test_columns_that_the_format_hides_are_copied_and_not_measured(dataset):
    X = dataset.add_column("id", np.arange(N) * 1000).with_format("numpy", ["embedding"])
    sampler = SMOTE(random_state=0)
    expected, _ = sampler.fit_resample(BARE, LABELS)
    out, _ = sampler.fit_resample(X, LABELS)
    assert list(out[:]) == ["embedding"] and np.array_equal(out[:]["embedding"], expected)
    assert np.array_equal(stored(out, "id"), sampler.provenance_.seed * 1000)


def test_noise_skips_hidden_columns(dataset):
    X = dataset.select_columns(["text", "embedding"]).with_format("numpy", ["embedding"])
    resample = RandomOverSampler(shrinkage=1, random_state=0).fit_resample
    assert np.array_equal(resample(X, LABELS)[0][:]["embedding"], resample(BARE, LABELS)[0])


def test_nested_and_transformed_columns_give_the_values_that_they_show(dataset):
    expected, labels = SMOTE(random_state=0).fit_resample(2 * BARE, LABELS)
    doubled = dataset.with_transform(lambda rows: {"embedding": 2 * np.float32(rows["embedding"])})
    nested = datasets.Dataset.from_dict({"meta": [{"label": label} for label in LABELS]})
    out, y_out = SMOTE(random_state=0).fit_resample(doubled["embedding"], nested["meta"]["label"])
    assert np.array_equal(out, expected) and y_out[:] == labels.tolist()


def test_output_shares_no_fingerprint_or_cache_with_other_data(dataset, tmp_path):
    def first(row):
        return {"first": row["embedding"][0]}

    dataset.save_to_disk(tmp_path / "data")
    # The file that `map` writes has a fingerprint in its schema.
    X = datasets.load_from_disk(tmp_path / "data").map(lambda row: row)
    outputs = [SMOTE(random_state=seed).fit_resample(X, LABELS)[0] for seed in (0, 1)]
    assert not any(out.cache_files for out in outputs)
    assert len({data._fingerprint for data in (X, *outputs)}) == 3
    outputs[0].save_to_disk(tmp_path / "out")
    for data in X, *outputs, datasets.load_from_disk(tmp_path / "out"):
        assert np.array_equal(stored(data.map(first), "first"), stored(data, "embedding")[:, 0])


def test_batches_are_datasets(dataset):
    X = dataset.remove_columns("text").with_format("numpy")
    served = pickle.loads(pickle.dumps(SMOTE(random_state=0).batches(X, X["label"], 64)))
    expected = SMOTE(random_state=0).batches(BARE, LABELS, 64)
    for (rows, labels), (bare, bare_labels) in zip(served, expected, strict=True):
        assert np.array_equal(rows[:]["embedding"], bare) and np.array_equal(labels[:], bare_labels)


def test_errors_give_advice_that_works(dataset):
    with pytest.raises(TypeError, match=r"one of its splits: \['train'\]"):
        SMOTE().fit_resample(datasets.DatasetDict(train=dataset), LABELS)
    X = dataset.to_iterable_dataset()
    with pytest.raises(TypeError, match=r"Dataset.from_list\(list\(X\), X.features\)"):
        SMOTE().fit_resample(X, LABELS)
    SMOTE().fit_resample(datasets.Dataset.from_list(list(X), X.features), LABELS)
    X = datasets.Dataset.from_dict({"x": BARE[:, 0]})["x"]
    with pytest.raises(ValueError, match=r"X.source.select_columns\(X.column_name\)"):
        SMOTE().fit_resample(X, LABELS)
    SMOTE().fit_resample(X.source.select_columns(X.column_name), LABELS)
    with pytest.raises(ValueError, match="no rows"):
        SMOTE().fit_resample(dataset.select([]), [])


@pytest.mark.parametrize("name", ["BorderlineSMOTE", "EditedNearestNeighbours", "SMOTEENN"])
def test_the_column_of_y_is_not_measured(dataset, name):
    sampler = getattr(gpusmote, name)(exclude="text")
    sampler.random_state = 0
    expected, _ = clone(sampler).set_params(exclude=None).fit_resample(BARE, LABELS)
    out, labels = sampler.fit_resample(dataset, dataset["label"])
    assert np.array_equal(stored(out, "embedding"), expected) and out["label"] == labels


@pytest.mark.parametrize("as_y", [list, np.array])
@pytest.mark.parametrize("names", [[0, 9], ["ham", "spam"]])
def test_the_label_column_is_not_measured_whatever_holds_y(as_y, names):
    labels = [names[label] for label in LABELS]
    X = datasets.Dataset.from_dict({"embedding": BARE / 9, "label": labels})
    cleaner = gpusmote.EditedNearestNeighbours()
    expected, _ = cleaner.fit_resample(BARE / 9, labels)
    out, _ = cleaner.fit_resample(X, as_y(labels))
    assert len(expected) < N and np.array_equal(stored(out, "embedding"), expected)


@pytest.mark.parametrize("as_y", [lambda column: column, np.array])
@pytest.mark.parametrize(
    ("kind", "target"),
    [
        (gpusmote.SMOTER, np.exp(2 * BARE[::-1, 0].astype(float))),
        (gpusmote.MLSMOTE, 1 * (BARE[::-1, :3] > [-1, 0, 1.5])),
    ],
)
def test_a_target_that_is_generated_is_not_measured_and_its_column_follows_y(kind, target, as_y):
    X = datasets.Dataset.from_dict({"embedding": BARE, "target": target})
    sampler, y = kind(metric="cosine", random_state=0), as_y(X["target"])
    expected, y_expected = sampler.fit_resample(BARE, target)
    batches = pickle.loads(pickle.dumps(sampler.batches(X, y, 1000, shuffle=False)))
    for out, y_out in (sampler.fit_resample(X, y), next(iter(batches))):
        assert out.features == X.features and np.array_equal(stored(out, "embedding"), expected)
        assert np.array_equal(stored(out, "target"), y_expected)
        assert np.array_equal(y_out[:], y_expected)


@pytest.mark.parametrize("kind", [RandomOverSampler, RandomUnderSampler])
def test_the_random_samplers_only_select_the_rows_of_a_split(kind):
    pa = pytest.importorskip("pyarrow")
    columns = {"text": ["x" * 10_000] * N, "ids": [[7] * 2000] * N, "label": LABELS}
    whole = datasets.concatenate_datasets([datasets.Dataset.from_dict(columns)] * 10)
    X, sampler = whole.train_test_split(0.2, seed=0)["train"], kind(random_state=0)
    # A proxy counts its own peak, and must outlive all that was allocated through it.
    usual, counting = pa.default_memory_pool(), pa.proxy_memory_pool(pa.default_memory_pool())
    POOLS.append(counting)
    pa.set_memory_pool(counting)
    try:
        outputs = [sampler.fit_resample(rows, X["label"])[0] for rows in (X, X["text"])]
        if kind is RandomOverSampler:
            next(iter(sampler.batches(X, X["label"], 8)))
    finally:
        pa.set_memory_pool(usual)
    assert counting.max_memory() < whole.data.nbytes / 100
    sampler.fit_resample(X, X["label"])
    assert outputs[0][:] == X[sampler.sample_indices_]
    assert len(outputs[1]) == len(outputs[0])


NAMES = np.array(["ham", "spam", "eggs"])
CLASSES = np.minimum(LABELS * rng.integers(1, 3, N), 2)


@pytest.mark.parametrize(
    "y",
    [CLASSES, CLASSES.astype(np.float32), np.eye(3)[CLASSES], NAMES[CLASSES], 7 - CLASSES],
    ids=["numbers", "float32", "one-hot", "names", "other numbers"],
)
@pytest.mark.parametrize("sampler", [gpusmote.ADASYN(random_state=0), gpusmote.TomekLinks()])
def test_no_form_of_a_class_is_measured(sampler, y):
    def forms(classes):
        found = {"label": classes, "label_text": NAMES[classes], "one_hot": np.eye(3)[classes]}
        return found | {f"is_{NAMES[code]}": 1.0 * (classes == code) for code in range(3)}

    X = datasets.Dataset.from_dict({"embedding": BARE / 9} | forms(CLASSES))
    expected, _ = sampler.fit_resample(BARE / 9, y)
    out, _ = sampler.fit_resample(X, y)
    assert np.array_equal(stored(out, "embedding"), expected)
    for name, cells in forms(CLASSES[sampler.provenance_.seed]).items():
        assert np.array_equal(stored(out, name), cells)


def label_columns(y):
    return {
        "a": y[:, 0].tolist(),
        "b": (y[:, 1] == 1).tolist(),
        "c": np.where(y[:, 2], "yes", "no").tolist(),
        "vector": y.astype(float).tolist(),
        "labels": [np.flatnonzero(row).tolist() for row in y],
        "names": [NAMES[row == 1].tolist() for row in y],
    }


@pytest.mark.filterwarnings("ignore:MLSMOTE's vote")
@pytest.mark.parametrize("as_y", [np.array, np.float32, sparse.csr_array])
@pytest.mark.parametrize("order", [np.arange(N), np.argsort(BARE[::-1, 2])], ids=["any", "sorted"])
def test_every_form_of_a_multilabel_y_follows_the_vote(as_y, order):
    X, y = BARE[order], 1 * (BARE[::-1, :3] > [0, 0.3, 1.5])[order]
    dataset = datasets.Dataset.from_dict({"embedding": X} | label_columns(y))
    sampler = gpusmote.MLSMOTE(random_state=0)
    expected, voted = sampler.fit_resample(X, y)
    assert (voted != y[sampler.provenance_.seed]).any()
    batches = pickle.loads(pickle.dumps(sampler.batches(dataset, as_y(y), 1000, shuffle=False)))
    for out, _ in (sampler.fit_resample(dataset, as_y(y)), next(iter(batches))):
        assert out.features == dataset.features
        assert out.to_dict() == {"embedding": expected.tolist()} | label_columns(voted)


def test_a_number_in_another_type_follows_y_and_original_cells_keep_their_bits():
    target, sampler = np.exp(2 * BARE[::-1, 0].astype(float)), gpusmote.SMOTER(random_state=0)
    X = datasets.Dataset.from_dict({"embedding": BARE, "target": target})
    expected, _ = sampler.fit_resample(BARE, np.float32(target))
    out, y_out = sampler.fit_resample(X, np.float32(target))
    assert np.array_equal(stored(out, "embedding"), expected)
    assert np.array_equal(stored(out, "target"), [*target, *y_out[N:]])


def test_the_name_of_a_grade_follows_y():
    grades, sampler = np.rint(2 * BARE[::-1, 0]).astype(int), gpusmote.SMOTER(random_state=0)
    X = datasets.Dataset.from_dict({"embedding": BARE, "name": [f"grade {g}" for g in grades]})
    out, y_out = sampler.fit_resample(X, grades)
    assert (y_out != grades[sampler.provenance_.seed]).any()
    assert out["name"][:] == [f"grade {g}" for g in y_out]


@pytest.mark.filterwarnings("ignore:Taken as")
def test_a_tokenised_dataset_is_copied_or_sent_to_the_random_sampler():
    tokens = datasets.Dataset(tokenised(False)).add_column("label", LABELS[:80].tolist())
    for X in (tokens, tokens["input_ids"], tokens["attention_mask"]):
        with pytest.raises(ValueError, match="RandomOverSampler"):
            SMOTE().fit_resample(X, tokens["label"])
    X, sampler = tokens.add_column("text", list(map("mail {}".format, range(80)))), SMOTE()
    out, _ = sampler.fit_resample(X, X["label"])
    assert out.to_dict() == X.select(sampler.provenance_.seed).to_dict()


def test_an_estimator_with_an_encoder_gets_a_frame_with_no_form_of_y():
    frame, y = people()
    X = datasets.Dataset.from_pandas(frame).add_column("label", y.tolist())
    sampler = gpusmote.InstanceHardnessThreshold(estimator=encoding_pipeline(), random_state=0)
    expected, _ = sampler.fit_resample(frame, y)
    assert sampler.fit_resample(X, y)[0]["hours"][:] == expected["hours"].tolist()
