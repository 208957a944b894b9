// The error bound, before and after a shortlist. The NumPy twins are gpusmote/neighbors/cpu/bound.py
// and `_rerank` in gpusmote/neighbors/cpu/search.py.
#include "rows.cuh"

// A report is two counts, of the queries that are open and of those whose lists broke the bound,
// and then the numbers of the open ones, in any order.
constexpr int OPEN = 0, BROKEN = 1, NUMBERS = 2;

// BOUND in gpusmote/devices/kernels.py. Engine.error explains its terms.
struct Bound {
    double rho, alpha, gamma, scale;

    __device__ double error(double squared, double length) const {
        const double radius = sqrt(squared);
        const double span = (2 * length + radius) * (1 + 4 * rho) + 2 * alpha;
        const double moved = rho * span + alpha;
        return moved * (2 * radius + moved) + gamma * span * span;
    }

    __device__ double most(double exact, double length, int margin = 1) const {
        const double squared = (exact + VANISHED) * scale * scale;
        return squared + margin * error(squared, length);
    }

    __device__ double guess(double reported, double length) const {
        const double squared = fmax(reported, 0.0);
        return (squared + 2 * error(squared, length)) / scale / scale;
    }
};

// reach[q] is a squared distance within which query q has k rows; zero until one is known.
__device__ __forceinline__ double reach_of(const double* reach, i64 q) {
    return reach[q] > 0.0 ? reach[q] : infinity();
}

// Query i is number index[i] (or first + i) of `queries` (or of all rows). This writes its place
// among the points, and the `ceiling` over which an engine need list nothing. If `tagged` is not
// null, it writes instead a key that sorts queries by their row's group, and then by their reach.
// It also empties the `report`.
__global__ void __launch_bounds__(THREADS)
aim(const Bound bound, const void* __restrict__ norms, int norm_bytes,
    const i64* __restrict__ queries, const i64* __restrict__ index, i64 first, i64 count,
    const double* __restrict__ reach, const i64* __restrict__ position,
    const i32* __restrict__ group, u64* __restrict__ tagged, i64* __restrict__ points,
    double* __restrict__ ceiling, i64* __restrict__ report) {
    const i64 i = global_thread();
    if (i < NUMBERS) report[i] = 0;
    if (i >= count) return;
    const i64 q = index ? index[i] : first + i, row = queries ? queries[q] : q;
    if (tagged) {
        const u64 level = __double_as_longlong(reach_of(reach, q)) >> 47;
        tagged[i] = (u64)group[row] << GROUP_SHIFT | level << 32 | q;
        return;
    }
    points[i] = position ? position[row] : row;
    ceiling[i] = bound.most(reach_of(reach, q), sqrt(read_float(norms, norm_bytes, points[i])), 2);
}

// Ranks each query's ascending list by the exact distance, and writes its answer and its new reach.
// It adds to the `report`, unless that is null. Point p is row order[p] (or p). The lists are
// overwritten. One warp a query.
__global__ void __launch_bounds__(THREADS, 4)
certify(const Rows rows, const Bound bound, const void* __restrict__ norms, int norm_bytes,
        const i64* __restrict__ queries, const i64* __restrict__ index, i64 first, i64 count,
        const i64* __restrict__ points, const i64* __restrict__ order, bool tight,
        double* listed, i64* ids, i64 m, i64 k, double* reach,
        double* __restrict__ out_distances, i64* __restrict__ out_ids, i64* report) {
    const i64 i = global_thread() / WARP;
    if (i >= count) return;
    const int lane = threadIdx.x % WARP;
    const i64 q = index ? index[i] : first + i, row = queries ? queries[q] : q;
    listed += i * m;
    ids += i * m;
    const double length = sqrt(read_float(norms, norm_bytes, points[i]));
    const double known = reach_of(reach, q);

    // An entry far behind the k-th is most likely no neighbour, and is skipped.
    double useful = bound.most(known, length, 2);
    if (tight) useful = fmin(useful, bound.most(bound.guess(listed[k - 1], length), length));
    int ranked = 0;
    for (i64 j = lane; j - lane < m; j += WARP)
        ranked += __popc(__ballot_sync(ALL_LANES, j < m && listed[j] < useful));
    const double horizon = listed[min((i64)ranked, m - 1)];
    __syncwarp();

    bool broken = false;
    for (int j = lane; j < ranked; j += WARP) {
        if (order) ids[j] = order[ids[j]];
        const double exact = rows.distance(row, ids[j]);
        broken |= listed[j] > bound.most(exact, length);
        listed[j] = exact;
    }
    __syncwarp();

    double kth = ranked < k ? infinity() : 0.0;
    for (i64 j = lane; j < max((i64)ranked, k); j += WARP) {
        const double own = j < ranked ? listed[j] : infinity();
        const i64 id = j < ranked ? ids[j] : -1;
        i64 rank = j < ranked ? 0 : j;
        for (int other = 0; other < ranked && j < ranked; ++other)
            rank += before(listed[other], ids[other], own, id);
        if (rank >= k) continue;
        out_distances[q * k + rank] = own;
        out_ids[q * k + rank] = id;
        kth = fmax(kth, own);
    }
    kth = warp_max(kth);
    broken = __any_sync(ALL_LANES, broken);
    if (lane) return;
    reach[q] = fmin(known, kth + VANISHED);
    const bool sure = (bound.most(kth, length) < horizon || horizon == infinity()) && kth <= known;
    if (!report) return;
    if (broken) atomicAdd((u64*)report + BROKEN, 1ULL);
    if (!sure) report[NUMBERS + atomicAdd((u64*)report + OPEN, 1ULL)] = q;
}
