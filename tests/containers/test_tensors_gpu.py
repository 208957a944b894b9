"""Real torch and JAX on a real GPU. Without one, these are skipped."""

import numpy as np
import pytest

import gpusmote
from gpusmote import SMOTE
from tests.training.helpers import SAMPLERS, X, joined, y

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.needs("torch"),
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU"),
    pytest.mark.usefixtures("cupy"),
]
DELAY = 200_000_000  # clock cycles for which a stream is kept busy


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["SMOTE", "RandomUnderSampler", "SMOTEENN"])
def test_a_busy_side_stream_is_waited_for(name, dtype):
    data, sampler = torch.tensor(X).to(dtype), getattr(gpusmote, name)(random_state=0)
    expected, expected_labels = sampler.fit_resample(data, torch.tensor(y))
    source, strided = data.cuda(), torch.zeros(len(X), 8, dtype=dtype, device="cuda")[:, ::2]
    sampler.fit_resample(source, y)  # compiles the kernels
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY)
        found, labels = sampler.fit_resample(strided.copy_(source), torch.tensor(y))
        assert (found.device, labels.device.type) == (source.device, "cpu")
        assert torch.equal(found.cpu(), expected)
    assert torch.equal(labels, expected_labels)


@pytest.mark.parametrize("name", ["smote", "cosine", "smotenc", "copies"])
def test_gradients_are_those_of_the_cpu(name):
    leaves = [torch.tensor(X, device=device, requires_grad=True) for device in ("cpu", "cuda")]
    for leaf in leaves:
        SAMPLERS[name](random_state=0).fit_resample(leaf, y)[0].square().sum().backward()
    torch.testing.assert_close(leaves[1].grad.cpu(), leaves[0].grad, rtol=1e-4, atol=1e-3)


def test_batches_can_be_prefetched_on_a_side_stream():
    batches = SMOTE(random_state=0).batches(torch.tensor(X).cuda(), torch.tensor(y).cuda(), 32)
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    running, served = iter(batches), []
    for _ in range(len(batches)):
        with torch.cuda.stream(side):
            batch = next(running)
        main.wait_stream(side)
        torch.cuda._sleep(DELAY // 10)
        for tensor in batch:
            tensor.record_stream(main)
        served.append([tensor.clone() for tensor in batch])
    found = joined(served, lambda tensor: tensor.cpu().numpy())
    np.testing.assert_equal(found, joined(SMOTE(random_state=0).batches(X, y, 32)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_stay_on_their_gpu(dtype):
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX finds no GPU")
    data, sampler = jax.numpy.array(X, dtype), SMOTE(random_state=0)
    expected, _ = sampler.fit_resample(jax.device_put(data, jax.devices("cpu")[0]), y)
    found, _ = sampler.fit_resample(data, jax.numpy.array(y))
    assert (found.devices(), found.dtype) == (data.devices(), data.dtype)
    doubled = [2 * rows for rows, _ in sampler.batches(data, y, 32, shuffle=False)]
    for rows in (found, jax.numpy.concatenate(doubled) / 2):
        np.testing.assert_array_equal(rows.astype("float32"), expected.astype("float32"))
