// The ranges of columns. The NumPy twin is gpusmote/devices/twins.py.
#include "common.cuh"

// Half the range between two keys; infinite unless both are finite.
__device__ __forceinline__ double half_range(u64 most, u64 least) {
    const double high = value_of(most), low = value_of(~least);
    const double half = high / 2 - low / 2 + (high != low ? 5e-324 : 0.0);
    return half < infinity() ? half : infinity();
}

// `edges` cut the rows into pools; it is null for one pool. `work` starts as zeros. Its first word
// gets the widest half range of any column, and the second whether some pool's own is positive but
// under `tiny`. The third counts finished blocks, and the last block to finish reads the rest:
// the keys of the greatest and least value of each pool's columns.
__global__ void __launch_bounds__(THREADS)
extent(const double* __restrict__ values, i64 count, i64 width, const i64* __restrict__ edges,
       i64 pools, i64 block_rows, double tiny, u64* work) {
    u64* const ends = work + 3;
    const int across = min(width, (i64)THREADS), down = THREADS / across, t = threadIdx.x;
    const i64 first = blockIdx.x * block_rows + t / across;
    const i64 stop = t < across * down ? min(count, (blockIdx.x + 1) * block_rows) : 0;
    for (i64 column = t % across; column < width; column += across) {
        for (i64 row = first; row < stop;) {
            const i64 pool = edges ? run_of(edges, pools, row) : 0;
            const i64 end = edges ? min(stop, edges[pool + 1]) : stop;
            u64 most = 0, least = 0;
            for (; row < end; row += down) {
                const u64 key = key_of(values[row * width + column]);
                most = max(most, key);
                least = max(least, ~key);
            }
            raise(ends + 2 * (pool * width + column), most);
            raise(ends + 2 * (pool * width + column) + 1, least);
        }
    }
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(t == 0 && atomicAdd(work + 2, 1ULL) == gridDim.x - 1)) return;
    __threadfence();

    const volatile u64* const found = ends;
    for (i64 column = t; column < width; column += THREADS) {
        u64 most = 0, least = 0;
        for (i64 pool = 0; pool < pools; ++pool) {
            most = max(most, (u64)found[2 * (pool * width + column)]);
            least = max(least, (u64)found[2 * (pool * width + column) + 1]);
        }
        raise(work, __double_as_longlong(half_range(most, least)));
    }
    for (i64 pool = t; pool < pools; pool += THREADS) {
        double widest = 0.0;
        for (i64 cell = pool * width; cell < (pool + 1) * width && widest < tiny; ++cell)
            widest = fmax(widest, half_range(found[2 * cell], found[2 * cell + 1]));
        if (0.0 < widest && widest < tiny) raise(work + 1, 1);
    }
}
