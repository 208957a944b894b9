"""The emulator runs kernels as a GPU does, and catches the faults that it claims to."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import emulator
from tests.emulator import KernelFault, asan
from tests.emulator.build import CompileException

SOURCE = r"""
template <class T, bool BARRIER>
__global__ void __launch_bounds__(128) reverse(T* x) {
    __shared__ T tile[128];
    x += (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x;
    tile[threadIdx.x] = x[threadIdx.x];
    if constexpr (BARRIER) __syncthreads();
    x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

template <class T>
__global__ void stale(T* out, int at) {
    __shared__ struct { T values[4]; } tile;
    T* volatile values = tile.values;
    out[blockIdx.x] = values[at];
    values[at] = 1;
}

__global__ void collective(long long* x, int* any) {
    long long sum = x[threadIdx.x];
    for (int flip = 16; flip; flip /= 2) sum += __shfl_xor_sync(~0u, sum, flip);
    x[threadIdx.x] = sum + __shfl_sync(~0u, x[threadIdx.x], 3);
    atomicAdd(any, __syncthreads_or(threadIdx.x == 40) + 2 * __syncthreads_or(0));
}

__global__ void faulty(float* x, int which) {
    int local[2] = {};
    if (which == 0 && threadIdx.x < 40) __syncthreads();
    if (which == 1 && threadIdx.x % 2) __syncthreads();
    else if (which == 1) __syncthreads();
    if (which == 2) threadIdx.x % 2 ? __syncwarp() : __syncthreads();
    if (which == 3) *(float4*)x = *(const float4*)(x + 5);
    if (which == 4) x[64] = 0;
    if (which == 5) x[0] = local[threadIdx.x];
    if (which == 6) __syncwarp(1);
    if (which == 7) threadIdx.x % 2 ? atomicAdd(x, 1.0f) : *x = 0;
}

__global__ void peek(const float* x, long long stride, float* out) { *out = x[stride]; }

__global__ void tiny(const float* x, const double* y, float* f, double* d) {
    f[0] = x[0] + x[0];
    f[1] = x[1] * -x[2];
    f[2] = fmaf(x[0], x[3], 0.0f);
    f[3] = x[0] > 0.0f;
    f[4] = (float)y[1];
    d[0] = x[0];
    asm("add.rn.f32 %0, %1, %1;" : "=f"(f[5]) : "f"(x[0]));
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(f[6]) : "d"(y[1]));
    asm volatile("cvt.f64.f32 %0, %1;" : "=d"(d[1]) : "f"(x[0]));
    d[2] = y[0] + y[0];
}

__global__ void halves(const float* x, unsigned short* half, float* back) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half[i]) : "f"(x[i]));
    asm("cvt.f32.f16 %0, %1;" : "=f"(back[i]) : "h"(half[i]));
}

// c += a b', for row-major a (16 x 16), b (8 x 16) and c (16 x 8).
__global__ void product(const void* a_halves, const void* b_halves, float* c) {
    const int g = threadIdx.x / 4, t = threadIdx.x % 4;
    const unsigned *a = (const unsigned*)a_halves + 8 * g + t;
    const unsigned *b = (const unsigned*)b_halves + 8 * g + t;
    c += 8 * g + 2 * t;
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[64]), "+f"(c[65])
        : "r"(a[0]), "r"(a[64]), "r"(a[4]), "r"(a[68]), "r"(b[0]), "r"(b[4]));
#else
    for (int k = 0; k < 8; k += 4)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[64]), "+f"(c[65])
            : "r"(a[k]), "r"(a[64 + k]), "r"(b[k]));
#endif
}
"""


def load(cupy, name, source=SOURCE):
    options = ("--std=c++17", "--fmad=false")
    return cupy.RawModule(code=source, options=options, name_expressions=[name]).get_function(name)


# Tests that take only `cupy` also run on a real GPU, and so hold the emulator to it.


def test_a_barrier_orders_shared_memory(cupy):
    x = cupy.arange(6 * 100, dtype="f8")
    load(cupy, "reverse<double, true>")((2, 3), (100,), (x,))
    assert np.array_equal(x.get().reshape(6, 100), np.arange(600).reshape(6, 100)[:, ::-1])


def test_shuffles_votes_and_atomics(cupy):
    host = (np.arange(64) << 40).reshape(2, 32)
    x, count = cupy.asarray(host), cupy.zeros(1, "i4")
    load(cupy, "collective")((1,), (64,), (x, count))
    assert (x.get() == host.sum(axis=1, keepdims=True) + host[:, 3:4]).all()
    assert count.item() == 64


def test_only_ordinary_float32_arithmetic_flushes(cupy):
    small = np.float32(1e-40)
    x, y = cupy.array([small, 1e-20, 1e-20, 1e30], "f4"), cupy.array([5e-324, small], "f8")
    f, d = cupy.empty(7, "f4"), cupy.empty(3, "f8")
    load(cupy, "tiny")((1,), (1,), (x, y, f, d))
    assert f.tobytes() == np.float32([0, -0.0, 0, 0, 0, 2 * small, small]).tobytes()
    assert d.tolist() == [0, float(small), 1e-323]


def test_half_conversions_round_as_numpy_does(cupy):
    host = np.float32([1 + 2**-11, 1 + 3 * 2**-11, 3e-8, 1e-6, -0.1, 65519, np.inf, -0.0])
    half, back = cupy.empty(8, "f2"), cupy.empty(8, "f4")
    load(cupy, "halves")((2,), (4,), (cupy.asarray(host), half, back))
    assert half.tobytes() == host.astype("f2").tobytes()
    assert back.tobytes() == host.astype("f2").astype("f4").tobytes()


def multiply(cupy, a, b, c):
    c = cupy.array(c, "f4")
    load(cupy, "product")((1,), (32,), (cupy.array(a, "f2"), cupy.array(b, "f2"), c))
    return c.get()


def test_matrix_fragments(cupy):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-9, 9, shape) for shape in [(16, 16), (8, 16), (16, 8)])
    assert np.array_equal(multiply(cupy, a, b, c), c + a @ b.T)


def test_matrix_fragments_of_sm_75(cupy, emulated):
    emulated.compute_capability = "75"
    test_matrix_fragments(cupy)
    with pytest.raises(CompileException, match="m16n8k16"):
        load(cupy, "product", SOURCE.replace("__CUDA_ARCH__ >= 800", "1"))


def test_tensor_cores_drop_small_products(cupy, emulated):
    a, b = np.full((16, 16), 0.875), np.ones((8, 16))
    assert (multiply(cupy, a, b, np.full((16, 8), 2**23)) == 2**23).all()
    assert (multiply(cupy, a, b, np.full((16, 8), 2**20)) == 2**20 + 14).all()


@pytest.mark.parametrize("threads", [2, 32, 128])
def test_a_missing_barrier_shows(cupy, emulated, threads):
    x = cupy.arange(threads, dtype="f8")
    load(cupy, "reverse<double, false>")((1,), (threads,), (x,))
    assert np.isnan(x.get()).sum() == threads // 2


def test_thread_order_varies(cupy, emulated):
    x = cupy.zeros((20, 2))
    load(cupy, "reverse<double, false>")((20,), (2,), (x,))
    assert np.isnan(x.get()).any(axis=0).all()


def test_each_block_finds_shared_memory_poisoned(cupy, emulated):
    out = cupy.zeros(3, "f4")
    load(cupy, "stale<float>")((3,), (1,), (out, np.int32(3)))
    assert np.isnan(out.get()).all()


FAULTS = [
    "divergent barrier",
    "divergent barrier",
    "divergent warp",
    f"misaligned address at line {len(SOURCE.split('float4')[0].splitlines())},",
    "wrote outside argument 0",
    "index out of bounds",
    "leaves out the calling lane",
    "race: a plain store and an atomic",
]


@pytest.mark.parametrize(("which", "message"), list(enumerate(FAULTS)))
def test_faults_are_reported(cupy, emulated, which, message):
    kernel = load(cupy, "faulty")
    with pytest.raises(KernelFault, match=message):
        kernel((1,), (64,), (cupy.zeros(64, "f4"), np.int32(which)))
    kernel((1,), (64,), (cupy.zeros(64, "f4"), np.int32(-1)))


@pytest.mark.parametrize(
    ("grid", "block", "message"),
    [
        ((0,), (1,), "not between"),
        ((1, 65536), (1,), "not between"),
        ((1,), (64, 32), "more than 1024"),
        ((1,), (129,), "__launch_bounds__"),
        (1, (1,), "tuples"),
    ],
)
def test_launch_limits(cupy, emulated, grid, block, message):
    with pytest.raises(KernelFault, match=message):
        load(cupy, "reverse<double, true>")(grid, block, (cupy.zeros(256),))


def test_arguments_must_match_the_signature(cupy, emulated):
    kernel, x, out = load(cupy, "peek"), cupy.arange(8, dtype="f4"), cupy.empty(1, "f4")
    for args, message in [
        ((x, 1), "3 arguments"),
        ((x, np.int32(1), out), "argument 1 must be a i8"),
        ((x, 1.0, out), "argument 1 must be a i8"),
        ((x.astype("i4"), 1, out), "argument 0 must be an array of f4"),
        ((x.get(), 1, out), "argument 0 must be an array of f4"),
        ((x[::2], 1, out), "not contiguous"),
        ((None, 0, out), "null pointer"),
    ]:
        with pytest.raises(KernelFault, match=message):
            kernel((1,), (1,), args)
    with cupy.cuda.Device(1), pytest.raises(KernelFault, match="loaded on device 0"):
        kernel((1,), (1,), (x, 1, out))
    emulated.clear()
    with cupy.cuda.Stream() as stream:
        kernel((1,), (1,), (x[::2], 2, out))
    assert out.item() == 2
    assert emulated.launches == [("peek", stream.ptr, 0, (1,), (1,), 0)]


def test_an_accumulator_must_be_read_and_written(cupy, emulated):
    with pytest.raises(ValueError, match="wrong constraint"):
        load(cupy, "product", SOURCE.replace('"+f"', '"=f"'))


@pytest.mark.parametrize(
    ("launch", "report"),
    [
        ("load(cupy, 'peek')((1,), (1,), (x, 3, x))", "use-after-poison"),
        ("load(cupy, 'stale<float>')((1,), (1,), (x, np.int32(4)))", "global-buffer-overflow"),
    ],
    ids=["device memory", "shared memory"],
)
def test_the_sanitizer_catches_a_stray_read(emulated, launch, report):
    script = f"import cupy; from {__name__} import load, np; x = cupy.zeros(3, 'f4'); {launch}"
    environment = emulator.environment(asan.environment())
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert f"AddressSanitizer: {report}" in done.stderr


def test_sound_kernels_pass_under_the_sanitizer(emulated):
    file = Path(__file__)
    tests = (test_a_barrier_orders_shared_memory, test_each_block_finds_shared_memory_poisoned)
    assert "2 passed" in asan.run_under_asan(*(f"{file}::{test.__name__}" for test in tests))


def test_nvrtc_reports_spills_and_errors(emulated):
    from tests.emulator.nvrtc import compile_kernels

    hungry = """__global__ void hungry(volatile float* x) {
        float kept[64];
        _Pragma("unroll") for (int i = 0; i < 64; ++i) kept[i] = x[i];
        _Pragma("unroll") for (int i = 0; i < 64; ++i) x[i] = kept[63 - i];
    }"""
    assert compile_kernels(hungry, ["hungry"], 80, ["--maxrregcount=32"])["hungry"].spilled_bytes
    kernels = compile_kernels(SOURCE, ["product", "reverse<double, true>"], 75, ["--std=c++17"])
    assert ["m16n8k8" in kernel.ptx for kernel in kernels.values()] == [True, False]
    assert [kernel.shared_bytes for kernel in kernels.values()] == [0, 1024]
    with pytest.raises(AssertionError, match="undefined"):
        compile_kernels("__global__ void f(size x) {}", ["f"], 80)
