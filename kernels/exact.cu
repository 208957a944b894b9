// Exact distances and their order. The NumPy twins are in gpusmote/devices/cpu.py.
#include "common.cuh"

// The distance from queries[i] to each of ids[i, :], infinite where an id is negative. Terms are
// added from left to right, so one thread takes one pair; a warp shares few query rows.
__global__ void __launch_bounds__(THREADS)
distances(const double* __restrict__ values, i64 width,
          const i32* __restrict__ codes, i64 columns, double penalty,
          const double* __restrict__ profiles, i64 classes,
          const i64* __restrict__ queries, const i64* __restrict__ ids, i64 count, i64 m,
          double* __restrict__ out) {
    const i64 i = global_thread();
    if (i >= count * m) return;
    const i64 a = queries[i / m], b = ids[i];
    if (b < 0) {
        out[i] = infinity();
        return;
    }
    double sum = 0.0;
    for (i64 j = 0; j < width; ++j) {
        const double gap = values[a * width + j] - values[b * width + j];
        sum += gap * gap;
    }
    int mismatches = 0;
    for (i64 j = 0; j < columns; ++j) {
        const i64 u = codes[a * columns + j], v = codes[b * columns + j];
        mismatches += u != v;
        if (!profiles || u == v) continue;
        double gap = 0.0;
        for (i64 c = 0; c < classes; ++c)
            gap += fabs(profiles[u * classes + c] - profiles[v * classes + c]);
        sum += gap * gap * 0.5;
    }
    out[i] = sum + penalty * mismatches;
}

__device__ __forceinline__ bool before(double d, i64 id, double other_d, i64 other_id) {
    return d < other_d || (d == other_d && id < other_id);
}

// The k first (distance, id) pairs of each row in order, padded with (infinity, -1). One warp a
// row finds, k times, the least pair after the last one found.
__global__ void __launch_bounds__(THREADS)
smallest(const double* __restrict__ distance, const i64* __restrict__ ids, i64 count, i64 m, i64 k,
         double* __restrict__ out_distance, i64* __restrict__ out_ids) {
    const i64 row = global_thread() / WARP;
    if (row >= count) return;
    const int lane = threadIdx.x % WARP;
    double last = -infinity();
    i64 last_id = -1;
    for (i64 rank = 0; rank < k; ++rank) {
        double best = infinity();
        i64 best_id = -1;
        for (i64 j = row * m + lane; j < (row + 1) * m; j += WARP) {
            if (before(last, last_id, distance[j], ids[j]) &&
                before(distance[j], ids[j], best, best_id)) {
                best = distance[j];
                best_id = ids[j];
            }
        }
        for (int step = WARP / 2; step; step /= 2) {
            const double other = __shfl_xor_sync(ALL_LANES, best, step);
            const i64 other_id = __shfl_xor_sync(ALL_LANES, best_id, step);
            if (before(other, other_id, best, best_id)) {
                best = other;
                best_id = other_id;
            }
        }
        last = best;
        last_id = best_id;
        if (lane == 0) {
            out_distance[row * k + rank] = best;
            out_ids[row * k + rank] = best_id;
        }
    }
}
