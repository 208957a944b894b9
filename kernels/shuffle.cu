// The sort keys of a random order. The NumPy twin is `permutation` in gpusmote/devices/rng.py.
#include "random.cuh"

// Each key is a random word whose bits under `mask` are replaced by its position.
__global__ void __launch_bounds__(THREADS)
shuffle(u64 key, u64 mask, i64 count, u64* __restrict__ tagged) {
    const i64 i = global_thread();
    if (i < count) tagged[i] = (word(key, i) & ~mask) | i;
}
