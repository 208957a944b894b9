// mma.sync m16n8k8 and m16n8k16, with float16 inputs and float32 sums.
//
// The fragment layout is that of the PTX specification, which leaves the rounding open. This takes
// a poor one: products are exact, all addends are cut to the 24 bits below the top of the largest,
// and their sum is cut to float32. Every cut is towards zero.
#pragma once

#include <immintrin.h>
#include <math.h>

#include "block.h"

namespace emu {

inline double half_of(unsigned pair, int which) { return _cvtsh_ss(pair >> 16 * which); }

inline double leading_bits(double x, int n) {
  return __builtin_bit_cast(double, __builtin_bit_cast(u64, x) >> (53 - n) << (53 - n));
}

inline float truncated_sum(const double* terms, int n) {
  double largest = 0, sum = 0;
  for (int i = 0; i < n; ++i) {
    largest = fabs(terms[i]) > largest ? fabs(terms[i]) : largest;
    sum += terms[i];
  }
  if (largest == 0 || !isfinite(sum)) return sum;
  const double unit = leading_bits(largest, 1) / 0x1p23;
  const double per_unit = 1 / unit;
  long long units = 0;
  for (int i = 0; i < n; ++i) units += (long long)(terms[i] * per_unit);
  return leading_bits(units * unit, 24);
}

inline void multiply_fragments(int depth, Fragments* const* lanes) {
  double a[16][16], b[8][16];
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane / 4, pair = lane % 4 * 2;
    for (int half = 0; half < 2; ++half) {
      for (int r = 0; r < depth / 4; ++r)
        a[group + r % 2 * 8][pair + half + r / 2 * 8] = half_of(lanes[lane]->a[r], half);
      for (int r = 0; r < depth / 8; ++r)
        b[group][pair + half + r * 8] = half_of(lanes[lane]->b[r], half);
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int r = 0; r < 4; ++r) {
      const int row = lane / 4 + r / 2 * 8, column = lane % 4 * 2 + r % 2;
      double terms[17];
      for (int k = 0; k < depth; ++k) terms[k] = a[row][k] * b[column][k];
      terms[depth] = lanes[lane]->c[r];
      lanes[lane]->c[r] = truncated_sum(terms, depth + 1);
    }
  }
}

}  // namespace emu
