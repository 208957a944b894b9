// Inline PTX. CuPy compiles with -ftz=true, which flushes float32 subnormals in operators, casts
// and intrinsics alike. These instructions escape that, and are never fused into an FMA.
#pragma once
#include "common.cuh"

__device__ __forceinline__ float add(float a, float b) {
    float r;
    asm("add.rn.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b));
    return r;
}

__device__ __forceinline__ float sub(float a, float b) {
    float r;
    asm("sub.rn.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b));
    return r;
}

__device__ __forceinline__ float mul(float a, float b) {
    float r;
    asm("mul.rn.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b));
    return r;
}

__device__ __forceinline__ double float_to_double(float a) {
    double r;
    asm("cvt.f64.f32 %0, %1;" : "=d"(r) : "f"(a));
    return r;
}

__device__ __forceinline__ float double_to_float(double a) {
    float r;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(r) : "d"(a));
    return r;
}

__device__ __forceinline__ float half_to_float(u16 a) {
    float r;
    asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(a));
    return r;
}

__device__ __forceinline__ u16 float_to_half(float a) {
    u16 r;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(a));
    return r;
}

// One warp computes D = A B + C, for 16 x 16 and 16 x 8 halves and 16 x 8 floats. Lane 4g + t holds
// rows g (a[0], a[2]; c0, c1) and g + 8 (a[1], a[3]; c2, c3), column g of B, and columns 2t and
// 2t + 1 of C and D.
__device__ __forceinline__ void mma(float& d0, float& d1, float& d2, float& d3, const u32 (&a)[4],
                                    u32 b0, u32 b1, float c0, float c1, float c2, float c3) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"
        : "=f"(d0), "=f"(d1), "=f"(d2), "=f"(d3)
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1),
          "f"(c0), "f"(c1), "f"(c2), "f"(c3));
#else
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%7, %8, %9, %10};"
            : "=f"(d0), "=f"(d1), "=f"(d2), "=f"(d3)
            : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0),
              "f"(c0), "f"(c1), "f"(c2), "f"(c3));
        c0 = d0, c1 = d1, c2 = d2, c3 = d3;
    }
#endif
}

__device__ __forceinline__ u32 shared_address(const void* p) { return __cvta_generic_to_shared(p); }

// A warp loads four 8 x 8 matrices of halves. Lane 8i + r gives the address of row r of matrix i,
// and lane 4g + t receives, from each matrix, halves 2t and 2t + 1 of row g.
__device__ __forceinline__ void load_matrices(u32 (&r)[4], u32 address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(address) : "memory");
}

// Starts to copy 16 bytes to shared memory. They are there only after `wait_for_copies`.
__device__ __forceinline__ void copy_async(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 : : "r"(shared_address(to)), "l"(from) : "memory");
#else
    *(Pack<u32, 4>*)to = *(const Pack<u32, 4>*)from;
#endif
}

// Waits for this thread's copies. Other threads' need a barrier as well.
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" : : : "memory");
#endif
}
