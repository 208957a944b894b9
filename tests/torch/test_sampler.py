"""`BalancedSampler` in one process."""

import itertools
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from gpusmote import SMOTE, RandomOverSampler, RandomUnderSampler
from tests.training.helpers import joined, y

torch = pytest.importorskip("torch")
from torch.utils.data import DataLoader, Subset, TensorDataset  # noqa: E402

from gpusmote.torch import BalancedSampler  # noqa: E402

pytestmark = [pytest.mark.needs("torch"), pytest.mark.filterwarnings("ignore:.*fork")]
NUMBERS = np.arange(len(y))[:, None]


def epochs(count, sampler=None):
    """The row numbers that `batches` serves in its first epochs."""
    batches = (sampler or RandomOverSampler(random_state=0)).batches(NUMBERS, y, 64)
    return [joined(batches)[0].ravel().tolist() for _ in range(count)]


@pytest.mark.parametrize(
    ("kind", "strategy", "counts"),
    [
        (RandomOverSampler, "auto", [101, 101, 101]),
        (RandomOverSampler, "minority", [101, 30, 101]),
        (RandomOverSampler, "200%", [101, 90, 48]),
        (RandomOverSampler, 0.5, [101, 50, 50]),
        (RandomOverSampler, {1: 40}, [101, 40, 16]),
        (RandomUnderSampler, "auto", [16, 16, 16]),
        (RandomUnderSampler, lambda labels: {0: len(labels) // 3}, [49, 30, 16]),
    ],
)
def test_epochs_are_those_of_batches_and_have_exact_counts(kind, strategy, counts):
    inner = kind(sampling_strategy=strategy, random_state=0)
    sampler = BalancedSampler(y, inner)
    assert not hasattr(inner, "sampling_strategy_")
    served = [list(sampler) for _ in range(3)]
    assert served == epochs(3, inner) and served[0] != served[1]
    for epoch in served:
        assert np.bincount(y[epoch]).tolist() == counts and len(epoch) == len(sampler)
        assert len(set(epoch)) == min(len(y), len(epoch)) and type(epoch[0]) is int


@pytest.mark.parametrize(
    "container",
    [
        torch.tensor,
        np.ndarray.tolist,
        lambda a: list(torch.tensor(a)),
        lambda a: [f"class {label}" for label in a],
        lambda a: a[:, None],
        lambda a: np.eye(3)[a],
        lambda a: pytest.importorskip("pandas").Series(a, dtype="category"),
        lambda a: pytest.importorskip("datasets").Dataset.from_dict({"label": a})["label"],
    ],
)
@pytest.mark.parametrize("strategy", ["auto", "150%"])
def test_labels_in_any_container(container, strategy):
    sampler = BalancedSampler(
        container(y), RandomOverSampler(sampling_strategy=strategy, random_state=9), random_state=0
    )
    expected = epochs(1, RandomOverSampler(sampling_strategy=strategy, random_state=0))
    assert [list(pickle.loads(pickle.dumps(sampler)))] == expected


def test_labels_on_a_gpu(cupy):
    assert [list(BalancedSampler(cupy.asarray(y), random_state=0))] == epochs(1)


def multilabel():
    """Label 0 has 100 rows, but only two alone. Label 1 has 200 and label 2 has 10; 5 have none."""
    sets = [[1, 0, 0], [1, 1, 0], [0, 1, 0], [1, 1, 1], [0, 0, 0]]
    kinds = np.repeat(range(5), [2, 88, 102, 10, 5])
    return np.array(sets)[kinds], kinds


@pytest.mark.parametrize("container", [np.array, torch.tensor, sparse.csr_array, np.ndarray.tolist])
def test_a_row_with_several_labels_is_repeated_by_its_rarest(container):
    labels, kinds = multilabel()
    epoch = list(BalancedSampler(container(labels), random_state=0))
    counts = np.bincount(kinds[epoch]).tolist()
    assert [sum(counts[:2]), *counts[2:]] == [180, 102, 200, 5]
    assert set(epoch) == set(range(len(labels)))


def test_a_common_label_that_is_seldom_alone_does_not_swell_those_rows():
    labels = np.array([[1, 0]] * 2 + [[1, 1]] * 50)
    assert np.bincount(list(BalancedSampler(labels)))[:2].tolist() == [1, 1]


def test_multilabel_strategies_name_labels():
    labels, kinds = multilabel()
    frame = pytest.importorskip("pandas").DataFrame(labels, columns=["a", "b", "c"])
    epoch = list(BalancedSampler(frame, RandomOverSampler(sampling_strategy={"c": 30})))
    assert np.bincount(kinds[epoch]).tolist() == [2, 88, 102, 30, 5]
    counts = np.bincount(kinds[list(BalancedSampler(frame, RandomUnderSampler()))]).tolist()
    assert [sum(counts[:2]), *counts[2:]] == [9, 6, 10, 5]


@pytest.mark.parametrize("workers", [0, 1])
def test_each_pass_of_a_loader_is_the_next_epoch(workers):
    subset = Subset(TensorDataset(torch.arange(-9, len(y))), range(9, 9 + len(y)))
    options = {"num_workers": workers, "persistent_workers": bool(workers)}
    loader = DataLoader(subset, 32, sampler=BalancedSampler(y, random_state=0), **options)
    first, *later = epochs(3)
    assert next(iter(loader))[0].tolist() == first[:32] and len(loader) == 10
    assert [joined(loader)[0].tolist() for _ in later] == later


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("steps", [3, 9])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_stateful_loader_resumes_after_the_last_batch_that_it_gave(workers, steps):
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
    first, second = (
        stateful(range(len(y)), 32, sampler=BalancedSampler(y), num_workers=workers) for _ in "ab"
    )
    list(first)
    running = iter(first)
    list(itertools.islice(running, steps))
    second.load_state_dict(first.state_dict())
    for ours, theirs in ((second, running), (second, first)):
        assert [rows.tolist() for rows in ours] == [rows.tolist() for rows in theirs]


@pytest.mark.parametrize("world_size", [1, 2, 7])
@pytest.mark.parametrize("served", [0, 1, 10, 11, 43])
def test_ranks_share_an_epoch_and_resume_after_any_row(world_size, served, monkeypatch):
    monkeypatch.setattr("gpusmote.devices.Cpu.draw_rows", 10)
    epoch, following = epochs(3)[1:]
    for rank in range(world_size):
        first = BalancedSampler(y, random_state=0, rank=rank, world_size=world_size)
        first.set_epoch(1)
        running, share = iter(first), (epoch + epoch[: -303 % world_size])[rank::world_size]
        assert list(itertools.islice(running, served)) == share[:served]
        second = BalancedSampler(y)
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert list(running) == share[served:] and len(first) == len(share)
        assert [list(second), list(second)] == [epoch[served * world_size :], following]


def test_a_long_epoch_takes_little_more_than_its_order():
    labels = np.arange(500_000) % 20 == 0
    tracemalloc.start()
    try:
        sampler = BalancedSampler(labels)
        next(iter(sampler))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12 * len(sampler)


def test_more_rows_than_weighted_draws_allow():
    labels = np.arange(2**24 + 2) >= 2**24
    sampler = BalancedSampler(labels, RandomUnderSampler())
    assert sorted(sampler)[2:] == [2**24, 2**24 + 1]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((y, SMOTE()), TypeError, "use ResampledDataset"),
        ((y, RandomOverSampler(shrinkage=1)), ValueError, "noise of shrinkage"),
        ((TensorDataset(torch.tensor(y)),), TypeError, "not the data set"),
        (([],), ValueError, "a label for each row"),
        (([0, 0],), ValueError, "only one class"),
        (([[0], [0, 1]],), ValueError, "MultiLabelBinarizer"),
        ((y, RandomOverSampler(sampling_strategy={7: 9})), ValueError, "not present in y"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        BalancedSampler(*arguments)
