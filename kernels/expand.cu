// Turns the k nearest distinct rows into the k nearest rows. The NumPy twin is `_expand` in
// gpusmote/neighbors/search/duplicates.py.
#include "common.cuh"

// Query i has the list of distinct row answer[i]. The copies of distinct row d are members[starts[d]]
// up to members[starts[d + 1]], ascending. Entries at one distance give up their rows in ascending
// order, and `cursors` holds how far each has come, or -1 at its end. One thread a query.
__global__ void __launch_bounds__(THREADS)
expand(const double* __restrict__ distances, const i64* __restrict__ ids,
       const i64* __restrict__ answer, const i64* __restrict__ members,
       const i64* __restrict__ starts, i64 count, i64 k, i32* __restrict__ cursors,
       double* __restrict__ out_distances, i64* __restrict__ out_ids) {
    const i64 i = global_thread();
    if (i >= count) return;
    distances += answer[i] * k;
    ids += answer[i] * k;
    cursors += i * k;
    for (i64 j = 0; j < k; ++j) cursors[j] = ids[j] < 0 ? -1 : starts[ids[j]];
    i64 first = 0;
    for (i64 out = i * k; out < (i + 1) * k; ++out) {
        while (first < k && cursors[first] < 0) ++first;
        i64 best = first;
        for (i64 j = first + 1; j < k && distances[j] == distances[first]; ++j)
            if (cursors[j] >= 0 && members[cursors[j]] < members[cursors[best]]) best = j;
        out_distances[out] = best < k ? distances[best] : infinity();
        out_ids[out] = best < k ? members[cursors[best]] : -1;
        if (best < k && ++cursors[best] == starts[ids[best] + 1]) cursors[best] = -1;
    }
}
