"""`ResampledDataset` under a real DataLoader."""

import copy
import sys
from types import SimpleNamespace as Names

import numpy as np
import pytest
from scipy import sparse

from gpusmote import SMOTE, SMOTEENN, RandomUnderSampler
from tests.training.helpers import X, joined, rows, y

torch = pytest.importorskip("torch")
from torch.utils.data import DataLoader, DistributedSampler  # noqa: E402

from gpusmote.torch import ResampledDataset  # noqa: E402

pytestmark = [pytest.mark.needs("torch"), pytest.mark.filterwarnings("ignore:.*fork")]


def dataset(data=X, labels=y):
    return ResampledDataset(SMOTE(random_state=0), data, labels)


def epoch(number):
    batches = SMOTE(random_state=0).batches(X, y, 1000, shuffle=False)
    batches.set_epoch(number)
    return joined(batches)


@pytest.mark.parametrize("kind", ["numpy", "torch", "jax", "sparse", "pandas"])
def test_items_are_the_rows_of_fit_resample(kind):
    wrap = {
        "numpy": np.asarray,
        "torch": torch.tensor,
        "sparse": sparse.csr_array,
        "jax": lambda a: pytest.importorskip("jax.numpy").array(a),
        "pandas": lambda a: pytest.importorskip("pandas").DataFrame(a),
    }[kind]
    data, expected = dataset(wrap(X)), SMOTE(random_state=0).fit_resample(X, y)
    np.testing.assert_equal(joined(DataLoader(data, 50)), list(expected))
    for index in (0, np.int32(200), torch.tensor(302), -1):
        assert [side.tolist() for side in data[index]] == [a[index].tolist() for a in expected]
    assert len(list(data)) == len(data) == 303


def test_keys_make_items_dicts():
    data = ResampledDataset(SMOTE(random_state=0), X, y, keys=("features", "labels"))
    (batch,) = DataLoader(copy.deepcopy(data), 1000)
    assert list(batch) == ["features", "labels"]
    np.testing.assert_equal([side.numpy() for side in batch.values()], epoch(0))


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ("xy", ValueError, "two different names"),
        (("x", "x"), ValueError, "two different names"),
        (("x", None), ValueError, "two different names"),
        ((None, "labels"), TypeError, "named columns"),
    ],
)
def test_bad_keys(keys, error, message):
    with pytest.raises(error, match=message):
        ResampledDataset(SMOTE(), X, y, keys=keys)


def test_groups_are_passed_on():
    groups = np.arange(len(y)) % 3
    data = ResampledDataset(SMOTE(random_state=0), X, y, groups=groups)
    expected = SMOTE(random_state=0).fit_resample(X, y, groups)
    np.testing.assert_equal(joined(DataLoader(data, 50)), list(expected))


def test_under_sampling_keeps_other_rows_in_each_epoch():
    sampler = RandomUnderSampler(random_state=0)
    data, batches = ResampledDataset(sampler, X, y), sampler.batches(X, y, 7, shuffle=False)
    for number in range(2):
        data.set_epoch(number)
        np.testing.assert_equal(joined(DataLoader(data, 50)), joined(batches))


def test_text_labels():
    _, labels = next(iter(DataLoader(dataset(X, y.astype(str)), 4)))
    assert list(labels) == [str(label) for label in y[:4]]


@pytest.mark.parametrize(
    ("context", "persistent"), [("fork", False), ("fork", True), ("spawn", True)]
)
def test_set_epoch_reaches_workers(context, persistent):
    data = copy.deepcopy(dataset(torch.tensor(X), torch.tensor(y)))
    data[0]
    loader = DataLoader(
        data, 50, num_workers=1, multiprocessing_context=context, persistent_workers=persistent
    )
    for number in (0, 2):
        data.set_epoch(number)
        np.testing.assert_equal(joined(loader), epoch(number))
    np.testing.assert_equal(joined(DataLoader(data, 50)), epoch(2))


def test_distributed_sampler_splits_one_epoch():
    found = []
    for rank in range(3):
        data = dataset()
        data.set_epoch(1)
        found += rows([joined(DataLoader(data, 32, sampler=DistributedSampler(data, 3, rank)))])
    assert sorted(found) == sorted(rows([epoch(1)]))


def test_gpu_data_with_workers_says_what_to_do(cupy):
    loader = DataLoader(dataset(cupy.asarray(X)), num_workers=1, multiprocessing_context="fork")
    with pytest.raises(RuntimeError, match="num_workers=0"):
        next(iter(loader))


@pytest.fixture
def torch_stream(emulated, monkeypatch):
    """Lets CPU torch import the stand-in's arrays, as if its current stream were this handle."""
    handle = 0x77

    def from_dlpack(array):
        return torch.from_numpy(array.__dlpack__(stream=handle).values)

    monkeypatch.setattr(torch, "from_dlpack", from_dlpack)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: Names(cuda_stream=handle))
    return handle


def test_cupy_rows_are_copied_after_they_are_made_and_before_reuse(cupy, emulated, torch_stream):
    with cupy.cuda.Device(1):
        ours = cupy.cuda.Stream().use().ptr
        data = dataset(cupy.asarray(X))
    emulated.clear()
    np.testing.assert_equal(joined(DataLoader(data, 1000)), epoch(0))
    assert emulated.waits == [(torch_stream, ours, 1), (ours, torch_stream, 1)]


@pytest.mark.parametrize("label_type", [int, "Int64", str])
def test_cudf_frames(emulated, torch_stream, monkeypatch, label_type):
    pandas = pytest.importorskip("pandas")
    from tests.containers import fake_cudf as cudf

    monkeypatch.setitem(sys.modules, "cudf", cudf.module)
    monkeypatch.setattr(cudf.Series, "to_pandas", lambda self: self.host, raising=False)
    labels = cudf.Series.of(pandas.Series(y).astype(label_type))
    data = dataset(cudf.DataFrame.of(pandas.DataFrame(X)), labels)
    found, classes = next(iter(DataLoader(data, 1000)))
    np.testing.assert_equal([found.numpy(), np.array([int(c) for c in classes])], epoch(0))


def test_bad_arguments():
    with pytest.raises(TypeError, match="over-sampler"):
        ResampledDataset(SMOTEENN(), X, y)
    with pytest.raises(IndexError, match="-304"):
        dataset()[-304]
    with pytest.raises(ValueError, match="epoch"):
        dataset().set_epoch(-1)


@pytest.mark.parametrize("kind", [SMOTE, SMOTEENN])
@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_the_items_of_a_dataset_are_read_by_value(kind, library):
    array = pytest.importorskip(library).asarray
    items, labels = zip(*zip(array(X), array(y), strict=True), strict=True)
    expected = [side.tolist() for side in kind(random_state=0).fit_resample(X.astype(float), y)]
    assert list(kind(random_state=0).fit_resample(items, labels)) == expected
    assert list(kind(random_state=0).fit_resample(list(map(list, items)), labels)) == expected


def test_a_sampler_from_another_package_is_named_by_it():
    namesake = type("SMOTE", (), {"fit_resample": None, "__module__": "imblearn.over_sampling"})
    with pytest.raises(TypeError, match=r"from imbalanced-learn.*Import SMOTE from gpusmote"):
        ResampledDataset(namesake(), X, y)


@pytest.mark.parametrize("keys", [None, ("features", "labels")])
def test_a_transform_gets_each_row_after_it_is_made_and_leaves_X_alone(keys):
    given = torch.tensor(X)
    data = ResampledDataset(SMOTE(random_state=0), given, y, keys, transform=torch.Tensor.square_)
    (batch,) = DataLoader(data, 1000)
    found, labels = batch.values() if keys else batch
    np.testing.assert_equal([found.numpy(), labels.numpy()], [epoch(0)[0] ** 2, epoch(0)[1]])
    np.testing.assert_array_equal(given, X)
    with pytest.raises(TypeError, match="transform must be a function"):
        ResampledDataset(SMOTE(), X, y, transform=[abs])
