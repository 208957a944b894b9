"""The CuPy stand-in computes what NumPy does, refuses what CuPy does, and logs its work."""

import inspect
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


def evaluate(expression, xp):
    x = xp.asarray(np.float32([[3, 1, 2], [0, 5, 4]]))
    return eval(expression, {"xp": xp, "np": np, "x": x, "i": xp.asarray([1, 0, 1])})


@pytest.mark.parametrize(
    "expression",
    [
        "np.float32(2) * x - 1 / (x + 1)",
        "(np.float32(2) < x) & ~(x == 5)",
        "x[i, 1:][::-1]",
        "x[x > 1]",
        "x[1, 2]",
        "x.sum(axis=0, dtype='f8', keepdims=True)",
        "x.argmax(1)",
        "x.reshape(3, 2).astype('i2', copy=False).view('u2')",
        "np.max(x)",
        "xp.where(x > 2, x, 0)",
        "xp.concatenate([x, xp.ones_like(x)], axis=1)",
        "xp.arange(2, 9, 3, dtype='u8') << np.uint64(2)",
        "xp.full((2, 1), 7)",
        "xp.take_along_axis(x, xp.argsort(x, kind='stable'), axis=1)",
        "xp.lexsort(x)",
        "xp.unique(i, return_inverse=True, return_counts=True)[2]",
        "xp.bincount(i, minlength=3).cumsum()",
        "xp.searchsorted(xp.sort(i), i, side='right')",
        "xp.repeat(i, 2)",
        "xp.clip(x, 1, None)",
        "xp.einsum('ij,ij->i', x, x)",
        "xp.add.reduceat(x, i[1:], axis=1)",
        "xp.maximum(x, 2, out=xp.empty_like(x))",
        "xp.count_nonzero(x, axis=0)",
        "xp.diff(i, prepend=0)",
        "xp.linalg.norm(x[1:, :1], axis=1)",
    ],
)
def test_results_are_numpys_but_on_the_device(cupy, expression):
    result = evaluate(expression, cupy)
    assert isinstance(result, cupy.ndarray)
    np.testing.assert_array_equal(result.get(), evaluate(expression, np), strict=True)


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("x + np.ones(3)", TypeError),
        ("x + [1, 2, 3]", TypeError),
        ("np.asarray(x)", TypeError),
        ("range(i[0])", TypeError),
        ("xp.zeros(i[0])", TypeError),
        ("xp.sum([1, 2])", TypeError),
        ("xp.concatenate([i, np.arange(2)])", TypeError),
        ("xp.lexsort((i, i))", TypeError),
        ("xp.repeat(i, np.arange(3))", TypeError),
        ("x.__setitem__(0, np.ones(3))", TypeError),
        ("x.max(initial=0)", TypeError),
        ("xp.add(x, x, where=x > 0)", TypeError),
        ("xp.partition(x, np.int64(1))", TypeError),
        ("xp.add.at(i.astype('i1'), i, 1)", TypeError),
        ("xp.argsort(i, kind='mergesort')", ValueError),
        ("xp.asarray(['a'])", ValueError),
        ("i.astype('M8[s]')", ValueError),
        ("xp.searchsorted(i, np.int64(1))", NotImplementedError),
        ("xp.maximum.reduceat(i, i)", NotImplementedError),
        ("xp.minimum.accumulate(i)", NotImplementedError),
        ("x @ x.T", ImportError),
        ("x[i + 1]", IndexError),
        ("xp.errstate", AttributeError),
    ],
)
def test_refuses_what_only_numpy_takes(cupy, emulated, expression, error):
    with pytest.raises(error):
        evaluate(expression, cupy)


def test_offers_only_real_names_and_parameters(emulated):
    from tests.emulator import real
    from tests.emulator.cupy_modules import MODULES

    def compare(ours, theirs):
        for name in (name for name in dir(ours) if not name.startswith("_")):
            member, original = getattr(ours, name), getattr(theirs, name)
            if member is original:
                continue
            if inspect.isclass(member):
                compare(member, original)
            elif inspect.isfunction(member):
                names = inspect.signature(member).parameters.keys() - {"self", "args", "kwargs"}
                assert not names or names <= real.signature(original).parameters.keys(), name

    for name, module in MODULES.items():
        compare(module, eval(name, {"cupy": real.cupy}))


def test_float32_operations_flush_but_copies_do_not(cupy):
    host = np.float32([1e-40, 1])
    x = cupy.asarray(host)
    assert (x * 2).tolist() == [0, 2]
    assert x.astype("f8").tolist() == [0, 1]
    assert cupy.array([1e-40]).astype("f4").tolist() == [0]
    assert cupy.concatenate([x.copy()[cupy.arange(2)]]).tobytes() == host.tobytes()


def test_what_a_gpu_leaves_open_differs_from_numpy(cupy, emulated):
    assert np.isnan(cupy.empty(3, "f4").get()).all()
    host = np.float32([2**24, 1, 1])
    assert cupy.asarray(host).sum().item() != host.sum()
    x = cupy.zeros(1)
    x[cupy.zeros(2, int)] = cupy.array([1, 2])
    assert x.item() == 1


def test_views_write_through(cupy):
    x = cupy.zeros((2, 2))
    element, column = x[0, 0], x.T[1]
    element += 1
    column[:] = 2
    cupy.add.at(x.reshape(-1), cupy.array([2, 2]), 3)
    assert x.tolist() == [[1, 2], [6, 2]]


@pytest.mark.parametrize(
    ("expression", "syncs"),
    [
        ("(x.sum() + x[i]).reshape(-1)", []),
        ("int(i[0])", ["int"]),
        ("x.any() or 0", ["bool"]),
        ("x[x > 0]", ["boolean mask"]),
        ("xp.where(x), xp.unique(i), xp.repeat(i, i)", ["where", "unique", "repeat"]),
    ],
)
def test_logs_hidden_synchronisation(cupy, emulated, expression, syncs):
    evaluate(expression, cupy)
    assert emulated.syncs == syncs


def test_logs_transfers_and_operations(cupy, emulated):
    x = cupy.asarray(np.ones((4, 2), "f4"))
    (x.reshape(-1).astype("f4", copy=False)[[0, 1, 2]] + 1).get()
    assert emulated.transfers == [
        ("to_device", np.float32, 32),
        ("to_device", np.int64, 24),
        ("to_host", np.float32, 12),
    ]
    assert emulated.transferred("to_device", kinds="f") == 32
    assert [operation.name for operation in emulated.operations] == ["take", "add"]


def test_devices_do_not_mix(cupy, emulated):
    x = cupy.ones(2)
    with cupy.cuda.Device(1):
        with pytest.raises(ValueError, match="different from the current device"):
            x + 1
        assert (x[:1].device.id, cupy.asarray(x).device.id) == (0, 1)
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="InvalidDevice"):
        cupy.cuda.Device(2).use()


def test_each_thread_has_its_own_stream(cupy):
    stream = cupy.cuda.Stream()
    with cupy.cuda.Stream.from_external(stream), ThreadPoolExecutor(1) as pool:
        assert cupy.cuda.get_current_stream().ptr == stream.ptr
        assert pool.submit(cupy.cuda.get_current_stream).result().ptr == 0
    assert cupy.cuda.get_current_stream().ptr == 0


def test_leaving_a_stream_forgets_one_chosen_by_use(cupy):
    with cupy.cuda.Stream() as outer:
        cupy.cuda.Stream().use()
        with cupy.cuda.Stream():
            pass
        assert cupy.cuda.get_current_stream() == outer


def test_memory_is_counted_and_runs_out(cupy, emulated):
    pool = cupy.get_default_memory_pool()
    emulated.memory_size = pool.used_bytes() + 4096
    view = cupy.empty(3000, "u1")[5:]
    assert view.data.ptr % 512 == 5
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(2000, "u1")
    del view
    assert (cupy.cuda.Device().mem_info[0], pool.free_bytes()) == (1024, 3072)
    pool.free_all_blocks()
    assert cupy.cuda.runtime.memGetInfo()[0] == 4096


def test_sharing_and_pickling(cupy):
    x = cupy.arange(6).reshape(2, 3)[:, 1:]
    foreign = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    for shared in (cupy.from_dlpack(x), cupy.asarray(foreign)):
        assert (shared.data.ptr, shared.strides) == (x.data.ptr, x.strides)
    assert pickle.loads(pickle.dumps(x)).tolist() == [[1, 2], [4, 5]]


def test_cuda_does_not_survive_a_fork(cupy, emulated, monkeypatch):
    x = cupy.ones(1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: -1)
        with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="Initialization"):
            x.get()


def test_the_driver_is_there_with_the_devices(emulated):
    assert os.path.exists("/dev/nvidiactl")
    emulated.device_count = 0
    assert not os.path.exists("/dev/nvidiactl")


def test_other_tests_see_no_gpu():
    runtime = pytest.importorskip("cupy").cuda.runtime
    with pytest.raises(runtime.CUDARuntimeError):
        runtime.getDeviceCount()


def test_a_subprocess_sees_the_gpu(gpu_subprocesses, tmp_path):
    script = "import cupy; print(cupy.arange(4).sum().item())"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"6\n"


def test_require_gpu_fails_without_one():
    command = [sys.executable, "-m", "pytest", "--require-gpu", "--collect-only", __file__]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 1
    assert "finds no GPU" in done.stdout + done.stderr
