// Types that every kernel uses. NVRTC has no standard headers.
#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int THREADS = 256;  // in every block
constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;
constexpr int GROUP_SHIFT = 48;  // A sort key that has a group holds it from this bit up.

// N values that move as one load or store.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

__device__ __forceinline__ i64 global_thread() { return (i64)blockIdx.x * THREADS + threadIdx.x; }

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

// Maps doubles to unsigned keys in the same order, for atomicMax. Zero is below every key.
__device__ __forceinline__ u64 key_of(double x) {
    const i64 bits = __double_as_longlong(x);
    return bits < 0 ? ~bits : bits | 1ULL << 63;
}

__device__ __forceinline__ double value_of(u64 key) {
    return __longlong_as_double(key >> 63 ? key ^ 1ULL << 63 : ~key);
}

// An atomic maximum that only reads the cell in the usual case, where nothing would change.
__device__ __forceinline__ void raise(u64* cell, u64 key) {
    if (key > *(volatile u64*)cell) atomicMax(cell, key);
}

template <class T>
__device__ __forceinline__ T warp_max(T value) {
    for (int step = WARP / 2; step; step /= 2)
        value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

// The last of `count` ascending entries, `stride` apart, that is at most `value`; or else 0.
__device__ __forceinline__ i64 run_of(const i64* starts, i64 count, i64 value, int stride = 1) {
    i64 low = 0, high = count;
    while (high - low > 1) {
        const i64 middle = (low + high) / 2;
        if (starts[middle * stride] <= value) low = middle; else high = middle;
    }
    return low;
}

// Reads a float32 or float64 array, for kernels that are compiled once for both.
__device__ __forceinline__ double read_float(const void* array, int bytes, i64 i) {
    return bytes == 4 ? (double)((const float*)array)[i] : ((const double*)array)[i];
}
