// Keeps the m best candidates of each of a block's queries. A *score* is q.y - |y|^2 / 2, so the
// best are the highest.
//
// Each query belongs to one warp, so selection needs no block barrier. A score over its query's
// threshold goes into that query's small inbox, so most scores cost one maximum. When an inbox
// overflows, the warp moves its inboxes into heaps, a lane for each query, and raises the
// thresholds. The rest of the block would wait for that at its next barrier, so all warps do it
// together as soon as any inbox is nearly full.
#pragma once
#include "tiles.cuh"

// The arguments that both shortlist kernels have: LISTS in gpusmote/devices/kernels.py.
template <class T>
struct Lists {
    const T* norms;
    const i64* queries;
    const double* ceiling;
    // Each list is m squared distances under the query's ceiling, in no order, padded with id -1.
    T* value;
    i32* id;
    i32 m;
    // Whether the heaps are in shared memory. If they do not fit there, they live in the output.
    i32 on_chip;
    // Long items take several launches, each with a share of their tiles. Until the last of those
    // turns, the output holds the heaps as they are.
    i32 turn, turns;
};

template <class T, int N>
__device__ __forceinline__ T highest(const T (&score)[N]) {
    T most = score[0];
#pragma unroll
    for (int j = 1; j < N; ++j) most = max(most, score[j]);
    return most;
}

// It lies in shared memory, and on-chip heaps follow it. fused.py knows its size.
template <class T, int QUERIES>
struct Best {
    static constexpr int INBOX = 8, PER_WARP = QUERIES * WARP / THREADS;

    Item item;
    // The lists of consecutive queries lie this many entries apart.
    i64 list_stride;
    T threshold[QUERIES];
    int waiting[QUERIES];
    T inbox_score[INBOX][QUERIES];
    int inbox_id[INBOX][QUERIES];

    // A heap with its lowest score on top. A lane that has no query holds one with m = 0.
    struct Heap {
        T* score;
        int* id;
        int stride, m;

        // The id is read last, since the kernels have no register to spare for it.
        __device__ void replace_top(T new_score, const int& new_id) const {
            const int end = m * stride;
            int at = 0;
#pragma unroll 1
            for (int child = stride; child < end; child = 2 * at + stride) {
                T lower = score[child];
                const T sibling = child + stride < end ? score[child + stride] : lower;
                if (sibling < lower) lower = sibling, child += stride;
                if (lower >= new_score) break;
                score[at] = lower;
                id[at] = id[child];
                at = child;
            }
            score[at] = new_score;
            id[at] = new_id;
        }
    };

    static __device__ bool has_query() { return threadIdx.x % WARP < PER_WARP; }
    static __device__ int own() { return threadIdx.x / WARP * PER_WARP + threadIdx.x % WARP; }
    __device__ i64 output() const { return item.offset + own() * list_stride; }

    __device__ Heap heap(const Lists<T>& lists) {
        if (!has_query() || own() >= item.last - item.first) return {nullptr, nullptr, 0, 0};
        if (!lists.on_chip) return {lists.value + output(), lists.id + output(), 1, lists.m};
        T* const scores = (T*)(this + 1);
        return {scores + own(), (int*)(scores + lists.m * QUERIES) + own(), QUERIES, lists.m};
    }

    __device__ double own_norm(const Lists<T>& lists) const {
        return lists.norms[lists.queries[item.first + own()]];
    }

    // Every thread of the block calls this first.
    __device__ void begin(const Lists<T>& lists, const i64* items) {
        if (!threadIdx.x) {
            item = ((const Item*)items)[blockIdx.x];
            list_stride = item.parts * lists.m;
            item.part += lists.turn * item.parts;
            item.parts *= lists.turns;
        }
        __syncthreads();
        const Heap own_heap = heap(lists);
        T floor = infinity();
        if (own_heap.m) floor = (own_norm(lists) - lists.ceiling[item.first + own()]) / 2;
#pragma unroll 1
        for (int i = 0; i < own_heap.m; ++i) {
            own_heap.score[i * own_heap.stride] = lists.turn ? lists.value[output() + i] : floor;
            own_heap.id[i * own_heap.stride] = lists.turn ? lists.id[output() + i] : -1;
        }
        if (has_query()) {
            waiting[own()] = 0;
            threshold[own()] = own_heap.m ? own_heap.score[0] : floor;
        }
        __syncwarp();
    }

    // Offers some scores of query q, best first. The j-th is of candidate `first + place(j)`, and
    // `most` is their highest. Those taken become the lowest, so the call can be repeated. Raises
    // `fullest` to the inbox's count, which is over INBOX if a score was turned away.
    template <int N, class Place>
    __device__ __forceinline__ void offer(int q, T (&score)[N], T& most, T threshold, int first,
                                          Place place, int& fullest) {
        while (most > threshold) {
            const int at = atomicAdd(&waiting[q], 1);
            fullest = max(fullest, at + 1);
            if (at >= INBOX) return;
            int taken = 0;
#pragma unroll
            for (int j = 1; j < N; ++j) taken = score[j] == most ? place(j) : taken;
            inbox_score[at][q] = most;
            inbox_id[at][q] = first + taken;
#pragma unroll
            for (int j = 0; j < N; ++j) score[j] = place(j) == taken ? (T)-infinity() : score[j];
            most = highest(score);
        }
    }

    // A block barrier, after which all inboxes are empty if any was nearly full.
    // Returns whether they were emptied.
    __device__ __forceinline__ bool meet(const Lists<T>& lists, int& fullest) {
        if (!__syncthreads_or(fullest >= INBOX - 1)) return false;
        empty_inboxes(lists);
        fullest = 0;
        return true;
    }

    // Every lane of a warp calls this together.
    __device__ __forceinline__ void empty_inboxes(const Lists<T>& lists) {
        __syncwarp();
        const Heap own_heap = heap(lists);
        if (own_heap.m) {
            const int q = own(), count = min(waiting[q], (int)INBOX);
#pragma unroll 1
            for (int i = 0; i < count; ++i)
                if (inbox_score[i][q] > own_heap.score[0])
                    own_heap.replace_top(inbox_score[i][q], inbox_id[i][q]);
            waiting[q] = 0;
            threshold[q] = own_heap.score[0];
        }
        __syncwarp();
    }

    __device__ void finish(const Lists<T>& lists) {
        empty_inboxes(lists);
        const Heap own_heap = heap(lists);
        const bool is_last = lists.turn + 1 == lists.turns;
        for (int i = 0; i < own_heap.m; ++i) {
            const T score = own_heap.score[i * own_heap.stride];
            lists.value[output() + i] = is_last ? own_norm(lists) - 2.0 * score : score;
            lists.id[output() + i] = own_heap.id[i * own_heap.stride];
        }
    }
};
