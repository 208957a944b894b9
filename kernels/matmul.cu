// A float64 matrix product. CuPy's own needs cuBLAS, which it may fail to load once FAISS has
// loaded that of another CUDA version.
#include "common.cuh"

constexpr int STRIP = 8;  // rows that share each value read from `right`

// (count x depth) by (depth x width). One thread a column of a strip of rows; the rows of the last
// strip that are past the end repeat the last one.
__global__ void __launch_bounds__(THREADS)
matmul(const double* __restrict__ left, i64 count, i64 depth,
       const double* __restrict__ right, i64 width, double* __restrict__ out) {
    const i64 first = global_thread() / width * STRIP, column = global_thread() % width;
    if (first >= count) return;
    double sum[STRIP] = {};
    for (i64 j = 0; j < depth; ++j) {
        const double factor = right[j * width + column];
#pragma unroll
        for (int r = 0; r < STRIP; ++r)
            sum[r] = fma(left[min(first + r, count - 1) * depth + j], factor, sum[r]);
    }
#pragma unroll
    for (int r = 0; r < STRIP; ++r)
        if (first + r < count) out[(first + r) * width + column] = sum[r];
}
