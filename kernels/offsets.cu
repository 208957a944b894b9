// Reads labels in one pass. The NumPy twin is `offsets` in gpusmote/devices/cpu.py.
#include "ptx.cuh"

constexpr u64 SIGN = 1ULL << 63;

// Whether entry i is a whole number. If so, `value` gets it, in two's complement.
__device__ __forceinline__ bool whole(const void* array, int kind, int bytes, i64 i, u64& value) {
    if (kind == 'f') {
        const double x =
            bytes == 4 ? float_to_double(((const float*)array)[i]) : ((const double*)array)[i];
        const bool fits = fabs(x) < 9e15 && x == rint(x);
        value = fits ? (i64)x : 0;
        return fits;
    }
    value = bytes == 1   ? ((const u8*)array)[i]
            : bytes == 2 ? ((const u16*)array)[i]
            : bytes == 4 ? ((const u32*)array)[i]
                         : ((const u64*)array)[i];
    const int unused = 64 - 8 * bytes;
    if (kind == 'i') value = (i64)(value << unused) >> unused;
    return true;
}

// `out` is two 64-bit words for each block, then each entry's lowest byte, then each entry's next
// byte. A block's words get its greatest entry and the complement of its least, with the sign bit
// flipped unless `kind` is 'u'. An entry that is not whole stretches them as far as they go.
__global__ void __launch_bounds__(THREADS)
offsets(const void* __restrict__ array, int kind, int bytes, i64 count, u8* out) {
    u64* const ends = (u64*)out + 2 * blockIdx.x;
    u8* const low = out + 16 * gridDim.x;
    if (threadIdx.x < 2) ends[threadIdx.x] = 0;
    u64 most = 0, least = 0;
    for (i64 i = global_thread(); i < count; i += (i64)gridDim.x * THREADS) {
        u64 value;
        if (!whole(array, kind, bytes, i, value)) most = least = ~0ULL;
        low[i] = value;
        low[count + i] = value >> 8;
        const u64 key = kind == 'u' ? value : value ^ SIGN;
        most = max(most, key);
        least = max(least, ~key);
    }
    most = warp_max(most);
    least = warp_max(least);
    __syncthreads();
    if (threadIdx.x % WARP) return;
    atomicMax(ends, most);
    atomicMax(ends + 1, least);
}
