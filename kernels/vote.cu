// The categories of new rows. The NumPy twins are in gpusmote/devices/cpu.py.
#include "common.cuh"

// Each of `count` lists has k rows: a fallback, and then the voters. For each list and column, the
// first voter with the commonest code wins, or the fallback if no code has two votes.
// One thread a list and column.
__global__ void __launch_bounds__(THREADS)
vote(const i32* __restrict__ codes, i64 columns, const i64* __restrict__ voters, i64 count, int k,
     i64* __restrict__ donors) {
    const i64 i = global_thread();
    if (i >= count * columns) return;
    const i64* const own = voters + i / columns * k;
    const i32* const column = codes + i % columns;
    int winner = 0, most = 1;
    for (int a = 1; a + most < k; ++a) {
        const i32 code = column[own[a] * columns];
        int votes = 1;
        for (int b = a + 1; b < k; ++b) votes += column[own[b] * columns] == code;
        if (votes > most) {
            most = votes;
            winner = a;
        }
    }
    donors[i] = own[winner];
}

// Overwrites the category cells of new rows (slot >= 0) with their donors', or with their seeds'
// if `donors` is null. T is the unsigned type as wide as a cell. One thread a category cell.
template <class T>
__global__ void __launch_bounds__(THREADS)
copy_categories(const T* __restrict__ X, i64 row_stride, i64 column_stride, i64 width,
      const i64* __restrict__ columns, i64 n_columns, const i64* __restrict__ donors,
      const i64* __restrict__ seed, const i64* __restrict__ slot, i64 count, T* __restrict__ out) {
    const i64 i = global_thread(), row = i / n_columns, which = i % n_columns;
    if (row >= count || slot[row] < 0) return;
    const i64 donor = donors ? donors[slot[row] * n_columns + which] : seed[row];
    const i64 column = columns[which];
    out[row * width + column] = X[donor * row_stride + column * column_stride];
}
