// Groups rows around centres, and finds the groups that a block of queries needs.
// The NumPy twin, which explains the method, is gpusmote/neighbors/pruning.py.
#include "rows.cuh"

constexpr int PER_THREAD = 2, MOST_GROUPS = PER_THREAD * THREADS;
constexpr int STRIP = 16, DEPTH = THREADS / STRIP;

// CENTRES in gpusmote/devices/kernels.py. Centres are relative to `origin`.
struct Centres {
    const double* origin;
    // -2 times the centres, as dims x MOST_GROUPS.
    double* folded;
    // Their squared lengths, which are infinite for a centre that was dropped.
    double* norms;
    // Cell b * MOST_GROUPS + a is the complement of the key of group b's margin against centre a.
    u64* margins;
    i64 count;
};

// Moves centre blockIdx.x to the mean of those `picks` that are in its group, or drops it if they
// are under `fewest`. Where `group` is null, it starts at the pick of its own number.
__global__ void __launch_bounds__(THREADS)
recentre(const Rows rows, const Centres centres, const i64* __restrict__ picks, i64 count,
         const i32* __restrict__ group, int fewest) {
    __shared__ int members[THREADS], found;
    __shared__ double squares[THREADS / WARP];
    const int t = threadIdx.x, own = blockIdx.x;
    if (!t) {
        found = !group;
        if (!group) members[0] = picks[own];
    }
    __syncthreads();
    for (i64 i = t; group && i < count; i += THREADS) {
        if (group[picks[i]] != own) continue;
        const int place = atomicAdd(&found, 1);
        if (place < THREADS) members[place] = picks[i];
    }
    __syncthreads();
    const int size = min(found, THREADS);
    double square = 0.0;
    for (i64 j = t; j < rows.dims; j += THREADS) {
        double mean = 0.0;
#pragma unroll 1
        for (int i = 0; i < size; ++i) mean += rows.coordinate(members[i], j) - centres.origin[j];
        mean /= max(size, 1);
        centres.folded[j * MOST_GROUPS + own] = -2 * mean;
        square += mean * mean;
    }
    for (int step = WARP / 2; step; step /= 2) square += __shfl_xor_sync(ALL_LANES, square, step);
    if (t % WARP == 0) squares[t / WARP] = square;
    __syncthreads();
    if (t) return;
    for (int warp = 1; warp < THREADS / WARP; ++warp) square += squares[warp];
    centres.norms[own] = size < fewest ? infinity() : square;
}

// The scores of a strip of rows: squared distances to centres, less the rows' squared lengths.
// Thread t gets those of centres t and t + THREADS. It supplies row t / DEPTH, whose coordinates
// come from `fetch`, and gets that row's squared length in return.
template <class Fetch>
__device__ __forceinline__ double score_strip(const Centres& centres, i64 dims, Fetch fetch,
                                              double (&score)[PER_THREAD][STRIP]) {
    __shared__ Pack<double, STRIP> stage[DEPTH];
    const int t = threadIdx.x;
    double square = 0.0;
#pragma unroll
    for (int c = 0; c < PER_THREAD; ++c) {
        const int centre = c * THREADS + t;
        const double norm = centre < centres.count ? centres.norms[centre] : infinity();
#pragma unroll
        for (int r = 0; r < STRIP; ++r) score[c][r] = norm;
    }
    for (i64 first = 0; first < dims; first += DEPTH) {
        const double x = first + t % DEPTH < dims ? fetch(first + t % DEPTH) : 0.0;
        square += x * x;
        __syncthreads();
        stage[t % DEPTH].at[t / DEPTH] = x;
        __syncthreads();
        const int depth = t < centres.count ? min(dims - first, (i64)DEPTH) : 0;
#pragma unroll 1
        for (int j = 0; j < depth; ++j) {
#pragma unroll
            for (int c = 0; c < PER_THREAD; ++c) {
                const double factor = centres.folded[(first + j) * MOST_GROUPS + c * THREADS + t];
#pragma unroll
                for (int r = 0; r < STRIP; ++r)
                    score[c][r] = fma(stage[j].at[r], factor, score[c][r]);
            }
        }
    }
    for (int step = DEPTH / 2; step; step /= 2) square += __shfl_xor_sync(ALL_LANES, square, step);
    return square;
}

// Writes the `group` of the rows picks[i] (or i), and unless `tagged` is null a key that sorts them
// by group. Rows from `size` on are in no pool: they sort last, and count for no margin. Margins
// start as zeros, and are measured only if `tagged` is wanted. A block takes a strip of rows.
__global__ void __launch_bounds__(THREADS, 2)
assign(const Rows rows, const Centres centres, const i64* __restrict__ picks, i64 count, i64 size,
       i32* __restrict__ group, u64* __restrict__ tagged) {
    __shared__ u64 nearest[STRIP];
    __shared__ double own_score[STRIP];
    const int t = threadIdx.x;
    const i64 first = (i64)blockIdx.x * STRIP;
    const auto row_of = [&](int r) {
        const i64 i = min(first + r, count - 1);
        return picks ? picks[i] : i;
    };
    if (t < STRIP) nearest[t] = 0;
    const i64 row = row_of(t / DEPTH);
    double score[PER_THREAD][STRIP];
    const auto fetch = [&](i64 j) { return rows.coordinate(row, j) - centres.origin[j]; };
    score_strip(centres, rows.dims, fetch, score);

    // A key's lowest bits give way to the centre's number. Any choice among near ties is valid,
    // since margins are measured.
#pragma unroll
    for (int r = 0; r < STRIP; ++r) {
        u64 best = 0;
#pragma unroll
        for (int c = 0; c < PER_THREAD; ++c)
            best = max(best, (~key_of(score[c][r]) & -MOST_GROUPS) | (c * THREADS + t));
        best = warp_max(best);
        if (t % WARP == 0) atomicMax(nearest + r, best);
    }
    __syncthreads();
    if (t < STRIP && first + t < count) {
        const u64 own = nearest[t] % MOST_GROUPS, number = row_of(t);
        group[number] = own;
        if (tagged)
            tagged[first + t] = (number < size ? own : centres.count) << GROUP_SHIFT | number;
    }
    if (!tagged) return;
#pragma unroll
    for (int r = 0; r < STRIP; ++r)
#pragma unroll
        for (int c = 0; c < PER_THREAD; ++c)
            if (nearest[r] % MOST_GROUPS == c * THREADS + t) own_score[r] = score[c][r];
    __syncthreads();
#pragma unroll
    for (int r = 0; r < STRIP; ++r) {
        if (row_of(r) >= size) continue;
        u64* const margins = centres.margins + nearest[r] % MOST_GROUPS * MOST_GROUPS + t;
#pragma unroll
        for (int c = 0; c < PER_THREAD; ++c)
            if (c * THREADS + t < centres.count)
                raise(margins + c * THREADS, ~key_of(score[c][r] - own_score[r]));
    }
}

// Block b takes the queries index[blocks[b]] to index[blocks[b + 1]], which are all of one group,
// and lists the groups that may hold a row within the reach of any of them, plus `blur`. Group g is
// the points edges[g] to edges[g + 1], and the list is at most `most_spans` (start, stop) spans of
// points, ended by an empty one. sizes[b] gets their total. Margins are multiplied by `trust`.
__global__ void __launch_bounds__(THREADS, 2)
needs(const Rows rows, const Centres centres, double trust, const i64* __restrict__ edges,
      const i32* __restrict__ group, const i64* __restrict__ queries, const i64* __restrict__ index,
      const i64* __restrict__ blocks, const double* __restrict__ reach, double blur,
      i64 most_spans, i32* __restrict__ spans, i64* __restrict__ sizes) {
    __shared__ double radius[STRIP], slack[STRIP], own_score[STRIP];
    __shared__ u64 longest_key;
    __shared__ double twice_apart[MOST_GROUPS], margin[MOST_GROUPS];
    __shared__ bool needed[MOST_GROUPS];
    const int t = threadIdx.x;
    const i64 start = blocks[blockIdx.x], stop = blocks[blockIdx.x + 1];
    const auto row_of = [&](i64 q) { return queries ? queries[q] : q; };
    const int own = group[row_of(index[start])];
    const double gamma = (rows.dims + 8) * 0x1p-51;

    if (!t) longest_key = 0;
    __syncthreads();
    for (int centre = t; centre < centres.count; centre += THREADS)
        if (centres.norms[centre] < infinity())
            atomicMax(&longest_key, key_of(centres.norms[centre]));
    __syncthreads();
    const double longest = sqrt(value_of(longest_key));

    // The strip before the first is the group's own centre, whose scores give the slopes.
    for (i64 first = start - STRIP; first < stop; first += STRIP) {
        const i64 q = index[min(max(first + t / DEPTH, start), stop - 1)], row = row_of(q);
        double score[PER_THREAD][STRIP];
        const double square = score_strip(centres, rows.dims, [&](i64 j) {
            return first < start ? centres.folded[j * MOST_GROUPS + own] / -2
                                 : rows.coordinate(row, j) - centres.origin[j];
        }, score);
        if (first < start) {
#pragma unroll
            for (int c = 0; c < PER_THREAD; ++c) {
                const int g = c * THREADS + t;
                const double rounding = 4 * gamma * longest * longest + 1e-300;
                twice_apart[g] = 2 * sqrt(score[c][0] + centres.norms[own] + rounding);
                margin[g] = trust * value_of(~centres.margins[g * MOST_GROUPS + own]);
                needed[g] = g == own;
            }
            continue;
        }
        if (t % DEPTH == 0) {
            const double length = reach[q] > 0.0 ? sqrt(reach[q] + VANISHED) + blur : infinity();
            const double span = sqrt(square) + length + longest;
            radius[t / DEPTH] = length * (1 + gamma);
            slack[t / DEPTH] = 4 * gamma * span * span;
        }
#pragma unroll
        for (int c = 0; c < PER_THREAD; ++c)
#pragma unroll
            for (int r = 0; r < STRIP; ++r)
                if (c * THREADS + t == own) own_score[r] = score[c][r];
        __syncthreads();
#pragma unroll
        for (int c = 0; c < PER_THREAD; ++c) {
            const int g = c * THREADS + t;
            bool all_far = true;
#pragma unroll
            for (int r = 0; r < STRIP; ++r)
                all_far &= score[c][r] + margin[g] >
                           twice_apart[g] * radius[r] + (own_score[r] + slack[r]);
            needed[g] |= !all_far;
        }
    }
    __syncthreads();

    if (t) return;
    i32* span = spans + 2 * most_spans * blockIdx.x;
    i64 size = 0, from = 0, to = 0;
    for (int g = 0; g < centres.count; ++g) {
        if (!needed[g] || edges[g] == edges[g + 1]) continue;
        if (edges[g] != to) {
            if (from < to) *span++ = from, *span++ = to;
            from = edges[g];
        }
        to = edges[g + 1];
        size += to - edges[g];
    }
    if (from < to) *span++ = from, *span++ = to;
    span[0] = span[1] = 0;
    sizes[blockIdx.x] = size;
}
