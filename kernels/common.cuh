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

// N values that move as one load or store.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
    T at[N];
};

__device__ __forceinline__ i64 global_thread() { return (i64)blockIdx.x * THREADS + threadIdx.x; }

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
