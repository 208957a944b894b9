// Finds the parents of output rows. Its NumPy twin is gpusmote/devices/lottery.py.
#include "random.cuh"

// One row of Lottery.broods.
struct Brood {
    i64 start, key, first_slot, slots, k, first_turn, turns, turn_offset;
};

// One thread an output row: rows[i], or first + i where `rows` is null.
__global__ void __launch_bounds__(THREADS)
draw(const i64* __restrict__ rows, i64 first, i64 count,
     const i64* __restrict__ brood_table, int n_broods,
     const i64* __restrict__ seeds, const i64* __restrict__ neighbors, i64 width,
     const double* __restrict__ reach, const i64* __restrict__ turns,
     const i64* __restrict__ given_picks, const double* __restrict__ given_steps,
     i64* __restrict__ seed, i64* __restrict__ neighbor, double* __restrict__ step,
     i64* __restrict__ slot) {
    const i64 i = global_thread();
    if (i >= count) return;
    const Brood* broods = (const Brood*)brood_table;
    const i64 row = rows ? rows[i] : first + i, originals = broods[0].start;
    if (row < originals) {
        seed[i] = neighbor[i] = row;
        step[i] = 0.0;
        if (slot) slot[i] = -1;
        return;
    }

    i64 own, pick;
    double lambda;
    if (given_picks) {
        pick = given_picks[row - originals];
        own = pick / width;
        lambda = given_steps[row - originals];
    } else {
        const Brood brood = broods[run_of(brood_table, n_broods, row, sizeof(Brood) / 8)];
        const u64 child = row - brood.start, second = word(brood.key, 2 * child + 1);
        own = brood.first_slot +
              (brood.turns ? turns[brood.first_turn + (child + brood.turn_offset) % brood.turns]
                           : (i64)__umul64hi(word(brood.key, 2 * child), (u64)brood.slots));
        pick = own * width + (i64)(((second >> 32) * brood.k) >> 32);
        lambda = (double)(2 * (u32)(second & 0x7fffff) + 1) * (1.0 / 16777216.0);
    }
    const i64 from = seeds[own], to = neighbors[pick];
    seed[i] = from;
    neighbor[i] = to;
    step[i] = from == to ? 0.0 : reach ? lambda * reach[pick] : lambda;
    if (slot) slot[i] = own;
}
