"""`SMOTELayer` against the library's neighbours. Tests that take `device` also run on a GPU."""

import collections
import copy
import doctest

import numpy as np
import pytest

from gpusmote import SMOTE

torch = pytest.importorskip("torch")
import gpusmote.torch.layer  # noqa: E402
from gpusmote.torch import SMOTELayer  # noqa: E402

pytestmark = pytest.mark.needs("torch")


@pytest.fixture
def device(torch_device):
    torch.manual_seed(0)
    return torch_device


def batch(counts=(30, 12, 3, 1), width=24, device="cpu"):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    h = rng.normal(size=(len(y), width))
    return torch.tensor(h, dtype=torch.float32, device=device), torch.tensor(y, device=device)


def traced(layer, h, y):
    """The new rows and labels, and each new row's weights on the batch, read from gradients."""
    h = h.detach().requires_grad_()
    rows, labels = (side[len(h) :] for side in layer(h, y))
    # A feature depends only on the same feature of the parents, so each can trace another row.
    weights = []
    for part in rows.split(h.shape[1]):
        (gradient,) = torch.autograd.grad(part.diagonal().sum(), h, retain_graph=True)
        weights.append(gradient.T[: len(part)])
    return rows.detach().cpu(), labels.cpu(), torch.cat(weights).double().cpu()


def pairs(weights):
    """Each new row's parents, as a set of sets."""
    return {frozenset(row.nonzero()[:, 0].tolist()) for row in weights}


def library_pairs(h, y, k):
    """Every seed with every neighbour that the library's exact search gives it."""
    y = y.cpu().numpy()
    wanted = dict.fromkeys(np.unique(y).tolist(), 5000)
    sampler = SMOTE(sampling_strategy=wanted, k_neighbors=k, small_classes="shrink", random_state=0)
    sampler.fit_resample(h.double().cpu().numpy(), y)
    seed, neighbor, _, new = sampler.provenance_
    return set(map(frozenset, zip(seed[new].tolist(), neighbor[new].tolist(), strict=True)))


DATA = {
    "plain": lambda h, y: h,
    "offset": lambda h, y: h + 1e5,
    "float64 offset": lambda h, y: h.double() + 1e12,
    "far classes": lambda h, y: h + 1e5 * y[:, None],
    "far clusters in a class": lambda h, y: h + 1e4 * h[:, :1].sign(),
    "a huge constant": lambda h, y: torch.cat([h, torch.full_like(h[:, :1], 1e20)], 1),
    "squares overflow": lambda h, y: h * 1e30,
    "squares vanish": lambda h, y: h * 1e-30,
    "float16": lambda h, y: (h * 300 + 2000).half(),
    "bfloat16": lambda h, y: (h + 4).bfloat16(),
}


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("name", DATA)
def test_neighbours_are_the_librarys(name, k, device):
    h, y = batch(width=200, device=device)
    h = DATA[name](h, y)
    rows, labels, weights = traced(SMOTELayer(6000, k), h, y)
    assert pairs(weights) == library_pairs(h, y, k)
    assert rows.dtype == h.dtype
    assert torch.equal(labels, y.cpu()[weights.argmax(1)])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_changes_nothing(dtype, device):
    h, y = batch(device=device)
    for features in (h + 100, h.half(), h.bfloat16()):
        torch.manual_seed(1)
        expected = SMOTELayer(200)(features, y)
        torch.manual_seed(1)
        with torch.autocast(device, dtype):
            torch.testing.assert_close(SMOTELayer(200)(features, y), expected, rtol=0, atol=0)


def test_a_row_is_one_step_between_the_parents_that_get_its_gradient(device):
    h, y = batch((20, 10), device=device)
    rows, _, weights = traced(SMOTELayer(2000), h, y)
    torch.testing.assert_close(rows, (weights @ h.double().cpu()).float())
    torch.testing.assert_close(weights.sum(1), torch.ones(2000).double(), rtol=0, atol=1e-6)
    assert ((weights > 0).sum(1) == 2).all()
    shares = weights.amax(1).histc(5, 0.5, 1) / 2000
    assert shares.tolist() == pytest.approx([0.2] * 5, abs=0.04)


def test_gradients_match_finite_differences():
    h, y = batch((5, 3, 1), 4)

    def call(h):
        torch.manual_seed(0)
        return SMOTELayer(7)(h, y)[0]

    assert torch.autograd.gradcheck(call, h.double().requires_grad_())


@pytest.mark.parametrize(
    ("class_counts", "sizes"),
    [
        (None, [30, 12, 3, 1]),
        ([900, 60, 10, 20, 5], [900, 60, 10, 20]),
        (torch.tensor([0.9, 0.06, 0.01, 0.02]), [900, 60, 10, 20]),
        (collections.Counter({3: 20, 0: 900, 1: 60}), [900, 60, 20, 20]),
        (np.array([9, 6, 1, 2]) * 10**9, [9, 6, 1, 2]),
    ],
)
def test_seeds_are_drawn_in_inverse_proportion_to_their_class(class_counts, sizes, device):
    h, y = batch(device=device)
    layer = SMOTELayer(40_000, class_counts=class_counts).to(device, torch.float16)
    shares = layer(h, y)[1][len(y) :].bincount() / 40_000
    expected = np.array([30, 12, 3, 1]) / sizes
    assert shares.tolist() == pytest.approx(expected / expected.sum(), abs=0.01)


def test_value_counts_are_read_by_label():
    counts = pytest.importorskip("pandas").Series([0] + [1] * 9).value_counts()
    _, labels = SMOTELayer(1000, class_counts=counts)(*batch((5, 5)))
    assert 850 < (labels[10:] == 0).sum() < 950


@pytest.mark.parametrize("counts", [(1,), (2,), (40,), (1, 1, 1), (31, 1)])
def test_any_batch_gets_its_rows(counts, device):
    h, y = batch(counts, device=device)
    rows, labels, weights = traced(SMOTELayer(50), h, y)
    assert len(rows) == len(labels) == 50
    for row, label, parents in zip(rows, labels, weights > 0, strict=True):
        assert (y.cpu()[parents] == label).all()
        assert parents.sum() == min(2, counts[label])
        assert counts[label] > 1 or torch.equal(row, h.cpu()[parents][0])


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.bfloat16])
@pytest.mark.parametrize("class_counts", [None, [9, 1]])
def test_shapes_and_dtypes_are_kept_and_input_is_not_written_to(dtype, class_counts, device):
    h, y = batch((9, 4), device=device)
    h, y = h.double().reshape(-1, 2, 3, 4).transpose(1, 3), y.to(dtype)[:, None]
    before = h.clone(), y.clone()
    rows, labels = SMOTELayer(6, class_counts=class_counts).to(device)(h, y)
    assert (rows.shape, labels.shape) == ((19, 4, 3, 2), (19, 1))
    torch.testing.assert_close([(rows[:13], labels[:13]), (h, y)], [before] * 2, rtol=0, atol=0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_an_overflow_stays_in_its_class(value, device):
    h, y = batch(device=device)
    h[y == 2, 0] = value
    rows, labels, weights = traced(SMOTELayer(500), h, y)
    assert rows[labels != 2].isfinite().all()
    assert all(len(set(y[list(pair)].tolist())) == 1 for pair in pairs(weights))


@pytest.mark.parametrize("odd", [-100, 1e9, torch.nan])
def test_any_number_is_a_label(odd):
    h, y = batch()
    _, _, weights = traced(SMOTELayer(6000), h, torch.where(y == 1, odd, y))
    assert pairs(weights) == library_pairs(h, y, 5)


def test_draws_come_from_torchs_generator(device):
    (h, y), layer = batch(device=device), SMOTELayer(20)
    torch.manual_seed(3)
    first, second = layer(h, y)[0], layer(h, y)[0]
    torch.manual_seed(3)
    assert torch.equal(copy.deepcopy(layer)(h, y)[0], first)
    assert not torch.equal(first, second)


def test_evaluation_changes_nothing():
    (h, y), layer, state = batch(), SMOTELayer(20).eval(), torch.get_rng_state()
    for found in (layer(h, y), SMOTELayer(0)(h, y)):
        assert found[0] is h and found[1] is y
    assert layer(h)[0] is h
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("class_counts", [None, [9, 5, 2, 1]])
def test_no_value_is_ever_read(class_counts):
    """Tensors on the meta device have shapes alone, so anything that would wait is an error."""
    h, y = batch(device="meta")
    rows, labels = SMOTELayer(20, class_counts=class_counts).to("meta")(h.requires_grad_(), y)
    rows.sum().backward()
    assert (rows.shape, labels.shape) == ((66, 24), (66,))


def test_it_compiles_whole(device):
    h, y = batch(width=200, device=device)
    compiled = torch.compile(SMOTELayer(6000), fullgraph=True)
    rows, _, weights = traced(compiled, h + 1e3, y)
    assert pairs(weights) == library_pairs(h + 1e3, y, 5)
    torch.testing.assert_close(rows, (weights @ (h + 1e3).double().cpu()).float())


def test_one_graph_serves_all_labels_and_batch_sizes():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    layer = SMOTELayer(8, class_counts=[9, 5, 2, 1])
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend=backend)
    for counts in [(30, 12, 3, 1), (46,), (7, 2), (2, 1)]:
        assert len(compiled(*batch(counts))[0]) == sum(counts) + 8
    assert len(graphs) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_new": -1}, ValueError, "n_new"),
        ({"n_new": 0.5}, TypeError, "n_new"),
        ({"k_neighbors": 0}, ValueError, "k_neighbors"),
        ({"class_counts": [3, -1]}, ValueError, "class_counts"),
        ({"class_counts": [0, 0]}, ValueError, "class_counts"),
        ({"class_counts": [[1, 2]]}, ValueError, "class_counts"),
        ({"class_counts": 4}, ValueError, "class_counts"),
        ({"class_counts": {"cat": 4}}, ValueError, "whole numbers from 0"),
        ({"class_counts": [3, 2]}, ValueError, "label outside 0 to 1"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        SMOTELayer(**{"n_new": 4} | options)(*batch())


def test_bad_batches():
    h, y = batch()
    for features, labels, error, message in [
        (h, None, TypeError, r"model\.eval"),
        (h.numpy(), y, TypeError, "ndarray"),
        (h.long(), y, TypeError, "floating-point"),
        (h[:0], y[:0], ValueError, "no row"),
        (h, y[1:], ValueError, "each of the 46 rows"),
        (h, torch.eye(4)[y], ValueError, "argmax"),
    ]:
        with pytest.raises(error, match=message):
            SMOTELayer(4)(features, labels)


def test_the_docstring_runs():
    result = doctest.testmod(gpusmote.torch.layer)
    assert result.attempted and not result.failed


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("n_new", [1, 256])
@pytest.mark.parametrize("class_counts", [None, [9, 5, 2, 1]])
def test_the_host_never_waits_for_a_gpu(class_counts, n_new, cupy):
    device = "cuda"
    h, y = batch((200, 50, 5, 1), 512, device)
    layer = SMOTELayer(n_new, class_counts=class_counts).to(device)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast(device):
            layer(h.requires_grad_(), y)[0].sum().backward()
        with pytest.raises(RuntimeError, match="synchronizing"):
            h.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
