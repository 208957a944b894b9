// Turns lists of positions into rows of a neighbour table. The NumPy twin is `others` in
// gpusmote/devices/cpu.py.
#include "common.cuh"

// Query i is at position queries[i], and has a list of width + 1. It loses itself, or else
// its last entry. Positions become the row numbers in `rows`, and a place that the list could not
// fill gets the query's own. One thread a cell.
__global__ void __launch_bounds__(THREADS)
others(const i64* __restrict__ ids, const i64* __restrict__ queries, const i64* __restrict__ rows,
       i64 count, i64 width, i64* __restrict__ out) {
    const i64 cell = global_thread(), i = cell / width, column = cell % width;
    if (i >= count) return;
    const i64* const list = ids + i * (width + 1);
    const i64 own = queries[i];
    bool passed = false;
#pragma unroll 1
    for (i64 j = 0; j <= column && !passed; ++j) passed = list[j] == own;
    const i64 found = list[column + passed];
    out[cell] = rows[found < 0 ? own : found];
}
