#include "cpu/algorithms/down.h"

#include <stdlib.h>

static SumKind stacking_for(const Pass *pass, const InstructionSet *set) {
    return choose_arithmetic(pass, set).kind == SUM_BYTE_QUADS ? SUM_STACKED_QUADS : SUM_STACKED_PAIRS;
}

static double weight_of(const Pass *pass, int row) {
    return pass->real ? pass->real[row] : (double)pass->whole[row];
}

static bool is_symmetric(const Pass *pass) {
    bool symmetric = pass->width == 1 && pass->height % 2 == 1 && pass->height > 1;
    for (int a = 0; symmetric && a < pass->height / 2; a++) {
        symmetric =
            weight_of(pass, a) == weight_of(pass, pass->height - 1 - a) && isfinite(2 * weight_of(pass, a));
    }
    return symmetric && isfinite(2 * weight_of(pass, pass->height / 2));
}

static bool suits(const Pass *pass, DownKind kind, const InstructionSet *set) {
    switch (kind) {
    case DOWN_STACKED:
        return pass->whole && !pass->bank && sample_size(pass->in.type) <= 2 &&
               pass->sum_bound < INT_SUM_LIMIT && pass->weight_bound <= INT16_MAX;
    case DOWN_FLOATS: return is_symmetric(pass) && choose_arithmetic(pass, set).kind == SUM_FLOATS;
    default: return is_symmetric(pass) && (pass->real || pass->sum_bound < DOUBLE_SUM_LIMIT);
    }
}

static SampleType sum_type(DownKind kind) {
    return kind == DOWN_STACKED ? IMGCONV_I32 : kind == DOWN_FLOATS ? IMGCONV_F32 : IMGCONV_F64;
}

/* Dot products into each vector of sums: for each stack of rows and column, the rows that it has weights for.
 */
static double stacked_products(const Pass *pass, int stack) {
    size_t products = 0;
    for (int r = 0; r < stack; r++) {
        for (int top = -r; top < pass->height; top += stack) {
            for (int b = 0; b < pass->width; b++) {
                bool used = false;
                for (int a = MAX(top, 0); a < MIN(top + stack, pass->height); a++) {
                    used = used || pass->whole[(size_t)a * (size_t)pass->width + (size_t)b];
                }
                products += used;
            }
        }
    }
    return (double)products / stack;
}

double down_nanoseconds(const Pass *pass, DownKind kind, const InstructionSet *set) {
    if (!suits(pass, kind, set)) {
        return INFINITY;
    }
    const Finisher finisher = choose_finisher(pass, sum_type(kind));
    const double sums =
        kind == DOWN_STACKED
            ? (stacked_products(pass, sum_shape(stacking_for(pass, set)).group_taps) + STACK_AND_STORE) *
                  set->stacked_nanoseconds
            : (pass->height + STACK_AND_STORE) * set->float_nanoseconds;
    const size_t samples = row_samples(&pass->out);
    return (sums * (double)sample_size(sum_type(kind)) / set->vector_bytes +
            finisher_nanoseconds(&finisher, set)) *
           (double)ROUND_UP(samples, GRAIN) / (double)samples;
}

bool down_prepare(DownPass *down, const Pass *pass, DownKind kind, const InstructionSet *set, Error *error) {
    const SampleType type = sum_type(kind);
    *down = (DownPass){pass, kind, .stack = 1, .lane_size = sample_size(type),
                       .finisher = choose_finisher(pass, type)};
    if (kind == DOWN_STACKED) {
        down->stacking = stacking_for(pass, set);
        down->stack = sum_shape(down->stacking).group_taps;
        down->finishes = finishes_in_ints(down->finisher.method) && !pass->finish.absolute;
        return pack_taps(&down->taps, pass, &(Arithmetic){down->stacking, .limbs = 1}, error);
    }
    down->folded =
        (FoldedProgram){type, (size_t)pass->height, allocate((size_t)pass->height, sizeof(double), error)};
    /* Real weights are doubled, since those of the pass across were halved. */
    for (int a = 0; down->folded.weights && a <= pass->height / 2; a++) {
        store_real(down->folded.weights, type, (size_t)a, weight_of(pass, a) * (pass->real ? 2 : 1));
    }
    return down->folded.weights != NULL;
}

void down_release(DownPass *down) {
    release_taps(&down->taps);
    free(down->folded.weights);
}

const char *down_name(const DownPass *down) {
    return down->kind == DOWN_FLOATS    ? "folded float32 sums"
           : down->kind == DOWN_DOUBLES ? "folded float64 sums"
           : down->stack == 4           ? "8-bit dot products of stacked rows"
                                        : "16-bit dot products of stacked rows";
}

const uint8_t *const *down_aim(const DownPass *down, const uint8_t *const *rows, const uint8_t **room) {
    const size_t step = 4 * column_step(down->pass);
    for (size_t i = 0; i < down->taps.count; i++) {
        const TapPlace place = down->taps.places[i];
        room[i] = rows[place.row >> down->stack / 2] + step * (size_t)MAX(place.column, 0);
    }
    return down->kind == DOWN_STACKED ? room : rows;
}

void down_sum(const DownPass *down, const InstructionSet *set, const SumSpan *span) {
    if (down->kind == DOWN_STACKED) {
        set->sum[down->stacking](&down->taps.program, span);
    } else {
        set->sum_folded(&down->folded, span);
    }
}
