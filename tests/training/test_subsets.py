"""`RandomUnderSampler.batches`: another part of the large classes in each epoch."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest

from gpusmote import RandomUnderSampler
from tests.training.helpers import X, joined, rows, y

NUMBERS = np.arange(len(y))[:, None]


def epochs(batches, count):
    """The row numbers of each epoch, for batches of ``NUMBERS``."""
    return [joined(batches)[0].ravel() for _ in range(count)]


@pytest.mark.parametrize("source", [int, np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("strategy", ["auto", "all", 0.5, {0: 40}, {1: 0}])
def test_the_unshuffled_first_epoch_is_fit_resample(strategy, replacement, source):
    def sampler():
        options = {"sampling_strategy": strategy, "replacement": replacement}
        return RandomUnderSampler(random_state=source(3), **options)

    batches = sampler().batches(X, y, 7, shuffle=False)
    assert rows(batches) == rows([sampler().fit_resample(X, y)])
    assert len(list(batches)) == len(batches)


@pytest.mark.parametrize("source", [int, np.random.RandomState])
def test_a_whole_class_is_served_before_any_row_returns(source):
    uses = np.zeros(len(y), int)
    for epoch in epochs(RandomUnderSampler(random_state=source(0)).batches(NUMBERS, y, 10), 20):
        assert np.bincount(y[epoch]).tolist() == [16] * 3 and len(set(epoch)) == 48
        uses[epoch] += 1
        assert all(np.ptp(uses[y == label]) <= 1 for label in range(3))
    assert uses.min() == 3


def test_the_later_parts_of_a_sorted_class_are_random_too():
    labels = np.arange(10_000) < 500
    batches = RandomUnderSampler(random_state=0).batches(np.arange(10_000)[:, None], labels, 999)
    for epoch in epochs(batches, 4):
        assert abs(epoch[epoch >= 500].mean() - 5250) < 500


def test_with_replacement_each_epoch_is_drawn_anew_and_other_classes_stay_whole():
    served = epochs(RandomUnderSampler(replacement=True, random_state=0).batches(NUMBERS, y, 9), 60)
    for epoch in served:
        assert np.bincount(y[epoch]).tolist() == [16] * 3 and len(set(epoch[y[epoch] == 2])) == 16
    assert any(len(set(epoch)) < 48 for epoch in served[1:])
    assert len(set(np.concatenate(served))) == len(y)


def test_provenance_ranks_and_resuming():
    first = RandomUnderSampler().batches(NUMBERS, y, 5)
    list(first)
    seed, neighbor, step, synthetic = first.provenance()
    assert (seed == neighbor).all() and not step.any() and not synthetic.any()
    list(itertools.islice(first, 2))
    second = RandomUnderSampler().batches(NUMBERS, y, 7)
    second.load_state_dict(first.state_dict())
    np.testing.assert_array_equal(epochs(pickle.loads(pickle.dumps(second)), 1)[0], seed[10:])

    sampler = RandomUnderSampler(random_state=0)
    whole = epochs(sampler.batches(NUMBERS, y, 5), 2)[1]
    share = epochs(sampler.batches(NUMBERS, y, 5, rank=1, world_size=2), 2)[1]
    np.testing.assert_array_equal(share, whole[1::2])


@pytest.mark.parametrize("other", [{"sampling_strategy": 0.5}, {"replacement": True}])
def test_a_state_for_other_subsets_is_refused(other):
    state = RandomUnderSampler(random_state=0).batches(X, y, 8).state_dict()
    with pytest.raises(ValueError, match="saved for other rows"):
        RandomUnderSampler(random_state=0, **other).batches(X, y, 8).load_state_dict(state)


def test_a_memmap_is_never_read_into_memory(tmp_path):
    """The file is 256 MiB, nearly all of it a hole."""
    big = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (1 << 15, 1 << 11))
    big[:20] = 1
    tracemalloc.start()
    try:
        found, labels = joined(RandomUnderSampler().batches(big, np.arange(len(big)) < 20, 16))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (found.any(axis=1) == labels).all() and len(labels) == 40
    assert peak < 4 << 20
