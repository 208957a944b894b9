// Distances on tensor cores, and the top m, in one kernel: float16 points and float32 sums.
// Its NumPy twin is gpusmote/devices/engines/blas.py.
//
// A block has 256 queries, and each warp owns 32 of them. Candidates pass through shared memory a
// tile at a time, and the next tile is copied while this one is multiplied. Sums start from
// -|y|^2 / 2, so the product is the score itself, and all that is left is to compare it with a bar.
#include "best.cuh"
#include "ptx.cuh"

constexpr int QUERIES = THREADS;
constexpr int ROWS = 4;  // Lane 4g + t has scores of its warp's queries g, g + 8, g + 16 and g + 24.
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

    // Rows past the end repeat the last one, but start from minus infinity. Returns the norm that
    // this thread must pass to `arrive`.
    __device__ __forceinline__ float request(const Tiles<TILE>& tiles, const u16* points, int width,
                                             const float* norms) {
        panel.fill([&](int r) { return points + (i64)min(tiles.start + r, tiles.stop - 1) * width; });
        const int own = tiles.start + threadIdx.x;
        return threadIdx.x < TILE && own < tiles.stop ? norms[own] : (float)infinity();
    }

    __device__ __forceinline__ void arrive(float norm) {
        const int t = threadIdx.x;
        if (t < TILE) start[t / 2].at[t % 2] = start[t / 2].at[t % 2 + 2] = -0.5f * norm;
        wait_for_copies();
        __syncthreads();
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
                        if (!fresh || pair || step) from = {{upper[0], upper[1], lower[0], lower[1]}};
                        mma(upper[0], upper[1], lower[0], lower[1], a[pair + step][i / 2],
                            b[2 * step], b[2 * step + 1], from.at[0], from.at[1], from.at[2], from.at[3]);
                    }
                }
            }
        }
    }
};

// A lane's bars, and its part in keeping the best.
struct Bars {
    float bar[ROWS];

    static __device__ int query(int i) { return threadIdx.x / WARP * WARP + threadIdx.x % WARP / 4 + 8 * i; }

    __device__ __forceinline__ void read(const Selection& best) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i) bar[i] = best.bar[query(i)];
    }

    template <int COLUMNS>
    __device__ __forceinline__ bool passed(const float (&score)[ROWS][COLUMNS]) const {
        bool any = false;
#pragma unroll
        for (int i = 0; i < ROWS; ++i) any |= highest(score[i]) > bar[i];
        return __any_sync(ALL_LANES, any);
    }

    template <int COLUMNS>
    __device__ __forceinline__ void keep(Selection& best, const Lists<float>& lists, int first,
                                         float (&score)[ROWS][COLUMNS]) {
        for (;;) {
            bool all_taken = true;
#pragma unroll
            for (int i = 0; i < ROWS; ++i)
                if (highest(score[i]) > bar[i])
                    all_taken &= best.offer(query(i), score[i], bar[i], first + threadIdx.x % 4 * 2,
                                            [](int j) { return j / 2 * 8 + j % 2; });
            if (__all_sync(ALL_LANES, all_taken)) return;
            best.empty_inboxes(lists);
            read(best);
        }
    }
};

// For points of STEPS x 16 halves, up to 128. A warp holds its queries in registers throughout.
// Block b does items[b].
template <int STEPS>
__global__ void __launch_bounds__(THREADS, STAGES)
tensor(const u16* __restrict__ points, int, const Lists<float> lists,
       const i64* __restrict__ items, const i32* __restrict__ spans) {
    constexpr int TILE = STEPS > 4 ? 64 : 128, WIDTH = 16 * STEPS, COLUMNS = STEPS > 6 ? 4 : 8;
    extern __shared__ __align__(16) u8 shared[];
    Candidates<TILE, STEPS>* const stages = (Candidates<TILE, STEPS>*)shared;
    Selection& best = *(Selection*)(stages + STAGES);
    best.begin(lists, items);
    const Item& item = best.item;
    Bars bars;
    bars.read(best);

    u32 a[STEPS][2][4];
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const i64 query = lists.queries[min(item.first + Bars::query(i), item.last - 1)];
        const u32* const own = (const u32*)(points + query * WIDTH) + threadIdx.x % 4;
#pragma unroll
        for (int k = 0; k < 2 * STEPS; ++k) a[k / 2][i / 2][i % 2 + k % 2 * 2] = own[4 * k];
    }

    Tiles<TILE> tiles(item, spans);
    float norm = tiles.done() ? 0.0f : stages[0].request(tiles, points, WIDTH, lists.norms);
    for (int stage = 0; !tiles.done(); stage = (stage + 1) % STAGES) {
        stages[stage].arrive(norm);
        const int start = tiles.start;
        tiles.skip(item, spans, item.parts);
        if (STAGES > 1 && !tiles.done())
            norm = stages[stage ^ 1].request(tiles, points, WIDTH, lists.norms);

        for (int first = 0; first < TILE;) {
            float score[ROWS][COLUMNS];
            bool passed;
#pragma unroll 1
            do {
                stages[stage].multiply(a, first, true, score);
                first += 4 * COLUMNS;
                passed = bars.passed(score);
            } while (!passed && first < TILE);
            if (passed) bars.keep(best, lists, start + first - 4 * COLUMNS, score);
        }

        if (STAGES == 1 && !tiles.done()) {
            __syncthreads();
            norm = stages[0].request(tiles, points, WIDTH, lists.norms);
        }
    }
    best.finish(lists);
}

// For points of any number of `slices` of 32 halves. The queries do not fit in registers, so their
// slices pass through shared memory beside the candidates', and a warp holds a whole TILE's sums.
template <int TILE>
__global__ void __launch_bounds__(THREADS, 1)
tensor_wide(const u16* __restrict__ points, int slices, const Lists<float> lists,
            const i64* __restrict__ items, const i32* __restrict__ spans) {
    constexpr int STEPS = 2, COLUMNS = 8, STRIPS = TILE / (4 * COLUMNS);
    struct Stage {
        Panel<QUERIES, STEPS> queries;
        Candidates<TILE, STEPS> candidates;
    };
    extern __shared__ __align__(16) u8 shared[];
    Stage* const stages = (Stage*)shared;
    Selection& best = *(Selection*)(stages + STAGES);
    best.begin(lists, items);
    const Item& item = best.item;
    Bars bars;
    bars.read(best);

    // These are the queries that this thread copies, as Panel::fill deals them out.
    const u16* copied[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const i64 query = lists.queries[min(item.first + threadIdx.x / 4 + 64 * i, item.last - 1)];
        copied[i] = points + query * slices * 32;
    }
    Tiles<TILE> tiles(item, spans);
    int stage = 0, next_slice = 0;
    float norm;
    const auto request = [&](Stage& into) {
        if (tiles.done()) return;
        int i = 0;
        into.queries.fill([&](int) { return copied[i++] + next_slice * 32; });
        norm = into.candidates.request(tiles, points + next_slice * 32, slices * 32, lists.norms);
    };

    float score[STRIPS][ROWS][COLUMNS];
    const auto add_slice = [&](bool fresh) {
        Stage& own = stages[stage];
        own.candidates.arrive(norm);
        if (++next_slice == slices) {
            next_slice = 0;
            tiles.skip(item, spans, item.parts);
        }
        stage = (stage + 1) % STAGES;
        if (STAGES > 1) request(stages[stage]);
        const int t = threadIdx.x;
        const u32 address = shared_address(&own.queries.at[t / WARP * WARP + t % 16][t % WARP / 16]);
        u32 a[STEPS][2][4];
#pragma unroll
        for (int i = 0; i < 2 * STEPS; ++i)
            load_matrices(a[i / 2][i % 2], address + i % 2 * 16 * own.queries.STRIDE + i / 2 * 32);
#pragma unroll
        for (int strip = 0; strip < STRIPS; ++strip)
            own.candidates.multiply(a, strip * 4 * COLUMNS, fresh, score[strip]);
        if (STAGES == 1) {
            __syncthreads();
            request(own);
        }
    };

    request(stages[0]);
    while (!tiles.done()) {
        const int start = tiles.start;
        add_slice(true);
#pragma unroll 1
        for (int slice = 1; slice < slices; ++slice) add_slice(false);
#pragma unroll
        for (int strip = 0; strip < STRIPS; ++strip)
            if (bars.passed(score[strip]))
                bars.keep(best, lists, start + strip * 4 * COLUMNS, score[strip]);
    }
    best.finish(lists);
}
