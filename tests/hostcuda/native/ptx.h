// What the C++ from ptx.py calls. Every register is a u64 that holds a value's bits.
#pragma once

#include "block.h"  // The block scheduler of tests/emulator.
#include "card.h"

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = unsigned long long;
using u128 = unsigned __int128;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = long long;
using s128 = __int128;
using b8 = u8;
using b16 = u16;
using b32 = u32;
using b64 = u64;
using f16 = _Float16;
using f32 = float;
using f64 = double;
using pred = bool;

#define INLINE static inline __attribute__((always_inline))

extern "C" int fesetround(int);
// The linker's bounds of this library, which holds the module's own global variables.
extern "C" char __ehdr_start[] __attribute__((visibility("hidden")));
extern "C" char _end[] __attribute__((visibility("hidden")));

// A shared address is an offset into this. Static variables come first, and then the dynamic part.
alignas(128) static char shared_memory[300 << 10];

template <class T>
INLINE T as(u64 word) {
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

template <>
inline bool as<bool>(u64 word) {
  return word & 1;
}

template <class T>
INLINE u64 bits(T value) {
  return (u64)value;
}
INLINE u64 bits(f16 value) { return __builtin_bit_cast(u16, value); }
INLINE u64 bits(f32 value) { return __builtin_bit_cast(u32, value); }
INLINE u64 bits(f64 value) { return __builtin_bit_cast(u64, value); }

// Addresses, by state space. Each checks an access of that many bytes.

INLINE u64 aligned(u64 at, u64 bytes) {
  if (at % bytes) emu::fault("misaligned address %#llx", at);
  return at;
}

INLINE u64 in_generic(u64 at, u64 bytes) {
  const u64 offset = at - MEMORY;
  if (offset < MEMORY_BYTES && at % GRANULE + bytes > ((u8*)SHADOW)[offset / GRANULE])
    emu::fault("address %#llx is outside every allocation", at);
  return aligned(at, bytes);
}

INLINE u64 in_global(u64 at, u64 bytes) {
  if (at - MEMORY >= MEMORY_BYTES && (at < (u64)__ehdr_start || at >= (u64)_end))
    emu::fault("address %#llx is not in device memory", at);
  return in_generic(at, bytes);
}

INLINE u64 in_shared(u32 at, u64 bytes) {
  if (at + bytes > sizeof shared_memory) emu::fault("bad shared address %u", at);
  return aligned((u64)shared_memory + at, bytes);
}

// Instructions that have no C++ operator.

INLINE f32 flush(f32 value) {
  const u32 word = bits(value);
  return as<f32>(word & 0x7f800000u ? word : word & 0x80000000u);
}

INLINE u64 to_bfloat16(f32 value) {
  const u32 word = bits(value);
  return value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
}

template <class T>
INLINE T saturate(f64 value) {
  const bool is_signed = T(-1) < 0;
  const T high = is_signed ? T((1ull << (8 * sizeof(T) - 1)) - 1) : T(-1);
  const T low = is_signed ? -high - 1 : 0;
  return value != value ? 0 : value >= (f64)high ? high : value <= (f64)low ? low : (T)value;
}

INLINE u32 permute_bytes(u32 a, u32 b, u32 selectors) {
  const u64 both = (u64)b << 32 | a;
  u32 result = 0;
  for (int i = 0; i < 4; ++i) {
    const u32 selector = selectors >> 4 * i & 15, byte = both >> 8 * (selector & 7) & 255;
    result |= (selector & 8 ? (byte & 128 ? 255 : 0) : byte) << 8 * i;
  }
  return result;
}

template <class T>
INLINE T extract_bits(T word, u8 start, u8 length) {
  const int width = 8 * sizeof(T);
  if (!length) return 0;
  if (start >= width) return word < 0 ? -1 : 0;
  if (start + length > width) length = width - start;
  return T((u64)word << (width - start - length)) >> (width - length);
}

INLINE u64 insert_bits(u64 field, u64 word, u8 start, u8 length) {
  const u64 mask = (length >= 64 ? ~0ull : (1ull << length) - 1) << start;
  return (word & ~mask) | (field << start & mask);
}

template <class T>
INLINE T reverse_bits(T word) {
  T result = 0;
  for (int i = 0; i < 8 * sizeof(T); ++i) result = result << 1 | (word >> i & 1);
  return result;
}

INLINE u32 lane() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
}

enum Shuffle { SHUFFLE_up, SHUFFLE_down, SHUFFLE_bfly, SHUFFLE_idx };

static u64 shuffle(Shuffle mode, u32 word, u32 operand, u32 limits, u32 mask, u64* in_range) {
  const int self = lane(), step = operand & 31, segment = limits >> 8 & 31;
  const int first = self & segment, bound = first | (limits & 31 & ~segment);
  const int source = mode == SHUFFLE_up     ? self - step
                     : mode == SHUFFLE_down ? self + step
                     : mode == SHUFFLE_bfly ? self ^ step
                                            : first | (step & ~segment);
  const bool valid = mode == SHUFFLE_up ? source >= bound : source <= bound;
  if (in_range) *in_range = valid;
  return (u32)emu::shuffle(mask, word, valid ? source : self);
}
