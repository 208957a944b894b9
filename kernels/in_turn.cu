// Decides on rows one after another. The NumPy twin is `in_turn` in gpusmote/devices/cpu.py.
#include "common.cuh"

// Each i in turn whose lacking[i] is still positive takes gifts[i][j] from every later lacking[j].
// It runs as one block, whose threads share out the later entries.
__global__ void __launch_bounds__(THREADS)
in_turn(i32* lacking, const i32* __restrict__ gifts, i64 count) {
    for (i64 i = 0; i < count; ++i) {
        const i64 stop = lacking[i] > 0 ? count : 0;
        for (i64 j = i + 1 + threadIdx.x; j < stop; j += THREADS) lacking[j] -= gifts[i * count + j];
        __syncthreads();
    }
}
