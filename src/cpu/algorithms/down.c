#include "cpu/algorithms/down.h"

#include <stdlib.h>

static SumKind stacking_for(const Pass *pass, const InstructionSet *set) {
    return choose_arithmetic(pass, set).kind == SUM_BYTE_QUADS ? SUM_STACKED_QUADS : SUM_STACKED_PAIRS;
}

static size_t row_pairs(const Pass *pass) {
    return (size_t)pass->height / 2 + 1;
}

static bool is_mirrored(const Pass *pass, int sign) {
    bool mirrored = pass->width == 1 && pass->height % 2 == 1 && pass->height > 1;
    for (int a = 0; mirrored && a <= pass->height / 2; a++) {
        mirrored = weight_of(pass, a) == sign * weight_of(pass, pass->height - 1 - a) &&
                   isfinite(2 * weight_of(pass, a));
    }
    return mirrored;
}

static bool can_fold(const Pass *pass) {
    return is_mirrored(pass, 1) || is_mirrored(pass, -1);
}

static bool has_short_reals(const DownPass *down) {
    return is_short(row_pairs(down->pass)) && !down->folded.subtracts;
}

static bool suits(const Pass *pass, DownKind kind, const InstructionSet *set) {
    switch (kind) {
    case DOWN_STACKED:
        return pass->whole && !pass->bank && sample_size(pass->in.type) <= 2 &&
               pass->sum_bound < INT_SUM_LIMIT && pass->weight_bound <= INT16_MAX;
    case DOWN_FLOATS:
        return can_fold(pass) && pass->height < FLOAT_ROUNDINGS &&
               choose_arithmetic(pass, set).kind == SUM_FLOATS;
    default: return can_fold(pass) && (pass->real || pass->sum_bound < DOUBLE_SUM_LIMIT);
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
    return (sums * (double)sample_size(sum_type(kind)) / set->vector_bytes +
            finisher_nanoseconds(&finisher, set)) *
           padding_factor(row_samples(&pass->out), GRAIN);
}

/* Whether whole sums in doubles, scaled and nudged exactly, become samples by rounding down. */
static bool only_truncates(const Pass *pass, bool is_unsigned) {
    const Finish *finish = &pass->finish;
    for (int a = 0; is_unsigned && a < pass->height; a++) {
        is_unsigned = weight_of(pass, a) >= 0;
    }
    return pass->whole &&
           (is_unsigned || (pass->out.type == IMGCONV_I32 && finish->low < 0 && !finish->absolute)) &&
           (pass->out.type == IMGCONV_U16 || pass->out.type == IMGCONV_I32) && finish->offset >= 0 &&
           (finish->divisor & (finish->divisor - 1)) == 0 &&
           pass->sum_bound + finish->offset < DOUBLE_SUM_LIMIT &&
           (pass->sum_bound + finish->offset) / finish->divisor <= finish->high;
}

static bool lay_out_column(const Pass *pass, const Finisher *finisher, ColumnProgram *column) {
    if (pass->width > 1 || !is_short(row_pairs(pass)) ||
        (finisher->method != FINISH_SHIFT && finisher->method != FINISH_COPY)) {
        return false;
    }
    *column = (ColumnProgram){row_pairs(pass), .bias = (uint32_t)(word_bias(pass) + finisher->finish.offset)};
    for (int a = 0; a < pass->height; a++) {
        for (int odd = 0; odd < 2; odd++) {
            column->weights[(a + odd) / 2][odd][(a + odd) % 2] = (int16_t)pass->whole[a];
        }
    }
    return true;
}

bool down_prepare(DownPass *down, const Pass *pass, DownKind kind, bool is_unsigned,
                  const InstructionSet *set, Error *error) {
    const SampleType type = sum_type(kind);
    *down = (DownPass){pass, kind, .stack = 1, .lane_size = sample_size(type),
                       .finisher = choose_finisher(pass, type)};
    if (kind == DOWN_STACKED) {
        down->stacking = stacking_for(pass, set);
        down->stack = sum_shape(down->stacking).group_taps;
        down->finishes = finishes_in_ints(down->finisher.method) && !pass->finish.absolute;
        return (set->sum_short_down && down->stack == 2 && !pass->finish.absolute &&
                lay_out_column(pass, &down->finisher, &down->column)) ||
               pack_taps(&down->taps, pass, &(Arithmetic){down->stacking, .limbs = 1}, error);
    }
    down->folded = (FoldedProgram){type, (size_t)pass->height,
                                   .weights = allocate((size_t)pass->height, sizeof(double), error)};
    down->folded.subtracts = !is_mirrored(pass, 1);
    down->finishes = only_truncates(pass, is_unsigned);
    down->folded.nudge = (double)pass->finish.offset / (double)pass->finish.divisor;
    /* Real weights are doubled, since those of the pass across were halved. */
    const double scale = pass->real ? 2 : down->finishes ? 1 / (double)pass->finish.divisor : 1;
    for (int a = 0; down->folded.weights && a <= pass->height / 2; a++) {
        store_real(down->folded.weights, type, (size_t)a, weight_of(pass, a) * scale);
    }
    return down->folded.weights != NULL;
}

void down_release(DownPass *down) {
    release_taps(&down->taps);
    free(down->folded.weights);
}

const char *down_name(const DownPass *down) {
    if (down->kind == DOWN_STACKED) {
        return down->stack == 4 ? "8-bit dot products of stacked rows"
                                : "16-bit dot products of stacked rows";
    }
    if (has_short_reals(down)) {
        return down->kind == DOWN_FLOATS ? "short float32 sums" : "short float64 sums";
    }
    return down->kind == DOWN_FLOATS ? "folded float32 sums" : "folded float64 sums";
}

const uint8_t *const *down_aim(const DownPass *down, const uint8_t *const *rows, const uint8_t **room) {
    const size_t step = 4 * column_step(down->pass);
    for (size_t i = 0; i < down->taps.count; i++) {
        const TapPlace place = down->taps.places[i];
        room[i] = rows[place.row >> down->stack / 2] + step * (size_t)MAX(place.column, 0);
    }
    return down->taps.count ? room : rows;
}

void down_sum(const DownPass *down, const InstructionSet *set, const SumSpan *span) {
    if (down->column.pairs) {
        set->sum_short_down(&down->column, span);
    } else if (down->kind == DOWN_STACKED) {
        set->sum[down->stacking](&down->taps.program, span);
    } else {
        (has_short_reals(down) ? set->sum_short_reals : set->sum_folded)(&down->folded, span);
    }
}
