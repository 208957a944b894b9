// Distance and top-m in one kernel; no tile of distances is ever stored.
// Its NumPy twin is gpusmote/devices/engines/blas.py.
#include "products.cuh"

// Steps through the tiles of a list of (start, stop) spans of candidates.
struct Tiles {
    const i32* __restrict__ spans;
    int span, last_span, start, stop;

    __device__ bool done() const { return span >= last_span; }

    __device__ void enter(int next) {
        span = next;
        if (done()) return;
        start = spans[2 * span];
        stop = spans[2 * span + 1];
    }

    __device__ void skip(int tiles) {
        while (!done()) {
            const int left = (stop - start + TILE - 1) / TILE;
            if (tiles < left) {
                start += tiles * TILE;
                return;
            }
            tiles -= left;
            enter(span + 1);
        }
    }
};

// Row blockIdx.x of `blocks` is (first query, last query, first span, last span), for at most TILE
// queries. The gridDim.y blocks of that row take its candidate tiles in turn, so that a few
// queries still fill the card, and each lists its own m nearest under the query's `ceiling`: in
// no order, padded with id -1, as |y|^2 - 2 q.y. A row of `points` is `steps` times 64 bytes.
template <class Product>
__global__ void __launch_bounds__(THREADS, Product::RESIDENT)
shortlist(const typename Product::Element* __restrict__ points, int steps,
          const typename Product::Sum* __restrict__ norms, const i32* __restrict__ queries,
          const typename Product::Sum* __restrict__ ceiling,
          const i32* __restrict__ blocks, const i32* __restrict__ spans, int m,
          typename Product::Sum* out_value, i32* out_id) {
    typedef typename Product::Sum T;
    typedef typename Product::Piece Piece;
    __shared__ typename Product::Stage query_stage, candidate_stage;
    __shared__ Best<T> best;

    const i32* const block = blocks + 4 * (i64)blockIdx.x;
    const int t = threadIdx.x;
    const auto own_output = [&] { return ((i64)(block[0] + t) * gridDim.y + blockIdx.y) * m; };
    const auto own_heap = [&]() -> Heap<T> {
        if (t >= block[1] - block[0]) return {nullptr, nullptr, 0, 0};
        if (m <= ON_CHIP) return {&best.heap_value[0][t], &best.heap_id[0][t], TILE, m};
        return {out_value + own_output(), out_id + own_output(), 1, m};
    };

    if (t < TILE) {
        const Heap<T> heap = own_heap();
        best.waiting[t] = 0;
        best.bar[t] = heap.m ? ceiling[block[0] + t] : (T)-infinity();
        for (int i = 0; i < heap.m; ++i) {
            heap.value[i * heap.stride] = best.bar[t];
            heap.id[i * heap.stride] = -1;
        }
    }

    // A thread fetches one piece of two queries and of two candidates, a step ahead of their use.
    // Rows past the end repeat the last one.
    const int row = t / PIECES, piece = t % PIECES;
    Tiles tiles = {spans, 0, block[3], 0, 0};
    tiles.enter(block[2]);
    tiles.skip(blockIdx.y);
    Piece next_query[2], next_candidate[2];
    const auto fetch = [&](int step) {
        const Piece* const pieces = (const Piece*)points + step * PIECES + piece;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int query = queries[min(block[0] + row + half * TILE / 2, block[1] - 1)];
            const int candidate = min(tiles.start + row + half * TILE / 2, tiles.stop - 1);
            next_query[half] = pieces[(i64)query * steps * PIECES];
            next_candidate[half] = pieces[(i64)candidate * steps * PIECES];
        }
    };

    while (!tiles.done()) {
        T sum[Product::ROWS][Product::COLUMNS] = {};
        fetch(0);
#pragma unroll 1
        for (int step = 1; step <= steps; ++step) {
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                Product::store(query_stage, row + half * TILE / 2, piece, next_query[half]);
                Product::store(candidate_stage, row + half * TILE / 2, piece, next_candidate[half]);
            }
            __syncthreads();
            if (step < steps) fetch(step);
            Product::multiply(query_stage, candidate_stage, sum);
            if (step < steps) __syncthreads();
        }

#pragma unroll
        for (int j = 0; j < Product::COLUMNS; ++j) {
            const int candidate = tiles.start + Product::candidate(j);
            const T norm = candidate < tiles.stop ? norms[candidate] : (T)infinity();
#pragma unroll
            for (int i = 0; i < Product::ROWS; ++i) sum[i][j] = fma((T)-2, sum[i][j], norm);
        }
        while (__syncthreads_or(!offer<Product>(best, sum, tiles.start))) {
            own_heap().empty_inbox(best);
            __syncthreads();
        }
        tiles.skip(gridDim.y);
    }

    const Heap<T> heap = own_heap();
    heap.empty_inbox(best);
    if (m > ON_CHIP) return;
    for (int i = 0; i < heap.m; ++i) {
        out_value[own_output() + i] = heap.value[i * heap.stride];
        out_id[own_output() + i] = heap.id[i * heap.stride];
    }
}
