// Distances by fused multiply-adds, and the top m, in one kernel; no tile of distances is stored.
// Its NumPy twin is gpusmote/neighbors/engines/blas.py.
#include "best.cuh"

constexpr int TILE = 128;  // A block compares this many queries with as many candidates at a time.
constexpr int PIECES = 4;  // Rows arrive 64 bytes at a time, as this many pieces.
constexpr int SIDE = 8;    // A thread owns this many queries times as many candidates.

// 64 bytes of each row of a tile, transposed. The XOR spreads a row's pieces over different banks.
template <class T>
struct Stage {
    static constexpr int PER_PIECE = 16 / sizeof(T);
    typedef Pack<T, PER_PIECE> Piece;
    Pack<T, 4> at[PIECES * PER_PIECE][TILE / 4];

    __device__ void store(int row, int piece, const Piece& values) {
#pragma unroll
        for (int e = 0; e < PER_PIECE; ++e)
            at[piece * PER_PIECE + e][(row / 4) ^ (2 * piece)].at[row % 4] = values.at[e];
    }
};

// A thread's queries are adjacent, and its candidates are two runs of four.
template <class T>
__device__ __forceinline__ void multiply(const Stage<T>& queries, const Stage<T>& candidates,
                                         T (&sum)[SIDE][SIDE]) {
#pragma unroll 1
    for (int piece = 0; piece < PIECES; ++piece) {
        const int down = (threadIdx.x / 16 * 2) ^ (2 * piece);
        const int across = (threadIdx.x % 16) ^ (2 * piece);
        // On sm_120, two steps at once would spill registers.
#pragma unroll(__CUDA_ARCH__ < 1200 ? 2 : 1)
        for (int e = 0; e < Stage<T>::PER_PIECE; ++e) {
            const int k = piece * Stage<T>::PER_PIECE + e;
            const Pack<T, 4> a[2] = {queries.at[k][down], queries.at[k][down + 1]};
            const Pack<T, 4> b[2] = {candidates.at[k][across], candidates.at[k][across + 16]};
#pragma unroll
            for (int i = 0; i < SIDE; ++i)
#pragma unroll
                for (int j = 0; j < SIDE; ++j)
                    sum[i][j] = fma(a[i / 4].at[i % 4], b[j / 4].at[j % 4], sum[i][j]);
        }
    }
}

// Block b does items[b]. A row of `points` is `steps` times 64 bytes.
template <class T>
__global__ void __launch_bounds__(THREADS, sizeof(T) == 4 && __CUDA_ARCH__ >= 800 ? 2 : 1)
shortlist(const T* __restrict__ points, int steps, const Lists<T> lists,
          const i64* __restrict__ items, const i32* __restrict__ spans) {
    typedef typename Stage<T>::Piece Piece;
    extern __shared__ __align__(16) u8 shared[];
    Stage<T>* const stage = (Stage<T>*)shared;
    int* const own_queries = (int*)(stage + 2);
    Best<T, TILE>& best = *(Best<T, TILE>*)(own_queries + TILE);
    best.begin(lists, items);
    const Item& item = best.item;
    const int t = threadIdx.x;
    if (t < TILE) own_queries[t] = lists.queries[min(item.first + t, item.last - 1)];
    __syncthreads();
    const auto place = [](int j) { return j / 4 * 64 + j % 4; };

    // A thread fetches one piece of two queries and of two candidates, a step ahead of their use.
    // Rows past the end repeat the last one.
    const int row = t / PIECES, piece = t % PIECES;
    Tiles<TILE> tiles(item, spans);
    Piece next_query[2], next_candidate[2];
    const auto fetch = [&](int step) {
        const Piece* const pieces = (const Piece*)points + step * PIECES + piece;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int query = own_queries[row + half * TILE / 2];
            const int candidate = min(tiles.start + row + half * TILE / 2, tiles.stop - 1);
            next_query[half] = pieces[(i64)query * steps * PIECES];
            next_candidate[half] = pieces[(i64)candidate * steps * PIECES];
        }
    };

    for (; !tiles.done(); tiles.skip(item, spans, item.parts)) {
        T score[SIDE][SIDE] = {};
        fetch(0);
#pragma unroll 1
        for (int step = 1; step <= steps; ++step) {
            if (step > 1) __syncthreads();
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                stage[0].store(row + half * TILE / 2, piece, next_query[half]);
                stage[1].store(row + half * TILE / 2, piece, next_candidate[half]);
            }
            __syncthreads();
            if (step < steps) fetch(step);
            multiply(stage[0], stage[1], score);
        }

        const int first = tiles.start + t % 16 * 4, left = tiles.stop - first;
#pragma unroll
        for (int j = 0; j < SIDE; ++j) {
            const T norm = place(j) < left ? lists.norms[first + place(j)] : (T)infinity();
#pragma unroll
            for (int i = 0; i < SIDE; ++i) score[i][j] = fma((T)-0.5, norm, score[i][j]);
        }
        int fullest = 0;
        for (;;) {
#pragma unroll
            for (int i = 0; i < SIDE; ++i) {
                const int q = t / 16 * SIDE + i;
                T most = highest(score[i]);
                best.offer(q, score[i], most, best.threshold[q], first, place, fullest);
            }
            if (!__any_sync(ALL_LANES, fullest > best.INBOX)) break;
            best.empty_inboxes(lists);
            fullest = 0;
        }
        best.meet(lists, fullest);
    }
    best.finish(lists);
}
