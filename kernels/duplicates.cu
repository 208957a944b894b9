// Finds equal rows. The NumPy twin is `_first_copies` in gpusmote/neighbors/search/duplicates.py.
#include "random.cuh"
#include "rows.cuh"

constexpr int LANES = 8;  // This many threads read one row together.

// Puts each row in a hash table of mask + 1 slots, which starts as zeros and holds a row plus one.
// A row that finds an equal one of its segment there takes that as its `representative`, and is
// counted in the word after the table. Rows are compared in full, so hashes decide nothing.
__global__ void __launch_bounds__(THREADS)
equal_rows(const Rows rows, i64 count, const i64* __restrict__ edges, i64 segments, u32* table,
           u64 mask, i32* __restrict__ representative) {
    const i64 row = global_thread() / LANES;
    if (row >= count) return;
    const int lane = threadIdx.x % LANES;
    const u32 team = ((1u << LANES) - 1) << (threadIdx.x % WARP - lane);
    const i64 segment = edges ? run_of(edges, segments, row) : 0;
    const auto cell = [&](i64 r, i64 j) -> u64 {
        if (j >= rows.width) return rows.codes[r * rows.columns + j - rows.width];
        return __double_as_longlong(rows.values[r * rows.width + j] + 0.0);  // -0.0 equals 0.0.
    };
    const i64 cells = rows.width + rows.columns;

    u64 hash = segment;
    for (i64 j = lane; j < cells; j += LANES) hash += word(cell(row, j), j);
    for (int step = LANES / 2; step; step /= 2) hash += __shfl_xor_sync(team, hash, step);

    for (u64 slot = word(hash, 0) & mask;; slot = (slot + 1) & mask) {
        const u32 held = lane ? 0 : atomicCAS(table + slot, 0u, (u32)row + 1);
        const i64 other = (i64)__shfl_sync(team, held, 0, LANES) - 1;
        if (other < 0) {
            if (!lane) representative[row] = row;
            return;
        }
        bool same = !edges || (edges[segment] <= other && other < edges[segment + 1]);
        for (i64 j = lane; j < cells && same; j += LANES) same = cell(row, j) == cell(other, j);
        if (__all_sync(team, same)) {
            if (lane) return;
            representative[row] = other;
            atomicAdd(table + mask + 1, 1u);
            return;
        }
    }
}
