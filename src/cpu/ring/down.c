/* Which kernels suit a pass down the rows of a ring, what they cost, and the weights that they take. */
#include "cpu/ring/down.h"

static SumKind sum_kind(const Pass *pass, DownKind kind, const InstructionSet *set) {
    if (kind == DOWN_STACKED) {
        return choose_arithmetic(pass, set).kind == SUM_BYTE_QUADS ? SUM_STACKED_QUADS : SUM_STACKED_PAIRS;
    }
    return kind == DOWN_FLOATS ? SUM_FLOATS : SUM_DOUBLES;
}

/* The pairs of taps that the short kernels count, where the middle tap is a pair too. */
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
    case DOWN_DOUBLES: return can_fold(pass) && (pass->real || pass->sum_bound < DOUBLE_SUM_LIMIT);
    case DOWN_TAPS: break;
    }
    return false;
}

/* The dot products that one vector of sums takes, on average: one for each column of each stack of rows that
 * has a weight for it. */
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
    const SumShape shape = sum_shape(sum_kind(pass, kind, set));
    const Finisher finisher = choose_finisher(pass, shape.sum);
    const double sums = kind == DOWN_STACKED ? (stacked_products(pass, shape.group_taps) + STACK_AND_STORE) *
                                                   set->stacked_nanoseconds
                                             : (pass->height + STACK_AND_STORE) * set->float_nanoseconds;
    return (sums * (double)sample_size(shape.sum) / set->vector_bytes +
            finisher_nanoseconds(&finisher, set)) *
           padding_factor(row_samples(&pass->out), BLOCK_WIDTH);
}

/* Whether whole sums in doubles become samples just by rounding down, if the weights hold the divisor and the
 * sums start from the offset. `across` made the ring's rows. */
static bool only_truncates(const Pass *pass, const Pass *across) {
    const Finish *finish = &pass->finish;
    if (!pass->whole || finish->offset < 0 || !is_power_of_two(finish->divisor) ||
        pass->sum_bound + finish->offset >= DOUBLE_SUM_LIMIT) {
        return false;
    }
    if (pass->stays_in_range) {
        return true;
    }
    const SampleType in = across->in.type, out = pass->out.type;
    const bool keeps_sign = !has_negative_weight(across) && !has_negative_weight(pass),
               is_unsigned = keeps_sign && sample_is_unsigned(in);
    if (out == IMGCONV_I16) { /* an average stays within the range of its samples */
        return in == IMGCONV_I16 && keeps_sign && !finish->absolute &&
               finish->offset <= finish->divisor / 2 &&
               pass->sum_bound / finish->divisor + (pass->sum_bound % finish->divisor > 0) <=
                   across->sample_bound;
    }
    return (out == IMGCONV_U16
                ? is_unsigned
                : out == IMGCONV_I32 && (is_unsigned || (finish->low < 0 && !finish->absolute))) &&
           (pass->sum_bound + finish->offset) / finish->divisor <= finish->high;
}

/* Returns false unless the short kernel can take the pass. */
static bool lay_out_column(const Pass *pass, const Finisher *finisher, ColumnProgram *column) {
    if (pass->width > 1 || pass->finish.absolute || !is_short(row_pairs(pass)) ||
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

static bool prepare_folded(DownPass *down, Setup *setup) {
    const Pass *pass = down->pass;
    down->folded = (FoldedProgram){
        down->lane, (size_t)pass->height, setup_table(setup, (size_t)pass->height, sizeof(double)),
        (double)pass->finish.offset / (double)pass->finish.divisor + flip_to_unsigned(pass->out.type),
        .subtracts = !is_mirrored(pass, 1)};
    /* Real weights are doubled, since those of the pass across were halved. */
    const double scale = pass->real ? 2 : down->finishes ? 1 / (double)pass->finish.divisor : 1;
    for (int a = 0; down->folded.weights && a <= pass->height / 2; a++) {
        store_real(down->folded.weights, down->lane, (size_t)a, weight_of(pass, a) * scale);
    }
    return down->folded.weights != NULL;
}

bool down_prepare(DownPass *down, const Pass *pass, DownKind kind, const Pass *across, Setup *setup) {
    const Arithmetic arithmetic = kind == DOWN_TAPS
                                      ? choose_arithmetic(pass, setup->set)
                                      : (Arithmetic){sum_kind(pass, kind, setup->set), .limbs = 1};
    const SumShape shape = sum_shape(arithmetic.kind);
    const Finisher finisher = choose_finisher(pass, shape.sum),
                   copy = {FINISH_COPY, .sum = finisher.out, .out = finisher.out};
    const bool folds = kind == DOWN_FLOATS || kind == DOWN_DOUBLES;
    const bool finishes =
        folds ? only_truncates(pass, across)
              : kind == DOWN_STACKED && finishes_in_ints(finisher.method) && !pass->finish.absolute;
    *down = (DownPass){pass,
                       kind,
                       kind == DOWN_STACKED ? shape.group_taps : 1,
                       shape.sample,
                       arithmetic.kind,
                       .finisher = finisher,
                       finishes,
                       finishes ? copy : finisher};
    if (folds) {
        return prepare_folded(down, setup);
    }
    return (setup->set->sum_short_down && down->stack == 2 &&
            lay_out_column(pass, &finisher, &down->column)) ||
           pack_taps(&down->taps, pass, &arithmetic, setup);
}

bool down_can_read_ints(const Pass *pass) {
    return pass->stays_in_range && sample_size(pass->out.type) == 2 && is_short(row_pairs(pass)) &&
           is_mirrored(pass, 1) && only_truncates(pass, pass);
}

bool down_switch_to_ints(DownPass *down) {
    if (down->kind == DOWN_DOUBLES && has_short_reals(down) && down->finishes &&
        sample_size(down->finisher.out) == 2) {
        down->folded.reads_ints = true;
        down->lane = IMGCONV_I32;
    }
    return down->folded.reads_ints;
}

const char *down_name(const DownPass *down, const InstructionSet *set) {
    if (down->kind == DOWN_TAPS) {
        return arithmetic_name(choose_arithmetic(down->pass, set));
    }
    if (down->kind == DOWN_STACKED) {
        return down->stack == 4 ? "8-bit dot products of stacked rows"
                                : "16-bit dot products of stacked rows";
    }
    if (has_short_reals(down)) {
        return down->kind == DOWN_FLOATS ? "short float32 sums" : "short float64 sums";
    }
    return down->kind == DOWN_FLOATS ? "folded float32 sums" : "folded float64 sums";
}

void down_sum(const DownPass *down, const InstructionSet *set, const SumSpan *span) {
    if (down->column.pairs) {
        set->sum_short_down(&down->column, span);
    } else if (!down->folded.weights) {
        set->sum[down->sum_kind](&down->taps.program, span);
    } else {
        (has_short_reals(down) ? set->sum_short_reals : set->sum_folded)(&down->folded, span);
    }
}
