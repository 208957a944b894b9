// Exact distances of given pairs. The NumPy twin is in gpusmote/devices/cpu.py.
#include "rows.cuh"

// The distance from queries[i] to each of ids[i, :], infinite where an id is negative.
__global__ void __launch_bounds__(THREADS)
distances(const Rows rows, const i64* __restrict__ queries, const i64* __restrict__ ids, i64 count,
          i64 m, double* __restrict__ out) {
    const i64 i = global_thread();
    if (i < count * m) out[i] = ids[i] < 0 ? infinity() : rows.distance(queries[i / m], ids[i]);
}
