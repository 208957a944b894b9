"""CPU against CUDA, bit for bit: on a real GPU if there is one, and otherwise under emulation."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpusmote import SMOTE, SMOTEN, SMOTENC
from gpusmote.neighbors.gpu import search as gpu
from tests import real_data, reference
from tests.neighbors.searching import search
from tests.reference import imbalanced, same_bits


@pytest.fixture(params=["scan", "native", "tensor", "faiss"])
def engine(request, cupy, monkeypatch):
    """Each engine, and the scan, on data of any size."""
    if request.param == "scan":
        monkeypatch.setattr(gpu, "_cheap_terms", lambda card: np.inf)
        return "native"
    request.getfixturevalue("large")
    if request.param == "faiss":
        request.getfixturevalue("faiss")
    return request.param


def assert_parity(cupy, X, y, engine="native", state=lambda: 0, **params):
    on_cpu = SMOTE(device="cpu", random_state=state(), **params)
    on_gpu = SMOTE(engine=engine, random_state=state(), **params)
    expected, found = on_cpu.fit_resample(X, y), on_gpu.fit_resample(*map(cupy.asarray, (X, y)))
    assert (on_gpu.device_, on_gpu.engine_) == ("cuda:0", engine)
    for host, device in zip(expected, found, strict=True):
        assert isinstance(device, cupy.ndarray)
        assert same_bits(device.get(), host)
    assert_array_equal(on_gpu.provenance_, on_cpu.provenance_)


@pytest.mark.parametrize("name", reference.AWKWARD)
def test_awkward_data(cupy, engine, name):
    X = reference.awkward(name, 300, 19)
    assert_array_equal(search(cupy.asarray(X), 5, engine=engine), reference.nearest(X, 5))


@pytest.mark.parametrize(
    ("n", "d", "k"), [(2, 1, 1), (127, 1, 5), (129, 33, 1), (257, 70, 20), (200, 3, 199)]
)
def test_odd_shapes(cupy, engine, n, d, k):
    X = reference.awkward("noise", n, d)
    assert_array_equal(search(cupy.asarray(X), k, engine=engine), reference.nearest(X, k))


def test_few_queries_against_many_rows(cupy, engine):
    X, rows = reference.awkward("noise", 5000, 8), np.array([0, 17, 4999])
    found = search(cupy.asarray(X), 5, rows, engine=engine)
    assert_array_equal(found, reference.nearest(X, 5, rows))


@pytest.mark.parametrize("name", ["clusters", "grid", "far clusters", "outlier", "heavy tails"])
def test_pruned(cupy, engine, pruned, name):
    X = reference.awkward(name, 800, 9)
    assert_array_equal(search(cupy.asarray(X), 5, engine=engine), reference.nearest(X, 5))


def test_pruned_with_many_categories(cupy, engine, pruned):
    X, y = imbalanced((330, 300), d=5)
    X[:, 1], X[:, 3] = np.arange(len(X)) % 60, X[:, 3] > 0
    for sampler in (SMOTENC([1, 3], random_state=0), SMOTEN(random_state=0)):
        X = X.round() if isinstance(sampler, SMOTEN) else X
        expected = sampler.set_params(sampling_strategy={1: 900}).fit_resample(X, y)[0]
        found = sampler.set_params(engine=engine).fit_resample(cupy.asarray(X), y)[0]
        assert same_bits(found.get(), expected)


@pytest.mark.parametrize("name", real_data.NAMES)
def test_real_data(cupy, shared_data, name, request):
    X, y = real_data.load(name, shared_data)
    if not request.config.getoption("--require-gpu"):
        X, y = X[:: 1 + len(X) // 12_000], y[:: 1 + len(X) // 12_000]  # The emulator is slow.
    expected = SMOTE(random_state=0, small_classes="shrink", device="cpu").fit_resample(X, y)
    for engine in ("auto", "tensor"):
        sampler = SMOTE(random_state=0, small_classes="shrink", engine=engine)
        found = sampler.fit_resample(cupy.asarray(X), cupy.asarray(y))
        assert all(same_bits(a.get(), b) for a, b in zip(found, expected, strict=True))


@pytest.mark.parametrize("k", [5, 32])
def test_a_pruned_class_with_copies(cupy, engine, pruned, k):
    X, y = imbalanced((900, 600), 16)
    rows = reference.awkward("clusters", 480, 16)
    X[y == 1] = np.vstack([rows, rows[:120]])
    assert_parity(cupy, X, y, engine, k_neighbors=k)


def test_many_classes(cupy, engine):
    X, y = imbalanced((150, 1, 3, 6, 140, 20), d=8, dtype=np.float32)
    assert_parity(cupy, X, y, engine, small_classes="shrink")


@pytest.mark.parametrize("d", [5, 16])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i4", "i8", "u8", "?"])
def test_number_types(cupy, dtype, d):
    X, y = imbalanced((90, 20), d)
    assert_parity(cupy, X > 0 if dtype == "?" else np.abs(X * 20).astype(dtype), y)


@pytest.mark.parametrize(
    "params",
    [
        {"scale": "standard"},
        {"scale": "robust"},
        {"metric": "cosine"},
        {"metric": "cosine", "scale": "standard"},
        {"sampling_strategy": "250%"},
        {"sampling_strategy": {1: 45}},
        {"state": lambda: np.random.RandomState(0)},
        {"state": lambda: np.random.default_rng(0)},
    ],
)
@pytest.mark.parametrize("size", [1, 1e-40])
def test_parameters(cupy, params, size):
    X, y = imbalanced((200, 40, 30), d=12)
    X[np.argmax(y == 0)] = np.nan
    assert_parity(cupy, (X * size).astype(np.float32), y, **params)


@pytest.mark.parametrize("exponent", [-1000, 1020])
def test_extreme_magnitudes(cupy, exponent):
    X, y = imbalanced((90, 20, 20))
    assert_parity(cupy, np.ldexp(X, exponent), y)


def test_trailing_shape_and_one_hot_labels(cupy):
    X, y = imbalanced((90, 20), d=12)
    assert_parity(cupy, X.reshape(-1, 4, 3), np.eye(3, dtype=np.float32)[y])


def test_strided_input(cupy):
    X, y = imbalanced((90, 20), d=9, dtype=np.float32)
    for view in (
        lambda a: a[:, 1:],
        lambda a: a[:, ::2],
        lambda a: a[:, ::-1],
        lambda a: a.T.copy().T,
    ):
        found, _ = SMOTE(random_state=0, engine="native").fit_resample(view(cupy.asarray(X)), y)
        assert same_bits(found.get(), SMOTE(random_state=0).fit_resample(view(X), y)[0])


def test_host_data_on_the_gpu_and_gpu_data_on_the_host(cupy, engine):
    X, y = imbalanced((300, 40, 50), dtype=np.float32)
    expected, _ = SMOTE(random_state=0, device="cpu").fit_resample(X, y)
    sampler = SMOTE(random_state=0, device="cuda", engine=engine)
    assert same_bits(sampler.fit_resample(X, y)[0], expected)
    assert sampler.device_ == "cuda:0"
    found, _ = SMOTE(random_state=0, device="cpu").fit_resample(cupy.asarray(X), y)
    assert same_bits(found.get(), expected)


def test_a_stream_of_the_callers(cupy, engine):
    with cupy.cuda.Stream(non_blocking=True):
        assert_parity(cupy, *imbalanced(dtype=np.float32), engine)


def test_a_fitted_sampler_pickles_without_cupy(cupy):
    sampler = SMOTE(random_state=0)
    sampler.fit_resample(*map(cupy.asarray, imbalanced()))
    stored = pickle.dumps(sampler)
    assert b"cupy" not in stored and b"emulator" not in stored
    assert_array_equal(pickle.loads(stored).provenance_, sampler.provenance_)


def test_ivf(cupy, faiss):
    X = reference.awkward("clusters", 2200, 6)
    found = search(cupy.asarray(X), 5, engine="ivf")
    assert (found[:, :, None] == search(X, 5, device="cpu")[:, None]).any(axis=2).mean() >= 0.95


@pytest.mark.parametrize("engine", ["native", "tensor"])
@pytest.mark.parametrize(
    ("name", "n", "d"),
    [
        *((name, 150_000, 40) for name in ("noise", "duplicates")),
        *(("clusters", 400_000, d) for d in (3, 28)),
        *(("clusters", 40_000, d) for d in (96, 128, 700)),
        ("heavy tails", 60_000, 12),
    ],
)
def test_at_a_size_that_fills_a_real_gpu(cupy, engine, name, n, d, request):
    if not request.config.getoption("--require-gpu"):
        pytest.skip("too large to emulate")
    X = reference.awkward(name, n, d).astype(np.float32)
    assert_parity(cupy, X, np.arange(n) % 5 < 2, engine, sampling_strategy="400%")
