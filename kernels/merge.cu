// Puts lists in order. The NumPy twin is `smallest` in gpusmote/devices/cpu.py.
#include "rows.cuh"

// From query `first` on, until the next run, each query has `length` entries, from `offset` on.
struct Run {
    i64 first, offset, length;
};

// The k first (value, id) pairs of each query in order, padded with (infinity, -1). Entries with a
// negative id do not count. Values and ids have 4 or 8 bytes. Query i goes to output row index[i],
// or i. One warp a query finds, k times, the least pair after the last one found.
__global__ void __launch_bounds__(THREADS)
merge(const void* __restrict__ values, int value_bytes, const void* __restrict__ ids, int id_bytes,
      const i64* __restrict__ run_table, i64 runs, i64 count, i64 k, const i64* __restrict__ index,
      double* __restrict__ out_values, i64* __restrict__ out_ids) {
    const i64 query = global_thread() / WARP;
    if (query >= count) return;
    const int lane = threadIdx.x % WARP;
    const Run run = ((const Run*)run_table)[run_of(run_table, runs, query, sizeof(Run) / 8)];
    const i64 start = run.offset + (query - run.first) * run.length;
    const i64 out = (index ? index[query] : query) * k;
    double last = -infinity();
    int last_id = -1;
    i64 rank = 0;
    for (; rank < k; ++rank) {
        double best = infinity();
        int best_id = -1;
#pragma unroll 1
        for (i64 j = start + lane; j < start + run.length; j += WARP) {
            const double value = read_float(values, value_bytes, j);
            const int id = id_bytes == 4 ? ((const i32*)ids)[j] : ((const i64*)ids)[j];
            if (id >= 0 && before(last, last_id, value, id) && before(value, id, best, best_id)) {
                best = value;
                best_id = id;
            }
        }
        for (int step = WARP / 2; step; step /= 2) {
            const double other = __shfl_xor_sync(ALL_LANES, best, step);
            const int other_id = __shfl_xor_sync(ALL_LANES, best_id, step);
            if (before(other, other_id, best, best_id)) {
                best = other;
                best_id = other_id;
            }
        }
        if (best_id < 0) break;
        last = best;
        last_id = best_id;
        if (lane == 0) {
            out_values[out + rank] = best;
            out_ids[out + rank] = best_id;
        }
    }
    for (rank += lane; rank < k; rank += WARP) {
        out_values[out + rank] = infinity();
        out_ids[out + rank] = -1;
    }
}
