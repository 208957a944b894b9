// Turns lists of positions into rows of a neighbour table. The NumPy twin is `others` in
// gpusmote/devices/cpu.py.
#include "common.cuh"

// Rows of such values have a range that needs no rescaling: see gpusmote/neighbors/distance/magnitudes.py.
__device__ __forceinline__ bool is_ordinary(double x) {
    return x == 0.0 || (0x1p-140 <= fabs(x) && fabs(x) <= 0x1p480);
}

// Query i is at position queries[i] (or i), and has a list of width + 1. It loses itself, or else
// its last entry. Positions become the row numbers in `rows`, and a place that the list could not
// fill gets the query's own. One thread a cell. The threads also share out `n_values` values, and
// one that finds a value that is not ordinary writes -1 instead.
__global__ void __launch_bounds__(THREADS)
others(const i64* __restrict__ ids, const i64* __restrict__ queries, const i64* __restrict__ rows,
       i64 count, i64 width, const double* __restrict__ values, i64 n_values,
       i64* __restrict__ out) {
    const i64 cell = global_thread(), i = cell / width, column = cell % width;
    if (i >= count) return;
    const i64* const list = ids + i * (width + 1);
    const i64 own = queries ? queries[i] : i;
    bool passed = false;
#pragma unroll 1
    for (i64 j = 0; j <= column && !passed; ++j) passed = list[j] == own;
    const i64 found = list[column + passed];
    bool ordinary = true;
    for (i64 j = cell; j < n_values; j += count * width) ordinary &= is_ordinary(values[j]);
    out[cell] = ordinary ? rows[found < 0 ? own : found] : -1;
}
