// Runs a grid on the host, one block at a time and one fiber per CUDA thread.
//
// A fiber runs until it ends or has to wait. A warp is driven all the way to the next block
// barrier before another one starts, and warps and lanes take turns in a fresh random order, so
// whatever a barrier does not order happens out of order. The caller serialises launches.
#include "block.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <vector>

#include "tensor_core.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

// Saves the callee-saved registers and the stack pointer, and resumes another stack.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(
  .text
switch_stack:
  .irp r, rbp, rbx, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp
  pop %\r
  .endr
  pop %rax
  jmp *%rax
)");

extern "C" void __asan_unpoison_memory_region(void*, size_t) __attribute__((weak));

namespace emu {
namespace {

constexpr int WARP = 32, MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 256 << 10, PAGE_BYTES = 4096;

enum State { READY, DONE, BARRIER, SYNC_WARP, BALLOT, SHUFFLE, LOAD_MATRICES, MMA8, MMA16 };

// An asynchronous copy of 16 bytes to a shared address.
struct Copy {
  unsigned to;
  char bytes[16];
};

struct Fiber {
  void* stack;
  uint3 index;
  State state;
  unsigned mask;
  int line, source_lane;
  u64 given, received;
  Fragments* fragments;
  unsigned* words;
  std::vector<Copy> copies;
};

Fiber fibers[MAX_THREADS], *current;
char* stacks;
void* scheduler;
void (*kernel)(void**);
void** arguments;
char message[512];
u64 random_state;

// Dynamic shared memory, with room after it in which to see an overrun.
constexpr size_t MOST_SHARED = 228 << 10, SHARED_GUARD = 4096;
alignas(16) unsigned short shared_memory[(MOST_SHARED + SHARED_GUARD) / 2];
size_t shared_bytes;
// Which 16-byte pieces of it are the target of a copy that has not been waited for.
bool in_flight[MOST_SHARED / 16];

void check_piece(unsigned address) {
  if (address % 16 || address + 16ull > shared_bytes) fault("bad shared address %u", address);
  if (in_flight[address / 16]) fault("shared address %u is used while its copy is in flight", address);
}

// The first cells that atomics have changed since the last barrier, and what they left there.
struct Cell {
  void* at;
  u64 value;
  int size, warp;  // The warp is -1 if there were several.
  bool overwritten() const { return memcmp(at, &value, size); }
} cells[MAX_THREADS];
int n_cells;
constexpr char RACE[] = "race: a plain store and an atomic to one cell, with no barrier between";

void shuffled(int* order, int n) {
  for (int i = 0; i < n; ++i) {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    int j = (random_state >> 32) * (i + 1) >> 32;
    order[i] = order[j];
    order[j] = i;
  }
}

u64 wait(State state) {
  Fiber* self = current;
  self->state = state;
  switch_stack(&self->stack, scheduler);
  return self->received;
}

u64 wait_for_warp(State state, unsigned mask, u64 given) {
  if (!(mask >> (current - fibers) % WARP & 1)) fault("mask %#x leaves out the calling lane", mask);
  current->mask = mask;
  current->given = given;
  return wait(state);
}

void fiber_main() {
  kernel(arguments);
  wait(DONE);
}

void start(unsigned thread) {
  // Staggered tops keep the stacks out of each other's cache sets.
  void** top = (void**)(stacks + (thread + 1) * STACK_BYTES - thread % 64 * 320);
  top[-1] = nullptr;
  top[-2] = (void*)fiber_main;
  Fiber& fiber = fibers[thread];
  fiber.stack = top - 8;
  fiber.state = READY;
  fiber.copies.clear();
  fiber.index = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
                 thread / blockDim.x / blockDim.y};
}

// Completes the warp operation that `first` waits at, if all of its lanes have arrived.
bool complete(Fiber* lanes, int n, const Fiber& first) {
  const State state = first.state;
  unsigned present = 0, votes = 0;
  for (int i = 0; i < n; ++i) {
    if (!(first.mask >> i & 1) || lanes[i].state == DONE) continue;
    if (lanes[i].state != state || lanes[i].mask != first.mask) return false;
    present |= 1u << i;
    votes |= unsigned(lanes[i].given != 0) << i;
  }
  if (state == LOAD_MATRICES) {
    if (present != ~0u) return false;
    for (int i = 0; i < WARP; ++i)
      for (int matrix = 0; matrix < 4; ++matrix)
        memcpy(lanes[i].words + matrix, dynamic_shared + lanes[8 * matrix + i / 4].given + i % 4 * 4, 4);
  }
  if (state == MMA8 || state == MMA16) {
    if (present != ~0u) return false;
    Fragments* fragments[WARP];
    for (int i = 0; i < WARP; ++i) fragments[i] = lanes[i].fragments;
    multiply_fragments(state == MMA8 ? 8 : 16, fragments);
  }
  for (int i = 0; i < n; ++i) {
    if (!(present >> i & 1)) continue;
    int source = lanes[i].source_lane;
    lanes[i].state = READY;
    lanes[i].received = state != SHUFFLE        ? votes
                        : present >> source & 1 ? lanes[source].given
                                                : POISON;
  }
  return true;
}

// Runs a warp until each lane has ended or is at a block barrier.
bool run_warp(Fiber* lanes, int n) {
  int order[WARP] = {};
  for (;;) {
    shuffled(order, n);
    for (int i = 0; i < n; ++i) {
      current = lanes + order[i];
      if (current->state != READY) continue;
      threadIdx = current->index;
      switch_stack(&scheduler, current->stack);
      if (*message) return false;
    }
    bool waiting = false, moved = false;
    for (int i = 0; i < n; ++i) {
      if (lanes[i].state <= BARRIER) continue;
      waiting = true;
      moved |= complete(lanes, n, lanes[i]);
    }
    if (!waiting) return true;
    if (!moved) {
      snprintf(message, sizeof message, "divergent warp: not all lanes of warp %d reach a shuffle, "
               "vote, __syncwarp or mma", int(lanes - fibers) / WARP);
      return false;
    }
  }
}

bool run_block(int n) {
  const int warps = (n + WARP - 1) / WARP;
  int order[MAX_THREADS / WARP] = {};
  for (int i = 0; i < n; ++i) start(i);
  for (;;) {
    shuffled(order, warps);
    n_cells = 0;
    for (int i = 0; i < warps; ++i) {
      int first = order[i] * WARP;
      if (!run_warp(fibers + first, n - first < WARP ? n - first : WARP)) return false;
    }
    for (int i = 0; i < n_cells; ++i)
      if (cells[i].overwritten()) return strcpy(message, RACE), false;
    const Fiber* waiter = fibers;
    while (waiter < fibers + n && waiter->state == DONE) ++waiter;
    if (waiter == fibers + n) return true;
    int count = 0;
    for (int i = 0; i < n; ++i) {
      if (fibers[i].state != BARRIER || fibers[i].line != waiter->line) {
        snprintf(message, sizeof message, "divergent barrier: thread %d does not reach line %d", i,
                 waiter->line);
        return false;
      }
      count += fibers[i].given;
    }
    for (int i = 0; i < n; ++i) fibers[i].state = READY, fibers[i].received = count;
  }
}

void map_stacks() {
  stacks = (char*)mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (int i = 0; i < MAX_THREADS; ++i) mprotect(stacks + i * STACK_BYTES, PAGE_BYTES, PROT_NONE);
}

}  // namespace

char* dynamic_shared = (char*)shared_memory;

void fault(const char* format, ...) {
  va_list values;
  va_start(values, format);
  int n = snprintf(message, sizeof message, "thread %d: ", int(current - fibers));
  vsnprintf(message + n, sizeof message - n, format, values);
  va_end(values);
  wait(DONE);
}

int sync_block(int line, bool predicate) {
  current->line = line;
  current->given = predicate;
  return wait(BARRIER);
}

// A warp that meets has ordered its own atomics before its later stores.
void sync_warp(unsigned mask) {
  for (int i = 0; i < n_cells; ++i)
    if (cells[i].warp == (current - fibers) / WARP) {
      if (cells[i].overwritten()) fault(RACE);
      cells[i--] = cells[--n_cells];
    }
  wait_for_warp(SYNC_WARP, mask, 0);
}

unsigned ballot(unsigned mask, bool predicate) { return wait_for_warp(BALLOT, mask, predicate); }

u64 shuffle(unsigned mask, u64 bits, int source_lane) {
  current->source_lane = source_lane;
  return wait_for_warp(SHUFFLE, mask, bits);
}

void store_atomically(void* at, const void* value, int size) {
  Cell* cell = cells;
  while (cell < cells + n_cells && cell->at != at) ++cell;
  if (cell < cells + n_cells && cell->overwritten()) fault(RACE);
  memcpy(at, value, size);
  if (cell == cells + MAX_THREADS) return;
  const int warp = (current - fibers) / WARP;
  const bool is_new = cell == cells + n_cells;
  n_cells += is_new;
  *cell = {at, 0, size, is_new || cell->warp == warp ? warp : -1};
  memcpy(&cell->value, value, size);
}

void copy_async(unsigned to, const void* from, int size) {
  if (size != 16 || (size_t)from % 16) fault("a copy must be of 16 aligned bytes");
  check_piece(to);
  in_flight[to / 16] = true;
  current->copies.push_back({to, {}});
  memcpy(current->copies.back().bytes, from, 16);
  for (int i = 0; i < 8; ++i) shared_memory[to / 2 + i] = (unsigned short)POISON;
}

void wait_for_copies() {
  for (const Copy& copy : current->copies) {
    memcpy(dynamic_shared + copy.to, copy.bytes, 16);
    in_flight[copy.to / 16] = false;
  }
  current->copies.clear();
}

void load_matrices(unsigned address, unsigned* words) {
  check_piece(address);
  current->words = words;
  wait_for_warp(LOAD_MATRICES, ~0u, address);
}

void mma(int depth, Fragments& fragments) {
  current->fragments = &fragments;
  wait_for_warp(depth == 8 ? MMA8 : MMA16, ~0u, 0);
}

// Returns null, or what went wrong. `shape` is the grid and the block; `shared` holds the address
// and size of each __shared__ variable, and ends with a zero.
extern "C" const char* launch(void (*entry)(void**), void** values, const uint3* shape,
                              const size_t* shared, size_t dynamic_bytes, u64 seed) {
  if (!stacks) map_stacks();
  kernel = entry, arguments = values, random_state = seed, *message = 0;
  shared_bytes = dynamic_bytes;
  const size_t guarded = dynamic_bytes ? (dynamic_bytes + SHARED_GUARD) / 2 : 0;
  gridDim = shape[0], blockDim = shape[1];
  const u64 blocks = u64(gridDim.x) * gridDim.y * gridDim.z;
  for (u64 turn = 0; turn < blocks; ++turn) {
    u64 block = (blocks - 1 - turn + seed) % blocks;
    blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x % gridDim.y),
                unsigned(block / gridDim.x / gridDim.y)};
    for (const size_t* variable = shared; *variable; variable += 2)
      for (size_t i = 0; i < variable[1]; ++i) ((char*)*variable)[i] = POISON >> i % 2 * 8;
    for (size_t i = 0; i < guarded; ++i) shared_memory[i] = (unsigned short)POISON;
    memset(in_flight, 0, dynamic_bytes / 16);
    if (run_block(blockDim.x * blockDim.y * blockDim.z))
      for (size_t i = dynamic_bytes / 2; i < guarded; ++i)
        if (shared_memory[i] != (unsigned short)POISON) strcpy(message, "shared memory overrun");
    if (!*message) continue;
    // Abandoned frames leave their red zones behind.
    if (__asan_unpoison_memory_region)
      __asan_unpoison_memory_region(stacks, MAX_THREADS * STACK_BYTES);
    size_t n = strlen(message);
    snprintf(message + n, sizeof message - n, ", in block (%u, %u, %u)", blockIdx.x, blockIdx.y,
             blockIdx.z);
    return message;
  }
  return nullptr;
}

// The checks of -fsanitize land here, and end the launch instead of the process.
struct Location {
  const char* file;
  unsigned line;
};
extern "C" void __ubsan_handle_type_mismatch_v1(Location* at, void* address) {
  fault("%s at line %u", address ? "misaligned address" : "null pointer", at->line);
}
extern "C" void __ubsan_handle_out_of_bounds(Location* at, void*) {
  fault("array index out of bounds at line %u", at->line);
}
extern "C" void __ubsan_handle_divrem_overflow(Location* at, void*, void*) {
  fault("integer division by zero at line %u", at->line);
}

}  // namespace emu
