"""Batches are views of one block, and yet each behaves as a tensor of its own."""

import pickle

import numpy as np
import pytest

from gpusmote import SMOTE
from tests.training.helpers import X, joined, y

pytestmark = pytest.mark.needs("torch")

torch = pytest.importorskip("torch")


@pytest.fixture
def tensors(torch_device):
    return torch.tensor(X, device=torch_device), torch.tensor(y, device=torch_device)


def smote(*data, **parameters):
    return SMOTE(random_state=0, **parameters).batches(*data, 32)


def as_array(tensor):
    return tensor.detach().cpu().numpy()


def test_an_edit_spoils_no_other_batch_or_backward_pass(tensors):
    first, second, *rest = smote(*tensors)
    weight = torch.ones(4, device=first[0].device, requires_grad=True)
    loss = (first[0] * weight).sum()
    second[0].mul_(weight)
    second[1].zero_()
    loss.backward()
    torch.testing.assert_close(weight.grad, first[0].sum(0))
    assert not any(rows.requires_grad for rows, _ in (first, *rest))
    expected = list(smote(X, y))
    del expected[1]
    np.testing.assert_equal(joined([first, *rest], as_array), joined(expected))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_that_are_being_learnt_are_not_made_ahead(tensors, metric):
    data, labels = tensors
    expected = list(smote(X, y, metric=metric))
    for step, (rows, _) in enumerate(smote(data.requires_grad_(), labels, metric=metric)):
        np.testing.assert_array_equal(as_array(rows), expected[step][0] * 2**step)
        rows.sum().backward()
        with torch.no_grad():
            data *= 2


def test_a_pass_follows_changes_in_autograd(tensors):
    data, labels = tensors
    running = iter(smote(data, labels))
    with torch.inference_mode():
        served = [next(running)]
    served.append(next(running))
    data.requires_grad_()
    served += running
    assert [labels.is_inference() for _, labels in served[:3]] == [True, False, False]
    assert [rows.requires_grad for rows, _ in served[:3]] == [False, False, True]
    np.testing.assert_equal(joined(served, as_array), joined(smote(X, y)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_pickle_holds_only_its_own_batch(dtype):
    rows, _ = next(iter(smote(torch.tensor(X).repeat(1, 64).to(dtype), y)))
    assert len(pickle.dumps(rows)) < rows.nbytes + 1000


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(smote(torch.tensor(X), torch.tensor(y)))


def test_a_worker_sends_only_the_batch():
    served = list(torch.utils.data.DataLoader(Stream(), batch_size=None, num_workers=1))
    assert all(side.untyped_storage().nbytes() == side.nbytes for pair in served for side in pair)
    np.testing.assert_equal(joined(served), joined(smote(X, y)))
