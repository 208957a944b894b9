// Random words. The NumPy twin is gpusmote/devices/rng.py.
#pragma once
#include "common.cuh"

// SplitMix64's output number `counter` for the seed `key`.
__device__ __forceinline__ u64 word(u64 key, u64 counter) {
    u64 z = key + (counter + 1) * 0x9e3779b97f4a7c15ULL;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
    return z ^ (z >> 31);
}
