// The k nearest by the exact distance to every row of a pool, with no engine and no certificate.
// The NumPy twin is `_scan` in gpusmote/neighbors/cpu/search.py.
#include "rows.cuh"

constexpr int QUERIES = THREADS / WARP;
constexpr int PER_LANE = 4, TILE = PER_LANE * WARP;
constexpr int DEPTH = 32;  // This many columns of a tile are in shared memory at a time.

// Blocks from `first_block` on take the queries `first` to `last`, whose pool is `start` to `stop`.
struct Job {
    i64 first_block, first, last, start, stop;
};

// A warp's 32 nearest so far, in order, one in each lane. Only the first `wanted` matter.
struct Nearest {
    double distance;
    int id, wanted;

    __device__ void offer(double own, int own_id, bool valid) {
        const double last = __shfl_sync(ALL_LANES, distance, wanted - 1);
        // Candidates come in ascending order, so one that ties with the last is behind it.
        u32 lanes = __ballot_sync(ALL_LANES, valid && own < last);
        for (; lanes; lanes &= lanes - 1) {
            const double next = __shfl_sync(ALL_LANES, own, __ffs(lanes) - 1);
            const int next_id = own_id - threadIdx.x % WARP + __ffs(lanes) - 1;
            const double above = __shfl_up_sync(ALL_LANES, distance, 1);
            const int above_id = __shfl_up_sync(ALL_LANES, id, 1);
            if (!(next < distance)) continue;
            const bool moves = threadIdx.x % WARP && next < above;
            distance = moves ? above : next;
            id = moves ? above_id : next_id;
        }
    }
};

// One warp a query, and the block's queries share each tile of their pool. Query i is number
// index[i] (or i) of `queries` (or of all rows). The gridDim.y blocks of the same queries take
// tiles in turn and each writes a list, in which case lists go in the order of i; a lone block
// writes to row index[i]. Each further 32 neighbours take another pass.
__global__ void __launch_bounds__(THREADS)
scan(const Rows rows, const i64* __restrict__ queries, const i64* __restrict__ index,
     const i64* __restrict__ job_table, i64 jobs, i64 first_block, i64 k,
     double* __restrict__ out_distance, i64* __restrict__ out_ids) {
    __shared__ double tile[TILE][DEPTH + 1], own[QUERIES][DEPTH];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const i64 block = first_block + blockIdx.x;
    const Job job = ((const Job*)job_table)[run_of(job_table, jobs, block, sizeof(Job) / 8)];
    const i64 wanted = job.first + (block - job.first_block) * QUERIES + warp;
    const i64 i = min(wanted, job.last - 1), number = index ? index[i] : i;
    const i64 query = queries ? queries[number] : number;
    const i64 out = (gridDim.y == 1 ? number : i * gridDim.y + blockIdx.y) * k;

    double passed = -infinity();
    int passed_id = -1;
    for (i64 rank = 0; rank < k; rank += WARP) {
        Nearest nearest = {infinity(), -1, (int)min(k - rank, (i64)WARP)};
        for (i64 first = job.start + blockIdx.y * TILE; first < job.stop;
             first += gridDim.y * TILE) {
            double sum[PER_LANE] = {};
            for (i64 column = 0; column < rows.width; column += DEPTH) {
                const int depth = min(rows.width - column, (i64)DEPTH);
                const double* const values = rows.values + column + lane;
                __syncthreads();
                if (lane < depth) {
                    own[warp][lane] = values[query * rows.width];
#pragma unroll 8
                    for (int r = warp; r < TILE; r += QUERIES)
                        tile[r][lane] = values[min(first + r, job.stop - 1) * rows.width];
                }
                __syncthreads();
#pragma unroll 2
                for (int j = 0; j < depth; ++j) {
#pragma unroll
                    for (int c = 0; c < PER_LANE; ++c) {
                        const double gap = own[warp][j] - tile[c * WARP + lane][j];
                        sum[c] += gap * gap;
                    }
                }
            }
#pragma unroll 1
            for (int c = 0; c < PER_LANE; ++c) {
                const int id = first + c * WARP + lane;
                const bool valid = id < job.stop && wanted < job.last;
                const double distance = valid ? rows.with_categories(sum[0], query, id) : 0.0;
                nearest.offer(distance, id, valid && before(passed, passed_id, distance, id));
#pragma unroll
                for (int later = 1; later < PER_LANE; ++later) sum[later - 1] = sum[later];
            }
        }
        if (wanted < job.last && lane < nearest.wanted) {
            out_distance[out + rank + lane] = nearest.distance;
            out_ids[out + rank + lane] = nearest.id;
        }
        passed = __shfl_sync(ALL_LANES, nearest.distance, WARP - 1);
        passed_id = __shfl_sync(ALL_LANES, nearest.id, WARP - 1);
    }
}
