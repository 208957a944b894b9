// Groups rows around centres, and finds the groups that a block of queries needs.
// The NumPy twin, which explains the method, is gpusmote/neighbors/cpu/pruning.py.
//
// All products are of type T, on coordinates that are centred and scaled as an engine's are. A
// centre *is* its rounded coordinates, so only the rows' coordinates and the sums have errors.
#include "rows.cuh"

constexpr int PER_THREAD = 2, MOST_GROUPS = PER_THREAD * THREADS;
constexpr int STRIP = 16, DEPTH = THREADS / STRIP;

// The bits of a number that is not negative, complemented: the least number has the highest key.
__device__ __forceinline__ u32 margin_key(float x) { return ~__float_as_uint(x); }
__device__ __forceinline__ u64 margin_key(double x) { return ~__double_as_longlong(x); }
__device__ __forceinline__ float margin_of(u32 key) { return __uint_as_float(~key); }
__device__ __forceinline__ double margin_of(u64 key) { return __longlong_as_double(~key); }

// CENTRES in gpusmote/devices/kernels.py. Thread t looks after centres 2t and 2t + 1.
template <class T>
struct Centres {
    typedef decltype(margin_key(T())) Key;

    const double* origin;
    // -2 times the centres, as dims x MOST_GROUPS.
    T* folded;
    // Their squared lengths, which are infinite for a centre that was dropped.
    T* norms;
    // Cell b * MOST_GROUPS + a is the key of group b's margin against centre a.
    Key* margins;
    i64 count;
    double scale;

    __device__ double coordinate(const Rows& rows, i64 row, i64 j) const {
        return (rows.coordinate(row, j) - origin[j]) * scale;
    }

    __device__ T norm(int centre) const { return centre < count ? norms[centre] : (T)infinity(); }

    __device__ Pack<T, PER_THREAD> own_folded(i64 j) const {
        return ((const Pack<T, PER_THREAD>*)folded)[j * THREADS + threadIdx.x];
    }
};

// Moves centre blockIdx.x to the mean of those `picks` that are in its group, or drops it if they
// are under `fewest`. Where `group` is null, it starts at the pick of its own number.
template <class T>
__global__ void __launch_bounds__(THREADS)
recentre(const Rows rows, const Centres<T> centres, const i64* __restrict__ picks, i64 count,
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
        double sum = 0.0;
#pragma unroll 1
        for (int i = 0; i < size; ++i) sum += centres.coordinate(rows, members[i], j);
        const T mean = sum / max(size, 1);
        centres.folded[j * MOST_GROUPS + own] = -2 * mean;
        square += (double)mean * mean;
    }
    for (int step = WARP / 2; step; step /= 2) square += __shfl_xor_sync(ALL_LANES, square, step);
    if (t % WARP == 0) squares[t / WARP] = square;
    __syncthreads();
    if (t) return;
    for (int warp = 1; warp < THREADS / WARP; ++warp) square += squares[warp];
    centres.norms[own] = size < fewest ? infinity() : square;
}

// The scores of a strip of rows: squared distances to centres, less the rows' squared lengths.
// Thread t gets those of its centres. It supplies row t / DEPTH of the strip, which is `row` of
// `rows`, and gets that row's squared length in return.
template <class T>
__device__ __forceinline__ T score_strip(const Rows& rows, const Centres<T>& centres, i64 row,
                                         T (&score)[PER_THREAD][STRIP]) {
    // The padding spreads a row's coordinates over the banks.
    __shared__ Pack<T, STRIP + 16 / sizeof(T)> stage[DEPTH];
    const int t = threadIdx.x, dims = rows.dims;
    const auto fetch = [&](int j) { return j < dims ? centres.coordinate(rows, row, j) : 0.0; };
    double next = fetch(t % DEPTH);
    T square = 0;
#pragma unroll
    for (int c = 0; c < PER_THREAD; ++c) {
        const T norm = centres.norm(PER_THREAD * t + c);
#pragma unroll
        for (int r = 0; r < STRIP; ++r) score[c][r] = norm;
    }
    for (int first = 0; first < dims; first += DEPTH) {
        const T x = next;
        square = fma(x, x, square);
        __syncthreads();
        stage[t % DEPTH].at[t / DEPTH] = x;
        __syncthreads();
        next = fetch(first + DEPTH + t % DEPTH);
        const int depth = PER_THREAD * t < centres.count ? min(dims - first, DEPTH) : 0;
#pragma unroll(sizeof(T) == 4 ? 2 : 1)
        for (int j = 0; j < depth; ++j) {
            const Pack<T, PER_THREAD> factor = centres.own_folded(first + j);
#pragma unroll
            for (int c = 0; c < PER_THREAD; ++c)
#pragma unroll
                for (int r = 0; r < STRIP; ++r)
                    score[c][r] = fma(stage[j].at[r], factor.at[c], score[c][r]);
        }
    }
    for (int step = DEPTH / 2; step; step /= 2) square += __shfl_xor_sync(ALL_LANES, square, step);
    return square;
}

// Writes the `group` of the rows picks[i] (or i), and unless `tagged` is null a key that sorts them
// by group. Rows from `size` on are in no pool: they sort last, and count for no margin. Margins
// start as zeros, and are measured only if `tagged` is wanted. A block takes a strip of rows.
template <class T>
__global__ void __launch_bounds__(THREADS, 2)
assign(const Rows rows, const Centres<T> centres, const i64* __restrict__ picks, i64 count,
       i64 size, i32* __restrict__ group, u64* __restrict__ tagged) {
    typedef typename Centres<T>::Key Key;
    __shared__ T lesser[STRIP][THREADS + DEPTH], least[STRIP];
    // This is -1 for a row that counts for no margin.
    __shared__ int measured[STRIP];
    __shared__ u16 second_is_less[THREADS];
    static_assert(PER_THREAD == 2 && STRIP <= 16, "a bit for each row picks one of two centres");
    const int t = threadIdx.x, own_row = t / DEPTH;
    const i64 i = min((i64)blockIdx.x * STRIP + own_row, count - 1), row = picks ? picks[i] : i;
    T score[PER_THREAD][STRIP];
    score_strip(rows, centres, row, score);

    u32 bits = 0;
#pragma unroll
    for (int r = 0; r < STRIP; ++r) {
        lesser[r][t] = min(score[0][r], score[1][r]);
        bits |= (score[1][r] < score[0][r]) << r;
    }
    second_is_less[t] = bits;
    __syncthreads();

    // The threads that supplied a row now find the thread that has its least score.
    T best = infinity();
    int holder = 0;
#pragma unroll
    for (int first = 0; first < THREADS; first += DEPTH) {
        const T other = lesser[own_row][first + t % DEPTH];
        if (other < best) best = other, holder = first + t % DEPTH;
    }
    for (int step = DEPTH / 2; step; step /= 2) {
        const T other = __shfl_down_sync(ALL_LANES, best, step, DEPTH);
        const int other_holder = __shfl_down_sync(ALL_LANES, holder, step, DEPTH);
        if (other < best) best = other, holder = other_holder;
    }
    if (t % DEPTH == 0) {
        const int own = PER_THREAD * holder + (second_is_less[holder] >> own_row & 1);
        least[own_row] = best;
        measured[own_row] = row < size ? own : -1;
        if ((i64)blockIdx.x * STRIP + own_row < count) {
            group[row] = own;
            if (tagged) tagged[i] = (u64)(row < size ? own : centres.count) << GROUP_SHIFT | row;
        }
    }
    if (!tagged) return;
    __syncthreads();
    if (PER_THREAD * t >= centres.count) return;

    // Few rows lower a margin, so cells are read first, several at a time. A key only grows, so
    // one that is out of date costs no more than a needless atomic.
    constexpr int AT_ONCE = 32 / sizeof(T);
    Key* const column = centres.margins + PER_THREAD * t;
    const auto cells = [&](int own) { return column + own * MOST_GROUPS; };
#pragma unroll
    for (int first = 0; first < STRIP; first += AT_ONCE) {
        Pack<Key, PER_THREAD> seen[AT_ONCE];
#pragma unroll
        for (int r = 0; r < AT_ONCE; ++r)
            seen[r] = *(const Pack<Key, PER_THREAD>*)cells(max(measured[first + r], 0));
#pragma unroll
        for (int r = first; r < first + AT_ONCE; ++r) {
#pragma unroll
            for (int c = 0; c < PER_THREAD; ++c) {
                const Key key = margin_key(fabs(score[c][r] - least[r]));
                if (key > seen[r - first].at[c] && measured[r] >= 0)
                    atomicMax(cells(measured[r]) + c, key);
            }
        }
    }
}

// ALLOWANCE in gpusmote/devices/kernels.py: what `needs` allows for rounding.
//
// Take a query q of the group of centre a, and a row y of the group of centre b, within a radius r
// of q. Neither is longer than L = |q| + r. A score against a centre c adds up terms whose sizes
// come to at most |c|^2 + 2 L |c| <= 2 |c|^2 + L^2, and errs by at most `gamma` of that. Four
// scores decide, two of q and two of y, so they err by 4 gamma (|a|^2 + |b|^2 + L^2) in all. No
// other centre appears in that, so a few far rows do not spoil the pruning of the rest.
// `_allowance` in gpusmote/neighbors/gpu/pruning.py counts the roundings.
struct Allowance {
    double gamma;
    // This exceeds all that those sums, or any other here, may lose by being flushed to zero.
    double flushed;
    // A radius may be this much longer between coordinates than between the rows themselves.
    double blur;
};

// Block b takes the queries index[blocks[b]] to index[blocks[b + 1]], which are all of one group,
// and lists the groups that may hold a row within the reach of any of them. Group g is the points
// edges[g] to edges[g + 1], and the list is at most `most_spans` (start, stop) spans of points,
// ended by an empty one. sizes[b] gets their total. Margins are multiplied by `trust`.
template <class T>
__global__ void __launch_bounds__(THREADS, 2)
needs(const Rows rows, const Centres<T> centres, const Allowance allowance, double trust,
      const i64* __restrict__ edges, const i32* __restrict__ group, const i64* __restrict__ queries,
      const i64* __restrict__ index, const i64* __restrict__ blocks,
      const double* __restrict__ reach, i64 most_spans, i32* __restrict__ spans,
      i64* __restrict__ sizes) {
    __shared__ Pack<T, STRIP> radius, slack, own_score;
    __shared__ T slope[MOST_GROUPS], margin[MOST_GROUPS];
    __shared__ bool needed[MOST_GROUPS];
    const int t = threadIdx.x;
    const int start = blocks[blockIdx.x], stop = blocks[blockIdx.x + 1];
    const auto row_of = [&](i64 q) { return queries ? queries[q] : q; };
    const int own = group[row_of(index[start])];
    const T gamma = allowance.gamma, flushed = allowance.flushed, blur = allowance.blur;

    T apart[PER_THREAD] = {};
    for (i64 j = 0; j < rows.dims; ++j) {
        const Pack<T, PER_THREAD> theirs = centres.own_folded(j);
#pragma unroll
        for (int c = 0; c < PER_THREAD; ++c) {
            const T gap = theirs.at[c] - centres.folded[j * MOST_GROUPS + own];
            apart[c] = fma(gap, gap, apart[c]);
        }
    }
#pragma unroll
    for (int c = 0; c < PER_THREAD; ++c) {
        const int g = PER_THREAD * t + c;
        slope[g] = sqrt(apart[c] + flushed) * (1 + gamma);
        margin[g] = (T)trust * margin_of(centres.margins[g * MOST_GROUPS + own]) -
                    4 * gamma * (centres.norm(own) + centres.norm(g));
        needed[g] = g == own;
    }

    for (int first = start; first < stop; first += STRIP) {
        const i64 q = index[first + min(t / DEPTH, stop - 1 - first)];
        T score[PER_THREAD][STRIP];
        const T square = score_strip(rows, centres, row_of(q), score);
        if (t % DEPTH == 0) {
            const T scaled = reach[q] > 0.0 ? reach[q] * centres.scale * centres.scale : infinity();
            const T length = (sqrt(scaled + flushed) + blur) * (1 + gamma);
            const T longest = sqrt(square) + length;
            radius.at[t / DEPTH] = length;
            slack.at[t / DEPTH] = 4 * gamma * longest * longest + flushed;
        }
#pragma unroll
        for (int c = 0; c < PER_THREAD; ++c)
            if (PER_THREAD * t + c == own)
#pragma unroll
                for (int r = 0; r < STRIP; ++r) own_score.at[r] = score[c][r];
        __syncthreads();
#pragma unroll
        for (int c = 0; c < PER_THREAD; ++c) {
            const int g = PER_THREAD * t + c;
            bool all_far = true;
#pragma unroll
            for (int r = 0; r < STRIP; ++r)
                all_far &= score[c][r] + margin[g] >
                           fma(slope[g], radius.at[r], own_score.at[r] + slack.at[r]);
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
