// The standard deviations of columns. The NumPy twin is `deviations` in gpusmote/devices/cpu.py.
#include "common.cuh"

// Adds up `count` terms in place, in the order of `fixed_sum` in gpusmote/devices/base.py.
__device__ double fixed_sum(double* terms, i64 count) {
    __syncthreads();
    for (; count > 1; count /= 2) {
        for (i64 i = threadIdx.x; i < count / 2; i += THREADS) terms[i] += terms[count / 2 + i];
        if (threadIdx.x == 0 && count % 2) terms[0] += terms[count - 1];
        __syncthreads();
    }
    const double sum = terms[0];
    __syncthreads();
    return sum;
}

// Only finite values count. `work` has room for each column's `count` terms. One block a column.
__global__ void __launch_bounds__(THREADS)
deviations(const double* __restrict__ values, i64 row_stride, i64 column_stride, i64 count,
           double* work, double* __restrict__ out) {
    __shared__ u64 largest, n_finite;
    const double* const column = values + blockIdx.x * column_stride;
    double* const terms = work + blockIdx.x * count;
    const auto is_finite = [&](i64 i) { return fabs(column[i * row_stride]) < infinity(); };
    if (threadIdx.x == 0) largest = n_finite = 0;
    __syncthreads();

    double most = 0.0;
    u64 seen = 0;
    for (i64 i = threadIdx.x; i < count; i += THREADS) {
        if (!is_finite(i)) continue;
        most = fmax(most, fabs(column[i * row_stride]));
        ++seen;
    }
    atomicMax(&largest, (u64)__double_as_longlong(most));
    atomicAdd(&n_finite, seen);
    __syncthreads();

    const double unit = __longlong_as_double(largest), n = n_finite ? n_finite : 1;
    const auto scaled = [&](i64 i) { return column[i * row_stride] / (unit > 0.0 ? unit : 1.0); };
    for (i64 i = threadIdx.x; i < count; i += THREADS) terms[i] = is_finite(i) ? scaled(i) : 0.0;
    const double mean = fixed_sum(terms, count) / n;
    for (i64 i = threadIdx.x; i < count; i += THREADS) {
        const double gap = is_finite(i) ? scaled(i) - mean : 0.0;
        terms[i] = gap * gap;
    }
    const double variance = fixed_sum(terms, count) / n;
    if (threadIdx.x == 0) out[blockIdx.x] = sqrt(variance) * unit;
}
