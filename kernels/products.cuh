// Two ways for a block to form the dot products of TILE queries with TILE candidates.
//
// Rows arrive 64 bytes at a time, as four 16-byte pieces. A product says how a piece is stored in
// a Stage (shared memory), how two stages are multiplied, and which query and candidate each of a
// thread's ROWS x COLUMNS sums belongs to.
#pragma once
#include "best.cuh"
#include "ptx.cuh"

constexpr int PIECES = 4;

// Fused multiply-adds: a thread owns 8 x 8 sums, as two runs of four in each direction.
template <class T>
struct Scalar {
    typedef T Element;
    typedef T Sum;
    static constexpr int ROWS = 8, COLUMNS = 8, PER_PIECE = 16 / sizeof(T);
    static constexpr int RESIDENT = sizeof(T) == 4 ? 2 : 1;  // blocks whose registers fit an SM
    typedef Pack<T, PER_PIECE> Piece;
    typedef Pack<T, 4> Run;
    // Transposed; the XOR spreads the four pieces of a row over different banks.
    struct Stage { Run at[PIECES * PER_PIECE][TILE / 4]; };

    static __device__ int query(int i) { return threadIdx.x / 16 * 4 + i / 4 * 64 + i % 4; }
    static __device__ int candidate(int j) { return threadIdx.x % 16 * 4 + j / 4 * 64 + j % 4; }

    static __device__ void store(Stage& stage, int row, int piece, const Piece& values) {
#pragma unroll
        for (int e = 0; e < PER_PIECE; ++e)
            stage.at[piece * PER_PIECE + e][(row / 4) ^ (2 * piece)].at[row % 4] = values.at[e];
    }

    static __device__ __forceinline__ void multiply(const Stage& queries, const Stage& candidates,
                                                    T (&sum)[ROWS][COLUMNS]) {
#pragma unroll 1
        for (int piece = 0; piece < PIECES; ++piece) {
            const int down = (threadIdx.x / 16) ^ (2 * piece);
            const int across = (threadIdx.x % 16) ^ (2 * piece);
#pragma unroll
            for (int e = 0; e < PER_PIECE; ++e) {
                const int k = piece * PER_PIECE + e;
                const Run a[2] = {queries.at[k][down], queries.at[k][down + 16]};
                const Run b[2] = {candidates.at[k][across], candidates.at[k][across + 16]};
#pragma unroll
                for (int i = 0; i < ROWS; ++i)
#pragma unroll
                    for (int j = 0; j < COLUMNS; ++j)
                        sum[i][j] = fma(a[i / 4].at[i % 4], b[j / 4].at[j % 4], sum[i][j]);
            }
        }
    }
};

// Tensor cores: a warp owns 32 queries x 64 candidates. A dot product may take its terms in any
// order, so lane 4g + t feeds piece t of row g as it lies: one wide load with no bank conflict.
struct Tensor {
    typedef u16 Element;
    typedef float Sum;
    static constexpr int ROWS = 4, COLUMNS = 16, RESIDENT = 2;
    typedef Pack<u32, 4> Piece;
    struct Stage { Piece at[TILE][PIECES]; };

    static __device__ int query(int i) {
        return threadIdx.x / 64 * 32 + i * 8 + threadIdx.x % WARP / 4;
    }
    static __device__ int candidate(int j) {
        return threadIdx.x / WARP % 2 * 64 + j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2;
    }

    static __device__ void store(Stage& stage, int row, int piece, const Piece& values) {
        stage.at[row][piece] = values;
    }

    static __device__ __forceinline__ void multiply(const Stage& queries, const Stage& candidates,
                                                    float (&sum)[ROWS][COLUMNS]) {
        const int piece = threadIdx.x % 4;
        const int column = threadIdx.x / WARP % 2 * 64 + threadIdx.x % WARP / 4;
        Piece a[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; ++i) a[i] = queries.at[query(i)][piece];
#pragma unroll
        for (int j = 0; j < COLUMNS; j += 2) {
            const Piece b = candidates.at[column + j * 4][piece];
#pragma unroll
            for (int k = 0; k < 4; k += 2)
#pragma unroll
                for (int i = 0; i < ROWS; i += 2)
                    mma(sum[i][j], sum[i][j + 1], sum[i + 1][j], sum[i + 1][j + 1],
                        a[i].at[k], a[i + 1].at[k], a[i].at[k + 1], a[i + 1].at[k + 1],
                        b.at[k], b.at[k + 1]);
        }
    }
};
