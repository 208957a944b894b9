// Copies rows of any type. The NumPy twins are `take` and `extend` in gpusmote/devices/cpu.py.
#include "common.cuh"

// Output row i is source row rows[i]. With `starts`, it is source row i below starts[0], and from
// there rows[r], where r is the last run that starts at or before i. A row is `units` pieces of
// `bytes` each. One thread a piece.
__global__ void __launch_bounds__(THREADS)
take(const void* __restrict__ source, i64 units, i64 bytes, const i64* __restrict__ rows,
     const i64* __restrict__ starts, i64 runs, i64 count, void* __restrict__ out) {
    const i64 i = global_thread(), row = units == 1 ? i : i / units;
    if (row >= count) return;
    const i64 from = !starts ? rows[row] : row < starts[0] ? row : rows[run_of(starts, runs, row)];
    const i64 piece = i + (from - row) * units;
    if (bytes == 8) ((u64*)out)[i] = ((const u64*)source)[piece];
    else if (bytes == 4) ((u32*)out)[i] = ((const u32*)source)[piece];
    else ((u8*)out)[i] = ((const u8*)source)[piece];
}
