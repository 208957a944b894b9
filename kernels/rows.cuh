// The rows of a search. The NumPy twins are `distances` in gpusmote/devices/cpu.py and
// `coordinates` in gpusmote/neighbors/search/space.py.
#pragma once
#include "common.cuh"

// This exceeds all the squares that an exact distance may lose to underflow.
constexpr double VANISHED = 0x1p-1000;

// ROWS in gpusmote/devices/kernels.py.
struct Rows {
    const double* values;
    const i32* codes;
    const double* profiles;
    // Coordinates take these in place of the profiles and of the values.
    const double* shares;
    const double* coordinates;
    // For each indicator coordinate: its column of codes, and the level that it stands for, modulo
    // a number.
    const i32* indicators;
    i64 width, columns, classes, n_shares, dims;
    double penalty;
    // What an indicator coordinate is for a row of its level.
    double height;

    // Adds the categories' part of the distance to `sum`, which is the values' part.
    __device__ double with_categories(double sum, i64 a, i64 b) const {
        int mismatches = 0;
        for (i64 j = 0; j < columns; ++j) {
            const i64 u = codes[a * columns + j], v = codes[b * columns + j];
            mismatches += u != v;
            if (!profiles || u == v) continue;
            double gap = 0.0;
#pragma unroll 1
            for (i64 c = 0; c < classes; ++c)
                gap += fabs(profiles[u * classes + c] - profiles[v * classes + c]);
            sum += gap * gap * 0.5;
        }
        return sum + penalty * mismatches;
    }

    // The exact squared distance. Terms are added from left to right, so one thread takes a pair.
    __device__ double distance(i64 a, i64 b) const {
        double sum = 0.0;
#pragma unroll 8
        for (i64 j = 0; j < width; ++j) {
            const double gap = values[a * width + j] - values[b * width + j];
            sum += gap * gap;
        }
        return with_categories(sum, a, b);
    }

    __device__ double coordinate(i64 row, i64 j) const {
        if (j < width) return coordinates[row * width + j];
        const u32 extra = j - width, n = n_shares;
        if (shares) return shares[codes[row * columns + extra / n] * n_shares + extra % n];
        const i32* const own = indicators + 3 * extra;
        return codes[row * columns + own[0]] % own[2] == own[1] ? height : 0.0;
    }
};

// The order of neighbours: by distance, and then by row.
__device__ __forceinline__ bool before(double d, i64 id, double other_d, i64 other_id) {
    return d < other_d || (d == other_d && id < other_id);
}
