// Turns category columns into codes. On the host, `factorize` in gpusmote/schema/levels.py does.
#include "numbers.cuh"
#include "random.cuh"

// Bits that are equal where two values are one level: -0.0 is 0.0, and all NaNs are alike.
template <class T>
__device__ __forceinline__ u64 level_bits(T value) {
    const double wide = Number<T>::widen(value);
    return wide != wide ? ~0ULL : __double_as_longlong(wide + 0.0);
}

// A double cannot hold every 64-bit integer.
__device__ __forceinline__ u64 level_bits(i64 value) { return value; }
__device__ __forceinline__ u64 level_bits(u64 value) { return value; }

// `work` starts as zeros. It has each column's count of levels, and then for each column a hash
// table of `slots`, a power of two, whose entries are a row plus one. The first cell of a level to
// arrive takes the next code. Every other gets the complement of that cell's row. One thread a cell.
// These `width` columns are those from `first` in `codes`, whose rows have `codes_width`.
template <class T>
__global__ void __launch_bounds__(THREADS)
find_levels(const T* __restrict__ X, i64 row_stride, i64 column_stride,
            const i64* __restrict__ columns, i64 width, i64 count, i64 slots, u32* work,
            i64 first, i64 codes_width, i32* __restrict__ codes) {
    const i64 cell = global_thread(), row = cell / width, j = cell % width;
    if (row >= count) return;
    const T* const column = X + columns[j] * column_stride;
    u32* const table = work + width + j * slots;
    const u64 own = level_bits(column[row * row_stride]);
    for (u64 slot = word(own, 0) & (slots - 1);; slot = (slot + 1) & (slots - 1)) {
        // Most cells find their level in place, and reading is far cheaper than an atomic.
        u32 held = *(volatile u32*)(table + slot);
        if (!held) held = atomicCAS(table + slot, 0u, (u32)row + 1);
        if (held && level_bits(column[(held - 1) * row_stride]) != own) continue;
        codes[row * codes_width + first + j] =
            held ? ~(i32)(held - 1) : (i32)atomicAdd(work + j, 1u);
        return;
    }
}

// Gives those other cells the code of the row that they name. One thread a cell.
__global__ void __launch_bounds__(THREADS) share_levels(i64 width, i64 count, i32* codes) {
    const i64 cell = global_thread();
    if (cell >= count * width || codes[cell] >= 0) return;
    codes[cell] = codes[~codes[cell] * width + cell % width];
}
