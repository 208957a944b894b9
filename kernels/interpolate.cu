// Reads and makes rows of X. The NumPy twins are in gpusmote/devices/cpu.py.
// Strides count elements of T, and every offset is 64-bit.
#include "numbers.cuh"

// A block fills `block_rows` whole rows of `out`, neighbouring threads taking neighbouring packs
// of N values. N > 1 needs adjacent columns and rows aligned to a pack.
template <class T, int N>
__global__ void __launch_bounds__(THREADS, 1)
interpolate(const T* __restrict__ X, i64 row_stride, i64 column_stride, int packs,
            const i64* __restrict__ seed, const i64* __restrict__ neighbor,
            const double* __restrict__ step, i64 count, int block_rows, T* __restrict__ out) {
    typedef Pack<T, N> P;
    const i64 first = (i64)blockIdx.x * block_rows;
    const u32 work = (u32)min((i64)block_rows, count - first) * packs;
    P* const target = (P*)out + first * packs;
    for (u32 i = threadIdx.x; i < work; i += THREADS) {
        const i64 row = first + i / packs, offset = (i64)(i % packs) * N * column_stride;
        const i64 from = seed[row], to = neighbor[row];
        const double lambda = step[row];
        P child = *(const P*)(X + from * row_stride + offset);
        const P other = *(const P*)(X + to * row_stride + offset);
        if (from != to) {
#pragma unroll
            for (int j = 0; j < N; ++j)
                child.at[j] = Number<T>::blend(child.at[j], other.at[j], lambda);
        }
        target[i] = child;
    }
}

// Like `interpolate`, but through float64, where the blend is multiplied by its row's `factor`
// or has its cell's `shift` added. A factor or shift of zero gives the seed. One thread a cell.
template <class T>
__global__ void __launch_bounds__(THREADS)
adjust(const T* __restrict__ X, i64 row_stride, i64 column_stride, i64 width,
       const i64* __restrict__ seed, const i64* __restrict__ neighbor,
       const double* __restrict__ step, i64 count,
       const double* __restrict__ factor, const double* __restrict__ shift, T* __restrict__ out) {
    const i64 i = global_thread(), row = i / width;
    if (row >= count) return;
    const T* const column = X + i % width * column_stride;
    const T from = column[seed[row] * row_stride];
    const double change = factor ? factor[row] : shift[i];
    const double child = Number<double>::blend(
        Number<T>::widen(from), Number<T>::widen(column[neighbor[row] * row_stride]), step[row]);
    out[i] = change == 0.0 ? from : Number<T>::narrow(factor ? child * change : child + change);
}

// Puts the seed's cell wherever either parent's is NaN, or is marked in `nulls`, which may be null.
// One thread a cell.
template <class T>
__global__ void __launch_bounds__(THREADS)
keep_gaps(const T* __restrict__ X, i64 row_stride, i64 column_stride, i64 width,
          const bool* __restrict__ nulls, i64 null_row_stride, i64 null_column_stride,
          const i64* __restrict__ seed, const i64* __restrict__ neighbor, i64 count,
          T* __restrict__ out) {
    const i64 i = global_thread(), row = i / width, j = i % width;
    if (row >= count) return;
    const T from = X[seed[row] * row_stride + j * column_stride];
    const double a = Number<T>::widen(from);
    const double b = Number<T>::widen(X[neighbor[row] * row_stride + j * column_stride]);
    bool is_gap = a != a || b != b;
    if (nulls) {
        const bool* const column = nulls + j * null_column_stride;
        is_gap |= column[seed[row] * null_row_stride] || column[neighbor[row] * null_row_stride];
    }
    if (is_gap) out[i] = from;
}

// The factor that gives each blend a length between its parents' lengths; zero for a copy or a
// blend of no length. One thread a row, so that the sums keep their order.
template <class T>
__global__ void __launch_bounds__(THREADS)
cosine_factor(const T* __restrict__ X, i64 row_stride, i64 column_stride, i64 width,
        const i64* __restrict__ seed, const i64* __restrict__ neighbor,
        const double* __restrict__ step, i64 count, double* __restrict__ factor) {
    const i64 row = global_thread();
    if (row >= count) return;
    const T *from = X + seed[row] * row_stride, *to = X + neighbor[row] * row_stride;
    const double lambda = step[row];
    double unit = 0.0, from_sum = 0.0, to_sum = 0.0, child_sum = 0.0;
    for (i64 j = 0; j < width; ++j)
        unit = fmax(unit, fmax(fabs(Number<T>::widen(from[j * column_stride])),
                               fabs(Number<T>::widen(to[j * column_stride]))));
    for (i64 j = 0; j < width; ++j) {
        const double a = Number<T>::widen(from[j * column_stride]) / unit;
        const double b = Number<T>::widen(to[j * column_stride]) / unit;
        const double child = a + lambda * (b - a);
        from_sum += a * a;
        to_sum += b * b;
        child_sum += child * child;
    }
    const double length = sqrt(from_sum) + lambda * (sqrt(to_sum) - sqrt(from_sum));
    factor[row] = seed[row] != neighbor[row] && child_sum > 0.0 && length > 0.0
                      ? length / sqrt(child_sum) : 0.0;
}

// Copies the given rows of X to float64. One thread a cell.
template <class T>
__global__ void __launch_bounds__(THREADS)
gather(const T* __restrict__ X, i64 row_stride, i64 column_stride, i64 width,
       const i64* __restrict__ rows, i64 count, double* __restrict__ out) {
    const i64 i = global_thread(), row = i / width;
    if (row < count) out[i] = Number<T>::widen(X[rows[row] * row_stride + i % width * column_stride]);
}
