// The arithmetic of each number type. Its NumPy twin is gpusmote/devices/numbers.py.
//
// Number<T> has three functions: widen (to double), narrow (from double, saturating) and
// blend (seed + step * (neighbour - seed), saturating).
#pragma once
#include "ptx.cuh"

struct f16 { u16 bits; };
struct bf16 { u16 bits; };

template <class T>
struct Number;

// Turns an infinity into the largest finite value of its sign, and leaves all else.
__device__ __forceinline__ u16 saturate(u16 bits, u16 infinite) {
    return (bits & 0x7fff) == infinite ? bits - 1 : bits;
}

__device__ __forceinline__ bool overflowed(float x) {
    return (__float_as_uint(x) & 0x7fffffffu) >= 0x7f800000u;
}

__device__ __forceinline__ float saturate(float x) {
    return overflowed(x) ? __uint_as_float(__float_as_uint(x) - 1) : x;
}

template <>
struct Number<double> {
    static __device__ double widen(double x) { return x; }
    static __device__ double narrow(double x) {
        return fmin(fmax(x, -1.7976931348623157e308), 1.7976931348623157e308);
    }
    static __device__ double blend(double seed, double neighbor, double step) {
        const double child = seed + step * (neighbor - seed);
        if (fabs(child) < infinity()) return child;
        return narrow((seed * 0.5 + step * (neighbor * 0.5 - seed * 0.5)) * 2.0);
    }
};

template <>
struct Number<float> {
    static __device__ double widen(float x) { return float_to_double(x); }
    static __device__ float narrow(double x) { return saturate(double_to_float(x)); }
    static __device__ float blend(float seed, float neighbor, double step) {
        const float t = double_to_float(step);
        const float child = add(seed, mul(t, sub(neighbor, seed)));
        if (!overflowed(child)) return child;
        const float half = mul(seed, 0.5f);
        return saturate(mul(add(half, mul(t, sub(mul(neighbor, 0.5f), half))), 2.0f));
    }
};

__device__ __forceinline__ float unpack(f16 x) { return half_to_float(x.bits); }
__device__ __forceinline__ float unpack(bf16 x) { return __uint_as_float((u32)x.bits << 16); }
__device__ __forceinline__ f16 pack(float x, f16) { return {saturate(float_to_half(x), 0x7c00)}; }
__device__ __forceinline__ bf16 pack(float x, bf16) {
    const u32 bits = __float_as_uint(x);
    return {saturate((u16)((bits + 0x7fffu + ((bits >> 16) & 1)) >> 16), 0x7f80)};
}

// The half types compute in float32.
template <class T>
struct Half {
    static __device__ double widen(T x) { return float_to_double(unpack(x)); }
    static __device__ T narrow(double x) { return pack(Number<float>::narrow(x), T()); }
    static __device__ T blend(T seed, T neighbor, double step) {
        return pack(Number<float>::blend(unpack(seed), unpack(neighbor), step), T());
    }
};

template <> struct Number<f16> : Half<f16> {};
template <> struct Number<bf16> : Half<bf16> {};

// Whole numbers move by a rounded distance, ties towards the seed. Unsigned 64-bit differences
// are exact for every width and sign.
template <class T, T LOW, T HIGH>
struct Whole {
    static __device__ double widen(T x) { return (double)x; }
    static __device__ T narrow(double x) {
        x = rint(x);
        return x <= (double)LOW ? LOW : x >= (double)HIGH ? HIGH : (T)x;
    }
    static __device__ T blend(T seed, T neighbor, double step) {
        const u64 from = (u64)seed, to = (u64)neighbor;
        const bool above = neighbor > seed, rises = above != (step < 0);
        const double length = ceil(fabs(step) * (double)(above ? to - from : from - to) - 0.5);
        const u64 room = rises ? (u64)HIGH - from : from - (u64)LOW;
        const u64 move = length >= (double)room ? room : (u64)length;
        return (T)(rises ? from + move : from - move);
    }
};

template <> struct Number<bool> : Whole<bool, false, true> {};
template <> struct Number<i8> : Whole<i8, -128, 127> {};
template <> struct Number<i16> : Whole<i16, -32768, 32767> {};
template <> struct Number<i32> : Whole<i32, -2147483647 - 1, 2147483647> {};
template <> struct Number<i64> : Whole<i64, -9223372036854775807LL - 1, 9223372036854775807LL> {};
template <> struct Number<u8> : Whole<u8, 0, 255> {};
template <> struct Number<u16> : Whole<u16, 0, 65535> {};
template <> struct Number<u32> : Whole<u32, 0, 4294967295u> {};
template <> struct Number<u64> : Whole<u64, 0, 18446744073709551615ULL> {};
