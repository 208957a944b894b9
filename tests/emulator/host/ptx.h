// PTX instructions. translate.py turns `asm("add.rn.f32 %0, %1, %2;" ...)` into a call of
// add_rn_f32, with the operands in the instruction's order.
// Hand-written assembly is left alone when a build adds flush-to-zero, so these keep subnormals.
#pragma once

#include "block.h"

namespace emu::ptx {

#define BINARY(name, instruction) \
  inline void name(float& d, float a, float b) { \
    asm(instruction " %2, %1, %0" : "=x"(d) : "x"(a), "x"(b)); \
  }
BINARY(add_rn_f32, "vaddss") BINARY(sub_rn_f32, "vsubss")
BINARY(mul_rn_f32, "vmulss") BINARY(div_rn_f32, "vdivss")
#undef BINARY

inline void cvt_f64_f32(double& d, float a) { asm("vcvtss2sd %1, %1, %0" : "=x"(d) : "x"(a)); }
inline void cvt_rn_f32_f64(float& d, double a) { asm("vcvtsd2ss %1, %1, %0" : "=x"(d) : "x"(a)); }
inline void cvt_f32_f16(float& d, unsigned short a) {
  asm("vcvtph2ps %1, %0" : "=x"(d) : "x"(unsigned(a)));
}
inline void cvt_rn_f16_f32(unsigned short& d, float a) {
  unsigned bits;
  asm("vcvtps2ph $0, %1, %0" : "=x"(bits) : "x"(a));
  d = bits;
}

inline void mma_sync_aligned_m16n8k8_row_col_f32_f16_f16_f32(
    float& d0, float& d1, float& d2, float& d3, unsigned a0, unsigned a1, unsigned b0,
    float c0, float c1, float c2, float c3) {
  Fragments f{{a0, a1}, {b0}, {c0, c1, c2, c3}};
  mma(8, f);
  d0 = f.c[0], d1 = f.c[1], d2 = f.c[2], d3 = f.c[3];
}

inline void ldmatrix_sync_aligned_m8n8_x4_shared_b16(unsigned& r0, unsigned& r1, unsigned& r2,
                                                     unsigned& r3, unsigned address) {
  unsigned words[4];
  load_matrices(address, words);
  r0 = words[0], r1 = words[1], r2 = words[2], r3 = words[3];
}

#if __CUDA_ARCH__ >= 800
inline void cp_async_cg_shared_global(unsigned to, const void* from, int size) {
  copy_async(to, from, size);
}
inline void cp_async_wait_all() { wait_for_copies(); }

inline void mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(
    float& d0, float& d1, float& d2, float& d3, unsigned a0, unsigned a1, unsigned a2, unsigned a3,
    unsigned b0, unsigned b1, float c0, float c1, float c2, float c3) {
  Fragments f{{a0, a1, a2, a3}, {b0, b1}, {c0, c1, c2, c3}};
  mma(16, f);
  d0 = f.c[0], d1 = f.c[1], d2 = f.c[2], d3 = f.c[3];
}
#endif

}  // namespace emu::ptx
