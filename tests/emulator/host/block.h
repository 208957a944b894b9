// What a kernel built for the host needs from the block scheduler (block.cpp).
#pragma once

struct uint3 {
  unsigned x, y, z;
};
extern uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emu {

using u64 = unsigned long long;

// Repeated, these bytes are NaN in every float type and huge in every integer type.
constexpr u64 POISON = 0x7ff57ff57ff57ff5ull;

// The registers that one lane gives to a matrix instruction. The result replaces c.
struct Fragments {
  unsigned a[4], b[2];
  float c[4];
};

// Ends the launch with a message. It never returns.
void fault(const char* format, ...);

// Waits for the whole block and counts the threads whose predicate holds.
int sync_block(int line, bool predicate);

// Each waits for the lanes in `mask` that are still running.
void sync_warp(unsigned mask);
unsigned ballot(unsigned mask, bool predicate);
u64 shuffle(unsigned mask, u64 bits, int source_lane);

// Stores an atomic's result. Any plain store to that cell before the next barrier is a race.
void store_atomically(void* at, const void* value, int size);

// The block's dynamic shared memory. A shared address is an offset into it.
extern char* dynamic_shared;

// The bytes arrive when the calling thread waits. Until then, to touch them is a fault.
void copy_async(unsigned to, const void* from, int size);
void wait_for_copies();

// ldmatrix.x4, by a whole warp.
void load_matrices(unsigned address, unsigned* words);

// An m16n8 product of depth 8 or 16, by a whole warp.
void mma(int depth, Fragments& fragments);

}  // namespace emu
