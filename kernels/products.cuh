// Two ways for a block to form the dot products of TILE queries with TILE candidates.
//
// Rows arrive 64 bytes at a time, as four 16-byte pieces. A product says how a piece is stored in
// a Stage (shared memory), how two stages are multiplied, and which query and candidate each of a
// thread's ROWS x COLUMNS sums belongs to.
#pragma once
#include "best.cuh"
#include "ptx.cuh"

constexpr int PIECES = 4;
// Blocks that share an SM, and so its registers. Older cards have shared memory for only one.
constexpr int SHARING = __CUDA_ARCH__ >= 800 ? 2 : 1;

// Fused multiply-adds: a thread owns 8 x 8 sums, as two runs of four in each direction.
template <class T>
struct Scalar {
    typedef T Element;
    typedef T Sum;
    static constexpr int ROWS = 8, COLUMNS = 8, PER_PIECE = 16 / sizeof(T);
    static constexpr int RESIDENT = sizeof(T) == 4 ? SHARING : 1;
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
#pragma unroll 2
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
// order, so lane 4g + t feeds the two halves of piece t of row g as they lie, with no bank conflict.
struct Tensor {
    typedef u16 Element;
    typedef float Sum;
    static constexpr int ROWS = 4, COLUMNS = 16, RESIDENT = SHARING;
    typedef Pack<u32, 4> Piece;
    typedef Pack<u32, 2> Fragment;
    struct Stage { Fragment at[2][TILE][PIECES]; };

    static __device__ int query(int i) {
        return threadIdx.x / 64 * 32 + i * 8 + threadIdx.x % WARP / 4;
    }
    static __device__ int candidate(int j) {
        return threadIdx.x / WARP % 2 * 64 + j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2;
    }

    static __device__ void store(Stage& stage, int row, int piece, const Piece& values) {
        stage.at[0][row][piece] = {{values.at[0], values.at[1]}};
        stage.at[1][row][piece] = {{values.at[2], values.at[3]}};
    }

    static __device__ __forceinline__ void multiply(const Stage& queries, const Stage& candidates,
                                                    float (&sum)[ROWS][COLUMNS]) {
        const int piece = threadIdx.x % 4;
        const int column = threadIdx.x / WARP % 2 * 64 + threadIdx.x % WARP / 4;
#pragma unroll 1
        for (int k = 0; k < 2; ++k) {
            Fragment a[ROWS];
#pragma unroll
            for (int i = 0; i < ROWS; ++i) a[i] = queries.at[k][query(i)][piece];
#pragma unroll
            for (int j = 0; j < COLUMNS; j += 2) {
                const Fragment b = candidates.at[k][column + j * 4][piece];
#pragma unroll
                for (int i = 0; i < ROWS; i += 2)
                    mma(sum[i][j], sum[i][j + 1], sum[i + 1][j], sum[i + 1][j + 1],
                        a[i].at[0], a[i + 1].at[0], a[i].at[1], a[i + 1].at[1], b.at[0], b.at[1]);
            }
        }
    }
};
