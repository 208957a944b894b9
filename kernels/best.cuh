// Keeps the m least values of each of a block's TILE queries.
//
// A value under its query's bar goes into that query's small inbox. Only when some inbox
// overflows does thread q move query q's inbox into a max-heap and lower the bar, so most tiles
// cost one comparison a row of values and one barrier.
#pragma once
#include "common.cuh"

constexpr int TILE = 128;
constexpr int ON_CHIP = 16;  // longer heaps live in the output, in global memory

template <class T>
struct Best {
    static constexpr int INBOX = 32 / sizeof(T);  // fills the 48 KiB that every card allows

    T bar[TILE];
    int waiting[TILE];
    T inbox_value[INBOX][TILE];
    int inbox_id[INBOX][TILE];
    T heap_value[ON_CHIP][TILE];
    int heap_id[ON_CHIP][TILE];
};

// One query's heap, of which thread q holds query q's. Other threads hold one with m = 0.
template <class T>
struct Heap {
    T* value;
    int* id;
    int stride, m;

    __device__ void replace_top(T new_value, int new_id) const {
        int at = 0;
        for (int child = 1; child < m; child = 2 * at + 1) {
            if (child + 1 < m && value[(child + 1) * stride] > value[child * stride]) ++child;
            if (value[child * stride] <= new_value) break;
            value[at * stride] = value[child * stride];
            id[at * stride] = id[child * stride];
            at = child;
        }
        value[at * stride] = new_value;
        id[at * stride] = new_id;
    }

    __device__ void empty_inbox(Best<T>& best) const {
        if (!m) return;
        const int q = threadIdx.x, waiting = min(best.waiting[q], (int)Best<T>::INBOX);
        for (int i = 0; i < waiting; ++i)
            if (best.inbox_value[i][q] < value[0])
                replace_top(best.inbox_value[i][q], best.inbox_id[i][q]);
        best.waiting[q] = 0;
        best.bar[q] = value[0];
    }
};

// Offers this thread's values of one tile. Returns false if a full inbox turned any away; those
// that were taken become infinite, so that the call can be repeated.
template <class Product, class T = typename Product::Sum>
__device__ __forceinline__ bool offer(Best<T>& best, T (&value)[Product::ROWS][Product::COLUMNS],
                                      int first_id) {
    bool all_taken = true;
#pragma unroll
    for (int i = 0; i < Product::ROWS; ++i) {
        const int q = Product::query(i);
        const T bar = best.bar[q];
        T least = value[i][0];
#pragma unroll
        for (int j = 1; j < Product::COLUMNS; ++j) least = min(least, value[i][j]);
        if (!(least < bar)) continue;  // under a NaN bar, the block would repeat for ever
#pragma unroll
        for (int j = 0; j < Product::COLUMNS; ++j) {
            if (!(value[i][j] < bar)) continue;
            const int place = atomicAdd(&best.waiting[q], 1);
            if (place < Best<T>::INBOX) {
                best.inbox_value[place][q] = value[i][j];
                best.inbox_id[place][q] = first_id + Product::candidate(j);
                value[i][j] = (T)infinity();
            } else {
                all_taken = false;
            }
        }
    }
    return all_taken;
}
