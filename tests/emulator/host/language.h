// CUDA's keywords, vector types and built-in functions, for g++.
// No system header is included: NVRTC has none either, and builds stay quick.
#pragma once

#include "block.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(n) __attribute__((aligned(n)))
#define alignas(n) __attribute__((aligned(n)))
// Blocks run one at a time, so one copy serves them all.
#define __shared__ static __attribute__((used))
// g++ would take it as leave to move accesses across a barrier.
#define __restrict__

namespace {

using size_t = decltype(sizeof 0);
constexpr int warpSize = 32;

#define VECTORS(name, T) \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; }; \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char) VECTORS(uchar, unsigned char)
VECTORS(short, short) VECTORS(ushort, unsigned short)
VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
VECTORS(float, float) VECTORS(double, double)
#undef VECTORS

// Barriers, votes and shuffles

inline void __syncthreads(int line = __builtin_LINE()) { emu::sync_block(line, false); }
inline int __syncthreads_count(int p, int line = __builtin_LINE()) {
  return emu::sync_block(line, p);
}
inline int __syncthreads_or(int p, int line = __builtin_LINE()) {
  return emu::sync_block(line, p) != 0;
}
inline int __syncthreads_and(int p, int line = __builtin_LINE()) {
  return emu::sync_block(line, !p) == 0;
}
inline void __syncwarp(unsigned mask = ~0u) { emu::sync_warp(mask); }
inline unsigned __ballot_sync(unsigned mask, int p) { return emu::ballot(mask, p); }
inline int __any_sync(unsigned mask, int p) { return emu::ballot(mask, p) != 0; }
inline int __all_sync(unsigned mask, int p) { return emu::ballot(mask, !p) == 0; }

inline int emu_lane() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize;
}
template <class T> T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  emu::u64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emu::shuffle(mask, bits, (emu_lane() & -width) | (lane & (width - 1)));
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {
  int lane = emu_lane(), source = lane ^ flip;
  return __shfl_sync(mask, value, source / width > lane / width ? lane : source);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int by, int width = warpSize) {
  int lane = emu_lane();
  return __shfl_sync(mask, value, lane % width + by < width ? lane + by : lane);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int by, int width = warpSize) {
  int lane = emu_lane();
  return __shfl_sync(mask, value, lane % width >= by ? lane - by : lane);
}

// Memory. A fiber is never pre-empted, so plain accesses are atomic.

#define ATOMIC(name, update) \
  template <class T, class V> T name(T* at, V given) { \
    const T old = *at, value = given, result = update; \
    emu::store_atomically(at, &result, sizeof result); \
    return old; \
  }
ATOMIC(atomicAdd, old + value) ATOMIC(atomicOr, old | value) ATOMIC(atomicExch, value)
ATOMIC(atomicMin, value < old ? value : old) ATOMIC(atomicMax, value > old ? value : old)
#undef ATOMIC
template <class T> T atomicCAS(T* at, T expected, T value) {
  const T old = *at;
  if (old == expected) emu::store_atomically(at, &value, sizeof value);
  return old;
}
inline void __threadfence() {}
inline size_t __cvta_generic_to_shared(const void* p) { return (const char*)p - emu::dynamic_shared; }
template <class T> T __ldg(const T* at) { return *at; }

// Bits

#define REINTERPRET(name, From, To) inline To name(From x) { return __builtin_bit_cast(To, x); }
REINTERPRET(__float_as_uint, float, unsigned) REINTERPRET(__uint_as_float, unsigned, float)
REINTERPRET(__float_as_int, float, int) REINTERPRET(__int_as_float, int, float)
REINTERPRET(__double_as_longlong, double, long long)
REINTERPRET(__longlong_as_double, long long, double)
#undef REINTERPRET
inline emu::u64 __umul64hi(emu::u64 a, emu::u64 b) { return (unsigned __int128)a * b >> 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return emu::u64(a) * b >> 32; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }

// Arithmetic. Only functions that are correctly rounded on both machines belong here.

// The float32 forms of abs, min and max flush too, but need no arithmetic instruction on the host.
inline float emu_flush(float x) {
  unsigned bits = __float_as_uint(x);
  return __uint_as_float(bits & 0x7f800000u ? bits : bits & 0x80000000u);
}
inline float fabsf(float x) { return __builtin_fabsf(emu_flush(x)); }
inline float fminf(float a, float b) { return emu_flush(a < b || b != b ? a : b); }
inline float fmaxf(float a, float b) { return emu_flush(a > b || b != b ? a : b); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fabs(float x) { return fabsf(x); }
inline float fmin(float a, float b) { return fminf(a, b); }
inline float fmax(float a, float b) { return fmaxf(a, b); }
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline double fabs(double x) { return __builtin_fabs(x); }
inline double fmin(double a, double b) { return a < b || b != b ? a : b; }
inline double fmax(double a, double b) { return a > b || b != b ? a : b; }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

#define UNARY(name) \
  inline float name##f(float x) { return __builtin_##name##f(emu_flush(x)); } \
  inline float name(float x) { return name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
UNARY(sqrt) UNARY(ceil) UNARY(floor) UNARY(trunc) UNARY(rint)
#undef UNARY

template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isnan(T x) { return x != x; }

// Overloads, not templates, so that min(int, long long) is as ambiguous as it is in CUDA.
#define MIN_MAX(A, B, R) \
  inline R min(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; } \
  inline R max(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
#define INTEGER(T) \
  MIN_MAX(T, T, T) MIN_MAX(unsigned T, unsigned T, unsigned T) \
  MIN_MAX(T, unsigned T, unsigned T) MIN_MAX(unsigned T, T, unsigned T) \
  inline T abs(T x) { return x < 0 ? -x : x; }
INTEGER(int) INTEGER(long) INTEGER(long long)
#undef INTEGER
#undef MIN_MAX
inline float min(float a, float b) { return fmin(a, b); }
inline float max(float a, float b) { return fmax(a, b); }
inline double min(double a, double b) { return fmin(a, b); }
inline double max(double a, double b) { return fmax(a, b); }

}  // namespace
