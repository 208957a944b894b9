"""The advice of the torch classes works when it is followed."""

import numpy as np
import pytest
from sklearn.preprocessing import MultiLabelBinarizer

from gpusmote import SMOTE, TomekLinks
from tests.training.helpers import X, y

torch = pytest.importorskip("torch")
from torch.utils.data import DataLoader, Dataset  # noqa: E402

from gpusmote.torch import BalancedSampler, ResampledDataset  # noqa: E402

pytestmark = pytest.mark.needs("torch")
BALANCED = [101] * 3


class Lazy(Dataset):
    def __len__(self):
        return len(y)

    def __getitem__(self, index):
        return torch.tensor(X[index]), int(y[index])


@pytest.mark.parametrize(
    "inputs",
    [
        list(torch.tensor(X)),
        list(X),
        [torch.zeros(1 + number % 3, 2) for number in range(len(y))],
        [f"{number}.png" for number in range(len(y))],
    ],
    ids=["tensors", "arrays", "ragged", "paths"],
)
def test_pairs(inputs):
    pairs = list(zip(inputs, y.tolist(), strict=True))
    with pytest.raises(ValueError, match=r"pass \[label for _, label in pairs\]") as caught:
        BalancedSampler(pairs)
    assert "SMOTE" not in str(caught.value)
    assert np.bincount(y[list(BalancedSampler([label for _, label in pairs]))]).tolist() == BALANCED


def test_lists_of_labels():
    lists = [[0], [0], [0], [0, 1], [0, 1, 2]]
    with pytest.raises(ValueError, match=r"MultiLabelBinarizer\(\).fit_transform"):
        BalancedSampler(lists)
    assert list(BalancedSampler(MultiLabelBinarizer().fit_transform(lists))).count(4) == 5


@pytest.mark.parametrize("container", [np.asarray, torch.tensor, np.ndarray.tolist])
def test_weights_or_a_regression_target(container):
    weights = 1 / np.bincount(y)[y]
    with pytest.raises(ValueError, match=r"takes no weights.*numpy.digitize"):
        BalancedSampler(container(weights), len(y))
    ranges = np.digitize(weights, np.unique(weights)[1:])
    assert np.bincount(y[list(BalancedSampler(ranges))]).tolist() == BALANCED


@pytest.mark.parametrize("data", [Lazy(), DataLoader(Lazy()), [{"label": 0}, {"label": 1}]])
def test_a_data_set_is_not_its_labels(data):
    with pytest.raises(TypeError, match="needs the labels, and not the data set"):
        BalancedSampler(data)


def test_a_sampler_that_makes_no_rows_is_not_sent_to_the_data_set():
    with pytest.raises(TypeError, match=r"got TomekLinks\(\).$"):
        BalancedSampler(y, TomekLinks())


def test_a_lazy_data_set():
    with pytest.raises(TypeError, match=r"sampler=BalancedSampler\(y\).*torch.stack"):
        ResampledDataset(SMOTE(), Lazy(), y)
    stacked = ResampledDataset(SMOTE(), torch.stack([item[0] for item in Lazy()]), y)
    for loader in (DataLoader(Lazy(), 999, sampler=BalancedSampler(y)), DataLoader(stacked, 999)):
        ((_, labels),) = loader
        assert labels.bincount().tolist() == BALANCED
