// Prepares rows for an engine. The NumPy twins are `centre` and `points` in
// gpusmote/neighbors/search/space.py.
#include "ptx.cuh"
#include "rows.cuh"

// The median of each coordinate over at most WARP `picks`. One warp a coordinate.
__global__ void __launch_bounds__(THREADS)
centre(const Rows rows, const i64* __restrict__ picks, int count, double* __restrict__ out) {
    const i64 j = global_thread() / WARP;
    if (j >= rows.dims) return;
    const int lane = threadIdx.x % WARP;
    const double own = lane < count ? rows.coordinate(picks[lane], j) : infinity();
    int rank = 0;
    for (int other = 0; other < count; ++other)
        rank += before(__shfl_sync(ALL_LANES, own, other), other, own, lane);
    if (rank == count / 2) out[j] = own;
}

// Point i is row order[i] (or i), less `origin`, times `scale`, in floats of `bytes` and padded
// with zeros to `width`. Its norm is that of the rounded point. One warp a point.
__global__ void __launch_bounds__(THREADS, 4)
place(const Rows rows, const i64* __restrict__ order, i64 count, const double* __restrict__ origin,
      double scale, i64 width, int bytes, void* __restrict__ points, void* __restrict__ norms) {
    const i64 i = global_thread() / WARP;
    if (i >= count) return;
    const i64 row = order ? order[i] : i;
    double norm = 0.0;
    for (i64 j = threadIdx.x % WARP; j < width; j += WARP) {
        double x = j < rows.dims ? (rows.coordinate(row, j) - origin[j]) * scale : 0.0;
        if (bytes == 8) {
            ((double*)points)[i * width + j] = x;
        } else if (bytes == 4) {
            x = float_to_double(((float*)points)[i * width + j] = double_to_float(x));
        } else {
            x = half_to_float(((u16*)points)[i * width + j] = float_to_half(double_to_float(x)));
        }
        norm += x * x;
    }
    for (int step = WARP / 2; step; step /= 2) norm += __shfl_xor_sync(ALL_LANES, norm, step);
    if (threadIdx.x % WARP) return;
    if (bytes == 8) ((double*)norms)[i] = norm; else ((float*)norms)[i] = norm;
}
