// What one block of a shortlist kernel is to do. gpusmote/neighbors/engines/fused.py plans it.
#pragma once
#include "common.cuh"

// The block compares queries `first` to `last` with tiles part, part + parts, ... of the spans from
// `first_span` to `last_span`. Its lists begin at entry `offset`, and lie `parts` lists apart.
struct Item {
    i64 first, last, first_span, last_span, part, parts, offset;
};

// Steps through the tiles of a list of (start, stop) spans of points. An empty span ends the list.
template <int TILE>
struct Tiles {
    int span, start, stop;

    __device__ Tiles(const Item& item, const i32* spans) {
        enter(item, spans, item.first_span);
        skip(item, spans, item.part);
    }

    __device__ bool done() const { return start >= stop; }

    __device__ void enter(const Item& item, const i32* spans, int next) {
        span = next;
        start = stop = 0;
        if (span >= item.last_span) return;
        start = spans[2 * (i64)span];
        stop = spans[2 * (i64)span + 1];
    }

    __device__ void skip(const Item& item, const i32* spans, int tiles) {
        while (!done()) {
            const int left = (stop - start + TILE - 1) / TILE;
            if (tiles < left) {
                start += tiles * TILE;
                return;
            }
            tiles -= left;
            enter(item, spans, span + 1);
        }
    }
};
