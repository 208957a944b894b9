// Finds the parents of output rows. Its NumPy twin is gpusmote/devices/twins.py.
#include "random.cuh"

// One row of DrawTables.class_plans: CLASS_PLAN in gpusmote/devices/base.py.
struct ClassPlan {
    i64 start, key, first_slot, n_slots, k, order_start, order_length, order_offset;
};

// One thread an output row: rows[i], or first + i where `rows` is null.
__global__ void __launch_bounds__(THREADS)
draw(const i64* __restrict__ rows, i64 first, i64 count,
     const i64* __restrict__ plan_table, int n_plans,
     const i64* __restrict__ seeds, const i64* __restrict__ neighbors, i64 width,
     const i64* __restrict__ n_neighbors,
     const double* __restrict__ step_scale, const i64* __restrict__ seed_order,
     const i64* __restrict__ given_picks, const double* __restrict__ given_steps,
     i64* __restrict__ seed, i64* __restrict__ neighbor, double* __restrict__ step,
     i64* __restrict__ slot) {
    const i64 i = global_thread();
    if (i >= count) return;
    const ClassPlan* plans = (const ClassPlan*)plan_table;
    const i64 row = rows ? rows[i] : first + i, originals = plans[0].start;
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
        const ClassPlan plan = plans[run_of(plan_table, n_plans, row, sizeof(ClassPlan) / 8)];
        const u64 child = row - plan.start, second = word(plan.key, 2 * child + 1);
        own = plan.first_slot +
              (plan.order_length
                   ? seed_order[plan.order_start + (child + plan.order_offset) % plan.order_length]
                   : (i64)__umul64hi(word(plan.key, 2 * child), (u64)plan.n_slots));
        const i64 k = n_neighbors ? n_neighbors[own] : plan.k;
        pick = own * width + (i64)(((second >> 32) * k) >> 32);
        lambda = (double)(2 * (u32)(second & 0x7fffff) + 1) * (1.0 / 16777216.0);
    }
    const i64 from = seeds[own], to = neighbors[pick];
    seed[i] = from;
    neighbor[i] = to;
    step[i] = from == to ? 0.0 : step_scale ? lambda * step_scale[pick] : lambda;
    if (slot) slot[i] = own;
}
