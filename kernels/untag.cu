// Reads an order out of sorted keys, whose bits under `mask` are the numbers that were sorted.
#include "common.cuh"

// `position` is the inverse of `order`, and edges[g] is where group g begins, for g from 0 to
// `groups`. Either may be null. One thread a key, and one more for the end.
__global__ void __launch_bounds__(THREADS)
untag(const u64* __restrict__ tagged, i64 count, u64 mask, i64 groups,
      i64* __restrict__ order, i64* __restrict__ position, i64* __restrict__ edges) {
    const i64 i = global_thread();
    if (i > count) return;
    if (i < count) {
        order[i] = tagged[i] & mask;
        if (position) position[tagged[i] & mask] = i;
    }
    if (!edges) return;
    const i64 before = i ? (i64)(tagged[i - 1] >> GROUP_SHIFT) : -1;
    const i64 own = i < count ? (i64)(tagged[i] >> GROUP_SHIFT) : groups;
    for (i64 group = before + 1; group <= own; ++group) edges[group] = i;
}
