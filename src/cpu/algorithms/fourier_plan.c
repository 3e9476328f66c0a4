#include "cpu/algorithms/fourier_plan.h"

#include <stdlib.h>

#include "cpu/algorithms/finisher.h"

enum { MAX_LIMBS = 4, FEWEST_TAPS = 100 /* below which direct sums always win */ };

typedef struct {
    size_t length;
    double nanoseconds; /* per element of 32-byte vectors; powers of four suit the library best */
} TileSide;

static const TileSide tile_sides[] = {{64, 4.2},   {128, 5.3},  {192, 5.6}, {256, 5.0}, {320, 5.5},
                                      {384, 6.8},  {512, 6.3},  {640, 6.8}, {768, 7.1}, {1024, 6.5},
                                      {1280, 7.0}, {1536, 8.5}, {2048, 7.9}};
static const double MAX_TILE_BYTES = 512e6;

/* The most that rounding can move a sum, per unit of the 2-norm of the weights. docs/cpu.md derives it. */
static double error_per_norm(const Pass *pass, double points) {
    const double transform_error = 16 * log2(points) * 0x1p-53;
    return (3 * transform_error + 8 * 0x1p-53) * sqrt(2 * points) * (double)pass->sample_bound;
}

static double largest_limb_norm(const Pass *pass, int limbs, int limb_bits) {
    double largest = 0;
    for (int limb = 0; limb < limbs; limb++) {
        double squares = 0;
        for (size_t i = 0; i < pass_weight_count(pass); i++) {
            const double weight = (double)fourier_limb(pass->whole[i], limb, limb_bits);
            squares += weight * weight;
        }
        largest = MAX(largest, squares);
    }
    return sqrt(largest);
}

static double tile_nanoseconds(const Pass *pass, const InstructionSet *set, const FourierPlan *plan,
                               double butterflies) {
    const size_t dilation = (size_t)pass->dilation, step = column_step(pass);
    const size_t tile_rows = plan->rows - (size_t)pass->height + 1;
    const size_t pair_samples = 2 * step * (plan->columns - (size_t)pass->width + 1);
    const size_t phases = MIN(dilation, (size_t)pass->out.height);
    const size_t down = phases * CEIL_DIV(CEIL_DIV((size_t)pass->out.height, dilation), tile_rows);
    const size_t across = CEIL_DIV(row_samples(&pass->out), pair_samples);
    const double points = (double)plan->rows * (double)plan->columns;
    const double bytes = 16 * points * (double)(step + 1) * plan->limbs;
    if (bytes > MAX_TILE_BYTES) {
        return INFINITY;
    }
    const double per_point = butterflies * (FFT_SCALAR_SHARE + FFT_VECTOR_SHARE / set->vector_bytes) +
                             FFT_TRAFFIC_NS + FFT_DOUBLING_NS * log2(1 + bytes / FFT_CACHE_BYTES);
    const double transforms =
        (double)down * (double)across * (double)step * (1 + plan->limbs) + FFT_SETUP_TILES * plan->limbs;
    return per_point * points * transforms / ((double)row_samples(&pass->out) * pass->out.height);
}

FourierPlan plan_fourier(const Pass *pass, const InstructionSet *set) {
    FourierPlan best = {.nanoseconds = INFINITY};
    if (!pass->whole || pass->bank || pass->sum_bound >= DOUBLE_SUM_LIMIT ||
        pass_weight_count(pass) < FEWEST_TAPS || pass->weight_bound == 0) {
        return best;
    }
    const int weight_bits = 64 - __builtin_clzll((uint64_t)pass->weight_bound);
    const Finisher finisher = choose_finisher(pass, IMGCONV_F64);
    for (int limbs = 1; limbs <= MAX_LIMBS; limbs++) {
        FourierPlan plan = {.limbs = limbs, .limb_bits = CEIL_DIV(weight_bits, limbs)};
        const double norm = largest_limb_norm(pass, limbs, plan.limb_bits);
        bool any_refused = false;
        for (size_t i = 0; i < COUNT_OF(tile_sides) * COUNT_OF(tile_sides); i++) {
            const TileSide down = tile_sides[i / COUNT_OF(tile_sides)],
                           across = tile_sides[i % COUNT_OF(tile_sides)];
            plan.rows = down.length;
            plan.columns = across.length;
            if (plan.rows < (size_t)pass->height || plan.columns < (size_t)pass->width) {
                continue;
            }
            plan.nanoseconds = tile_nanoseconds(pass, set, &plan, down.nanoseconds + across.nanoseconds) +
                               finisher_nanoseconds(&finisher, set);
            if (plan.nanoseconds < best.nanoseconds) {
                const bool exact =
                    norm * error_per_norm(pass, (double)plan.rows * (double)plan.columns) < 0.49;
                best = exact ? plan : best;
                any_refused |= !exact;
            }
        }
        if (!any_refused) {
            break;
        }
    }
    return best;
}
