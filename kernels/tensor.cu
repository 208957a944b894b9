// Distances on tensor cores, and the top m, in one kernel: float16 points and float32 sums.
// Its NumPy twin is gpusmote/neighbors/engines/blas.py.
//
// A block has 256 queries, and each warp owns 32 of them. Candidates pass through shared memory a
// tile at a time, and the next tile is copied while this one is multiplied. Sums start from
// -|y|^2 / 2, so the product is the score itself, and needs only to be compared with a threshold.
#include "best.cuh"
#include "ptx.cuh"

constexpr int QUERIES = THREADS;
// Lane 4g + t has scores of its warp's queries g, g + 8, g + 16 and g + 24.
constexpr int ROWS = 4;
// Cards with no asynchronous copy gain nothing from a second stage, and have no room for it.
constexpr int STAGES = __CUDA_ARCH__ >= 800 ? 2 : 1;
typedef Best<float, QUERIES> Selection;

// COUNT rows of STEPS x 16 halves. The padding keeps `load_matrices` free of bank conflicts.
template <int COUNT, int STEPS>
struct Panel {
    static constexpr int PIECES = 2 * STEPS, STRIDE = 16 * (PIECES + 1);
    Pack<u32, 4> at[COUNT][PIECES + 1];

    // Starts to copy row r from source(r).
    template <class Source>
    __device__ __forceinline__ void fill(Source source) {
        constexpr int LANES = THREADS / COUNT < 4 ? 4 : THREADS / COUNT;
#pragma unroll
        for (int r = 0; r < COUNT; r += THREADS / LANES) {
            const int row = r + threadIdx.x / LANES, first = threadIdx.x % LANES;
            const u16* const from = source(row) + 8 * first;
#pragma unroll
            for (int piece = 0; piece < PIECES; piece += LANES)
                copy_async(&at[row][first + piece], from + 8 * piece);
        }
    }
};

// Some columns of a tile of candidates, and what their sums start from. Those are kept in the form
// that the matrix instruction takes: each pair of candidates twice.
template <int TILE, int STEPS>
struct Candidates {
    Panel<TILE, STEPS> panel;
    Pack<float, 4> start[TILE / 2];

    // Starts to copy a tile, whose rows past the end repeat the last one.
    __device__ __forceinline__ void request(const Tiles<TILE>& tile, const u16* points, int width) {
        panel.fill([&](int r) { return points + (i64)min(tile.start + r, tile.stop - 1) * width; });
    }

    // This thread's share of a tile's norms, for `set_start`. Rows past the end can never win.
    static __device__ float norm_of(const Tiles<TILE>& tile, const float* norms) {
        const int own = tile.start + threadIdx.x;
        return threadIdx.x < TILE && own < tile.stop ? norms[own] : (float)infinity();
    }

    __device__ __forceinline__ void set_start(float norm) {
        const int t = threadIdx.x;
        if (t < TILE) start[t / 2].at[t % 2] = start[t / 2].at[t % 2 + 2] = -0.5f * norm;
    }

    // Adds the products of a warp's queries `a` with 4 x COLUMNS candidates from `first` on. If
    // `fresh`, the scores start from the norms instead.
    template <int COLUMNS>
    __device__ __forceinline__ void multiply(const u32 (&a)[STEPS][2][4], int first, bool fresh,
                                             float (&score)[ROWS][COLUMNS]) const {
        const int lane = threadIdx.x % WARP;
        const u32 address = shared_address(&panel.at[first + lane % 8][lane / 8]);
#pragma unroll
        for (int pair = 0; pair < STEPS; pair += 2) {
#pragma unroll
            for (int j = 0; j < COLUMNS; j += 2) {
                u32 b[4];
                load_matrices(b, address + j * 4 * panel.STRIDE + pair * 32);
                Pack<float, 4> from;
                if (fresh && !pair) from = start[first / 2 + j * 2 + lane % 4];
#pragma unroll
                for (int step = 0; step < 2; ++step) {
#pragma unroll
                    for (int i = 0; i < ROWS; i += 2) {
                        float *const upper = score[i] + j, *const lower = score[i + 1] + j;
                        if (!fresh || pair || step)
                            from = {{upper[0], upper[1], lower[0], lower[1]}};
                        mma(upper[0], upper[1], lower[0], lower[1], a[pair + step][i / 2],
                            b[2 * step], b[2 * step + 1],
                            from.at[0], from.at[1], from.at[2], from.at[3]);
                    }
                }
            }
        }
    }
};

// A lane's thresholds, and its part in keeping the best.
struct Thresholds {
    float threshold[ROWS], most[ROWS];
    int fullest = 0;

    static __device__ int query(int i) {
        return threadIdx.x / WARP * WARP + threadIdx.x % WARP / 4 + 8 * i;
    }

    __device__ __forceinline__ void read(const Selection& best) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i) threshold[i] = best.threshold[query(i)];
    }

    __device__ __forceinline__ void meet(Selection& best, const Lists<float>& lists) {
        if (best.meet(lists, fullest)) read(best);
    }

    // Whether any score of the warp is over its threshold. If so, `keep` must follow.
    template <int COLUMNS>
    __device__ __forceinline__ bool passed(const float (&score)[ROWS][COLUMNS]) {
        bool any = false;
#pragma unroll
        for (int i = 0; i < ROWS; ++i) any |= (most[i] = highest(score[i])) > threshold[i];
        return __any_sync(ALL_LANES, any);
    }

    template <int COLUMNS>
    __device__ __forceinline__ void keep(Selection& best, const Lists<float>& lists, int first,
                                         float (&score)[ROWS][COLUMNS]) {
        const auto place = [](int j) { return j / 2 * 8 + j % 2; };
        first += threadIdx.x % 4 * 2;
        for (;;) {
#pragma unroll
            for (int i = 0; i < ROWS; ++i)
                best.offer(query(i), score[i], most[i], threshold[i], first, place, fullest);
            if (!__any_sync(ALL_LANES, fullest > Selection::INBOX)) return;
            best.empty_inboxes(lists);
            fullest = 0;
            read(best);
        }
    }
};

// Only the largest cards have the shared memory for two blocks of over 64 columns.
constexpr bool IS_ROOMY = __CUDA_ARCH__ == 800 || (__CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200);

// For points of STEPS x 16 halves, up to 128. A warp holds its queries in registers throughout.
// Block b does items[b].
template <int STEPS>
__global__ void __launch_bounds__(THREADS, STEPS <= 4 || IS_ROOMY ? STAGES : 1)
tensor(const u16* __restrict__ points, int, const Lists<float> lists,
       const i64* __restrict__ items, const i32* __restrict__ spans) {
    constexpr int TILE = STEPS > 4 ? 64 : 128, WIDTH = 16 * STEPS;
    // A lane holds as many scores as the queries leave registers for.
    constexpr int COLUMNS = STEPS > (__CUDA_ARCH__ == 900 ? 6 : 4) ? 4 : 8;
    extern __shared__ __align__(16) u8 shared[];
    Candidates<TILE, STEPS>* const stages = (Candidates<TILE, STEPS>*)shared;
    Selection& best = *(Selection*)(stages + STAGES);
    best.begin(lists, items);
    const Item& item = best.item;
    Thresholds thresholds;
    thresholds.read(best);

    u32 a[STEPS][2][4];
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const i64 query = lists.queries[min(item.first + Thresholds::query(i), item.last - 1)];
        const u32* const own = (const u32*)(points + query * WIDTH) + threadIdx.x % 4;
#pragma unroll
        for (int k = 0; k < 2 * STEPS; ++k) a[k / 2][i / 2][i % 2 + k % 2 * 2] = own[4 * k];
    }

    Tiles<TILE> tiles(item, spans);
    float norm;
    const auto request = [&](int stage) {
        if (tiles.done()) return;
        stages[stage].request(tiles, points, WIDTH);
        norm = stages[stage].norm_of(tiles, lists.norms);
    };

    request(0);
    for (int stage = 0; !tiles.done(); stage = (stage + 1) % STAGES) {
        stages[stage].set_start(norm);
        wait_for_copies();
        thresholds.meet(best, lists);
        const int start = tiles.start;
        tiles.skip(item, spans, item.parts);
        if (STAGES > 1) request(stage ^ 1);

        for (int first = 0; first < TILE;) {
            float score[ROWS][COLUMNS];
            bool passed;
#pragma unroll 1
            do {
                stages[stage].multiply(a, first, true, score);
                first += 4 * COLUMNS;
                passed = thresholds.passed(score);
            } while (!passed && first < TILE);
            if (passed) thresholds.keep(best, lists, start + first - 4 * COLUMNS, score);
        }

        if (STAGES == 1) {
            __syncthreads();
            request(0);
        }
    }
    best.finish(lists);
}

// For points of any number of `slices` of 32 halves. The queries do not fit in registers, so their
// slices pass through shared memory beside the candidates', and a warp holds a whole tile's sums.
template <int STEPS>
__global__ void __launch_bounds__(THREADS, 1)
tensor_wide(const u16* __restrict__ points, int slices, const Lists<float> lists,
            const i64* __restrict__ items, const i32* __restrict__ spans) {
    static_assert(STEPS == 2, "a slice is 32 halves");
    // A plain copy passes through registers, which leaves fewer for sums.
    constexpr int TILE = STAGES > 1 ? 128 : 64, COLUMNS = 8, STRIPS = TILE / (4 * COLUMNS);
    struct Stage {
        Panel<QUERIES, STEPS> queries;
        Candidates<TILE, STEPS> candidates;
    };
    extern __shared__ __align__(16) u8 shared[];
    Stage* const stages = (Stage*)shared;
    Selection& best = *(Selection*)(stages + STAGES);
    best.begin(lists, items);
    const Item& item = best.item;
    Thresholds thresholds;
    thresholds.read(best);

    // These are the queries that this thread copies, as Panel::fill deals them out.
    int copied[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
        copied[i] = lists.queries[min(item.first + threadIdx.x / 4 + 64 * i, item.last - 1)];
    Tiles<TILE> next(item, spans), tile = next;
    const auto request = [&](Stage& into, const Tiles<TILE>& from, int slice) {
        int i = 0;
        into.queries.fill(
            [&](int) { return points + slice * 32 + (i64)copied[i++] * (slices * 32); });
        into.candidates.request(from, points + slice * 32, slices * 32);
    };
    // After the last tile, its first slice is copied again, which costs less than to ask each time.
    Tiles<TILE> following = tile;
    const auto request_after = [&](Stage& into, int slice) {
        const bool is_last = slice + 1 == slices;
        Tiles<TILE> from = tile;
        if (is_last) from = following;
        request(into, from, is_last ? 0 : slice + 1);
    };

    int stage = 0;
    float score[STRIPS][ROWS][COLUMNS];
    const auto add_slice = [&](int slice, bool fresh) {
        Stage& own = stages[stage];
        wait_for_copies();
        if (fresh) thresholds.meet(best, lists); else __syncthreads();
        stage = (stage + 1) % STAGES;
        if (STAGES > 1) request_after(stages[stage], slice);
        const int t = threadIdx.x;
        const u32 address =
            shared_address(&own.queries.at[t / WARP * WARP + t % 16][t % WARP / 16]);
        u32 a[STEPS][2][4];
#pragma unroll
        for (int i = 0; i < 2 * STEPS; ++i)
            load_matrices(a[i / 2][i % 2], address + i % 2 * 16 * own.queries.STRIDE + i / 2 * 32);
#pragma unroll
        for (int strip = 0; strip < STRIPS; ++strip) {
            own.candidates.multiply(a, strip * 4 * COLUMNS, fresh, score[strip]);
            // The compiler would load all strips ahead of their use, and run out of registers.
            if (__CUDA_ARCH__ >= 1000) __syncwarp();
        }
        if (STAGES == 1) {
            __syncthreads();
            request_after(own, slice);
        }
    };

    if (!next.done()) request(stages[0], next, 0);
    for (float norm = Candidates<TILE, STEPS>::norm_of(next, lists.norms); !next.done();) {
        stages[stage].candidates.set_start(norm);
        tile = next;
        next.skip(item, spans, item.parts);
        if (!next.done()) following = next;
        norm = Candidates<TILE, STEPS>::norm_of(next, lists.norms);
        add_slice(0, true);
#pragma unroll 1
        for (int slice = 1; slice < slices; ++slice) add_slice(slice, false);
#pragma unroll
        for (int strip = 0; strip < STRIPS; ++strip)
            if (thresholds.passed(score[strip]))
                thresholds.keep(best, lists, tile.start + strip * 4 * COLUMNS, score[strip]);
    }
    wait_for_copies();
    best.finish(lists);
}
