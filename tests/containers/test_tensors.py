"""Real torch tensors and JAX arrays on the CPU."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gpusmote
from gpusmote import SMOTE
from gpusmote.containers import as_table
from gpusmote.devices import Cpu
from tests.training.helpers import SAMPLERS, X, joined, y

pytestmark = pytest.mark.needs("jax", "torch")

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")

ALL = SAMPLERS | {
    "under": gpusmote.RandomUnderSampler,
    "enn": lambda random_state: gpusmote.EditedNearestNeighbours(),
    "tomek": lambda random_state: gpusmote.TomekLinks(),
    "smoteenn": gpusmote.SMOTEENN,
    "smotetomek": gpusmote.SMOTETomek,
}
FRAMEWORKS = pytest.mark.parametrize("wrap", [torch.tensor, jax.numpy.array], ids=["torch", "jax"])


@FRAMEWORKS
@pytest.mark.parametrize("name", ALL)
def test_every_sampler_returns_the_kind_it_got(name, wrap):
    sampler, labels = ALL[name](random_state=0), y.astype(np.int32)
    found = sampler.fit_resample(wrap(X), wrap(labels))
    for ours, theirs in zip(found, sampler.fit_resample(X, labels), strict=True):
        assert type(ours) is type(wrap(X))
        np.testing.assert_array_equal(np.asarray(ours), theirs, strict=True)


@FRAMEWORKS
def test_batches_return_the_kind_they_got(wrap):
    batches = list(SMOTE(random_state=0).batches(wrap(X), wrap(y), 50))
    assert {type(side) for batch in batches for side in batch} == {type(wrap(X))}
    np.testing.assert_equal(joined(batches), joined(SMOTE(random_state=0).batches(X, y, 50)))


@FRAMEWORKS
def test_nothing_is_copied_in_or_out(wrap):
    data = wrap(X)
    table = as_table(data, Cpu(), "X")
    assert np.shares_memory(table.array, np.asarray(data))
    for n in range(1000, 1008):
        out = table.empty(n)
        assert np.shares_memory(out, np.asarray(table.restore(out)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_are_float32_rows_rounded(dtype):
    half, sampler = torch.tensor(X).to(getattr(torch, dtype)), SMOTE(random_state=0)
    expected = sampler.fit_resample(half.float(), y)[0].to(half.dtype)
    found, labels = sampler.fit_resample(half, torch.tensor(y).to(half.dtype))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert (labels.dtype, labels.long().bincount().tolist()) == (half.dtype, [101] * 3)
    assert torch.equal(torch.cat([a for a, _ in sampler.batches(half, y, 50, False)]), expected)
    found, _ = sampler.fit_resample(jax.numpy.array(half.float().numpy(), dtype), y)
    assert found.dtype == dtype
    np.testing.assert_array_equal(found.astype("float32"), expected.float())


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t.T.contiguous().T,
        lambda t: t.bfloat16()[:, ::2],
        lambda t: t[:, :1].expand(-1, 3),
        lambda t: t.view(-1, 2, 2).transpose(1, 2),
        lambda t: torch.complex(t, t).conj().imag,
    ],
)
def test_views_give_the_rows_of_their_copies(view):
    data, sampler = view(torch.tensor(X)), SMOTE(random_state=0)
    expected, _ = sampler.fit_resample(data.resolve_neg().contiguous(), y)
    assert torch.equal(sampler.fit_resample(data, y)[0], expected)
    assert torch.equal(torch.cat([a for a, _ in sampler.batches(data, y, 50, False)]), expected)


@pytest.mark.parametrize("name", sorted(set(ALL) - {"smoten", "noise"}))
def test_gradients_match_finite_differences(name):
    data = torch.tensor(X, dtype=torch.float64, requires_grad=True)
    sampler, rng = ALL[name](random_state=0), np.random.default_rng(0)
    found, _ = sampler.fit_resample(data, y)
    assert torch.equal(found, sampler.fit_resample(data.detach(), y)[0])
    weights, direction = (torch.tensor(rng.normal(size=t.shape)) for t in (found, data))
    if name == "smotenc":
        direction[:, 3] = 1  # which keeps equal categories equal
    found.mul_(weights).sum().backward()
    above, below = (
        sampler.fit_resample(data.detach() + h * direction, y)[0] for h in (1e-6, -1e-6)
    )
    slope = ((above - below) * weights).sum() / 2e-6
    assert float((data.grad * direction).sum()) == pytest.approx(float(slope), rel=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_batch_sends_its_gradient_to_both_parents(dtype):
    data = torch.tensor(X).to(dtype).view(-1, 2, 2).requires_grad_()
    batches = SMOTE(random_state=0).batches(data, y, 1000)
    seed, neighbor, step, _ = batches.provenance()
    next(iter(batches))[0].sum().backward()
    expected = np.bincount(seed, 1 - step, len(X)) + np.bincount(neighbor, step, len(X))
    np.testing.assert_allclose(data.grad[:, 1, 0].float(), expected, rtol=1e-2)


def test_rows_that_are_only_copied_do_not_spoil_a_cosine_gradient():
    data, majority = torch.tensor(X), np.flatnonzero(y == 0)
    data[majority[0]], data[majority[1]] = torch.nan, 0
    SMOTE(metric="cosine").fit_resample(data.requires_grad_(), y)[0].sum().backward()
    assert data.grad.isfinite().all()
    assert (data.grad[majority] == 1).all()


@pytest.mark.parametrize("name", ["smoten", "noise"])
def test_a_method_with_no_gradient_raises(name):
    data = torch.tensor(X, requires_grad=True)
    with pytest.raises(ValueError, match="cannot carry a gradient"):
        ALL[name]().fit_resample(data, y)
    with torch.no_grad():
        assert len(ALL[name]().fit_resample(data, y)[0]) == 303


def test_other_kinds_of_gradient_raise():
    with pytest.raises(TypeError, match="JAX gradient"):
        jax.grad(lambda a: SMOTE().fit_resample(a, y)[0].sum())(jax.numpy.array(X))
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(TypeError, match="forward-mode"):
        SMOTE().fit_resample(forward.make_dual(torch.tensor(X), torch.tensor(X)), y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.to_sparse(), "Sparse"),
        (lambda t: t.to("meta"), "'meta'"),
        (lambda t: t.to(torch.float8_e4m3fn), "float8"),
        (lambda t: t.cfloat(), "cannot be interpolated"),
    ],
)
def test_unsupported_tensors_are_named(change, message):
    with pytest.raises(TypeError, match=message):
        SMOTE().fit_resample(change(torch.tensor(X)), y)


class Wrapper(torch.Tensor):
    """Like DTensor, it has a shape and a device but no memory."""

    @classmethod
    def around(cls, inner):
        made = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), inner.storage_offset())
        made.inner = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, function, types, args, kwargs=None):
        return cls.around(function(args[0].inner, *args[1:]))


@pytest.mark.parametrize("first_row", [0, 1])
def test_only_subclasses_with_memory_are_read(first_row):
    data, labels, sampler = torch.tensor(X)[first_row:], y[first_row:], SMOTE(random_state=0)
    with pytest.raises(TypeError, match="Wrapper with no memory"):
        sampler.fit_resample(Wrapper.around(data), labels)
    found, _ = sampler.fit_resample(torch.nn.Parameter(data), labels)
    assert torch.equal(found, sampler.fit_resample(data, labels)[0])


def test_64_bit_jax_arrays_are_not_narrowed_once_x64_is_off():
    given, sampler = (X.astype(np.float64), y.astype(np.int64) << 40), SMOTE(random_state=0)
    with jax.enable_x64(True):
        wide = [jax.numpy.array(side) for side in given]
    for found, expected in zip(*(sampler.fit_resample(*a) for a in (wide, given)), strict=True):
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def test_room_for_jax_output_is_on_one_device_and_of_full_width():
    """What a kernel writes into on a GPU, asked of real JAX with two CPU devices."""
    script = """
import jax, numpy
from gpusmote.containers import as_table
from gpusmote.devices import Cpu

with jax.enable_x64(True):
    data = jax.device_put(numpy.ones((4, 2)), jax.devices()[1])
with jax.set_mesh(jax.make_mesh((2,), ("rows",))):
    rooms = [as_table(data, Cpu(), "X")._allocate((3, 2))]
    assert not jax.sharding.get_abstract_mesh().empty
del jax.lax.empty  # as in older releases
rooms.append(as_table(data, Cpu(), "X")._allocate((3, 2)))
for room in rooms:
    assert (room.devices(), room.dtype) == (data.devices(), data.dtype)
"""
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | flags, check=True)


def test_batches_follow_a_tensor_that_moves_to_shared_memory():
    """torch frees the old memory, as when a DataLoader spawns workers over the same tensor."""
    data = torch.tensor(X)
    running = iter(SMOTE(random_state=0).batches(data, y, 50))
    next(running)
    data.share_memory_().mul_(2)
    expected = joined(SMOTE(random_state=0).batches(2 * X, y, 50))[0][50:]
    np.testing.assert_array_equal(joined(running)[0], expected)
